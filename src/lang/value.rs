//! What a program can hold, and how it flattens to the IR's scalars and arrays.
//!
//! Note [Values without leaves]
//!
//! `()`, `[V; 0]` and a struct without fields have no leaves. But an array of them has a length, and
//! the IR's folds and scatters want at least one operand. So wherever such a value is an element or
//! a state, a `bool` that is always false stands in for it. The *parts* of a value are its leaves, or
//! else this one `bool`.

use std::array;
use std::collections::VecDeque;

use kenaz_ir::{self as ir, Atom};

use super::{Arr, Int, Prim, Val};

/// Anything a traced program can hold: a scalar, an array, or a tuple, `[V; N]` or struct of them.
pub trait Value: Copy + Lift<Self> + IntoValue<Value = Self> {
    /// What is left under all outer [`Arr`]s: `Val<T>` for `Arr2<T>`, and `Self` for what is no array.
    type Cell: Value;
    /// `Self` with `C` in place of its [`Cell`](Self::Cell).
    type WithCell<C: Value>: Value;
    /// The number of [`Arr`]s around the [`Cell`](Self::Cell).
    const AXES: usize = 0;

    /// Appends the type of each leaf, in field order.
    #[doc(hidden)]
    fn layout(leaves: &mut Vec<Leaf>);
    /// Appends each leaf, in field order.
    #[doc(hidden)]
    fn write_leaves(self, leaves: &mut Leaves);
    /// Takes as many leaves from the front as `write_leaves` appends.
    #[doc(hidden)]
    fn read_leaves(leaves: &mut Leaves) -> Self;

    #[doc(hidden)]
    fn leaf_count() -> usize {
        Leaf::all_of::<Self>().len()
    }
}

/// A Rust constant or a traced value, where the expected type `E` is known.
pub trait Lift<E> {
    #[doc(hidden)]
    fn lift(self) -> E;
}

/// A Rust constant or a traced value, where it decides the type.
pub trait IntoValue {
    /// The traced type.
    type Value: Value;
    #[doc(hidden)]
    fn into_value(self) -> Self::Value;
}

/// An index or a size: any integer, traced or not. One above `i64::MAX` counts as `i64::MAX`.
pub trait Idx: Copy {
    #[doc(hidden)]
    type Int: Int;
    #[doc(hidden)]
    fn to_val(self) -> Val<Self::Int>;
}

/// A scalar, or an array of one scalar type at any rank.
pub trait Tensor: Value {
    /// The type of the scalars.
    type Scalar: Prim;
}

/// The type of one scalar, or one array of scalars, in a value.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    pub prim: ir::Prim,
    pub rank: usize,
    /// How many outer axes it has in common with the leaf before it, as columns of one array do.
    pub shared_axes: usize,
}

impl Leaf {
    pub fn all_of<V: Value>() -> Vec<Self> {
        let mut leaves = Vec::new();
        V::layout(&mut leaves);
        leaves
    }

    /// See Note [Values without leaves].
    pub(super) fn parts_of<V: Value>() -> Vec<Self> {
        let leaves = Self::all_of::<V>();
        if leaves.is_empty() { vec![Self { prim: ir::Prim::Bool, rank: 0, shared_axes: 0 }] } else { leaves }
    }
}

/// A queue of the leaves of values.
#[doc(hidden)]
#[derive(Debug)]
pub struct Leaves(pub(super) VecDeque<Atom>);

pub(super) fn leaves(value: impl Value) -> Vec<Atom> {
    let mut leaves = Leaves(VecDeque::new());
    value.write_leaves(&mut leaves);
    leaves.0.into()
}

/// See Note [Values without leaves].
pub(super) fn parts(value: impl Value) -> Vec<Atom> {
    let leaves = leaves(value);
    if leaves.is_empty() { vec![Atom::Const(false.into())] } else { leaves }
}

/// The value with the given leaves or parts.
pub(super) fn assemble<V: Value>(parts: impl IntoIterator<Item = impl Into<Atom>>) -> V {
    V::read_leaves(&mut Leaves(parts.into_iter().map(Into::into).collect()))
}

