//! Stencil stages that slide down a tile together. See Note [Pipelines of stages] in the IR.
//!
//! A thread takes a strip of the first axis and a range of the second. Each stage keeps its last few
//! rows in a ring, and runs just far enough ahead of the stages that read it. In a counted loop,
//! several steps slide together in the same way, each one *level* of rings behind the one before.
//! The number of levels is a run-time value, so the code of a step exists once.

mod rings;
mod slide;
mod tiles;

use kenaz_imp::lower::{Lowering, Operand, operands};
use kenaz_imp::{Expr, Var};
use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::stages::{Pipeline, stage_map};
use kenaz_ir::{Atom, Body, Op, SegOp, Stmt, VarId};
use rustc_hash::FxHashSet;

use self::slide::Pass;
use self::tiles::{MOST_LEVELS, Tiles};
use super::border::{can_merge, shares_rows};
use super::nest::Nest;
use super::{Cpu, Level};

/// Other cores wake for a pass whose elements, over all stages and steps, are this part of a chunk's work.
const PARALLEL_SHARE: i64 = 4;

impl Cpu {
    /// Emits the pipeline or the loop of pipelines that `stmts` start with, and gives the number of
    /// statements that it covers.
    pub(super) fn pipeline(&self, cx: &Lowering, stmts: &[&Stmt]) -> Option<usize> {
        let vars = &cx.program.vars;
        if self.level.get() == Level::Lane {
            return None;
        }
        if let Op::For { count, init, step } = &stmts[0].op {
            step.stmts.iter().find(|stmt| {
                stage_map(stmt).is_some_and(SegOp::is_local)
                    && stmt.results.iter().any(|&r| step.results.contains(&r.into()))
            })?;
            let pipeline = Pipeline::of_step(vars, step).ok()?;
            explain(cx, &pipeline);
            let last = self.steps(cx, &pipeline, *count, init, step, &stmts[0].results);
            cx.define(&stmts[0].results, last);
            return Some(1);
        }
        // A stencil on its own gains from tiles too, unless its rows can be swept as one.
        let alone = || {
            let map = stage_map(stmts[0]).filter(|_| self.level.get() == Level::Host)?;
            let gains = shares_rows(vars, map) && (map.space.len() > 2 || !can_merge(vars, map));
            gains.then(|| Some((Pipeline::alone(vars, stmts[0])?, 1)))?
        };
        let (pipeline, covered) =
            Pipeline::starting(vars, stmts).filter(|(found, _)| !found.is_circular()).or_else(alone)?;
        cx.statements(pipeline.before.iter().copied());
        cx.b.set_span(pipeline.stages[pipeline.stages.len() - 1].stmt.span);
        let outputs: Vec<_> = pipeline.stored.iter().map(|&array| cx.allocate_result(array)).collect();
        let stages = pipeline.stages.iter().map(|stage| Nest::new(self, cx, stage.map, &[]).parallel());
        let parallel = stages.reduce(|a, other| cx.b.or(a, other)).expect("a pipeline has a stage");
        let pass = Pass { levels: 1.into(), state: &[], scalars: &[], outputs: &outputs, parallel };
        pass.emit(self, &Tiles::new(self, cx, &pipeline, None));
        cx.define(&pipeline.stored, operands(&outputs));
        cx.statements(pipeline.after.iter().copied());
        explain(cx, &pipeline);
        Some(covered)
    }

