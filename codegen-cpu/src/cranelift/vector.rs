//! Operations on whole vectors. See Note [Short vectors].

use cranelift_codegen::ir::types::{I8, I8X16, I32, I64};
use cranelift_codegen::ir::{self, InstBuilder, Value};
use kenaz_imp::{Expr, Type, VectorOp};
use kenaz_ir::Scalar;

use super::builder::{Emitter, VECTOR_BYTES, register_type, scalar_type, used_bytes};
use super::memory::ACCESS;

/// The most lanes that one table packs, which has an entry for each mask.
const TABLE_LANES: usize = 8;

impl Emitter<'_, '_> {
    pub(super) fn vector_op(&mut self, op: VectorOp, ty: Type, operands: &[Expr]) -> Value {
        use VectorOp::*;
        let constants = || operands.iter().map(|operand| operand.as_const()).collect::<Option<Vec<_>>>();
        if let (Broadcast | Build, Type::Vector { .. }) = (op, ty)
            && let Some(lanes) = constants()
        {
            return self.constant_lanes(&lanes);
        }
        let (args, from) = (self.exprs(operands), operands[0].ty());
        match (op, &args[..]) {
            (RecipEstimate | RsqrtEstimate, &[a]) => {
                let (one, divisor) =
                    (self.number(ty, 1), if op == RsqrtEstimate { self.ins().sqrt(a) } else { a });
                self.ins().fdiv(one, divisor)
            }
            (Lesser | Greater, &[a, b]) => self.extreme(op == Lesser, a, b),
            (Truncate, &[a]) => self.truncate(a, from, ty),
            (Broadcast, &[a]) => {
                let lane =
                    if let Type::Mask { .. } = ty { self.ins().bmask(scalar_type(ty.lane()), a) } else { a };
                self.ins().splat(register_type(ty), lane)
            }
            (Build, _) => self.build(ty, |_, lane| args[usize::from(lane)]),
            (Extract(lane), &[a]) => self.ins().extractlane(a, lane as u8),
            (Shuffle(pattern), &[a, b]) => self.shuffle(from, [a, b], pattern),
            (Reinterpret, &[a]) => self.view(a, register_type(ty)),
            (Seldom, &[a]) => a,
            (Any, &[mask]) if used_bytes(from) == VECTOR_BYTES && !self.unit.is_x86() => {
                self.ins().vany_true(mask)
            }
            (Any, &[mask]) => {
                let bits = self.mask_bits(from, mask);
                self.is_nonzero(bits)
            }
            (Bits, &[mask]) => {
                let bits = self.mask_bits(from, mask);
                self.ins().uextend(I64, bits)
            }
            (Pack, &[a, bits]) => self.pack(ty, a, bits),
            (Load, &[address]) => self.load_row(ty, address),
            (Load, &[address, mask]) => self.load_masked(ty, address, mask),
            (Gather, &[address, indices, ref mask @ ..]) => {
                self.gather(ty, address, indices, mask.first().copied())
            }
            _ => panic!("`{}` does not take {} operands", op.name(), args.len()),
        }
    }

    /// A vector that is filled lane by lane.
    pub(super) fn build(&mut self, ty: Type, mut of_lane: impl FnMut(&mut Self, u8) -> Value) -> Value {
        let first = of_lane(self, 0);
        let start = match ty.lane().bits() {
            32.. => self.ins().scalar_to_vector(register_type(ty), first),
            _ => self.ins().splat(register_type(ty), first),
        };
        (1..ty.lanes() as u8).fold(start, |vector, lane| {
            let scalar = of_lane(self, lane);
            self.ins().insertlane(vector, scalar, lane)
        })
    }

    /// An `i32` with a bit for each lane of a mask that goes with `ty`.
    pub(super) fn mask_bits(&mut self, ty: Type, mask: Value) -> Value {
        let bits = self.ins().vhigh_bits(I32, mask);
        if used_bytes(ty) == VECTOR_BYTES { bits } else { self.ins().band_imm_u(bits, (1 << ty.lanes()) - 1) }
    }

