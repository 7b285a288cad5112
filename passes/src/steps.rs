//! Tiling in time: finds the counted loops whose step is a pipeline of stencils, and marks the maps
//! that make the next state as local. A back end then runs several steps on a tile while it is in the
//! cache. See Note [Pipelines of stages].
//!
//! It takes a simplified program at the segmented stage. An array that only moves to another place in
//! the state, as in a leapfrog scheme, is passed through the last stage, so that it has tiles too:
//!
//! ```text
//! for n from (u, old) {                  for n from (u, old) {
//!   new = seg_map ..             =>        new, same = seg_map local ..
//!   yield new, u }                         yield new, same }
//! ```

use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::stages::{NotStages, Pipeline, stage_map};
use kenaz_ir::{Atom, Body, Builder, Footprint, Op, Program, Schedule, SegKind, Span, Stage, Type};

pub(crate) fn tile_in_time(program: Program) -> Program {
    Builder::rewrite(program, Stage::Segmented, |builder, _, mut body| {
        visit(builder, &mut body);
        body
    })
}

fn visit(builder: &mut Builder, body: &mut Body) {
    for stmt in &mut body.stmts {
        stmt.op.for_each_body_mut(|nested| visit(builder, nested));
        if let Op::For { step, .. } = &mut stmt.op
            && holds_stencil(builder, step)
        {
            match marked(builder, step) {
                Ok(tiled) => *step = tiled,
                Err(reason) => explain(stmt.span, reason),
            }
        }
    }
}

fn holds_stencil(builder: &Builder, step: &Body) -> bool {
    step.stmts.iter().filter_map(stage_map).any(|map| Footprint::of(&builder.vars, map).is_stencil())
}

fn marked(builder: &mut Builder, step: &Body) -> Result<Body, NotStages> {
    let mut step = step.clone();
    pass_through_last_stage(builder, &mut step);
    let pipeline = Pipeline::of_step(&builder.vars, &step)?;
    let stored = pipeline.stored;
    for stmt in step.stmts.iter_mut().filter(|stmt| stmt.results.iter().any(|result| stored.contains(result)))
    {
        let Op::Seg(map) = &mut stmt.op else { unreachable!("a stage is a map") };
        map.kind = SegKind::Map(Schedule::Local);
    }
    Ok(step)
}

fn pass_through_last_stage(builder: &mut Builder, step: &mut Body) {
    let Some(stmt) = step.stmts.iter_mut().rfind(|stmt| stage_map(stmt).is_some()) else { return };
    let Op::Seg(map) = &mut stmt.op else { unreachable!("a stage is a map") };
    builder.span = stmt.span;
    for next in &mut step.results {
        let Some(array) = next.as_var().filter(|var| step.params.contains(var)) else { continue };
        let ty = builder.vars[array].clone();
        if ty.shape == map.space {
            let read = builder.stmt(Op::Index {
                array,
                indices: map.body.params.iter().map(|&index| index.into()).collect(),
            });
            map.body.results.push(read.results[0].into());
            map.body.stmts.push(read);
            map.elements.push(Type::scalar(ty.prim));
            *next = Atom::from(*stmt.results.push_mut(builder.vars.declare(ty)));
        }
    }
}

fn explain(span: Span, reason: NotStages) {
    remark::emit(|| {
        Remark::new(span, Outcome::Separate, "each step of this loop passes over its whole state")
            .because("not_stages", reason.to_string())
    });
}
