//! A map around a fold whose neighbouring points read neighbouring elements, as in column sums.
//!
//! A lane for each point would walk down the matrix, and use a few bytes of each page at a time.
//! Instead a thread keeps a block of running folds in the cache, and sweeps it for every few steps of
//! the fold, which reads memory nearly in order. Each point still folds its elements in their order.

use kenaz_ir::Monoid;

use super::flat::Flat;
use super::nest::Range;
use super::plan::Lanes;

/// The running folds of one thread. They stay in the first-level cache.
const BLOCK_BYTES: usize = 16 << 10;
/// The fewest steps that a sweep takes. Each is a stream for the hardware's prefetcher.
const LEAST_DEPTH: i64 = 8;
/// A narrower block takes more steps, so that a sweep visits this many elements.
const SWEEP_ELEMENTS: i64 = 1024;

impl<'a> Flat<'_, '_, 'a, '_> {
    pub(super) fn fold_across(&self, monoids: &[Monoid], lanes: Lanes) {
        let (outer, b, vars) = (self.outer, self.outer.b, &self.outer.cx.program.vars);
        let parts = monoids.iter().flat_map(|monoid| &monoid.neutral);
        let types: Vec<_> = parts.map(|&part| vars.type_of(part)).collect();
        let bytes: usize = types.iter().map(|ty| ty.prim.bytes()).sum();
        let most = (BLOCK_BYTES / bytes.max(1)).max(1).next_multiple_of(lanes.group.into()) as i64;
        let block = b.bind(b.max(b.min(outer.total, most), 1));
        let cut = self.cut(block, self.piece_len_for(block), 0);
        let depth = b.bind(b.max(b.div(SWEEP_ELEMENTS, block), LEAST_DEPTH));

        self.with_partials(cut, monoids, |deliver| {
            self.for_each_block(cut, |points, piece| {
                let (running, steps) = (outer.tables(&types, block, most), self.piece(cut, piece));
                let sweeps = b.bind(b.max(b.div_ceil(steps.len(b), depth), 1));
                outer.for_each_row(points, |indices, origin, columns| {
                    outer.cx.repeat(0.into(), sweeps, |sweep| {
                        let own = outer.chunk(steps.len(b), depth, sweep);
                        let own = Range::new(b, b.add(steps.start, own.start), b.add(steps.start, own.end));
                        outer.sweep(columns, &|column| {
                            let inner = self.enter(indices, column);
                            let slot = b.bind(b.sub(column, columns.start));
                            let total = inner.accumulator(&inner.neutral(monoids));
                            b.when(b.lt(0, sweep), || inner.replace(&total, &outer.read(&running, slot)));
                            outer.cx.repeat(own.start, own.end, |step| {
                                inner.absorb(&total, monoids, &inner.element(&[step]));
                                inner.fetch_beyond(1, depth, lanes.group.into());
                            });
                            let total = inner.finish(total);
                            b.branch(
                                b.lt(b.add(sweep, 1), sweeps),
                                || outer.write(&running, slot, &total),
                                || deliver(b.bind(b.add(origin, column)), piece, &total),
                            );
                        });
                    });
                });
                outer.release(&running);
            });
        });
    }
}
