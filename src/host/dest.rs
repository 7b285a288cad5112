//! Results stored in the caller's own data.

use kenaz_ir::Failure;
use kenaz_runtime::Arg;

use super::frame::{Args, ArrayResult, Places, Results};
use super::{Array, Dense, Error, ErrorKind, Plain, input, output, plain};
use crate::Arr;

/// A place that a result of type `R` can be written to.
///
/// | `R` | Takes |
/// |---|---|
/// | A [`Plain`] value | `&mut` its [`Plain::Host`] |
/// | A tuple, `[V; N]` or struct | The same of destinations |
/// | `Arr<E>` | `&mut Vec<H>`, `&mut [H]` or `&mut [H; N]`, where `H` is the [`Plain::Host`] of `E` |
/// | An array of rank 1 to 6 | [`&mut Array<H, RANK>`](Array), or a mutable `ndarray` array or view of any layout |
///
/// A `Vec` and an [`Array`] take the size of the result. Any other must have its shape already.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot receive a result of type `{R}`")]
pub trait Dest<R> {
    /// Appends a place for each leaf of `R`.
    #[doc(hidden)]
    fn offer<'a>(&'a mut self, places: &mut Places<'a>);
    /// Appends an argument for each leaf of `R`, which the program may overwrite.
    #[doc(hidden)]
    fn donate<'a>(&'a mut self, args: &mut Args<'a>) -> Result<(), Failure>;
    /// Takes a result for each leaf of `R`.
    #[doc(hidden)]
    fn receive(&mut self, results: &mut Results) -> Result<(), Error>;
}

impl<E: Plain<Host = H>, H: Copy> Dest<E> for &mut H {
    fn offer<'a>(&'a mut self, places: &mut Places<'a>) {
        places.skip(E::SCALARS);
    }

    fn donate<'a>(&'a mut self, args: &mut Args<'a>) -> Result<(), Failure> {
        E::write_scalars(**self, args);
        Ok(())
    }

    fn receive(&mut self, results: &mut Results) -> Result<(), Error> {
        **self = E::read_scalars(results);
        Ok(())
    }
}

impl<R, D: Dest<R>, const N: usize> Dest<[R; N]> for [D; N] {
    fn offer<'a>(&'a mut self, places: &mut Places<'a>) {
        self.iter_mut().for_each(|item| item.offer(places));
    }

    fn donate<'a>(&'a mut self, args: &mut Args<'a>) -> Result<(), Failure> {
        self.iter_mut().try_for_each(|item| item.donate(args))
    }

    fn receive(&mut self, results: &mut Results) -> Result<(), Error> {
        self.iter_mut().try_for_each(|item| item.receive(results))
    }
}

macro_rules! tuple {
    ($(($field:tt $result:ident $dest:ident))*) => {
        impl<$($result, $dest: Dest<$result>),*> Dest<($($result,)*)> for ($($dest,)*) {
            fn offer<'a>(&'a mut self, places: &mut Places<'a>) {
                $(self.$field.offer(places);)*
            }

            fn donate<'a>(&'a mut self, args: &mut Args<'a>) -> Result<(), Failure> {
                $(self.$field.donate(args)?;)*
                Ok(())
            }

            fn receive(&mut self, results: &mut Results) -> Result<(), Error> {
                $(self.$field.receive(results)?;)*
                Ok(())
            }
        }
    };
}
for_each_tuple!(tuple);

impl<E: Plain<Host = H>, H: Copy> Dest<Arr<E>> for &mut Vec<H> {
    fn offer<'a>(&'a mut self, places: &mut Places<'a>) {
        match E::DIRECT {
            Some(direct) => places.host.push((direct.vec_place)(self)),
            None => places.skip(E::COLUMNS),
        }
    }

    fn donate<'a>(&'a mut self, args: &mut Args<'a>) -> Result<(), Failure> {
        let shape = [self.len()];
        donate::<E>(self, &shape, args)
    }

    fn receive(&mut self, results: &mut Results) -> Result<(), Error> {
        match (results.array::<E>(), E::DIRECT) {
            (ArrayResult::Placed(shape), _) => self.truncate(shape[0]),
            (ArrayResult::Scalars(buffer), Some(direct)) => {
                plain::refill(self, (direct.elements)(&buffer.view()).iter().copied())?;
            }
            (result, _) => plain::refill(self, plain::join::<E>(&result.columns()))?,
        }
        Ok(())
    }
}

