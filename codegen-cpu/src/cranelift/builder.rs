//! A function in the making: its blocks, its frame, and the types and constants of CLIF.

use std::mem;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{
    self, BlockArg, Endianness, InstBuilder, InstructionData, MemFlagsData, Opcode, SourceLoc, StackSlot,
    StackSlotData, StackSlotKind, UserFuncName, Value,
};
use kenaz_imp::{Type, Var};
use kenaz_ir::{Prim, Scalar, Span};
use rustc_hash::FxHashMap;

use super::Unit;
use super::calls::{Imports, STATUS, signature};

/// The size of every vector register.
pub(super) const VECTOR_BYTES: usize = 16;
/// What `Instr::Scratch` promises. Cranelift aligns a frame only to a vector.
const SCRATCH_ALIGNMENT: u32 = 64;

/// Every function takes a context, the address of its inputs and one more word, and gives a status.
pub(super) const PARAMS: [ir::Type; 3] = [I64; 3];

pub(super) struct Emitter<'e, 'a> {
    pub(super) unit: &'e mut Unit<'a>,
    pub(super) cursor: FuncCursor<'e>,
    /// The context, the inputs, and the address of the results or else a kernel's thread number.
    pub(super) params: [Value; 3],
    /// What each variable holds here.
    pub(super) values: FxHashMap<Var, Value>,
    pub(super) imports: Imports,
    /// That of the statement being written.
    pub(super) span: Span,
    /// Whether the code being written seldom runs.
    pub(super) is_cold: bool,
    frame: Frame,
}

/// Scratch memory, which is a stack of scopes in one slot.
struct Frame {
    slot: StackSlot,
    used: u32,
    most: u32,
    /// A word that takes the accesses of inactive lanes.
    sink: Option<StackSlot>,
}

