//! `SegRed` over irregular segments.
//!
//! Chunks divide the elements, not the segments, so that one huge segment is shared out too. A
//! thread first computes its elements into a buffer, in full lanes whatever the segments' lengths.
//! It then folds each segment that starts in its chunk. The piece of a segment that started earlier
//! is set aside, and folded in at the end.

use std::slice;

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Expr, Query};
use kenaz_ir::{Monoid, Prim, Type, VarId};

use super::Level;
use super::nest::{Nest, Range, operands, scalars};
use super::sweep::LINE_BYTES;

/// The most lanes that fold one segment. Most segments are short, and each pays for all.
const MOST_LANES: u16 = 32;

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn reduce_segments(&self, offsets: VarId, monoid: &Monoid) -> Vec<Operand<'a>> {
        let (b, monoid, elements) = (self.b, slice::from_ref(monoid), &self.op.elements);
        let offsets = self.cx.operand(offsets).array();
        self.check_offset(self.offset(offsets, 0.into()));
        self.share_out(b.bind(b.sub(offsets.shape[0], 1)), |range| {
            self.sweep(range, &|segment| _ = self.check_segment(offsets, segment));
        });
        let outputs = self.outputs(0);
        let count = outputs[0].shape[0];
        let (len, capacity) = self.buffered_chunk_len(elements);
        // Empty segments may start at the very end, so a chunk starts there too.
        let chunks = b.add(b.div(self.total, len), 1);
        let pieces = self.buffers(elements, chunks);
        let piece_owners = self.buffers(&[Type::scalar(Prim::I64)], chunks)[0];
        let all_buffers = self.worker_buffers(elements, b.add(capacity, self.overrun()));

        self.for_each_thread(chunks, |number| {
            let range = self.chunk(self.total, len, number);
            let buffers = self.own_part(&all_buffers);
            let local = Range::new(b, 0, range.len(b));
            let read_ahead = |slot, _| self.read_ahead(b.add(range.start, slot), self.group());
            self.sweep_with(local, &read_ahead, &|slot| {
                self.write(&buffers, slot, &self.element(&[b.bind(b.add(range.start, slot))]))
            });

            let first = self.first_starting_from(offsets, Range::new(b, 0, count), range.start);
            let end =
                self.first_starting_from(offsets, Range::new(b, 0, count), b.bind(b.add(range.start, len)));
            let slot_of = |segment| {
                b.bind(b.min(b.max(b.sub(self.offset(offsets, segment), range.start), 0), local.end))
            };
            let earlier = b.bind(b.sub(first, 1));
            let upcoming = b.bind(b.add(range.start, b.mul(len, Expr::Query(Query::Workers))));
            b.store(piece_owners.memory, number, -1);
            let next_slot = b.declare(slot_of(b.max(earlier, 0)));
            self.cx.repeat(b.max(earlier, 0), end, |segment| {
                let slots = Range { start: b.bind(next_slot), end: slot_of(b.add(segment, 1)) };
                b.assign(next_slot, slots.end);
                // Folding leaves the memory idle, so each segment fetches a line of a chunk to come.
                if self.level == Level::Host {
                    self.prefetch(
                        b.add(upcoming, b.min(b.mul(b.sub(segment, earlier), LINE_BYTES / 4), len)),
                        1,
                    );
                }
                let fold = self.fold_slots(monoid, &buffers, slots);
                let set_aside = || {
                    b.store(piece_owners.memory, number, b.select(b.lt(slots.start, slots.end), segment, -1));
                    self.write(&pieces, number, &fold);
                };
                b.branch(b.eq(segment, earlier), set_aside, || self.write(&outputs, segment, &fold));
            });
        });

        self.cx.repeat(0.into(), chunks, |number| {
            let owner = b.bind(b.load(piece_owners.memory, number));
            b.when(b.le(0, owner), || self.fold_at(&outputs, owner, monoid, &self.read(&pieces, number)));
        });
        self.release(&[all_buffers, pieces, vec![piece_owners]].concat());
        operands(&outputs)
    }

    /// Folds part of some buffers that have a group of slots to spare at their end.
    fn fold_slots(&self, monoid: &[Monoid], buffers: &[Array<'a>], slots: Range<'a>) -> Vec<Operand<'a>> {
        let b = self.b;
        let Some(lanes) = self.lanes.filter(|_| monoid[0].commutative) else {
            return self.fold(monoid, slots, &|slot| self.read(buffers, slot));
        };
        // No branch depends on a length below one group, since it would often be mispredicted.
        let neutral = self.neutral(monoid);
        let total = self.accumulator(&neutral);
        let count = lanes.group.min(MOST_LANES).max(lanes.register);
        let (groups, tail) = self.split(slots, count);
        self.in_lanes(count, |lane| {
            let is_inside = self.is_before(tail.end, tail.start, lane);
            let last = self.read(buffers, b.add(tail.start, lane)).into_iter().zip(&neutral);
            let last =
                last.map(|(value, neutral)| b.bind(b.select(is_inside, value.scalar(), neutral.scalar())));
            let own = self.accumulator(&scalars(&last.collect::<Vec<_>>()));
            b.repeat(groups.start, groups.end, count.into(), |first| {
                self.absorb(&own, monoid, &self.read(buffers, b.add(first, lane)));
            });
            self.replace(&total, &self.fold_lanes(monoid, count, self.finish(own)));
        });
        self.finish(total)
    }
}
