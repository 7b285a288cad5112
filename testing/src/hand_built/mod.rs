//! ImpCode programs that are built by hand, with their results. Between them they use each host
//! operation, kernel operation and atomic, and they run on any [`Device`].

mod atomics;
mod host;
mod kernels;

use std::fmt::Debug;

use kenaz_imp::device::{Device, Error, ForeignError, Host, Loaded, OwnedProgram};
use kenaz_imp::{Builder, Contents, Expr, Function, Slot, Var};
use kenaz_ir::{ArrayValue, Failure, Prim, Scalar, Value};

/// A program, a call of it, and what that must do.
#[derive(Clone, Debug)]
pub struct Case {
    /// What it shows.
    pub name: String,
    /// The program.
    pub program: OwnedProgram,
    /// A type that a device may lack: `f64`, or a 64-bit integer in an atomic.
    pub needs: Option<Prim>,
    sizes: Vec<(&'static str, i64)>,
    args: Vec<Value>,
    expected: Result<Vec<Value>, Failure>,
    prints: Vec<&'static str>,
}

/// Every case.
pub fn cases() -> Vec<Case> {
    [host::cases(), kernels::cases(), atomics::cases()].concat()
}

/// [Checks](Case::check) each case whose [needs](Case::needs) the device `supports`.
pub fn check_all<D: Device<Error: Debug>>(device: &mut D, supports: impl Fn(Prim) -> bool) {
    cases().iter().filter(|case| case.needs.is_none_or(&supports)).for_each(|case| case.check(device));
}

impl Case {
    fn new(
        name: impl Into<String>,
        args: Vec<Value>,
        expected: Vec<Value>,
        fill: impl for<'a> FnOnce(&Builder<'a>, &[Var]) -> Results<'a>,
    ) -> Self {
        let program = program(&args, fill);
        Self {
            name: name.into(),
            program,
            needs: None,
            sizes: vec![],
            args,
            expected: Ok(expected),
            prints: vec![],
        }
    }

    /// Loads the program and calls it twice, since a call must leave nothing behind.
    ///
    /// # Panics
    /// If a call does not do what it must.
    pub fn check<D: Device<Error: Debug>>(&self, device: &mut D) {
        let name = &self.name;
        let loaded = Loaded::new(&self.program, device, &self.sizes)
            .unwrap_or_else(|error| panic!("{name}: {error:?}"));
        for _ in 0..2 {
            let mut host = Recorder::default();
            let outcome = loaded.run_values(device, &self.args, &mut host).map_err(|error| match error {
                Error::Failed(failure) => failure,
                other => panic!("{name}: {other:?}\n{}", loaded.program()),
            });
            assert_eq!(outcome, self.expected, "{name}");
            assert_eq!(host.lines, self.prints, "{name}");
        }
    }
}

/// A [`Host`] that keeps what is printed. Each foreign function gives its arguments in reverse.
#[derive(Debug, Default)]
pub struct Recorder {
    /// The lines, in order.
    pub lines: Vec<String>,
}

impl Host for Recorder {
    fn print(&mut self, line: &str) {
        self.lines.push(line.into());
    }

    fn call_foreign(&mut self, _: usize, args: &[Value]) -> Result<Vec<Value>, ForeignError> {
        Ok(args.iter().rev().cloned().collect())
    }
}

/// Each result of a function: a scalar, or an address and its extents.
pub type Results<'a> = Vec<Vec<Expr<'a>>>;

/// A program of one [`function`].
pub fn program(
    like: &[Value],
    fill: impl for<'a> FnOnce(&Builder<'a>, &[Var]) -> Results<'a>,
) -> OwnedProgram {
    OwnedProgram::new(|arena| {
        let b = Builder::new(arena);
        let entry = function(&b, like, |params| fill(&b, params));
        b.finish(vec![entry], Vec::new())
    })
}

/// A function that takes values `like` these. `fill` builds it from the flattened parameters.
pub fn function<'a>(
    b: &Builder<'a>,
    like: &[Value],
    fill: impl FnOnce(&[Var]) -> Results<'a>,
) -> Function<'a> {
    let slot = |value: &Value| match value {
        Value::Scalar(scalar) => Slot { prim: scalar.prim(), rank: 0 },
        Value::Array(array) => Slot { prim: array.prim(), rank: array.shape().len() },
    };
    let param_slots: &[_] = b.arena().alloc_slice_fill_iter(like.iter().map(slot));
    let params: Vec<_> = Slot::flatten(param_slots).map(|ty| b.var(ty)).collect();
    let (body, results) = b.block_with(|| fill(&params));
    let result_slots = results.iter().map(|words| Slot { prim: words[0].ty().prim(), rank: words.len() - 1 });
    let result_slots = b.arena().alloc_slice_fill_iter(result_slots);
    Function {
        name: "main",
        param_slots,
        result_slots,
        params: b.slice(&params),
        body,
        results: b.slice(&results.concat()),
    }
}

/// Declares a new block that nothing has written.
pub fn block<'a>(b: &Builder<'a>, prim: Prim, count: impl Into<Expr<'a>>) -> Var {
    b.allocate(prim, &[count.into()], Contents::Unspecified, None)
}

/// The [`Results`] of a function that gives one vector.
pub fn gives<'a>(memory: Var, count: impl Into<Expr<'a>>) -> Results<'a> {
    vec![vec![memory.into(), count.into()]]
}

/// A vector of these numbers, as `prim`.
pub fn vector(prim: Prim, numbers: impl IntoIterator<Item = i64>) -> Value {
    let elements: Vec<_> = numbers.into_iter().map(|number| Scalar::from_int(prim, number.into())).collect();
    Value::Array(ArrayValue::new(prim, vec![elements.len()], elements))
}

/// An `i64`.
pub fn int(value: i64) -> Value {
    Value::Scalar(value.into())
}
