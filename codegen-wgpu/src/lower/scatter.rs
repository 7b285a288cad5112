//! `SegHist` without an operator.
//!
//! Threads write straight to the destination if one of them is certain to win a whole element. An
//! element of several scalars could tear, and so could one of 64 bits on a device with no atomics that
//! wide. For those the threads first write their positions to a ballot, and only the winners go on.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand, Range, operands};
use kenaz_ir::{Conflict, Prim, Scatter};

use super::kernel::strided;
use super::nest::{Nest, Source};
use super::sizes::LIST_BATCH;

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn scatter(&self, target: &Scatter) -> Vec<Operand<'a>> {
        let dests = self.dests(target);
        let bins = self.flattened(&dests, target.depth);
        let may_tear = target.may_tear(&self.cx.program.vars)
            || matches!(target.conflict, Conflict::OneWins) && !self.gpu.target.stores_whole(bins[0].prim());
        if may_tear && self.gpu.on_host() {
            self.with_repeatable(|source| self.scatter_elected(target, source, &bins));
            return operands(&dests);
        }
        self.for_each("scatter", self.total, |position| {
            self.at_bin(target, &self.get(&Source::Computed, position), |bin, values| {
                self.write_colliding(&bins, bin, values);
            });
        });
        operands(&dests)
    }

    fn scatter_elected(&self, target: &Scatter, source: &Source<'a>, bins: &[Array<'a>]) {
        let (b, bin_count) = (self.b, self.bin_count(bins));
        let ballot = self.cx.allocate(Prim::U32, &[bin_count]);
        self.in_batches(1.into(), |batch| {
            let element = |slot| self.get(source, b.bind(b.add(batch.start, slot)));
            self.for_each("elect", batch.len(b), |slot| {
                self.at_bin(target, &element(slot), |bin, values| {
                    let vote = || b.store_colliding(ballot.memory, bin, b.cast(slot, Prim::U32));
                    b.when(b.lt(0, bin_count), vote);
                    self.release(values);
                });
            });
            self.for_each("scatter", b.select(b.lt(0, bin_count), batch.len(b), 0), |slot| {
                self.at_bin(target, &element(slot), |bin, values| {
                    let has_won = b.eq(b.load(ballot.memory, bin), b.cast(slot, Prim::U32));
                    b.branch(has_won, || self.write(bins, bin, values), || self.release(values));
                });
            });
        });
        self.cx.release(ballot);
    }

    /// The length of a table with an entry for each of some bins. Empty rows take no memory, so there
    /// may be more of them than a table could have, and they get none.
    pub(super) fn bin_count(&self, bins: &[Array<'a>]) -> Expr<'a> {
        let b = self.b;
        let has_elements = bins.iter().map(|bins| b.lt(0, bins.count(b))).reduce(|any, more| b.or(any, more));
        b.bind(b.select(has_elements.expect("there is a destination"), bins[0].shape[0], 0))
    }

    /// A loop of host code over the space, in ranges so short that 32 bits tell their positions apart.
    /// Within that limit, each but the last has at least the positive length `least`.
    pub(super) fn in_batches(&self, least: Expr<'a>, fill: impl FnOnce(Range<'a>)) {
        let b = self.b;
        let most = b.bind(b.min(b.max(LIST_BATCH.get(b), least), 1 << 30));
        strided(b, 0.into(), most, self.total, |start| {
            fill(Range::new(b, start, b.add(start, b.min(b.sub(self.total, start), most))));
        });
    }

    /// Like [`write`](kenaz_imp::lower::Segmented::write), where others may write too.
    fn write_colliding(&self, bins: &[Array<'a>], bin: Expr<'a>, values: &[Operand<'a>]) {
        let b = self.b;
        for (dest, &value) in bins.iter().zip(values) {
            let first = b.bind(dest.position(b, &[bin]));
            // Otherwise only a false promise makes threads meet, and then any value will do.
            let store = |index: Expr<'a>, value: Expr<'a>| match self.gpu.target.stores_whole(dest.prim()) {
                true => b.store_colliding(dest.memory, index, value),
                false => b.store(dest.memory, index, value),
            };
            match value {
                Operand::Scalar(scalar) => store(first, scalar),
                Operand::Array(row) => {
                    b.repeat(0, row.count(b), 1, |index| {
                        store(b.add(first, index), b.load(row.memory, index))
                    });
                }
            }
        }
        self.release(values);
    }

    /// If an element's index is within the destination, runs `put` with its flat position and the
    /// element's values, which `put` releases.
    pub(super) fn at_bin(
        &self,
        target: &Scatter,
        element: &[Operand<'a>],
        put: impl FnOnce(Expr<'a>, &[Operand<'a>]),
    ) {
        let (b, dest) = (self.b, self.cx.operand(target.dests[0]).array());
        let (indices, values) = element.split_at(target.depth);
        let indices: Vec<_> = indices.iter().map(|index| index.scalar()).collect();
        let inside = indices
            .iter()
            .zip(dest.shape)
            .flat_map(|(&index, &extent)| [b.le(0, index), b.lt(index, extent)]);
        let bin = dest.reshaped(b, &dest.shape[..target.depth]).position(b, &indices);
        b.branch(b.all(inside), || put(b.bind(bin), values), || self.release(values));
    }
}
