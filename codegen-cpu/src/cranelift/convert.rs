//! Casts, which are Rust's `as`.

use cranelift_codegen::ir::types::{F32, F64, I32, I32X4, I64X2};
use cranelift_codegen::ir::{self, InstBuilder, Value};
use kenaz_imp::Type;
use kenaz_ir::{Prim, ScalarOp};

use super::builder::{Emitter, VECTOR_BYTES, is_vector, register_type, scalar_type};
use crate::Isa;

impl Emitter<'_, '_> {
    /// `None` if vectors must do it lane by lane.
    pub(super) fn cast(&mut self, value: Value, from: Type, to: Type) -> Option<Value> {
        match from.lane() == to.lane() {
            true => Some(value),
            false if is_vector(from) => self.cast_lanes(value, from.lane(), to),
            false => Some(self.cast_scalar(value, from.prim(), to.prim())),
        }
    }

    fn cast_scalar(&mut self, value: Value, from: Prim, to: Prim) -> Value {
        let ty = scalar_type(to);
        match (from.is_float(), to.is_float()) {
            _ if to == Prim::Bool => {
                let zero = self.number(Type::Scalar(from), 0);
                self.apply(ScalarOp::Ne, Type::Scalar(from), Type::Scalar(to), &[value, zero])
            }
            (false, false) => self.resize(value, ty, from.is_signed()),
            (true, true) if to == Prim::F64 => self.ins().fpromote(F64, value),
            (true, true) => self.ins().fdemote(F32, value),
            (false, true) if from.bits() < 32 => {
                let word = self.resize(value, I32, from.is_signed());
                self.ins().fcvt_from_sint(ty, word)
            }
            (false, true) => self.integer_as_float(value, from, ty),
            // Cranelift saturates only at 32 and 64 bits.
            (true, false) if to.bits() < 32 => {
                let (least, greatest) = to.int_range().expect("an integer type");
                let [least, greatest] =
                    [least, greatest].map(|limit| self.number(Type::Scalar(Prim::I32), limit));
                let word = self.ins().fcvt_to_sint_sat(I32, value);
                let word = self.ins().smax(word, least);
                let word = self.ins().smin(word, greatest);
                self.ins().ireduce(ty, word)
            }
            (true, false) => self.saturate(value, to, ty),
        }
    }

    fn cast_lanes(&mut self, value: Value, from: Prim, to: Type) -> Option<Value> {
        let (ty, size) = (register_type(to), to.lane().bytes());
        Some(match (from, to.lane()) {
            (Prim::F32, Prim::F64) => self.ins().fvpromote_low(value),
            (Prim::F64, Prim::F32) => self.ins().fvdemote(value),
            _ if from.is_float() => return None,
            // Two roundings would differ from one.
            (_, to) if to.is_float() && size < from.bytes() => return None,
            _ if size < from.bytes() => {
                let low_bytes =
                    (0..VECTOR_BYTES).map(|byte| (byte / size * from.bytes() + byte % size) % VECTOR_BYTES);
                self.shuffle_bytes([value; 2], low_bytes.collect(), ty)
            }
            (_, to) => {
                let doublings = 0..(size / from.bytes()).ilog2();
                let wide = doublings.fold(value, |value, _| self.widen(value, from.is_signed(), false));
                if to.is_float() { self.integer_as_float(wide, from, ty) } else { wide }
            }
        })
    }

    /// See [`VectorOp::Truncate`](kenaz_imp::VectorOp::Truncate). A lane that is out of range is unspecified.
    pub(super) fn truncate(&mut self, value: Value, from: Type, to: Type) -> Value {
        let is_x86 = self.unit.is_x86();
        let signed = |emitter: &mut Self, ty| match is_x86 {
            true => emitter.ins().x86_cvtt2dq(ty, value),
            false => emitter.ins().fcvt_to_sint_sat(ty, value),
        };
        match (from.prim(), to.prim()) {
            (Prim::F32, Prim::I32) => signed(self, I32X4),
            (Prim::F32, Prim::U32) => self.saturate(value, Prim::U32, I32X4),
            // The x86 back end has this conversion only in exactly this form.
            (Prim::F64, Prim::I32) => {
                let (wide, zeros) = (signed(self, I64X2), self.number(to.with_lane(Prim::I64), 0));
                self.ins().snarrow(wide, zeros)
            }
            (Prim::F64, Prim::I64 | Prim::U64) if self.unit.isa == Isa::Neon => {
                self.saturate(value, to.prim(), I64X2)
            }
            (_, prim) => self.apply(ScalarOp::Cast(prim), from, to, &[value]),
        }
    }

    /// A scalar integer, extended or cut.
    pub(super) fn resize(&mut self, value: Value, ty: ir::Type, is_signed: bool) -> Value {
        match self.type_of(value).bits() {
            bits if bits == ty.bits() => value,
            bits if bits > ty.bits() => self.ins().ireduce(ty, value),
            _ if is_signed => self.ins().sextend(ty, value),
            _ => self.ins().uextend(ty, value),
        }
    }

    /// Half of the lanes of a vector of integers, at twice the width.
    pub(super) fn widen(&mut self, value: Value, is_signed: bool, is_high: bool) -> Value {
        match (is_signed, is_high) {
            (true, false) => self.ins().swiden_low(value),
            (true, true) => self.ins().swiden_high(value),
            (false, false) => self.ins().uwiden_low(value),
            (false, true) => self.ins().uwiden_high(value),
        }
    }

    fn integer_as_float(&mut self, value: Value, from: Prim, ty: ir::Type) -> Value {
        if from.is_signed() {
            self.ins().fcvt_from_sint(ty, value)
        } else {
            self.ins().fcvt_from_uint(ty, value)
        }
    }

    fn saturate(&mut self, value: Value, to: Prim, ty: ir::Type) -> Value {
        if to.is_signed() {
            self.ins().fcvt_to_sint_sat(ty, value)
        } else {
            self.ins().fcvt_to_uint_sat(ty, value)
        }
    }
}
