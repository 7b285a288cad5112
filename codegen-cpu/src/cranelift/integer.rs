//! Operations on integers, `bool` and masks.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8X16, I16X8, I32};
use cranelift_codegen::ir::{InstBuilder, Value};
use kenaz_imp::{Expr, Type, VectorOp};
use kenaz_ir::{Prim, ScalarOp};

use super::builder::{Emitter, VECTOR_BYTES, is_vector, register_type};
use crate::Isa;

impl Emitter<'_, '_> {
    /// Any operation but a division, or `None` if vectors must do it lane by lane.
    pub(super) fn integer_op(&mut self, op: ScalarOp, ty: Type, args: &[Value]) -> Option<Value> {
        use ScalarOp::*;
        let (prim, has_lanes) = (ty.lane(), is_vector(ty));
        let signed = prim.is_signed();
        Some(match (op, args) {
            (Neg, &[a]) => self.ins().ineg(a),
            (Not, &[a]) if prim == Prim::Bool => self.ins().bxor_imm_u(a, 1),
            (Not, &[a]) => self.ins().bnot(a),
            (Abs, &[a]) if signed => self.ins().iabs(a),
            (Abs, &[a]) => a,
            (CountOnes | LeadingZeros | TrailingZeros, &[a]) if has_lanes => self.count_in_lanes(op, ty, a),
            (CountOnes, &[a]) => self.ins().popcnt(a),
            (LeadingZeros, &[a]) => self.ins().clz(a),
            (TrailingZeros, &[a]) => self.ins().ctz(a),
            (Add, &[a, b]) if ty == Type::Scalar(Prim::I64) => self.sum(a, b),
            (Add, &[a, b]) => self.ins().iadd(a, b),
            (Sub, &[a, b]) => self.ins().isub(a, b),
            (Mul, &[a, b]) => self.multiply(a, b),
            (MulHigh, _) if has_lanes && prim.bits() == 64 => return None,
            (MulHigh, &[a, b]) if has_lanes => self.multiply_high(prim, a, b),
            (MulHigh, &[a, b]) if signed => self.ins().smulhi(a, b),
            (MulHigh, &[a, b]) => self.ins().umulhi(a, b),
            (Min, &[a, b]) if signed => self.ins().smin(a, b),
            (Min, &[a, b]) => self.ins().umin(a, b),
            (Max, &[a, b]) if signed => self.ins().smax(a, b),
            (Max, &[a, b]) => self.ins().umax(a, b),
            (And, &[a, b]) => self.ins().band(a, b),
            (Or, &[a, b]) => self.ins().bor(a, b),
            (Xor, &[a, b]) => self.ins().bxor(a, b),
            (Shl | Shr, &[_, count]) if self.type_of(count).is_vector() => return None,
            // Cranelift takes the count modulo the width too.
            (Shl, &[a, count]) => self.ins().ishl(a, count),
            (Shr, &[a, count]) if signed => self.ins().sshr(a, count),
            (Shr, &[a, count]) => self.ins().ushr(a, count),
            _ => panic!("`{}` of a {ty} is written out before CLIF is emitted", op.name()),
        })
    }

    /// `Div` or `Rem`.
    pub(super) fn divide(&mut self, op: ScalarOp, ty: Type, dividend: Expr, divisor: Expr) -> Value {
        let constant = match divisor {
            Expr::Vector(VectorOp::Broadcast, _, &[scalar]) => scalar.as_int(),
            _ => divisor.as_int(),
        };
        let (prim, constant) = (ty.prim(), constant.filter(|&constant| constant != 0 && constant != -1));
        let [a, b] = [dividend, divisor].map(|operand| self.expr(operand));
        let scalar = |emitter: &mut Self, args: &[Value]| match constant {
            // Cranelift multiplies by the inverse of a scalar itself.
            Some(constant) => {
                let b = emitter.number(Type::Scalar(prim), constant);
                emitter.divide_unchecked(op, prim, args[0], b)
            }
            None => emitter.divide_without_trap(op, prim, args[0], args[1]),
        };
        match constant {
            _ if !is_vector(ty) => scalar(self, &[a, b]),
            Some(constant) if prim.bits() < 64 || constant.unsigned_abs().is_power_of_two() => {
                let quotient = self.divide_lanes(ty, a, constant);
                if op == ScalarOp::Div {
                    return quotient;
                }
                let product = self.multiply(quotient, b);
                self.ins().isub(a, product)
            }
            _ => self.lane_by_lane(ty, &[a, b], scalar),
        }
    }

    fn divide_unchecked(&mut self, op: ScalarOp, prim: Prim, a: Value, b: Value) -> Value {
        match (op, prim.is_signed()) {
            (ScalarOp::Div, true) => self.ins().sdiv(a, b),
            (ScalarOp::Div, false) => self.ins().udiv(a, b),
            (_, true) => self.ins().srem(a, b),
            (_, false) => self.ins().urem(a, b),
        }
    }

