//! Scans. From either end, the operator's left operand is the one that comes first in the array.

use kenaz_ir::Direction::{self, FromLeft, FromRight};
use kenaz_ir::Inclusion::{self, Exclusive, Inclusive};
use kenaz_ir::{Op, ScanKind};

use super::fold::{Order, monoid, on_optionals};
use super::value::assemble;
use super::{Arr, Lift, Operation, Value, emit, example};

impl<E: Value> Arr<E> {
    /// The fold of each prefix that ends at an element. `op` is associative and need not commute.
    #[doc = example!(|xs: Arr1<i32>| xs.scan(0, |a, b| a + b); &[1, 2, 3] => array![1, 3, 6])]
    #[track_caller]
    pub fn scan(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Self {
        self.scan_as(FromLeft, Inclusive, neutral, op).0
    }

    /// The fold of the elements before each element.
    #[doc = example!(|xs: Arr1<i32>| xs.scan_exclusive(0, |a, b| a + b); &[1, 2, 3] => array![0, 1, 3])]
    #[track_caller]
    pub fn scan_exclusive(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Self {
        self.scan_with_total(neutral, op).0
    }

    /// [`scan_exclusive`](Self::scan_exclusive), and the fold of all elements.
    #[doc = example!(|xs: Arr1<i32>| {
        let (starts, total) = xs.scan_with_total(0, |a, b| a + b);
        starts.pad(0, 1, total)
    }; &[1, 2, 3] => array![0, 1, 3, 6])]
    #[track_caller]
    pub fn scan_with_total(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> (Self, E) {
        self.scan_as(FromLeft, Exclusive, neutral, op)
    }

    /// [`scan`](Self::scan) without a neutral element.
    #[doc = example!(|xs: Arr1<i32>| xs.scan1(|a, b| a.max(b)); &[2, 1, 3] => array![2, 2, 3])]
    #[track_caller]
    pub fn scan1(self, op: impl Fn(E, E) -> E) -> Self {
        self.scan1_as(FromLeft, op)
    }

    /// The fold of each suffix that starts at an element.
    #[doc = example!(|xs: Arr1<i32>| xs.scan_right(0, |a, b| a + b); &[1, 2, 3] => array![6, 5, 3])]
    #[track_caller]
    pub fn scan_right(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Self {
        self.scan_as(FromRight, Inclusive, neutral, op).0
    }

    /// The fold of the elements after each element.
    #[doc = example!(|xs: Arr1<i32>| xs.scan_right_exclusive(0, |a, b| a + b); &[1, 2, 3] => array![5, 3, 0])]
    #[track_caller]
    pub fn scan_right_exclusive(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Self {
        self.scan_right_with_total(neutral, op).0
    }

    /// [`scan_right_exclusive`](Self::scan_right_exclusive), and the fold of all elements.
    #[doc = example!(|xs: Arr1<i32>| {
        let (rests, total) = xs.scan_right_with_total(0, |a, b| a + b);
        rests.pad(1, 0, total)
    }; &[1, 2, 3] => array![6, 5, 3, 0])]
    #[track_caller]
    pub fn scan_right_with_total(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> (Self, E) {
        self.scan_as(FromRight, Exclusive, neutral, op)
    }

    /// [`scan_right`](Self::scan_right) without a neutral element.
    #[doc = example!(|xs: Arr1<i32>| xs.scan1_right(|a, b| a.min(b)); &[2, 1, 3] => array![1, 1, 3])]
    #[track_caller]
    pub fn scan1_right(self, op: impl Fn(E, E) -> E) -> Self {
        self.scan1_as(FromRight, op)
    }

    /// The partial folds and the total.
    #[track_caller]
    pub(super) fn scan_as(
        self,
        direction: Direction,
        inclusion: Inclusion,
        neutral: impl Lift<E>,
        op: impl Fn(E, E) -> E,
    ) -> (Self, E) {
        let _op = Operation::begin();
        let (inputs, monoid) = (self.columns(), monoid(neutral.lift(), Order::Fixed, op));
        let parts = inputs.len();
        let mut total = emit::push(Op::Scan { inputs, monoid, kind: ScanKind { direction, inclusion } });
        (Self::new(total.split_off(parts)), assemble(total))
    }

    #[track_caller]
    fn scan1_as(self, direction: Direction, op: impl Fn(E, E) -> E) -> Self {
        let _op = Operation::begin();
        let (elements, none) = self.optionals();
        elements.scan_as(direction, Inclusive, none, on_optionals(op)).0.unzip().1
    }
}
