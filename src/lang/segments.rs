//! Irregular data kept flat: folds and scans of segments, and `expand`.
//!
//! Folds are an operation of the IR. A scan is an ordinary one over pairs of an element and a flag
//! that marks the start of a segment, so it is balanced by elements however uneven the segments are.

use std::fmt;

use kenaz_ir::Direction::{self, FromLeft, FromRight};
use kenaz_ir::Inclusion::{self, Exclusive, Inclusive};
use kenaz_ir::{self as ir, Fault, Op};

use super::fold::{Extreme, Order, monoid, on_optionals};
use super::{
    Arr, Arr1, Idx, Int, IntoValue, Lift, NOWHERE, Num, Operation, Val, Value, cond, emit, example, generate,
    iota, replicate, select, size, val,
};

/// An array divided into consecutive segments, any of which may be empty. `I` is the type of the
/// offsets. [`Arr::segments`] and [`Arr::segments_of_lengths`] make one.
///
/// A fold gives one element for each segment. A scan gives one for each element of the array, and
/// takes those before the first offset, and those from the last offset on, as two more segments.
#[must_use]
pub struct Segments<E, I = i64> {
    elements: Arr<E>,
    offsets: Arr1<I>,
}

impl<E: Value> Arr<E> {
    /// Divides the array so that segment `s` is `offsets[s]..offsets[s + 1]`. A fold or scan of the
    /// segments fails if there is no offset, if they fall, or if one lies outside `0..=len`.
    #[doc = example!(|xs: Arr1<i32>, offsets: Arr1<u32>| xs.segments(offsets).sum();
        &[1, 2, 3], &[0, 2, 2, 3] => array![3, 0, 3])]
    pub fn segments<I: Int>(self, offsets: Arr1<I>) -> Segments<E, I> {
        Segments { elements: self, offsets }
    }

    /// Divides the array into segments of the given lengths. The call fails if one is negative, or if
    /// their sum is not the array's length.
    #[doc = example!(|xs: Arr1<i32>, lengths: Arr1<u8>| xs.segments_of_lengths(lengths).sum();
        &[1, 2, 3], &[2, 0, 1] => array![3, 0, 3])]
    #[track_caller]
    pub fn segments_of_lengths(self, lengths: Arr1<impl Int>) -> Segments<E> {
        let _op = Operation::begin();
        let offsets = offsets_of(lengths.map(size::checked));
        size::require_equal(&[offsets.at(lengths.len())], &[self.len()]);
        self.segments(offsets)
    }

    /// Short for [`segments`](Self::segments) and then [`reduce`](Segments::reduce).
    #[doc = example!(|xs: Arr1<i32>, offsets: Arr1<i64>| xs.reduce_segments(offsets, 1, |a, b| a * b);
        &[2, 3, 4], &[0, 2, 3] => array![6, 4])]
    #[track_caller]
    pub fn reduce_segments(
        self,
        offsets: Arr1<impl Int>,
        neutral: impl Lift<E>,
        op: impl Fn(E, E) -> E,
    ) -> Self {
        self.segments(offsets).reduce(neutral, op)
    }

    /// For each element `x` in order, the values `output(x, k)` for `k` from 0 below `count(x)`. The
    /// work is balanced by outputs. The call fails if a count is negative.
    #[doc = example!(|xs: Arr1<i64>| xs.expand(|x| x, |x, k| 10 * x + k); &[2, 0, 3] => array![20, 21, 30, 31, 32])]
    #[track_caller]
    pub fn expand<I: Idx, R: IntoValue>(
        self,
        count: impl Fn(E) -> I,
        output: impl Fn(E, Val<i64>) -> R,
    ) -> Arr<R::Value> {
        let _op = Operation::begin();
        let offsets = offsets_of(self.map(|x| size::checked(count(x))));
        // An element without outputs shares its offset with the next one, so it must not write.
        let starts = generate(self.len(), |s| {
            let start = offsets.at(s);
            select(start.lt(offsets.at(s + 1)), start, NOWHERE)
        });
        let marks = replicate(offsets.at(self.len()), 0i64).scatter_distinct(starts, iota(self.len()));
        let owners = marks.scan(0, Val::max);
        owners.enumerate().map(|(i, owner)| output(self.at(owner), i - offsets.at(owner)))
    }
}

