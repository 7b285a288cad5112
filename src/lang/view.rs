//! Views: arrays that only read others at computed indices. See Note [Views are maps].
//!
//! A view checks its arguments once, up front, so that the failure is in the user's terms. The reads
//! inside it then cannot fail, and their indices are kept simple enough for range analysis to see so.

use std::array;

use kenaz_ir::{Fault, VarId};
use kenaz_runtime::Element as _;

use super::trace::{self, Mistake};
use super::value::{assemble, parts};
use super::{Arr, Axes, Idx, Lift, Nest, Operation, Val, Value, emit, example, select, size, val};

impl<E: Value> Arr<E> {
    /// The elements from `start` below `end`. The call fails unless `0 <= start <= end <= len`.
    #[doc = example!(|xs: Arr1<i32>| xs.slice(1, 3); &[4, 5, 6, 7] => array![5, 6])]
    #[track_caller]
    pub fn slice(self, start: impl Idx, end: impl Idx) -> Self {
        self.slice_axis(0, start, end)
    }

    /// [`slice`](Self::slice) along any axis.
    #[doc = example!(|m: Arr2<i32>| m.slice_axis(1, 1, 2); &array![[1, 2], [3, 4]] => array![[2], [4]])]
    #[track_caller]
    pub fn slice_axis(self, axis: usize, start: impl Idx, end: impl Idx) -> Self {
        let _op = Operation::begin();
        let (axis, len) = self.axis(axis);
        let (start, end) = (size::widen(start), size::widen(end));
        emit::check(start.ge(0) & start.le(end) & end.le(len), Fault::SliceOutOfRange, (start, end, len));
        self.reindex(axis, end - start, |i| start + i)
    }

    /// Every `step`-th element, from the first, or backwards from the last if `step` is negative. The
    /// call fails if it is zero. After [`slice`](Self::slice), it gives a slice with a step.
    #[doc = example!(|xs: Arr1<i32>| xs.slice(1, 5).step_by(-2); &[0, 1, 2, 3, 4, 5] => array![4, 2])]
    #[track_caller]
    pub fn step_by(self, step: impl Idx) -> Self {
        self.step_by_axis(0, step)
    }

    /// [`step_by`](Self::step_by) along any axis.
    #[doc = example!(|m: Arr2<i32>| m.step_by_axis(1, 2); &array![[1, 2, 3]] => array![[1, 3]])]
    #[track_caller]
    pub fn step_by_axis(self, axis: usize, step: impl Idx) -> Self {
        let _op = Operation::begin();
        let ((axis, len), step) = (self.axis(axis), size::widen(step));
        emit::check(step.ne(0), Fault::ZeroStep, ());
        // Dividing comes before `abs`, which would wrap for the least step.
        let last = len - 1;
        let count = ((last / step).abs() + 1).min(len);
        let first = select(step.lt(0), last, 0);
        self.reindex(axis, count, |i| first + i * step)
    }

    /// The elements in reverse order.
    #[doc = example!(|xs: Arr1<i32>| xs.rev(); &[1, 2, 3] => array![3, 2, 1])]
    #[track_caller]
    pub fn rev(self) -> Self {
        self.rev_axis(0)
    }

    /// [`rev`](Self::rev) along any axis.
    #[doc = example!(|m: Arr2<i32>| m.rev_axis(1); &array![[1, 2], [3, 4]] => array![[2, 1], [4, 3]])]
    #[track_caller]
    pub fn rev_axis(self, axis: usize) -> Self {
        let _op = Operation::begin();
        let (axis, len) = self.axis(axis);
        let last = len - 1;
        self.reindex(axis, len, |i| last - i)
    }

    /// The array whose element `i` is element `i + by` of this one, modulo the length.
    #[doc = example!(|xs: Arr1<i32>| xs.rotate(-1); &[1, 2, 3] => array![3, 1, 2])]
    #[track_caller]
    pub fn rotate(self, by: impl Idx) -> Self {
        self.rotate_axis(0, by)
    }

