//! Exponentials and hyperbolic functions. Each writes its argument as `n ln 2 + r`, with a whole
//! `n` and a small `r`, approximates a function of `r`, and builds `2^n` from bits.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{self, COSH, EXP, EXP_FAST, EXP_M1, EXP2, SINH, TANH};
use super::value::{Real, Table, Word};

pub(super) fn exp<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let x = x.clamp(x.cx.pick(-105.0, -746.0), x.cx.pick(89.0, 710.0));
    let n = WideExponent::nearest(x, LOG2_E);
    n.scale(one_plus(reduce(x, n.value), &EXP))
}

pub(super) fn exp2<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let x = clamp_exponent(x);
    let n = WideExponent::nearest(x, 1.0);
    n.scale(one_plus(x - n.value, &EXP2))
}

/// The clamp leaves exponent fields from all zeros to all ones, which are 0 and infinity.
pub(super) fn exp_fast<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let cx = x.cx;
    let x = x.clamp(cx.pick(-88.0, -709.0), cx.pick(89.0, 710.0));
    let (n, power) = nearest_power(x, LOG2_E, 0);
    let r = if cx.is_single() && !cx.has_fma { reduce(x, n) } else { n.mul_add(-LN_2, x) };
    one_plus(r, &EXP_FAST) * power
}

/// `exp x - 1 = (2 (exp r - 1) + (2 - 2^(1 - n))) 2^(n - 1)`, whose last factor never overflows.
pub(super) fn exp_m1<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let clamped = x.clamp(-40.0, x.cx.pick(89.0, 710.0));
    let (n, half_power) = nearest_power(clamped, LOG2_E, -1);
    let r = reduce(clamped, n);
    let small = (r * r).mul_add(r.polynomial(&EXP_M1), r);
    (small.mul_add(2.0, 2.0 - half_power.invert_power_of_two()) * half_power).or_sign_of(x)
}

pub(super) fn sinh<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    hyperbolic(x, |sinh, cosh| [sinh, cosh]).or_sign_of(x)
}

pub(super) fn cosh<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    hyperbolic(x, |sinh, cosh| [cosh, sinh])
}

/// The addition formula `f(a + r) = f(a) cosh r + f'(a) sinh r` at `|x|`, with `a = n ln 2`.
/// `choose` picks `f(a)` and `f'(a)` from `sinh a` and `cosh a`, all divided by `2^n`.
fn hyperbolic<'b, 'a>(
    x: Real<'b, 'a>,
    choose: impl FnOnce(Real<'b, 'a>, Real<'b, 'a>) -> [Real<'b, 'a>; 2],
) -> Real<'b, 'a> {
    let x = x.abs().at_most(x.cx.pick(90.0, 711.0));
    let n = WideExponent::nearest(x, LOG2_E);
    let r = reduce(x, n.value);
    let (_, decay) = nearest_power(n.value.at_most(32.0), -2.0, -1);
    let [value, slope] = choose(0.5 - decay, decay + 0.5);
    let square = r * r;
    let bend = value * square * square.polynomial(&COSH);
    n.scale(value + slope.mul_add(r.odd_series(&SINH), bend))
}

/// The addition formula at `x = n ln(2) / 2 + r`, where the first term's `tanh` is
/// `(2^n - 1) / (2^n + 1)`. One part of `ln 2` is enough, since `tanh` flattens as `n` grows.
pub(super) fn tanh<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    let x = x.clamp(-20.0, 20.0);
    let (n, power) = nearest_power(x, 2.0 * LOG2_E, 0);
    let r = n.mul_add(-LN_2 / 2.0, x);
    let small = r * one_plus(r * r, &TANH);
    // Negating `1 - 2^n` keeps the sign of a zero.
    let (below, above) = (-(1.0 - power), power + 1.0);
    small.mul_add(above, below) / small.mul_add(below, above)
}

/// `1 + x P(x)`.
pub(super) fn one_plus<'b, 'a>(x: Real<'b, 'a>, table: &Table) -> Real<'b, 'a> {
    x.polynomial(table).mul_add(x, 1.0)
}

/// Limits `x` to just beyond where `2^x` is zero or infinite.
pub(super) fn clamp_exponent<'b, 'a>(x: Real<'b, 'a>) -> Real<'b, 'a> {
    x.clamp(x.cx.pick(-152.0, -1077.0), x.cx.pick(129.0, 1025.0))
}

/// `x - n ln 2`.
fn reduce<'b, 'a>(x: Real<'b, 'a>, n: Real<'b, 'a>) -> Real<'b, 'a> {
    x.cx.table(&coefficients::LN_2).iter().fold(x, |rest, &part| n.mul_add(-part, rest))
}

/// The whole number `n` nearest to `x * factor`, and a word whose low bits hold `n + offset`.
fn nearest<'b, 'a>(x: Real<'b, 'a>, factor: f64, offset: f64) -> (Real<'b, 'a>, Word<'b, 'a>) {
    let rounder = x.cx.rounder() + offset;
    let sum = if factor == 1.0 { x + rounder } else { x.mul_add(factor, rounder) };
    (sum - rounder, sum.bits())
}

/// The whole number `n` nearest to `x * factor`, and `2^(n + shift)` if that is normal.
pub(super) fn nearest_power<'b, 'a>(x: Real<'b, 'a>, factor: f64, shift: i8) -> (Real<'b, 'a>, Real<'b, 'a>) {
    let (n, field) = nearest(x, factor, x.cx.bias() as f64 + f64::from(shift));
    (n, (field << x.cx.fraction_bits()).as_real())
}

/// A whole number with up to twice the range of a float's exponent.
pub(super) struct WideExponent<'b, 'a> {
    pub(super) value: Real<'b, 'a>,
    /// The low bits hold the value plus twice the bias.
    fields: Word<'b, 'a>,
}

impl<'b, 'a> WideExponent<'b, 'a> {
    /// The one nearest to `x * factor`.
    pub(super) fn nearest(x: Real<'b, 'a>, factor: f64) -> Self {
        let (value, fields) = nearest(x, factor, 2.0 * x.cx.bias() as f64);
        Self { value, fields }
    }

    /// `y 2^value`. Two normal factors reach subnormal and infinite results with one rounding.
    pub(super) fn scale(&self, y: Real<'b, 'a>) -> Real<'b, 'a> {
        let shift = y.cx.fraction_bits();
        let first = (self.fields >> 1) << shift;
        let second = (self.fields << shift) - first;
        y * first.as_real() * second.as_real()
    }
}