impl<'a> Emitter<'_, 'a> {
    /// The function that runs what `fill` emits, and then succeeds.
    pub(super) fn define(
        unit: &mut Unit<'a>,
        position: usize,
        fill: impl FnOnce(&mut Emitter<'_, 'a>),
    ) -> ir::Function {
        let name = UserFuncName::user(0, position as u32);
        let mut function =
            ir::Function::with_name_signature(name, signature(unit.isa, &PARAMS, Some(STATUS)));
        let slot = function.create_sized_stack_slot(stack_slot(0));
        let first = function.dfg.make_block();
        let params = PARAMS.map(|ty| function.dfg.append_block_param(first, ty));
        let mut emitter = Emitter {
            unit,
            cursor: FuncCursor::new(&mut function),
            params,
            values: FxHashMap::default(),
            imports: Imports::default(),
            span: Span::UNKNOWN,
            is_cold: false,
            frame: Frame { slot, used: 0, most: 0, sink: None },
        };
        emitter.start(first);
        fill(&mut emitter);
        let success = emitter.ins().iconst(STATUS, 0);
        emitter.ins().return_(&[success]);
        if let most @ 1.. = emitter.frame.most {
            function.sized_stack_slots[slot].size = most + SCRATCH_ALIGNMENT;
        }
        function
    }

    pub(super) fn ins(&mut self) -> impl InstBuilder<'_> {
        self.cursor.ins()
    }

    pub(super) fn set_span(&mut self, span: Span) {
        self.span = span;
        self.cursor.set_srcloc(SourceLoc::new(self.unit.spans.insert_full(span).0 as u32));
    }

    pub(super) fn type_of(&self, value: Value) -> ir::Type {
        self.cursor.func.dfg.value_type(value)
    }

    /// A block with parameters of some types, which is not yet part of the function.
    pub(super) fn block(&mut self, types: impl IntoIterator<Item = ir::Type>) -> (ir::Block, Vec<Value>) {
        let dfg = &mut self.cursor.func.dfg;
        let block = dfg.make_block();
        (block, types.into_iter().map(|ty| dfg.append_block_param(block, ty)).collect())
    }

    /// Goes on in a block, after the one before has ended.
    pub(super) fn start(&mut self, block: ir::Block) {
        self.cursor.func.layout.append_block(block);
        if self.is_cold {
            self.cursor.func.layout.set_cold(block);
        }
        self.cursor.goto_bottom(block);
    }

    pub(super) fn jump(&mut self, block: ir::Block, args: &[Value]) {
        self.ins().jump(block, &args.iter().copied().map(BlockArg::Value).collect::<Vec<_>>());
    }

    /// Ends the block with a test, and gives the blocks for where it is nonzero and zero.
    pub(super) fn fork(&mut self, test: Value) -> [ir::Block; 2] {
        let [yes, no] = [(); 2].map(|()| self.block([]).0);
        self.ins().brif(test, yes, &[], no, &[]);
        [yes, no]
    }

    /// The values that one of two sides computes, as a test decides. `seldom` names the rarer side.
    pub(super) fn either(
        &mut self,
        test: Value,
        seldom: Option<bool>,
        types: &[ir::Type],
        mut side: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        let (join, results) = self.block(types.iter().copied());
        let was_cold = self.is_cold;
        for (block, holds) in self.fork(test).into_iter().zip([true, false]) {
            self.is_cold = was_cold || seldom == Some(holds);
            self.start(block);
            let values = side(self, holds);
            self.jump(join, &values);
        }
        self.is_cold = was_cold;
        self.start(join);
        results
    }

    /// Returns a status if `test` is nonzero.
    pub(super) fn return_if(&mut self, test: Value, status: Value) {
        let [yes, no] = self.fork(test);
        let was_cold = mem::replace(&mut self.is_cold, true);
        self.start(yes);
        self.ins().return_(&[status]);
        self.is_cold = was_cold;
        self.start(no);
    }

    /// Runs `fill`, after which its scratch memory is free again.
    pub(super) fn scope<R>(&mut self, fill: impl FnOnce(&mut Self) -> R) -> R {
        let used = self.frame.used;
        let result = fill(self);
        self.frame.used = used;
        result
    }

    /// The address of some bytes that last until the scope ends.
    pub(super) fn scratch(&mut self, bytes: usize) -> Value {
        let Frame { slot, used: start, .. } = self.frame;
        let bytes = u32::try_from(bytes.max(1)).expect("scratch memory is small");
        self.frame.used += bytes.next_multiple_of(SCRATCH_ALIGNMENT);
        self.frame.most = self.frame.most.max(self.frame.used);
        let beyond = self.ins().stack_addr(I64, slot, SCRATCH_ALIGNMENT as i32);
        let base = self.ins().band_imm_s(beyond, -i64::from(SCRATCH_ALIGNMENT));
        self.displaced(base, start.into())
    }

    /// The address of a word that anything may read and write.
    pub(super) fn sink(&mut self) -> Value {
        let function = &mut *self.cursor.func;
        let slot = *self.frame.sink.get_or_insert_with(|| function.create_sized_stack_slot(stack_slot(8)));
        self.ins().stack_addr(I64, slot, 0)
    }

    pub(super) fn constant(&mut self, value: Scalar) -> Value {
        match value.prim() {
            Prim::F32 => self.ins().f32const(ir::immediates::Ieee32::with_bits(value.bits() as u32)),
            Prim::F64 => self.ins().f64const(ir::immediates::Ieee64::with_bits(value.bits())),
            prim => self.ins().iconst(scalar_type(prim), value.bits() as i64),
        }
    }

    /// A number, wrapped to fit, as a scalar or in every lane of a vector.
    pub(super) fn number(&mut self, ty: Type, value: i128) -> Value {
        let value = Scalar::from_int(ty.lane(), value);
        if is_vector(ty) { self.constant_lanes(&[value]) } else { self.constant(value) }
    }

    /// A vector of constants, which repeat until they fill it.
    pub(super) fn constant_lanes(&mut self, lanes: &[Scalar]) -> Value {
        let prim = lanes[0].prim();
        let bytes = lanes.iter().flat_map(|lane| lane.bits().to_le_bytes().into_iter().take(prim.bytes()));
        let bytes: Vec<_> = bytes.cycle().take(VECTOR_BYTES).collect();
        let constant = self.cursor.func.dfg.constants.insert(bytes.into());
        self.ins().vconst(vector_type(prim), constant)
    }

    /// The same bits as another type of the same size.
    pub(super) fn view(&mut self, value: Value, ty: ir::Type) -> Value {
        let dfg = &self.cursor.func.dfg;
        let source = match self.definition(value) {
            Some(InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. }) => arg,
            _ => value,
        };
        match [value, source].into_iter().find(|&known| dfg.value_type(known) == ty) {
            Some(known) => known,
            None => self.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), source),
        }
    }

    /// The sum of two `i64` values, with its constant part last, where an address can take it in.
    pub(super) fn sum(&mut self, a: Value, b: Value) -> Value {
        let ((a, first), (b, second)) = (self.terms(a), self.terms(b));
        let constant = first.wrapping_add(second);
        let varying = match (a, b) {
            (Some(a), Some(b)) => self.ins().iadd(a, b),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return self.ins().iconst(I64, constant),
        };
        self.displaced(varying, constant)
    }

    pub(super) fn displaced(&mut self, value: Value, by: i64) -> Value {
        if by == 0 { value } else { self.ins().iadd_imm_s(value, by) }
    }

    /// An `i64` as the sum of a value, if it is not constant, and a constant.
    pub(super) fn terms(&self, value: Value) -> (Option<Value>, i64) {
        let as_constant = |value| match self.definition(value)? {
            InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits()),
            _ => None,
        };
        match self.definition(value) {
            Some(InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] })
                if let Some(constant) = as_constant(b) =>
            {
                (Some(a), constant)
            }
            _ => as_constant(value).map_or((Some(value), 0), |constant| (None, constant)),
        }
    }

    fn definition(&self, value: Value) -> Option<InstructionData> {
        let dfg = &self.cursor.func.dfg;
        dfg.value_def(value).inst().map(|inst| dfg.insts[inst])
    }
}

