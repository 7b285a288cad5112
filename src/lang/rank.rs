//! Counting axes in types, for the operations that take `N` indices at once.

use super::{Arr, Value};

/// An array with at least `N` axes, for `N` from 1 to 6.
#[diagnostic::on_unimplemented(message = "`{Self}` does not have {N} axes")]
pub trait Axes<const N: usize>: Value {
    /// What `N` indices select.
    type Element: Value;
}

/// Any value, as the element of an array with `N` more axes, for `N` from 1 to 6.
pub trait Nest<const N: usize>: Value {
    /// `Self` inside `N` levels of [`Arr`].
    type Array: Axes<N, Element = Self>;
}

macro_rules! ranks {
    ($($axes:literal $array:ty,)+) => {$(
        impl<E: Value> Axes<$axes> for $array {
            type Element = E;
        }

        impl<E: Value> Nest<$axes> for E {
            type Array = $array;
        }
    )+};
}

ranks! {
    1 Arr<E>,
    2 Arr<Arr<E>>,
    3 Arr<Arr<Arr<E>>>,
    4 Arr<Arr<Arr<Arr<E>>>>,
    5 Arr<Arr<Arr<Arr<Arr<E>>>>>,
    6 Arr<Arr<Arr<Arr<Arr<Arr<E>>>>>>,
}
