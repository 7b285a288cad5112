//! Host code that seldom waits for the device.
//!
//! A scalar that comes from the device stays there, in a [cell](cells), unless the host
//! [needs](residence) it. Neighbouring statements that work on such scalars, or on single elements,
//! [run](serial) in one kernel of one thread:
//!
//! ```text
//! for 1000 from (xs) |i, xs| {           for 1000 {
//!   sum = seg_red xs                       launch reduce       cell 0 = sum
//!   mean = sum / n                 =>      launch 1 thread     cell 1 = cell 0 / n
//!   seg_map xs[j] - mean                   launch map          xs[j] - cell 1
//! }                                      }
//! ```
//!
//! A check on the device fails lazily, so the host may run on past it. It touches memory only
//! through kernels, which then do nothing, and through operations that test their own ranges.

mod cells;
mod residence;
mod serial;

use std::ptr;

use kenaz_imp::lower::{Lowering, Operand};
use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::stages::Pipeline;
use kenaz_ir::{Atom, Body, Op, SegKind, SegOp, Stmt, VarId};
use rustc_hash::FxHashMap;

pub(super) use self::cells::{Cell, Cells};
use self::residence::Residence;
use super::Gpu;

/// Emits the statements of a function.
pub(super) fn function<'a>(gpu: &Gpu<'a>, cx: &Lowering<'a, '_>, body: &Body) {
    let mentions = body.mentions(&cx.program.vars);
    let host = Host { gpu, cx, residence: Residence::of(&cx.program.vars, body, &mentions), mentions };
    gpu.cells.around(&cx.b, || host.body(body, &[]));
}

struct Host<'h, 'a, 'p> {
    gpu: &'h Gpu<'a>,
    cx: &'h Lowering<'a, 'p>,
    residence: Residence<'h>,
    /// How often the function mentions each variable.
    mentions: FxHashMap<VarId, usize>,
}

impl<'a> Host<'_, 'a, '_> {
    /// `targets` are the results of the branch or the loop that the body hands its own to.
    fn body(&self, body: &Body, targets: &[VarId]) {
        let (stmts, mut batch): (Vec<_>, _) = (body.stmts.iter().collect(), Vec::new());
        self.fetch(&body.params);
        let mut done = 0;
        while done < stmts.len() {
            done += self.pipeline(&stmts[done..], &mut batch).unwrap_or_else(|| {
                self.stmt(stmts[done], &mut batch);
                1
            });
        }
        self.launch(&mut batch, &body.results, targets);
    }

