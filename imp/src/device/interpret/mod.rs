//! The interpreter of host code. It takes a verified program without transposes.

mod launch;
mod memory;

use kenaz_ir::{Prim, Scalar, Span, Value};

use super::blocks::{Address, Blocks, DeviceBlock, Owner};
use super::queue::Queue;
use super::value::element_count;
use super::{Device, DeviceValue, Error, Host, Loaded, check_slots};
use crate::{
    Block, Callee, Contents, DeviceOp, DeviceQuery, Expr, Function, Instr, Program, Query, Site, Var,
};

/// A `While` may never end once its kernels do nothing, so it looks for a failure this often.
const ITERATIONS_BETWEEN_LOOKS: u32 = 1024;
/// A `For` with more iterations looks once, before it starts: a check may have been guarding its count.
const LONG_LOOP: usize = 1 << 16;

type Outcome<T, D> = Result<T, Error<<D as Device>::Error>>;

/// The value of a variable.
#[derive(Clone, Copy)]
enum Word {
    Scalar(Scalar),
    Address(Address),
}

impl Word {
    fn scalar(self) -> Scalar {
        let Self::Scalar(scalar) = self else { panic!("an address is used as a scalar") };
        scalar
    }

    fn address(self) -> Address {
        let Self::Address(address) = self else { panic!("a scalar is used as an address") };
        address
    }

    fn int(self) -> i64 {
        self.scalar().bits() as i64
    }
}

impl From<i64> for Word {
    fn from(value: i64) -> Self {
        Self::Scalar(value.into())
    }
}

pub(super) struct Interpreter<'r, D: Device> {
    loaded: &'r Loaded<D::Kernel, D::Buffer>,
    program: &'r Program<'r>,
    queue: Queue<'r, D>,
    blocks: Blocks<D::Buffer>,
    constants: Vec<Address>,
    /// By id. No function is recursive, so all can share it.
    vars: Vec<Word>,
    /// The `Scratch` blocks of the open blocks of statements.
    scratch: Vec<Address>,
    span: Span,
}

impl<'r, D: Device> Interpreter<'r, D> {
    pub(super) fn new(
        loaded: &'r Loaded<D::Kernel, D::Buffer>,
        device: &'r mut D,
        host: &'r mut dyn Host,
    ) -> Self {
        let (program, mut blocks) = (loaded.program(), Blocks::new());
        let constants = program.constants.iter().zip(&loaded.constants).enumerate();
        let constants = constants.map(|(position, (array, buffer))| {
            let (prim, count) = (array.prim(), element_count(array.shape()));
            blocks.insert(DeviceBlock {
                buffer: buffer.clone(),
                prim,
                count,
                owner: Owner::Program(position),
            })
        });
        Self {
            loaded,
            program,
            queue: Queue::new(device, host, program),
            constants: constants.collect(),
            blocks,
            vars: vec![Word::Address(Address::NULL); program.var_count as usize],
            scratch: Vec::new(),
            span: Span::UNKNOWN,
        }
    }

    pub(super) fn run(mut self, args: &[DeviceValue<D::Buffer>]) -> Outcome<Vec<DeviceValue<D::Buffer>>, D> {
        let entry = self.program.entry();
        let args: Vec<_> = args.iter().flat_map(|arg| self.flatten(arg.clone(), Owner::Caller)).collect();
        let outcome =
            self.function(entry, &args).and_then(|words| self.isolate_results(entry.result_slots, words));
        // A queued kernel's failure came first. Waiting also leaves the device ready for another call.
        let outcome = match (self.queue.finish(), outcome) {
            (Err(Error::Device(_)), Err(first @ Error::Device(_))) => Err(first),
            (waited, outcome) => waited.and(outcome),
        };
        let results = outcome.map(|words| self.take_results(entry.result_slots, &words));
        self.queue.idle_device().obey(None);
        self.blocks.drain().for_each(|buffer| self.queue.idle_device().free(buffer));
        results
    }

    fn function(&mut self, function: &Function, args: &[Word]) -> Outcome<Vec<Word>, D> {
        self.bind(function.params, args);
        self.scoped(|this| {
            this.stmts(function.body)?;
            this.words(function.results)
        })
    }

