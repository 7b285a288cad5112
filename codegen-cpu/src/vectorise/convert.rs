//! Casts. One between widths changes how many registers a value takes.

use kenaz_imp::{Expr, Type, VectorOp};
use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Prim, Scalar};

use super::registers::Registers;
use super::value::{Parts, Value};

impl<'a> Registers<'a, '_> {
    /// Rust's `as`, for a value that is not uniform.
    pub(super) fn cast(&self, value: Value<'a>, to: Prim) -> Value<'a> {
        let from = value.prim();
        let through = |between| self.op(Cast(to), &[self.op(Cast(between), &[value])]);
        match value {
            _ if from == to => value,
            _ if to == Prim::Bool => self.op(Ne, &[value, Scalar::zero(from).into()]),
            _ if from == Prim::Bool && to == Prim::I64 => through(Prim::I32),
            _ if from == Prim::Bool => self.op(Select, &[value, Value::int(to, 1), Value::int(to, 0)]),
            _ if let Some(narrow) = value.as_narrow() => self.cast(narrow, to),
            Value::Widened { offset, narrow } if to.is_int() => self.op(
                Add,
                &[Value::Uniform(self.scalar(Cast(to), &[offset])), self.cast(Value::Varying(narrow), to)],
            ),
            _ if from.is_int() && from.bits() <= 32 && to == Prim::I64 => Value::widened(self.parts(value)),
            _ if from.is_int() && to.is_int() => Value::Varying(self.resize(self.parts(value), to)),
            _ if from.is_int() && from.bits() < 32 => through(Prim::I32),
            Value::Affine { .. } if from == Prim::I64 => self.either(self.fits_i32(value), to, |fits| {
                if fits { through(Prim::I32) } else { self.convert(value, to) }
            }),
            // Few machines convert unsigned integers, so these go by way of signed ones.
            _ if (from, to) == (Prim::U32, Prim::F64) => {
                self.op(Add, &[self.cast(self.centred(value), to), Value::int(to, 1 << 31)])
            }
            _ if to.is_float() => self.convert(value, to),
            _ => self.saturate(value, to),
        }
    }

    /// Integers as those of another type, extended or cut.
    pub(super) fn resize(&self, mut parts: Parts<'a>, to: Prim) -> Parts<'a> {
        // The low halves of the lanes of two registers fill one. Low halves come first in memory.
        while parts.len() > 1 && parts[0].ty().lane().bits() > to.bits() {
            let halves = self.mask_ty(parts[0].ty().lane().bits() / 2);
            let split = self.reinterpret(parts, halves.with_lane(halves.lane()));
            let evens = (0..halves.lanes()).map(|lane| 2 * lane);
            parts = self.collect(split.chunks(2).map(|pair| self.permute(pair[0], pair[1], evens.clone())));
        }
        if parts[0].ty().prim() == to {
            return parts;
        }
        self.across_widths(parts, to, |ty, part| Expr::Op(Cast(to), ty, part))
    }

    fn convert(&self, value: Value<'a>, to: Prim) -> Value<'a> {
        Value::Varying(self.across_widths(self.parts(value), to, |ty, part| Expr::Op(Cast(to), ty, part)))
    }

    /// A `u32` less 2^31, as an `i32`.
    pub(super) fn centred(&self, value: Value<'a>) -> Value<'a> {
        self.op(Cast(Prim::I32), &[self.op(Sub, &[value, Value::int(Prim::U32, 1 << 31)])])
    }

    /// Floats that are in range, as integers.
    pub(super) fn truncate(&self, value: Value<'a>, to: Prim) -> Value<'a> {
        if (value.prim(), to) == (Prim::F64, Prim::U32) {
            let centred = self.op(Sub, &[self.op(Trunc, &[value]), Value::int(Prim::F64, 1 << 31)]);
            return self
                .op(Add, &[self.cast(self.truncate(centred, Prim::I32), to), Value::int(to, 1 << 31)]);
        }
        Value::Varying(
            self.across_widths(self.parts(value), to, |ty, part| Expr::Vector(VectorOp::Truncate, ty, part)),
        )
    }

    /// Converts as many lanes at a time as a register of the wider type holds.
    fn across_widths(
        &self,
        parts: Parts<'a>,
        to: Prim,
        make: impl Fn(Type, Parts<'a>) -> Expr<'a>,
    ) -> Parts<'a> {
        let lanes = parts[0].ty().lanes().min(self.ty(to).lanes());
        let converted =
            self.zip(&[self.regroup(parts, lanes)], |part| make(Type::Vector { prim: to, lanes }, part));
        self.regroup(converted, self.ty(to).lanes())
    }

    fn saturate(&self, value: Value<'a>, to: Prim) -> Value<'a> {
        let (float, (least, greatest)) = (value.prim(), to.int_range().expect("an integer type"));
        let nearest = Scalar::from_int(float, greatest);
        let is_exact = nearest.as_float().is_some_and(|limit| limit as i128 == greatest);
        let high = if is_exact { nearest } else { Scalar::from_bits(float, nearest.bits() - 1) }.into();
        // NaN becomes the lower limit, which is right where that is zero.
        let clamped = self.extreme(Min, self.extreme(Max, value, Value::int(float, least)), high);
        let clamped = match least {
            0 => clamped,
            _ => self.op(Select, &[self.op(Eq, &[value, value]), clamped, Scalar::zero(float).into()]),
        };
        let whole = self.cast(self.truncate(clamped, if to.bits() < 32 { Prim::I32 } else { to }), to);
        if is_exact {
            whole
        } else {
            self.op(Select, &[self.op(Lt, &[high, value]), Value::int(to, greatest), whole])
        }
    }

    /// A scalar test that, where true, shows that each lane of an affine `i64` is also an `i32`.
    pub(super) fn fits_i32(&self, value: Value<'a>) -> Expr<'a> {
        let [least, greatest] = [i32::MIN, i32::MAX].map(|limit| Value::int(Prim::I64, limit.into()));
        self.all([self.surely(Le, least, value), self.surely(Le, value, greatest)])
    }
}