/// The running sums of lengths that are not negative, from 0 to their total.
fn offsets_of(lengths: Arr1<i64>) -> Arr1<i64> {
    let ends = lengths.scan(0, |a, b| a + b);
    generate(size::sum(lengths.len(), val(1)), |s| {
        let end_of = |segment| {
            // The first sum that overflows wraps to a negative value.
            let (end, len) = (ends.at(segment), lengths.at(segment));
            emit::check(end.ge(0) | (end - len).lt(0), Fault::SizeOverflow, (end - len, len));
            end
        };
        cond(s.gt(0), || end_of(s - 1), || 0)
    })
}

impl<E: Value, I: Int> Segments<E, I> {
    /// [`Arr::reduce`] of each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).reduce(-1, |a, b| a.max(b));
        &[2, 7, 4], &[0, 2, 2, 3] => array![7, -1, 4])]
    #[track_caller]
    pub fn reduce(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.fold(neutral, Order::Fixed, op)
    }

    /// [`Arr::reduce_commutative`] of each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).reduce_commutative(0, |a, b| a ^ b);
        &[2, 7, 4], &[0, 2, 3] => array![5, 4])]
    #[track_caller]
    pub fn reduce_commutative(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.fold(neutral, Order::Any, op)
    }

    /// [`Arr::reduce1`] of each segment. The call fails if one is empty.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).reduce1(|first, _| first);
        &[2, 7, 4], &[0, 2, 3] => array![2, 4])]
    #[track_caller]
    pub fn reduce1(self, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.fold1(Order::Fixed, op)
    }

    /// [`Arr::reduce1_commutative`] of each segment. The call fails if one is empty.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).reduce1_commutative(|a, b| a.max(b));
        &[2, 7, 4], &[0, 2, 3] => array![7, 4])]
    #[track_caller]
    pub fn reduce1_commutative(self, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.fold1(Order::Any, op)
    }

    /// [`Arr::scan`] within each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).scan(0, |a, b| a + b);
        &[1, 2, 3, 4], &[0, 2, 4] => array![1, 3, 3, 7])]
    #[track_caller]
    pub fn scan(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.scan_as(FromLeft, Inclusive, neutral, op)
    }

    /// [`Arr::scan_exclusive`] within each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).scan_exclusive(0, |a, b| a + b);
        &[1, 2, 3, 4], &[0, 2, 4] => array![0, 1, 0, 3])]
    #[track_caller]
    pub fn scan_exclusive(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.scan_as(FromLeft, Exclusive, neutral, op)
    }

    /// [`scan_exclusive`](Self::scan_exclusive), and the fold of each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).scan_with_total(0, |a, b| a + b).1;
        &[1, 2, 3, 4], &[0, 2, 4] => array![3, 7])]
    #[track_caller]
    pub fn scan_with_total(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> (Arr<E>, Arr<E>) {
        let _op = Operation::begin();
        let neutral = neutral.lift();
        (self.scan_exclusive(neutral, &op), self.reduce(neutral, op))
    }

    /// [`Arr::scan1`] within each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).scan1(|first, _| first);
        &[1, 2, 3, 4], &[0, 2, 4] => array![1, 1, 3, 3])]
    #[track_caller]
    pub fn scan1(self, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.scan1_as(FromLeft, op)
    }

    /// [`Arr::scan_right`] within each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).scan_right(0, |a, b| a + b);
        &[1, 2, 3, 4], &[0, 2, 4] => array![3, 2, 7, 4])]
    #[track_caller]
    pub fn scan_right(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.scan_as(FromRight, Inclusive, neutral, op)
    }

    /// [`Arr::scan_right_exclusive`] within each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).scan_right_exclusive(0, |a, b| a + b);
        &[1, 2, 3, 4], &[0, 2, 4] => array![2, 0, 4, 0])]
    #[track_caller]
    pub fn scan_right_exclusive(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.scan_as(FromRight, Exclusive, neutral, op)
    }

    /// [`scan_right_exclusive`](Self::scan_right_exclusive), and the fold of each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).scan_right_with_total(0, |a, b| a + b).0;
        &[1, 2, 3, 4], &[0, 2, 4] => array![2, 0, 4, 0])]
    #[track_caller]
    pub fn scan_right_with_total(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> (Arr<E>, Arr<E>) {
        let _op = Operation::begin();
        let neutral = neutral.lift();
        (self.scan_right_exclusive(neutral, &op), self.reduce(neutral, op))
    }

    /// [`Arr::scan1_right`] within each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).scan1_right(|_, last| last);
        &[1, 2, 3, 4], &[0, 2, 4] => array![2, 2, 4, 4])]
    #[track_caller]
    pub fn scan1_right(self, op: impl Fn(E, E) -> E) -> Arr<E> {
        self.scan1_as(FromRight, op)
    }

    #[track_caller]
    fn fold(self, neutral: impl Lift<E>, order: Order, op: impl Fn(E, E) -> E) -> Arr<E> {
        let _op = Operation::begin();
        if I::PRIM == ir::Prim::U64 {
            // The IR reads offsets as `i64`, and would report one of these as negative.
            let greatest = self.offsets.reduce_commutative(I::ZERO, Val::max);
            emit::check(
                greatest.cast::<i64>().ge(0),
                Fault::OffsetOutOfRange,
                (greatest, self.elements.len()),
            );
        }
        Arr::new(emit::push(Op::ReduceSegments {
            inputs: self.elements.columns(),
            offsets: self.offsets.columns()[0],
            count: (self.offsets.len() - 1).atom(),
            monoid: monoid(neutral.lift(), order, op),
        }))
    }

    #[track_caller]
    fn fold1(self, order: Order, op: impl Fn(E, E) -> E) -> Arr<E> {
        let _op = Operation::begin();
        let (elements, none) = self.elements.optionals();
        elements.segments(self.offsets).fold(none, order, on_optionals(op)).map(|(is_there, total)| {
            emit::check(is_there, Fault::EmptyFold, ());
            total
        })
    }

    #[track_caller]
    fn scan_as(
        self,
        direction: Direction,
        inclusion: Inclusion,
        neutral: impl Lift<E>,
        op: impl Fn(E, E) -> E,
    ) -> Arr<E> {
        let _op = Operation::begin();
        let (neutral, restarts) = (neutral.lift(), self.restarts(direction));
        // `op` never sees elements of two segments together, on which it might fail.
        let flagged = |(a_restarts, a): (Val<bool>, E), (b_restarts, b): (Val<bool>, E)| {
            let combined = match direction {
                FromLeft => op(select(b_restarts, neutral, a), b),
                FromRight => op(a, select(a_restarts, neutral, b)),
            };
            (a_restarts | b_restarts, combined)
        };
        let (scanned, _) =
            restarts.zip(self.elements).scan_as(direction, inclusion, (false, neutral), flagged);
        let (_, folds) = scanned.unzip();
        match inclusion {
            Inclusive => folds,
            Exclusive => restarts.zip(folds).map(|(restarts, fold)| select(restarts, neutral, fold)),
        }
    }

    #[track_caller]
    fn scan1_as(self, direction: Direction, op: impl Fn(E, E) -> E) -> Arr<E> {
        let _op = Operation::begin();
        let (elements, none) = self.elements.optionals();
        elements.segments(self.offsets).scan_as(direction, Inclusive, none, on_optionals(op)).unzip().1
    }

    /// For each element, whether a scan meets it first in its segment. Empty segments make the scatter's
    /// indices collide, but all write the same value.
    fn restarts(self, direction: Direction) -> Arr1<bool> {
        let len = self.elements.len();
        let _segment_count = size::checked(self.offsets.len() - 1);
        let places = generate(self.offsets.len(), |s| {
            let [previous, offset] = [(s - 1).max(0), s].map(|s| self.offsets.at(s).cast::<i64>());
            let in_range = offset.ge(0) & offset.le(len);
            if I::PRIM == ir::Prim::U64 {
                emit::check(in_range, Fault::OffsetOutOfRange, (offset.cast::<u64>(), len));
            } else {
                emit::check(in_range, Fault::OffsetOutOfRange, (offset, len));
            }
            emit::check(previous.le(offset), Fault::OffsetsFall, (previous, offset));
            if direction == FromLeft { offset } else { offset - 1 }
        });
        replicate(len, false).scatter(places, places.map(|_| true))
    }
}

