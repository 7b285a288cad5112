//! Reading, mapping, zipping and filtering arrays.

use kenaz_ir::{Op, VarId};

use super::value::{assemble, parts};
use super::{Arr, Arr1, Axes, Idx, IntoValue, Lift, Operation, Val, Value, cond, emit, example, iota, size};

impl<E: Value> Arr<E> {
    /// The number of elements, which for a matrix is the number of rows.
    #[doc = example!(|m: Arr2<i32>| m.len(); &array![[1, 2, 3], [4, 5, 6]] => 2)]
    #[track_caller]
    pub fn len(self) -> Val<i64> {
        let _op = Operation::begin();
        self.extents(1)[0]
    }

    /// Whether the length is zero.
    #[doc = example!(|xs: Arr1<i32>| xs.is_empty(); &[1] => false)]
    #[track_caller]
    pub fn is_empty(self) -> Val<bool> {
        let _op = Operation::begin();
        self.len().eq(0)
    }

    /// The extents of the outer `axes` axes.
    pub(super) fn extents(self, axes: usize) -> Vec<Val<i64>> {
        let mut shape = emit::shape(self.columns()[0]);
        shape.truncate(axes);
        shape
    }

    /// The element at `index`. The call fails if there is none.
    #[doc = example!(|xs: Arr1<i32>| xs.at(1); &[4, 5, 6] => 5)]
    #[track_caller]
    pub fn at(self, index: impl Idx) -> E {
        let _op = Operation::begin();
        self.read(&[size::widen(index)])
    }

    /// [`at`](Self::at) with an index for each of the outer `N` axes.
    #[doc = example!(|m: Arr2<i32>| m.at_nd([1, 0]); &array![[1, 2], [3, 4]] => 3)]
    #[track_caller]
    pub fn at_nd<const N: usize>(self, index: [impl Idx; N]) -> <Self as Axes<N>>::Element
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        self.read(&index.map(size::widen))
    }

    /// `V` is what is left of `Self` without an axis for each of `indices`.
    pub(super) fn read<V: Value>(self, indices: &[Val<i64>]) -> V {
        assemble(emit::read(&self.columns(), indices))
    }

    /// The element at `index`, or `otherwise` if there is none.
    #[doc = example!(|xs: Arr1<i32>| xs.get_or(-1, 0); &[4, 5, 6] => 0)]
    #[track_caller]
    pub fn get_or(self, index: impl Idx, otherwise: impl Lift<E>) -> E {
        let _op = Operation::begin();
        let (index, otherwise) = (size::widen(index), otherwise.lift());
        cond(size::is_in_range(index, self.len()), || self.at(index), || otherwise)
    }

    /// `f` of each element. If `f` gives arrays, the call fails unless they all have one shape.
    #[doc = example!(|m: Arr2<i32>| m.map(|row| row.sum()); &array![[1, 2], [3, 4]] => array![3, 7])]
    #[track_caller]
    pub fn map<R: IntoValue>(self, f: impl Fn(E) -> R) -> Arr<R::Value> {
        let _op = Operation::begin();
        emit::tabulate(&[self.len()], |index| f(self.read(index)).into_value())
    }

    /// `f` of each [cell](Value::Cell), at any rank.
    #[doc = example!(|m: Arr2<i32>| m.map_cells(|x| x * x); &array![[1, 2], [3, 4]] => array![[1, 4], [9, 16]])]
    #[track_caller]
    pub fn map_cells<R: IntoValue>(self, f: impl Fn(E::Cell) -> R) -> Arr<E::WithCell<R::Value>> {
        let _op = Operation::begin();
        emit::tabulate(&self.extents(Self::AXES), |index| f(self.read(index)).into_value())
    }

    /// Pairs the elements of two arrays. It moves no data. The call fails if the lengths differ.
    #[doc = example!(|xs: Arr1<i32>, ys: Arr1<i32>| xs.zip(ys).map(|(x, y)| x - y); &[5, 7], &[1, 2] => array![4, 5])]
    #[track_caller]
    pub fn zip<F: Value>(self, other: Arr<F>) -> Arr<(E, F)> {
        let _op = Operation::begin();
        Arr::new(self.beside::<F, E, F>(other, 1))
    }

    /// [`zip`](Self::zip) for three arrays.
    #[doc = example!(|xs: Arr1<i32>| xs.zip3(xs, xs.rev()).map(|(a, b, c)| a * b + c); &[1, 2] => array![3, 5])]
    #[track_caller]
    pub fn zip3<F: Value, G: Value>(self, second: Arr<F>, third: Arr<G>) -> Arr<(E, F, G)> {
        let _op = Operation::begin();
        self.zip(second).zip(third).retyped()
    }

    /// Pairs the [cells](Value::Cell) of two arrays of one shape. Different ranks do not compile.
    #[doc = example!(|m: Arr2<i32>| m.zip_cells(m.t()).map_cells(|(a, b)| a - b);
        &array![[1, 2], [3, 4]] => array![[0, -1], [1, 0]])]
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "an alias would hide the result from the documentation")]
    pub fn zip_cells<F: Value>(self, other: Arr<F>) -> Arr<E::WithCell<(E::Cell, F::Cell)>> {
        const { assert!(E::AXES == F::AXES, "`zip_cells` needs two arrays of one rank") };
        let _op = Operation::begin();
        Arr::new(self.beside::<F, E::Cell, F::Cell>(other, Self::AXES))
    }

    /// The columns of pairs of `A` and `B`, which are what the two arrays hold under `axes` axes.
    fn beside<F: Value, A: Value, B: Value>(self, other: Arr<F>, axes: usize) -> Vec<VarId> {
        size::require_equal(&self.extents(axes), &other.extents(axes));
        // See Note [Values without leaves].
        match (A::leaf_count(), B::leaf_count()) {
            (_, 0) => self.columns(),
            (0, _) => other.columns(),
            _ => [self.columns(), other.columns()].concat(),
        }
    }

    /// Pairs each element's index with it.
    #[doc = example!(|xs: Arr1<i64>| xs.enumerate().map(|(i, x)| i * x); &[5, 6, 7] => array![0, 6, 14])]
    #[track_caller]
    pub fn enumerate(self) -> Arr<(Val<i64>, E)> {
        let _op = Operation::begin();
        iota(self.len()).zip(self)
    }

    /// The elements for which `keep` holds, in order.
    #[doc = example!(|xs: Arr1<i32>| xs.filter(|x| x.gt(0)); &[3, -1, 2] => array![3, 2])]
    #[track_caller]
    pub fn filter(self, keep: impl Fn(E) -> Val<bool>) -> Self {
        let _op = Operation::begin();
        self.compress(self.map(keep))
    }

    /// The elements for which `test` holds, and then the others, each in order.
    #[doc = example!(|xs: Arr1<i32>| {
        let (small, large) = xs.partition(|x| x.lt(3));
        small.concat(large)
    }; &[4, 1, 3, 2] => array![1, 2, 4, 3])]
    #[track_caller]
    pub fn partition(self, test: impl Fn(E) -> Val<bool>) -> (Self, Self) {
        let _op = Operation::begin();
        let passes = self.map(test);
        (self.compress(passes), self.compress(!passes))
    }

    fn compress(self, keep: Arr1<bool>) -> Self {
        let count_and_columns = emit::push(Op::Filter { keep: keep.columns()[0], inputs: self.columns() });
        Self::new(count_and_columns.into_iter().skip(1))
    }
}

