//! Compiling a closure, and calling it with types that the Rust compiler checks.

use std::marker::PhantomData;
use std::{any, fmt};

use kenaz_imp::Sizes;
use kenaz_ir::{CancelToken, Program, Span, text};
use kenaz_runtime::{Origin, Tier};

use super::foreign::Implementations;
use super::frame::{Args, Places, Results};
use super::{CompiledProgram, Dest, Error, ErrorKind, Input, Output, Target};
use crate::lang::{Traced, Value, trace_program};

/// Compiles a closure or a function for the target that `KENAZ_TARGET` names, by default the CPU.
///
/// `f` runs once, on handles that record what it does. The result serves arrays of every size.
///
/// ```
/// use kenaz::prelude::*;
///
/// let dot = compile(|xs: Arr1<f32>, ys: Arr1<f32>| (xs * ys).sum())?;
/// assert_eq!(dot.call(&[1.0, 2.0, 3.0], &[4.0, 5.0, 6.0])?, 32.0);
/// # Ok::<(), kenaz::Error>(())
/// ```
///
/// # Errors
/// As [`compile_for`], and as [`Target::from_env`].
#[track_caller]
pub fn compile<S>(f: impl Trace<S>) -> Result<Compiled<S>, Error> {
    compile_for(&Target::from_env()?, f)
}

/// Compiles a closure or a function for a target. See [`Target`] for an example.
///
/// # Errors
/// If `f` misuses a handle or passes a limit, a setting is bad, the C compiler fails, or the device lacks
/// what the program needs. [`Error::kind`] tells which.
#[track_caller]
pub fn compile_for<S>(target: &Target, f: impl Trace<S>) -> Result<Compiled<S>, Error> {
    let (source, foreign) = f.trace()?;
    let caller = Span::caller();
    // What no statement is to blame for lies in the closure's signature.
    let locate =
        |error: Error| if error.kind() == ErrorKind::Unsupported { error.or_at(caller) } else { error };
    Ok(Compiled {
        program: CompiledProgram::new(target, source, foreign).map_err(locate)?,
        signature: PhantomData,
    })
}

/// The source-stage IR of a closure or a function. Tuples and structs are flattened to their scalars
/// and arrays, in field order. See [`compile_program`](crate::compile_program) for an example.
///
/// # Errors
/// If `f` misuses a handle or passes a limit.
#[track_caller]
pub fn trace<S>(f: impl Trace<S>) -> Result<Program, Error> {
    let (program, _) = f.trace()?;
    program.verify()?;
    Ok(program)
}

/// The IR of a closure or a function as text, with its source positions. Saved to a file, it is what
/// the `kenaz` command works on.
///
/// ```
/// use kenaz::prelude::*;
///
/// let text = kenaz::ir_text(|xs: Arr1<f32>| xs.sum())?;
/// assert!(text.starts_with("kenaz 1 source"));
/// # Ok::<(), kenaz::Error>(())
/// ```
///
/// # Errors
/// As [`trace`].
#[track_caller]
pub fn ir_text<S>(f: impl Trace<S>) -> Result<String, Error> {
    Ok(text::print(&trace(f)?, &text::PrintOptions::default().with_spans(true)))
}

/// A closure or a function of up to 12 parameters that can be compiled, with the signature `S`.
#[diagnostic::on_unimplemented(
    message = "give each parameter a `Val` or `Arr` type, and return such values",
    note = "an array whose elements hold arrays inside a tuple cannot be returned; `unzip` it first"
)]
pub trait Trace<S> {
    #[doc(hidden)]
    #[track_caller]
    fn trace(self) -> Result<(Program, Implementations), Error>;
}

#[track_caller]
fn trace_tuple<A: Value, R: Value>(f: impl FnOnce(A) -> R) -> Result<(Program, Implementations), Error> {
    let Traced { program, attachments } = trace_program(f).map_err(Error::of_trace)?;
    Ok((program, Implementations::of(attachments)?))
}

