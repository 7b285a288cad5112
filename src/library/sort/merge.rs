//! A stable merge sort, from runs of one element up.
//!
//! A pass cuts its output into pieces, however long the runs are. Each piece finds where it starts in its
//! two runs by bisection, and merges on from there. This is the scheme of Odeh et al., "Merge Path" (2012).
//! Every loop is counted and every read is kept in range, whatever the comparison answers.

use super::search::bisect;
use crate::prelude::*;

/// The elements that are merged after each bisection. A power of two.
const PIECE: i64 = 64;

#[track_caller]
pub(super) fn sort<E: Value>(elements: Arr<E>, less: impl Fn(E, E) -> Val<bool>) -> Arr<E> {
    let len = elements.len();
    let passes = 64 - (len - 1).max(0).leading_zeros();
    let pieces = len.div_ceil(PIECE);
    let padded = generate(pieces * PIECE, |i| elements.at(i.min(len - 1)));
    let sorted = for_loop(passes, padded, |pass, elements| {
        let runs = Runs { elements, len, width: 1 << pass };
        generate(pieces, |piece| runs.merged_from(piece * PIECE, &less)).flatten()
    });
    sorted.slice(0, len)
}

/// The first `len` elements, sorted in runs of `width`, which is a power of two.
#[derive(Clone, Copy)]
struct Runs<E> {
    elements: Arr<E>,
    len: Val<i64>,
    width: Val<i64>,
}

impl<E: Value> Runs<E> {
    /// The piece of the output that starts at `first`.
    fn merged_from(self, first: Val<i64>, less: impl Fn(E, E) -> Val<bool>) -> Arr<E> {
        let is_less = |a, b| less(self.at(a), self.at(b));
        // The next elements of the two runs are at `left`, and at `middle + output - left`.
        let [start, middle, end] = self.pair_around(first);
        let (least, most) = (start.max(first - (end - middle)), middle.min(first));
        let left = least + bisect(most - least, |k| !is_less(middle + first - (least + k) - 1, least + k));

        let (_, sources) = for_loop(PIECE, (left, Arr1::unspecified([PIECE])), |k, (left, sources)| {
            let output = first + k;
            let [start, middle, end] = self.pair_around(output);
            let left = select(output.eq(start), start, left);
            let right = middle + output - left;
            let takes_right = left.ge(middle) | (right.lt(end) & is_less(right, left));
            (left + (!takes_right).cast::<i64>(), sources.update(k, select(takes_right, right, left)))
        });
        sources.map(|source| self.at(source))
    }

    /// The bounds of the two runs that are merged into a place of the output.
    fn pair_around(self, output: Val<i64>) -> [Val<i64>; 3] {
        let start = output & -(2 * self.width);
        [start, (start + self.width).min(self.len), (start + 2 * self.width).min(self.len)]
    }

    fn at(self, index: Val<i64>) -> E {
        self.elements.at(index.min(self.len - 1))
    }
}
