//! Decides where the body of a map is cut, and over which of the map's axes each piece runs. A
//! statement is named by its position.
//!
//! Note [Pieces repeat their checks]
//!
//! A check protects all that follows it in its body, and goes when the statement around it is
//! unused. So a piece cannot rely on a check in another piece, which may be dead. Instead a check
//! is like any other light statement: whatever has a precondition needs the last check before it,
//! and each piece repeats the light statements that it needs. What follows a check therefore runs
//! over all the axes that the check depends on.

use std::mem;

use kenaz_ir::{Atom, Body, Op, SegKind, SegOp, Stmt, Type, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

use super::loops;
use super::shape::{has_segmented, is_distributable, is_total};
use crate::fusion::effects::Effects;
use crate::fusion::{FusionOptions, Refusal, Rule, cost};

/// A set of the map's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Levels(u64);

impl Levels {
    pub(super) const NONE: Self = Self(0);

    fn all(axes: usize) -> Self {
        Self(u64::MAX >> 64_usize.saturating_sub(axes))
    }

    /// Axes beyond the last bit share it.
    fn axis(axis: usize) -> Self {
        Self(1 << axis.min(63))
    }

    fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Those of `items`, one for each axis, that belong to the set.
    pub(super) fn pick<T: Copy>(self, items: &[T]) -> Vec<T> {
        let picked = items.iter().enumerate().filter(|&(axis, _)| self.0 & Self::axis(axis).0 != 0);
        picked.map(|(_, &item)| item).collect()
    }
}

/// Where a statement goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    /// It depends on no axis, and runs once ahead of the pieces.
    Host,
    /// It is light, and runs in each piece that needs it.
    Repeated,
    /// It runs in one piece, which stores what others need of it.
    Piece(usize),
}

/// One new map.
pub(super) struct Piece {
    pub(super) kind: PieceKind,
    pub(super) levels: Levels,
    /// In order. In a parallel or interchanged piece, all but the first are light.
    pub(super) members: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PieceKind {
    /// A regular map, fold or scan: a perfect nest.
    Parallel,
    /// Operations that feed one another and have none inside. Beside one that does, which may be what needs
    /// distributing, they are a nest with versions of its own, and so may keep a row in the cache.
    Passes,
    /// A loop or a branch that goes around the map.
    Interchanged,
    /// Anything else, with a thread for each point.
    Sequential,
}

pub(super) struct Split {
    pub(super) all: Levels,
    pub(super) homes: Vec<Home>,
    pub(super) pieces: Vec<Piece>,
    /// The variables of the body that each statement uses.
    pub(super) uses: Vec<Vec<VarId>>,
    /// The check that protects each statement, if that needs one and it is not on the host.
    pub(super) guards: Vec<Option<usize>>,
    pub(super) last_check: Option<usize>,
    /// What became of each statement with parallelism inside, and by which rule.
    pub(super) outcomes: Vec<(usize, Rule, Option<Refusal>)>,
    definers: FxHashMap<VarId, usize>,
    /// Variables that are absent depend on no axis.
    levels: FxHashMap<VarId, Levels>,
}

impl Split {
    pub(super) fn of(vars: &Vars, body: &Body, callees: &[Effects], options: &FusionOptions) -> Self {
        let mut definers = FxHashMap::default();
        for (position, stmt) in body.stmts.iter().enumerate() {
            definers
                .extend(stmt.results.iter().flat_map(|&var| vars.with_sizes(var)).map(|var| (var, position)));
        }
        let is_own = |var: &VarId| definers.contains_key(var) || body.params.contains(var);
        let uses = body.stmts.iter().map(|stmt| stmt.free_vars(vars).into_iter().filter(is_own).collect());
        let mut split = Self {
            all: Levels::all(body.params.len()),
            homes: Vec::new(),
            pieces: Vec::new(),
            uses: uses.collect(),
            guards: Vec::new(),
            last_check: None,
            outcomes: Vec::new(),
            definers,
            levels: FxHashMap::default(),
        };
        let effects: Vec<_> = body.stmts.iter().map(|stmt| Effects::of(&stmt.op, callees)).collect();
        split.find_levels(vars, body, &effects, &vec![None; body.stmts.len()]);
        let glued = split.glue(vars, body);
        let levels = split.find_levels(vars, body, &effects, &glued);

        let is_deep = |stmt: &Stmt| matches!(&stmt.op, Op::Seg(seg) if has_segmented(&seg.body));
        let has_deep = body.stmts.iter().zip(&levels).any(|(stmt, &at)| at != Levels::NONE && is_deep(stmt));
        let mut last_glue = None;
        for (position, stmt) in body.stmts.iter().enumerate() {
            let (levels, glue) = (levels[position], glued[position]);
            let is_check = matches!(stmt.op, Op::Check(_));
            let is_light = stmt.is_light() && !effects[position].asserts;
            let home = if levels == Levels::NONE {
                Home::Host
            } else if is_check {
                Home::Repeated
            } else if glue.is_some() && (!is_light || split.touches_irregular(vars, stmt, position)) {
                if matches!(stmt.op, Op::Seg(_)) {
                    split.outcomes.push((position, Rule::Fission, Some(Refusal::Irregular)));
                }
                let continues = mem::replace(&mut last_glue, glue) == glue;
                if continues {
                    split.join(position)
                } else {
                    split.open(PieceKind::Sequential, levels, position)
                }
            } else if is_light && split.follows_on(vars, body, position, levels) {
                split.join(position)
            } else if is_light && (is_view(vars, stmt) || split.is_cheap_to_repeat(position)) {
                Home::Repeated
            } else {
                let kind = split.kind_of(vars, stmt, position, options);
                let continues = |last: &Piece| (last.kind, last.levels) == (PieceKind::Sequential, levels);
                let is_pass = |last: &Piece| {
                    matches!(last.kind, PieceKind::Parallel | PieceKind::Passes)
                        && last.levels == levels
                        && !is_deep(&body.stmts[last.members[0]])
                };
                if kind == PieceKind::Sequential && split.pieces.last().is_some_and(continues) {
                    split.join(position)
                } else if (kind == PieceKind::Parallel && has_deep && !is_deep(stmt))
                    && split.reads_last_piece(position)
                    && let Some(last) = split.pieces.last_mut().filter(|last| is_pass(last))
                {
                    last.kind = PieceKind::Passes;
                    split.join(position)
                } else {
                    split.open(kind, levels, position)
                }
            };
            split.homes.push(home);
        }
        split
    }

