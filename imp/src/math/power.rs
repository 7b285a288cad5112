//! Powers and roots.

use super::coefficients::{CBRT, POW_EXP2};
use super::exp::{WideExponent, clamp_exponent, nearest_power, one_plus};
use super::log::{decompose, log2_extended};
use super::value::{Real, two_to};
use crate::VectorOp;

/// `2^(y log2 |x|)`. The exponent's absolute error is the result's relative error, so it is
/// computed as a double word.
pub(super) fn pow<'b, 'a>(x: Real<'b, 'a>, y: Real<'b, 'a>) -> Real<'b, 'a> {
    // Beyond this, every base but 1 overflows or underflows, and that one must not meet infinity.
    let limit = two_to(64);
    let exponent = log2_extended(x.abs()).times(y.clamp(-limit, limit));
    let high = clamp_exponent(exponent.high);
    let low = high.eq(exponent.high).select(exponent.low, 0.0);
    let n = WideExponent::nearest(high, 1.0);
    let magnitude = n.scale(one_plus(high - n.value + low, &POW_EXP2));

    let special = || {
        let is_whole = |value: Real<'b, 'a>| value.trunc().eq(value);
        let signed = (is_whole(y) & !is_whole(y * 0.5)).select(magnitude.or_sign_of(x), magnitude);
        let is_complex = x.lt(0.0) & x.gt(f64::NEG_INFINITY) & !is_whole(y);
        [(y.eq(0.0) | x.eq(1.0)).select(1.0, is_complex.select(f64::NAN, signed))]
    };
    let [result] = (!(x.gt(0.0) & magnitude.ge(0.0))).rarely(special, [magnitude]);
    result
}

/// With `|x| = 2^(3 n + k) (1 + f)` and `|k| <= 1`, guesses the root of `2^k (1 + f)`, and triples
/// the correct digits by a step of Halley's method.
pub(super) fn cbrt<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    const CBRT_2: f64 = 1.259_921_049_894_873_2;
    let [e, f] = decompose(x.abs());
    let (n, power) = nearest_power(e, 1.0 / 3.0, 0);
    let k = n.mul_add(-3.0, e);
    // The parabola that is `base^k` at all three values of `k`.
    let raise =
        |base: f64| k.mul_add((base + 1.0 / base) / 2.0 - 1.0, (base - 1.0 / base) / 2.0).mul_add(k, 1.0);
    let cube = (f + 1.0) * raise(2.0);
    let guess = f.polynomial(&CBRT) * raise(CBRT_2);
    let excess = (guess * guess).mul_add(guess, -cube);
    let root = guess.mul_add(excess / excess.mul_add(-2.0, cube * -3.0), guess);
    e.abs().lt(f64::INFINITY).select((root * power).or_sign_of(x), x)
}

/// Scales both sides by the power of two that brings the longer near 1.
pub(super) fn hypot<'b, 'a>(x: Real<'b, 'a>, y: Real<'b, 'a>) -> Real<'b, 'a> {
    let (x, y, least) = (x.abs(), y.abs(), x.cx.min_normal());
    let unit = x.at_least(y).clamp(least, 1.0 / least).binade();
    let inverse = unit.invert_power_of_two();
    let (a, b) = (x * inverse, y * inverse);
    let length = a.mul_add(a, b * b).sqrt() * unit;
    (x.eq(f64::INFINITY) | y.eq(f64::INFINITY)).select(f64::INFINITY, length)
}

pub(super) fn recip_fast<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    if !x.cx.has_estimates() {
        return 1.0 / x;
    }
    let guess = x.estimate(VectorOp::RecipEstimate);
    refine(guess, (-x).mul_add(guess, 2.0))
}

pub(super) fn rsqrt_fast<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    if !x.cx.has_estimates() {
        return 1.0 / x.sqrt();
    }
    let guess = x.estimate(VectorOp::RsqrtEstimate);
    refine(guess, (x * guess).mul_add(guess * -0.5, 1.5))
}

/// Applies the factor of a Newton step, which is near 1. For a guess of zero or infinity it may be
/// NaN or negative, and then the guess stands.
fn refine<'b, 'a>(guess: Real<'b, 'a>, factor: Real<'b, 'a>) -> Real<'b, 'a> {
    guess * factor.gt(0.5).select(factor, 0.5)
}
