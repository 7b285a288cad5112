//! `SegScan`, by reducing and then scanning.
//!
//! One kernel folds each chunk but a segment's last, a second scans those folds, and a third scans each
//! chunk from the fold of the ones before it. The input is read twice and the output written once,
//! and no group waits for another. Segments of one chunk need only the third kernel.

use std::slice;

use kenaz_imp::Expr;
use kenaz_imp::lower::{Accumulator, Array, Operand, Range, operands};
use kenaz_ir::{Body, Direction, Inclusion, Monoid, ScanKind, Type};

use super::nest::{Nest, Source};
use super::operator::Operator;
use super::reduce::{SegmentElements, TakeTotal};
use super::regular::{Chunk, Segments};
use super::worker::{Elements, Scan, Worker};

/// Is lent what the `after` of a scan takes: an index, the partial fold there, and the parts that passed by.
type Deliver<'f, 'a> = &'f dyn Fn(&[Operand<'a>]);

/// The scan of a segment, which is met in *steps* from the end that it starts at.
#[derive(Clone, Copy)]
pub(super) struct Sweep<'s, 'a> {
    pub(super) monoid: &'s Monoid,
    pub(super) kind: ScanKind,
    /// The parts of an element: those that are scanned, and then any that pass by.
    pub(super) parts: &'s [Type],
    pub(super) len: Expr<'a>,
}

impl<'s, 'a> Sweep<'s, 'a> {
    fn operator(self) -> Operator<'s> {
        match self.kind.direction {
            Direction::FromLeft => Operator::Monoids(slice::from_ref(self.monoid)),
            Direction::FromRight => Operator::Flipped(slice::from_ref(self.monoid)),
        }
    }

    fn index(self, nest: &Nest<'_, 'a, '_>, step: Expr<'a>) -> Expr<'a> {
        let b = nest.b;
        match self.kind.direction {
            Direction::FromLeft => step,
            Direction::FromRight => b.bind(b.sub(b.sub(self.len, 1), step)),
        }
    }

    /// Scans a range of steps, going on from `fold`. It gives the fold of it all.
    fn run(
        self,
        worker: &Worker<'_, '_, 'a, '_>,
        steps: Range<'a>,
        fold: Accumulator<'a>,
        element: Elements<'_, 'a>,
        deliver: Deliver<'_, 'a>,
    ) -> Vec<Operand<'a>> {
        let scan = Scan {
            operator: self.operator(),
            inclusion: self.kind.inclusion,
            parts: self.parts,
            element: &|step| element(self.index(worker.nest, step)),
            deliver: &|step, values| deliver(&[&[self.index(worker.nest, step).into()], values].concat()),
        };
        worker.scan(&scan, steps, fold)
    }
}

impl<'n, 'a, 'p> Nest<'n, 'a, 'p> {
    pub(super) fn scan(&self, monoid: &Monoid, kind: ScanKind, after: &Body) -> Vec<Operand<'a>> {
        let sweep = Sweep { monoid, kind, parts: &self.op.elements, len: self.total };
        let outputs = self.outputs(monoid.neutral.len());
        if !self.gpu.on_host() {
            return [self.scan_by(&self.alone(), sweep, after, &outputs), operands(&outputs)].concat();
        }
        let (whole, totals) =
            (Segments::whole(self, self.crew(sweep.parts)), self.totals(monoid.neutral.len()));
        self.with_repeatable(|source| {
            let deliver = &|_, args: &[Operand<'a>]| self.store_after(after, args, &outputs);
            whole.scan(sweep, &|_, index| self.get(source, index), deliver, &|_, fold| {
                self.set_totals(&totals, fold)
            });
        });
        self.totals_and(&totals, &outputs)
    }

