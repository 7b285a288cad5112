//! The shapes of bodies that have a better kernel than the general one.

use kenaz_imp::AtomicOp;
use kenaz_ir::{Atom, Body, Monoid, Op, Prim, ScalarOp, SegKind, SegOp, Stmt, Type, VarId, Vars};
use rustc_hash::FxHashSet;

/// Whether statements may be run again at little cost: they neither loop, allocate nor print.
pub(super) fn is_light<'s>(stmts: impl IntoIterator<Item = &'s Stmt>) -> bool {
    use Op::*;
    let mut is_heavy = |op: &Op| {
        !matches!(op, Scalar(..) | Index { .. } | Check(_) | Constant(_) | Reshape { .. } | If { .. })
    };
    !stmts.into_iter().any(|stmt| stmt.op.any(&mut is_heavy))
}

/// Whether a thread that runs `body` may need a block.
pub(super) fn may_allocate(vars: &Vars, body: &Body) -> bool {
    let mut found = false;
    body.for_each_stmt(&mut |stmt| {
        found |= match &stmt.op {
            Op::Index { .. } | Op::Constant(_) | Op::Lend(_) | Op::Reshape { .. } | Op::If { .. } => false,
            Op::Seg(op) if op.elements.iter().any(Type::is_array) => true,
            _ => stmt.results.iter().any(|&result| vars[result].is_array()),
        };
    });
    found
}

/// A map whose rows are those of an inner map.
pub(super) struct Rows<'p> {
    /// The outer body's other statements, which are light and do not read the rows.
    pub(super) others: Vec<&'p Stmt>,
    pub(super) inner: &'p SegOp,
}

pub(super) fn rows<'p>(vars: &Vars, map: &'p SegOp) -> Option<Rows<'p>> {
    let (before, stmt, inner, after) = only_segmented(&map.body)?;
    let mut reads_rows = false;
    after
        .iter()
        .for_each(|later| later.for_each_use(vars, &mut |var| reads_rows |= stmt.results.contains(&var)));
    let gives_rows = map.body.results.iter().copied().eq(stmt.results.iter().map(|&result| result.into()));
    let others: Vec<_> = before.iter().chain(after).collect();
    let fits = matches!(inner.kind, SegKind::Map(_)) && gives_rows && !stmt.results.is_empty() && !reads_rows;
    (fits && is_light(others.iter().copied())).then_some(Rows { others, inner })
}

/// A map whose body folds a segment of scalars, of one length at every index.
pub(super) struct RowFold<'p> {
    /// They are light.
    pub(super) before: &'p [Stmt],
    pub(super) inner: &'p SegOp,
    pub(super) results: &'p [VarId],
    pub(super) after: &'p [Stmt],
    /// Whether most reads run along a segment, so that a thread for each would not coalesce.
    pub(super) reads_along: bool,
}

pub(super) fn row_fold<'p>(vars: &Vars, map: &'p SegOp) -> Option<RowFold<'p>> {
    let (before, stmt, inner, after) = only_segmented(&map.body)?;
    let SegKind::Red(monoids) = &inner.kind else { return None };
    let folded: usize = monoids.iter().map(|monoid| monoid.neutral.len()).sum();
    let mut is_regular = true;
    map.body.for_each_binder(vars, &mut |var| is_regular &= inner.space[0] != var.into());
    let folds_scalars = folded == inner.elements.len() && !inner.elements.iter().any(Type::is_array);
    (is_regular && folds_scalars && is_light(before)).then(|| {
        let reads_along = reads_along(vars, map, inner);
        RowFold { before, inner, results: &stmt.results, after, reads_along }
    })
}

