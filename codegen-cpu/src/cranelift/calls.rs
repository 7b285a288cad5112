//! Entering and calling functions, and the runtime's side of [`abi`](crate::abi).
//!
//! A kernel's uses, and the arguments and results of a defined function, cross in memory as a C struct
//! would. So all functions have one signature, and no calling convention has to pass a vector.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    self, AbiParam, ExtFuncData, ExternalName, FuncRef, GlobalValue, GlobalValueData, InstBuilder, LibCall,
    MemFlagsData, SigRef, Signature, UserExternalName, Value,
};
use kenaz_imp::{
    Block, Callee, Contents, DeviceQuery, Expr, Function, Kernel, Query, SiteId, SizeId, Type, Var,
};
use kenaz_ir::{Prim, Span};
use rustc_hash::FxHashMap;

use super::builder::{Emitter, PARAMS, register_type};
use super::image::{DATA_NAME, Platform};
use super::memory::ACCESS;
use crate::Isa;

/// C's `int`.
pub(super) const STATUS: ir::Type = I32;
const WORD_BYTES: usize = size_of::<u64>();

/// The fields of `kz_context`, in order.
#[derive(Clone, Copy)]
enum Field {
    Runtime,
    Workers,
    Worker,
    Sizes,
    Halt,
}

/// The fields of `kz_runtime`, in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Callback {
    Allocate,
    Free,
    Fail,
    Print,
    Foreign,
    Launch,
    AwaitTurn,
    EndTurn,
    Reaches,
}

/// What a function has declared of the world outside it.
#[derive(Default)]
pub(super) struct Imports {
    functions: FxHashMap<ExternalName, FuncRef>,
    callbacks: FxHashMap<Callback, SigRef>,
    data: Option<GlobalValue>,
}

pub(super) fn signature(isa: Isa, params: &[ir::Type], result: Option<ir::Type>) -> Signature {
    Signature {
        params: params.iter().copied().map(AbiParam::new).collect(),
        returns: result.into_iter().map(AbiParam::new).collect(),
        call_conv: Platform::of(isa).convention(),
    }
}