    /// [`rotate`](Self::rotate) along any axis.
    #[doc = example!(|m: Arr2<i32>| m.rotate_axis(1, 1); &array![[1, 2, 3]] => array![[2, 3, 1]])]
    #[track_caller]
    pub fn rotate_axis<I: Idx>(self, axis: usize, by: I) -> Self {
        let _op = Operation::begin();
        let (axis, len) = self.axis(axis);
        // Widening would saturate a large `u64`, and so change its remainder.
        let head = if I::Int::PRIM.is_signed() {
            size::widen(by).rem_euclid(len.max(1))
        } else {
            (by.to_val().cast::<u64>() % len.max(1).cast::<u64>()).cast()
        };
        let tail = len - head;
        self.reindex(axis, len, |i| select(i.lt(tail), i + head, i - tail))
    }

    /// Each run of `size` neighbours, as a row. There is none if the array is shorter than that.
    #[doc = example!(|xs: Arr1<i32>| xs.windows(2); &[1, 2, 3] => array![[1, 2], [2, 3]])]
    #[track_caller]
    pub fn windows(self, size: impl Idx) -> Arr<Self> {
        self.windows_axis(0, size)
    }

    /// [`windows`](Self::windows) along any axis, which becomes two: the window, and the place in it.
    #[doc = example!(|m: Arr2<i32>| m.windows_axis(1, 2); &array![[1, 2, 3]] => array![[[1, 2], [2, 3]]])]
    #[track_caller]
    pub fn windows_axis(self, axis: usize, size: impl Idx) -> Arr<Self> {
        let _op = Operation::begin();
        self.windowed(self.axis(axis).0, &[size::checked(size)])
    }

