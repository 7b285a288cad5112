//! `SegScan`, by reducing and then scanning.
//!
//! One kernel folds each chunk but the last, a second scans those folds, and a third scans each
//! chunk from the fold of the ones before it. The input is read twice and the output written once,
//! and no group waits for another. One chunk needs only the third kernel.

use std::slice;

use kenaz_imp::Expr;
use kenaz_imp::lower::{Accumulator, Array, Operand, Range, operands};
use kenaz_ir::{Body, Direction, Inclusion, Monoid, ScanKind, Type};

use super::nest::{Nest, Source};
use super::operator::Operator;
use super::worker::{Crew, Scan, Worker};

impl<'n, 'a, 'p> Nest<'n, 'a, 'p> {
    pub(super) fn scan(&self, monoid: &Monoid, kind: ScanKind, after: &Body) -> Vec<Operand<'a>> {
        let (b, parts, scanned) = (self.b, &self.op.elements[..], monoid.neutral.len());
        let operator = match kind.direction {
            Direction::FromLeft => Operator::Monoids(slice::from_ref(monoid)),
            Direction::FromRight => Operator::Flipped(slice::from_ref(monoid)),
        };
        let index_of = |step| match kind.direction {
            Direction::FromLeft => step,
            Direction::FromRight => b.bind(b.sub(b.sub(self.total, 1), step)),
        };
        let outputs = self.outputs(scanned);
        let deliver = &|step, values: &[Operand<'a>]| {
            let index = index_of(step);
            let args = [&[index.into()], values].concat();
            self.write(&outputs, index, &self.cx.apply_into(after, &args, self.rows(&outputs, index)));
        };
        let scan_range = |worker: &Worker<'_, 'n, 'a, 'p>, source: &Source<'a>, range, first| {
            let element = &|step| self.get(source, index_of(step));
            worker.scan(&Scan { operator, inclusion: kind.inclusion, parts, element, deliver }, range, first)
        };
        if !self.gpu.on_host() {
            let first = self.accumulator(&self.identity(operator));
            let total = scan_range(&self.alone(), &Source::Computed, Range::new(b, 0, self.total), first);
            return [total, operands(&outputs)].concat();
        }

        let (crew, totals) = (self.crew(parts), self.totals(scanned));
        let chunks = self.chunks(crew);
        let last = b.bind(b.sub(chunks.count, 1));
        self.with_repeatable(|source| {
            let carries = self.carries(crew, operator, &parts[..scanned], last, |worker| {
                let element = |step| self.first_parts(self.get(source, index_of(step)), scanned);
                worker.fold(operator, self.chunk(self.total, chunks.len, worker.task), chunks.len, &element)
            });
            self.for_each_task(crew, "scan", chunks.count, |worker| {
                let range = self.chunk(self.total, chunks.len, worker.task);
                let total =
                    scan_range(worker, source, range, self.carry_into(operator, &carries, worker.task));
                worker.lead(|| {
                    b.branch(
                        b.eq(worker.task, last),
                        || self.set_totals(&totals, &total),
                        || self.release(&total),
                    )
                });
            });
            self.release(&carries);
        });
        self.totals_and(&totals, &outputs)
    }

    /// The inclusive scan of what `fold_chunk` gives for each of `count` tasks. The caller releases it.
    pub(super) fn carries(
        &self,
        crew: Crew,
        operator: Operator,
        parts: &[Type],
        count: Expr<'a>,
        fold_chunk: impl FnOnce(&Worker<'_, 'n, 'a, 'p>) -> Vec<Operand<'a>>,
    ) -> Vec<Array<'a>> {
        let b = self.b;
        let (folds, carries) = (self.buffers(parts, count), self.buffers(parts, count));
        self.for_each_task(crew, "fold_chunks", count, |worker| {
            let fold = fold_chunk(worker);
            worker.lead(|| self.write(&folds, worker.task, &fold));
        });
        self.for_each_task(crew, "scan_chunks", b.min(count, 1), |worker| {
            let scan = Scan {
                operator,
                inclusion: Inclusion::Inclusive,
                parts,
                element: &|chunk| self.read(&folds, chunk),
                deliver: &|chunk, carry| self.write(&carries, chunk, carry),
            };
            self.release(&worker.scan(
                &scan,
                Range::new(b, 0, count),
                self.accumulator(&self.identity(operator)),
            ));
        });
        self.release(&folds);
        carries
    }

    /// The fold of all that comes before a chunk.
    pub(super) fn carry_into(
        &self,
        operator: Operator,
        carries: &[Array<'a>],
        chunk: Expr<'a>,
    ) -> Accumulator<'a> {
        let (b, carry) = (self.b, self.accumulator(&self.identity(operator)));
        b.when(b.lt(0, chunk), || self.replace(&carry, &self.read(carries, b.bind(b.sub(chunk, 1)))));
        carry
    }
}
