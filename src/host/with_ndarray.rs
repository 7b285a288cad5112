//! Everything that names a type of `ndarray`. A new version of it needs another file like this one,
//! and no change elsewhere.

use kenaz_ir::{ArrayValue, Failure};
use kenaz_runtime::{Arg, Buffer};
use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Axis, Data, DataMut, Dim, Dimension};

use super::frame::{Args, ArrayResult, Places, Results};
use super::{Array, Dense, Dest, Error, Input, Lent, Plain, dest, input};
use crate::{Arr, Embed, IntoValue, Nest, constant_columns};

type Rank<const RANK: usize> = Dim<[usize; RANK]>;

const HUGE_AND_EMPTY: &str =
    "ndarray needs the extents other than zero to have a product that fits an `isize`";

macro_rules! inputs {
    ($([$($generics:tt)*] $array:ty,)+) => {$(
        impl<Row, E: Plain<Host = H>, H: Copy, const RANK: usize, $($generics)*> Input<Arr<Row>> for $array
        where
            Arr<Row>: Dense<RANK, Element = E>,
            Rank<RANK>: Dimension,
        {
            fn pass<'a>(&'a self, args: &mut Args<'a>) -> Result<(), Failure> {
                match self.as_slice() {
                    Some(elements) => input::lend::<E>(elements, self.shape(), args),
                    None => pass_copy::<E, _>(self, args),
                }
            }
        }
    )+};
}

inputs! {
    [S: Data<Elem = H>] &ArrayBase<S, Rank<RANK>, H>,
    [S: Data<Elem = H>] ArrayBase<S, Rank<RANK>, H>,
    [] &ArrayRef<H, Rank<RANK>>,
}

macro_rules! destinations {
    ($([$($generics:tt)*] $array:ty,)+) => {$(
        impl<Row, E: Plain<Host = H>, H: Copy, const RANK: usize, $($generics)*> Dest<Arr<Row>> for $array
        where
            Arr<Row>: Dense<RANK, Element = E>,
            Rank<RANK>: Dimension,
        {
            fn offer<'a>(&'a mut self, places: &mut Places<'a>) {
                offer::<E, _>(self, places);
            }

            fn donate<'a>(&'a mut self, args: &mut Args<'a>) -> Result<(), Failure> {
                donate::<E, _>(self, args)
            }

            fn receive(&mut self, results: &mut Results) -> Result<(), Error> {
                receive::<E, _>(self, results)
            }
        }
    )+};
}

destinations! {
    [S: DataMut<Elem = H>] &mut ArrayBase<S, Rank<RANK>, H>,
    [] ArrayViewMut<'_, H, Rank<RANK>>,
    [] &mut ArrayRef<H, Rank<RANK>>,
}

macro_rules! constants {
    ($([$($generics:tt)*] $array:ty,)+) => {$(
        impl<H, const RANK: usize, $($generics)*> Embed for $array
        where
            H: Copy + IntoValue<Value: Plain<Host = H> + Nest<RANK>>,
            Rank<RANK>: Dimension,
        {
            type Array = <H::Value as Nest<RANK>>::Array;

            fn into_columns(self) -> Vec<ArrayValue> {
                constant_columns(self.iter().copied(), self.shape())
            }
        }
    )+};
}

constants! {
    [S: Data<Elem = H>] &ArrayBase<S, Rank<RANK>>,
    [] ArrayView<'_, H, Rank<RANK>>,
}

fn offer<'a, E: Plain, D: Dimension>(array: &'a mut ArrayRef<E::Host, D>, places: &mut Places<'a>) {
    match array.as_slice_mut() {
        Some(elements) => dest::offer::<E>(elements, places),
        None => places.skip(E::COLUMNS),
    }
}

fn donate<'a, E: Plain, D: Dimension>(
    array: &'a mut ArrayRef<E::Host, D>,
    args: &mut Args<'a>,
) -> Result<(), Failure> {
    if !array.is_standard_layout() {
        return pass_copy::<E, D>(array, args);
    }
    let shape = array.raw_dim();
    dest::donate::<E>(array.as_slice_mut().expect("the layout is standard"), shape.slice(), args)
}

