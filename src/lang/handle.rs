//! The `Copy` handles that a traced closure computes with.

use std::marker::PhantomData;
use std::{any, fmt};

use kenaz_ir::{Atom, Op, Scalar, Type, VarId};

use super::trace::{self, Slot};
use super::{Leaf, Leaves, Prim, Tensor, Value};

/// A scalar of a traced program.
#[must_use]
pub struct Val<T>(Source, PhantomData<T>);

/// A constant belongs to no trace, so it is valid anywhere.
#[derive(Clone, Copy)]
enum Source {
    Constant(Scalar),
    Traced(Slot),
}

/// A regular array of `E`. Mapping over a matrix visits its rows.
///
/// It is stored as one array for each scalar in `E`, so zipping and unzipping cost nothing.
#[must_use]
pub struct Arr<E>(Slot, PhantomData<E>);

/// A vector.
pub type Arr1<T> = Arr<Val<T>>;
/// A matrix, as an array of its rows.
pub type Arr2<T> = Arr<Arr1<T>>;
/// An array with three axes.
pub type Arr3<T> = Arr<Arr2<T>>;
/// An array with four axes.
pub type Arr4<T> = Arr<Arr3<T>>;
/// An array with five axes.
pub type Arr5<T> = Arr<Arr4<T>>;
/// An array with six axes.
pub type Arr6<T> = Arr<Arr5<T>>;

impl<T: Prim> Val<T> {
    pub(super) fn new(atom: Atom) -> Self {
        let source = match atom {
            Atom::Const(constant) => Source::Constant(constant),
            Atom::Var(_) => Source::Traced(trace::with(|trace| trace.store(&[atom]))),
        };
        Self(source, PhantomData)
    }

    /// The operand. A misused handle fails the trace and stands for zero, so that tracing can go on.
    pub(super) fn atom(self) -> Atom {
        match self.0 {
            Source::Constant(constant) => constant.into(),
            Source::Traced(slot) => {
                trace::with(|trace| trace.load(slot).map_or(Scalar::zero(T::PRIM).into(), |atoms| atoms[0]))
            }
        }
    }

    pub(super) fn as_constant(self) -> Option<Scalar> {
        if let Source::Constant(constant) = self.0 { Some(constant) } else { None }
    }
}

impl<E: Value> Arr<E> {
    pub(super) fn new(columns: impl IntoIterator<Item = impl Into<Atom>>) -> Self {
        let columns: Vec<Atom> = columns.into_iter().map(Into::into).collect();
        debug_assert_eq!(columns.len(), Self::leaf_count(), "an array has one column for each leaf");
        Self(trace::with(|trace| trace.store(&columns)), PhantomData)
    }

    /// The IR's array for each leaf. A misused handle fails the trace and stands for an empty
    /// array, so that tracing can go on.
    pub(super) fn columns(self) -> Vec<VarId> {
        let stored = trace::with(|trace| {
            Some(trace.load(self.0)?.iter().map(|atom| atom.as_var().expect("an array has a name")).collect())
        });
        let empty = |leaf: Leaf| Type { prim: leaf.prim, shape: vec![Atom::size(0); leaf.rank] };
        let stand_in = |leaf| trace::with(|trace| trace.builder.value(Op::Unspecified(empty(leaf))));
        stored.unwrap_or_else(|| Leaf::all_of::<Self>().into_iter().map(stand_in).collect())
    }
}

impl<E> Arr<E> {
    /// The same columns, as an array of a type with the same leaves.
    pub(super) fn retyped<F: Value>(self) -> Arr<F> {
        Arr(self.0, PhantomData)
    }
}

impl<T: Prim> Value for Val<T> {
    type Cell = Self;
    type WithCell<C: Value> = C;

    fn layout(leaves: &mut Vec<Leaf>) {
        leaves.push(Leaf { prim: T::PRIM, rank: 0, shared_axes: 0 });
    }

    fn write_leaves(self, leaves: &mut Leaves) {
        leaves.0.push_back(self.atom());
    }

    fn read_leaves(leaves: &mut Leaves) -> Self {
        Self::new(leaves.0.pop_front().expect("a scalar has a leaf"))
    }
}

impl<E: Value> Value for Arr<E> {
    type Cell = E::Cell;
    type WithCell<C: Value> = Arr<E::WithCell<C>>;
    const AXES: usize = E::AXES + 1;

    fn layout(leaves: &mut Vec<Leaf>) {
        leaves.extend(Leaf::parts_of::<E>().into_iter().enumerate().map(|(position, leaf)| Leaf {
            rank: leaf.rank + 1,
            shared_axes: leaf.shared_axes + usize::from(position > 0),
            ..leaf
        }));
    }

    fn write_leaves(self, leaves: &mut Leaves) {
        leaves.0.extend(self.columns().into_iter().map(Atom::from));
    }

    fn read_leaves(leaves: &mut Leaves) -> Self {
        Self::new(leaves.0.drain(..Self::leaf_count()))
    }
}

impl<T: Prim> Tensor for Val<T> {
    type Scalar = T;
}

impl<E: Tensor> Tensor for Arr<E> {
    type Scalar = E::Scalar;
}

macro_rules! handle_traits {
    ($($handle:ident)+) => {$(
        impl<T> Clone for $handle<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $handle<T> {}

        /// Shows only the type: the value is not known while tracing.
        impl<T> fmt::Debug for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "{}<{}>", stringify!($handle), any::type_name::<T>())
            }
        }
    )+};
}

handle_traits!(Val Arr);
