//! Replaces a filter by a mask where nothing needs the kept elements side by side.
//!
//! The *followers* of a filter are the operations over its count. If they only pass elements on,
//! index by index, into reductions, scatters and other filters, then they can run over the filter's
//! input and ignore what it drops. The filter becomes a map, which extraction may inline like any
//! other, and its count becomes a sum.
//!
//! ```text
//! c, ys = filter [n] i => (p[i], xs[i])        keep, ys = map [n] i => (p[i], xs[i])
//! total = reduce [c] (+) i => ys[i]       =>   total = reduce [n] (+) i => select keep[i] ys[i] 0
//! ```

use std::mem;

use kenaz_ir::{
    Atom, Body, Builder, Monoid, Op, Prim, Scalar, ScalarOp, Schedule, SegKind, SegOp, Stmt, Type, VarId,
    Vars,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Decision, Refusal, Rule};

/// Nothing in `body` may have been fused yet, so that only its maps do any work.
pub(super) fn mask_filters(builder: &mut Builder, body: &mut Body, decisions: &mut Vec<Decision>) {
    let mut filters = Vec::new();
    let mut followers: FxHashMap<Atom, Vec<usize>> = FxHashMap::default();
    for (position, stmt) in body.stmts.iter().enumerate() {
        let Op::Seg(seg) = &stmt.op else { continue };
        if let [extent] = seg.space[..] {
            followers.entry(extent).or_default().push(position);
        }
        filters.extend(matches!(seg.kind, SegKind::Filter).then_some(position));
    }
    if filters.is_empty() {
        return;
    }

    let used = body.mentions(&builder.vars);
    let mut counts = FxHashMap::default();
    for filter in filters {
        let (count, span) = (body.stmts[filter].results[0], body.stmts[filter].span);
        let followers = followers.remove(&count.into()).unwrap_or_default();
        let refusal = can_mask(&body.stmts, filter, &followers, &used).err();
        decisions.push(Decision { span, rule: Rule::Filter, refusal });
        if refusal.is_none() {
            builder.span = span;
            let keep = into_map(&mut builder.vars, &mut body.stmts[filter]);
            counts.insert(filter, Stmt { results: vec![count], op: count_kept(builder, keep), span });
            followers.iter().for_each(|&follower| mask(builder, &mut body.stmts[follower], keep));
        }
    }

    let used = body.mentions(&builder.vars);
    for (position, stmt) in mem::take(&mut body.stmts).into_iter().enumerate() {
        body.stmts.push(stmt);
        body.stmts.extend(counts.remove(&position).filter(|sum| used.contains_key(&sum.results[0])));
    }
}

fn seg(stmt: &Stmt) -> &SegOp {
    let Op::Seg(seg) = &stmt.op else { panic!("a filter and its followers are segmented operations") };
    seg
}

fn can_mask(
    stmts: &[Stmt],
    filter: usize,
    followers: &[usize],
    used: &FxHashMap<VarId, usize>,
) -> Result<(), Refusal> {
    let uses = |var: &VarId| used.get(var).copied().unwrap_or(0);
    let mut compacted: FxHashSet<_> = stmts[filter].results[1..].iter().copied().collect();
    let mut passed_on = 0;
    for stmt in followers.iter().map(|&follower| &stmts[follower]) {
        let SegOp { elements, body, kind, .. } = seg(stmt);
        let index = body.params[0];
        let mut reads = 0;
        body.for_each_stmt(&mut |stmt| {
            if let Op::Index { array, indices } = &stmt.op {
                reads += usize::from(compacted.contains(array) && indices[0] == index.into());
            }
        });
        if reads != uses(&index) || matches!(kind, SegKind::Scan { .. } | SegKind::RedSegments { .. }) {
            return Err(Refusal::NeedsPositions);
        }
        // A masked loop keeps all lanes waiting for the few that were kept, and a masked row would
        // have to be made up.
        let mut is_loop = |op: &Op| matches!(op, Op::For { .. } | Op::While { .. });
        let makes_up_rows =
            matches!(kind, SegKind::Map(_) | SegKind::Red(_)) && elements.iter().any(Type::is_array);
        if makes_up_rows || body.stmts.iter().any(|stmt| stmt.op.any(&mut is_loop)) {
            return Err(Refusal::Costlier);
        }
        if matches!(kind, SegKind::Map(_)) {
            compacted.extend(&stmt.results);
        }
        passed_on += reads;
    }
    if compacted.iter().map(uses).sum::<usize>() == passed_on { Ok(()) } else { Err(Refusal::NeedsPositions) }
}