impl<T: Prim> Lift<Val<T>> for T {
    fn lift(self) -> Val<T> {
        Val::new(T::to_scalar(self).into())
    }
}

impl<T: Prim> IntoValue for T {
    type Value = Val<T>;

    fn into_value(self) -> Val<T> {
        self.lift()
    }
}

macro_rules! already_traced {
    ($($handle:ident<$bound:ident>),+) => {$(
        impl<T: $bound> Lift<$handle<T>> for $handle<T> {
            fn lift(self) -> Self {
                self
            }
        }

        impl<T: $bound> IntoValue for $handle<T> {
            type Value = Self;

            fn into_value(self) -> Self {
                self
            }
        }
    )+};
}

already_traced!(Val<Prim>, Arr<Value>);

macro_rules! indices {
    ($([$($generics:tt)*] $index:ty => $int:ty, $convert:expr;)+) => {$(
        impl<$($generics)*> Idx for $index {
            type Int = $int;

            fn to_val(self) -> Val<$int> {
                $convert(self).lift()
            }
        }
    )+};
}

indices! {
    [T: Int] T => T, std::convert::identity;
    [T: Int] Val<T> => T, std::convert::identity;
    [] usize => u64, |index| index as u64;
    [] isize => i64, |index| index as i64;
}

impl<V: Value, const N: usize> Value for [V; N] {
    type Cell = Self;
    type WithCell<C: Value> = C;

    fn layout(leaves: &mut Vec<Leaf>) {
        (0..N).for_each(|_| V::layout(leaves));
    }

    fn write_leaves(self, leaves: &mut Leaves) {
        self.into_iter().for_each(|item| item.write_leaves(leaves));
    }

    fn read_leaves(leaves: &mut Leaves) -> Self {
        array::from_fn(|_| V::read_leaves(leaves))
    }
}

impl<V: Value, L: Lift<V>, const N: usize> Lift<[V; N]> for [L; N] {
    fn lift(self) -> [V; N] {
        self.map(L::lift)
    }
}

impl<V: IntoValue, const N: usize> IntoValue for [V; N] {
    type Value = [V::Value; N];

    fn into_value(self) -> Self::Value {
        self.map(V::into_value)
    }
}

/// Implements the traits for a tuple and for each of its suffixes.
macro_rules! tuples {
    () => { tuples!(@one); };
    ($value:ident $lifted:ident $field:ident $(, $($rest:tt)+)?) => {
        tuples!(@one $value $lifted $field $(, $($rest)+)?);
        tuples!($($($rest)+)?);
    };
    (@one $($value:ident $lifted:ident $field:ident),*) => {
        #[allow(unused_variables, clippy::unused_unit, reason = "the empty tuple has no field")]
        const _: () = {
            impl<$($value: Value),*> Value for ($($value,)*) {
                type Cell = Self;
                type WithCell<Cell: Value> = Cell;

                fn layout(leaves: &mut Vec<Leaf>) {
                    $($value::layout(leaves);)*
                }

                fn write_leaves(self, leaves: &mut Leaves) {
                    let ($($field,)*) = self;
                    $($field.write_leaves(leaves);)*
                }

                fn read_leaves(leaves: &mut Leaves) -> Self {
                    ($($value::read_leaves(leaves),)*)
                }
            }

            impl<$($value: Value, $lifted: Lift<$value>),*> Lift<($($value,)*)> for ($($lifted,)*) {
                fn lift(self) -> ($($value,)*) {
                    let ($($field,)*) = self;
                    ($($field.lift(),)*)
                }
            }

            impl<$($value: IntoValue),*> IntoValue for ($($value,)*) {
                type Value = ($($value::Value,)*);

                fn into_value(self) -> Self::Value {
                    let ($($field,)*) = self;
                    ($($field.into_value(),)*)
                }
            }
        };
    };
}

tuples!(A LA a, B LB b, C LC c, D LD d, E LE e, F LF f, G LG g, H LH h, I LI i, J LJ j, K LK k, L LL l);
