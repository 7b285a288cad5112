//! Logarithms. Each writes its argument as `2^e (1 + f)`, with `1 + f` near 1.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E};

use super::coefficients::{ATANH, LN, LN_FAST, LOG10_2, POW_ATANH, POW_SCALE};
use super::double_word::DoubleWord;
use super::value::{Real, Table, two_to};

pub(super) fn ln<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let [e, f] = decompose(x);
    e.mul_add(LN_2, ln_near_one(f))
}

pub(super) fn ln_fast<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let [e, f] = decompose_normal(x);
    e.mul_add(LN_2, series(f, &LN_FAST))
}

pub(super) fn log2<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let [e, f] = decompose(x);
    ln_near_one(f).mul_add(LOG2_E, e)
}

pub(super) fn log10<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let [e, f] = decompose(x);
    let parts = x.cx.table(&LOG10_2);
    assert!(parts[1] > 0.0, "an infinite `e` gives infinities of one sign");
    e.mul_add(parts[0], ln_near_one(f).mul_add(LOG10_E, e * parts[1]))
}

/// `ln(1 + x)`, corrected to first order for what rounding the sum lost.
pub(super) fn ln_1p<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let sum = x + 1.0;
    let correction = (x - (sum - 1.0)) / sum;
    // Where the logarithm is infinite the correction is NaN, and any finite number will do.
    (ln(sum) + correction.lt(1.0).select(correction, 1.0)).or_sign_of(x)
}

/// `log2 x` with about 10 more bits than a float has. Where it is not finite, `low` is NaN.
///
/// With `s = f / (2 + f)`, `ln(1 + f) = 2 atanh s = 2/3 s (3 + s^2 + ...)`. The terms shown are
/// exact, and the rest are too small for their rounding to matter.
pub(super) fn log2_extended<'b, 'a>(x: Real<'b, 'a>) -> DoubleWord<'b, 'a> {
    let [e, f] = decompose(x);
    let inverse = 1.0 / (f + 2.0);
    let s = f * inverse;
    let product = DoubleWord::product(s, f);
    let s_error = (s.mul_add(-2.0, f) - product.high - product.low) * inverse;

    let DoubleWord { high: z, low: z_error } = DoubleWord::product(s, s);
    let tail = (z * z).mul_add(z.polynomial(&POW_ATANH), z_error);
    let high = z + tail + 3.0;
    let factor = DoubleWord { high, low: 3.0 - high + z + tail };
    let slope = z.mul_add(z, z).mul_add(3.0, 3.0);
    let fraction = factor.times(s).plus_small(s_error * slope).times_constant(&POW_SCALE);
    DoubleWord::sum(e, fraction.high).plus_small(fraction.low)
}

/// The `[e, f]` with `x = 2^e (1 + f)` and `1 + f` within a factor `sqrt 2` of 1. Where `x` is not
/// positive and finite, `e` is its logarithm (an infinity or NaN) and `f` is finite.
pub(super) fn decompose<'b, 'a>(x: Real<'b, 'a>) -> [Real<'b, 'a>; 2] {
    let cx = x.cx;
    let unusual = || {
        let [e, f] = decompose_normal(x * cx.subnormal_lift());
        let extreme = x.eq(0.0).select(f64::NEG_INFINITY, x.gt(0.0).select(x, f64::NAN));
        let is_subnormal = x.gt(0.0) & x.lt(1.0);
        [is_subnormal.select(e - cx.fraction_bits() as f64, extreme), f]
    };
    let least = cx.bits_of(cx.min_normal());
    (x.bits() - least).ge(cx.bits_of(f64::INFINITY) - least).rarely(unusual, decompose_normal(x))
}

/// [`decompose`] for a positive normal `x`. For any other, both results are finite.
fn decompose_normal<'b, 'a>(x: Real<'b, 'a>) -> [Real<'b, 'a>; 2] {
    let cx = x.cx;
    let start = cx.bits_of(FRAC_1_SQRT_2);
    let offset = x.bits() - start;
    let e = if cx.is_single() {
        offset.signed_to_real(cx.fraction_bits())
    } else {
        // Few machines can shift or convert signed 64-bit lanes, so this goes by a float's low bits.
        let unit = two_to(cx.fraction_bits());
        (offset >> cx.fraction_bits() ^ cx.bits_of(unit + 2048.0)).as_real() - (unit + 2048.0)
    };
    [e, ((offset & cx.fraction_mask()) + start).as_real() - 1.0]
}

/// `ln(1 + f)`. For `f64` a division repays itself, since the series of `atanh` is far shorter.
fn ln_near_one<'b, 'a>(f: Real<'b, 'a>) -> Real<'b, 'a> {
    if f.cx.is_single() {
        return series(f, &LN);
    }
    // `2 s = f - s f`, which keeps the rounding of `s` out of the leading term.
    let s = f / (f + 2.0);
    let square = s * s;
    s.mul_add(square.mul_add(square.polynomial(&ATANH), -f), f)
}

/// `f + f^2 P(f)`.
fn series<'b, 'a>(f: Real<'b, 'a>, table: &Table) -> Real<'b, 'a> {
    (f * f).mul_add(f.polynomial(table), f)
}
