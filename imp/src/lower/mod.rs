//! The lowering from memory-stage IR to ImpCode that all targets share: scalar operations, control,
//! calls and blocks of memory. A [`Backend`] supplies the segmented operations.

mod control;
mod destination;
mod fold;
mod offsets;
mod operand;
mod overwritten;
mod remarks;
mod reshapes;
mod segmented;
mod stencil;
mod storage;

use std::cell::RefCell;

use bumpalo::Bump;
use kenaz_ir::{
    Atom, Body, FunctionId, Linkage, Op, Prim, ScalarOp, SegOp, Stage, Stmt, VarId, Verified, stack,
};
use rustc_hash::FxHashMap;

use self::destination::Destination;
pub use self::fold::Accumulator;
pub use self::operand::{Array, Operand, Ring};
use self::reshapes::FinalShapes;
pub use self::segmented::{Range, Segmented, lent, operands, scalars};
use self::stencil::Assumption;
use self::storage::LoopSpares;
use crate::{
    Builder, Callee, Contents, Expr, ForeignFunction, Function, Instr, Program, Site, SizeClass, Slot, Type,
    math,
};

/// What differs between targets.
pub trait Backend<'a> {
    /// What the maths functions may use.
    fn features(&self) -> math::Features;

    /// Emits a segmented operation, and gives a value for each of `results`. It makes their arrays
    /// with [`Lowering::allocate_result`].
    fn segmented(&self, cx: &Lowering<'a, '_>, op: &SegOp, results: &[VarId]) -> Vec<Operand<'a>>;

    /// Emits the first few of `stmts` as one and defines their results, if it has a way to. It gives
    /// their number.
    fn together(&self, _cx: &Lowering<'a, '_>, _stmts: &[&Stmt]) -> Option<usize> {
        None
    }

    /// Emits a copy between two arrays of one shape, which are the same or do not overlap.
    fn copy(&self, cx: &Lowering<'a, '_>, to: Array<'a>, from: Array<'a>);

    /// The scalar that the read with the result `read` gives, if it comes from a copy of its array.
    fn element(&self, _cx: &Lowering<'a, '_>, _read: VarId, _indices: &[Expr<'a>]) -> Option<Expr<'a>> {
        None
    }

    /// Notes a new array that the program may read before it writes it.
    fn unspecified(&self, _cx: &Lowering<'a, '_>, _array: Array<'a>) {}

    /// Emits the statements of a function, whose parameters are [defined](Lowering::define).
    fn function(&self, cx: &Lowering<'a, '_>, body: &Body) {
        cx.statements(&body.stmts);
    }

    /// Whether a loop should keep a block of this shape for its next iteration.
    fn keeps_spare(&self, _shape: &[Expr<'a>]) -> bool {
        true
    }
}

/// Lowers a program.
///
/// # Panics
/// If it is not at the memory stage.
pub fn lower<'a>(arena: &'a Bump, program: Verified, backend: &dyn Backend<'a>) -> Program<'a> {
    assert_eq!(program.stage, Stage::Memory, "only the memory stage is lowered");
    stack::with_room(|| lower_functions(arena, program, backend))
}

fn lower_functions<'a>(arena: &'a Bump, program: Verified, backend: &dyn Backend<'a>) -> Program<'a> {
    let mut cx = Lowering {
        b: Builder::new(arena),
        program: &program,
        backend,
        callees: Vec::new(),
        values: RefCell::new(vec![None; program.vars.len()]),
        destinations: RefCell::default(),
        loops: RefCell::default(),
        final_shapes: FinalShapes::of(&program),
        guards: remarks::Guards::of(&program),
        assumptions: RefCell::default(),
    };
    let (mut functions, mut foreign) = (Vec::new(), Vec::new());
    for (position, function) in program.functions.iter().enumerate() {
        let is_entry = position + 1 == program.functions.len();
        if function.linkage == Linkage::Foreign && !is_entry {
            cx.callees.push(Callee::Foreign(foreign.len()));
            foreign.push(ForeignFunction {
                name: function.name.clone(),
                param_slots: cx.slots(&function.body.params),
                result_slots: cx.slots(&function.body.results),
            });
        } else {
            cx.callees.push(Callee::Defined(functions.len()));
            if is_entry {
                cx.aim(
                    &function.body,
                    (0..function.body.results.len()).map(|k| Some(Destination::Result(k))),
                );
            }
            functions.push(cx.function(function));
        }
    }
    cx.b.finish(functions, foreign)
}

/// The state of a lowering. A body may be lowered any number of times.
pub struct Lowering<'a, 'p> {
    /// Where the code goes.
    pub b: Builder<'a>,
    /// What is being lowered.
    pub program: &'p kenaz_ir::Program,
    backend: &'p dyn Backend<'a>,
    callees: Vec<Callee>,
    values: RefCell<Vec<Option<Operand<'a>>>>,
    destinations: RefCell<FxHashMap<VarId, Destination<'a>>>,
    loops: RefCell<Vec<LoopSpares<'a>>>,
    final_shapes: FinalShapes<'p>,
    guards: remarks::Guards,
    assumptions: RefCell<FxHashMap<VarId, Assumption>>,
}

impl<'a> Lowering<'a, '_> {
    /// The value of an operand that is in scope.
    pub fn operand(&self, atom: impl Into<Atom>) -> Operand<'a> {
        match atom.into() {
            Atom::Const(value) => Operand::Scalar(value.into()),
            Atom::Var(var) => self.values.borrow()[var.index()].expect("a variable is bound before its use"),
        }
    }

    /// The values of operands.
    pub fn operands(&self, atoms: &[impl Into<Atom> + Copy]) -> Vec<Operand<'a>> {
        atoms.iter().map(|&atom| self.operand(atom)).collect()
    }

    /// The values of scalar operands.
    pub fn scalars(&self, atoms: &[Atom]) -> Vec<Expr<'a>> {
        atoms.iter().map(|&atom| self.operand(atom).scalar()).collect()
    }

    /// Emits a body, lending it `args`, and gives its results. The caller
    /// [releases](Self::release) them.
    pub fn apply(&self, body: &Body, args: &[Operand<'a>]) -> Vec<Operand<'a>> {
        self.run(body, lent(args), &|body| self.statements(&body.stmts))
    }

    /// Like [`apply`](Self::apply), but builds a result directly in its entry of `rows` where that
    /// can be done. The caller still [writes](Self::write) it there, which is then free.
    pub fn apply_into(
        &self,
        body: &Body,
        args: &[Operand<'a>],
        rows: impl IntoIterator<Item = Option<Array<'a>>>,
    ) -> Vec<Operand<'a>> {
        let aimed = self.aim(body, rows.into_iter().map(|row| row.map(Destination::Row)));
        let results = self.apply(body, args);
        aimed.iter().for_each(|var| _ = self.destinations.borrow_mut().remove(var));
        results
    }

    fn function(&self, function: &kenaz_ir::Function) -> Function<'a> {
        let b = &self.b;
        remarks::of_host_loops(&function.body);
        let param_slots = b.slice(&self.slots(&function.body.params));
        let (params, args) = self.receive(param_slots, operand::LENT);
        let (body, results) =
            b.block_with(|| self.run(&function.body, args, &|body| self.backend.function(self, body)));
        Function {
            name: b.arena().alloc_str(&function.name),
            param_slots,
            result_slots: b.slice(&self.slots(&function.body.results)),
            params,
            body,
            results: self.send(&results),
        }
    }

    fn run(&self, body: &Body, args: Vec<Operand<'a>>, walk: &dyn Fn(&Body)) -> Vec<Operand<'a>> {
        let span = self.b.span();
        self.define(&body.params, args);
        walk(body);
        self.b.set_span(span);
        self.operands(&body.results)
    }

    /// Emits statements, and defines their results.
    pub fn statements<'s>(&self, stmts: impl IntoIterator<Item = &'s Stmt>) {
        let span = self.b.span();
        let stmts: Vec<_> = stmts.into_iter().collect();
        let mut rest = &stmts[..];
        while let [stmt, later @ ..] = rest {
            self.b.set_span(stmt.span);
            if let Some(count) = self.backend.together(self, rest) {
                rest = &rest[count..];
                continue;
            }
            rest = later;
            let assumption = stmt.results.first().and_then(|var| self.assumptions.borrow().get(var).copied());
            let values = match (assumption, &stmt.op) {
                (Some(Assumption::Defined), _) => continue,
                (Some(Assumption::Inside), Op::Scalar(op, operands)) => {
                    vec![self.b.bind(stencil::inside(&self.b, *op, &self.scalars(operands))).into()]
                }
                (_, op) => self.operation(op, &stmt.results),
            };
            self.define(&stmt.results, values);
        }
        self.b.set_span(span);
    }

    /// Gives variables their values. An array takes its extents from its type, so that equal sizes
    /// are equal expressions.
    pub fn define(&self, vars: &[VarId], values: impl IntoIterator<Item = Operand<'a>>) {
        let set = |var: VarId, value| self.values.borrow_mut()[var.index()] = Some(value);
        for (&var, mut value) in vars.iter().zip(values) {
            if let Operand::Array(array) = &mut value {
                for (axis, size) in self.program.vars.bound_sizes(var) {
                    set(size, array.shape[axis].into());
                }
                array.shape = self.b.slice(&self.scalars(self.program.vars.shape(var)));
            }
            set(var, value);
        }
    }

    fn operation(&self, op: &Op, results: &[VarId]) -> Vec<Operand<'a>> {
        let b = &self.b;
        let array = |var: &VarId| self.operand(*var).array();
        let value: Operand = match op {
            Op::Scalar(op, operands) => b.bind(self.scalar(*op, &self.scalars(operands))).into(),
            Op::Constant(constant) => {
                let shape: Vec<_> = constant.shape().iter().map(|&extent| (extent as i64).into()).collect();
                Array::view(b.name(b.data(constant)), b.slice(&shape)).into()
            }
            Op::Unspecified(ty) => {
                // Any other byte would not be a `bool`.
                let contents = if ty.prim == Prim::Bool { Contents::Zeros } else { Contents::Unspecified };
                let array = self.allocate_for(results[0], &self.scalars(&ty.shape), contents);
                self.backend.unspecified(self, array);
                array.into()
            }
            Op::Index { array: source, indices } => {
                let indices = self.scalars(indices);
                match self.backend.element(self, results[0], &indices) {
                    Some(element) => b.bind(element).into(),
                    None => array(source).get(b, &indices),
                }
            }
            Op::Reshape { array: source, shape } => array(source).reshaped(b, &self.scalars(shape)).into(),
            Op::Update { array: dest, indices, value } => {
                self.write(array(dest), &self.scalars(indices), self.operand(*value).lent());
                array(dest).into()
            }
            Op::Copy(source) => self.copy_for(results[0], array(source)).into(),
            Op::Lend(source) => self.operand(*source).lent(),
            Op::Own(source) => self.own(results[0], array(source)).into(),
            Op::Adopt(param) => Array { tenure: operand::WRITABLE, ..array(param) }.into(),
            Op::CmpSizeLe { threshold, value } => {
                let size = b.named_size(&threshold.name, SizeClass::Threshold, Some(threshold.default));
                b.cmp_size_le(size, self.operand(*value).scalar()).into()
            }
            Op::Seg(op) => return self.backend.segmented(self, op, results),
            Op::For { count, init, step } => return self.overwriting_loop(op, *count, init, step),
            Op::If { .. } | Op::While { .. } => {
                return self.control(op, &vec![None; results.len()], &|body| self.statements(&body.stmts));
            }
            Op::Call { function, args } => return self.call(*function, args, results),
            Op::Check(check) => {
                b.check(
                    self.operand(check.holds).scalar(),
                    check.fault.clone(),
                    &self.scalars(&check.values),
                );
                return Vec::new();
            }
            Op::Print { template, values } => {
                let site = b.site(Site::Print { template: template.clone(), values: self.slots(values) });
                b.emit(Instr::Print(site, self.send(&self.operands(values))));
                return Vec::new();
            }
            Op::Free(dead) => {
                self.release(self.operand(*dead));
                return Vec::new();
            }
            Op::UpdateSlice { .. }
            | Op::Map(_)
            | Op::Reduce { .. }
            | Op::ReduceSegments { .. }
            | Op::Scan { .. }
            | Op::Filter { .. }
            | Op::Scatter { .. } => unreachable!("the memory stage has no array combinators"),
        };
        vec![value]
    }

    fn scalar(&self, op: ScalarOp, operands: &[Expr<'a>]) -> Expr<'a> {
        let features = self.backend.features();
        match (op, operands) {
            (ScalarOp::Math(function), _) => math::call(&self.b, features, function, operands),
            (ScalarOp::Stencil(op), _) => stencil::expand(&self.b, op, operands),
            (ScalarOp::Rem, &[a, divisor]) if a.ty().prim().is_float() => {
                math::remainder(&self.b, features, a, divisor)
            }
            _ => self.b.op(op, operands),
        }
    }

    fn call(&self, function: FunctionId, args: &[Atom], results: &[VarId]) -> Vec<Operand<'a>> {
        let (results, values) = self.receive(&self.slots(results), operand::OWNED);
        let args = self.send(&self.operands(args));
        self.b.emit(Instr::Call { callee: self.callees[function.0], args, results });
        values
    }

    fn slots(&self, atoms: &[impl Into<Atom> + Copy]) -> Vec<Slot> {
        let vars = &self.program.vars;
        atoms.iter().map(|&atom| Slot { prim: vars.prim(atom), rank: vars.shape(atom).len() }).collect()
    }

    /// Flattens values as [`Slot`] describes.
    fn send(&self, values: &[Operand<'a>]) -> &'a [Expr<'a>] {
        let mut words = Vec::new();
        for value in values {
            match value {
                Operand::Scalar(scalar) => words.push(*scalar),
                Operand::Array(array) => words.extend([&[array.memory.into()], array.shape].concat()),
            }
        }
        self.b.slice(&words)
    }

    /// New variables for flattened values, and those values.
    fn receive(&self, slots: &[Slot], tenure: Expr<'a>) -> (&'a [crate::Var], Vec<Operand<'a>>) {
        let mut words = Vec::new();
        let mut word = |ty| *words.push_mut(self.b.var(ty));
        let values = slots.iter().map(|slot| {
            if slot.rank == 0 {
                return Operand::Scalar(word(Type::Scalar(slot.prim)).into());
            }
            let memory = word(Type::Memory(slot.prim));
            let shape: Vec<_> = (0..slot.rank).map(|_| word(Type::Scalar(Prim::I64)).into()).collect();
            Array { tenure, ..Array::view(memory, self.b.slice(&shape)) }.into()
        });
        let values = values.collect();
        (self.b.slice(&words), values)
    }
}
