//! Folds and scans along any axis. A *lane* is the vector of cells along that axis, at one index into
//! all the others.

use super::value::{assemble, parts};
use super::view::permuted;
use super::{Arr, IntoValue, Lift, Num, Operation, Tensor, Val, Value, emit, example, generate};

impl<E: Value> Arr<E> {
    /// Removes `axis`, by applying `fold` to each vector of [cells](Value::Cell) along it.
    #[doc = example!(|m: Arr2<i32>| m.fold_axis(0, |column| column.argmax()); &array![[1, 9], [5, 2]] => array![1, 0])]
    #[track_caller]
    pub fn fold_axis<R: IntoValue>(
        self,
        axis: usize,
        fold: impl Fn(Arr<E::Cell>) -> R,
    ) -> E::WithCell<R::Value> {
        let _op = Operation::begin();
        self.per_lane(axis, |lane| fold(lane).into_value())
    }

    /// Replaces each vector of [cells](Value::Cell) along `axis` by what `f` makes of it.
    #[doc = example!(|m: Arr2<i32>| m.map_axis(0, |column| column.scan_right(0, |a, b| a + b));
        &array![[1, 2], [3, 4]] => array![[4, 6], [3, 4]])]
    #[track_caller]
    pub fn map_axis<R: Value>(self, axis: usize, f: impl Fn(Arr<E::Cell>) -> Arr<R>) -> Arr<E::WithCell<R>> {
        let _op = Operation::begin();
        let (axis, _) = self.axis(axis);
        let lanes_innermost: Arr<E::WithCell<R>> = self.per_lane(axis, f);
        let mut order: Vec<_> = (0..E::AXES).collect();
        order.insert(axis, E::AXES);
        Arr::new(permuted(&lanes_innermost.columns(), &order))
    }

    /// [`reduce`](Self::reduce) along any axis.
    #[doc = example!(|m: Arr2<i32>| m.reduce_axis(0, 1, |a, b| a * b); &array![[1, 2], [3, 4]] => array![3, 8])]
    #[track_caller]
    pub fn reduce_axis(
        self,
        axis: usize,
        neutral: impl Lift<E::Cell>,
        op: impl Fn(E::Cell, E::Cell) -> E::Cell,
    ) -> E {
        let _op = Operation::begin();
        let neutral = neutral.lift();
        self.per_lane(axis, |lane| lane.reduce(neutral, op))
    }

    /// [`scan`](Self::scan) along any axis.
    #[doc = example!(|m: Arr2<i32>| m.scan_axis(0, 0, |a, b| a + b); &array![[1, 2], [3, 4]] => array![[1, 2], [4, 6]])]
    #[track_caller]
    pub fn scan_axis(
        self,
        axis: usize,
        neutral: impl Lift<E::Cell>,
        op: impl Fn(E::Cell, E::Cell) -> E::Cell,
    ) -> Self {
        let neutral = neutral.lift();
        self.map_axis(axis, |lane| lane.scan(neutral, &op)).retyped()
    }

    /// `A` is `R` inside one `Arr` for each of the other axes.
    fn per_lane<R: Value, A: Value>(self, axis: usize, f: impl FnOnce(Arr<E::Cell>) -> R) -> A {
        let (axis, len) = self.axis(axis);
        let mut others = self.extents(Self::AXES);
        let _ = others.remove(axis);
        let lane = |index: &[Val<i64>]| -> Arr<E::Cell> {
            let (outer, inner) = index.split_at(axis);
            if inner.is_empty() {
                return self.read(outer);
            }
            generate(len, |i| self.read::<E::Cell>(&[outer, &[i], inner].concat()))
        };
        if others.is_empty() {
            assemble(parts(f(lane(&[]))))
        } else {
            emit::tabulate(&others, |index| f(lane(index)))
        }
    }
}

impl<E: Tensor<Scalar: Num>> Arr<E> {
    /// [`sum`](Arr::sum) along any axis.
    #[doc = example!(|m: Arr2<i32>| m.sum_axis(1); &array![[1, 2], [3, 4]] => array![3, 7])]
    #[track_caller]
    pub fn sum_axis(self, axis: usize) -> E {
        let _op = Operation::begin();
        self.per_lane(axis, |lane| lane.retyped::<Val<E::Scalar>>().sum())
    }
}