impl<T: Num, I: Int> Segments<Val<T>, I> {
    /// [`Arr::sum`] of each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).sum();
        &[2, 7, 4], &[0, 2, 2, 3] => array![9, 0, 4])]
    #[track_caller]
    pub fn sum(self) -> Arr1<T> {
        self.reduce_commutative(T::ZERO, |a, b| a + b)
    }

    /// [`Arr::product`] of each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).product();
        &[2, 7, 4], &[0, 2, 2, 3] => array![14, 1, 4])]
    #[track_caller]
    pub fn product(self) -> Arr1<T> {
        self.reduce_commutative(T::ONE, |a, b| a * b)
    }

    /// [`Arr::minimum`] of each segment. The call fails if one is empty.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).minimum();
        &[2, 7, 4, 1], &[0, 2, 4] => array![2, 1])]
    #[track_caller]
    pub fn minimum(self) -> Arr1<T> {
        self.extreme(Extreme::Least)
    }

    /// [`Arr::maximum`] of each segment. The call fails if one is empty.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).maximum();
        &[2, 7, 4, 1], &[0, 2, 4] => array![7, 4])]
    #[track_caller]
    pub fn maximum(self) -> Arr1<T> {
        self.extreme(Extreme::Greatest)
    }

    /// [`Arr::argmin`] of each segment. An index counts from the start of its segment. The call
    /// fails if one is empty.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).argmin();
        &[2, 7, 4, 1], &[0, 2, 4] => array![0, 1])]
    #[track_caller]
    pub fn argmin(self) -> Arr1<i64> {
        self.index_of(Extreme::Least)
    }

    /// [`Arr::argmax`] of each segment. An index counts from the start of its segment. The call
    /// fails if one is empty.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.segments(at).argmax();
        &[2, 7, 4, 1], &[0, 2, 4] => array![1, 0])]
    #[track_caller]
    pub fn argmax(self) -> Arr1<i64> {
        self.index_of(Extreme::Greatest)
    }

    #[track_caller]
    fn extreme(self, extreme: Extreme) -> Arr1<T> {
        let _op = Operation::begin();
        let folds = self.reduce_commutative(extreme.neutral::<T>(), |a, b| extreme.of(a, b));
        folds.enumerate().map(|(s, fold)| {
            let _start = self.start_of_occupied(s);
            fold
        })
    }

    #[track_caller]
    fn index_of(self, extreme: Extreme) -> Arr1<i64> {
        let _op = Operation::begin();
        let candidates = self.elements.enumerate().segments(self.offsets);
        let best = candidates.reduce_commutative(extreme.no_candidate::<T>(), |a, b| extreme.better(a, b));
        best.enumerate().map(|(s, (index, best))| select(best.eq(best), index - self.start_of_occupied(s), 0))
    }

    /// The offset of a segment. It fails if the segment is empty.
    fn start_of_occupied(self, segment: Val<i64>) -> Val<i64> {
        let start = self.offsets.at(segment);
        emit::check(start.ne(self.offsets.at(segment + 1)), Fault::EmptyFold, ());
        start.cast()
    }
}

impl<I: Int> Segments<Val<bool>, I> {
    /// [`Arr::all`] of each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.gt(3).segments(at).all();
        &[2, 7, 4], &[0, 2, 2, 3] => array![false, true, true])]
    #[track_caller]
    pub fn all(self) -> Arr1<bool> {
        self.reduce_commutative(true, |a, b| a & b)
    }

    /// [`Arr::any`] of each segment.
    #[doc = example!(|xs: Arr1<i32>, at: Arr1<i64>| xs.gt(3).segments(at).any();
        &[2, 7, 4], &[0, 2, 2, 3] => array![true, false, true])]
    #[track_caller]
    pub fn any(self) -> Arr1<bool> {
        self.reduce_commutative(false, |a, b| a | b)
    }
}

impl<E, I> Clone for Segments<E, I> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E, I> Copy for Segments<E, I> {}

impl<E, I> fmt::Debug for Segments<E, I> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Segments").field("elements", &self.elements).field("offsets", &self.offsets).finish()
    }
}
