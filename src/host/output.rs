//! Results as new host data.

use kenaz_ir::Failure;

use super::frame::{ArrayResult, Results};
use super::plain::{self, Source};
use super::{Array, Plain};
use crate::{Arr, Prim, Val, Value};

/// A result, and the host type that it comes back as.
///
/// | Result | Comes back as |
/// |---|---|
/// | `Val<T>` | `T` |
/// | A tuple, `[V; N]` or struct | The same of results |
/// | An array of rank 1 to 6 | [`Array<H, RANK>`](Array), where `H` is the [`Plain::Host`] of its elements |
#[diagnostic::on_unimplemented(
    message = "a compiled function cannot return `{Self}`",
    note = "wrap a constant in `val`, and `unzip` an array whose elements hold arrays inside a tuple"
)]
pub trait Output: Value {
    /// What a call gives.
    type Host;

    /// Takes a result for each leaf.
    #[doc(hidden)]
    fn take(results: &mut Results) -> Result<Self::Host, Failure>;
}

impl<T: Prim> Output for Val<T> {
    type Host = T;

    fn take(results: &mut Results) -> Result<T, Failure> {
        Ok(results.get())
    }
}

impl<R: Output, const N: usize> Output for [R; N] {
    type Host = [R::Host; N];

    fn take(results: &mut Results) -> Result<Self::Host, Failure> {
        try_array(|| R::take(results))
    }
}

/// The values that `next` gives, or its first failure.
pub(super) fn try_array<T, const N: usize>(
    mut next: impl FnMut() -> Result<T, Failure>,
) -> Result<[T; N], Failure> {
    let mut items = [const { None }; N];
    for item in &mut items {
        *item = Some(next()?);
    }
    Ok(items.map(|item| item.expect("every item was made")))
}

macro_rules! tuple {
    ($(($field:tt $result:ident $_:ident))*) => {
        impl<$($result: Output),*> Output for ($($result,)*) {
            type Host = ($($result::Host,)*);

            fn take(results: &mut Results) -> Result<Self::Host, Failure> {
                Ok(($($result::take(results)?,)*))
            }
        }
    };
}
for_each_tuple!(tuple);

macro_rules! array {
    ($rank:literal, $array:ty) => {
        impl<E: Plain> Output for $array {
            type Host = Array<E::Host, $rank>;

            fn take(results: &mut Results) -> Result<Self::Host, Failure> {
                own::<E, $rank>(results.array::<E>())
            }
        }
    };
}
for_each_rank!(array);

/// An array for a result that was not placed.
pub(super) fn own<E: Plain, const RANK: usize>(result: ArrayResult) -> Result<Array<E::Host, RANK>, Failure> {
    let shape = result.shape().try_into().expect("a result has the rank of its type");
    match (result, E::DIRECT) {
        (ArrayResult::Scalars(buffer), Some(direct)) => {
            Ok(Array::pooled(shape, (direct.into_elements)(buffer)))
        }
        (result, _) => {
            let mut elements = Vec::new();
            plain::refill(&mut elements, plain::join::<E>(&result.columns()))?;
            Ok(Array::from_shape_vec(shape, elements).expect("columns fill their shape"))
        }
    }
}
