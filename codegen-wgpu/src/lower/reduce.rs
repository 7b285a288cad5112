//! `SegRed`. One kernel folds each chunk, and where a segment has several, a second folds their results.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Operand, Range, operands};
use kenaz_ir::{Monoid, Type};

use super::nest::Nest;
use super::operator::Operator;
use super::regular::Segments;

/// Emits the element of a segment at an index. The caller releases it.
pub(super) type SegmentElements<'f, 'a> = &'f dyn Fn(Expr<'a>, Expr<'a>) -> Vec<Operand<'a>>;
/// Takes over the fold of a segment.
pub(super) type TakeTotal<'f, 'a> = &'f dyn Fn(Expr<'a>, &[Operand<'a>]);

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn reduce(&self, monoids: &[Monoid]) -> Vec<Operand<'a>> {
        let operator = Operator::Monoids(monoids);
        let parts = &self.op.elements[..self.identity(operator).len()];
        let stored = self.outputs(parts.len());
        let element = &|index| self.store_element(&stored, index);
        if !self.gpu.on_host() {
            let fold = self.alone().fold(operator, Range::new(self.b, 0, self.total), element);
            return [fold, operands(&stored)].concat();
        }
        let (whole, totals) = (Segments::whole(self, self.crew(parts)), self.totals(parts.len()));
        whole.fold(operator, parts, &|_, index| element(index), &|_, fold| self.set_totals(&totals, fold));
        self.totals_and(&totals, &stored)
    }
}

impl<'a> Segments<'_, '_, 'a, '_> {
    pub(super) fn fold(
        &self,
        operator: Operator,
        parts: &[Type],
        element: SegmentElements<'_, 'a>,
        total: TakeTotal<'_, 'a>,
    ) {
        let (nest, b) = (self.nest, self.nest.b);
        let is_cut = b.bind(b.lt(1, self.chunks.count));
        let pieces = b.bind(b.select(is_cut, self.chunks.count, 0));
        let partials = self.buffers(parts, pieces);
        self.for_each_chunk("reduce", self.chunks.count, |worker, chunk| {
            let fold = worker.fold(operator, chunk.range, &|index| element(chunk.segment, index));
            let keep = || nest.write(&partials, self.place(chunk.segment, chunk.number), &fold);
            worker.lead(|| b.branch(is_cut, keep, || total(chunk.segment, &fold)));
        });
        self.for_each_segment("reduce_chunks", pieces, |worker, segment| {
            let partial = &|chunk| nest.read(&partials, self.place(segment, chunk));
            let fold = worker.fold(operator, Range::new(b, 0, pieces), partial);
            worker.lead(|| total(segment, &fold));
        });
        nest.release(&partials);
    }
}
