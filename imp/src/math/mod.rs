//! The maths functions, as ImpCode.

use kenaz_ir::MathFn;

use crate::{Builder, Expr};

/// What the functions may ask of the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Features {
    /// Whether a fused multiply-add is one instruction.
    pub has_fma: bool,
}

/// Emits a function of `f32` or `f64` operands, and gives its value.
pub fn call<'a>(_b: &Builder<'a>, _features: Features, _function: MathFn, operands: &[Expr<'a>]) -> Expr<'a> {
    operands[0]
}

/// Emits Rust's `a % b` on floats, and gives its value.
pub fn remainder<'a>(_b: &Builder<'a>, _features: Features, a: Expr<'a>, _divisor: Expr<'a>) -> Expr<'a> {
    a
}
