//! `SegFilter`: a scan of what is kept gives each element its place.
//!
//! The host reads the count before the last kernel, so the results have their exact size. Where it
//! has no other need of the count, that stays in its cell, and the results get room for every element.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand, operands};
use kenaz_ir::{Inclusion, Prim, Type};

use super::nest::{Nest, Source};
use super::operator::Operator;
use super::regular::Segments;
use super::worker::Scan;

/// Counts within a chunk.
const NARROW: Operator = Operator::Sum(Prim::U32);
/// Counts across chunks.
const WIDE: Operator = Operator::Sum(Prim::I64);
/// Beyond this many scalars of room, the memory matters more than the wait.
const MOST_ROOM: i64 = 1 << 22;

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn filter(&self) -> Vec<Operand<'a>> {
        let (count, outputs) = match self.gpu.on_host() {
            true => self.with_repeatable(|source| self.filter_chunks(source)),
            false => self.filter_alone(),
        };
        [vec![count.into()], operands(&outputs)].concat()
    }

    fn filter_alone(&self) -> (Expr<'a>, Vec<Array<'a>>) {
        let b = self.b;
        let (outputs, kept) = (self.buffers(&self.op.elements[1..], self.total), b.declare(0));
        self.cx.repeat(0.into(), self.total, |index| {
            let element = self.element(&[index]);
            // The next element overwrites one that is dropped, so that threads do not diverge.
            self.write(&outputs, b.bind(kept), &element[1..]);
            b.assign(kept, b.add(kept, b.cast(element[0].scalar(), Prim::I64)));
        });
        let count = b.bind(kept);
        self.gpu.note_bound(count, self.total);
        (
            count,
            outputs
                .iter()
                .map(|output| output.reshaped(b, &[&[count], &output.shape[1..]].concat()))
                .collect(),
        )
    }

    fn filter_chunks(&self, source: &Source<'a>) -> (Expr<'a>, Vec<Array<'a>>) {
        let (b, elements) = (self.b, &self.op.elements);
        let parts = &[&[Type::scalar(Prim::U32)], &elements[..]].concat();
        let crew = self.crew(parts);
        let whole = Segments::whole(self, crew);
        let chunks = whole.chunks;
        let element = &|index| {
            let element = self.get(source, index);
            [vec![b.bind(b.cast(element[0].scalar(), Prim::U32)).into()], element].concat()
        };
        let ends = whole.carries(WIDE, &[Type::scalar(Prim::I64)], chunks.count, |worker, chunk| {
            let kept = worker.fold(NARROW, chunk.range, &|index| self.first_parts(element(index), 1));
            vec![b.cast(kept[0].scalar(), Prim::I64).into()]
        });
        let count = || self.read(&ends, b.sub(chunks.count, 1))[0].scalar();
        let cell = self.gpu.cells.reserved(self.results[0]);
        let room = if cell.is_some() { self.ample_room(count) } else { count() };
        let outputs = self.buffers(&elements[1..], room);

        let tasks =
            if cell.is_some() { chunks.count } else { b.bind(b.select(b.lt(0, room), chunks.count, 0)) };
        whole.for_each_chunk("filter", tasks, |worker, chunk| {
            if let Some(cell) = cell {
                worker.lead(|| b.when(b.eq(chunk.number, 0), || cell.set(b, count())));
            }
            let first = self.finish(whole.carry_into(WIDE, &ends, chunk))[0].scalar();
            let deliver = &|_, values: &[Operand<'a>]| {
                let place = b.bind(b.add(first, b.cast(values[0].scalar(), Prim::I64)));
                // A driver may round the test differently this time, and so keep more.
                b.when(b.and(values[1].scalar(), b.lt(place, room)), || {
                    self.write(&outputs, place, &values[2..])
                });
            };
            let scan = Scan { operator: NARROW, inclusion: Inclusion::Exclusive, parts, element, deliver };
            worker.scan(&scan, chunk.range, self.accumulator(&self.identity(NARROW)));
        });
        self.release(&ends);
        (cell.map_or(room, |cell| cell.value(b)), outputs)
    }

    /// The length of the input, or if that is too much to set aside, the count that `read` emits.
    fn ample_room(&self, read: impl FnOnce() -> Expr<'a>) -> Expr<'a> {
        let (b, room) = (self.b, self.b.declare(self.total));
        let rows = self.op.elements.iter().map(|part| b.product(&self.cx.scalars(&part.shape)));
        let widest = rows.fold(1.into(), |widest: Expr, row| b.max(widest, row));
        b.when(b.lt(b.div(MOST_ROOM, widest), self.total), || b.assign(room, read()));
        b.bind(room)
    }
}
