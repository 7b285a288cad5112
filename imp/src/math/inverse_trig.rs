//! The inverse trigonometric functions.

use std::f64::consts::{FRAC_PI_2, PI};

use super::coefficients::{ASIN, ATAN};
use super::value::{Real, Test};

pub(super) fn asin<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let (is_steep, angle) = folded_asin(x);
    is_steep.select(angle.mul_add(-2.0, FRAC_PI_2), angle).or_sign_of(x)
}

pub(super) fn acos<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let (is_steep, angle) = folded_asin(x);
    let signed = angle.or_sign_of(x);
    is_steep.select(signed.mul_add(2.0, x.lt(0.0).select(PI, 0.0)), FRAC_PI_2 - signed)
}

/// Whether `|x| > 1/2`. If so, it comes with `acos |x| / 2 = asin sqrt((1 - |x|) / 2)`, and
/// otherwise with `asin |x|`.
fn folded_asin<'b, 'a>(x: Real<'b, 'a>) -> (Test<'b, 'a>, Real<'b, 'a>) {
    let x = x.abs();
    let is_steep = x.gt(0.5);
    let square = is_steep.select(x.mul_add(-0.5, 0.5), x * x);
    let sine = is_steep.select(square.sqrt(), x);
    (is_steep, (sine * square).mul_add(square.polynomial(&ASIN), sine))
}

pub(super) fn atan<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let slope = x.abs();
    let is_steep = slope.gt(1.0);
    unfolded_atan(is_steep, is_steep.select(1.0 / slope, slope)).or_sign_of(x)
}

pub(super) fn atan2<'b, 'a>(y: Real<'b, 'a>, x: Real<'b, 'a>) -> Real<'b, 'a> {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.gt(run);
    let ratio = is_steep.select(run, rise) / is_steep.select(rise, run);
    // Two zeros lie on the axis, and two infinities on the diagonal.
    let ratio = rise.eq(run).select(run.eq(0.0).select(0.0, 1.0), ratio);
    let angle = unfolded_atan(is_steep, ratio);
    x.bits().has(x.cx.sign_mask()).select(PI - angle, angle).or_sign_of(y)
}

/// `atan ratio`, or `atan(1 / ratio)` where `is_steep`, for a ratio from 0 to 1.
fn unfolded_atan<'b, 'a>(is_steep: Test<'b, 'a>, ratio: Real<'b, 'a>) -> Real<'b, 'a> {
    let angle = ratio.odd_series(&ATAN);
    is_steep.select(FRAC_PI_2 - angle, angle)
}
