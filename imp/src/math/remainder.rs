//! The exact remainder of floats.

use super::double_word::halves;
use super::value::{Real, two_to};

/// Long division. Each round removes as many bits of the quotient as it can multiply back exactly,
/// so one round serves unless the quotient is huge.
pub(super) fn remainder<'b, 'a>(x: Real<'b, 'a>, y: Real<'b, 'a>) -> Real<'b, 'a> {
    let cx = x.cx;
    let digit_bits = if cx.has_fma { cx.fraction_bits() } else { cx.pick(12, 26) };
    let (dividend, divisor) = (x.abs(), y.abs());
    let lift = |value: Real<'b, 'a>, subnormal: f64, normal: f64| -> Real<'b, 'a> {
        value.lt(cx.min_normal()).select(subnormal, normal)
    };
    let normalise = |value| value * lift(value, cx.subnormal_lift(), 1.0);
    let fraction = normalise(divisor).bits() & cx.fraction_mask();

    let round = |rest: Real<'b, 'a>| {
        // The divisor times a power of two, such that the digit has at most `digit_bits` bits.
        let aligned = (normalise(rest).binade().bits() | fraction).as_real();
        let shift = 1.0 / two_to(digit_bits - 1);
        let unit = (aligned * lift(rest, shift / cx.subnormal_lift(), shift)).at_least(divisor);
        let minus_digit = -(rest / unit).trunc();
        let parts = if cx.has_fma { &[unit][..] } else { &halves(unit) };
        let rest = parts.iter().fold(rest, |rest, &part| minus_digit.mul_add(part, rest));
        // The quotient may have rounded up to a whole number.
        rest.lt(0.0).select(rest + unit, rest)
    };
    let is_defined = dividend.lt(f64::INFINITY) & divisor.gt(0.0);
    is_defined.select(dividend, f64::NAN).iterate(|rest| rest.ge(divisor), round).or_sign_of(x)
}
