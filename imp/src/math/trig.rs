//! Sine, cosine and tangent.
//!
//! Each subtracts the nearest of its zeros (for the tangent, zeros and poles) from `|x|`. The
//! difference can be as small as 2^-30 (`f64`: 2^-61) and must still be right to its last place.
//! Moderate arguments subtract `pi / 2` in parts, after Cody and Waite. Huge ones multiply by the
//! bits of `2 / pi` that matter at their exponent, after Payne and Hanek.

use std::f64::consts::FRAC_2_PI;

use super::coefficients::{HALF_PI, HALF_PI_SHORT, SIN, TAN, TWO_OVER_PI_32, TWO_OVER_PI_64};
use super::double_word::DoubleWord;
use super::value::{Real, Word, two_to};

pub(super) fn sin<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    (wave(x.abs(), Grid::Even).bits() ^ x.sign()).as_real()
}

pub(super) fn cos<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    wave(x.abs(), Grid::Odd)
}

pub(super) fn tan<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let angle = x.abs();
    let moderate = || subtract_short_parts(angle, Grid::All);
    let normalised = |(count, rest): Reduced<'b, 'a>| {
        let rest = DoubleWord::sum(rest.high, rest.low);
        [count, rest.high, rest.low]
    };
    let huge = || normalised(reduce_huge(angle, Grid::All));
    let [count, r, low] = angle.gt(short_parts_limit(angle)).rarely(huge, normalised(moderate()));
    let square = r * r;
    let tangent = r + (r * square).mul_add(square.polynomial(&TAN), low.mul_add(square, low));
    (count.bits().has(1).select(-1.0 / tangent, tangent).bits() ^ x.sign()).as_real()
}

/// The function that rises through the first point of `grid`, and is zero at all of them.
fn wave<'b, 'a>(angle: Real<'b, 'a>, grid: Grid) -> Real<'b, 'a> {
    let cx = angle.cx;
    let rounded = |(count, rest): Reduced<'b, 'a>| [count, rest.high + rest.low];
    let (limit, moderate) = if cx.has_fma {
        let (count, steps) = grid.nearest(angle);
        let subtract = |rest, &part: &f64| steps.mul_add(-part * grid.spacing(), rest);
        (cx.pick(1e5, 1e12), [count, cx.table(&HALF_PI).iter().fold(angle, subtract)])
    } else {
        (short_parts_limit(angle), rounded(subtract_short_parts(angle, grid)))
    };
    let [count, r] = angle.gt(limit).rarely(|| rounded(reduce_huge(angle, grid)), moderate);
    // Rounding can carry the series just past 1.
    let sine = r.odd_series(&SIN).clamp(-1.0, 1.0);
    (sine.bits() ^ (count.bits() << (cx.width() - 1))).as_real()
}

/// The multiples of `pi / 2` that an angle is measured from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grid {
    /// 0, 1, 2 and so on.
    All,
    /// 0, 2, 4 and so on.
    Even,
    /// -1, 1, 3 and so on.
    Odd,
}

impl Grid {
    fn spacing(self) -> f64 {
        if self == Self::All { 1.0 } else { 2.0 }
    }

    /// The nearest point: a float whose low bits count from the first, and its distance from zero
    /// in spacings.
    fn nearest<'b, 'a>(self, angle: Real<'b, 'a>) -> (Real<'b, 'a>, Real<'b, 'a>) {
        let (density, rounder) = (FRAC_2_PI / self.spacing(), angle.cx.rounder());
        if self == Self::Odd {
            let count = angle.mul_add(density, 0.5) + rounder;
            (count, count - rounder - 0.5)
        } else {
            let count = angle.mul_add(density, rounder);
            (count, count - rounder)
        }
    }
}

/// A float whose lowest bit is the parity of the nearest point of a grid, and the angle from there.
type Reduced<'b, 'a> = (Real<'b, 'a>, DoubleWord<'b, 'a>);

/// Up to here, the multiple of `pi / 2` has at most 12 (`f64`: 26) bits.
fn short_parts_limit(angle: Real) -> f64 {
    angle.cx.pick(6400.0, 1e8)
}

/// All products but the last are exact, so this needs no fused multiply-add.
fn subtract_short_parts<'b, 'a>(angle: Real<'b, 'a>, grid: Grid) -> Reduced<'b, 'a> {
    let (count, steps) = grid.nearest(angle);
    let part = |index: usize| -angle.cx.table(&HALF_PI_SHORT)[index] * grid.spacing();
    // The first two parts end above the last place of the difference, so it is exact.
    let rest = steps.mul_add(part(1), steps.mul_add(part(0), angle));
    let third = DoubleWord::sum(rest, steps * part(2));
    let fourth = DoubleWord::sum(third.high, steps * part(3));
    (count, fourth.plus_small(steps.mul_add(part(4), third.low)))
}

fn reduce_huge<'b, 'a>(angle: Real<'b, 'a>, grid: Grid) -> Reduced<'b, 'a> {
    let width = angle.cx.width();
    let [high, low] = quarter_turns(angle);
    let high = if grid == Grid::Odd { high + (1 << (width - 2)) } else { high };
    let point = if grid == Grid::All { width - 2 } else { width - 1 };
    let count = (high + (1 << (point - 1))) >> point;
    let high = high - (count << point);

    // The two words are now a signed fraction. Each third of it converts to a float exactly.
    let third = 2 * width / 3;
    let split = 2 * third - width;
    let mask = (1 << third) - 1;
    let convert = |word: Word<'b, 'a>, shift, place: u64| {
        word.signed_to_real(shift) * (1.0 / two_to(2 * width - 2 - place))
    };
    let middle = ((high << (width - third)) | (low >> third)) & mask;
    let upper = DoubleWord::sum(convert(high, split, 2 * third), convert(middle, 0, third));
    let fraction = DoubleWord::sum(upper.high, upper.low + convert(low & mask, 0, 0));
    let nan_if_infinite = angle * 0.0;
    (count.as_real(), fraction.times_constant(&HALF_PI).plus_small(nan_if_infinite))
}

/// `angle / (pi / 2)` modulo 4, as two words with the binary point after the first two bits.
fn quarter_turns<'b, 'a>(angle: Real<'b, 'a>) -> [Word<'b, 'a>; 2] {
    let (cx, width) = (angle.cx, angle.cx.width());
    let significand = (angle.bits() & cx.fraction_mask()) | (1 << cx.fraction_bits());
    // The bits of `2 / pi` before this one contribute whole turns.
    let start = (angle.bits() >> cx.fraction_bits()) - (cx.bias() + cx.fraction_bits() + 2 - width);

    // A barrel shifter brings four words to the front, with no table in memory.
    let table = cx.pick(TWO_OVER_PI_32, TWO_OVER_PI_64);
    let mut words: Vec<_> = table.iter().map(|&word| cx.constant(word)).collect();
    for stage in (0..=(table.len() - 4).ilog2()).rev() {
        let (distance, moves) = (1 << stage, start.has(width << stage));
        let moved = |index: usize| match words.get(index + distance) {
            Some(&later) => moves.select(later, words[index]),
            None => words[index],
        };
        words = (0..distance + 3).map(moved).collect();
    }
    // Shifts count modulo the width, so shifting by all of it takes two steps.
    let rest = start ^ (width - 1);
    let [first, second, third] =
        [0, 1, 2].map(|index| (words[index] << start) | (words[index + 1] >> 1 >> rest));

    let middle = significand * second;
    let low = middle + significand.mul_high(third);
    let carry = low.lt(middle).select(1, 0);
    [significand * first + significand.mul_high(second) + carry, low]
}