impl<'a> Emitter<'_, 'a> {
    pub(super) fn entry(&mut self, function: &Function<'a>) {
        let [_, args, results] = self.params;
        self.read_words(function.params, args);
        self.stmts(function.body);
        self.write_words(function.results, results);
    }

    pub(super) fn poll(&mut self) {
        let halt = self.field(Field::Halt);
        let is_set = self.ins().atomic_load(ir::types::I8, MemFlagsData::trusted(), halt);
        let stopped = self.int(1);
        self.return_if(is_set, stopped);
    }

    pub(super) fn callee(&mut self, function: &Function<'a>) {
        let [_, args, results] = self.params;
        self.read_record(function.params, args);
        self.stmts(function.body);
        self.write_record(function.results, results);
    }

    pub(super) fn kernel(&mut self, kernel: &Kernel<'a>, launch: Span) {
        let [_, uses, thread] = self.params;
        self.set_span(launch);
        self.read_record(kernel.uses, uses);
        self.values.insert(kernel.thread, thread);
        self.stmts(kernel.body);
    }

    pub(super) fn call(&mut self, callee: Callee, args: &[Expr], results: &[Var]) {
        self.scope(|emitter| match callee {
            Callee::Defined(position) => {
                let (context, function) = (emitter.params[0], emitter.function(position));
                let args = emitter.record(args);
                let place = emitter.scratch(layout(results.iter().map(|var| var.ty)).1);
                let call = emitter.ins().call(function, &[context, args, place]);
                emitter.pass_on_failure(call);
                emitter.read_record(results, place);
            }
            Callee::Foreign(position) => {
                let (position, args) = (emitter.int(position), emitter.words(args));
                let place = emitter.scratch(results.len() * WORD_BYTES);
                let call = emitter.call_back(Callback::Foreign, &[position, args, place]);
                emitter.pass_on_failure(call);
                emitter.read_words(results, place);
            }
        });
    }

    pub(super) fn launch(&mut self, kernel: &'a Kernel<'a>, threads: Expr, parallel: Expr) {
        let entry = self.unit.kernels.entry((kernel.name, kernel.thread.id));
        let position = self.unit.function_count + entry.index();
        entry.or_insert((kernel, self.span));
        let function = self.function(position);
        let code = self.ins().func_addr(I64, function);
        let [threads, parallel] = [threads, parallel].map(|value| self.expr(value));
        let (parallel, id) = (self.ins().uextend(I32, parallel), self.int(kernel.thread.id as usize));
        self.scope(|emitter| {
            let uses = emitter.record(&Vec::from_iter(kernel.uses.iter().copied().map(Expr::Var)));
            let call = emitter.call_back(Callback::Launch, &[code, uses, threads, parallel, id]);
            emitter.pass_on_failure(call);
        });
    }

    pub(super) fn in_turn(&mut self, body: Block<'a>) {
        let [.., thread] = self.params;
        let call = self.call_back(Callback::AwaitTurn, &[thread]);
        self.pass_on_failure(call);
        self.scope(|emitter| emitter.stmts(body));
        self.call_back(Callback::EndTurn, &[thread]);
    }

    pub(super) fn allocate(
        &mut self,
        memory: Var,
        shape: &[Expr],
        contents: Contents,
        result: Option<usize>,
        site: SiteId,
    ) {
        let numbers = [site.0, shape.len(), memory.ty.prim().bytes(), (contents == Contents::Zeros).into()];
        let [site, rank, element_bytes, zeroed] = numbers.map(|number| self.int(number));
        let result = self.number(Type::Scalar(Prim::I32), result.map_or(-1, |result| result as i128));
        let call = self.scope(|emitter| {
            let shape = emitter.words(shape);
            emitter.call_back(Callback::Allocate, &[site, shape, rank, element_bytes, zeroed, result])
        });
        let address = self.result(call);
        let (is_null, stopped) = (self.ins().icmp_imm_u(IntCC::Equal, address, 0), self.int(1));
        self.return_if(is_null, stopped);
        self.values.insert(memory, address);
    }

    pub(super) fn free(&mut self, memory: Expr) {
        let address = self.expr(memory);
        self.call_back(Callback::Free, &[address]);
    }

    pub(super) fn fail(&mut self, site: SiteId, values: &[Expr]) {
        let call = self.report(Callback::Fail, site, values);
        let status = self.result(call);
        self.ins().return_(&[status]);
        // Cranelift removes what follows, since nothing leads to it.
        let (unreachable, _) = self.block([]);
        self.start(unreachable);
    }

    pub(super) fn print(&mut self, site: SiteId, values: &[Expr]) {
        self.report(Callback::Print, site, values);
    }

    pub(super) fn reaches(&mut self, result: Var, size: SizeId, value: Expr) {
        let args = [self.int(size.0), self.expr(value), self.int(result.id as usize)];
        let call = self.call_back(Callback::Reaches, &args);
        let answer = self.result(call);
        let reaches = self.is_nonzero(answer);
        self.values.insert(result, reaches);
    }

    pub(super) fn query(&mut self, query: Query) -> Value {
        match query {
            Query::Workers => self.field(Field::Workers),
            Query::Worker => self.field(Field::Worker),
            Query::Address(memory) => self.values[&memory],
            Query::Device(DeviceQuery::GetSize(size)) => {
                let sizes = self.field(Field::Sizes);
                self.fixed_word(sizes, size.0)
            }
            Query::Device(query) => panic!("the CPU does not know {query}"),
        }
    }

    /// The address of a byte of the program's read-only data.
    pub(super) fn data(&mut self, position: usize) -> Value {
        let function = &mut *self.cursor.func;
        let symbol = *self.imports.data.get_or_insert_with(|| {
            let name = ExternalName::user(function.declare_imported_user_function(DATA_NAME));
            let symbol = GlobalValueData::Symbol { name, offset: 0.into(), colocated: false, tls: false };
            function.create_global_value(symbol)
        });
        let start = self.ins().symbol_value(I64, symbol);
        self.displaced(start, position as i64)
    }

    pub(super) fn memmove(&mut self, to: Value, from: Value, bytes: Value) {
        let function = self.import(ExternalName::LibCall(LibCall::Memmove), None);
        self.ins().call(function, &[to, from, bytes]);
    }

    fn function(&mut self, position: usize) -> FuncRef {
        let name = self.cursor.func.declare_imported_user_function(UserExternalName::new(0, position as u32));
        self.import(ExternalName::user(name), Some(STATUS))
    }

    /// A function of three words.
    fn import(&mut self, name: ExternalName, result: Option<ir::Type>) -> FuncRef {
        let (function, isa) = (&mut *self.cursor.func, self.unit.isa);
        *self.imports.functions.entry(name.clone()).or_insert_with(|| {
            let signature = function.import_signature(signature(isa, &PARAMS, result));
            // Whole addresses are the one kind of relocation that every platform shares.
            function.import_function(ExtFuncData { name, signature, colocated: false, patchable: false })
        })
    }

    fn report(&mut self, callback: Callback, site: SiteId, values: &[Expr]) -> ir::Inst {
        self.scope(|emitter| {
            let args = [emitter.int(site.0), emitter.words(values)];
            emitter.call_back(callback, &args)
        })
    }

    /// Calls the runtime, with the context ahead of `args`.
    fn call_back(&mut self, callback: Callback, args: &[Value]) -> ir::Inst {
        use Callback::*;
        let args = [&self.params[..1], args].concat();
        let result = match callback {
            Allocate => Some(I64),
            Fail | Foreign | Launch | AwaitTurn | Reaches => Some(STATUS),
            Free | Print | EndTurn => None,
        };
        let (function, isa) = (&mut *self.cursor.func, self.unit.isa);
        let signature = *self.imports.callbacks.entry(callback).or_insert_with(|| {
            let params: Vec<_> = args.iter().map(|&arg| function.dfg.value_type(arg)).collect();
            function.import_signature(signature(isa, &params, result))
        });
        // As ordinary loads, these stay beside the call, and take no register in the loops around it.
        let runtime = self.ins().load(I64, ACCESS, args[0], word_offset(Field::Runtime as usize));
        let code = self.ins().load(I64, ACCESS, runtime, word_offset(callback as usize));
        self.ins().call_indirect(signature, code, &args)
    }

    fn result(&self, call: ir::Inst) -> Value {
        self.cursor.func.dfg.first_result(call)
    }

    fn pass_on_failure(&mut self, call: ir::Inst) {
        let status = self.result(call);
        self.return_if(status, status);
    }

    /// C's `int` or `unsigned`.
    fn int(&mut self, value: usize) -> Value {
        self.ins().iconst(I32, value as i64)
    }

    fn field(&mut self, field: Field) -> Value {
        self.fixed_word(self.params[0], field as usize)
    }

    /// A word that can be read at any time during the call, with the same result.
    fn fixed_word(&mut self, address: Value, position: usize) -> Value {
        let flags = MemFlagsData::trusted().with_readonly().with_can_move();
        self.ins().load(I64, flags, address, word_offset(position))
    }

    /// The address of some values as words, in scratch memory.
    fn words(&mut self, values: &[Expr]) -> Value {
        let address = self.scratch(values.len() * WORD_BYTES);
        self.write_words(values, address);
        address
    }

    fn write_words(&mut self, values: &[Expr], address: Value) {
        for (position, &value) in values.iter().enumerate() {
            let value = self.expr(value);
            let bits = self.view(value, self.type_of(value).as_int());
            let word = self.resize(bits, I64, false);
            self.ins().store(ACCESS, word, address, word_offset(position));
        }
    }

    fn read_words(&mut self, vars: &[Var], address: Value) {
        // A word's low bytes come first.
        self.read_fields(vars, address, (0..vars.len()).map(word_offset).collect());
    }

    /// The address of some values as a struct, in scratch memory.
    fn record(&mut self, values: &[Expr]) -> Value {
        let address = self.scratch(layout(values.iter().map(|value| value.ty())).1);
        self.write_record(values, address);
        address
    }

    fn write_record(&mut self, values: &[Expr], address: Value) {
        for (&value, offset) in values.iter().zip(layout(values.iter().map(|value| value.ty())).0) {
            let value = self.expr(value);
            self.ins().store(ACCESS, value, address, offset);
        }
    }

    fn read_record(&mut self, vars: &[Var], address: Value) {
        self.read_fields(vars, address, layout(vars.iter().map(|var| var.ty)).0);
    }

    fn read_fields(&mut self, vars: &[Var], address: Value, offsets: Vec<i32>) {
        for (&var, offset) in vars.iter().zip(offsets) {
            let value = self.load_register(register_type(var.ty), address, offset);
            self.values.insert(var, value);
        }
    }
}

fn word_offset(position: usize) -> i32 {
    i32::try_from(position * WORD_BYTES).expect("a list of words is short")
}

/// The offsets of the fields of a struct, and its size. They agree with
/// [`address_offsets`](crate::abi::address_offsets).
fn layout(types: impl Iterator<Item = Type>) -> (Vec<i32>, usize) {
    let mut end = 0_usize;
    let offsets = types.map(|ty| {
        let bytes = register_type(ty).bytes() as usize;
        end = end.next_multiple_of(bytes) + bytes;
        i32::try_from(end - bytes).expect("a struct is small")
    });
    (offsets.collect(), end)
}
