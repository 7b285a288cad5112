//! The flattened arguments, places and results of one call. They live on the stack, unless there are
//! more than a function can have parameters.

use kenaz_runtime::{Arg, Buffer, Place, Returned, Shape, View};
use smallvec::SmallVec;

use super::plain::{Plain, Sink, Source};
use crate::Prim;

const INLINE: usize = 12;

/// One argument for each leaf of the parameters.
#[derive(Debug, Default)]
pub struct Args<'a>(pub(super) SmallVec<[Arg<'a>; INLINE]>);

impl Sink for Args<'_> {
    fn put<T: Prim>(&mut self, value: T) {
        self.0.push(Arg::Scalar(T::to_scalar(value)));
    }
}

/// One place for each leaf of the result.
#[derive(Debug, Default)]
pub struct Places<'a>(pub(super) SmallVec<[Place<'a>; INLINE]>);

impl Places<'_> {
    /// Offers no memory for the next `count` leaves.
    #[inline]
    pub(super) fn skip(&mut self, count: usize) {
        (0..count).for_each(|_| self.0.push(Place::NONE));
    }
}

/// A queue of the leaves of the result.
#[derive(Debug, Default)]
pub struct Results {
    leaves: SmallVec<[Option<Returned>; INLINE]>,
    taken: usize,
}

/// The leaves of one array among the results.
pub(super) enum ArrayResult {
    /// Its elements are scalars, and the destination holds them already.
    Placed(Shape),
    /// Its elements are scalars.
    Scalars(Buffer),
    /// One array for each scalar of an element, all of one shape.
    Columns(Vec<Buffer>),
}

impl Results {
    #[inline]
    pub(super) fn push(&mut self, result: Returned) {
        self.leaves.push(Some(result));
    }

    #[inline]
    fn next(&mut self) -> Returned {
        self.taken += 1;
        self.leaves[self.taken - 1].take().expect("each result is taken once")
    }

    /// Takes an array of `E`.
    pub(super) fn array<E: Plain>(&mut self) -> ArrayResult {
        if E::DIRECT.is_none() {
            let column = |_| match self.next() {
                Returned::Array(buffer) => buffer,
                other => panic!("an array's column came back as {other:?}"),
            };
            return ArrayResult::Columns((0..E::COLUMNS).map(column).collect());
        }
        match self.next() {
            Returned::Placed(shape) => ArrayResult::Placed(shape),
            Returned::Array(buffer) => ArrayResult::Scalars(buffer),
            Returned::Scalar(scalar) => panic!("an array came back as {scalar:?}"),
        }
    }
}

impl Source for Results {
    fn get<T: Prim>(&mut self) -> T {
        match self.next() {
            Returned::Scalar(scalar) => T::from_scalar(scalar),
            other => panic!("a scalar came back as {other:?}"),
        }
    }
}

impl ArrayResult {
    #[inline]
    pub(super) fn shape(&self) -> &[usize] {
        match self {
            Self::Placed(shape) => shape,
            Self::Scalars(buffer) => buffer.shape(),
            Self::Columns(columns) => columns[0].shape(),
        }
    }

    /// The arrays of a result that was not placed.
    pub(super) fn columns(&self) -> Vec<View<'_>> {
        match self {
            Self::Placed(_) => unreachable!("only a contiguous array of scalars is offered as a place"),
            Self::Scalars(buffer) => vec![buffer.view()],
            Self::Columns(columns) => columns.iter().map(Buffer::view).collect(),
        }
    }
}

/// The product of a shape. It saturates, so a zero extent makes it zero whatever the others.
#[inline]
pub(super) fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
}