    fn shuffle(&mut self, from: Type, sources: [Value; 2], pattern: &[u16]) -> Value {
        let (size, lanes) = (from.lane().bytes(), usize::from(from.lanes()));
        if (0..).zip(pattern).all(|(lane, &entry)| entry == lane && entry < from.lanes()) {
            return sources[0];
        }
        // The spare lanes repeat the pattern on the sources' spare lanes. Joining two short vectors is
        // then an interleaving, which every machine has.
        let source_of = |byte: usize| {
            let (round, entry) =
                (byte / size / pattern.len(), usize::from(pattern[byte / size % pattern.len()]));
            let within = (round * lanes + entry % lanes) * size + byte % size;
            entry / lanes * VECTOR_BYTES + within % VECTOR_BYTES
        };
        self.shuffle_bytes(sources, (0..VECTOR_BYTES).map(source_of).collect(), register_type(from))
    }

    /// A vector of type `ty`, whose each byte is the one at a position in two vectors.
    pub(super) fn shuffle_bytes(
        &mut self,
        mut sources: [Value; 2],
        positions: Vec<usize>,
        ty: ir::Type,
    ) -> Value {
        // Cranelift has cheaper forms for one source, if that is also given as the other.
        let first = sources[positions[0] / VECTOR_BYTES];
        if positions.iter().all(|position| sources[position / VECTOR_BYTES] == first) {
            sources = [first; 2];
        }
        let span = if sources[0] == sources[1] { VECTOR_BYTES } else { 2 * VECTOR_BYTES };
        let positions: Vec<_> = positions.into_iter().map(|position| (position % span) as u8).collect();
        let positions = self.cursor.func.dfg.immediates.push(positions.into());
        let a = self.view(sources[0], I8X16);
        let b = if sources[0] == sources[1] { a } else { self.view(sources[1], I8X16) };
        let bytes = self.ins().shuffle(a, b, positions);
        self.view(bytes, ty)
    }

    /// See [`VectorOp::Pack`].
    fn pack(&mut self, ty: Type, value: Value, bits: Value) -> Value {
        let size = ty.lane().bytes();
        let mut order = self.packing_order(size, bits);
        if usize::from(ty.lanes()) > TABLE_LANES {
            // The order of the upper half moves up past the lanes that the lower half keeps.
            let (low, high) = (self.ins().ireduce(I8, bits), self.ins().ushr_imm_u(bits, TABLE_LANES as i64));
            let (upper, half) = (self.packing_order(size, high), self.number(ty, TABLE_LANES as i128));
            let (upper, kept) = (self.ins().iadd(upper, half), self.ins().popcnt(low));
            let lanes: Vec<_> = (0..VECTOR_BYTES as u8).map(Scalar::from).collect();
            let (lanes, kept) = (self.constant_lanes(&lanes), self.ins().splat(I8X16, kept));
            let sources = self.ins().isub(lanes, kept);
            let moved = self.swizzle(upper, sources);
            order = self.ins().bor(order, moved);
        }
        let bytes = self.view(value, I8X16);
        let packed = self.swizzle(bytes, order);
        self.view(packed, register_type(ty))
    }

    /// The positions of the bytes of the lanes that the low bits choose, followed by zeros.
    fn packing_order(&mut self, lane_bytes: usize, bits: Value) -> Value {
        let masks = 1_usize << TABLE_LANES.min(VECTOR_BYTES / lane_bytes);
        let entry = |mask: usize| {
            let kept = (0..VECTOR_BYTES as u8)
                .filter(move |&byte| mask >> (usize::from(byte) / lane_bytes) & 1 == 1);
            kept.chain(std::iter::repeat(0)).take(VECTOR_BYTES)
        };
        let kind = lane_bytes.ilog2() as usize;
        let start = self.unit.pack_tables[kind]
            .unwrap_or_else(|| self.unit.add_data(&(0..masks).flat_map(entry).collect::<Vec<_>>()));
        self.unit.pack_tables[kind] = Some(start);
        let (table, mask) = (self.data(start), self.ins().band_imm_u(bits, masks as i64 - 1));
        let address = self.indexed(table, mask, VECTOR_BYTES);
        self.ins().load(I8X16, ACCESS, address, 0)
    }

    /// The bytes at some positions below 16, and zero for a negative position.
    fn swizzle(&mut self, bytes: Value, positions: Value) -> Value {
        if self.unit.is_x86() {
            self.ins().x86_pshufb(bytes, positions)
        } else {
            self.ins().swizzle(bytes, positions)
        }
    }
}