    pub(super) fn definer(&self, var: VarId) -> Option<usize> {
        self.definers.get(&var).copied()
    }

    /// Whether a value is the same at every point, and so known on the host.
    pub(super) fn is_invariant(&self, value: Atom) -> bool {
        value.as_var().is_none_or(|var| !self.levels.contains_key(&var))
    }

    /// Whether the values of a variable at all points make a regular array.
    pub(super) fn is_regular(&self, vars: &Vars, value: impl Into<Atom>) -> bool {
        vars.shape(value).iter().all(|&size| self.is_invariant(size))
    }

    /// `roots` and the repeated statements that they need, in order.
    pub(super) fn with_needs(&self, roots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut pending: Vec<_> = roots.into_iter().collect();
        let mut found: FxHashSet<_> = pending.iter().copied().collect();
        while let Some(stmt) = pending.pop() {
            let needs = self.operands(stmt).chain(self.guards[stmt]);
            pending.extend(needs.filter(|&need| self.homes[need] == Home::Repeated && found.insert(need)));
        }
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_unstable();
        found
    }

    fn operands(&self, stmt: usize) -> impl Iterator<Item = usize> {
        self.uses[stmt].iter().filter_map(|&var| self.definer(var))
    }

    /// The axes that each statement depends on. Those that are glued together run over all.
    fn find_levels(
        &mut self,
        vars: &Vars,
        body: &Body,
        effects: &[Effects],
        glued: &[Option<usize>],
    ) -> Vec<Levels> {
        self.levels =
            body.params.iter().enumerate().map(|(axis, &index)| (index, Levels::axis(axis))).collect();
        (self.guards, self.last_check) = (Vec::new(), None);
        let (mut all, mut protected) = (Vec::new(), Levels::NONE);
        for (position, stmt) in body.stmts.iter().enumerate() {
            let operands = self.uses[position].iter().filter_map(|var| self.levels.get(var).copied());
            let needs_checks = !is_total(vars, stmt);
            let mut levels = operands.fold(if needs_checks { protected } else { Levels::NONE }, Levels::and);
            // A foreign function is called once for each element.
            if effects[position].calls || (glued[position].is_some() && levels != Levels::NONE) {
                levels = self.all;
            }
            self.guards.push(self.last_check.filter(|_| needs_checks));
            let is_check = matches!(stmt.op, Op::Check(_));
            if levels != Levels::NONE {
                self.levels.extend(
                    stmt.results.iter().flat_map(|&var| vars.with_sizes(var)).map(|var| (var, levels)),
                );
                self.last_check = if is_check { Some(position) } else { self.last_check };
            }
            // An assertion may also be what keeps a later loop from running for ever.
            if is_check || effects[position].asserts {
                protected = protected.and(levels);
            }
            all.push(levels);
        }
        all
    }

    /// An irregular array cannot cross a cut. For each statement from its definition to its last use,
    /// this gives the position at which the run of such statements begins.
    fn glue(&self, vars: &Vars, body: &Body) -> Vec<Option<usize>> {
        let count = body.stmts.len();
        let results: Vec<_> = body.results.iter().filter_map(|result| result.as_var()).collect();
        let mut ends: Vec<_> =
            (0..count).map(|stmt| self.gives_irregular(vars, &body.stmts[stmt]).then_some(stmt)).collect();
        for (position, used) in self.uses.iter().chain([&results]).enumerate() {
            let irregular = used.iter().filter(|&&var| !self.is_regular(vars, var));
            irregular.filter_map(|&var| self.definer(var)).for_each(|definer| ends[definer] = Some(position));
        }
        let mut run: Option<(usize, usize)> = None;
        let glue = |(position, end): (usize, Option<usize>)| {
            run = run.filter(|&(_, last)| position <= last);
            if let Some(end) = end {
                run = Some(run.map_or((position, end), |(first, last)| (first, last.max(end))));
            }
            run.map(|(first, _)| first)
        };
        ends.into_iter().enumerate().map(glue).collect()
    }

