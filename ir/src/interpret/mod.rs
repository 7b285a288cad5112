//! The reference interpreter, which defines the result of every program at every stage.
//!
//! It makes one choice wherever the language leaves freedom: folds run in index order, the last
//! write of a scatter wins, unspecified values are zeros, and a foreign function is its fallback.
//!
//! It also tests what a compiled program only assumes. A precondition that no check protects, or
//! an array that does not have the shape of its type, is an [`Error`] apart from the user's failures.

mod account;
mod array;
mod combinators;
mod last_uses;
mod machine;
mod slices;

use std::fmt;

use crate::{Allowance, Failure, Span, Value, Verified, stack};

use machine::Machine;

/// Runs the entry point of a program.
///
/// # Errors
/// If the arguments do not fit its parameters, or the program fails.
pub fn run(program: Verified, args: &[Value]) -> Result<Vec<Value>, Error> {
    run_with(program, args, Options::default())
}

/// [`run`], with options.
///
/// # Errors
/// As [`run`], and if the run is cancelled or passes a limit of the options.
pub fn run_with(program: Verified, args: &[Value], options: Options) -> Result<Vec<Value>, Error> {
    check_arguments(program, args).map_err(Error::Arguments)?;
    let args = args.iter().map(Into::into).collect();
    stack::for_nesting(program.nesting(), || {
        let mut machine = Machine::new(&program, options);
        let results = machine.body(&program.entry().body, args);
        results.and_then(|results| machine.export(results)).map_err(|error| *error)
    })
}

/// How a run is observed and limited.
#[derive(Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// Receives each printed line. Without it, they go to standard error.
    pub print: Option<&'a mut dyn FnMut(&str)>,
    /// The most steps that the run may take. A statement, a run of a body and a word of a new array
    /// are one step each.
    pub steps: Option<u64>,
    /// What cancels the run, and the memory that it may hold.
    pub allowance: Allowance,
}

impl fmt::Debug for Options<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { steps, allowance, .. } = self;
        f.debug_struct("Options").field("steps", steps).field("allowance", allowance).finish_non_exhaustive()
    }
}

/// Why a run gave no results.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments do not fit the entry point's parameters.
    #[error("{0}")]
    Arguments(String),
    /// The program failed, as it does on any target.
    #[error(transparent)]
    Failed(Failure),
    /// A precondition does not hold after the source stage, where a check should have come first.
    /// It is a bug in a pass.
    #[error("no check protects a precondition: {0}")]
    Unchecked(Failure),
    /// An array's size differs from the one in its type. It is a bug in a pass.
    #[error("{span}: axis {axis} of an array has size {actual}, but its type says {declared}")]
    WrongShape {
        /// The statement that binds the array.
        span: Span,
        /// The dimension that differs, outermost first.
        axis: usize,
        /// The size in the type.
        declared: i64,
        /// The size of the value.
        actual: i64,
    },
    /// The run took more than [`Options::steps`].
    #[error("the run took more steps than it was allowed")]
    OutOfSteps,
    /// The token of [`Options::allowance`] was cancelled.
    #[error("the call was cancelled")]
    Cancelled,
}

fn check_arguments(program: Verified, args: &[Value]) -> Result<(), String> {
    let params = &program.entry().body.params;
    if params.len() != args.len() {
        return Err(format!("the number of arguments is {}, not {}", args.len(), params.len()));
    }
    for (position, (&param, arg)) in params.iter().zip(args).enumerate() {
        let (prim, shape) = match arg {
            Value::Scalar(scalar) => (scalar.prim(), &[][..]),
            Value::Array(array) => (array.prim(), array.shape()),
        };
        let ty = &program.vars[param];
        if (prim, shape.len()) != (ty.prim, ty.rank()) {
            let (wanted, given) = ("[]".repeat(ty.rank()), "[]".repeat(shape.len()));
            return Err(format!("argument {position} must be {wanted}{}, but is {given}{prim}", ty.prim));
        }
        if let Some(size) = shape.iter().find(|&&size| i64::try_from(size).is_err()) {
            return Err(format!("argument {position} has the size {size}, which does not fit in an i64"));
        }
    }
    Ok(())
}
