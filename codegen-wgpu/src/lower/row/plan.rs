//! What a body needs if a team is to run it.

use std::slice;

use indexmap::IndexMap;
use kenaz_ir::{Atom, Body, Op, Prim, SegKind, SegOp, Stmt, Type, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::lower::layout::last_index;
use crate::lower::shapes::Binders;

/// The most blocks of one type that a team keeps track of, in the bits of a word.
const MOST_BLOCKS: i64 = 32;

/// The survey of a map's body.
pub(super) struct Plan<'p> {
    vars: &'p Vars,
    inside: Binders,
    /// The operations that the team shares.
    pub(super) operations: Vec<&'p SegOp>,
    /// Whether all rows reach the same barriers, so that several can share a group.
    pub(super) keeps_step: bool,
    /// Whether threads may read the team's arrays outside its operations.
    pub(super) reads_between: bool,
    /// The arrays that are written straight to an output, with its position.
    pub(super) direct: FxHashMap<VarId, usize>,
    /// The blocks for the others, by the type of their elements.
    pub(super) blocks: IndexMap<Prim, Blocks<'p>>,
}

#[derive(Default)]
pub(super) struct Blocks<'p> {
    /// The shapes of the arrays that they hold. The host knows them.
    pub(super) shapes: Vec<&'p [Atom]>,
    /// The most that are in use at once.
    pub(super) count: i64,
}

/// Why a team cannot run a body.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("it holds no operation for the threads to share")]
    NothingToShare,
    #[error("it filters, or folds irregular segments or whole arrays")]
    Operation,
    #[error("the size of one of its arrays differs between rows")]
    Irregular,
    #[error("it needs too many arrays or folds at once")]
    TooMany,
}

impl<'p> Plan<'p> {
    /// `kernel` is the outermost body around the map's, or that itself.
    pub(super) fn of(vars: &'p Vars, kernel: &Body, map: &'p SegOp) -> Result<Self, Obstacle> {
        let mut plan = Self {
            vars,
            inside: Binders::of(vars, kernel),
            operations: Vec::new(),
            keeps_step: true,
            reads_between: false,
            direct: direct_results(vars, map),
            blocks: IndexMap::new(),
        };
        plan.body(&map.body)?;
        for position in 0..plan.blocks.len() {
            let prim = *plan.blocks.get_index(position).expect("it is in range").0;
            plan.blocks[position].count = plan.most_live(&map.body, &[], prim);
        }
        if plan.operations.is_empty() {
            return Err(Obstacle::NothingToShare);
        }
        plan.blocks
            .values()
            .all(|blocks| blocks.count <= MOST_BLOCKS)
            .then_some(plan)
            .ok_or(Obstacle::TooMany)
    }

    /// The indices along which the team's threads are neighbours.
    pub(super) fn indices(&self) -> Vec<VarId> {
        self.operations.iter().map(|op| last_index(op)).collect()
    }

    /// Whether the host knows these extents.
    pub(super) fn is_known(&self, extents: &[Atom]) -> bool {
        self.inside.lack(extents)
    }

    /// How many scalars each thread needs slots for, when each operation reuses those of the last.
    pub(super) fn exchanged_parts(&self) -> usize {
        let of_type = |prim: Prim, op| exchanged(op).iter().filter(|part| part.prim == prim).count();
        Prim::ALL.iter().filter_map(|&prim| self.operations.iter().map(|op| of_type(prim, op)).max()).sum()
    }

    fn body(&mut self, body: &'p Body) -> Result<(), Obstacle> {
        let vars = self.vars;
        for stmt in &body.stmts {
            if !is_joint(vars, stmt) || matches!(stmt.op, Op::Print { .. }) {
                stmt.for_each_use(vars, &mut |var| {
                    self.reads_between |= vars[var].is_array() && !self.inside.lack(&[var.into()]);
                });
                continue;
            }
            let mut nested = Vec::new();
            match &stmt.op {
                Op::Seg(SegOp { kind: SegKind::Hist(_), .. }) => {}
                Op::Seg(op) => {
                    let is_shared =
                        matches!(op.kind, SegKind::Map(_) | SegKind::Red(_) | SegKind::Scan { .. });
                    if !is_shared || exchanged(op).iter().any(Type::is_array) {
                        return Err(Obstacle::Operation);
                    }
                    self.keeps_step &= self.inside.lack(&op.space);
                    self.operations.push(op);
                }
                Op::If { test: steering, .. } | Op::For { count: steering, .. } => {
                    self.keeps_step &= self.inside.lack(slice::from_ref(steering));
                    stmt.op.for_each_body(|body| nested.push(body));
                }
                Op::While { test, step, .. } => {
                    self.keeps_step = false;
                    nested = vec![test, step];
                }
                Op::Call { .. } => return Err(Obstacle::Operation),
                _ => {}
            }
            let params = nested.iter().flat_map(|body| &body.params);
            if !stmt.results.iter().chain(params).all(|&var| self.inside.lack(&vars[var].shape)) {
                return Err(Obstacle::Irregular);
            }
            if allocates(&stmt.op) {
                for made in stmt
                    .results
                    .iter()
                    .filter(|made| !self.direct.contains_key(made))
                    .map(|&made| &vars[made])
                {
                    if made.is_array() {
                        let shapes = &mut self.blocks.entry(made.prim).or_default().shapes;
                        shapes.extend((!shapes.contains(&&made.shape[..])).then_some(&made.shape[..]));
                    }
                }
            }
            nested.into_iter().try_for_each(|body| self.body(body))?;
        }
        Ok(())
    }

