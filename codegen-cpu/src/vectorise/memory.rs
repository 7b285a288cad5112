//! Loads and stores. The form of the address picks the instruction.
//!
//! Each takes `active`, the lanes that take part, of which there is at least one.

use kenaz_imp::{Expr, Instr, Query, StoreHint, Type, Var, VectorOp};
use kenaz_ir::Prim;
use kenaz_ir::ScalarOp::*;

use super::registers::Registers;
use super::value::{Address, Parts, Value};
use crate::Isa;

/// The longest stride at which whole loads and shuffles beat one load for each lane.
const LONGEST_INTERLEAVING: i128 = 4;
/// The fewest lanes of a register for which that is worth a test at run time.
const LEAST_INTERLEAVED: u16 = 8;

impl<'a> Registers<'a, '_> {
    pub(super) fn load(&self, address: Address<'a>, active: Value<'a>) -> Value<'a> {
        match address.offset {
            Value::Uniform(offset) => {
                Value::Uniform(self.b.bind(self.b.load(self.pointer(address, offset), 0)))
            }
            Value::Piecewise(piecewise) => {
                let prim = stored(address.prim);
                let loaded = self.either(piecewise.holds, prim, |holds| match holds {
                    true if piecewise.usual.as_uniform().is_some() => self
                        .op(Cast(prim), &[self.load(Address { offset: piecewise.usual, ..address }, active)]),
                    true => Value::Varying(
                        self.load_parts(Address { offset: piecewise.usual, ..address }, active),
                    ),
                    false => Value::Varying(self.load_each(address, active)),
                });
                self.op(Cast(address.prim), &[loaded])
            }
            Value::Affine { stride, .. } if stride.as_int().is_none() && active.as_uniform().is_some() => {
                self.cast(self.load_by_stride(address, active, 2), address.prim)
            }
            _ => self.cast(Value::Varying(self.load_parts(address, active)), address.prim),
        }
    }

    /// A load whose stride is known only at run time, and is often short: the channels of a pixel, or the
    /// coordinates of a point. Each short one from `least` on gets code of its own.
    fn load_by_stride(&self, address: Address<'a>, active: Value<'a>, least: i64) -> Value<'a> {
        let prim = stored(address.prim);
        match address.offset {
            Value::Affine { base, stride }
                if i128::from(least) <= LONGEST_INTERLEAVING
                    && self.ty(prim).lanes() >= LEAST_INTERLEAVED =>
            {
                self.either(self.pure(self.b.eq(stride, least)), prim, |holds| match holds {
                    true => {
                        let offset = Value::affine(base, least.into());
                        Value::Varying(self.load_parts(Address { offset, ..address }, active))
                    }
                    false => self.load_by_stride(address, active, least + 1),
                })
            }
            _ => Value::Varying(self.load_parts(address, active)),
        }
    }

    /// The registers of a load, with `bool` as `u8`.
    pub(super) fn load_parts(&self, address: Address<'a>, active: Value<'a>) -> Parts<'a> {
        let (prim, is_full) = (stored(address.prim), active.as_uniform().is_some());
        let Value::Affine { base, stride } = address.offset else { return self.gather(address, active) };
        let (memory, ty) = (self.pointer(address, base), self.ty(prim));
        match stride.as_int() {
            Some(1) if is_full => self.each(ty, |first| self.load_row(ty, memory, i64::from(first).into())),
            Some(1) => {
                let masks = self.mask(active, prim.bits());
                self.each(ty, |first| {
                    let operands =
                        [self.b.offset(memory, i64::from(first)), masks[usize::from(first / ty.lanes())]];
                    self.b.bind(Expr::Vector(VectorOp::Load, ty, self.b.slice(&operands)))
                })
            }
            Some(-1) => {
                let forwards = self.load_parts(self.mirrored(address), self.reverse_mask(active));
                self.parts(self.reverse(Value::Varying(forwards)))
            }
            Some(stride @ 2..=LONGEST_INTERLEAVING) if is_full => {
                self.each(ty, |first| self.load_interleaved(ty, memory, first.into(), stride as i64))
            }
            _ if is_full => self.build(prim, |lane| {
                let element = self.b.load(memory, self.scalar(Mul, &[i64::from(lane).into(), stride]));
                self.b.bind(self.b.cast(element, prim))
            }),
            _ => self.gather(address, active),
        }
    }

    pub(super) fn load_row(&self, ty: Type, memory: Var, index: Expr<'a>) -> Expr<'a> {
        self.b.bind(Expr::Vector(VectorOp::Load, ty, self.b.slice(&[self.b.offset(memory, index)])))
    }

    /// One register of a strided load. The last row is moved back to end at the last lane's
    /// element, as the array may end there.
    fn load_interleaved(&self, ty: Type, memory: Var, first: i64, stride: i64) -> Expr<'a> {
        let lanes = i64::from(ty.lanes());
        let start = |row: i64| (row * lanes).min((lanes - 1) * (stride - 1));
        let rows: Vec<_> =
            (0..stride).map(|row| self.load_row(ty, memory, (first * stride + start(row)).into())).collect();
        let source = |at: i64| (rows[(at / lanes) as usize], (at - start(at / lanes)) as u16);
        self.assemble(&(0..lanes).map(|lane| source(lane * stride)).collect::<Vec<_>>())
    }

    /// A loop of scalar loads, which is the shortest code for a load that seldom happens.
    fn load_each(&self, address: Address<'a>, active: Value<'a>) -> Parts<'a> {
        let (b, ty) = (self.b, self.ty(stored(address.prim)));
        let loaded = b.scratch(ty.prim(), self.count.into());
        self.for_each_lane(active, |lane| {
            let element = b.load(self.pointer(address, self.extract(address.offset, lane)), 0);
            b.store(loaded, lane, b.cast(element, ty.prim()));
        });
        self.each(ty, |first| self.load_row(ty, loaded, i64::from(first).into()))
    }

    fn gather(&self, address: Address<'a>, active: Value<'a>) -> Parts<'a> {
        let prim = stored(address.prim);
        let (memory, indices) = self.indices(address);
        let lanes = indices[0].ty().lanes().min(self.ty(prim).lanes());
        let masks =
            active.as_uniform().is_none().then(|| self.regroup(self.mask(active, prim.bits()), lanes));
        let pieces = self.regroup(indices, lanes).iter().enumerate().map(|(k, &index)| {
            let operands =
                self.collect([memory.into(), index].into_iter().chain(masks.map(|masks| masks[k])));
            self.b.bind(Expr::Vector(VectorOp::Gather, Type::Vector { prim, lanes }, operands))
        });
        self.regroup(self.collect(pieces), self.ty(prim).lanes())
    }

    pub(super) fn store(&self, address: Address<'a>, value: Value<'a>, active: Value<'a>, hint: StoreHint) {
        let (b, prim, is_full) = (self.b, stored(address.prim), active.as_uniform().is_some());
        if let (Value::Uniform(offset), true) = (address.offset, is_full || value.as_uniform().is_some()) {
            let last = self.extract(value, i64::from(self.count - 1).into());
            return b.store(self.pointer(address, offset), 0, last);
        }
        let value = self.op(Cast(prim), &[value]);
        match address.offset {
            Value::Affine { base, stride } if stride.as_int() == Some(1) => {
                let (memory, parts) = (self.pointer(address, base), self.parts(value));
                let masks = (!is_full).then(|| self.mask(active, prim.bits()));
                for (k, &value) in parts.iter().enumerate() {
                    let index = (k as i64 * i64::from(value.ty().lanes())).into();
                    b.emit(match masks {
                        Some(masks) => Instr::StoreMasked { memory, index, value, mask: masks[k] },
                        None => Instr::Store { memory, index, value, hint },
                    });
                }
            }
            Value::Affine { stride, .. } if stride.as_int() == Some(-1) => {
                self.store(
                    self.mirrored(address),
                    self.reverse(value),
                    self.reverse_mask(active),
                    StoreHint::Cached,
                );
            }
            offset if is_full => {
                for lane in (0..i64::from(self.count)).map(Expr::from) {
                    let element = b.cast(self.extract(value, lane), address.prim);
                    b.store(self.pointer(address, self.extract(offset, lane)), 0, element);
                }
            }
            _ => {
                let (memory, indices) = self.indices(address);
                let lanes = indices[0].ty().lanes().min(self.ty(prim).lanes());
                let [indices, parts, masks] = [indices, self.parts(value), self.mask(active, prim.bits())]
                    .map(|parts| self.regroup(parts, lanes));
                for ((&index, &value), &mask) in indices.iter().zip(parts).zip(masks) {
                    b.emit(Instr::StoreMasked { memory, index, value, mask });
                }
            }
        }
    }

    /// See [`Instr::Compress`].
    pub(super) fn compress(&self, memory: Var, value: Value<'a>, keep: Value<'a>) {
        let prim = stored(value.prim());
        // x86 packs only lanes of 32 bits or more.
        let is_x86 = matches!(self.target.isa, Isa::Avx2 | Isa::Avx512);
        let packed = if is_x86 && prim.bits() < 32 { Prim::I32 } else { prim };
        let mut written = Expr::from(0);
        for (&part, &mask) in
            self.parts(self.op(Cast(packed), &[value])).iter().zip(self.mask(keep, packed.bits()))
        {
            let front = self.vector(VectorOp::Pack, part.ty(), &[part, self.bits(mask)]);
            let front = if packed == prim {
                front
            } else {
                Expr::Op(Cast(prim), part.ty().with_lane(prim), self.b.slice(&[front]))
            };
            self.b.store(memory, written, front);
            written = self.scalar(Add, &[written, self.population(mask)]);
        }
    }

    /// The address at one scalar distance from the base.
    pub(super) fn pointer(&self, address: Address<'a>, offset: Expr<'a>) -> Var {
        let pointer = match address.base {
            Some(base) => self.pure(self.b.offset(base, offset)),
            None => {
                let bytes = self.b.mul(offset, address.prim.bytes() as i64);
                self.vector(VectorOp::Reinterpret, Type::Memory(address.prim), &[bytes])
            }
        };
        let Expr::Var(pointer) = pointer else { unreachable!("an address is never a constant") };
        pointer
    }

    /// The distance of each lane's address from address zero, in elements.
    pub(super) fn absolute(&self, address: Address<'a>) -> Value<'a> {
        let Some(base) = address.base else { return address.offset };
        let size = i64::from(address.prim.bytes().ilog2());
        let base = self.scalar(Shr, &[Expr::Query(Query::Address(base)), size.into()]);
        self.op(Add, &[address.offset, Value::Uniform(base)])
    }

    /// One address, and each lane's distance from it as an `i32` if possible.
    fn indices(&self, address: Address<'a>) -> (Var, Parts<'a>) {
        let (offset, indices) = match address.offset {
            Value::Widened { offset, narrow } if narrow[0].ty().prim() == Prim::U32 => {
                (self.scalar(Add, &[offset, (1 << 31).into()]), self.centred(Value::Varying(narrow)))
            }
            Value::Widened { offset, narrow } => (offset, self.cast(Value::Varying(narrow), Prim::I32)),
            Value::Affine { base, stride } => (base, Value::affine(0.into(), stride)),
            offset => (0.into(), offset),
        };
        (self.pointer(address, offset), self.parts(indices))
    }

    /// The addresses of a stride of -1, from the last lane's to the first's.
    fn mirrored(&self, address: Address<'a>) -> Address<'a> {
        let base = self.extract(address.offset, i64::from(self.count - 1).into());
        Address { offset: Value::Affine { base, stride: 1.into() }, ..address }
    }

    fn reverse_mask(&self, active: Value<'a>) -> Value<'a> {
        if active.as_uniform().is_some() { active } else { self.reverse(active) }
    }
}

/// The type of the lanes that hold an element of memory.
pub(super) fn stored(prim: Prim) -> Prim {
    if prim == Prim::Bool { Prim::U8 } else { prim }
}
