//! The maths functions and the float remainder, as ImpCode.
//!
//! The code suits [`Instr::Lanes`](crate::Instr::Lanes): it reads no memory, keeps to the width of
//! its operands, and branches only for rare inputs. It relies on each operation rounding as
//! written, so nothing may contract or regroup it afterwards.
//!
//! Each function is within 3.5 ULP over its whole domain, and treats NaN, infinities, signed zeros
//! and subnormals as Rust's `std` does. The remainder is exact. The fast functions are looser:
//!
//! | Function | Relative error | Domain | Outside it |
//! |---|---|---|---|
//! | `exp_fast` | 4e-6 | -87.3 to 88.3 (`f64`: -708.3 to 709.4) | Reaches 0 or infinity within 0.5 of the domain. NaN stays |
//! | `ln_fast` | 2e-6 | Positive and normal | An unspecified finite number, even for NaN |
//! | `recip_fast` | 5e-7 | Normal, and below 2^125 in magnitude | As `1 / x`, but a subnormal may count as zero and a result below 2^-125 may be zero |
//! | `rsqrt_fast` | 6e-7 | Positive and normal | As `1 / sqrt(x)`, but a subnormal may count as zero |
//!
//! On `f64`, or without estimates, the last two are a plain division and square root.

mod coefficients;
mod double_word;
mod erf;
mod exp;
mod inverse_trig;
mod log;
mod power;
mod remainder;
mod trig;
mod value;

use kenaz_ir::MathFn;

use self::value::Context;
use crate::{Builder, Expr};

/// What the functions may ask of the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Features {
    /// Whether a fused multiply-add is one instruction.
    pub has_fma: bool,
    /// Whether the code may use the estimates of [`VectorOp`](crate::VectorOp).
    pub has_estimates: bool,
}

/// Emits a function of `f32` or `f64` operands, and gives its value.
///
/// # Panics
/// If the function takes another number of operands.
pub fn call<'a>(b: &Builder<'a>, features: Features, function: MathFn, operands: &[Expr<'a>]) -> Expr<'a> {
    assert_eq!(operands.len(), function.arity(), "`{}` has all of its operands", function.name());
    let cx = Context::new(b, features, operands[0].ty().prim());
    let x = cx.operand(operands[0]);
    let y = || cx.operand(operands[1]);
    let result = match function {
        MathFn::Exp => exp::exp(x),
        MathFn::Exp2 => exp::exp2(x),
        MathFn::ExpM1 => exp::exp_m1(x),
        MathFn::ExpFast => exp::exp_fast(x),
        MathFn::Sinh => exp::sinh(x),
        MathFn::Cosh => exp::cosh(x),
        MathFn::Tanh => exp::tanh(x),
        MathFn::Ln => log::ln(x),
        MathFn::Ln1p => log::ln_1p(x),
        MathFn::Log2 => log::log2(x),
        MathFn::Log10 => log::log10(x),
        MathFn::LnFast => log::ln_fast(x),
        MathFn::Pow => power::pow(x, y()),
        MathFn::Cbrt => power::cbrt(x),
        MathFn::Hypot => power::hypot(x, y()),
        MathFn::RecipFast => power::recip_fast(x),
        MathFn::RsqrtFast => power::rsqrt_fast(x),
        MathFn::Sin => trig::sin(x),
        MathFn::Cos => trig::cos(x),
        MathFn::Tan => trig::tan(x),
        MathFn::Asin => inverse_trig::asin(x),
        MathFn::Acos => inverse_trig::acos(x),
        MathFn::Atan => inverse_trig::atan(x),
        MathFn::Atan2 => inverse_trig::atan2(x, y()),
        MathFn::Erf => erf::erf(x),
    };
    result.expr()
}

/// Emits Rust's `a % b` on floats, and gives its value.
pub fn remainder<'a>(b: &Builder<'a>, features: Features, a: Expr<'a>, divisor: Expr<'a>) -> Expr<'a> {
    let cx = Context::new(b, features, a.ty().prim());
    remainder::remainder(cx.operand(a), cx.operand(divisor)).expr()
}
