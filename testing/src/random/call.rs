//! Calling native code as users do: on their own memory, which has no alignment to spare.

use fastrand::Rng;
use kenaz_ir::{Prim, Scalar, Value};
use kenaz_runtime::{Arg, CallError, Element, Executable, Place, Returned, View, ViewMut};

use super::Outcome;

/// Lends or donates each input, and offers memory for some results.
///
/// # Panics
/// If the call is refused, or changes an input that was lent.
pub(super) fn call(code: &Executable, inputs: &[Value], rng: &mut Rng) -> Outcome {
    let interface = code.interface();
    let hold = |input: &Value| match input {
        Value::Scalar(_) => None,
        Value::Array(array) => Some(memory(array.prim(), rng.usize(..4), &mut array.elements())),
    };
    let mut held: Vec<_> = inputs.iter().map(hold).collect();
    // A result is placed in the donated input at its position, or else in what is offered.
    let offer = |(position, slot): (usize, &kenaz_imp::Slot)| {
        let is_offered = position >= interface.donated && slot.rank > 0 && rng.bool();
        is_offered.then(|| memory(slot.prim, 0, &mut std::iter::empty()))
    };
    let mut offered: Vec<_> = interface.results.iter().enumerate().map(offer).collect();

    let mut returned = Vec::new();
    let mut args = Vec::new();
    for (position, (input, memory)) in inputs.iter().zip(&mut held).enumerate() {
        args.push(match (input, memory) {
            (Value::Array(array), Some(memory)) => match position < interface.donated {
                true => Arg::Donated(memory.view_mut(array.shape())),
                false => Arg::Lent(memory.view(array.shape())),
            },
            _ => Arg::from_value(input)?,
        });
    }
    let mut places: Vec<_> = offered
        .iter_mut()
        .map(|memory| memory.as_mut().map_or(Place::NONE, |memory| memory.place()))
        .collect();
    let ending = code.call(&mut args, &mut places, &mut |result| returned.push(result));

    for (position, (arg, input)) in args.iter().zip(inputs).enumerate().skip(interface.donated) {
        if let (Some(view), Value::Array(input)) = (arg.view(), input) {
            assert!(view.to_value()?.bytes() == input.bytes(), "input {position} was lent, and has changed");
        }
    }
    drop((args, places));
    ending.map_err(|error| match error {
        CallError::Failure(failure) => failure,
        error => panic!("{error}"),
    })?;
    let collect = |(position, result): (usize, Returned)| match result {
        Returned::Scalar(scalar) => Ok(Value::Scalar(scalar)),
        Returned::Array(buffer) => buffer.view().to_value().map(Value::Array),
        Returned::Placed(shape) => {
            let home = offered[position].as_ref().or_else(|| held[position].as_ref());
            home.expect("a result is placed in memory of ours").view(&shape).to_value().map(Value::Array)
        }
    };
    returned.into_iter().enumerate().map(collect).collect()
}

/// A vector of any type. A view is of its first elements.
trait Memory {
    fn view(&self, shape: &[usize]) -> View<'_>;
    fn view_mut(&mut self, shape: &[usize]) -> ViewMut<'_>;
    fn place(&mut self) -> Place<'_>;
}

/// The elements of a vector from `first` on. They end where its allocation does.
struct Tail<T> {
    vector: Vec<T>,
    first: usize,
}

fn memory(prim: Prim, first: usize, elements: &mut dyn Iterator<Item = Scalar>) -> Box<dyn Memory> {
    macro_rules! of_any {
        ($($prim:ident $rust:ty),+) => {
            match prim {
                $(Prim::$prim => Box::new(Tail::<$rust>::new(first, elements)),)+
            }
        };
    }
    of_any!(Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
}

impl<T: Element> Tail<T> {
    fn new(first: usize, elements: &mut dyn Iterator<Item = Scalar>) -> Self {
        let mut vector = vec![T::default(); first];
        vector.extend(elements.map(T::from_scalar));
        vector.shrink_to_fit();
        Self { vector, first }
    }
}

impl<T: Element> Memory for Tail<T> {
    fn view(&self, shape: &[usize]) -> View<'_> {
        View::new(&self.vector[self.first..][..shape.iter().product()], shape)
    }

    fn view_mut(&mut self, shape: &[usize]) -> ViewMut<'_> {
        ViewMut::new(&mut self.vector[self.first..], shape)
    }

    fn place(&mut self) -> Place<'_> {
        Place::vec(&mut self.vector)
    }
}
