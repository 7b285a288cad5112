//! Updates and scatters. Each gives a new array, and the compiler writes in place when nothing needs
//! the old one.

use kenaz_ir::{self as ir, Conflict, Op, Scatter, VarId};
use kenaz_runtime::Element as _;

use super::fold::{Order, monoid};
use super::value::parts;
use super::{Arr, Arr1, Axes, Idx, Lift, Operation, Val, Value, emit, example, size};

/// An index that is never in range, so a scatter drops the element that has it.
#[doc = example!(|xs: Arr1<i64>| {
    let bins = xs.map(|x| select(x.lt(100), x % 2, NOWHERE));
    replicate(2, 0i64).scatter_reduce(bins, xs, 0, |a, b| a + b)
}; &[1, 2, 3, 101] => array![2, 4])]
pub const NOWHERE: i64 = -1;

impl<E: Value> Arr<E> {
    /// The array with one element, or row, replaced. The call fails if `index` is out of range.
    #[doc = example!(|xs: Arr1<i32>| xs.update(1, 0); &[4, 5, 6] => array![4, 0, 6])]
    #[track_caller]
    pub fn update(self, index: impl Idx, element: impl Lift<E>) -> Self {
        self.update_nd([index], element)
    }

    /// [`update`](Self::update) with an index for each of the outer `N` axes.
    #[doc = example!(|m: Arr2<i32>| m.update_nd([1, 0], 0); &array![[1, 2], [3, 4]] => array![[1, 2], [0, 4]])]
    #[track_caller]
    pub fn update_nd<const N: usize>(
        self,
        index: [impl Idx; N],
        element: impl Lift<<Self as Axes<N>>::Element>,
    ) -> Self
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        let indices = emit::atoms(&index.map(size::widen));
        let update = |(array, value)| emit::push(Op::Update { array, indices: indices.clone(), value });
        Self::new(self.columns().into_iter().zip(parts(element.lift())).flat_map(update))
    }

    /// The array with the elements from `start` on replaced by `block`. The call fails unless they fit.
    #[doc = example!(|xs: Arr1<i64>| xs.update_slice(1, iota(2)); &[4, 5, 6, 7] => array![4, 0, 1, 7])]
    #[track_caller]
    pub fn update_slice(self, start: impl Idx, block: Self) -> Self {
        self.update_slice_nd([start], block)
    }

    /// [`update_slice`](Self::update_slice) with a start along each of the outer `N` axes.
    #[doc = example!(|m: Arr2<i32>, block: Arr2<i32>| m.update_slice_nd([0, 1], block);
        &array![[1, 2], [3, 4]], &array![[8], [9]] => array![[1, 8], [3, 9]])]
    #[track_caller]
    pub fn update_slice_nd<const N: usize>(self, start: [impl Idx; N], block: Self) -> Self
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        let start = emit::atoms(&start.map(size::widen));
        let update = |(array, value)| emit::push(Op::UpdateSlice { array, start: start.clone(), value });
        Self::new(self.columns().into_iter().zip(block.columns()).flat_map(update))
    }

    /// The array with each of `values` written at its index. One whose index is out of range is
    /// dropped. Among those with the same index, any one wins, and it wins the whole element.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.scatter(at, -xs); &[4, 5, 6], &[2, 9, 0] => array![-6, 5, -4])]
    #[track_caller]
    pub fn scatter(self, indices: Arr<impl Idx>, values: Self) -> Self {
        self.scatter_nd(one_axis(indices), values)
    }

    /// [`scatter`](Self::scatter) with an index for each of the outer `N` axes. A value is dropped if
    /// any of its indices is out of range.
    #[doc = example!(|m: Arr2<i64>| m.scatter_nd(generate(3, |i| [i, i]), iota(3));
        &array![[7, 7], [7, 7]] => array![[0, 7], [7, 1]])]
    #[track_caller]
    pub fn scatter_nd<const N: usize>(
        self,
        indices: Arr<[impl Idx; N]>,
        values: Arr<<Self as Axes<N>>::Element>,
    ) -> Self
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        self.scatter_with(indices, values, Conflict::OneWins)
    }

    /// [`scatter`](Self::scatter), with the promise that no two indices in range are equal, which makes
    /// it cheaper for rows and tuples. If two are, each scalar there comes from one of their values.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.scatter_distinct(at, xs); &[4, 5, 6], &[2, 0, 1] => array![5, 6, 4])]
    #[track_caller]
    pub fn scatter_distinct(self, indices: Arr<impl Idx>, values: Self) -> Self {
        self.scatter_distinct_nd(one_axis(indices), values)
    }

    /// [`scatter_distinct`](Self::scatter_distinct) with an index for each of the outer `N` axes.
    #[doc = example!(|m: Arr2<i64>| m.scatter_distinct_nd(generate(2, |i| [i, 1 - i]), iota(2));
        &array![[7, 7], [7, 7]] => array![[7, 0], [1, 7]])]
    #[track_caller]
    pub fn scatter_distinct_nd<const N: usize>(
        self,
        indices: Arr<[impl Idx; N]>,
        values: Arr<<Self as Axes<N>>::Element>,
    ) -> Self
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        self.scatter_with(indices, values, Conflict::Distinct)
    }

    /// The array with each of `values` folded into the element at its index, in any order. `op` is
    /// associative and commutative. A value whose index is out of range, as [`NOWHERE`] is, is dropped.
    #[doc = example!(|keys: Arr1<u8>| replicate(3, 0).scatter_reduce(keys, keys.map(|_| 1), 0, |a, b| a + b);
        &[2, 0, 2] => array![1, 0, 2])]
    #[track_caller]
    pub fn scatter_reduce(
        self,
        indices: Arr<impl Idx>,
        values: Self,
        neutral: impl Lift<E>,
        op: impl Fn(E, E) -> E,
    ) -> Self {
        self.scatter_reduce_nd(one_axis(indices), values, neutral, op)
    }

    /// [`scatter_reduce`](Self::scatter_reduce) with an index for each of the outer `N` axes.
    #[doc = example!(|m: Arr2<i64>| m.scatter_reduce_nd(generate(4, |i| [i / 3, i % 2]), iota(4), 0, |a, b| a + b);
        &array![[10, 20], [30, 40]] => array![[12, 21], [30, 43]])]
    #[track_caller]
    pub fn scatter_reduce_nd<V: Value, const N: usize>(
        self,
        indices: Arr<[impl Idx; N]>,
        values: Arr<V>,
        neutral: impl Lift<V>,
        op: impl Fn(V, V) -> V,
    ) -> Self
    where
        Self: Axes<N, Element = V>,
    {
        let _op = Operation::begin();
        self.scatter_with(indices, values, Conflict::Combine(monoid(neutral.lift(), Order::Any, op)))
    }

    fn scatter_with<I: Idx, const N: usize>(
        self,
        indices: Arr<[I; N]>,
        values: Arr<impl Value>,
        conflict: Conflict,
    ) -> Self {
        let indices = indices.retyped::<[Val<I::Int>; N]>().columns().into_iter().map(widened::<I>).collect();
        let target = Scatter { dests: self.columns(), depth: N, conflict };
        Self::new(emit::push(Op::Scatter { target, indices, values: values.columns() }))
    }
}

fn one_axis<I: Idx>(indices: Arr<I>) -> Arr<[Val<I::Int>; 1]> {
    indices.retyped()
}

fn widened<I: Idx>(indices: VarId) -> VarId {
    if I::Int::PRIM == ir::Prim::I64 {
        indices
    } else {
        Arr1::<I::Int>::new([indices]).map(size::widen).columns()[0]
    }
}
