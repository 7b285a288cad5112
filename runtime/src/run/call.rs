//! One call: checking the arguments, entering generated code, and collecting the results.
#![expect(unsafe_code, reason = "enters generated code")]

use std::cell::RefCell;
use std::panic;

use kenaz_imp::Slot;
use kenaz_ir::{Allowance, Failure, Value};

use super::arg::{Peek, Words, take_words, unflatten};
use super::context::{Call, Context, Stop};
use super::place::Claim;
use super::watch::Watch;
use crate::memory::{Closed, Parts};
use crate::profile::Recording;
use crate::{Arg, Buffer, CallError, Executable, Interface, MemoryStats, Place, Returned};

impl Executable {
    /// Runs the program and hands each result to `receive`, in order.
    ///
    /// `places` is empty or has one entry for each result. A small call takes no shared lock, and
    /// makes no heap allocation once the pool is warm. Any number of threads may call at once.
    ///
    /// # Errors
    /// If the arguments or the places do not fit, or the program fails.
    ///
    /// # Panics
    /// With the payload of a foreign function that panicked. The executable stays usable.
    pub fn call(
        &self,
        args: &mut [Arg],
        places: &mut [Place],
        receive: &mut dyn FnMut(Returned),
    ) -> Result<MemoryStats, CallError> {
        self.call_within(&Allowance::default(), args, places, receive)
    }

    /// A [`call`](Self::call) that can be cancelled, or has a memory budget. Unless the code
    /// [polls](kenaz_codegen_cpu::CpuTarget::polls), it stops only between the chunks of a kernel.
    ///
    /// # Errors
    /// As that does, and if the call is cancelled or passes its budget.
    ///
    /// # Panics
    /// As that does.
    pub fn call_within(
        &self,
        allowance: &Allowance,
        args: &mut [Arg],
        places: &mut [Place],
        receive: &mut dyn FnMut(Returned),
    ) -> Result<MemoryStats, CallError> {
        if allowance.is_cancelled() {
            return Err(CallError::Cancelled);
        }
        let interface = self.interface();
        let ((arg_count, result_count), mut words) = (self.word_counts(), Words::default());
        let (arg_words, result_words) = words.room_for(arg_count + result_count).split_at_mut(arg_count);
        flatten_args(args, interface, arg_words)?;
        prepare_places(places, &interface.results)?;

        let mut call = Call::new(self, allowance);
        let places = RefCell::new(places);
        let watch = Recording::begin().map(|recording| RefCell::new(Watch::new(recording, args)));
        let claim = |result: usize, claim: Claim| {
            let start = places.borrow_mut().get_mut(result)?.claim(claim, &call.budget)?;
            watch
                .iter()
                .for_each(|watch| watch.borrow_mut().lend(start.as_ptr(), claim.count * claim.element_bytes));
            Some(start)
        };
        let context = Context::of_caller(&call, &claim, watch.as_ref());
        // SAFETY: the code is memory-safe on arguments that fit its interface, as whoever made the
        // executable promised, and these were checked. Those it may overwrite are not lent. All
        // stay borrowed until it returns, and there is room for the results.
        let status = unsafe { (self.entry())(&context, arg_words.as_ptr(), result_words.as_mut_ptr()) };
        if status != 0 {
            return Err(match call.into_stop() {
                Stop::Error(error) => error,
                Stop::Panic(payload) => panic::resume_unwind(payload),
            });
        }

        let mut owners = Owners { blocks: call.ledgers.close(), args, places: places.into_inner() };
        // SAFETY: the code succeeded, so it wrote its results. Their elements lie in memory that the
        // call, the arguments or the places hold, and each view is gone before its memory is.
        let results = unsafe { unflatten(&interface.results, result_words.as_ptr()) };
        for (position, result) in results.enumerate() {
            match result {
                Peek::Scalar(scalar) => receive(Returned::Scalar(scalar)),
                Peek::Array(array) if owners.keep_in_place(position, array) => {
                    receive(Returned::Placed(array.shape().into()));
                }
                Peek::Array(array) => {
                    receive(Returned::Array(owners.hand_over(array)?.used_by(self.tenant())))
                }
            }
        }
        let stats = owners.blocks.stats();
        watch.iter().for_each(|watch| watch.borrow_mut().recording.held(stats.peak_bytes as u64));
        Ok(stats)
    }

