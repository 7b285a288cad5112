//! Whether a map's rows can run in lanes, and which inputs are turned in for them.

use kenaz_ir::{Atom, Body, Op, SegKind, SegOp, Stmt, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::CpuTarget;
use crate::lower::own_reads::{own_reads, read_at_origin};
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

        let staged = stage(vars, map, &extents, &index_extents);
        let arrays: Vec<_> = staged.iter().map(|staged| staged.array).collect();
        let mut lockstep = Lockstep { vars, inside, private: arrays.iter().copied().collect() };
        let lanes = plan::widths(vars, map, target);
        lockstep.body(&map.body, true).then(|| Self {
            lanes,
            staged,
            body: read_at_origin(&map.body, &arrays),
        })
    }
}

/// The arrays whose rows are worth turning in, because they are no longer than the body's loops.
fn stage(
    vars: &Vars,
    map: &SegOp,
    extents: &FxHashSet<Atom>,
    index_extents: &FxHashMap<Atom, Atom>,
) -> Vec<Staged> {
    let (reads, depth) = (own_reads(vars, map), map.space.len());
    let staged = reads.into_iter().filter_map(|(array, reads)| match &vars[array].shape[depth..] {
        [] => None,
        row if row.iter().all(|extent| extents.contains(extent)) => Some(Staged { array, read_below: None }),
        [_] => {
            let bounds = reads.iter().map(|indices| index_extents.get(indices.first()?).copied());
            Some(Staged { array, read_below: Some(bounds.collect::<Option<_>>()?) })
        }
        _ => None,
    });
    staged.collect()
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