    /// Has one worker scan the whole space, and gives the total to all of its threads.
    pub(super) fn scan_by(
        &self,
        worker: &Worker<'_, 'n, 'a, 'p>,
        sweep: Sweep<'_, 'a>,
        after: &Body,
        outputs: &[Array<'a>],
    ) -> Vec<Operand<'a>> {
        let (steps, first) =
            (Range::new(self.b, 0, self.total), self.accumulator(&self.identity(sweep.operator())));
        let element = &|index| self.get(&Source::Computed, index);
        sweep.run(worker, steps, first, element, &|args| self.store_after(after, args, outputs))
    }

    fn store_after(&self, after: &Body, args: &[Operand<'a>], outputs: &[Array<'a>]) {
        let index = args[0].scalar();
        self.write(outputs, index, &self.cx.apply_into(after, args, self.rows(outputs, index)));
    }
}

impl<'n, 'a, 'p> Segments<'_, 'n, 'a, 'p> {
    /// An element may be asked for twice. `deliver` gets a segment, and then what a [`Deliver`] does.
    pub(super) fn scan(
        &self,
        sweep: Sweep<'_, 'a>,
        element: SegmentElements<'_, 'a>,
        deliver: &dyn Fn(Expr<'a>, &[Operand<'a>]),
        total: TakeTotal<'_, 'a>,
    ) {
        let (nest, b, operator, scanned) =
            (self.nest, self.nest.b, sweep.operator(), sweep.monoid.neutral.len());
        let last = b.bind(b.sub(self.chunks.count, 1));
        let carries = self.carries(operator, &sweep.parts[..scanned], last, |worker, chunk| {
            let element = |step| nest.first_parts(element(chunk.segment, sweep.index(nest, step)), scanned);
            worker.fold(operator, chunk.range, &element)
        });
        self.for_each_chunk("scan", self.chunks.count, |worker, chunk @ Chunk { segment, number, range }| {
            let carry = self.carry_into(operator, &carries, chunk);
            let fold = sweep
                .run(worker, range, carry, &|index| element(segment, index), &|args| deliver(segment, args));
            worker.lead(|| b.branch(b.eq(number, last), || total(segment, &fold), || nest.release(&fold)));
        });
        nest.release(&carries);
    }

    /// The inclusive scan, within each segment, of what `fold_chunk` gives for its first `count` chunks.
    /// The caller releases it.
    pub(super) fn carries(
        &self,
        operator: Operator,
        parts: &[Type],
        count: Expr<'a>,
        fold_chunk: impl FnOnce(&Worker<'_, 'n, 'a, 'p>, Chunk<'a>) -> Vec<Operand<'a>>,
    ) -> Vec<Array<'a>> {
        let (nest, folds, carries) = (self.nest, self.buffers(parts, count), self.buffers(parts, count));
        self.for_each_chunk("fold_chunks", count, |worker, chunk| {
            let fold = fold_chunk(worker, chunk);
            worker.lead(|| nest.write(&folds, self.place(chunk.segment, chunk.number), &fold));
        });
        self.for_each_segment("scan_chunks", count, |worker, segment| {
            let scan = Scan {
                operator,
                inclusion: Inclusion::Inclusive,
                parts,
                element: &|chunk| nest.read(&folds, self.place(segment, chunk)),
                deliver: &|chunk, carry| nest.write(&carries, self.place(segment, chunk), carry),
            };
            let first = nest.accumulator(&nest.identity(operator));
            nest.release(&worker.scan(&scan, Range::new(nest.b, 0, count), first));
        });
        nest.release(&folds);
        carries
    }

    /// The fold of all that comes before a chunk in its segment.
    pub(super) fn carry_into(
        &self,
        operator: Operator,
        carries: &[Array<'a>],
        chunk: Chunk<'a>,
    ) -> Accumulator<'a> {
        let (nest, b) = (self.nest, self.nest.b);
        let carry = nest.accumulator(&nest.identity(operator));
        b.when(b.lt(0, chunk.number), || {
            nest.replace(&carry, &nest.read(carries, self.place(chunk.segment, b.sub(chunk.number, 1))));
        });
        carry
    }
}
