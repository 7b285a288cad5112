//! What a stencil sees beyond the ends of its array.

use std::marker::PhantomData;
use std::{array, fmt};

use kenaz_ir::{Atom, Edge};

use super::trace::{self, Mistake, Sees, Slot};
use super::value::{assemble, leaves};
use super::{Lift, Operation, Val, Value, emit, example};

/// What a stencil sees beyond the ends of an axis, shown for the array `a b c`. Each rule holds at any
/// distance.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Boundary<E> {
    /// The nearest element: `a a|a b c|c c`.
    Clamp,
    /// The reflection, which does not repeat the end: `c b|a b c|b a`.
    Mirror,
    /// The other end: `b c|a b c|a b`.
    Wrap,
    /// One value everywhere.
    Constant(E),
    /// A function of the index. [`Boundary::function`] makes it.
    Function(IndexFunction<E>),
}

impl<E: Value> Boundary<E> {
    /// The value of `f` at the index that lies outside. It runs only there, so it may fail elsewhere.
    #[doc = example!(|xs: Arr1<i64>| xs.stencil_1d(Boundary::function(|[i]| 100 * i), |w| w.at([2]));
        &[1, 2, 3] => array![3, 300, 400])]
    #[track_caller]
    pub fn function<R: Lift<E>, const RANK: usize>(f: impl Fn([Val<i64>; RANK]) -> R) -> Self {
        let _op = Operation::begin();
        let body = trace::body(Sees::Surroundings, || {
            let index = emit::index_params(RANK);
            leaves(f(array::from_fn(|axis| index[axis])).lift())
        });
        let slot = trace::with(|trace| {
            trace.templates.push(body);
            trace.store(&[Atom::size(trace.templates.len() as i64 - 1)])
        });
        Self::Function(IndexFunction { slot, rank: RANK, element: PhantomData })
    }

    /// The rule that brings an index back inside, if the value comes from the array.
    pub(super) fn edge(self) -> Option<Edge> {
        match self {
            Self::Clamp => Some(Edge::Clamp),
            Self::Mirror => Some(Edge::Mirror),
            Self::Wrap => Some(Edge::Wrap),
            Self::Constant(_) | Self::Function(_) => None,
        }
    }
}

/// One [`Boundary`] for all axes of a stencil, or an array with one for each, outermost first.
///
/// Axes that clamp, mirror or wrap bring their index back first. If the place is still outside, the
/// outermost axis along which it is gives the value.
pub trait Boundaries<E, const RANK: usize> {
    #[doc(hidden)]
    fn per_axis(self) -> [Boundary<E>; RANK];
}

impl<E: Value, const RANK: usize> Boundaries<E, RANK> for Boundary<E> {
    fn per_axis(self) -> [Self; RANK] {
        [self; RANK]
    }
}

impl<E: Value, const RANK: usize> Boundaries<E, RANK> for [Boundary<E>; RANK] {
    fn per_axis(self) -> Self {
        self
    }
}

/// The traced function in a [`Boundary::Function`]. Like any handle, it is valid in the closure that
/// made it.
#[derive(Clone, Copy)]
pub struct IndexFunction<E> {
    /// It holds the position of the body among the trace's templates.
    slot: Slot,
    rank: usize,
    element: PhantomData<E>,
}

impl<E: Value> IndexFunction<E> {
    /// Fails the trace unless the function takes an index of this rank.
    pub(super) fn require_rank(self, rank: usize) {
        if self.rank != rank {
            trace::with(|trace| trace.fail(Mistake::BoundaryRank { function: self.rank, stencil: rank }));
        }
    }

    /// The value at an index, or `None` if the function was misused and the trace has failed.
    pub(super) fn at(self, index: &[Val<i64>]) -> Option<E> {
        let index = emit::atoms(index);
        let results = trace::with(|trace| {
            let position = trace.load(self.slot).filter(|_| index.len() == self.rank)?[0].as_int()?;
            Some(trace.builder.inline(&trace.templates[position as usize], &index))
        });
        results.map(assemble)
    }
}

impl<E> fmt::Debug for IndexFunction<E> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("IndexFunction").field("rank", &self.rank).finish_non_exhaustive()
    }
}
