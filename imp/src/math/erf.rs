//! The error function.

use super::coefficients::{ERF_FAR, ERF_NEAR, ERF_RATIO_D, ERF_RATIO_P, EXP2};
use super::exp::{nearest_power, one_plus};
use super::value::Real;

pub(super) fn erf<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let magnitude = if x.cx.is_single() { by_ratio(x.abs()) } else { by_pieces(x.abs()) };
    magnitude.or_sign_of(x)
}

/// One rational function, written as `N / (N + D)`. The rounding errors of `N` then cancel as the
/// result nears 1, where those of a plain quotient of polynomials add up to several ULP.
fn by_ratio<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let x = x.at_most(4.0);
    let numerator = (x * x).mul_add(x.polynomial(&ERF_RATIO_P), x);
    numerator / (numerator + x.polynomial(&ERF_RATIO_D))
}

/// A series below 1, and above it a fit to the logarithm of `1 - erf x`.
fn by_pieces<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let x = x.at_most(6.0);
    let near = x.mul_add((x * x).polynomial(&ERF_NEAR), x);
    let logarithm = (x - 1.0).polynomial(&ERF_FAR);
    let (n, power) = nearest_power(logarithm, 1.0, 0);
    x.lt(1.0).select(near, one_plus(logarithm - n, &EXP2).mul_add(-power, 1.0))
}