/// A compiled function with the signature `S`, such as `fn(Arr1<f32>) -> Val<f32>`.
///
/// Clones share the code, and any number of threads may call at once. There are three ways to call,
/// at every number of parameters:
///
/// ```
/// use kenaz::prelude::*;
///
/// let shift = compile(|xs: Arr1<i32>, by: Val<i32>| xs + by)?;
/// assert_eq!(shift.call(&[1, 2], 10)?, [11, 12]);
///
/// let mut state = vec![];
/// shift.call_into(&[1, 2], 10, &mut state)?;
/// shift.call_in_place(&mut state, 100)?;
/// assert_eq!(state, [111, 112]);
/// # Ok::<(), kenaz::Error>(())
/// ```
pub struct Compiled<S> {
    program: CompiledProgram,
    signature: PhantomData<fn() -> S>,
}

impl<S> Compiled<S> {
    /// Whether the native code was built or found in the cache. `None` on other targets than the CPU.
    pub fn origin(&self) -> Option<Origin> {
        self.program.origin()
    }

    /// What made the machine code. `None` on other targets than the CPU.
    pub fn tier(&self) -> Option<Tier> {
        self.program.tier()
    }

    /// The numbers that change how the function runs: the thresholds between its versions, and the
    /// sizes of its tiles and groups. They change no result, but for how a fold groups its floats.
    ///
    /// ```
    /// use kenaz::prelude::*;
    ///
    /// let total = compile_for(&Target::sim(), |xs: Arr1<i32>| xs.sum())?;
    /// assert_eq!(total.sizes().named("group_size").unwrap().value, 256);
    /// assert_eq!(total.with_sizes(&[("group_size", 32)])?.call(&[1, 2, 3])?, 6);
    /// # Ok::<(), kenaz::Error>(())
    /// ```
    pub fn sizes(&self) -> &Sizes {
        self.program.sizes()
    }

    /// The same code, with other values for some of its [`sizes`](Self::sizes).
    ///
    /// # Errors
    /// If the program has no size of some name, or a value is out of range.
    pub fn with_sizes(&self, changes: &[(&str, i64)]) -> Result<Self, Error> {
        Ok(Self { program: self.program.with_sizes(changes)?, signature: PhantomData })
    }

    /// A clone whose calls end with [`ErrorKind::Cancelled`] once `token` is cancelled, whether they start
    /// before that or after. No other clone is affected, and a token that this one had does not carry over.
    ///
    /// A foreign function, and a kernel on a GPU, runs to its end first. On the CPU, the first use compiles a
    /// variant whose loops look at the token, unless the target was [`cancellable`](Target::cancellable).
    ///
    /// ```
    /// use kenaz::{CancelToken, ErrorKind, prelude::*};
    ///
    /// let halve = compile(|x: Val<f32>| while_loop(x, |x| x.gt(1.0), |x| x / 2.0))?;
    /// let token = CancelToken::new();
    /// let stoppable = halve.cancelled_by(&token);
    /// let endless = std::thread::spawn(move || stoppable.call(f32::INFINITY));
    /// token.cancel();
    /// assert_eq!(endless.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    /// assert_eq!(halve.call(3.0)?, 0.75);
    /// # Ok::<(), kenaz::Error>(())
    /// ```
    #[must_use]
    pub fn cancelled_by(&self, token: &CancelToken) -> Self {
        Self { program: self.program.cancelled_by(token), signature: PhantomData }
    }

    /// The same function, with types that are checked when it is called.
    pub fn program(&self) -> &CompiledProgram {
        &self.program
    }

    fn run<P, R: Output>(&self, inputs: impl Input<P>) -> Result<R::Host, Error> {
        let mut args = Args::default();
        let mut results = Results::default();
        inputs.pass(&mut args)?;
        self.program.run(0, &mut args, &mut Places::default(), &mut results)?;
        Ok(R::take(&mut results)?)
    }

    fn run_into<P, R>(&self, inputs: impl Input<P>, mut out: impl Dest<R>) -> Result<(), Error> {
        let mut results = Results::default();
        {
            let mut args = Args::default();
            let mut places = Places::default();
            inputs.pass(&mut args)?;
            out.offer(&mut places);
            self.program.run(0, &mut args, &mut places, &mut results)?;
        }
        out.receive(&mut results)
    }

