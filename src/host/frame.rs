//! The flattened arguments, places and results of one call. They live on the stack, unless there are
//! more than a function can have parameters.

use std::collections::VecDeque;

use kenaz_ir::{Failure, Value};
use kenaz_runtime::{Arg, Buffer, DeviceArg, Keep, Place, Resident, Returned, Shape, View};
use smallvec::SmallVec;

use super::plain::{Plain, Sink, Source};
use crate::{Error, Prim};

const INLINE: usize = 12;

/// One argument for each leaf of the parameters.
#[derive(Debug, Default)]
pub struct Args<'a> {
    /// Those in the host's memory.
    pub(super) host: SmallVec<[Arg<'a>; INLINE]>,
    /// Those on a device, each with its position among all of them.
    pub(super) resident: Vec<(usize, &'a Resident)>,
}

impl<'a> Args<'a> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.host.len() + self.resident.len()
    }

    pub(super) fn push_resident(&mut self, array: &'a Resident) {
        self.resident.push((self.len(), array));
    }

    /// Copies of all of them, in order.
    pub(super) fn to_values(&self) -> Result<Vec<Value>, Error> {
        let value = |arg| match arg {
            DeviceArg::Host(arg) => Ok(arg.to_value()?),
            DeviceArg::Resident(array) => Ok(Value::Array(array.download()?.view().to_value()?)),
        };
        self.for_device().into_iter().map(value).collect()
    }

    /// All of them, in order.
    pub(super) fn for_device(&self) -> Vec<DeviceArg<'_>> {
        let mut args: Vec<_> = self.host.iter().map(DeviceArg::Host).collect();
        self.resident.iter().for_each(|&(position, array)| args.insert(position, DeviceArg::Resident(array)));
        args
    }
}

impl Sink for Args<'_> {
    fn put<T: Prim>(&mut self, value: T) {
        self.host.push(Arg::Scalar(T::to_scalar(value)));
    }
}

/// One place for each leaf of the result.
#[derive(Debug, Default)]
pub struct Places<'a> {
    pub(super) host: SmallVec<[Place<'a>; INLINE]>,
    /// The leaves that stay on a device, for which the host offers nothing.
    pub(super) kept: Vec<Keep<'a>>,
}

impl<'a> Places<'a> {
    /// Asks that the next leaf stay on the device of the array that it replaces.
    pub(super) fn keep(&mut self, replaces: &'a Resident) {
        self.kept.push(Keep { result: self.host.len(), replaces });
        self.skip(1);
    }

    /// Offers no memory for the next `count` leaves.
    #[inline]
    pub(super) fn skip(&mut self, count: usize) {
        (0..count).for_each(|_| self.host.push(Place::NONE));
    }
}

/// A queue of the leaves of the result.
#[derive(Debug, Default)]
pub struct Results {
    leaves: SmallVec<[Option<Returned>; INLINE]>,
    taken: usize,
    /// The leaves that stayed on a device, which are not among the others.
    resident: VecDeque<Resident>,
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

    /// Copies of all of them, where none was placed or kept.
    pub(super) fn into_values(self) -> Result<Vec<Value>, Failure> {
        self.leaves.into_iter().flatten().map(|leaf| leaf.to_value()).collect()
    }

    pub(super) fn push_resident(&mut self, result: Resident) {
        self.resident.push_back(result);
    }

    /// Takes a leaf that stayed on its device.
    pub(super) fn resident(&mut self) -> Resident {
        self.resident.pop_front().expect("a leaf that is kept stays on the device")
    }

    /// Takes an array of scalars in place of one, which may have been donated.
    pub(super) fn replace(&mut self, column: &mut Buffer) {
        match self.next() {
            Returned::Placed(shape) => column.shrink_to(&shape),
            Returned::Array(buffer) => *column = buffer,
            Returned::Scalar(scalar) => panic!("an array came back as {scalar:?}"),
        }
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
