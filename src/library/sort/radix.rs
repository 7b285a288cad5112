//! A stable radix sort, from the least significant digit up.
//!
//! A pass cuts the array into blocks. Each block counts its digits, and notes the *rank* of each element:
//! how many before it in the block have its digit. Scans of the counts give where the elements of each
//! digit and block start, and one scatter moves them all.

use super::key::{Ordered, precedes, word};
use crate::prelude::*;

/// Up to this length, comparing every pair costs less than clearing and scanning the counts.
const SHORT: i64 = 128;
/// From this length on, digits have 11 bits in place of 8, so that a word takes three passes.
const LONG: i64 = 1 << 18;
/// A block has `2^BLOCK_BITS` elements for each value of a digit. Longer ones would leave less to scan,
/// and too few blocks for a GPU.
const BLOCK_BITS: i64 = 2;

/// The elements, which are scalars or tuples of them, in the order of their keys.
#[track_caller]
pub(super) fn sort<E: Value, K: Ordered>(elements: Arr<E>, key: impl Fn(E) -> K) -> Arr<E> {
    let len = elements.len();
    assert(len.le(i64::from(u32::MAX)), "{} elements are too many for a radix sort", len);
    cond(len.le(SHORT), || by_pairs(elements, &key), || by_digits(elements, &key))
}

fn by_pairs<E: Value, K: Ordered>(elements: Arr<E>, key: impl Fn(E) -> K) -> Arr<E> {
    let places = elements.enumerate().map(|(i, own)| {
        for_loop(elements.len(), 0, |j, place| {
            let is_earlier = j.cast::<i32>().lt(i.cast::<i32>());
            place + precedes(key(elements.at(j)), key(own), is_earlier).cast::<i32>()
        })
    });
    Arr::unspecified([elements.len()]).scatter_distinct(places, elements)
}

fn by_digits<E: Value, K: Ordered>(elements: Arr<E>, key: impl Fn(E) -> K) -> Arr<E> {
    let digit_bits = select(elements.len().lt(LONG), 8i64, 11);
    for_loop(K::WORDS, elements, |place, elements| {
        let word = |element| word(key(element), place);
        // Only the distance from the least word is sorted, so a narrow range takes fewer passes.
        let words = elements.map(word);
        let least = words.reduce_commutative(u32::MAX, Val::min);
        let range = words.reduce_commutative(0, Val::max) - least;
        let passes = (32 - range.leading_zeros()).cast::<i64>().div_ceil(digit_bits);
        for_loop(passes, elements, |pass, elements| {
            let shift = (pass * digit_bits).cast::<u32>();
            by_low_bits(elements, digit_bits, |element| (word(element) - least) >> shift)
        })
    })
}

fn by_low_bits<E: Value>(elements: Arr<E>, digit_bits: Val<i64>, bits: impl Fn(E) -> Val<u32>) -> Arr<E> {
    let (len, block_bits) = (elements.len(), digit_bits + BLOCK_BITS);
    let (radix, block_len) = (1 << digit_bits, 1 << block_bits);
    let digit = |element| bits(element) & (radix - 1).cast::<u32>();
    let zeros = replicate(radix, 0u32);

    let (counts, ranks) = generate(len.div_ceil(block_len), |block| {
        let start = block * block_len;
        let blank = (zeros, Arr1::<u16>::unspecified([block_len]));
        for_loop(block_len.min(len - start), blank, |i, (counts, ranks)| {
            let digit = digit(elements.at(start + i));
            let rank = counts.at(digit);
            (counts.update(digit, rank + 1), ranks.update(i, rank.cast::<u16>()))
        })
    })
    .unzip();

    let (in_earlier_blocks, totals) = counts.scan_with_total(zeros, |a, b| a + b);
    let of_lower_digits = totals.scan_exclusive(0, |a, b| a + b);
    let (in_earlier_blocks, ranks) = (in_earlier_blocks.flatten(), ranks.flatten());
    let places = elements.enumerate().map(|(i, element)| {
        let (block, digit) = (i.cast::<u32>() >> block_bits.cast::<u32>(), digit(element));
        let start =
            of_lower_digits.at(digit) + in_earlier_blocks.at((block << digit_bits.cast::<u32>()) + digit);
        start + ranks.at(i).cast::<u32>()
    });
    Arr::unspecified([len]).scatter_distinct(places, elements)
}
