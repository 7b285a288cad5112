//! `SegFilter`, in one pass over memory.
//!
//! A thread packs what its chunk keeps into a buffer that stays in the cache, waits its turn to claim
//! that much of the output, and copies the buffer there.

use kenaz_imp::lower::Operand;
use kenaz_imp::{Contents, Instr, LaneOp};
use kenaz_ir::{Prim, Type};

use super::nest::{Nest, Range};

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn filter(&self) -> Vec<Operand<'a>> {
        let (b, elements) = (self.b, &self.op.elements[1..]);
        // The count is known only at the end. What is not written is never touched, and so costs little.
        let with_room_for_all = |(&result, element): (_, &Type)| {
            let shape = [vec![self.total], self.cx.scalars(&element.shape)].concat();
            self.cx.allocate_for(result, &shape, Contents::Unspecified)
        };
        let outputs: Vec<_> = self.results[1..].iter().zip(elements).map(with_room_for_all).collect();
        let streaming = self.should_stream(&outputs, b.div(self.total, 2));
        let (len, capacity) = self.buffered_chunk_len(elements);
        let claimed = b.scratch(Prim::I64, 1);
        b.store(claimed, 0, 0);
        let all_buffers = self.worker_buffers(elements, b.add(capacity, self.overrun()));

        self.for_each_chunk(self.total, len, |_, range| {
            let buffers = self.own_part(&all_buffers);
            let kept = b.declare(0);
            self.sweep_with(range, &|first| self.read_ahead(first, self.group()), &|index| {
                let values = self.element(&[index]);
                let (keep, values) = (values[0].scalar(), &values[1..]);
                if self.lanes.is_some() {
                    for (buffer, value) in buffers.iter().zip(values) {
                        b.emit(Instr::Compress {
                            memory: buffer.memory,
                            index: kept.into(),
                            value: value.scalar(),
                            keep,
                        });
                    }
                    b.assign(kept, b.add(kept, b.across_lanes(LaneOp::Count, &[keep])));
                } else {
                    // The next element overwrites one that is dropped, so there is no branch to mispredict.
                    self.write(&buffers, b.bind(kept), values);
                    b.assign(kept, b.add(kept, b.cast(keep, Prim::I64)));
                }
            });

            let offset = b.declare(0);
            self.in_turn(|| {
                b.assign(offset, b.load(claimed, 0));
                b.store(claimed, 0, b.add(offset, kept));
            });
            let offset = b.bind(offset);
            let places: Vec<_> = outputs.iter().map(|output| output.starting_at(b, offset)).collect();
            self.sweep_into(Range::new(b, 0, kept), &places, streaming, &|index, _| {
                self.read(&buffers, index)
            });
            self.fence(streaming);
        });
        self.release(&all_buffers);
        let count = b.bind(b.load(claimed, 0));
        let kept =
            outputs.iter().map(|output| output.reshaped(b, &[&[count], &output.shape[1..]].concat()).into());
        [count.into()].into_iter().chain(kept).collect()
    }
}