    fn scoped<T>(&mut self, run: impl FnOnce(&mut Self) -> Outcome<T, D>) -> Outcome<T, D> {
        self.queue.poll()?;
        let outer = self.scratch.len();
        let result = run(self)?;
        self.scratch.split_off(outer).into_iter().try_for_each(|address| self.free(address))?;
        Ok(result)
    }

    fn block(&mut self, block: Block) -> Outcome<(), D> {
        self.scoped(|this| this.stmts(block))
    }

    fn stmts(&mut self, block: Block) -> Outcome<(), D> {
        for stmt in block {
            self.span = stmt.span;
            match stmt.instr {
                Instr::If { test, yes, no } => {
                    let side = if self.int(test)? != 0 { yes } else { no };
                    self.block(side)?;
                }
                Instr::For { index, start, end, step, body } => {
                    let positions = (self.int(start)?..self.int(end)?).step_by(step as usize);
                    if positions.size_hint().0 > LONG_LOOP {
                        self.queue.settle()?;
                    }
                    for position in positions {
                        self.set(index, position.into());
                        self.block(body)?;
                    }
                }
                Instr::While { state, head, test, body } => self.while_loop(state, head, test, body)?,
                Instr::Call { callee, args, results } => {
                    let args = self.words(args)?;
                    let values = match callee {
                        Callee::Defined(position) => {
                            self.function(&self.program.functions[position], &args)?
                        }
                        Callee::Foreign(position) => self.call_foreign(position, &args)?,
                    };
                    self.bind(results, &values);
                }
                instr => self.simple(instr)?,
            }
        }
        Ok(())
    }

    fn while_loop(&mut self, state: &[(Var, Expr)], head: Block, test: Expr, body: Block) -> Outcome<(), D> {
        state.iter().try_for_each(|&(var, first)| self.simple(Instr::Declare(var, first)))?;
        let iteration = |this: &mut Self| {
            this.stmts(head)?;
            let goes_on = this.int(test)? != 0;
            if goes_on {
                this.stmts(body)?;
            }
            Ok(goes_on)
        };
        loop {
            for _ in 0..ITERATIONS_BETWEEN_LOOKS {
                if !self.scoped(iteration)? {
                    return Ok(());
                }
            }
            self.queue.settle()?;
        }
    }

    /// Runs an instruction that holds no host code.
    fn simple(&mut self, instr: Instr) -> Outcome<(), D> {
        match instr {
            Instr::Let(var, value) | Instr::Declare(var, value) | Instr::Assign(var, value) => {
                let value = self.word(value)?;
                self.set(var, value);
            }
            Instr::Store { memory, index, value, hint: _ } => {
                let (to, value) = (self.element(memory, index)?, self.word(value)?.scalar());
                self.store(to, value)?;
            }
            Instr::Copy { to, from, count } => {
                let (to, from, count) =
                    (self.word(to)?.address(), self.word(from)?.address(), self.int(count)?);
                self.copy(to, from, count)?;
            }
            Instr::Scratch(memory, count) => {
                let address =
                    self.allocate(memory.ty.prim(), count.into(), Contents::Unspecified, self.span)?;
                self.scratch.push(address);
                self.set(memory, Word::Address(address));
            }
            Instr::Allocate { memory, shape, contents, result: _, site } => {
                let Site::Allocate(span) = self.program.sites[site.0] else {
                    panic!("{site:?} is not an allocation")
                };
                let extents = self.words(shape)?;
                let count = element_count(&self.shape(&extents)?);
                let address = self.allocate(memory.ty.prim(), count, contents, span)?;
                self.set(memory, Word::Address(address));
            }
            Instr::Free(memory) => {
                let address = self.word(memory)?.address();
                self.free(address)?;
            }
            Instr::Fail(site, values) => {
                let bits: Vec<_> = self.words(values)?.iter().map(|word| word.scalar().bits()).collect();
                return Err(self.queue.failure(site, &bits));
            }
            Instr::Print(site, values) => {
                let Site::Print { values: slots, .. } = &self.program.sites[site.0] else {
                    panic!("{site:?} is not a print")
                };
                let words = self.words(values)?;
                let values = self.fetch(slots, &words)?;
                self.queue.print(site, &values);
            }
            Instr::Launch { kernel, threads, parallel: _ } => self.launch_map(kernel, threads)?,
            Instr::Device(&DeviceOp::Dispatch { kernel, groups }) => self.dispatch(kernel, groups)?,
            Instr::Device(&DeviceOp::CmpSizeLe { result, size, value }) => {
                let (threshold, value) = (&self.loaded.sizes[size.0], self.int(value)?);
                if let Some(watcher) = self.queue.host.watcher() {
                    watcher.compared(threshold, value, self.span);
                }
                self.set(result, Word::Scalar((threshold.value <= value).into()));
            }
            Instr::Device(&DeviceOp::AllowReads { memory, count }) => {
                let (address, count) = (self.word(memory)?.address(), self.int(count)?);
                self.allow_reads(address, count)?;
            }
            _ => unreachable!("a device's host code has no {instr:?}"),
        }
        Ok(())
    }

