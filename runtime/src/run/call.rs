//! One call: checking the arguments, entering generated code, and collecting the results.
#![expect(unsafe_code, reason = "enters generated code")]

use std::cell::RefCell;
use std::panic;

use kenaz_imp::Slot;
use kenaz_ir::{Failure, Value};

use super::arg::{Words, unflatten, word_count};
use super::context::{Call, Context, Stop};
use crate::memory::Ledgers;
use crate::{Arg, Buffer, CallError, Executable, MemoryStats, Place, Returned, View};

impl Executable {
    /// Runs the program and hands each result to `receive`, in order.
    ///
    /// `places` is empty or has one entry for each result. A small call takes no shared lock, and
    /// makes no heap allocation once the pool is warm. Any number of threads may call at once.
    ///
    /// # Panics
    /// With the payload of a foreign function that panicked. The executable stays usable.
    pub fn call(
        &self,
        args: &mut [Arg],
        places: &mut [Place],
        receive: &mut dyn FnMut(Returned),
    ) -> Result<MemoryStats, CallError> {
        let interface = self.interface();
        check_args(args, &interface.params)?;
        check_places(places, &interface.results)?;
        places.iter_mut().for_each(Place::reset);

        let mut words = Words::new();
        for (position, arg) in args.iter_mut().enumerate() {
            if let Arg::Lent(view) = arg
                && position < interface.donated
            {
                *arg = Arg::Owned(Buffer::copy_of(view)?);
            }
            arg.flatten(&mut words);
        }
        let first_result = words.len();
        words.resize(first_result + word_count(&interface.results), 0);
        let (arg_words, result_words) = words.split_at_mut(first_result);

        let call = Call::new(self);
        let places = RefCell::new(places);
        let claim = |result: usize, claim| places.borrow_mut().get_mut(result)?.claim(claim);
        let context = Context::of_caller(&call, &claim);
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

        let mut owners = Owners { ledgers: &call.ledgers, args, places: places.into_inner() };
        // SAFETY: the code succeeded, so it wrote its results. Their elements lie in memory that the
        // call, the arguments or the places hold, and each view is gone before its memory is.
        let results = unsafe { unflatten(&interface.results, result_words.as_ptr()) };
        for (position, result) in results.enumerate() {
            receive(match result.scalar_or_view() {
                Ok(scalar) => Returned::Scalar(scalar),
                Err(view) => owners.collect(position, view)?,
            });
        }
        Ok(call.ledgers.stats())
    }

    /// Runs the program on copies of values of the IR.
    ///
    /// # Panics
    /// As [`call`](Self::call) does.
    pub fn call_with_values(&self, args: &[Value]) -> Result<(Vec<Value>, MemoryStats), CallError> {
        let mut args = args.iter().map(Arg::from_value).collect::<Result<Vec<_>, _>>()?;
        let mut results = Vec::new();
        let stats = self.call(&mut args, &mut [], &mut |result| {
            results.push(match result {
                Returned::Scalar(scalar) => Value::Scalar(scalar),
                Returned::Array(buffer) => Value::Array(buffer.view().to_value()),
                Returned::Placed(_) => unreachable!("no memory was offered"),
            });
        })?;
        Ok((results, stats))
    }
}

fn check_args(args: &[Arg], params: &[Slot]) -> Result<(), CallError> {
    if args.len() != params.len() {
        let message = format!("the program takes {} arguments, and got {}", params.len(), args.len());
        return Err(CallError::Arguments(message));
    }
    let Some(position) = args.iter().zip(params).position(|(arg, &slot)| !arg.fits(slot)) else {
        return Ok(());
    };
    let got = match args[position].scalar_or_view() {
        Ok(scalar) => format!("the scalar {scalar:?}"),
        Err(view) => {
            let count = view.bytes().len() / view.prim().bytes();
            format!("{count} elements of {} with the shape {:?}", view.prim(), view.shape())
        }
    };
    let Slot { prim, rank } = params[position];
    Err(CallError::Arguments(format!(
        "argument {position} must be {}{prim}, and is {got}",
        "[]".repeat(rank)
    )))
}

fn check_places(places: &[Place], results: &[Slot]) -> Result<(), CallError> {
    let fits =
        |(place, slot): (&Place, &Slot)| place.prim().is_none_or(|prim| prim == slot.prim && slot.rank > 0);
    if places.is_empty() || places.len() == results.len() && places.iter().zip(results).all(fits) {
        return Ok(());
    }
    let offered: Vec<_> = places.iter().map(Place::prim).collect();
    Err(CallError::Arguments(format!("places for {offered:?} do not fit the results {results:?}")))
}

/// All that may hold the elements of a result.
struct Owners<'c, 'a, 'p> {
    ledgers: &'c Ledgers,
    args: &'c [Arg<'a>],
    places: &'c mut [Place<'p>],
}

impl Owners<'_, '_, '_> {
    /// Hands over an array that generated code returned.
    fn collect(&mut self, position: usize, view: View) -> Result<Returned, Failure> {
        let (start, bytes) = (view.bytes().as_ptr(), view.bytes().len());
        if let Some(place) = self.places.get_mut(position)
            // SAFETY: a view's elements are valid.
            && unsafe { place.keep(start, bytes / view.prim().bytes()) }
        {
            return Ok(Returned::Placed(view.shape().into()));
        }
        if let Some(Arg::Donated(arg)) = self.args.get(position)
            && (arg.view().prim(), arg.view().bytes().as_ptr()) == (view.prim(), start)
        {
            return Ok(Returned::Placed(view.shape().into()));
        }
        Ok(Returned::Array(match self.ledgers.remove(0, start) {
            Some(block) if !block.is_far_larger_than(bytes) => {
                // SAFETY: the block starts where the view does.
                unsafe { Buffer::from_block(view.prim(), view.shape().into(), block) }
            }
            // The rest are empty, or a small part of their block, or lie in another result's place.
            _held_until_copied => Buffer::copy_of(&view)?,
        }))
    }
}