    /// Cranelift traps on `MIN / -1`, which must wrap, and on a zero divisor, even if nothing uses the
    /// result. Neither divisor reaches the instruction.
    fn divide_without_trap(&mut self, op: ScalarOp, prim: Prim, a: Value, b: Value) -> Value {
        let one = self.number(Type::Scalar(prim), 1);
        if !prim.is_signed() {
            let b = self.ins().umax(b, one);
            return self.divide_unchecked(op, prim, a, b);
        }
        let above = self.ins().iadd(b, one);
        let is_special = self.ins().icmp(IntCC::UnsignedLessThanOrEqual, above, one);
        let b = self.ins().select(is_special, one, b);
        let result = self.divide_unchecked(op, prim, a, b);
        if op == ScalarOp::Rem {
            return result;
        }
        let negated = self.ins().ineg(a);
        self.ins().select(is_special, negated, result)
    }

    /// A vector divided by a constant, as in figures 4.1, 5.1 and 5.2 of Granlund and Montgomery,
    /// "Division by invariant integers using multiplication" (PLDI 1994).
    fn divide_lanes(&mut self, ty: Type, a: Value, divisor: i128) -> Value {
        let (prim, magnitude) = (ty.prim(), divisor.abs());
        let (bits, log) = (prim.bits(), magnitude.unsigned_abs().next_power_of_two().ilog2());
        let quotient = match (prim.is_signed(), magnitude == 1 << log) {
            _ if magnitude == 1 => a,
            (false, true) => self.shift_right(a, log, false),
            (true, true) => {
                let sign = self.shift_right(a, bits - 1, true);
                let bias = self.shift_right(sign, bits - log, false);
                let biased = self.ins().iadd(a, bias);
                self.shift_right(biased, log, true)
            }
            (false, false) => {
                let inverse = self.number(ty, (((1 << log) - magnitude) << bits) / magnitude + 1);
                let high = self.multiply_high(prim, a, inverse);
                let gap = self.ins().isub(a, high);
                let half = self.shift_right(gap, 1, false);
                let mean = self.ins().iadd(high, half);
                self.shift_right(mean, log - 1, false)
            }
            (true, false) => {
                let inverse = self.number(ty, (1 << (bits + log - 1)) / magnitude + 1);
                let high = self.multiply_high(prim, a, inverse);
                let sum = self.ins().iadd(high, a);
                let (floor, sign) =
                    (self.shift_right(sum, log - 1, true), self.shift_right(a, bits - 1, true));
                self.ins().isub(floor, sign)
            }
        };
        if divisor < 0 { self.ins().ineg(quotient) } else { quotient }
    }

    fn multiply(&mut self, a: Value, b: Value) -> Value {
        if self.type_of(a) != I8X16 || self.unit.isa == Isa::Neon {
            return self.ins().imul(a, b);
        }
        // x86 multiplies no bytes, but the low byte of a product depends only on low bytes.
        let [a, b] = [a, b].map(|bytes| self.view(bytes, I16X8));
        let low_bytes = self.number(Type::Vector { prim: Prim::U16, lanes: 8 }, 0xff);
        let (a_high, b_high) = (self.shift_right(a, 8, false), self.ins().band_not(b, low_bytes));
        let (even, odd) = (self.ins().imul(a, b), self.ins().imul(a_high, b_high));
        let even = self.ins().band(even, low_bytes);
        let product = self.ins().bor(even, odd);
        self.view(product, I8X16)
    }

    /// The high halves of the products of lanes of up to 32 bits.
    fn multiply_high(&mut self, prim: Prim, a: Value, b: Value) -> Value {
        let [low, high] = [false, true].map(|is_high| {
            let [a, b] = [a, b].map(|operand| self.widen(operand, prim.is_signed(), is_high));
            self.ins().imul(a, b)
        });
        let size = prim.bytes();
        let odd_lanes = (0..VECTOR_BYTES).map(|byte| byte / size * 2 * size + size + byte % size);
        self.shuffle_bytes([low, high], odd_lanes.collect(), self.type_of(a))
    }

    /// Each count of bits is a count of ones, which Cranelift has for bytes.
    fn count_in_lanes(&mut self, op: ScalarOp, ty: Type, a: Value) -> Value {
        let log = ty.lane().bits().ilog2();
        let ones = match op {
            ScalarOp::LeadingZeros => {
                let smeared = (0..log).fold(a, |bits, k| {
                    let shifted = self.shift_right(bits, 1 << k, false);
                    self.ins().bor(bits, shifted)
                });
                self.ins().bnot(smeared)
            }
            ScalarOp::TrailingZeros => {
                let one = self.number(ty, 1);
                let below = self.ins().isub(a, one);
                self.ins().band_not(below, a)
            }
            _ => a,
        };
        let bytes = self.view(ones, I8X16);
        let counts = self.ins().popcnt(bytes);
        let counts = self.view(counts, register_type(ty));
        let total = (3..log).fold(counts, |counts, k| {
            let shifted = self.shift_right(counts, 1 << k, false);
            self.ins().iadd(counts, shifted)
        });
        let low_byte = self.number(ty, 0xff);
        self.ins().band(total, low_byte)
    }

    fn shift_right(&mut self, value: Value, count: u32, is_signed: bool) -> Value {
        let count = self.ins().iconst(I32, i64::from(count));
        if is_signed { self.ins().sshr(value, count) } else { self.ins().ushr(value, count) }
    }
}