    fn gives_irregular(&self, vars: &Vars, stmt: &Stmt) -> bool {
        stmt.results.iter().any(|&result| !self.is_regular(vars, result))
    }

    fn touches_irregular(&self, vars: &Vars, stmt: &Stmt, position: usize) -> bool {
        self.gives_irregular(vars, stmt) || self.uses[position].iter().any(|&var| !self.is_regular(vars, var))
    }

    /// Whether a light statement goes on from the scalars of the last piece, and can run at its end.
    fn follows_on(&self, vars: &Vars, body: &Body, position: usize, levels: Levels) -> bool {
        let Some(piece) = self.pieces.last() else { return false };
        let gives_scalars = |stmt: usize| !is_view(vars, &body.stmts[stmt]);
        let has_an_end = match piece.kind {
            PieceKind::Parallel => gives_scalars(piece.members[0]),
            PieceKind::Interchanged => false,
            PieceKind::Passes | PieceKind::Sequential => true,
        };
        has_an_end && piece.levels == levels && gives_scalars(position) && self.reads_last_piece(position)
    }

    fn reads_last_piece(&self, position: usize) -> bool {
        let is_last = |home| matches!(home, Home::Piece(piece) if piece + 1 == self.pieces.len());
        self.operands(position).any(|operand| is_last(self.homes[operand]))
    }

    fn is_cheap_to_repeat(&self, position: usize) -> bool {
        let (mut found, mut next) = (vec![position], 0);
        while next < found.len() && found.len() <= cost::MAX_REPEATED {
            for operand in self.operands(found[next]) {
                if self.homes[operand] == Home::Repeated && !found.contains(&operand) {
                    found.push(operand);
                }
            }
            next += 1;
        }
        found.len() <= cost::MAX_REPEATED
    }

    fn kind_of(&mut self, vars: &Vars, stmt: &Stmt, position: usize, options: &FusionOptions) -> PieceKind {
        let (rule, kind, verdict) = match &stmt.op {
            Op::Seg(seg) if is_distributable(seg) => (Rule::Fission, PieceKind::Parallel, self.may_lift(seg)),
            Op::If { .. } | Op::For { .. } | Op::While { .. } if self.has_parallelism(stmt) => {
                (Rule::Interchange, PieceKind::Interchanged, loops::may_interchange(vars, stmt, self))
            }
            _ => return PieceKind::Sequential,
        };
        let refusal = if options.allows(rule) { verdict.err() } else { Some(Refusal::Disabled) };
        self.outcomes.push((position, rule, refusal));
        if refusal.is_none() { kind } else { PieceKind::Sequential }
    }

    fn may_lift(&self, seg: &SegOp) -> Result<(), Refusal> {
        let outputs = if let SegKind::Scan { outputs, .. } = &seg.kind { &outputs[..] } else { &[] };
        if !seg.space.iter().all(|&extent| self.is_invariant(extent)) {
            Err(Refusal::Irregular)
        } else if !matches!(seg.kind, SegKind::Map(_))
            && seg.elements.iter().chain(outputs).any(Type::is_array)
        {
            Err(Refusal::NotElementwise)
        } else {
            Ok(())
        }
    }

    /// Whether an operation inside a loop or a branch has a space that is known on the host.
    fn has_parallelism(&self, stmt: &Stmt) -> bool {
        let mut inner = FxHashSet::default();
        stmt.op.for_each_body(|body| {
            inner.extend(body.params.iter().map(|&param| Atom::from(param)));
            body.for_each_stmt(&mut |stmt| {
                inner.extend(stmt.results.iter().map(|&result| Atom::from(result)))
            });
        });
        let is_known = |extent: &Atom| self.is_invariant(*extent) && !inner.contains(extent);
        stmt.op.any(
            &mut |op| matches!(op, Op::Seg(seg) if is_distributable(seg) && seg.space.iter().all(is_known)),
        )
    }

    fn open(&mut self, kind: PieceKind, levels: Levels, position: usize) -> Home {
        self.pieces.push(Piece { kind, levels, members: Vec::new() });
        self.join(position)
    }

    fn join(&mut self, position: usize) -> Home {
        self.pieces.last_mut().expect("a piece is open").members.push(position);
        Home::Piece(self.pieces.len() - 1)
    }
}

/// A light statement that gives an array gives part of another, which storing it would copy.
fn is_view(vars: &Vars, stmt: &Stmt) -> bool {
    stmt.results.iter().any(|&result| vars[result].is_array())
}