fn stack_slot(bytes: u32) -> StackSlotData {
    StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, VECTOR_BYTES.ilog2() as u8)
}

pub(super) fn is_vector(ty: Type) -> bool {
    matches!(ty, Type::Vector { .. } | Type::Mask { .. })
}

/// The size of the lanes that a vector or a mask has in ImpCode.
pub(super) fn used_bytes(ty: Type) -> usize {
    ty.lane().bytes() * usize::from(ty.lanes())
}

/// What holds a value. A `bool` is a byte that is 0 or 1. See Note [Short vectors].
pub(super) fn register_type(ty: Type) -> ir::Type {
    match ty {
        Type::Scalar(prim) => scalar_type(prim),
        Type::Memory(_) => I64,
        Type::Vector { .. } | Type::Mask { .. } => {
            assert!(used_bytes(ty) <= VECTOR_BYTES, "Cranelift has no register for a {ty}");
            vector_type(ty.lane())
        }
    }
}

pub(super) fn scalar_type(prim: Prim) -> ir::Type {
    match prim {
        Prim::Bool | Prim::I8 | Prim::U8 => I8,
        Prim::I16 | Prim::U16 => I16,
        Prim::I32 | Prim::U32 => I32,
        Prim::I64 | Prim::U64 => I64,
        Prim::F32 => F32,
        Prim::F64 => F64,
    }
}

pub(super) fn vector_type(prim: Prim) -> ir::Type {
    scalar_type(prim).by((VECTOR_BYTES / prim.bytes()) as u32).expect("lanes of any type fill a vector")
}