    /// Emits the pipeline that `stmts` start with, if a group can run it, and gives its length.
    fn pipeline<'s>(&self, stmts: &[&'s Stmt], batch: &mut Vec<&'s Stmt>) -> Option<usize> {
        let (pipeline, covered) = Pipeline::starting(&self.cx.program.vars, stmts)?;
        let plan = self.gpu.plan_stages(self.cx, &pipeline)?;
        pipeline.before.iter().for_each(|stmt| self.stmt(stmt, batch));
        self.launch(batch, &[], &[]);
        self.gpu.run_stages(self.cx, &plan, &pipeline.stored);
        self.cx.statements(pipeline.after.iter().copied());
        Some(covered)
    }

    fn stmt<'s>(&self, stmt: &'s Stmt, batch: &mut Vec<&'s Stmt>) {
        let cx = self.cx;
        cx.b.set_span(stmt.span);
        if self.residence.runs_on_device(stmt) {
            // Placing an array may copy it, which must come after the updates so far.
            let has_arrays = stmt.results.iter().any(|&result| cx.program.vars[result].is_array());
            if has_arrays && !matches!(stmt.op, Op::Update { .. }) {
                self.launch(batch, &[], &[]);
            }
            serial::place_results(cx, stmt);
            batch.push(stmt);
            if stmt.results.iter().any(|&result| self.residence.is_fetched(result)) {
                self.launch(batch, &[], &[]);
            }
        } else {
            self.on_host(stmt, batch);
        }
        self.fetch(&stmt.results);
    }

    fn on_host(&self, stmt: &Stmt, batch: &mut Vec<&Stmt>) {
        let cx = self.cx;
        let (first, test) = match &stmt.op {
            // These neither see nor disturb what the batch does, so they go ahead of it.
            Op::Scalar(..) | Op::Constant(_) if !may_divide(cx, &stmt.op) => return cx.statements([stmt]),
            Op::Check(_) => return cx.statements([stmt]),
            Op::If { .. } => (&[][..], None),
            Op::For { init, .. } => (&init[..], None),
            Op::While { init, test, .. } => (&init[..], Some(test)),
            _ => {
                if let Op::Seg(SegOp { kind: SegKind::Filter, .. }) = stmt.op
                    && self.residence.is_resident(stmt.results[0])
                {
                    self.gpu.cells.of(cx, stmt.results[0]);
                }
                self.launch(batch, &[], &[]);
                return cx.statements([stmt]);
            }
        };
        self.launch(batch, first, &stmt.results);
        let in_cell =
            |&result: &VarId| self.residence.comes_from_device(result).then(|| self.cell_value(result));
        let walk = |body: &Body| {
            self.body(body, if test.is_some_and(|test| ptr::eq(test, body)) { &[] } else { &stmt.results });
        };
        let fixed: Vec<_> = stmt.results.iter().map(in_cell).collect();
        cx.define(&stmt.results, cx.control(&stmt.op, &fixed, &walk));
    }

    /// Runs the statements of `batch` in one thread. That then moves each of `values` to the cell of
    /// its target, if the target has one.
    fn launch(&self, batch: &mut Vec<&Stmt>, values: &[Atom], targets: &[VarId]) {
        let (cx, b, cells) = (self.cx, &self.cx.b, &self.gpu.cells);
        let mut moves: Vec<_> = values.iter().copied().zip(targets.iter().copied()).collect();
        moves.retain(|&(_, target)| self.residence.comes_from_device(target));
        let make_moves = || {
            moves.iter().for_each(|&(value, target)| cells.of(cx, target).set(b, cx.operand(value).scalar()))
        };
        if batch.is_empty() && !moves.iter().any(|&(value, _)| cells.is_read(cx.operand(value).scalar())) {
            return make_moves();
        }

        let mut own_mentions = FxHashMap::<_, usize>::default();
        let mut count = |var| *own_mentions.entry(var).or_default() += 1;
        batch.iter().for_each(|stmt| stmt.for_each_use(&cx.program.vars, &mut count));
        moves.iter().filter_map(|(value, _)| value.as_var()).for_each(count);
        let outlives = |result: &VarId| {
            let is_used_later = self.mentions.get(result) > own_mentions.get(result);
            !cx.program.vars[*result].is_array() && (is_used_later || self.residence.is_fetched(*result))
        };
        let kept: Vec<_> = batch.iter().flat_map(|stmt| &stmt.results).copied().filter(outlives).collect();

        self.gpu.for_each(cx, "scalars", 1.into(), |_| {
            batch.drain(..).for_each(|stmt| serial::emit(cx, stmt));
            kept.iter().for_each(|&result| cells.of(cx, result).set(b, cx.operand(result).scalar()));
            make_moves();
        });
        kept.iter().for_each(|&result| cx.define(&[result], [self.cell_value(result)]));
    }

    /// Reads those of `vars` that the host needs and does not have.
    fn fetch(&self, vars: &[VarId]) {
        for &var in vars.iter().filter(|&&var| self.residence.is_fetched(var)) {
            if !self.cx.program.entry().body.results.contains(&var.into()) {
                remark::emit(|| {
                    let why =
                        "it needs this value for a size, a print, a call, or to steer a branch or a loop";
                    Remark::new(self.cx.b.span(), Outcome::Sequential, "the host waits here for the device")
                        .because("host_needs", why)
                });
            }
            self.cx.define(&[var], [self.cx.b.bind(self.cx.operand(var).scalar()).into()]);
        }
    }

    fn cell_value(&self, var: VarId) -> Operand<'a> {
        self.gpu.cells.of(self.cx, var).value(&self.cx.b).into()
    }
}

/// Whether an operation has a precondition, which a check in a batch may be guarding.
fn may_divide(cx: &Lowering, op: &Op) -> bool {
    matches!(op, Op::Scalar(op, operands) if op.divides(cx.program.vars.prim(operands[0])))
}
