//! `SegHist` without an operator. Threads write straight to the destination, and where two meet, each
//! scalar comes from one of them.

use kenaz_imp::lower::Operand;
use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Atom, Body, Op, ScalarOp, Scatter, Vars};

use super::Level;
use super::nest::{Nest, Range, operands};

/// How many shares a worker gets of a scatter whose places come from data: enough to balance them.
const SHARES_PER_WORKER: i64 = 4;

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn scatter(&self, target: &Scatter) -> Vec<Operand<'a>> {
        let (b, body, dests) = (self.b, &self.op.body, self.dests(target));
        let bins = self.flattened(&dests, target.depth);
        let deliver = |values: &[Operand<'a>]| {
            self.at_bin(dests[0], values, target.depth, |bin, values| self.write(&bins, bin, values));
        };
        let place = &body.results[..target.depth];
        let is_irregular = comes_from_data(&self.cx.program.vars, body, place);
        let write = |range: Range<'a>| {
            if is_irregular && self.lanes.is_some() && !may_be_dropped(body, place) {
                remark::emit(|| {
                    Remark::new(b.span(), Outcome::Scalar, "it writes one element at a time")
                        .because("scattered", "their places come from data")
                });
                return self.deliver_each(range, &deliver);
            }
            self.for_each_row(range, |outer, _, columns| {
                self.sweep(columns, &|column| deliver(&self.element(&[outer, &[column]].concat())));
            });
        };
        if is_irregular && self.level == Level::Host {
            // Elements that are close together often go to one cache line, as when they are dealt into
            // buckets. Cores that took short chunks in turn would fight over each such line.
            let share = b.div_ceil(self.total, b.mul(self.workers(), SHARES_PER_WORKER));
            let len = b.bind(b.max(share, self.chunk_len(self.group())));
            self.for_each_chunk(self.total, len, |_, range| write(range));
        } else {
            self.share_out(self.total, write);
        }
        operands(&dests)
    }
}

/// Whether a place depends on something that is read anew for each element.
fn comes_from_data(vars: &Vars, body: &Body, place: &[Atom]) -> bool {
    let varying = body.dependents(vars, &body.params[body.params.len() - 1..]);
    let mut reads = Vec::new();
    body.for_each_stmt(&mut |stmt| {
        if matches!(stmt.op, Op::Index { .. }) && varying.contains(&stmt.results[0]) {
            reads.push(stmt.results[0]);
        }
    });
    let from_data = body.dependents(vars, &reads);
    place.iter().any(|index| index.as_var().is_some_and(|index| from_data.contains(&index)))
}

/// Whether a place is chosen, as it is to drop elements on purpose. Lanes pass over those quickly.
fn may_be_dropped(body: &Body, place: &[Atom]) -> bool {
    body.stmts.iter().any(|stmt| {
        matches!(stmt.op, Op::Scalar(ScalarOp::Select, _) | Op::If { .. })
            && stmt.results.iter().any(|&result| place.contains(&result.into()))
    })
}