/// Makes a filter give all of its elements, and gives the array that says which it kept.
fn into_map(vars: &mut Vars, filter: &mut Stmt) -> VarId {
    let Op::Seg(seg) = &mut filter.op else { panic!("a filter is a segmented operation") };
    seg.kind = SegKind::Map(Schedule::Thread);
    filter.results[0] = vars.declare(Type::scalar(Prim::Bool).array(&seg.space));
    filter.results.iter().for_each(|&array| vars[array].shape[0] = seg.space[0]);
    filter.results[0]
}

/// Moves a follower to the space of `keep`, where it must do nothing at the dropped places.
fn mask(builder: &mut Builder, follower: &mut Stmt, keep: VarId) {
    let Op::Seg(seg) = &mut follower.op else { panic!("a follower is a segmented operation") };
    builder.span = follower.span;
    let extent = builder.vars[keep].shape[0];
    seg.space = vec![extent];

    // What the first results must be at a dropped place. The others may be anything.
    let dropped: Vec<Atom> = match &seg.kind {
        SegKind::Red(monoids) => monoids.iter().flat_map(|monoid| monoid.neutral.clone()).collect(),
        SegKind::Hist(_) => vec![Atom::size(-1)],
        SegKind::Filter => vec![Scalar::from(false).into()],
        SegKind::Map(_) => {
            follower.results.iter().for_each(|&array| builder.vars[array].shape[0] = extent);
            Vec::new()
        }
        SegKind::Scan { .. } | SegKind::RedSegments { .. } => panic!("a scan or a segment needs positions"),
    };

    let Body { params, stmts, mut results } = mem::take(&mut seg.body);
    let index = [params[0].into()];
    let is_total = stmts.iter().all(|stmt| match &stmt.op {
        Op::Scalar(op, operands) => !op.divides(builder.vars.prim(operands[0])),
        Op::Index { indices, .. } => *indices == index,
        _ => false,
    });
    builder.enter();
    if is_total {
        stmts.into_iter().for_each(|stmt| builder.append(stmt));
        for (result, &otherwise) in results.iter_mut().zip(&dropped) {
            let kept = builder.index(keep, &index);
            *result = builder.scalar(ScalarOp::Select, [kept, *result, otherwise]);
        }
    } else {
        let anything = seg.elements[dropped.len()..].iter().map(|element| Scalar::zero(element.prim).into());
        let no = Body { results: dropped.iter().copied().chain(anything).collect(), ..Body::default() };
        let yes = Body { params: Vec::new(), stmts, results };
        let test = builder.index(keep, &index);
        results = builder.push(Op::If { test, yes, no }).into_iter().map(Atom::from).collect();
    }
    seg.body = Body { params, ..builder.exit(results) };
}

fn count_kept(builder: &mut Builder, keep: VarId) -> Op {
    let body = builder.body(|builder| {
        let index = builder.index_params(1);
        let kept = builder.index(keep, &index);
        vec![builder.scalar(ScalarOp::Cast(Prim::I64), [kept])]
    });
    let combine = builder.body(|builder| {
        let counts = builder.index_params(2);
        vec![builder.scalar(ScalarOp::Add, counts)]
    });
    let sum = Monoid { neutral: vec![Atom::size(0)], combine, commutative: true };
    let space = builder.vars[keep].shape.clone();
    Op::Seg(SegOp { space, elements: vec![Type::scalar(Prim::I64)], body, kind: SegKind::Red(vec![sum]) })
}
