//! `SegHist` without an operator.
//!
//! Threads write straight to the destination, and where two meet each scalar comes from one of
//! them. An earlier pass has elected winners wherever an element has several scalars. That leaves
//! the 64-bit integers of a device that writes them as two words.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand, operands};
use kenaz_ir::{Conflict, Prim, Scatter};

use super::nest::{Nest, Source};

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn scatter(&self, target: &Scatter) -> Vec<Operand<'a>> {
        let dests = self.dests(target);
        let bins = self.flattened(&dests, target.depth);
        if self.may_tear(target) {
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

    /// The ballot of an election holds positions, whose high words are all alike.
    fn may_tear(&self, target: &Scatter) -> bool {
        let (body, prim) = (&self.op.body, self.op.elements[target.depth].prim);
        let is_split = prim.is_int() && prim.bytes() == 8 && !self.gpu.target.has_int64;
        let is_ballot = body.results[target.depth] == body.params[0].into();
        self.gpu.on_host() && matches!(target.conflict, Conflict::OneWins) && is_split && !is_ballot
    }

    fn scatter_elected(&self, target: &Scatter, source: &Source<'a>, bins: &[Array<'a>]) {
        let b = self.b;
        let ballot = self.cx.allocate(Prim::U32, &bins[0].shape[..1]);
        self.for_each("elect", self.total, |position| {
            self.at_bin(target, &self.get(source, position), |bin, _| {
                b.store_colliding(ballot.memory, bin, b.cast(position, Prim::U32));
            });
        });
        self.for_each("scatter", self.total, |position| {
            self.at_bin(target, &self.get(source, position), |bin, values| {
                let has_won = b.eq(b.load(ballot.memory, bin), b.cast(position, Prim::U32));
                b.when(has_won, || self.write_colliding(bins, bin, values));
            });
        });
        self.cx.release(ballot);
    }

    /// Like [`write`](kenaz_imp::lower::Segmented::write), where others may write too.
    fn write_colliding(&self, bins: &[Array<'a>], bin: Expr<'a>, values: &[Operand<'a>]) {
        let b = self.b;
        for (dest, &value) in bins.iter().zip(values) {
            let first = b.bind(dest.position(b, &[bin]));
            match value {
                Operand::Scalar(scalar) => b.store_colliding(dest.memory, first, scalar),
                Operand::Array(row) => b.repeat(0, row.count(b), 1, |index| {
                    b.store_colliding(dest.memory, b.add(first, index), b.load(row.memory, index));
                }),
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
