//! Which way a map with operations inside it is lowered.
//!
//! | Schedule | Method | Suits |
//! |---|---|---|
//! | `Thread` | [`row_lanes`](super::row_lanes), or plain lanes if rows need no memory | Short rows |
//! | `Group` | [`group`](super::group) | Rows that fit the cache |
//! | `Flat` | [`flat`](super::flat), and [`columns`](super::columns) for folds across rows | Any but short rows |

use kenaz_imp::lower::Operand;
use kenaz_ir::{Op, PerfectNest, Schedule, SegKind, SegOp};

use super::Level;
use super::nest::Nest;
use super::row_lanes::RowLanes;

/// Whether `op` is a map with a segmented operation inside it.
pub(super) fn is_nest(op: &SegOp) -> bool {
    matches!(op.kind, SegKind::Map(_))
        && op.body.stmts.iter().any(|stmt| stmt.op.any(&mut |op| matches!(op, Op::Seg(_))))
}

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn scheduled_map(&self, schedule: Schedule) -> Vec<Operand<'a>> {
        let vars = &self.cx.program.vars;
        if self.level != Level::Host || !is_nest(self.op) {
            return self.map();
        }
        match schedule {
            Schedule::Flat
                if let Some(nest) = PerfectNest::of(vars, self.op).filter(|nest| self.fills_rows(nest)) =>
            {
                self.flat(&nest)
            }
            Schedule::Group | Schedule::Flat => self.row_by_row(),
            _ if self.lanes.is_some() => self.map(),
            _ => match RowLanes::plan(vars, self.op, &self.cpu.target) {
                Some(plan) => self.row_lanes(&plan),
                None => self.row_by_row(),
            },
        }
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
