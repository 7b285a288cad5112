//! Maps like a pass of an FFT: they divide their last index, and a short axis picks among shared results.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Op, VarId};

use super::Generator;
use super::scope::ONE;

impl Generator {
    /// Appends one such map, or a loop that flattens each into its next state.
    pub(super) fn shuffle(&mut self) -> Option<()> {
        let source = self.pick_array(1..=1)?;
        let (len, radix) = (self.shape(source)[0], self.small(1..=4));
        let part = self.op(Div, [len, radix]);
        self.set_limit(part, self.limit(len) / self.limit(radix));
        let run = if self.chance(50) { self.small(1..=20) } else { self.size(self.limit(len)) };
        let run = if self.takes_risk() { run } else { self.op(Max, [run, ONE]) };
        if self.chance(60) {
            let computes = self.chance(50);
            let parts = self.pass_over(source, [radix, part], run, computes);
            self.offer([parts]);
            return Some(());
        }

        let whole = self.op(Mul, [part, radix]);
        self.set_limit(whole, self.limit(len));
        let first = self.map_one(&[whole], |g, indices| g.index(source, indices));
        let count = self.small(0..=3);
        let step = self.nested(self.limit(count), |g| {
            let pass = g.builder.index_params(1)[0];
            let state = g.builder.param(g.type_of(first));
            g.set_grid(state, g.grid(first));
            let run = g.op(Add, [run, pass]);
            let array = g.pass_over(state, [radix, part], run, false);
            vec![g.emit(Op::Reshape { array, shape: vec![whole] })[0].into()]
        });
        let last = self.emit(Op::For { count, init: vec![first.into()], step });
        self.offer(last);
        Some(())
    }

    /// The elements are those of `source`, unless the body `computes` more.
    fn pass_over(&mut self, source: VarId, space: [Atom; 2], run: Atom, computes: bool) -> VarId {
        self.map_one(&space, |g, indices| {
            let (copy, position) = (indices[0], indices[1]);
            let [quotient, remainder] = [Div, Rem].map(|op| g.op(op, [position, run]));
            let start = g.op(Sub, [position, remainder]);
            let mirrored = g.reversed(position, space[1]);
            let moved = g.op(Add, [remainder, quotient]);
            let mut values =
                [quotient, start, remainder, moved, mirrored].map(|at| g.index(source, &[at])).to_vec();
            if computes {
                g.offer_indices(indices, &space);
                g.offer(values.clone());
                g.produce_some();
                values.push(g.scalar(g.prim_of(source)));
            }
            g.rng.shuffle(&mut values);
            // All that comes before the last choice is the same in every copy.
            let test = g.op(Lt, [values[0], values[1]]);
            let first = g.op(Select, [test, values[2], values[3]]);
            let is_first = g.op(Lt, [copy, ONE]);
            g.op(Select, [is_first, first, values[4]])
        })
    }
}