    /// Runs the program on copies of values of the IR.
    ///
    /// # Errors
    /// As [`call`](Self::call) does.
    ///
    /// # Panics
    /// As [`call`](Self::call) does.
    pub fn call_with_values(&self, args: &[Value]) -> Result<(Vec<Value>, MemoryStats), CallError> {
        let mut args = args.iter().map(Arg::from_value).collect::<Result<Vec<_>, _>>()?;
        let mut results = Vec::new();
        let stats = self.call(&mut args, &mut [], &mut |result| results.push(result.to_value()))?;
        Ok((results.into_iter().collect::<Result<_, _>>()?, stats))
    }
}

/// Checks the arguments and fills their words.
fn flatten_args(args: &mut [Arg], interface: &Interface, mut words: &mut [u64]) -> Result<(), CallError> {
    if args.len() != interface.params.len() {
        return Err(wrong_count(args.len(), interface.params.len()));
    }
    for (position, (arg, &slot)) in args.iter_mut().zip(&interface.params).enumerate() {
        let words = take_words(&mut words, slot);
        if arg.flatten(slot, words).is_none() {
            return Err(wrong_argument(position, slot, arg));
        }
        if position < interface.donated && matches!(arg, Arg::Lent(_)) {
            arg.replace_by_copy(words)?;
        }
    }
    Ok(())
}

#[cold]
fn wrong_count(args: usize, params: usize) -> CallError {
    CallError::Arguments(format!("the program takes {params} arguments, and got {args}"))
}

#[cold]
fn wrong_argument(position: usize, Slot { prim, rank }: Slot, arg: &Arg) -> CallError {
    let got = match arg.peek() {
        Peek::Scalar(scalar) => format!("the scalar {scalar:?}"),
        Peek::Array(array) => {
            format!("{} elements of {} with the shape {:?}", array.count(), array.prim(), array.shape())
        }
    };
    CallError::Arguments(format!("argument {position} must be {}{prim}, and is {got}", "[]".repeat(rank)))
}

fn prepare_places(places: &mut [Place], results: &[Slot]) -> Result<(), CallError> {
    let fits = |(place, &slot): (&mut Place, &Slot)| place.prepare(slot);
    if places.is_empty() || places.len() == results.len() && places.iter_mut().zip(results).all(fits) {
        return Ok(());
    }
    Err(wrong_places(results))
}

#[cold]
fn wrong_places(results: &[Slot]) -> CallError {
    CallError::Arguments(format!("the places do not fit the results {results:?}"))
}

/// All that may hold the elements of a result.
struct Owners<'c, 'a, 'p> {
    blocks: Closed<'c>,
    args: &'c [Arg<'a>],
    places: &'c mut [Place<'p>],
}

impl Owners<'_, '_, '_> {
    /// Keeps a result that lies in the caller's memory for it, and tells whether it does.
    fn keep_in_place(&mut self, position: usize, array: Parts) -> bool {
        let start = array.bytes().as_ptr();
        let holds_it = |arg: Parts| (arg.prim(), arg.bytes().as_ptr()) == (array.prim(), start);
        // SAFETY: an array's elements are valid.
        self.places.get_mut(position).is_some_and(|place| unsafe { place.keep(start, array.count()) })
            || matches!(self.args.get(position), Some(Arg::Donated(arg)) if holds_it(arg.parts()))
    }

    /// Gives any other result a block of its own.
    fn hand_over(&mut self, array: Parts) -> Result<Buffer, Failure> {
        match self.blocks.remove(array.bytes().as_ptr()) {
            Some(block) if !block.is_far_larger_than(array.bytes().len()) => {
                // SAFETY: the block starts where the array does.
                Ok(unsafe { Buffer::from_block(array.prim(), array.shape().into(), block) })
            }
            // The rest are empty, or a small part of their block, or lie in an argument.
            _held_until_copied => array.to_buffer(),
        }
    }
}
