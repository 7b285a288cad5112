//! What every back end tells of host code: which loops run in order, and which version a remark is about.

use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Atom, Body, Op, Program, ScalarOp, VarId};
use rustc_hash::FxHashMap;

/// For each `bool` that chooses a version, when it is true and when it is false, in words.
#[derive(Default)]
pub(super) struct Guards(FxHashMap<VarId, [String; 2]>);

impl Guards {
    pub(super) fn of(program: &Program) -> Self {
        let mut guards = Self::default();
        for function in program.functions.iter().filter(|_| remark::is_wanted()) {
            function.body.for_each_stmt(&mut |stmt| {
                guards.0.extend(guards.words_for(&stmt.op).map(|words| (stmt.results[0], words)));
            });
        }
        guards
    }

    fn words_for(&self, op: &Op) -> Option<[String; 2]> {
        match op {
            Op::CmpSizeLe { threshold, .. } => {
                Some(["", "not "].map(|not| format!("`{}` is {not}reached", threshold.name)))
            }
            Op::Scalar(ScalarOp::Not, operands) => {
                self.get(operands[0]).map(|[yes, no]| [no.clone(), yes.clone()])
            }
            Op::Scalar(ScalarOp::And, operands) => match [0, 1].map(|side| self.get(operands[side])) {
                [Some([a, not_a]), Some([b, not_b])] => {
                    Some([format!("{a} and {b}"), format!("({not_a} or {not_b})")])
                }
                // The other operand only sets an empty space aside.
                [a, b] => a.or(b).cloned(),
            },
            _ => None,
        }
    }

    fn get(&self, test: Atom) -> Option<&[String; 2]> {
        self.0.get(&test.as_var()?)
    }

    /// Runs `lower`, which emits the side of a branch that is taken when `test` is `value`.
    pub(super) fn in_side(&self, test: Atom, value: bool, lower: impl FnOnce()) {
        match self.get(test) {
            Some([yes, no]) => remark::in_version(|| if value { yes } else { no }.clone(), lower),
            None => lower(),
        }
    }
}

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
