use std::array::from_fn;
use std::mem::swap;

use rayon::prelude::*;

use crate::array::Array;
use crate::job::{Job, Result};

const MATCH: i16 = 2;
const MISMATCH: i16 = -3;
const OPEN: i16 = 5;
const EXTEND: i16 = 2;
/// Diagonals are padded to a multiple of this, so that their loop has no scalar tail.
const LANES: usize = 32;

pub fn run(job: &Job) -> Result {
    let (reads, gene) = (job.array::<u8>("reads")?, job.array::<u8>("gene")?);
    let (mut scores, len) =
        (Array::zeros(&[reads.height()]), reads.width().next_multiple_of(LANES));
    job.time(|| {
        // Padding matches nothing, so it raises no score.
        let padding = || std::iter::repeat_n(-1, len - 1);
        let backwards: Vec<_> =
            padding().chain(gene.iter().rev().map(|&x| x.into())).chain(padding()).collect();
        scores.par_iter_mut().zip(reads.par_chunks(reads.width())).for_each_init(
            || (vec![-2; len], from_fn(|_| vec![0; len + 1])),
            |(letters, rows), (score, read)| {
                letters.iter_mut().zip(read).for_each(|(wide, &letter)| *wide = letter.into());
                *score = align(letters, &backwards[len - read.len()..], rows);
            },
        );
    });
    job.write_array("scores", &scores)
}

/// Goes by antidiagonals, whose cells do not depend on each other, so that the compiler vectorises them.
fn align(read: &[i16], backwards: &[i16], rows: &mut [Vec<i16>; 6]) -> i16 {
    rows.iter_mut().for_each(|row| row.fill(0));
    let ([older, old, new, old_gaps, gaps_above, gaps_left], mut best) = (rows, 0);
    for gene in backwards.windows(read.len()).rev() {
        best = best.max(diagonal(
            read,
            gene,
            [older, old, old_gaps],
            &mut new[1..],
            &mut gaps_above[1..],
            gaps_left,
        ));
        swap(older, old);
        swap(old, new);
        swap(old_gaps, gaps_above);
    }
    best
}

#[inline(never)]
fn diagonal(
    read: &[i16],
    gene: &[i16],
    [older, old, old_gaps]: [&[i16]; 3],
    scores: &mut [i16],
    gaps_above: &mut [i16],
    gaps_left: &mut [i16],
) -> i16 {
    let len = read.len() / LANES * LANES;
    let (gene, older, old_gaps) = (&gene[..len], &older[..len], &old_gaps[..len]);
    let (above, left) = (&old[..len], &old[1..][..len]);
    let (scores, gaps_above, gaps_left) =
        (&mut scores[..len], &mut gaps_above[..len], &mut gaps_left[..len]);
    let mut best = 0;
    for i in 0..len {
        gaps_above[i] = (above[i] - OPEN).max(old_gaps[i] - EXTEND);
        gaps_left[i] = (left[i] - OPEN).max(gaps_left[i] - EXTEND);
        let paired = older[i] + if read[i] == gene[i] { MATCH } else { MISMATCH };
        scores[i] = paired.max(0).max(gaps_above[i]).max(gaps_left[i]);
        best = best.max(scores[i]);
    }
    best
}