fn reads_along(vars: &Vars, map: &SegOp, fold: &SegOp) -> bool {
    let last_axis = &map.body.params[map.body.params.len() - 1..];
    let [by_segment, by_element] = [last_axis, &fold.body.params].map(|from| map.body.dependents(vars, from));
    let depends = |set: &FxHashSet<VarId>, atom: Atom| atom.as_var().is_some_and(|var| set.contains(&var));
    let mut balance = 0;
    fold.body.for_each_stmt(&mut |stmt| {
        let Op::Index { indices, .. } = &stmt.op else { return };
        let (last, read) = (indices[indices.len() - 1], stmt.results[0]);
        // A read that neighbouring segments share is cheap either way.
        if !vars[read].is_array() && by_segment.contains(&read) && by_element.contains(&read) {
            balance += if depends(&by_element, last) { 1 } else { -1 };
        }
    });
    balance > 0
}

/// The one segmented operation among a body's own statements, and those before and after it.
fn only_segmented(body: &Body) -> Option<(&[Stmt], &Stmt, &SegOp, &[Stmt])> {
    let is_segmented = |stmt: &Stmt| stmt.op.any(&mut |op| matches!(op, Op::Seg(_)));
    let (before, [stmt, after @ ..]) = body.stmts.split_at(body.stmts.iter().position(is_segmented)?) else {
        return None;
    };
    let Op::Seg(op) = &stmt.op else { return None };
    (!after.iter().any(is_segmented)).then_some((before, stmt, op, after))
}

/// A map that only swaps two neighbouring runs of axes, the second of which is the last.
pub(super) struct Transposition {
    /// The array that each result is read from.
    pub(super) sources: Vec<VarId>,
    /// The map's axes in the order that the sources have them.
    pub(super) axes: Vec<usize>,
    /// How many outer axes stay where they are.
    pub(super) batch: usize,
}

pub(super) fn transposition(map: &SegOp) -> Option<Transposition> {
    let Body { params, stmts, results } = &map.body;
    let Op::Index { indices: order, .. } = &stmts.first()?.op else { return None };
    let source = |(stmt, &result): (&Stmt, &Atom)| match &stmt.op {
        Op::Index { array, indices } if indices == order && result == stmt.results[0].into() => Some(*array),
        _ => None,
    };
    let sources = stmts.iter().zip(results).map(source).collect::<Option<_>>()?;
    let axis = |&index: &Atom| params.iter().position(|&param| index == param.into());
    let axes: Vec<_> = order.iter().map(axis).collect::<Option<_>>()?;
    let batch = axes.iter().enumerate().position(|(position, &axis)| position != axis)?;
    let swaps = axes[batch..].iter().copied().eq((axes[batch]..params.len()).chain(batch..axes[batch]));
    let only_reads = stmts.len() == results.len() && !map.elements.iter().any(Type::is_array);
    (swaps && axes[batch] > batch && only_reads).then_some(Transposition { sources, axes, batch })
}

/// For each part of an element, the atomic that combines it, if the operator is nothing more.
pub(super) fn atomics(vars: &Vars, monoid: &Monoid) -> Option<Vec<AtomicOp<'static>>> {
    let Body { params, stmts, results } = &monoid.combine;
    let atomic = |(part, &result): (usize, &Atom)| {
        let stmt = stmts.iter().find(|stmt| stmt.results.first().is_some_and(|&own| result == own.into()))?;
        let Op::Scalar(op, operands) = &stmt.op else { return None };
        let (left, right) = (params[part].into(), params[results.len() + part].into());
        let prim: Prim = vars.prim(result);
        if prim.is_float() || (operands[..] != [left, right] && operands[..] != [right, left]) {
            return None;
        }
        Some(match (op, prim.is_signed()) {
            (ScalarOp::Add, _) => AtomicOp::Add,
            (ScalarOp::Min, true) => AtomicOp::SignedMin,
            (ScalarOp::Max, true) => AtomicOp::SignedMax,
            (ScalarOp::Min, false) => AtomicOp::UnsignedMin,
            (ScalarOp::Max, false) => AtomicOp::UnsignedMax,
            (ScalarOp::And, _) => AtomicOp::And,
            (ScalarOp::Or, _) => AtomicOp::Or,
            (ScalarOp::Xor, _) => AtomicOp::Xor,
            _ => return None,
        })
    };
    (stmts.len() == results.len()).then(|| results.iter().enumerate().map(atomic).collect())?
}
