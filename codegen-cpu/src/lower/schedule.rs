//! Which way a map with operations inside it is lowered.
//!
//! | Schedule | Method | Suits |
//! |---|---|---|
//! | `Thread` | [`row_lanes`](super::row_lanes), or plain lanes if rows need no memory | Short rows |
//! | `Group` | [`group`](super::group) | Rows that fit the cache |
//! | `Flat` | [`flat`](super::flat), and [`columns`](super::columns) for folds across rows | Any but short rows |
//! | `Tiled` | [`tile`](super::tile) | Folds that share their inputs |

use kenaz_imp::lower::Operand;
use kenaz_ir::{Op, PerfectNest, Schedule, SegKind, SegOp};

use super::Level;
use super::nest::{Nest, operands};
use super::plan;
use super::row_lanes::RowLanes;

/// Whether `op` is a map with a segmented operation inside it.
pub(super) fn is_nest(op: &SegOp) -> bool {
    matches!(op.kind, SegKind::Map(_))
        && op.body.stmts.iter().any(|stmt| stmt.op.any(&mut |op| matches!(op, Op::Seg(_))))
}

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn scheduled_map(&self, schedule: Schedule) -> Vec<Operand<'a>> {
        if schedule == Schedule::Tiled
            && let Some(outputs) = self.tiled()
        {
            return outputs;
        }
        let vars = &self.cx.program.vars;
        if self.level != Level::Host || !is_nest(self.op) {
            return self.map();
        }
        let is_thread = !matches!(schedule, Schedule::Group | Schedule::Flat);
        if is_thread && self.lanes.is_some() {
            return self.map();
        }
        let whole = self.outputs(0);
        let outputs = &self.flattened(&whole, self.space.len());
        let in_lanes = || RowLanes::plan(vars, self.op, &self.cpu.target);
        let perfect = || PerfectNest::of(vars, self.op).filter(|nest| self.fills_rows(nest));
        if schedule == Schedule::Flat
            && let Some(nest) = perfect()
        {
            // What stores its elements has no block of running folds to sweep, as column sums do.
            let reads = plan::inner_reads(vars, self.op, nest.inner);
            match (self.lanes.is_none() && reads.across > reads.along).then(in_lanes).flatten() {
                Some(plan) => self.row_lanes(&plan, outputs, || self.flat(&nest, outputs)),
                None => self.flat(&nest, outputs),
            }
        } else if is_thread && let Some(plan) = in_lanes() {
            self.row_lanes(&plan, outputs, || self.single_rows(outputs));
        } else {
            self.row_by_row(outputs);
        }
        operands(&whole)
    }

    /// Whether each array of the inner operation is certain to be exactly a row of an output.
    fn fills_rows(&self, nest: &PerfectNest) -> bool {
        let vars = &self.cx.program.vars;
        nest.results.iter().zip(&nest.rows).all(|(&result, row)| match row {
            Some(row) => vars[result].shape == self.op.elements[*row].shape,
            None => !vars[result].is_array(),
        })
    }
}
