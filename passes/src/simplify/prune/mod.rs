//! Removes dead statements, dead results and functions that nothing calls.
//!
//! It takes any stage before the memory stage, and renames nothing. Observable operations stay, and
//! a check goes only with an unused statement that contains it. A part of a monoid goes when no live
//! part reads it, and so does a part of a loop's state.
//!
//! ```text
//! s, p = for n from (0, 1) |i, s, p| { s + i, p * s }    =>    s = for n from (0) |i, s| { s + i }
//! yield s                                                      yield s
//! ```

mod liveness;

use std::mem;

use kenaz_ir::{
    Body, Conflict, Function, FunctionId, Map, Monoid, Op, Program, Scatter, Schedule, SegKind, SegOp, Stmt,
    VarId,
};
use liveness::Liveness;

pub(crate) fn prune(mut program: Program) -> Program {
    let live = Liveness::of(&program);
    let mut sweep = Sweep { live, kept: Vec::new(), new_ids: Vec::new() };
    for (position, mut function) in mem::take(&mut program.functions).into_iter().enumerate() {
        sweep.new_ids.push(FunctionId(sweep.kept.len()));
        if sweep.live.function(position) {
            sweep.body(&mut function.body);
            sweep.kept.push(function);
        }
    }
    Program { functions: sweep.kept, ..program }
}

struct Sweep {
    live: Liveness,
    /// The live functions so far.
    kept: Vec<Function>,
    /// For each function so far, its position in `kept` if it is live.
    new_ids: Vec<FunctionId>,
}

impl Sweep {
    fn body(&self, body: &mut Body) {
        body.stmts.retain_mut(|stmt| {
            let used = stmt.results.iter().any(|&result| self.live.var(result));
            if let Op::Call { function, .. } = &mut stmt.op {
                // A call that stays keeps its callee.
                if !self.live.function(function.0) {
                    return false;
                }
                *function = self.new_ids[function.0];
            }
            stmt.op.for_each_body_mut(|nested| self.body(nested));
            let stays = used || matches!(stmt.op, Op::Check(_)) || stmt.op.is_observable(&self.kept);
            if stays && !matches!(stmt.op, Op::Call { .. }) {
                self.drop_dead_results(stmt);
            }
            stays
        });
    }

    fn drop_dead_results(&self, Stmt { results, op, .. }: &mut Stmt) {
        match op {
            Op::Map(Map { elements, body, .. }) => {
                self.retain(elements, 0, results);
                self.retain(&mut body.results, 0, results);
            }
            Op::Reduce { inputs, monoid } | Op::ReduceSegments { inputs, monoid, .. } => {
                self.retain(inputs, 0, results);
                self.monoid(monoid, results);
            }
            Op::Scan { inputs, monoid, .. } => {
                let (totals, arrays) = results.split_at(inputs.len());
                self.retain(inputs, 0, totals);
                self.monoid(monoid, totals);
                if arrays.iter().any(|&array| self.live.var(array)) {
                    // Each part that stays has both of its results.
                    let both = totals.repeat(2);
                    return self.retain(results, 0, &both);
                }
                *op = Op::Reduce { inputs: mem::take(inputs), monoid: monoid.clone() };
            }
            Op::Filter { inputs, .. } => self.retain(inputs, 0, &results[1..]),
            Op::Scatter { target, values, .. } => {
                self.retain(values, 0, results);
                self.scatter(target, results);
            }
            Op::Seg(seg) => self.seg(seg, results),
            Op::If { yes, no, .. } => {
                self.retain(&mut yes.results, 0, results);
                self.retain(&mut no.results, 0, results);
            }
            Op::For { init, step, .. } => {
                self.retain(init, 0, results);
                self.retain(&mut step.params, 1, results);
                self.retain(&mut step.results, 0, results);
            }
            Op::While { init, test, step } => {
                self.retain(init, 0, results);
                self.retain(&mut test.params, 0, results);
                self.retain(&mut step.params, 0, results);
                self.retain(&mut step.results, 0, results);
            }
            _ => return,
        }
        results.retain(|&result| self.live.var(result));
    }

    fn seg(&self, SegOp { elements, body, kind, .. }: &mut SegOp, results: &[VarId]) {
        let (first, receivers) = match kind {
            SegKind::Scan { after, .. } => (0, &after.params[1..]),
            SegKind::Hist(target) => (target.depth, results),
            _ => (0, results),
        };
        self.retain(elements, first, receivers);
        self.retain(&mut body.results, first, receivers);
        match kind {
            SegKind::Map(_) | SegKind::Filter => {}
            SegKind::Red(monoids) => {
                let mut rest = results;
                monoids.retain_mut(|monoid| {
                    let parts;
                    (parts, rest) = rest.split_at(monoid.neutral.len());
                    self.monoid(monoid, parts);
                    !monoid.neutral.is_empty()
                });
                if monoids.is_empty() {
                    *kind = SegKind::Map(Schedule::Thread);
                }
            }
            SegKind::RedSegments { monoid, .. } => self.monoid(monoid, results),
            SegKind::Scan { monoid, after, outputs, .. } => {
                let (totals, arrays) = results.split_at(monoid.neutral.len());
                let received = after.params[1..].to_vec();
                self.monoid(monoid, totals);
                self.retain(outputs, 0, arrays);
                self.retain(&mut after.results, 0, arrays);
                self.retain(&mut after.params, 1, &received);
                if outputs.is_empty() && after.stmts.is_empty() {
                    *kind = SegKind::Red(vec![monoid.clone()]);
                }
            }
            SegKind::Hist(target) => self.scatter(target, results),
        }
    }

    fn scatter(&self, target: &mut Scatter, results: &[VarId]) {
        self.retain(&mut target.dests, 0, results);
        if let Conflict::Combine(monoid) = &mut target.conflict {
            self.monoid(monoid, results);
        }
    }

    fn monoid(&self, Monoid { neutral, combine, .. }: &mut Monoid, parts: &[VarId]) {
        self.retain(neutral, 0, parts);
        self.retain(&mut combine.results, 0, parts);
        self.retain(&mut combine.params, 0, &parts.repeat(2));
    }

    /// Keeps the items before `first`, and each later one whose owner is live.
    fn retain<T>(&self, items: &mut Vec<T>, first: usize, owners: &[VarId]) {
        let mut keep = std::iter::repeat_n(true, first).chain(owners.iter().map(|&var| self.live.var(var)));
        items.retain(|_| keep.next().expect("each item has an owner"));
    }
}
