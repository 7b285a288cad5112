//! Loads, stores and copies.
//!
//! Cranelift has no gather, scatter or masked access, so those go lane by lane. An inactive lane is
//! sent to a spare word of the frame, which spares a branch that nothing could predict.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F32X4, F64, F64X2, I8, I8X16, I16, I16X8, I32, I32X4, I64};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, Value};
use kenaz_imp::{Expr, Type, Var};
use kenaz_ir::Prim;

use super::builder::{Emitter, is_vector, register_type, scalar_type, used_bytes};
use crate::Isa;

/// Every access is in bounds, and may be unaligned.
pub(super) const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();

/// A copy of up to this many bytes, if that is a constant, needs no call.
const LONGEST_INLINE_COPY: i128 = 128;

impl Emitter<'_, '_> {
    pub(super) fn element_address(&mut self, memory: Var, index: Expr) -> Value {
        let index = self.expr(index);
        self.indexed(self.values[&memory], index, memory.ty.prim().bytes())
    }

    /// The address of an element of some size.
    pub(super) fn indexed(&mut self, address: Value, index: Value, size: usize) -> Value {
        let (varying, constant) = self.terms(index);
        let constant = constant.wrapping_mul(size as i64);
        let distance = match varying {
            Some(index) => {
                let scaled = self.ins().ishl_imm_u(index, i64::from(size.ilog2()));
                self.displaced(scaled, constant)
            }
            None => self.ins().iconst(I64, constant),
        };
        self.sum(address, distance)
    }

    pub(super) fn load(&mut self, memory: Var, index: Expr) -> Value {
        let (prim, address) = (memory.ty.prim(), self.element_address(memory, index));
        let value = self.ins().load(scalar_type(prim), ACCESS, address, 0);
        // A `bool` in a register is 0 or 1, whatever the memory holds.
        if prim == Prim::Bool { self.is_nonzero(value) } else { value }
    }

    pub(super) fn store(&mut self, memory: Var, index: Expr, value: Expr) {
        let (ty, address, value) = (value.ty(), self.element_address(memory, index), self.expr(value));
        if is_vector(ty) {
            self.store_row(ty, address, value);
        } else {
            self.ins().store(ACCESS, value, address, 0);
        }
    }

    pub(super) fn load_row(&mut self, ty: Type, address: Value) -> Value {
        let (piece, vector) = match used_bytes(ty) {
            2 => (self.ins().uload16(I32, ACCESS, address, 0), I32X4),
            4 => (self.ins().load(F32, ACCESS, address, 0), F32X4),
            8 => (self.ins().load(F64, ACCESS, address, 0), F64X2),
            _ => return self.load_register(register_type(ty), address, 0),
        };
        let row = self.ins().scalar_to_vector(vector, piece);
        self.view(row, register_type(ty))
    }

    /// A whole register, from any address.
    pub(super) fn load_register(&mut self, ty: ir::Type, address: Value, offset: i32) -> Value {
        // Without AVX, Cranelift 0.135 merges a load into `cmpps` or `cmppd`, which then fault unless the
        // address is aligned. It merges none across a cast.
        let may_merge_wrongly = matches!(ty, F32X4 | F64X2) && self.unit.isa == Isa::Portable;
        let loaded = self.ins().load(if may_merge_wrongly { I8X16 } else { ty }, ACCESS, address, offset);
        self.view(loaded, ty)
    }

    fn store_row(&mut self, ty: Type, address: Value, value: Value) {
        let pieces = [I16X8, F32X4, F64X2]
            .into_iter()
            .find(|vector| vector.lane_type().bytes() as usize == used_bytes(ty));
        let row = pieces.map_or(value, |pieces| {
            let pieces = self.view(value, pieces);
            self.ins().extractlane(pieces, 0)
        });
        self.ins().store(ACCESS, row, address, 0);
    }

    pub(super) fn load_masked(&mut self, ty: Type, address: Value, mask: Value) -> Value {
        let bits = self.mask_bits(ty, mask);
        let is_full = self.is_full(ty, bits);
        self.either(is_full, None, &[register_type(ty)], |emitter, is_full| match is_full {
            true => vec![emitter.load_row(ty, address)],
            false => vec![emitter.load_lanes(ty, Places { address, indices: None, active: Some(bits) })],
        })[0]
    }