    /// A counted loop, as passes over memory that take several steps each.
    fn steps<'a>(
        &self,
        cx: &Lowering<'a, '_>,
        pipeline: &Pipeline,
        count: Atom,
        init: &[Atom],
        step: &Body,
        results: &[VarId],
    ) -> Vec<Operand<'a>> {
        let b = &cx.b;
        let count = b.bind(b.max(cx.operand(count).scalar(), 0));
        let tiles = Tiles::new(self, cx, pipeline, Some(count));
        let passes = b.bind(b.div_ceil(count, tiles.levels));
        cx.iterate(passes, init, |number, state| {
            let first = b.bind(b.mul(number, tiles.levels));
            let levels = b.bind(b.min(tiles.levels, b.sub(count, first)));
            let (scalars, mut next) = scalar_steps(cx, pipeline, step, first, levels, &state);

            let is_last = b.eq(b.add(number, 1), passes);
            let (mut arrays, mut outputs) = (Vec::new(), Vec::new());
            for (part, &result) in next.iter_mut().zip(results) {
                let Operand::Array(array) = *part else { continue };
                arrays.push(array);
                *part = (*outputs.push_mut(cx.allocate_state(result, tiles.space, is_last))).into();
            }
            let each = b.mul(levels, pipeline.stages.len() as i64);
            let parallel = b.le(b.div(self.chunk_work() / PARALLEL_SHARE, each), b.product(tiles.space));
            Pass { levels, state: &arrays, scalars: &scalars, outputs: &outputs, parallel }
                .emit(self, &tiles);
            arrays.into_iter().for_each(|array| cx.release(array.reshaped(b, tiles.space)));
            next
        })
    }
}

/// Runs all but the stages for `levels` steps from `first`. It gives a table, with an entry for each
/// of those steps, for each of their scalars that a stage uses. It also gives the state with its
/// scalars brought up to date.
fn scalar_steps<'a>(
    cx: &Lowering<'a, '_>,
    pipeline: &Pipeline,
    step: &Body,
    first: Expr<'a>,
    levels: Expr<'a>,
    state: &[Operand<'a>],
) -> (Vec<(VarId, Var)>, Vec<Operand<'a>>) {
    let (b, vars) = (&cx.b, &cx.program.vars);
    let mut used = FxHashSet::default();
    pipeline.stages.iter().for_each(|stage| stage.stmt.for_each_use(vars, &mut |var| _ = used.insert(var)));
    let own = step.params.iter().chain(pipeline.before.iter().flat_map(|stmt| &stmt.results));
    let own =
        own.flat_map(|&var| vars.with_sizes(var)).filter(|&var| used.contains(&var) && !vars[var].is_array());
    let tables: Vec<_> = own.map(|var| (var, b.scratch(vars.prim(var), MOST_LEVELS as u32))).collect();

    let carrier = |part: &Operand<'a>| match *part {
        Operand::Scalar(scalar) => Some(b.declare(scalar)),
        Operand::Array(_) => None,
    };
    let carriers: Vec<_> = state.iter().map(carrier).collect();
    let current = || {
        let parts = carriers.iter().zip(state);
        parts.map(|(carrier, &part)| carrier.map_or(part, |scalar| b.bind(scalar).into())).collect::<Vec<_>>()
    };
    b.repeat(0, levels, 1, |level| {
        cx.define(&step.params, [vec![b.bind(b.add(first, level)).into()], current()].concat());
        cx.statements(pipeline.before.iter().copied());
        tables.iter().for_each(|&(var, table)| b.store(table, level, cx.operand(var).scalar()));
        for (carrier, &next) in carriers.iter().zip(&step.results) {
            carrier.iter().for_each(|&carrier| b.assign(carrier, cx.operand(next).scalar()));
        }
    });
    (tables, current())
}

fn explain(cx: &Lowering, pipeline: &Pipeline) {
    remark::emit(|| {
        let what = match (&pipeline.state[..], &pipeline.stages[..]) {
            ([], [_]) => "this stencil runs in tiles",
            ([], _) => "this map and the stages before it slide down tiles together",
            _ => "several steps of this loop run on a tile while it is in the cache",
        };
        let remark = Remark::new(cx.b.span(), Outcome::Tiled, what);
        pipeline.stages.iter().fold(remark, |remark, stage| remark.see("a stage", stage.stmt.span))
    });
}
