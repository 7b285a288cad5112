//! Gives each array combinator the form of a segmented operation that reads its inputs by index.
//! Nothing is fused here: every array is still stored.

use std::mem;

use kenaz_ir::{
    Atom, Body, Builder, Conflict, Map, Monoid, Op, ScalarOp, ScanKind, Scatter, Schedule, SegKind, SegOp,
    Type, VarId,
};

/// Rewrites the combinators of `body` at any depth. Their results keep their names and types.
pub(super) fn segment(builder: &mut Builder, body: &mut Body) {
    for stmt in &mut body.stmts {
        stmt.op.for_each_body_mut(|nested| segment(builder, nested));
        builder.span = stmt.span;
        let op = mem::replace(&mut stmt.op, Op::Scalar(ScalarOp::Not, Vec::new()));
        stmt.op = segmented(builder, op);
    }
}

fn segmented(builder: &mut Builder, op: Op) -> Op {
    Op::Seg(match op {
        Op::Map(Map { space, elements, body }) => {
            SegOp { space, elements, body, kind: SegKind::Map(Schedule::Thread) }
        }
        Op::Reduce { inputs, monoid } => {
            let elements = parts(builder, &monoid);
            SegOp { elements, ..reading(builder, &inputs, SegKind::Red(vec![monoid])) }
        }
        Op::ReduceSegments { inputs, offsets, count, monoid } => {
            let elements = parts(builder, &monoid);
            SegOp { elements, ..reading(builder, &inputs, SegKind::RedSegments { offsets, count, monoid }) }
        }
        Op::Scan { inputs, monoid, kind } => scan(builder, &inputs, monoid, kind),
        Op::Filter { keep, inputs } => reading(builder, &[vec![keep], inputs].concat(), SegKind::Filter),
        Op::Scatter { target, indices, values } => {
            reading(builder, &[indices, values].concat(), SegKind::Hist(target))
        }
        Op::UpdateSlice { array, start, value } => block_update(builder, array, &start, value),
        other => return other,
    })
}

fn parts(builder: &Builder, monoid: &Monoid) -> Vec<Type> {
    monoid.neutral.iter().map(|&part| builder.vars.type_of(part)).collect()
}

/// An operation over the length of `inputs` whose body gives the element of each.
fn reading(builder: &mut Builder, inputs: &[VarId], kind: SegKind) -> SegOp {
    let body = builder.body(|builder| {
        let index = builder.index_params(1);
        inputs.iter().map(|&input| builder.index(input, &index)).collect()
    });
    let elements = inputs.iter().map(|&input| builder.vars[input].element(1)).collect();
    SegOp { space: vec![builder.vars[inputs[0]].shape[0]], elements, body, kind }
}

fn scan(builder: &mut Builder, inputs: &[VarId], monoid: Monoid, kind: ScanKind) -> SegOp {
    let elements = parts(builder, &monoid);
    let after = builder.body(|builder| {
        builder.index_params(1);
        elements.iter().map(|part| builder.param(part.clone()).into()).collect()
    });
    let kind = SegKind::Scan { monoid, kind, after, outputs: elements.clone() };
    SegOp { elements, ..reading(builder, inputs, kind) }
}

/// A scatter of each scalar of the block `value`, so that whatever computes it can fuse.
fn block_update(builder: &mut Builder, array: VarId, start: &[Atom], value: VarId) -> SegOp {
    let space = builder.vars[value].shape.clone();
    let body = builder.body(|builder| {
        let indices = builder.index_params(space.len());
        let mut results = indices.clone();
        for (index, &first) in results.iter_mut().zip(start) {
            *index = builder.scalar(ScalarOp::Add, [first, *index]);
        }
        results.push(builder.index(value, &indices));
        results
    });
    let elements = body.results.iter().map(|&result| builder.vars.type_of(result)).collect();
    let target = Scatter { dests: vec![array], depth: space.len(), conflict: Conflict::Distinct };
    SegOp { space, elements, body, kind: SegKind::Hist(target) }
}
