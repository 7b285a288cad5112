//! Folds whose inputs are each invariant to a level around them, which is what tiling looks for.

use kenaz_ir::{Atom, Op, Type, VarId};

use super::Generator;
use super::monoids::Order;

/// Enough columns to fill a register tile and start another.
const WIDE: i64 = 19;

impl Generator {
    /// A generalised matrix product, whose rows may be folded in turn. Any arithmetic, which may fail,
    /// stands before, in and after its fold.
    pub(super) fn shared_inputs(&mut self) -> Option<()> {
        if self.depth > 1 {
            return None;
        }
        let (batch_rank, is_wide) = (usize::from(self.chance(25)), self.depth == 0 && self.chance(50));
        let mut batch = self.fresh_shape(batch_rank + 3, self.room() / if is_wide { 4 } else { 1 });
        let [height, width, depth] = batch.split_off(batch_rank)[..] else { unreachable!() };
        let width = if is_wide { self.small(1..=WIDE) } else { width };
        let [left, right] = [height, width].map(|extent| self.factor(&batch, extent, depth));

        let point = |g: &mut Self, outer: &[Atom], row: Atom, column: Atom| {
            g.some_arithmetic();
            g.fold_over(depth, |g, at| {
                for (Factor { array, is_transposed }, index) in [(left, row), (right, column)] {
                    let own = if is_transposed { [at, index] } else { [index, at] };
                    let element = g.index(array, &[outer, &own].concat());
                    g.offer([element]);
                    g.some_arithmetic();
                }
            });
        };
        let folds_rows = self.chance(30);
        let space = [&batch[..], &[height, width][usize::from(folds_rows)..]].concat();
        let arrays = self.map_over(&space, |g, indices| {
            g.offer_indices(indices, &space);
            match indices.split_at(batch_rank) {
                (outer, &[row, column]) => point(g, outer, row, column),
                (outer, own) => g.fold_over(height, |g, row| point(g, outer, row, own[0])),
            }
            g.some_arithmetic();
            g.free_results(|g, value| g.shape(value).is_empty())
        });
        self.offer(arrays);
        Some(())
    }

    fn factor(&mut self, batch: &[Atom], extent: Atom, depth: Atom) -> Factor {
        let (prim, is_transposed) = (self.prim(), self.chance(50));
        let own = if is_transposed { [depth, extent] } else { [extent, depth] };
        Factor { array: self.array_like(&Type { prim, shape: [batch, &own].concat() }), is_transposed }
    }

    /// Appends and offers a fold of scalars that depend on what `fill` offers for each index.
    fn fold_over(&mut self, len: Atom, fill: impl FnOnce(&mut Self, Atom)) {
        let element = Type::scalar(self.prim());
        let elements = self.map_one(&[len], |g, indices| {
            g.offer_index(indices[0], len);
            fill(g, indices[0]);
            g.typed_results(&[element])[0]
        });
        let (monoid, inputs) = self.monoid_for(elements, 1, Order::Any);
        self.fold(inputs[0], Op::Reduce { inputs, monoid });
    }

    fn some_arithmetic(&mut self) {
        for _ in 0..self.rng.usize(0..=1) {
            self.arithmetic();
        }
    }
}

#[derive(Clone, Copy)]
struct Factor {
    array: VarId,
    /// Whether the fold runs along its second-last axis.
    is_transposed: bool,
}
