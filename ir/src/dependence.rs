//! Which values depend on which. The queries that name `rustc_hash`'s types are not part of the API.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Body, Op, SegKind, Stmt, VarId, Vars};

impl Body {
    /// `roots`, and the variables at any depth of the body whose values may depend on one of them.
    ///
    /// A statement that mentions such a variable makes its results dependent, and also the state of
    /// its loop and the operands of its operators. An index depends on nothing, even if its extent does.
    #[doc(hidden)]
    pub fn dependents(&self, vars: &Vars, roots: &[VarId]) -> FxHashSet<VarId> {
        let mut found: FxHashSet<_> = roots.iter().copied().collect();
        self.for_each_stmt(&mut |stmt| {
            if stmt.uses_any(vars, &found) {
                let carried = carried(&stmt.op).into_iter().flatten();
                found.extend(stmt.results.iter().chain(carried).flat_map(|&var| vars.with_sizes(var)));
            }
        });
        found
    }

    /// How often the body mentions each variable, at any depth. Those it never mentions are absent.
    #[doc(hidden)]
    pub fn mentions(&self, vars: &Vars) -> FxHashMap<VarId, usize> {
        let mut counts = FxHashMap::default();
        self.for_each_use(vars, &mut |var| *counts.entry(var).or_default() += 1);
        counts
    }
}

impl Stmt {
    /// Whether the statement mentions one of `set`, at any depth.
    #[doc(hidden)]
    pub fn uses_any(&self, vars: &Vars, set: &FxHashSet<VarId>) -> bool {
        let mut found = false;
        self.for_each_use(vars, &mut |var| found = found || set.contains(&var));
        found
    }
}

/// The parameters of an operation's bodies that are not indices.
fn carried(op: &Op) -> Vec<&[VarId]> {
    let mut params = Vec::new();
    match op {
        Op::Map(_) => {}
        Op::For { step, .. } => params.push(&step.params[1..]),
        Op::Seg(op) => {
            params.extend(op.kind.monoids().iter().map(|monoid| &monoid.combine.params[..]));
            if let SegKind::Scan { after, .. } = &op.kind {
                params.push(&after.params[1..]);
            }
        }
        _ => op.for_each_body(|body| params.push(&body.params[..])),
    }
    params
}