    fn run_in_place<P, R>(&self, mut state: impl Dest<R>, inputs: impl Input<P>) -> Result<(), Error> {
        let mut results = Results::default();
        {
            let mut args = Args::default();
            state.donate(&mut args)?;
            let donated = args.len();
            inputs.pass(&mut args)?;
            self.program.run(donated, &mut args, &mut Places::default(), &mut results)?;
        }
        state.receive(&mut results)
    }
}

fn values<P>(inputs: impl Input<P>) -> Result<Vec<kenaz_ir::Value>, Error> {
    let mut args = Args::default();
    inputs.pass(&mut args)?;
    args.to_values()
}

/// Blames the call for an error that no operation of the program caused.
#[track_caller]
#[inline]
fn located<T>(outcome: Result<T, Error>) -> Result<T, Error> {
    match outcome {
        Ok(value) => Ok(value),
        Err(error) => Err(error.or_at(Span::caller())),
    }
}

/// Implements the calls for some parameters and for each of their suffixes.
macro_rules! arities {
    () => { arities!(@calls); };
    ($first:ident $first_arg:ident $(, $param:ident $arg:ident)*) => {
        arities!(@calls $first $first_arg $(, $param $arg)*);
        arities!($($param $arg),*);

        #[allow(clippy::too_many_arguments, reason = "there is one for each parameter")]
        impl<$first, $($param),*> Compiled<fn($first, $($param),*) -> $first> {
            /// Gives the first argument up to the function, and stores the result in it. The function
            /// may then update it without a copy. The first such call compiles that variant.
            ///
            /// After a failure, `state` holds valid but unspecified values.
            ///
            /// # Errors
            /// As a call, and the first time as [`compile_for`].
            #[track_caller]
            pub fn call_in_place(&self, state: impl Dest<$first>, $($arg: impl Input<$param>),*) -> Result<(), Error> {
                located(self.run_in_place::<($($param,)*), $first>(state, ($($arg,)*)))
            }
        }
    };
    (@calls $($param:ident $arg:ident),*) => {
        impl<Func: FnOnce($($param),*) -> R, $($param: Value,)* R: Output> Trace<fn($($param),*) -> R> for Func {
            fn trace(self) -> Result<(Program, Implementations), Error> {
                trace_tuple(|($($arg,)*): ($($param,)*)| self($($arg),*))
            }
        }

        #[allow(clippy::too_many_arguments, reason = "there is one for each parameter")]
        impl<$($param,)* R: Output> Compiled<fn($($param),*) -> R> {
            /// Runs the function and gives its result. See [`Compiled`] for an example of each way to call.
            ///
            /// # Errors
            /// If the program or its device fails, an argument does not fit, or the call is cancelled. The
            /// function can be called again.
            #[track_caller]
            pub fn call(&self, $($arg: impl Input<$param>),*) -> Result<R::Host, Error> {
                located(self.run::<($($param,)*), R>(($($arg,)*)))
            }

            /// A copy of some arguments, as [`program`](Self::program) and a [`Tuner`](crate::Tuner) take them.
            ///
            /// # Errors
            /// If memory is exhausted, or an argument cannot be read from its device.
            #[track_caller]
            pub fn sample(&self, $($arg: impl Input<$param>),*) -> Result<Vec<kenaz_ir::Value>, Error> {
                located(values::<($($param,)*)>(($($arg,)*)))
            }

            /// Runs the function and stores its result in `out`, where it is built if it can be.
            ///
            /// After a failure, `out` holds valid but unspecified values.
            ///
            /// # Errors
            /// As [`call`](Self::call), and if the result does not fit `out`.
            #[track_caller]
            pub fn call_into(&self, $($arg: impl Input<$param>,)* out: impl Dest<R>) -> Result<(), Error> {
                located(self.run_into::<($($param,)*), R>(($($arg,)*), out))
            }
        }
    };
}

arities!(A a, B b, C c, D d, E e, F f, G g, H h, I i, J j, K k, L l);

impl<S> Clone for Compiled<S> {
    fn clone(&self) -> Self {
        Self { program: self.program.clone(), signature: PhantomData }
    }
}

impl<S> fmt::Debug for Compiled<S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Compiled").field(&any::type_name::<S>()).field(&self.program).finish()
    }
}
