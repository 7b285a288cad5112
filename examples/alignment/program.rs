//! Local alignment by Smith and Waterman's method, with Gotoh's costs for gaps.

use kenaz::prelude::*;

const MATCH: i16 = 2;
const MISMATCH: i16 = -3;
/// What the first letter of a gap costs, and what each further one does.
const OPEN: i16 = 5;
const EXTEND: i16 = 2;

/// For each read, the score of the best alignment of a part of it with a part of `gene`.
pub(crate) fn align(reads: Arr2<u8>, gene: Arr1<u8>) -> Arr1<i16> {
    let longest = i64::from(i16::MAX / MATCH);
    assert(gene.len().le(longest), "the score of {} letters may overflow", gene.len());
    reads.map(|read| {
        // A cell of the table has the best score that ends there, and the best that ends in a gap from above.
        let top_row = replicate(gene.len(), (0i16, 0i16));
        let (best, _) = read.fold_in_order((0i16, top_row), |(best, row), letter| {
            let ((best, ..), row) = row.zip(gene).scan_in_order(
                (best, 0i16, 0i16, 0i16),
                |(best, diagonal, left, gap_left), ((above, gap_above), other)| {
                    let gap_left = (left - OPEN).max(gap_left - EXTEND);
                    let gap_above = (above - OPEN).max(gap_above - EXTEND);
                    let paired = diagonal + select(letter.eq(other), MATCH, MISMATCH);
                    let score = paired.max(0).max(gap_above).max(gap_left);
                    ((best.max(score), above, score, gap_left), (score, gap_above))
                },
            );
            (best, row)
        });
        best
    })
}