macro_rules! slices {
    ($([$($generics:tt)*] $slice:ty,)+) => {$(
        impl<E: Plain<Host = H>, H: Copy, $($generics)*> Dest<Arr<E>> for $slice {
            fn offer<'a>(&'a mut self, places: &mut Places<'a>) {
                offer::<E>(&mut self[..], places);
            }

            fn donate<'a>(&'a mut self, args: &mut Args<'a>) -> Result<(), Failure> {
                let shape = [self.len()];
                donate::<E>(&mut self[..], &shape, args)
            }

            fn receive(&mut self, results: &mut Results) -> Result<(), Error> {
                let result = fitting::<E>(results, &[self.len()])?;
                store::<E>(&result, &mut self[..]);
                Ok(())
            }
        }
    )+};
}

slices! {
    [] &mut [H],
    [const N: usize] &mut [H; N],
}

impl<Row, E: Plain<Host = H>, H: Copy, const RANK: usize> Dest<Arr<Row>> for &mut Array<H, RANK>
where
    Arr<Row>: Dense<RANK, Element = E>,
{
    fn offer<'a>(&'a mut self, places: &mut Places<'a>) {
        offer::<E>(self, places);
    }

    fn donate<'a>(&'a mut self, args: &mut Args<'a>) -> Result<(), Failure> {
        let shape = self.shape();
        donate::<E>(self, &shape, args)
    }

    fn receive(&mut self, results: &mut Results) -> Result<(), Error> {
        match results.array::<E>() {
            ArrayResult::Placed(shape) => self.shrink_to(&shape),
            result => **self = output::own::<E, RANK>(result)?,
        }
        Ok(())
    }
}

/// Offers elements that lie in row-major order.
pub(super) fn offer<'a, E: Plain>(elements: &'a mut [E::Host], places: &mut Places<'a>) {
    match E::DIRECT {
        Some(direct) => places.host.push((direct.slice_place)(elements)),
        None => places.skip(E::COLUMNS),
    }
}

/// Donates elements that lie in row-major order.
pub(super) fn donate<'a, E: Plain>(
    elements: &'a mut [E::Host],
    shape: &[usize],
    args: &mut Args<'a>,
) -> Result<(), Failure> {
    let Some(direct) = E::DIRECT else { return input::copy::<E>(elements.iter().copied(), shape, args) };
    args.host.push(Arg::Donated((direct.view_mut)(elements, shape)));
    Ok(())
}

/// Takes an array for a destination that cannot change its shape.
pub(super) fn fitting<E: Plain>(results: &mut Results, shape: &[usize]) -> Result<ArrayResult, Error> {
    let result = results.array::<E>();
    if result.shape() != shape {
        let message =
            format!("a result of shape {:?} does not fit a destination of shape {shape:?}", result.shape());
        return Err(Error::new(ErrorKind::Mismatch, message));
    }
    Ok(result)
}

/// Stores a result in as many elements, which lie in row-major order.
pub(super) fn store<E: Plain>(result: &ArrayResult, elements: &mut [E::Host]) {
    match (result, E::DIRECT) {
        (ArrayResult::Placed(_), _) => {}
        (ArrayResult::Scalars(buffer), Some(direct)) => {
            elements.copy_from_slice((direct.elements)(&buffer.view()))
        }
        _ => store_each::<E>(result, elements.iter_mut()),
    }
}

/// Stores a result that was not placed in as many elements, which come in row-major order.
pub(super) fn store_each<'e, E: Plain>(
    result: &ArrayResult,
    elements: impl Iterator<Item = &'e mut E::Host>,
) {
    elements.zip(plain::join::<E>(&result.columns())).for_each(|(element, value)| *element = value);
}