fn receive<E: Plain, D: Dimension>(
    array: &mut ArrayRef<E::Host, D>,
    results: &mut Results,
) -> Result<(), Error> {
    let result = dest::fitting::<E>(results, array.shape())?;
    if let Some(elements) = array.as_slice_mut() {
        dest::store::<E>(&result, elements);
    } else if let (ArrayResult::Scalars(buffer), Some(direct)) = (&result, E::DIRECT) {
        let from = ArrayView::from_shape(array.raw_dim(), (direct.elements)(&buffer.view()));
        copy_in_strips(&from.expect("the result fits"), array);
    } else {
        dest::store_each::<E>(&result, array.iter_mut());
    }
    Ok(())
}

/// Passes a row-major copy of an array of any layout.
fn pass_copy<E: Plain, D: Dimension>(array: &ArrayRef<E::Host, D>, args: &mut Args) -> Result<(), Failure> {
    let Some(direct) = E::DIRECT else { return input::copy::<E>(array.iter().copied(), array.shape(), args) };
    let mut buffer = Buffer::new(direct.prim, array.shape())?;
    let to = ArrayViewMut::from_shape(array.raw_dim(), (direct.elements_mut)(&mut buffer));
    copy_in_strips(array, &mut to.expect("the buffer has the array's shape"));
    args.host.push(Arg::Owned(buffer));
    Ok(())
}

/// Copies between layouts. Where one is transposed, narrow strips of columns let each of its cache
/// lines be used up before it is evicted.
fn copy_in_strips<H: Copy, D: Dimension>(from: &ArrayRef<H, D>, to: &mut ArrayRef<H, D>) {
    const STRIP: usize = 32;
    let last = Axis(from.ndim() - 1);
    if from.ndim() == 1 || from.stride_of(last).abs().max(to.stride_of(last).abs()) <= 1 {
        return to.assign(from);
    }
    for (from, mut to) in from.axis_chunks_iter(last, STRIP).zip(to.axis_chunks_iter_mut(last, STRIP)) {
        to.assign(&from);
    }
}

fn dimension<const RANK: usize>(shape: [usize; RANK]) -> Rank<RANK>
where
    Rank<RANK>: Dimension,
{
    let mut dimension = Rank::<RANK>::zeros(RANK);
    dimension.slice_mut().copy_from_slice(&shape);
    dimension
}

impl<T, const RANK: usize> Array<T, RANK>
where
    Rank<RANK>: Dimension,
{
    /// The array as `ndarray`'s view, which indexes and slices in several dimensions.
    ///
    /// # Panics
    /// If the array is empty and its other extents have a product above `isize::MAX`, which `ndarray`
    /// cannot describe. So do the other conversions to it.
    pub fn view(&self) -> ArrayView<'_, T, Dim<[usize; RANK]>> {
        ArrayView::from_shape(dimension(self.shape()), self).expect(HUGE_AND_EMPTY)
    }

    /// The array as `ndarray`'s mutable view.
    ///
    /// # Panics
    /// If the array is empty, and `ndarray` cannot describe its huge extents.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; RANK]>> {
        ArrayViewMut::from_shape(dimension(self.shape()), self).expect(HUGE_AND_EMPTY)
    }
}

impl<T: Clone, const RANK: usize> Lent<'_, T, RANK>
where
    Rank<RANK>: Dimension,
{
    /// The array as `ndarray`'s view.
    ///
    /// # Panics
    /// If the array is empty, and `ndarray` cannot describe its huge extents.
    pub fn view(&self) -> ArrayView<'_, T, Dim<[usize; RANK]>> {
        ArrayView::from_shape(dimension(self.shape()), self).expect(HUGE_AND_EMPTY)
    }
}

impl<T: Clone, const RANK: usize> From<Array<T, RANK>> for ndarray::Array<T, Rank<RANK>>
where
    Rank<RANK>: Dimension,
{
    fn from(array: Array<T, RANK>) -> Self {
        Self::from_shape_vec(dimension(array.shape()), array.into_vec()).expect(HUGE_AND_EMPTY)
    }
}

impl<T: PartialEq, S: Data<Elem = T>, const RANK: usize> PartialEq<ArrayBase<S, Rank<RANK>, T>>
    for Array<T, RANK>
where
    Rank<RANK>: Dimension,
{
    fn eq(&self, other: &ArrayBase<S, Rank<RANK>, T>) -> bool {
        self.shape() == other.shape() && self.iter().eq(other)
    }
}

impl<T: PartialEq, S: Data<Elem = T>, const RANK: usize> PartialEq<Array<T, RANK>>
    for ArrayBase<S, Rank<RANK>, T>
where
    Rank<RANK>: Dimension,
{
    fn eq(&self, other: &Array<T, RANK>) -> bool {
        other == self
    }
}