impl<A: Value, B: Value> Arr<(A, B)> {
    /// The arrays of the first and of the second fields. It moves no data.
    #[doc = example!(|xs: Arr1<i32>| xs.map(|x| (x / 10, x % 10)).unzip().1; &[12, 34] => array![2, 4])]
    #[track_caller]
    pub fn unzip(self) -> (Arr<A>, Arr<B>) {
        self.unzip_cells()
    }
}

impl<A: Value, B: Value, E: Value<Cell = (A, B)>> Arr<E> {
    /// [`unzip`](Arr::unzip) for [cells](Value::Cell) that are pairs, at any rank.
    #[doc = example!(|m: Arr2<i32>| m.map_cells(|x| (x / 10, x % 10)).unzip_cells().1;
        &array![[12], [34]] => array![[2], [4]])]
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "an alias would hide what it gives")]
    pub fn unzip_cells(self) -> (Arr<E::WithCell<A>>, Arr<E::WithCell<B>>) {
        let _op = Operation::begin();
        let columns = self.columns();
        let (first, second) = columns.split_at(A::leaf_count());
        (self.field(first), self.field(&second[..B::leaf_count()]))
    }

    /// See Note [Values without leaves].
    fn field<F: Value>(self, columns: &[VarId]) -> Arr<F> {
        if columns.is_empty() {
            Arr::new(emit::map(&self.extents(Self::AXES), |_| parts(())))
        } else {
            Arr::new(columns.iter().copied())
        }
    }
}

impl<A: Value, B: Value, C: Value> Arr<(A, B, C)> {
    /// [`unzip`](Arr::unzip) for three fields.
    #[doc = example!(|xs: Arr1<i32>| xs.map(|x| (x, -x, x * x)).unzip3().2; &[2, 3] => array![4, 9])]
    #[track_caller]
    pub fn unzip3(self) -> (Arr<A>, Arr<B>, Arr<C>) {
        let _op = Operation::begin();
        let (pairs, third) = self.retyped::<((A, B), C)>().unzip();
        let (first, second) = pairs.unzip();
        (first, second, third)
    }
}
