//! The environment, control flow and failures.

use super::account::Account;
use super::array::{Array, Val, byte_count, element_count};
use super::last_uses::LastUses;
use super::{Error, Options};
use crate::{
    Atom, Body, Check, Failure, Fault, Op, Prim, Program, Scalar, ScalarOp, Span, Stage, Stmt, Value, VarId,
    fill_template,
};

/// The error is boxed to keep the results of the hot paths small.
pub(super) type Outcome<T = ()> = Result<T, Box<Error>>;

pub(super) struct Machine<'p, 'o> {
    program: &'p Program,
    /// Names are unique and nothing recurses, so one slot for each variable serves all calls.
    env: Vec<Option<Val>>,
    last_uses: LastUses<'p>,
    /// The statement that is running.
    span: Span,
    options: Options<'o>,
    account: Account,
}

impl<'p, 'o> Machine<'p, 'o> {
    pub(super) fn new(program: &'p Program, options: Options<'o>) -> Self {
        let env = vec![None; program.vars.len()];
        Self {
            program,
            env,
            last_uses: LastUses::of(program),
            span: Span::UNKNOWN,
            options,
            account: Account::default(),
        }
    }

    pub(super) fn body(&mut self, body: &Body, args: Vec<Val>) -> Outcome<Vec<Val>> {
        self.spend(1 + body.stmts.len() as u64)?;
        self.bind_all(&body.params, args)?;
        let outer = self.span;
        for stmt in &body.stmts {
            self.span = stmt.span;
            self.stmt(stmt)?;
        }
        self.span = outer;
        Ok(self.values(&body.results))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Outcome {
        let result = match &stmt.op {
            Op::Scalar(op, operands) => Val::Scalar(self.scalar_op(*op, operands)?),
            Op::Constant(array) => Val::Array(array.into()),
            Op::Unspecified(ty) => Val::Array(self.allocate(ty.prim, self.sizes(&ty.shape)?)?),
            Op::Index { array, indices } => self.index(array, indices)?,
            Op::Reshape { array, shape } => self.reshape(array, shape)?,
            Op::Update { array, indices, value } => self.update(array, indices, value)?,
            Op::UpdateSlice { array, start, value } => self.update_slice(array, start, value)?,
            Op::Copy(array) | Op::Lend(array) | Op::Own(array) | Op::Adopt(array) => {
                Val::Array(self.array(array))
            }
            Op::CmpSizeLe { threshold, value } => Val::Scalar((threshold.default <= self.int(value)).into()),
            Op::Free(_) => return Ok(()),
            Op::Check(check) => return self.check(check),
            Op::Print { template, values } => return self.print(template, values),
            op => {
                let results = self.compound(op)?;
                return self.bind_all(&stmt.results, results);
            }
        };
        self.bind(stmt.results[0], result)
    }

    /// Runs an operation that has any number of results.
    fn compound(&mut self, op: &Op) -> Outcome<Vec<Val>> {
        match op {
            Op::If { test, yes, no } => {
                self.body(if holds(self.scalar(test)) { yes } else { no }, Vec::new())
            }
            Op::For { count, init, step } => {
                let mut state = self.values(init);
                for index in 0..self.int(count) {
                    state.insert(0, Val::Scalar(index.into()));
                    state = self.body(step, state)?;
                }
                Ok(state)
            }
            Op::While { init, test, step } => {
                let mut state = self.values(init);
                while holds(self.body(test, state.clone())?[0].scalar()) {
                    state = self.body(step, state)?;
                }
                Ok(state)
            }
            Op::Call { function, args } => {
                let args = self.values(args);
                self.body(&self.program.functions[function.0].body, args)
            }
            _ => self.combinator(op),
        }
    }

    fn scalar_op(&self, op: ScalarOp, operands: &[Atom]) -> Outcome<Scalar> {
        let mut values = [Scalar::zero(Prim::Bool); 3];
        for (value, operand) in values.iter_mut().zip(operands) {
            *value = self.scalar(operand);
        }
        op.eval(&values[..operands.len()]).ok_or_else(|| self.violated(Fault::DivisionByZero, &values[..1]))
    }

    fn check(&self, check: &Check) -> Outcome {
        if holds(self.scalar(&check.holds)) {
            return Ok(());
        }
        let values: Vec<_> = check.values.iter().map(|value| self.scalar(value)).collect();
        Err(self.failed(check.fault.clone(), &values))
    }

    fn print(&mut self, template: &str, values: &[Atom]) -> Outcome {
        let values = self.values(values);
        let line = fill_template(template, &self.export(values)?);
        match &mut self.options.print {
            Some(sink) => sink(&line),
            None => eprintln!("{line}"),
        }
        Ok(())
    }

    pub(super) fn export(&self, values: Vec<Val>) -> Outcome<Vec<Value>> {
        let export = |value| match value {
            Val::Scalar(scalar) => Ok(Value::Scalar(scalar)),
            Val::Array(array) => {
                let count = element_count(&array.shape);
                array.export().map(Value::Array).ok_or_else(|| self.failed(Fault::OutOfMemory, &[count]))
            }
        };
        values.into_iter().map(export).collect()
    }

    fn bind_all(&mut self, binders: &[VarId], values: Vec<Val>) -> Outcome {
        binders.iter().zip(values).try_for_each(|(&binder, value)| self.bind(binder, value))
    }

    fn bind(&mut self, binder: VarId, value: Val) -> Outcome {
        if let Val::Array(array) = &value {
            let vars = &self.program.vars;
            for (axis, (size, &actual)) in vars[binder].shape.iter().zip(&array.shape).enumerate() {
                if let Some(bound) = size.as_var().filter(|&size| vars.binder(size) == Some(binder)) {
                    self.env[bound.index()] = Some(Val::Scalar(actual.into()));
                }
                let declared = self.int(size);
                if declared != actual {
                    return Err(Box::new(Error::WrongShape { span: self.span, axis, declared, actual }));
                }
            }
            if !self.last_uses.is_used(binder) {
                return Ok(());
            }
        }
        self.env[binder.index()] = Some(value);
        Ok(())
    }

    pub(super) fn scalar(&self, operand: &Atom) -> Scalar {
        match operand {
            Atom::Const(value) => *value,
            Atom::Var(var) => {
                self.env[var.index()].as_ref().expect("a variable is bound before its use").scalar()
            }
        }
    }

    pub(super) fn int(&self, operand: &Atom) -> i64 {
        self.scalar(operand).bits() as i64
    }

    pub(super) fn ints(&self, operands: &[Atom]) -> Vec<i64> {
        operands.iter().map(|operand| self.int(operand)).collect()
    }

    /// Reads an operand. Each run of an operation may do so once, as it may move the array.
    pub(super) fn array(&mut self, operand: &VarId) -> Array {
        let slot = &mut self.env[operand.index()];
        let value = if self.last_uses.is_last(operand) { slot.take() } else { slot.clone() };
        value.expect("an array is held from its binder to its last use").into_array()
    }

    pub(super) fn value(&mut self, operand: &Atom) -> Val {
        match operand {
            Atom::Var(var) if self.program.vars[*var].is_array() => Val::Array(self.array(var)),
            _ => Val::Scalar(self.scalar(operand)),
        }
    }

    pub(super) fn values(&mut self, operands: &[Atom]) -> Vec<Val> {
        operands.iter().map(|operand| self.value(operand)).collect()
    }

    /// Reads operands that must not be negative.
    pub(super) fn sizes(&self, operands: &[Atom]) -> Outcome<Vec<i64>> {
        let sizes = self.ints(operands);
        sizes.iter().try_for_each(|&size| self.require(size >= 0, Fault::NegativeSize, &[size]))?;
        Ok(sizes)
    }

    pub(super) fn allocate(&mut self, prim: Prim, shape: Vec<i64>) -> Outcome<Array> {
        let count = element_count(&shape);
        self.options.allowance.afford(self.account.held(), prim, count, self.span).map_err(Error::Failed)?;
        self.spend(byte_count(prim, &shape).map_or(0, |bytes| bytes as u64 / 8))?;
        Array::zeros(prim, shape, &self.account).ok_or_else(|| self.failed(Fault::OutOfMemory, &[count]))
    }

    pub(super) fn spend(&mut self, steps: u64) -> Outcome {
        if self.options.allowance.is_cancelled() {
            return Err(Box::new(Error::Cancelled));
        }
        if let Some(left) = &mut self.options.steps {
            *left = left.checked_sub(steps).ok_or(Error::OutOfSteps)?;
        }
        Ok(())
    }

    /// Tests a precondition.
    pub(super) fn require(&self, holds: bool, fault: Fault, values: &[i64]) -> Outcome {
        if holds { Ok(()) } else { Err(self.violated(fault, values)) }
    }

    /// Tests that two shapes of one rank are equal.
    pub(super) fn require_shape(&self, fault: Fault, wanted: &[i64], actual: &[i64]) -> Outcome {
        match wanted.iter().zip(actual).find(|(wanted, actual)| wanted != actual) {
            Some((&wanted, &actual)) => Err(self.violated(fault, &[wanted, actual])),
            None => Ok(()),
        }
    }

    /// The error for a precondition that does not hold.
    pub(super) fn violated(&self, fault: Fault, values: &[impl Into<Scalar> + Copy]) -> Box<Error> {
        let blame = if self.program.stage == Stage::Source { Error::Failed } else { Error::Unchecked };
        Box::new(blame(self.failure(fault, values)))
    }

    /// The error for a test that an operation makes at every stage.
    pub(super) fn failed(&self, fault: Fault, values: &[impl Into<Scalar> + Copy]) -> Box<Error> {
        Box::new(Error::Failed(self.failure(fault, values)))
    }

    fn failure(&self, fault: Fault, values: &[impl Into<Scalar> + Copy]) -> Failure {
        Failure { fault, values: values.iter().map(|&value| value.into()).collect(), span: self.span }
    }
}

pub(super) fn holds(condition: Scalar) -> bool {
    condition.bits() != 0
}
