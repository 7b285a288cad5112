//! The arrays of which each point of a map reads only its own row or element, and so may be given it
//! from elsewhere.

use indexmap::IndexMap;
use kenaz_imp::Var;
use kenaz_imp::lower::Array;
use kenaz_ir::{Atom, Body, Op, SegOp, VarId, Vars};
use rustc_hash::FxHashSet;

use super::nest::Nest;

/// Those arrays from outside the map, each with the indices of its reads that follow the map's own.
pub(super) fn own_reads<'m>(vars: &Vars, map: &'m SegOp) -> IndexMap<VarId, Vec<&'m [Atom]>> {
    let point: Vec<Atom> = map.body.params.iter().map(|&index| index.into()).collect();
    let mut reads = IndexMap::<VarId, Vec<&[Atom]>>::new();
    map.body.for_each_stmt(&mut |stmt| {
        if let Op::Index { array, indices } = &stmt.op
            && let Some(within_row) = indices.strip_prefix(&point[..])
        {
            reads.entry(*array).or_default().push(within_row);
        }
    });
    let mut mentions = map.body.mentions(vars);
    map.body.for_each_binder(vars, &mut |var| _ = mentions.remove(&var));
    reads.retain(|array, reads| mentions.get(array) == Some(&reads.len()));
    reads
}

/// A map's body that reads some of its [`own_reads`] as if it were at the first point.
pub(super) fn read_at_origin(body: &Body, arrays: &[VarId]) -> Body {
    fn rewrite(body: &mut Body, arrays: &FxHashSet<VarId>, depth: usize) {
        for stmt in &mut body.stmts {
            match &mut stmt.op {
                Op::Index { array, indices } if arrays.contains(array) => {
                    indices[..depth].fill(Atom::size(0))
                }
                op => op.for_each_body_mut(|nested| rewrite(nested, arrays, depth)),
            }
        }
    }
    let mut rewritten = body.clone();
    rewrite(&mut rewritten, &arrays.iter().copied().collect(), body.params.len());
    rewritten
}

impl Nest<'_, '_, '_> {
    /// Runs `fill` while each array starts at another address.
    pub(super) fn with_arrays_at<R>(&self, arrays: &[VarId], starts: &[Var], fill: impl FnOnce() -> R) -> R {
        let whole = self.cx.operands(arrays);
        let moved =
            whole.iter().zip(starts).map(|(whole, &start)| Array::view(start, whole.array().shape).into());
        self.cx.define(arrays, moved);
        let result = fill();
        self.cx.define(arrays, whole);
        result
    }
}
