//! Statements of host code that one thread of the device can run as they are.
//!
//! Those are scalar work, reads and updates of single elements, and branches and loops of them.
//! The host must know where each array is without asking, so one that passes through a branch or a
//! loop must stay in the block that it came in with.

use kenaz_imp::lower::{Lowering, Operand};
use kenaz_ir::{Atom, Body, Op, Stmt, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

/// For each result, the array whose block it takes over, if any.
type Roots = Vec<Option<VarId>>;

/// The roots of a statement's results, or `None` if a thread cannot run it in place.
pub(super) fn roots(vars: &Vars, stmt: &Stmt) -> Option<Roots> {
    let roots = match &stmt.op {
        Op::Scalar(..) | Op::Check(_) | Op::Index { .. } | Op::Constant(_) => {
            return Some(vec![None; stmt.results.len()]);
        }
        Op::Update { array, value, .. } if vars.shape(*value).is_empty() => vec![Some(*array)],
        Op::Own(array) => vec![Some(*array)],
        Op::If { yes, no, .. } => {
            body_roots(vars, yes).filter(|roots| body_roots(vars, no).as_ref() == Some(roots))?
        }
        Op::For { init, step, .. } => loop_roots(vars, init, &step.params[1..], step)?,
        Op::While { init, test, step } => {
            body_roots(vars, test).and(loop_roots(vars, init, &step.params, step))?
        }
        _ => return None,
    };
    // Two results from one view would need a block each.
    let mut seen = FxHashSet::default();
    roots.iter().flatten().all(|&root| seen.insert(root)).then_some(roots)
}

fn loop_roots(vars: &Vars, init: &[Atom], state: &[VarId], step: &Body) -> Option<Roots> {
    let roots = body_roots(vars, step)?.into_iter().zip(state).zip(init);
    roots
        .map(|((root, &param), first)| {
            root.map_or(Some(None), |root| (root == param).then(|| first.as_var()))
        })
        .collect()
}

/// Each array result must have a root, which is a parameter or is free.
fn body_roots(vars: &Vars, body: &Body) -> Option<Roots> {
    let mut known = FxHashMap::<VarId, Option<VarId>>::default();
    let resolve = |known: &FxHashMap<_, _>, array| known.get(&array).copied().unwrap_or(Some(array));
    for stmt in &body.stmts {
        for (&result, root) in stmt.results.iter().zip(roots(vars, stmt)?) {
            known.insert(result, root.and_then(|root| resolve(&known, root)));
        }
    }
    let root = |result: &Atom| match result.as_var().filter(|&var| vars[var].is_array()) {
        Some(array) => resolve(&known, array).map(Some),
        None => Some(None),
    };
    body.results.iter().map(root).collect()
}

/// Host code: defines the array results of a statement ahead of the thread that will run it. An
/// array that is only lent is copied, if the statement may write.
pub(super) fn place_results(cx: &Lowering, stmt: &Stmt) {
    let writes = stmt.op.any(&mut |op| matches!(op, Op::Update { .. } | Op::Own(_)));
    for (&result, root) in stmt.results.iter().zip(known_roots(cx, stmt)) {
        if let Some(root) = root {
            let array = cx.operand(root).array();
            cx.define(&[result], [if writes { cx.own(result, array) } else { array }.into()]);
        }
    }
}

/// Kernel code: emits a statement whose results have been [placed](place_results).
pub(super) fn emit(cx: &Lowering, stmt: &Stmt) {
    let placed = known_roots(cx, stmt).into_iter().zip(&stmt.results);
    let places = placed.filter_map(|(root, &result)| Some((root?, cx.operand(result)))).collect();
    emit_in_place(cx, stmt, &places);
}

fn emit_in_place<'a>(cx: &Lowering<'a, '_>, stmt: &Stmt, places: &FxHashMap<VarId, Operand<'a>>) {
    let place = |root| places.get(&root).copied().unwrap_or_else(|| cx.operand(root));
    match &stmt.op {
        Op::Own(array) => cx.define(&stmt.results, [place(*array)]),
        Op::If { .. } | Op::For { .. } | Op::While { .. } => {
            let fixed: Vec<_> = known_roots(cx, stmt).into_iter().map(|root| root.map(place)).collect();
            let walk = |body: &Body| body.stmts.iter().for_each(|stmt| emit_in_place(cx, stmt, places));
            cx.b.set_span(stmt.span);
            cx.define(&stmt.results, cx.control(&stmt.op, &fixed, &walk));
        }
        _ => cx.statements([stmt]),
    }
}

fn known_roots(cx: &Lowering, stmt: &Stmt) -> Roots {
    roots(&cx.program.vars, stmt).expect("a thread can run the statement")
}