    /// A bound on the blocks of a type that a body has at once, given some `state` to hold. The last
    /// mention of a holder is where it is freed or handed over.
    fn most_live(&self, body: &Body, state: &[VarId], prim: Prim) -> i64 {
        let may_hold = |var: &VarId| {
            self.vars[*var].is_array() && self.vars[*var].prim == prim && !self.direct.contains_key(var)
        };
        let mut last_mention = FxHashMap::default();
        for (position, stmt) in body.stmts.iter().enumerate() {
            stmt.for_each_use(self.vars, &mut |var| _ = last_mention.insert(var, position));
        }
        last_mention.extend(body.results.iter().filter_map(|result| Some((result.as_var()?, usize::MAX))));

        let mut live: FxHashSet<_> = state.iter().copied().filter(may_hold).collect();
        let mut most = live.len() as i64;
        for (position, stmt) in body.stmts.iter().enumerate().filter(|(_, stmt)| is_joint(self.vars, stmt)) {
            let before = live.len() as i64;
            live.retain(|var| last_mention.get(var).is_some_and(|&last| last > position));
            let (passing, made) = (live.len() as i64, stmt.results.iter().copied().filter(may_hold));
            live.extend(made);
            let of = |body, state| self.most_live(body, state, prim);
            let during = match &stmt.op {
                Op::If { yes, no, .. } => before + of(yes, &[]).max(of(no, &[])),
                Op::For { step, .. } => passing + of(step, &step.params),
                Op::While { test, step, .. } => {
                    (live.len() as i64 + of(test, &[])).max(passing + of(step, &step.params))
                }
                _ => 0,
            };
            most = most.max(during).max(live.len() as i64);
        }
        most
    }
}

/// Whether a statement is more than each thread can do for itself.
pub(super) fn is_joint(vars: &Vars, stmt: &Stmt) -> bool {
    let mut is_joint = match stmt.op {
        Op::Index { .. } | Op::Constant(_) | Op::Lend(_) => false,
        Op::Seg(_) | Op::Print { .. } | Op::Free(_) => true,
        _ => stmt.results.iter().any(|&result| vars[result].is_array()),
    };
    stmt.op.for_each_body(|body| {
        is_joint = is_joint || body.stmts.iter().any(|stmt| self::is_joint(vars, stmt))
    });
    is_joint
}

/// Whether the arrays that an operation gives may need new blocks.
fn allocates(op: &Op) -> bool {
    match op {
        Op::Seg(op) => !matches!(op.kind, SegKind::Hist(_)),
        _ => matches!(op, Op::Copy(_) | Op::Own(_) | Op::Unspecified(_)),
    }
}

/// The parts that the threads of a team pass to each other.
fn exchanged(op: &SegOp) -> &[Type] {
    match &op.kind {
        SegKind::Scan { .. } => &op.elements,
        kind => &op.elements[..kind.monoids().iter().map(|monoid| monoid.neutral.len()).sum()],
    }
}

/// The results of operations that the body only gives, in the very shape of their output's rows.
fn direct_results(vars: &Vars, map: &SegOp) -> FxHashMap<VarId, usize> {
    let mentions = map.body.mentions(vars);
    let made = map
        .body
        .stmts
        .iter()
        .filter(|stmt| matches!(stmt.op, Op::Seg(_)) && allocates(&stmt.op))
        .flat_map(|stmt| &stmt.results);
    made.filter(|made| vars[**made].is_array() && mentions.get(made) == Some(&1))
        .filter_map(|&made| Some((made, map.body.results.iter().position(|&result| result == made.into())?)))
        .filter(|&(made, position)| vars[made] == map.elements[position])
        .collect()
}
