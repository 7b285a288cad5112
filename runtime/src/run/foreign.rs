//! Rust functions that generated code calls.
#![expect(unsafe_code, reason = "reads and writes the words of a foreign call")]

use std::ffi::c_uint;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use kenaz_imp::ForeignFunction;
use kenaz_ir::{Failure, Span};
use smallvec::SmallVec;

use super::arg::{Words, take_words, unflatten, word_count};
use super::context::{Context, SUCCESS, Status, Stop};
use crate::memory::refused;
use crate::{Arg, CallError, Shape};

type Implementation = dyn Fn(&[Arg], &mut dyn FnMut(Arg)) -> Result<(), Failure> + Send + Sync;

/// The implementation of a foreign function.
#[derive(Clone)]
pub struct Foreign {
    name: String,
    implementation: Arc<Implementation>,
}

impl Foreign {
    /// Implements the function with this name. `implementation` gets the arguments, and hands each
    /// result in turn to its second parameter. Results of the wrong number, type or rank are an error
    /// of the call. It may run on any worker, and on several at once. If it panics, the call stops
    /// and the panic resumes in the caller.
    pub fn new(
        name: impl Into<String>,
        implementation: impl Fn(&[Arg], &mut dyn FnMut(Arg)) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), implementation: Arc::new(implementation) }
    }

    /// The name of the function.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Foreign").field(&self.name).finish()
    }
}

/// # Safety
/// `args` points to the function's flattened arguments, and `results` to room for its results.
pub(super) unsafe extern "C" fn call_foreign(
    context: &Context,
    function: c_uint,
    args: *const u64,
    results: *mut u64,
) -> Status {
    let (declaration, foreign) = context.call.executable.foreign(function as usize);
    let mut lent = SmallVec::<[Arg; 12]>::new();
    // SAFETY: the caller's promise. The arrays are lent until we return, which the implementation's
    // type keeps it from outlasting.
    unsafe { unflatten(&declaration.param_slots, args) }.for_each(|arg| lent.push(arg.lend()));
    let count = word_count(&declaration.result_slots);
    let mut words = Words::default();
    let words = words.room_for(count);
    match panic::catch_unwind(AssertUnwindSafe(|| run(context, declaration, foreign, &lent, words))) {
        Ok(Ok(())) => {
            // SAFETY: there is room for the declared results, and the arguments are no longer read.
            (0..count).for_each(|position| unsafe { results.add(position).write(words[position]) });
            SUCCESS
        }
        Ok(Err(error)) => context.call.stop(Stop::Error(error)),
        Err(payload) => context.call.stop(Stop::Panic(payload)),
    }
}

fn run(
    context: &Context,
    declaration: &ForeignFunction,
    foreign: &Foreign,
    args: &[Arg],
    mut words: &mut [u64],
) -> Result<(), CallError> {
    let misfit = || CallError::ForeignResults(declaration.name.clone());
    let mut slots = declaration.result_slots.iter();
    let mut outcome = Ok(());
    let mut accept = |mut result: Arg| {
        let &slot = slots.next().ok_or_else(misfit)?;
        let words = take_words(&mut words, slot);
        result.flatten(slot, words).ok_or_else(misfit)?;
        if matches!(result, Arg::Lent(_) | Arg::Donated(_)) {
            result.replace_by_copy(words)?;
        }
        if let Arg::Owned(buffer) = result {
            let (shape, (block, bytes)) = (Shape::from(buffer.shape()), buffer.into_block());
            let adopted = context.adopt(bytes, || Some(block));
            adopted.map_err(|why| refused(why, slot.prim.bytes(), &shape, Span::UNKNOWN))?;
        }
        Ok::<_, CallError>(())
    };
    (foreign.implementation)(args, &mut |result| {
        if outcome.is_ok() {
            outcome = accept(result);
        }
    })?;
    outcome?;
    slots.next().map_or(Ok(()), |_| Err(misfit()))
}