    fn call_foreign(&mut self, position: usize, args: &[Word]) -> Outcome<Vec<Word>, D> {
        let function = &self.program.foreign[position];
        let args = self.fetch(&function.param_slots, args)?;
        let results = self.queue.host.call_foreign(position, &args);
        self.queue.poll()?;
        let results = results.map_err(Error::Foreign)?;
        let (mut slots, mut words) = (Vec::new(), Vec::new());
        for result in &results {
            let device =
                if let Value::Array(_) = result { self.queue.device() } else { self.queue.idle_device() };
            let result = DeviceValue::upload(device, result)?;
            slots.push(result.slot());
            words.extend(self.flatten(result, Owner::Call));
            self.queue.block_bytes = self.blocks.bytes_of_call();
        }
        check_slots(
            &format!("the results of `{}`", function.name),
            &function.result_slots,
            slots.into_iter(),
        )?;
        Ok(words)
    }

    fn word(&mut self, expr: Expr) -> Outcome<Word, D> {
        Ok(match expr {
            Expr::Const(value) => Word::Scalar(value),
            Expr::Var(var) => self.get(var),
            Expr::Op(op, _, operands) => {
                let mut values = [Scalar::zero(Prim::Bool); 3];
                for (value, &operand) in values.iter_mut().zip(operands) {
                    *value = self.word(operand)?.scalar();
                }
                let result = op.eval(&values[..operands.len()]);
                Word::Scalar(result.ok_or_else(|| undefined(self.span, "divides by zero"))?)
            }
            Expr::Load(memory, &index) => {
                let from = self.element(memory, index)?;
                Word::Scalar(self.load(from, memory.ty.prim())?)
            }
            Expr::Offset(memory, &index) => Word::Address(self.element(memory, index)?),
            Expr::Null(_) => Word::Address(Address::NULL),
            Expr::Data(position, _) => Word::Address(self.constants[position]),
            Expr::Query(Query::Address(memory)) => {
                self.get(memory).address().in_bytes(memory.ty.prim()).into()
            }
            Expr::Query(Query::Device(DeviceQuery::GetSize(size))) => self.loaded.sizes[size.0].value.into(),
            Expr::Query(Query::Device(DeviceQuery::GetSizeMax(class))) => {
                self.queue.idle_device().max_size(class).into()
            }
            Expr::Query(_) | Expr::Lane(..) | Expr::Vector(..) => {
                unreachable!("a device's host code has no {expr}")
            }
        })
    }

    fn words(&mut self, exprs: &[Expr]) -> Outcome<Vec<Word>, D> {
        exprs.iter().map(|&expr| self.word(expr)).collect()
    }

    /// The value of an `i64`, or 0 or 1 for a `bool`.
    fn int(&mut self, expr: Expr) -> Outcome<i64, D> {
        Ok(self.word(expr)?.int())
    }

    fn element(&mut self, memory: Var, index: Expr) -> Outcome<Address, D> {
        Ok(self.get(memory).address().plus(self.int(index)?))
    }

    fn shape(&self, extents: &[Word]) -> Outcome<Vec<usize>, D> {
        let extent =
            |word: &Word| word.int().try_into().map_err(|_| undefined(self.span, "has a negative extent"));
        extents.iter().map(extent).collect()
    }

    fn get(&self, var: Var) -> Word {
        self.vars[var.id as usize]
    }

    fn set(&mut self, var: Var, value: Word) {
        self.vars[var.id as usize] = value;
    }

    fn bind(&mut self, vars: &[Var], values: &[Word]) {
        vars.iter().zip(values).for_each(|(&var, &value)| self.set(var, value));
    }
}

fn undefined<E>(span: Span, detail: impl Into<String>) -> Error<E> {
    Error::Undefined { detail: detail.into(), span }
}
