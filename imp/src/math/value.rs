//! Values with operators, so that formulas read as formulas and serve both float types.
//!
//! Each operation emits one `Let`, so a value is free to mention again.

use std::marker::PhantomData;
use std::ops;

use kenaz_ir::{Prim, Scalar, ScalarOp};

use super::Features;
use crate::{Builder, Expr, VectorOp};

/// Constants for each float type. A list is empty where that type uses another method.
pub(super) struct Table {
    pub(super) single: &'static [f64],
    pub(super) double: &'static [f64],
}

/// Where code goes, and the float type that it works on.
#[derive(Clone, Copy)]
pub(super) struct Context<'b, 'a> {
    builder: &'b Builder<'a>,
    float: Prim,
    pub(super) has_fma: bool,
    has_estimates: bool,
}

/// A computed value. `T` is the Rust type of the constants that mix with it.
#[derive(Clone, Copy)]
pub(super) struct Value<'b, 'a, T> {
    pub(super) cx: Context<'b, 'a>,
    expr: Expr<'a>,
    kind: PhantomData<T>,
}

/// A float of the context's type.
pub(super) type Real<'b, 'a> = Value<'b, 'a, f64>;
/// An unsigned integer of the same width. Constants wrap to it.
pub(super) type Word<'b, 'a> = Value<'b, 'a, u64>;
/// A truth value.
pub(super) type Test<'b, 'a> = Value<'b, 'a, bool>;

/// A value or a constant.
pub(super) trait Operand<'a, T>: Copy {
    fn to_expr(self, cx: Context<'_, 'a>) -> Expr<'a>;
}

impl<'a, T: Copy> Operand<'a, T> for Value<'_, 'a, T> {
    fn to_expr(self, _: Context<'_, 'a>) -> Expr<'a> {
        self.expr
    }
}

impl<'a> Operand<'a, f64> for f64 {
    fn to_expr(self, cx: Context<'_, 'a>) -> Expr<'a> {
        Scalar::from_float(cx.float, self).into()
    }
}

impl<'a> Operand<'a, u64> for u64 {
    fn to_expr(self, cx: Context<'_, 'a>) -> Expr<'a> {
        Scalar::from_bits(cx.float.unsigned(), self).into()
    }
}

impl<'b, 'a> Context<'b, 'a> {
    pub(super) fn new(builder: &'b Builder<'a>, features: Features, float: Prim) -> Self {
        assert!(float.is_float(), "maths functions take floats");
        Self { builder, float, has_fma: features.has_fma, has_estimates: features.has_estimates }
    }

    /// Whether the target can estimate reciprocals of this type.
    pub(super) fn has_estimates(self) -> bool {
        self.has_estimates && self.is_single()
    }

    pub(super) fn operand(self, expr: Expr<'a>) -> Real<'b, 'a> {
        self.bind(expr)
    }

