//! `SegMap`.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand};

use super::factor::Factors;
use super::nest::{Nest, Range, operands};
use super::plan;

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn map(&self) -> Vec<Operand<'a>> {
        let outputs = self.outputs(0);
        let flat = self.flattened(&outputs, self.space.len());
        let streaming = self.should_stream(&outputs, self.total);
        let reads = plan::reads(&self.cx.program.vars, self.op);
        match self.lanes {
            Some(lanes) if let Some(row) = self.tiny_row(lanes) => self.map_tiny_rows(&flat, lanes, &row),
            Some(lanes) if reads.across >= reads.along.max(1) && !outputs.is_empty() => {
                self.map_transposed(&flat, lanes, streaming);
            }
            _ => self.share_out(self.total, |range| {
                self.map_range(&flat, range, streaming);
                self.fence(streaming);
            }),
        }
        operands(&outputs)
    }

    /// Does the share of the map that a range of its flat positions stands for.
    pub(super) fn map_range(&self, outputs: &[Array<'a>], range: Range<'a>, streaming: Expr<'a>) {
        if let Some(factors) = self.lanes.and_then(|lanes| Factors::of(&self.cx.program.vars, self.op, lanes))
        {
            return self.factored(&factors, outputs, range, streaming);
        }
        self.short_rows_or(outputs, range, || self.sweep_block(&[], range, outputs, streaming, &|_| ()));
    }
}
