//! Shapes: asking for them, changing them, and converting indices between them.

use std::array;

use kenaz_ir::{Fault, Op};

use super::value::assemble;
use super::{Arr, Axes, Idx, Nest, Operation, Val, Value, emit, example, size};

impl<E: Value> Arr<E> {
    /// The extents of the outer `N` axes.
    #[doc = example!(|a: Arr3<i32>| {
        let [planes, rows, cols] = a.shape();
        100 * planes + 10 * rows + cols
    }; &array![[[0, 0, 0], [0, 0, 0]]] => 123)]
    #[track_caller]
    pub fn shape<const N: usize>(self) -> [Val<i64>; N]
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        let extents = self.extents(N);
        array::from_fn(|axis| extents[axis])
    }

    /// The number of [cells](Value::Cell): the product of the extents of all axes.
    #[doc = example!(|m: Arr2<i32>| m.element_count(); &array![[1, 2, 3], [4, 5, 6]] => 6)]
    #[track_caller]
    pub fn element_count(self) -> Val<i64> {
        let _op = Operation::begin();
        size::product(&self.extents(Self::AXES))
    }

    /// The same [cells](Value::Cell) in row-major order, in a new shape of any rank. The call fails
    /// unless it holds as many.
    #[doc = example!(|m: Arr2<i32>| m.reshape([3, 2]); &array![[1, 2, 3], [4, 5, 6]] => array![[1, 2], [3, 4], [5, 6]])]
    #[track_caller]
    pub fn reshape<const N: usize>(self, shape: [impl Idx; N]) -> <E::Cell as Nest<N>>::Array
    where
        E::Cell: Nest<N>,
    {
        let _op = Operation::begin();
        self.regroup_checked(Self::AXES, &shape.map(size::checked))
    }

    /// Splits the outer axis into `N`, and keeps the elements whole. The call fails unless `shape`
    /// holds as many.
    #[doc = example!(|m: Arr2<i32>| m.unflatten([1, 2]); &array![[1, 2], [3, 4]] => array![[[1, 2], [3, 4]]])]
    #[track_caller]
    pub fn unflatten<const N: usize>(self, shape: [impl Idx; N]) -> E::Array
    where
        E: Nest<N>,
    {
        let _op = Operation::begin();
        self.regroup_checked(1, &shape.map(size::checked))
    }

    /// The IR's own check counts scalars, so it would let anything pass when rows are empty.
    fn regroup_checked<A: Value>(self, axes: usize, outer: &[Val<i64>]) -> A {
        let (count, wanted) = (size::product(&self.extents(axes)), size::product(outer));
        emit::check(count.eq(wanted), Fault::BadReshape, (count, wanted));
        self.regroup(axes, outer)
    }

    /// Replaces the outer `axes` axes by ones with the extents `outer`.
    fn regroup<A: Value>(self, axes: usize, outer: &[Val<i64>]) -> A {
        assemble(self.columns().into_iter().flat_map(|array| {
            let shape = emit::type_of(array).element(axes).array(&emit::atoms(outer)).shape;
            emit::push(Op::Reshape { array, shape })
        }))
    }
}

impl<E: Value> Arr<Arr<E>> {
    /// The numbers of rows and of columns.
    #[doc = example!(|m: Arr2<i32>| m.dim(); &array![[1, 2, 3], [4, 5, 6]] => (2, 3))]
    #[track_caller]
    pub fn dim(self) -> (Val<i64>, Val<i64>) {
        self.shape::<2>().into()
    }

    /// Joins the two outer axes into one.
    #[doc = example!(|m: Arr2<i32>| m.flatten(); &array![[1, 2], [3, 4]] => array![1, 2, 3, 4])]
    #[track_caller]
    pub fn flatten(self) -> Arr<E> {
        let _op = Operation::begin();
        self.regroup(2, &[size::product(&self.extents(2))])
    }
}

/// The row-major position of `index` in `shape`. The call fails if it lies outside.
#[doc = example!(|i: Val<i64>, j: Val<i64>| flat_index([4, 10], [i, j]); 2, 3 => 23)]
#[track_caller]
pub fn flat_index<const N: usize>(shape: [impl Idx; N], index: [impl Idx; N]) -> Val<i64> {
    const { assert!(N > 0, "a shape has an axis") };
    let _op = Operation::begin();
    let (shape, index) = (size::shape(shape), index.map(size::widen));
    // The position is below the shape's product, so it cannot overflow.
    index.iter().zip(shape).for_each(|(&i, len)| size::require_in_range(i, len));
    (1..N).fold(index[0], |position, axis| position * shape[axis] + index[axis])
}

/// The index in `shape` of a row-major position. The call fails if there is no such position.
#[doc = example!(|position: Val<i64>| multi_index([4, 10], position)[0]; 23 => 2)]
#[track_caller]
pub fn multi_index<const N: usize>(shape: [impl Idx; N], position: impl Idx) -> [Val<i64>; N] {
    const { assert!(N > 0, "a shape has an axis") };
    let _op = Operation::begin();
    let (shape, position) = (shape.map(size::checked), size::widen(position));
    size::require_in_range(position, size::product(&shape));
    let mut index = [position; N];
    for axis in (1..N).rev() {
        (index[axis - 1], index[axis]) = (index[axis] / shape[axis], index[axis] % shape[axis]);
    }
    index
}