    pub(super) fn constant<T: Operand<'a, T>>(self, value: T) -> Value<'b, 'a, T> {
        self.bind(value.to_expr(self))
    }

    pub(super) fn is_single(self) -> bool {
        self.float == Prim::F32
    }

    /// The first for `f32`, and the second for `f64`.
    pub(super) fn pick<T>(self, single: T, double: T) -> T {
        if self.is_single() { single } else { double }
    }

    pub(super) fn table(self, table: &Table) -> &'static [f64] {
        self.pick(table.single, table.double)
    }

    pub(super) fn width(self) -> u64 {
        self.float.bits().into()
    }

    /// The number of bits below the exponent field.
    pub(super) fn fraction_bits(self) -> u64 {
        self.pick(23, 52)
    }

    pub(super) fn fraction_mask(self) -> u64 {
        (1 << self.fraction_bits()) - 1
    }

    pub(super) fn sign_mask(self) -> u64 {
        1 << (self.width() - 1)
    }

    /// The exponent field of 1.
    pub(super) fn bias(self) -> u64 {
        self.pick(127, 1023)
    }

    pub(super) fn min_normal(self) -> f64 {
        self.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    /// The least power of two that makes every subnormal normal.
    pub(super) fn subnormal_lift(self) -> f64 {
        two_to(self.fraction_bits())
    }

    /// Adding this rounds a small float to an integer, which the low bits of the sum then hold in
    /// two's complement. That is cheaper than a cast, which saturates.
    pub(super) fn rounder(self) -> f64 {
        1.5 * two_to(self.fraction_bits())
    }

    pub(super) fn bits_of(self, value: f64) -> u64 {
        Scalar::from_float(self.float, value).bits()
    }

    fn bind<T>(self, expr: Expr<'a>) -> Value<'b, 'a, T> {
        Value { cx: self, expr: self.builder.bind(expr), kind: PhantomData }
    }

    fn op<T>(self, op: ScalarOp, operands: &[Expr<'a>]) -> Value<'b, 'a, T> {
        self.bind(self.builder.op(op, operands))
    }
}

/// A power of two, exactly.
pub(super) fn two_to(exponent: u64) -> f64 {
    f64::from_bits((1023 + exponent) << 52)
}

impl<'b, 'a, T: Copy> Value<'b, 'a, T> {
    pub(super) fn expr(self) -> Expr<'a> {
        self.expr
    }

    fn unary<R>(self, op: ScalarOp) -> Value<'b, 'a, R> {
        self.cx.op(op, &[self.expr])
    }

    fn binary<R>(self, op: ScalarOp, other: impl Operand<'a, T>) -> Value<'b, 'a, R> {
        self.cx.op(op, &[self.expr, other.to_expr(self.cx)])
    }

    pub(super) fn eq(self, other: impl Operand<'a, T>) -> Test<'b, 'a> {
        self.binary(ScalarOp::Eq, other)
    }

    pub(super) fn lt(self, other: impl Operand<'a, T>) -> Test<'b, 'a> {
        self.binary(ScalarOp::Lt, other)
    }

    pub(super) fn gt(self, other: impl Operand<'a, T>) -> Test<'b, 'a> {
        self.cx.op(ScalarOp::Lt, &[other.to_expr(self.cx), self.expr])
    }

    pub(super) fn ge(self, other: impl Operand<'a, T>) -> Test<'b, 'a> {
        self.cx.op(ScalarOp::Le, &[other.to_expr(self.cx), self.expr])
    }
}

impl<'b, 'a> Real<'b, 'a> {
    pub(super) fn abs(self) -> Self {
        self.unary(ScalarOp::Abs)
    }

    pub(super) fn sqrt(self) -> Self {
        self.unary(ScalarOp::Sqrt)
    }

    pub(super) fn trunc(self) -> Self {
        self.unary(ScalarOp::Trunc)
    }

    pub(super) fn estimate(self, op: VectorOp<'a>) -> Self {
        self.cx.bind(Expr::Vector(op, self.expr.ty(), self.cx.builder.slice(&[self.expr])))
    }

    /// `self * factor + addend`, rounded once if the target can and otherwise twice.
    pub(super) fn mul_add(self, factor: impl Operand<'a, f64>, addend: impl Operand<'a, f64>) -> Self {
        let cx = self.cx;
        if cx.has_fma {
            cx.op(ScalarOp::MulAdd, &[self.expr, factor.to_expr(cx), addend.to_expr(cx)])
        } else {
            self * factor + addend
        }
    }

    /// The polynomial with these coefficients, by Horner's rule.
    pub(super) fn polynomial(self, table: &Table) -> Self {
        let (&last, rest) = self.cx.table(table).split_last().expect("the table serves this type");
        rest.iter().rev().fold(self.cx.constant(last), |sum, &next| sum.mul_add(self, next))
    }

    /// `x + x^3 P(x^2)`.
    pub(super) fn odd_series(self, table: &Table) -> Self {
        let square = self * self;
        (self * square).mul_add(square.polynomial(table), self)
    }

    /// Keeps NaN. Unlike [`ScalarOp::Min`], it is one instruction on x86.
    pub(super) fn at_most(self, limit: impl Operand<'a, f64>) -> Self {
        self.gt(limit).select(limit, self)
    }

    /// Keeps NaN.
    pub(super) fn at_least(self, limit: impl Operand<'a, f64>) -> Self {
        self.lt(limit).select(limit, self)
    }

    /// Keeps NaN.
    pub(super) fn clamp(self, low: f64, high: f64) -> Self {
        self.at_least(low).at_most(high)
    }

    pub(super) fn bits(self) -> Word<'b, 'a> {
        self.unary(ScalarOp::Bitcast(self.cx.float.unsigned()))
    }

    /// The sign bit, in its place.
    pub(super) fn sign(self) -> Word<'b, 'a> {
        self.bits() & self.cx.sign_mask()
    }

