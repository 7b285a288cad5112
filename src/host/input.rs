//! Host data as arguments.

use kenaz_ir::Failure;
use kenaz_runtime::Arg;

use super::frame::Args;
use super::plain::{self, Sink};
use super::{Array, Dense, Plain};
use crate::{Arr, Prim, Val};

/// Host data that can be passed for a parameter of type `P`. A call never changes it.
///
/// | `P` | Takes |
/// |---|---|
/// | `Val<T>` | `T` |
/// | A tuple, `[V; N]` or struct | The same of inputs |
/// | `Arr<E>` | `&[H]`, `&[H; N]` or `&Vec<H>`, where `H` is the [`Plain::Host`] of `E` |
/// | An array of rank 1 to 6 | [`&Array<H, RANK>`](Array), or an `ndarray` array or view of any layout |
///
/// An owned `Vec` or array serves as well as a borrowed one. A contiguous row-major array of scalars
/// is read where it lies, and any other is copied.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be passed for a parameter of type `{P}`")]
pub trait Input<P> {
    /// Appends an argument for each leaf of `P`.
    #[doc(hidden)]
    fn pass<'a>(&'a self, args: &mut Args<'a>) -> Result<(), Failure>;
}

impl<T: Prim> Input<Val<T>> for T {
    fn pass<'a>(&'a self, args: &mut Args<'a>) -> Result<(), Failure> {
        args.put(*self);
        Ok(())
    }
}

impl<P, I: Input<P>, const N: usize> Input<[P; N]> for [I; N] {
    fn pass<'a>(&'a self, args: &mut Args<'a>) -> Result<(), Failure> {
        self.iter().try_for_each(|item| item.pass(args))
    }
}

macro_rules! tuple {
    ($(($field:tt $param:ident $input:ident))*) => {
        impl<$($param, $input: Input<$param>),*> Input<($($param,)*)> for ($($input,)*) {
            fn pass<'a>(&'a self, args: &mut Args<'a>) -> Result<(), Failure> {
                $(self.$field.pass(args)?;)*
                Ok(())
            }
        }
    };
}
for_each_tuple!(tuple);

macro_rules! vectors {
    ($([$($generics:tt)*] $vector:ty,)+) => {$(
        impl<E: Plain<Host = H>, H: Copy, $($generics)*> Input<Arr<E>> for $vector {
            fn pass<'a>(&'a self, args: &mut Args<'a>) -> Result<(), Failure> {
                lend::<E>(&self[..], &[self.len()], args)
            }
        }
    )+};
}

vectors! {
    [] &[H],
    [const N: usize] &[H; N],
    [] &Vec<H>,
    [] Vec<H>,
}

macro_rules! arrays {
    ($($array:ty),+) => {$(
        impl<Row, E: Plain<Host = H>, H: Copy, const RANK: usize> Input<Arr<Row>> for $array
        where
            Arr<Row>: Dense<RANK, Element = E>,
        {
            fn pass<'a>(&'a self, args: &mut Args<'a>) -> Result<(), Failure> {
                lend::<E>(self, &self.shape(), args)
            }
        }
    )+};
}

arrays!(&Array<H, RANK>, Array<H, RANK>);

/// Passes elements that lie in row-major order.
#[inline(always)]
pub(super) fn lend<'a, E: Plain>(
    elements: &'a [E::Host],
    shape: &[usize],
    args: &mut Args<'a>,
) -> Result<(), Failure> {
    let Some(direct) = E::DIRECT else { return copy::<E>(elements.iter().copied(), shape, args) };
    args.host.push(Arg::Lent((direct.view)(elements, shape)));
    Ok(())
}

/// Passes a copy of elements that come in row-major order.
pub(super) fn copy<E: Plain>(
    elements: impl Iterator<Item = E::Host>,
    shape: &[usize],
    args: &mut Args,
) -> Result<(), Failure> {
    args.host.extend(plain::split::<E>(elements, shape)?.into_iter().map(Arg::Owned));
    Ok(())
}
