//! Whether a map's rows can run in lanes, and which inputs are turned in for them.

use indexmap::IndexMap;
use kenaz_ir::{Atom, Body, Op, SegKind, SegOp, Stmt, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::CpuTarget;
use crate::lower::plan::{self, Lanes};

pub(in crate::lower) struct RowLanes {
    pub(super) lanes: Lanes,
    pub(super) staged: Vec<Staged>,
    /// The map's body, which reads the first row of each staged array in place of its own.
    pub(super) body: Body,
}

/// An array from outside, of which each point reads only its own row.
pub(super) struct Staged {
    pub(super) array: VarId,
    /// Extents such that each read is below one of them, unless the whole row is needed.
    pub(super) read_below: Option<Vec<Atom>>,
}

impl RowLanes {
    pub(in crate::lower) fn plan(vars: &Vars, map: &SegOp, target: &CpuTarget) -> Option<Self> {
        let mut inside = FxHashSet::default();
        map.body.for_each_binder(vars, &mut |var| _ = inside.insert(Atom::from(var)));
        let mut extents: FxHashSet<_> =
            map.elements.iter().flat_map(|element| &element.shape).copied().collect();
        let mut index_extents = FxHashMap::default();
        map.body.for_each_stmt(&mut |stmt| match &stmt.op {
            Op::Seg(op) => {
                extents.extend(&op.space);
                let axes =
                    op.body.params.iter().map(|&index| Atom::from(index)).zip(op.space.iter().copied());
                index_extents.extend(axes.filter(|(_, extent)| !inside.contains(extent)));
            }
            Op::Copy(_) | Op::Own(_) | Op::Unspecified(_) => extents.extend(vars.shape(stmt.results[0])),
            _ => {}
        });
        // Lanes would wait for the longest row.
        if extents.iter().any(|extent| inside.contains(extent)) {
            return None;
        }

        let staged = stage(vars, map, &inside, &extents, &index_extents);
        let staged_arrays: FxHashSet<_> = staged.iter().map(|staged| staged.array).collect();
        let mut lockstep = Lockstep { vars, inside, private: staged_arrays.clone() };
        lockstep.body(&map.body, true).then(|| {
            let mut body = map.body.clone();
            read_first_rows(&mut body, &staged_arrays, map.space.len());
            Self { lanes: plan::widths(vars, map, target), staged, body }
        })
    }
}

/// The arrays whose rows are worth turning in, because they are no longer than the body's loops.
fn stage(
    vars: &Vars,
    map: &SegOp,
    inside: &FxHashSet<Atom>,
    extents: &FxHashSet<Atom>,
    index_extents: &FxHashMap<Atom, Atom>,
) -> Vec<Staged> {
    let point: Vec<Atom> = map.body.params.iter().map(|&index| index.into()).collect();
    let mut reads = IndexMap::<VarId, Vec<&[Atom]>>::new();
    map.body.for_each_stmt(&mut |stmt| {
        if let Op::Index { array, indices } = &stmt.op
            && let Some(within_row) = indices.strip_prefix(&point[..])
            && !inside.contains(&Atom::from(*array))
            && vars[*array].rank() > point.len()
        {
            reads.entry(*array).or_default().push(within_row);
        }
    });
    let mut mentions = FxHashMap::<VarId, usize>::default();
    map.body.for_each_use(vars, &mut |var| *mentions.entry(var).or_default() += 1);
    reads.retain(|array, reads| mentions[array] == reads.len());

    let staged = reads.into_iter().filter_map(|(array, reads)| match &vars[array].shape[point.len()..] {
        row if row.iter().all(|extent| extents.contains(extent)) => Some(Staged { array, read_below: None }),
        [_] => {
            let bounds = reads.iter().map(|indices| index_extents.get(indices.first()?).copied());
            Some(Staged { array, read_below: Some(bounds.collect::<Option<_>>()?) })
        }
        _ => None,
    });
    staged.collect()
}

fn read_first_rows(body: &mut Body, staged: &FxHashSet<VarId>, depth: usize) {
    for stmt in &mut body.stmts {
        match &mut stmt.op {
            Op::Index { array, indices } if staged.contains(array) => indices[..depth].fill(Atom::size(0)),
            op => op.for_each_body_mut(|nested| read_first_rows(nested, staged, depth)),
        }
    }
}

/// Finds whether all lanes make and free the same blocks together, and whether the layout of each
/// array is known.
struct Lockstep<'v> {
    vars: &'v Vars,
    /// What the map's body binds, and so lanes may disagree on.
    inside: FxHashSet<Atom>,
    /// The arrays that are certain to be interleaved.
    private: FxHashSet<VarId>,
}

impl Lockstep<'_> {
    /// `together` says whether all lanes run the body if one does.
    fn body(&mut self, body: &Body, together: bool) -> bool {
        body.stmts.iter().all(|stmt| self.stmt(stmt, together))
    }

    fn stmt(&mut self, stmt: &Stmt, together: bool) -> bool {
        let is_invariant = |atoms: &[Atom]| !atoms.iter().any(|atom| self.inside.contains(atom));
        let (together, mut merged) = match &stmt.op {
            Op::Scalar(..) | Op::Constant(_) | Op::Check(_) => return true,
            Op::Index { array, .. } | Op::Reshape { array, .. } | Op::Lend(array) => {
                if self.private.contains(array) {
                    self.private.extend(&stmt.results);
                }
                return true;
            }
            Op::Free(_) => return together,
            Op::Unspecified(_) | Op::Copy(_) => (together, Vec::new()),
            Op::Update { array, .. } | Op::Own(array) => (together, vec![Atom::from(*array)]),
            Op::If { test, yes, no } => {
                (together && is_invariant(&[*test]), [&yes.results[..], &no.results].concat())
            }
            Op::For { count, init, step } => {
                let together = together && is_invariant(&[*count]);
                self.private.extend(&step.params);
                (together, [&init[..], &step.results].concat())
            }
            Op::While { .. } => (false, Vec::new()),
            Op::Seg(op) => match &op.kind {
                SegKind::Map(_) | SegKind::Red(_) | SegKind::Scan { .. } => (together, Vec::new()),
                SegKind::Hist(target) => (together, target.dests.iter().map(|&dest| dest.into()).collect()),
                SegKind::RedSegments { .. } | SegKind::Filter => return false,
            },
            _ => return false,
        };
        let mut can = true;
        stmt.op.for_each_body(|nested| can = can && self.body(nested, together));
        merged.retain(|&atom| !self.vars.shape(atom).is_empty());
        can &= merged.iter().all(|atom| atom.as_var().is_some_and(|array| self.private.contains(&array)));
        self.private.extend(&stmt.results);
        let is_regular =
            |shape: &[Atom]| together && !shape.iter().any(|extent| self.inside.contains(extent));
        can && stmt
            .results
            .iter()
            .map(|&result| self.vars.shape(result))
            .all(|s| s.is_empty() || is_regular(s))
    }
}