    /// Each block of neighbours with the given shape in the outer `N` axes. The first `N` indices of
    /// the result are those of a block's first element.
    #[doc = example!(|m: Arr2<i32>| m.windows_nd([2, 2]).at_nd([0, 1]);
        &array![[1, 2, 3], [4, 5, 6]] => array![[2, 3], [5, 6]])]
    #[track_caller]
    pub fn windows_nd<const N: usize>(self, shape: [impl Idx; N]) -> <Self as Nest<N>>::Array
    where
        Self: Axes<N> + Nest<N>,
    {
        let _op = Operation::begin();
        self.windowed(0, &shape.map(size::checked))
    }

    /// Slides along as many axes from `first` on as there are `sizes`. `A` has that many more axes.
    fn windowed<A: Value>(self, first: usize, sizes: &[Val<i64>]) -> A {
        let mut space = self.extents(first + sizes.len());
        for (len, &size) in space[first..].iter_mut().zip(sizes) {
            *len = size::sum((*len - size).max(-1), val(1));
        }
        assemble(emit::map(&[&space, sizes].concat(), |index| {
            let (corner, within) = index.split_at(space.len());
            let mut source = corner.to_vec();
            source[first..].iter_mut().zip(within).for_each(|(start, &i)| *start += i);
            emit::read(&self.columns(), &source)
        }))
    }

    /// The element at each of `indices`, which may have any rank. The call fails if one is out of range.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<u8>| xs.gather(at); &[4, 5, 6], &[2, 0, 2] => array![6, 4, 6])]
    #[track_caller]
    pub fn gather<I: Value<Cell: Idx>>(self, indices: Arr<I>) -> Arr<I::WithCell<E>> {
        let _op = Operation::begin();
        indices.map_cells(|index| self.at(index))
    }

    /// [`gather`](Self::gather) with an index for each of the outer `N` axes.
    #[doc = example!(|m: Arr2<i32>| m.gather_nd(generate(2, |i| [i, 1 - i])); &array![[1, 2], [3, 4]] => array![2, 3])]
    #[track_caller]
    pub fn gather_nd<I: Value<Cell = [J; N]>, J: Idx, const N: usize>(
        self,
        indices: Arr<I>,
    ) -> Arr<I::WithCell<<Self as Axes<N>>::Element>>
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        indices.map_cells(|index| self.at_nd(index))
    }

    /// An array of a new shape, each of whose elements comes from the index that `source` gives.
    #[doc = example!(|m: Arr2<i32>| m.backpermute([m.len()], |[i]| [i, i]); &array![[1, 2], [3, 4]] => array![1, 4])]
    #[track_caller]
    pub fn backpermute<I: Idx, const FROM: usize, const TO: usize>(
        self,
        shape: [impl Idx; TO],
        source: impl Fn([Val<i64>; TO]) -> [I; FROM],
    ) -> <<Self as Axes<FROM>>::Element as Nest<TO>>::Array
    where
        Self: Axes<FROM, Element: Nest<TO>>,
    {
        let _op = Operation::begin();
        emit::tabulate(&size::shape(shape), |index| self.at_nd(source(array::from_fn(|axis| index[axis]))))
    }

    /// Reorders the outer `N` axes: axis `k` of the result is axis `order[k]` of this array.
    #[doc = example!(|a: Arr3<i32>| a.permute([2, 0, 1]); &array![[[1, 2], [3, 4]]] => array![[[1, 3]], [[2, 4]]])]
    #[track_caller]
    pub fn permute<const N: usize>(self, order: [usize; N]) -> Self
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        if !(0..N).all(|axis| order.contains(&axis)) {
            trace::with(|trace| trace.fail(Mistake::NotAPermutation(order.to_vec())));
            return self;
        }
        Self::new(permuted(&self.columns(), &order))
    }

    /// Repeats the array to fill `shape`, by NumPy's rule: its axes line up with the last ones of
    /// `shape`, and each has the same extent there or the extent 1.
    #[doc = example!(|m: Arr2<i32>| m.broadcast([2, 3]); &array![[1], [2]] => array![[1, 1, 1], [2, 2, 2]])]
    #[track_caller]
    pub fn broadcast<const N: usize>(self, shape: [impl Idx; N]) -> <E::Cell as Nest<N>>::Array
    where
        E::Cell: Nest<N>,
    {
        const { assert!(Self::AXES <= N, "`broadcast` cannot drop an axis") };
        let _op = Operation::begin();
        let (shape, extents, added) = (size::shape(shape), self.extents(Self::AXES), N - Self::AXES);
        for (&extent, &wanted) in extents.iter().zip(&shape[added..]) {
            emit::check(extent.eq(wanted) | extent.eq(1), Fault::SizeMismatch, (extent, wanted));
        }
        emit::tabulate(&shape, |index| {
            let source: Vec<_> =
                extents.iter().zip(&index[added..]).map(|(&len, &i)| i.min(len - 1)).collect();
            self.read::<E::Cell>(&source)
        })
    }

    /// The elements of `self`, then those of `other`. The call fails if their rows differ in shape.
    #[doc = example!(|xs: Arr1<i32>| xs.concat(xs.rev()); &[1, 2] => array![1, 2, 2, 1])]
    #[track_caller]
    pub fn concat(self, other: Self) -> Self {
        self.concat_axis(0, other)
    }

    /// [`concat`](Self::concat) along any axis.
    #[doc = example!(|m: Arr2<i32>| m.concat_axis(1, -m); &array![[1], [2]] => array![[1, -1], [2, -2]])]
    #[track_caller]
    pub fn concat_axis(self, axis: usize, other: Self) -> Self {
        let _op = Operation::begin();
        let (axis, split) = self.axis(axis);
        let len = size::sum(split, other.axis(axis).1);
        // Each column has its own map over all of its axes, so that no branch gives a row, whose
        // shape would then be unknown outside the map.
        Self::new(self.columns().into_iter().zip(other.columns()).flat_map(|(front, back)| {
            let space = replaced(&emit::shape(front), axis, len);
            size::require_equal(&space, &replaced(&emit::shape(back), axis, len));
            emit::map(&space, |index| {
                let in_back = || emit::read(&[back], &replaced(index, axis, index[axis] - split));
                emit::branch(index[axis].lt(split), || emit::read(&[front], index), in_back)
            })
        }))
    }

    /// The array with `fill` added `before` times at its start and `after` times at its end.
    #[doc = example!(|xs: Arr1<i32>| xs.pad(1, 2, 0); &[7, 8] => array![0, 7, 8, 0, 0])]
    #[track_caller]
    pub fn pad(self, before: impl Idx, after: impl Idx, fill: impl Lift<E>) -> Self {
        let _op = Operation::begin();
        self.padded(&[size::checked(before)], &[size::checked(after)], fill.lift())
    }

    /// [`pad`](Self::pad) along each of the outer `N` axes.
    #[doc = example!(|m: Arr2<i32>| m.pad_nd([1, 0], [0, 1], 0); &array![[7]] => array![[0, 0], [7, 0]])]
    #[track_caller]
    pub fn pad_nd<const N: usize>(
        self,
        before: [impl Idx; N],
        after: [impl Idx; N],
        fill: impl Lift<<Self as Axes<N>>::Element>,
    ) -> Self
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        self.padded(&before.map(size::checked), &after.map(size::checked), fill.lift())
    }

    fn padded(self, before: &[Val<i64>], after: &[Val<i64>], fill: impl Value) -> Self {
        let axes = before.len();
        let extents = self.extents(axes);
        let outer: Vec<_> =
            (0..axes).map(|k| size::sum(size::sum(before[k], extents[k]), after[k])).collect();
        Self::new(self.columns().into_iter().zip(parts(fill)).flat_map(|(column, fill)| {
            let inner = emit::shape(column).split_off(axes);
            size::require_equal(&inner, &emit::shape(fill));
            emit::map(&[&outer[..], &inner].concat(), |index| {
                let mut source = index.to_vec();
                source.iter_mut().zip(before).for_each(|(i, &before)| *i -= before);
                let inside = source.iter().zip(&extents).map(|(&i, &len)| size::is_in_range(i, len));
                let inside = inside.reduce(|a, b| a & b).expect("an axis is padded");
                let filling = || fill.as_var().map_or(vec![fill], |fill| emit::read(&[fill], &index[axes..]));
                emit::branch(inside, || emit::read(&[column], &source), filling)
            })
        }))
    }

    /// `axis` and its extent. An axis that the array lacks fails the trace, and the first stands in.
    pub(super) fn axis(self, axis: usize) -> (usize, Val<i64>) {
        if axis >= Self::AXES {
            trace::with(|trace| trace.fail(Mistake::NoSuchAxis { axis, axes: Self::AXES }));
            return self.axis(0);
        }
        (axis, self.extents(axis + 1)[axis])
    }

    /// The view with `len` elements along `axis`, each from the index that `source` gives.
    fn reindex(self, axis: usize, len: Val<i64>, source: impl FnOnce(Val<i64>) -> Val<i64>) -> Self {
        assemble(emit::map(&replaced(&self.extents(axis + 1), axis, len), |index| {
            emit::read(&self.columns(), &replaced(index, axis, source(index[axis])))
        }))
    }
}

impl<E: Value> Arr<Arr<E>> {
    /// Swaps the two outer axes.
    #[doc = example!(|m: Arr2<i32>| m.t(); &array![[1, 2, 3], [4, 5, 6]] => array![[1, 4], [2, 5], [3, 6]])]
    #[track_caller]
    pub fn t(self) -> Self {
        self.permute([1, 0])
    }
}

/// The columns with their outer axes in another order.
pub(super) fn permuted(columns: &[VarId], order: &[usize]) -> Vec<VarId> {
    if order.is_sorted() {
        return columns.to_vec();
    }
    let shape = emit::shape(columns[0]);
    let space: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
    emit::map(&space, |index| {
        let mut source = index.to_vec();
        order.iter().zip(index).for_each(|(&axis, &i)| source[axis] = i);
        emit::read(columns, &source)
    })
}

fn replaced(values: &[Val<i64>], axis: usize, value: Val<i64>) -> Vec<Val<i64>> {
    let mut values = values.to_vec();
    values[axis] = value;
    values
}
