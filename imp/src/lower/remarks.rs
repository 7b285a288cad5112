//! Tells which loops of host code run one iteration after another.

use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Body, Op};

pub(super) fn of_host_loops(body: &Body) {
    if !remark::is_wanted() {
        return;
    }
    for stmt in &body.stmts {
        if matches!(stmt.op, Op::For { .. } | Op::While { .. }) {
            let sequential = |what| {
                Remark::new(stmt.span, Outcome::Sequential, what)
                    .because("loop", "each iteration starts from the state that the last one left")
            };
            if !stmt.op.any(&mut |op| matches!(op, Op::Seg(_) | Op::Call { .. })) {
                remark::emit(|| {
                    sequential("all of this loop runs on one thread, without vectors")
                        .advise("if it walks an array, write it as a `map`, a `reduce` or a `scan`")
                });
                continue;
            }
            remark::emit(|| {
                sequential("this loop's iterations run in order, and only the work in each is shared out")
            });
        }
        if !matches!(stmt.op, Op::Seg(_)) {
            stmt.op.for_each_body(of_host_loops);
        }
    }
}
