//! `SegHist` with an operator.

use std::slice;

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Expr, Query};
use kenaz_ir::{Monoid, Scatter};

use super::Level;
use super::nest::{Nest, Range, operands};

/// A private table must serve this many elements for each of its bins, to repay its merging.
const ELEMENTS_PER_BIN: i64 = 2;

impl<'a> Nest<'_, 'a, '_> {
    /// Each thread folds a share of the elements into a table of its own, and the tables are then
    /// merged. The first thread's table is the destination.
    pub(super) fn histogram(&self, target: &Scatter, monoid: &Monoid) -> Vec<Operand<'a>> {
        let (b, monoid, dests) = (self.b, slice::from_ref(monoid), self.dests(target));
        let bins = self.flattened(&dests, target.depth);
        if self.level != Level::Host {
            self.fold_into(&bins, dests[0], target.depth, monoid, Range::new(b, 0, self.total));
            return operands(&dests);
        }

        // These are left unnamed, so that an enclosing loop sees that the tables' size does not change.
        let bin_count = b.product(&dests[0].shape[..target.depth]);
        let affordable = b.div(b.div(self.total, ELEMENTS_PER_BIN), b.max(bin_count, 1));
        let threads = b.select(self.parallel(), b.max(b.min(affordable, Expr::Query(Query::Workers)), 1), 1);
        let private_count = b.sub(threads, 1);
        // The padding keeps two threads off one cache line.
        let pitch = b.add(bin_count, 64);
        let private = self.buffers(&self.op.elements[target.depth..], b.mul(private_count, pitch));
        let len = b.bind(b.div_ceil(self.total, threads));
        self.for_each_thread(threads, |thread| {
            let is_first = b.eq(thread, 0);
            let table = bins.iter().zip(&private).map(|(shared, private)| {
                let memory = b.declare(shared.memory);
                b.when(b.not(is_first), || {
                    b.assign(memory, private.starting_at(b, b.mul(b.sub(thread, 1), pitch)).memory)
                });
                Array::view(b.name(memory.into()), shared.shape)
            });
            let table: Vec<_> = table.collect();
            self.sweep(Range::new(b, 0, b.select(is_first, 0, bin_count)), &|bin| {
                self.write(&table, bin, &self.neutral(monoid))
            });
            let start = b.bind(b.min(b.mul(thread, len), self.total));
            self.fold_into(
                &table,
                dests[0],
                target.depth,
                monoid,
                Range::new(b, start, b.min(b.add(start, len), self.total)),
            );
        });
        self.share_out(b.bind(b.select(b.eq(private_count, 0), 0, bin_count)), |range| {
            self.cx.repeat(0.into(), private_count, |other| {
                self.sweep(range, &|bin| {
                    let values = self.read(&private, b.add(b.mul(other, pitch), bin));
                    self.fold_into_bin(&bins, bin, &monoid[0], &values);
                });
            });
        });
        self.release(&private);
        operands(&dests)
    }

    /// Folds the elements of a range into `table`, whose bins are the flattened ones of `dest`.
    fn fold_into(
        &self,
        table: &[Array<'a>],
        dest: Array<'a>,
        depth: usize,
        monoid: &[Monoid],
        range: Range<'a>,
    ) {
        self.deliver_each(range, &|values| {
            self.at_bin(dest, values, depth, |bin, values| {
                self.fold_into_bin(table, bin, &monoid[0], values)
            });
        });
    }
}