    pub(super) fn gather(&mut self, ty: Type, address: Value, indices: Value, mask: Option<Value>) -> Value {
        let active = mask.map(|mask| self.mask_bits(ty, mask));
        self.load_lanes(ty, Places { address, indices: Some(indices), active })
    }

    pub(super) fn store_masked(&mut self, memory: Var, index: Expr, value: Expr, mask: Expr) {
        let ty = value.ty();
        let [value, mask] = [value, mask].map(|operand| self.expr(operand));
        let bits = self.mask_bits(ty, mask);
        if is_vector(index.ty()) {
            let (address, indices) = (self.values[&memory], Some(self.expr(index)));
            return self.store_lanes(ty, Places { address, indices, active: Some(bits) }, value);
        }
        let (address, is_full) = (self.element_address(memory, index), self.is_full(ty, bits));
        self.either(is_full, None, &[], |emitter, is_full| {
            match is_full {
                true => emitter.store_row(ty, address, value),
                false => {
                    emitter.store_lanes(ty, Places { address, indices: None, active: Some(bits) }, value)
                }
            }
            Vec::new()
        });
    }

    pub(super) fn copy(&mut self, to: Expr, from: Expr, count: Expr) {
        let size = to.ty().prim().bytes() as i64;
        let known = count.as_int().map(|count| count * i128::from(size));
        let [to, from, count] = [to, from, count].map(|operand| self.expr(operand));
        if let Some(bytes @ ..=LONGEST_INLINE_COPY) = known {
            let mut done = 0;
            for piece in [I8X16, I64, I32, I16, I8] {
                while i128::from(done + piece.bytes() as i32) <= bytes {
                    let value = self.ins().load(piece, ACCESS, from, done);
                    self.ins().store(ACCESS, value, to, done);
                    done += piece.bytes() as i32;
                }
            }
            return;
        }
        let has_elements = self.ins().icmp_imm_s(IntCC::SignedGreaterThan, count, 0);
        let differ = self.ins().icmp(IntCC::NotEqual, to, from);
        let is_needed = self.ins().band(has_elements, differ);
        self.either(is_needed, None, &[], |emitter, is_needed| {
            if is_needed {
                let bytes = emitter.ins().imul_imm_s(count, size);
                emitter.memmove(to, from, bytes);
            }
            Vec::new()
        });
    }

    fn is_full(&mut self, ty: Type, bits: Value) -> Value {
        self.ins().icmp_imm_u(IntCC::Equal, bits, (1 << ty.lanes()) - 1)
    }

    fn load_lanes(&mut self, ty: Type, places: Places) -> Value {
        self.build(ty, |emitter, lane| {
            let address = emitter.lane_address(ty, places, lane);
            emitter.ins().load(scalar_type(ty.lane()), ACCESS, address, 0)
        })
    }

    fn store_lanes(&mut self, ty: Type, places: Places, value: Value) {
        for lane in 0..ty.lanes() as u8 {
            let (address, element) =
                (self.lane_address(ty, places, lane), self.ins().extractlane(value, lane));
            self.ins().store(ACCESS, element, address, 0);
        }
    }

    fn lane_address(&mut self, ty: Type, places: Places, lane: u8) -> Value {
        let index = match places.indices {
            Some(indices) => self.ins().extractlane(indices, lane),
            None => self.ins().iconst(I64, i64::from(lane)),
        };
        let index = self.resize(index, I64, true);
        let address = self.indexed(places.address, index, ty.lane().bytes());
        let Some(active) = places.active else { return address };
        let (is_active, sink) = (self.ins().band_imm_u(active, 1 << lane), self.sink());
        self.ins().select(is_active, address, sink)
    }
}

/// Where the lanes of a vector are in memory.
#[derive(Clone, Copy)]
struct Places {
    address: Value,
    /// Each lane's distance from the address. Without it, they are in a row.
    indices: Option<Value>,
    /// A bit for each lane that takes part. Without it, all do.
    active: Option<Value>,
}