    /// Makes the value negative if `other` is.
    pub(super) fn or_sign_of(self, other: Self) -> Self {
        (self.bits() | other.sign()).as_real()
    }

    /// The greatest power of two that a normal value's magnitude reaches.
    pub(super) fn binade(self) -> Self {
        (self.bits() & self.cx.bits_of(f64::INFINITY)).as_real()
    }

    /// The reciprocal of a normal power of two, or zero where that would be subnormal.
    pub(super) fn invert_power_of_two(self) -> Self {
        (2 * self.cx.bits_of(1.0) - self.bits()).as_real()
    }

    /// Repeats `step` while `go_on` holds.
    pub(super) fn iterate(
        self,
        go_on: impl FnOnce(Self) -> Test<'b, 'a>,
        step: impl FnOnce(Self) -> Self,
    ) -> Self {
        let (cx, b) = (self.cx, self.cx.builder);
        let last = b.declare(self.expr);
        b.repeat_while(
            &[self.expr],
            |state| {
                b.assign(last, state[0]);
                go_on(cx.bind(state[0].into())).expr
            },
            |state| b.assign(state[0], step(cx.bind(state[0].into())).expr),
        );
        cx.bind(last.into())
    }
}

impl<'b, 'a> Word<'b, 'a> {
    /// The float with these bits.
    pub(super) fn as_real(self) -> Real<'b, 'a> {
        self.unary(ScalarOp::Bitcast(self.cx.float))
    }

    /// The float nearest to `self >> shift`, where `self` is in two's complement.
    pub(super) fn signed_to_real(self, shift: u64) -> Real<'b, 'a> {
        let (cx, signed) = (self.cx, self.cx.float.signed());
        let shift = Scalar::from_bits(signed, shift).into();
        let value = cx.builder.op(ScalarOp::Bitcast(signed), &[self.expr]);
        cx.op(ScalarOp::Cast(cx.float), &[cx.builder.op(ScalarOp::Shr, &[value, shift])])
    }

    pub(super) fn mul_high(self, other: Self) -> Self {
        self.binary(ScalarOp::MulHigh, other)
    }

    /// Whether any bit of `mask` is set.
    pub(super) fn has(self, mask: u64) -> Test<'b, 'a> {
        (self & mask).binary(ScalarOp::Ne, 0)
    }
}

impl<'b, 'a> Test<'b, 'a> {
    pub(super) fn select<T>(self, yes: impl Operand<'a, T>, no: impl Operand<'a, T>) -> Value<'b, 'a, T> {
        self.cx.op(ScalarOp::Select, &[self.expr, yes.to_expr(self.cx), no.to_expr(self.cx)])
    }

    /// A select that skips the work of `rare` unless some lane needs it.
    pub(super) fn rarely<const N: usize>(
        self,
        rare: impl FnOnce() -> [Real<'b, 'a>; N],
        usual: [Real<'b, 'a>; N],
    ) -> [Real<'b, 'a>; N] {
        let b = self.cx.builder;
        let results = usual.map(|value| b.declare(value.expr));
        b.when(self.expr, || {
            for (result, value) in results.into_iter().zip(rare()) {
                b.assign(result, value.expr);
            }
        });
        results.map(|result| self.cx.bind(result.into()))
    }
}

macro_rules! binary_operators {
    ($kind:ty: $($trait:ident $method:ident $op:ident),+) => {$(
        impl<'a, R: Operand<'a, $kind>> ops::$trait<R> for Value<'_, 'a, $kind> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.binary(ScalarOp::$op, other)
            }
        }
    )+};
}

binary_operators!(f64: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
binary_operators!(u64: Add add Add, Sub sub Sub, Mul mul Mul, Shl shl Shl, Shr shr Shr);
binary_operators!(u64: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
binary_operators!(bool: BitAnd bitand And, BitOr bitor Or);

macro_rules! constant_on_the_left {
    ($($kind:ident $trait:ident $method:ident),+) => {$(
        impl<'b, 'a> ops::$trait<Value<'b, 'a, $kind>> for $kind {
            type Output = Value<'b, 'a, $kind>;

            fn $method(self, other: Self::Output) -> Self::Output {
                other.cx.constant(self).$method(other)
            }
        }
    )+};
}

constant_on_the_left!(f64 Sub sub, f64 Div div, u64 Sub sub);

impl ops::Neg for Real<'_, '_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(ScalarOp::Neg)
    }
}

impl ops::Not for Test<'_, '_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(ScalarOp::Not)
    }
}
