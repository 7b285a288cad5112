//! Keeps scans from storing what nothing reads.

use kenaz_ir::{Body, Op, SegKind, SegOp, Stmt, Vars};

use super::{Decision, Rule};

/// Removes each array that a scan of `body` gives and that is never used.
pub(super) fn drop_unread_outputs(vars: &Vars, body: &mut Body) {
    let is_scan = |stmt: &Stmt| matches!(stmt.op, Op::Seg(SegOp { kind: SegKind::Scan { .. }, .. }));
    if !body.stmts.iter().any(is_scan) {
        return;
    }
    let used = body.mentions(vars);
    for stmt in &mut body.stmts {
        let Op::Seg(SegOp { kind: SegKind::Scan { monoid, after, outputs, .. }, .. }) = &mut stmt.op else {
            continue;
        };
        let totals = monoid.neutral.len();
        for output in (0..outputs.len()).rev() {
            if !used.contains_key(&stmt.results[totals + output]) {
                stmt.results.remove(totals + output);
                after.results.remove(output);
                outputs.remove(output);
            }
        }
    }
}

/// Turns each scan of `body` that gives only its total, and does nothing else, into a reduction.
pub(super) fn reduce_for_totals(body: &mut Body, decisions: &mut Vec<Decision>) {
    for stmt in &mut body.stmts {
        if let Op::Seg(SegOp { kind, .. }) = &mut stmt.op
            && let SegKind::Scan { monoid, after, outputs, .. } = kind
            && outputs.is_empty()
            && after.stmts.is_empty()
        {
            *kind = SegKind::Red(vec![monoid.clone()]);
            decisions.push(Decision { span: stmt.span, rule: Rule::ScanTotal, refusal: None });
        }
    }
}
