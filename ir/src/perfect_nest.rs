//! Maps that do little but run one inner operation, so that the two spaces can be one.

use rustc_hash::FxHashSet;

use crate::{Atom, Op, SegKind, SegOp, Stmt, VarId, Vars};

/// The body of a map, seen as [light](Stmt::is_light) statements, one map, fold or scan whose
/// space is the same at every point, and more light statements.
///
/// The arrays that the inner operation gives are the only arrays among the outer map's results,
/// each at most once, and nothing else reads them. So their elements can go straight to the
/// outputs. Their shapes may still differ from those that the outer map declares, in which case a
/// check in `before` or `after` fails.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PerfectNest<'p> {
    /// The statements before the inner operation.
    pub before: &'p [Stmt],
    /// The inner operation: a `Map`, or a `Red` or a `Scan` whose body gives only scalars.
    pub inner: &'p SegOp,
    /// Its results.
    pub results: &'p [VarId],
    /// For each of those, the result of the outer map that it is a row of. A scalar has none, and
    /// neither has an array that is never used.
    pub rows: Vec<Option<usize>>,
    /// The statements after it, without those that free an unused array.
    pub after: Vec<&'p Stmt>,
}

impl<'p> PerfectNest<'p> {
    /// The nest that the body of `map` is, if it is one.
    pub fn of(vars: &Vars, map: &'p SegOp) -> Option<Self> {
        let body = &map.body;
        let (before, rest) = body.stmts.split_at(body.stmts.iter().position(|stmt| !stmt.is_light())?);
        let [Stmt { op: Op::Seg(inner), results, .. }, after @ ..] = rest else { return None };
        let is_array = |atom: &Atom| !vars.shape(*atom).is_empty();
        let is_known = match &inner.kind {
            SegKind::Map(_) => true,
            SegKind::Red(_) => !inner.body.results.iter().any(is_array),
            SegKind::Scan { after, .. } => !inner.body.results.iter().chain(&after.results).any(is_array),
            _ => false,
        };

        let own = before.iter().flat_map(|stmt| &stmt.results).chain(&body.params);
        let own: FxHashSet<Atom> = own.flat_map(|&var| vars.with_sizes(var)).map(Atom::from).collect();
        let sizes = results.iter().flat_map(|&result| &vars[result].shape);
        let is_regular = !inner.space.iter().chain(sizes).any(|size| own.contains(size));

        let is_stored = |var: VarId| vars[var].is_array() && results.contains(&var);
        let after: Vec<_> =
            after.iter().filter(|stmt| !matches!(stmt.op, Op::Free(dead) if is_stored(dead))).collect();
        let mut reads_rows = false;
        after.iter().for_each(|stmt| stmt.for_each_use(vars, &mut |var| reads_rows |= is_stored(var)));

        let row =
            |&result: &VarId| body.results.iter().position(|own| is_array(own) && *own == result.into());
        let rows: Vec<_> = results.iter().map(row).collect();
        let gives_rows =
            rows.iter().flatten().count() == body.results.iter().filter(|own| is_array(own)).count();

        (is_known && is_regular && gives_rows && !reads_rows && after.iter().all(|stmt| stmt.is_light()))
            .then_some(Self { before, inner, results, rows, after })
    }
}

impl Stmt {
    /// Whether the statement may be run again at little cost: it neither loops, allocates nor prints.
    pub fn is_light(&self) -> bool {
        use Op::*;
        !self.op.any(&mut |op| {
            !matches!(
                op,
                Scalar(..) | Index { .. } | Check(_) | Constant(_) | Reshape { .. } | Lend(_) | If { .. }
            )
        })
    }
}
