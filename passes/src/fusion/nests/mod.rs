//! Nested parallelism: the versions of a kernel that has maps, folds or scans inside it.
//!
//! The e-graph says which [versions](Version) a nest may take. Each is built, with the inside of
//! the nest fused at the prices of the memory that it has there, and is priced for a few scenarios
//! of sizes. The fewest versions that serve all scenarios are kept, behind thresholds.
//!
//! A nest reads stored arrays and gives stored arrays, whichever version runs. So the versions of
//! two nests add up, and a nest that is `d` deep has its innermost body about `2 d` times. This is
//! the scheme of Henriksen et al., "Incremental Flattening for Nested Data Parallelism" (PPoPP 2019),
//! but for the prices.
//!
//! | Module | Job |
//! |---|---|
//! | `shape` | Finds the parallelism inside a kernel |
//! | `split`, `lift` | Cut an imperfect nest into perfect ones |
//! | `loops`, `folds` | Interchange a map with a loop, a branch or a fold |
//! | `price` | Estimates the time of a version |
//! | `choose` | Picks the versions and their thresholds |
//! | `guard` | Writes them out |

mod choose;
mod folds;
mod guard;
mod lift;
mod loops;
mod price;
mod remarks;
mod shape;
mod split;

use std::mem;

use kenaz_ir::invariance::{Rows, Tiling};
use kenaz_ir::remark::{self, Remark};
use kenaz_ir::{
    Atom, Body, Builder, MAX_NESTING, Op, PerfectNest, Schedule, SegKind, SegOp, Stmt, Substitution, Type,
    Vars,
};

pub(super) use self::folds::interchange_operators;
pub(super) use self::shape::{Nest, has_segmented, height};
use self::split::{PieceKind, Split};
use super::cost::{self, Place};
use super::{Decision, Fusion, Refusal, Rule, Version, forms};

/// Where a kernel comes from, which limits its versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    /// Nothing inside it is fused yet, and it may take any version.
    Kernel,
    /// It is the inside of an interchanged loop or branch, and goes on being distributed.
    Step,
    /// It is a perfect nest that distribution has made. Its own statements are fused.
    Perfect,
    /// It is what distribution has left. Its own statements are fused.
    Sequential,
}

impl Origin {
    fn allows(self, version: Version) -> bool {
        match self {
            Self::Kernel | Self::Step => true,
            Self::Perfect => matches!(version, Version::Flat | Version::Tiled),
            Self::Sequential => matches!(version, Version::Thread | Version::Group),
        }
    }

    fn is_fused(self) -> bool {
        matches!(self, Self::Perfect | Self::Sequential)
    }
}

/// A version of a nest, built.
struct Candidate {
    version: Version,
    /// Host code that gives the nest's results.
    body: Body,
    needs: Needs,
    /// What was decided inside it, which counts only if it is kept.
    decisions: Vec<Decision>,
    remarks: Vec<Remark>,
}

/// What the guard of a version must know.
#[derive(Default)]
struct Needs {
    /// Whether it would do work, or give shapes, that the nest does not when it has no row.
    a_row: bool,
    /// The shapes of the arrays that cross its cuts, where those are known ahead of it.
    temporaries: Vec<Vec<Atom>>,
    /// The extents that it tiles, if the nest has other axes too.
    full_tiles: Option<Vec<Atom>>,
}

impl Fusion<'_> {
    /// Appends a statement of host code, with all that is inside it fused.
    pub(super) fn host_stmt(&mut self, builder: &mut Builder, mut stmt: Stmt) {
        if matches!(stmt.op, Op::Seg(_)) {
            return self.kernel(builder, stmt, Origin::Kernel);
        }
        self.depth += 1;
        stmt.op.for_each_body_mut(|nested| self.fuse_nest(builder, nested, Place::Host));
        self.depth -= 1;
        builder.append(stmt);
    }

    /// Appends the versions of a kernel. Its results keep their names.
    fn kernel(&mut self, builder: &mut Builder, mut stmt: Stmt, origin: Origin) {
        if origin == Origin::Step && self.only_passes_rows_on(builder, &stmt) {
            return self.pass_rows_on(builder, stmt);
        }
        let nest = Nest::of(&builder.vars, &stmt);
        if let Some(inner) = nest.irregular.filter(|_| !origin.is_fused()) {
            self.decisions.push(Decision {
                span: stmt.span,
                rule: Rule::Fission,
                refusal: Some(Refusal::Irregular),
            });
            remarks::of_irregular(stmt.span, inner);
        }
        let is_scheduled = matches!(seg(&stmt).kind, SegKind::Map(schedule) if schedule != Schedule::Thread);
        if !nest.has_parallelism() || is_scheduled || !self.affords_versions(&stmt, &nest) {
            self.fuse_kernel(builder, &mut stmt, origin, Place::Kernel);
            return builder.append(stmt);
        }

        self.path.push(0);
        self.depth += cost::GUARD_NESTING;
        let mut candidates = self.candidates(builder, &stmt, &nest, origin);
        let contenders = candidates.len();
        // The step of an interchanged loop is distributed whatever it costs, but not whatever it allocates.
        if let [only] = &candidates[..]
            && origin == Origin::Step
            && !only.needs.temporaries.is_empty()
        {
            candidates.extend(self.candidate(builder, &stmt, origin, Version::Thread, &[]));
        }
        self.depth -= cost::GUARD_NESTING;
        self.path.pop();
        let choice = self.choose(&builder.vars, &nest, &candidates, contenders);
        *self.path.last_mut().expect("a function counts its nests") += 1;
        self.write_versions(builder, &stmt, &nest, candidates, &choice);
    }

    /// Whether the versions of a nest keep the program within its limits. If so, they are paid for.
    fn affords_versions(&mut self, stmt: &Stmt, nest: &Nest) -> bool {
        // The versions of the pieces of a nest are among its own.
        let is_piece = self.path.len() > 1;
        let mut added = 0;
        stmt.op.for_each_body(|body| body.for_each_stmt(&mut |_| added += 2 * nest.axes));
        let is_affordable = self.depth + nest.height + cost::GUARD_NESTING <= MAX_NESTING
            && nest.axes <= cost::MAX_AXES
            && (is_piece || added <= self.spare);
        if !is_affordable {
            let decision =
                Decision { span: stmt.span, rule: Rule::Fission, refusal: Some(Refusal::TooLarge) };
            remarks::of_refusal(decision);
            self.decisions.push(decision);
        } else if !is_piece {
            self.spare -= added;
        }
        is_affordable
    }

    /// Whether a map gives rows, and does no work that differs between them. One side of a branch is often so.
    fn only_passes_rows_on(&self, builder: &Builder, stmt: &Stmt) -> bool {
        let map = seg(stmt);
        map.elements.iter().any(Type::is_array)
            && Split::of(&builder.vars, &map.body, &self.callees, self.options).pieces.is_empty()
    }

    /// Appends such a map as the whole arrays that it picks from, so that no thread copies a row on its own.
    fn pass_rows_on(&mut self, builder: &mut Builder, mut stmt: Stmt) {
        let Op::Seg(map) = &mut stmt.op else { panic!("a kernel is a segmented operation") };
        self.fuse_level(builder, &mut map.body, Place::Host);
        let split = Split::of(&builder.vars, &map.body, &self.callees, self.options);
        let body = builder.body(|builder| lift::lift(self, builder, map, &split, stmt.span).0);
        guard::append_as(builder, body, &stmt.results);
    }

    /// Builds each version that the e-graph offers and that turns out to be legal. There is at least one.
    fn candidates(
        &mut self,
        builder: &mut Builder,
        stmt: &Stmt,
        nest: &Nest,
        origin: Origin,
    ) -> Vec<Candidate> {
        let mut offered = forms::of_nest(nest, self.options);
        offered.retain(|&version| origin.allows(version));
        let mut refused = Vec::new();
        for &version in
            Version::ALL.iter().filter(|&&version| origin.allows(version) && !offered.contains(&version))
        {
            if !self.options.allows(version.rule()) {
                refused.push((version, Refusal::Disabled));
            } else if nest.prints {
                refused.push((version, Refusal::Prints));
            }
        }
        let preferred = self.options.version.or((origin == Origin::Step).then_some(Version::Flat));
        // A nest that cannot be tiled whole may have pieces that can.
        let second = (preferred == Some(Version::Tiled)).then_some(Version::Flat);
        offered.sort_by_key(|&version| (Some(version) != preferred, Some(version) != second));

        let mut candidates: Vec<Candidate> = Vec::new();
        for version in offered {
            match self.candidate(builder, stmt, origin, version, &candidates) {
                Ok(candidate) => candidates.push(candidate),
                Err(refusal) => refused.push((version, refusal)),
            }
            if candidates
                .first()
                .is_some_and(|first| Some(first.version) == preferred || self.options.version.is_some())
            {
                break;
            }
        }
        if candidates.is_empty() {
            let last_resort = self.candidate(builder, stmt, origin, Version::Thread, &[]);
            candidates.push(last_resort.expect("any nest can run sequentially"));
        }
        for (version, refusal) in refused {
            let decision = Decision { span: stmt.span, rule: version.rule(), refusal: Some(refusal) };
            remarks::of_refusal(decision);
            self.decisions.push(decision);
        }
        candidates
    }

    fn candidate(
        &mut self,
        builder: &mut Builder,
        stmt: &Stmt,
        origin: Origin,
        version: Version,
        earlier: &[Candidate],
    ) -> Result<Candidate, Refusal> {
        // Tiles share out the points of the sequential version, so they need no fusion of their own.
        if version == Version::Tiled
            && let Some(thread) = earlier.iter().find(|candidate| candidate.version == Version::Thread)
        {
            let needs = tiles(&builder.vars, seg(&thread.body.stmts[0]))?;
            let mut body = Substitution::default().duplicate_body(&mut builder.vars, &thread.body);
            set_schedule(&mut body.stmts[0], Schedule::Tiled);
            let (decisions, remarks) = (thread.decisions.clone(), thread.remarks.clone());
            return Ok(Candidate { version, body, needs, decisions, remarks });
        }

        let copy = Substitution::default().duplicate(&mut builder.vars, stmt);
        let outer = mem::take(&mut self.decisions);
        builder.enter();
        let build = || self.build(builder, copy, origin, version);
        let (built, remarks) =
            if remark::is_wanted() { remark::collect(build) } else { (build(), Vec::new()) };
        let body = builder.exit(Vec::new());
        let decisions = mem::replace(&mut self.decisions, outer);
        let (results, needs) = built?;
        Ok(Candidate { version, body: Body { results, ..body }, needs, decisions, remarks })
    }

    /// Appends one version of a nest, and gives its results.
    fn build(
        &mut self,
        builder: &mut Builder,
        mut stmt: Stmt,
        origin: Origin,
        version: Version,
    ) -> Result<(Vec<Atom>, Needs), Refusal> {
        let results = stmt.results.iter().map(|&result| result.into()).collect();
        let (machine, is_map) = (self.options.target.machine(), matches!(seg(&stmt).kind, SegKind::Map(_)));
        let (schedule, place) = match version {
            Version::Flat if !is_map => {
                return self.distribute_fold(builder, stmt).map(|needs| (results, needs));
            }
            Version::Flat if origin != Origin::Perfect => return self.distribute(builder, stmt),
            Version::Flat => (Schedule::Flat, Place::Flat),
            Version::Thread if !is_map => (Schedule::Thread, Place::Kernel),
            Version::Thread => (Schedule::Thread, machine.rows_of_a_thread),
            Version::Tiled => (Schedule::Tiled, machine.rows_of_a_thread),
            Version::Group => (Schedule::Group, Place::Tile),
        };
        self.fuse_kernel(builder, &mut stmt, origin, place);
        let needs = match version {
            Version::Tiled => tiles(&builder.vars, seg(&stmt))?,
            Version::Group
                if !machine.has_lanes && shape::has_irregular_arrays(&builder.vars, &seg(&stmt).body) =>
            {
                return Err(Refusal::Irregular);
            }
            _ => Needs::default(),
        };
        set_schedule(&mut stmt, schedule);
        builder.append(stmt);
        Ok((results, needs))
    }

    /// Fuses what is inside a kernel, whose own body keeps its arrays at `place`.
    fn fuse_kernel(&mut self, builder: &mut Builder, stmt: &mut Stmt, origin: Origin, place: Place) {
        let own: *const Body = &seg(stmt).body;
        self.depth += 1;
        stmt.op.for_each_body_mut(|body| match (std::ptr::eq(body, own), origin.is_fused()) {
            (true, true) => self.fuse_nested(builder, body, place),
            (true, false) => self.fuse_nest(builder, body, place),
            (false, _) => self.fuse_nest(builder, body, Place::Kernel),
        });
        self.depth -= 1;
    }

    /// Appends a map as perfect nests and whatever cannot be one.
    fn distribute(&mut self, builder: &mut Builder, mut stmt: Stmt) -> Result<(Vec<Atom>, Needs), Refusal> {
        let Op::Seg(map) = &mut stmt.op else { panic!("a kernel is a segmented operation") };
        self.fuse_level(builder, &mut map.body, Place::Flat);
        for inner in mem::take(&mut map.body.stmts) {
            if self.options.allows(Rule::Fission) && hides_a_nest(builder, &inner) {
                map.body.stmts.extend(folds::peel(builder, inner));
            } else {
                map.body.stmts.push(inner);
            }
        }

        let split = Split::of(&builder.vars, &map.body, &self.callees, self.options);
        if split.pieces.iter().all(|piece| piece.kind == PieceKind::Sequential) {
            return Err(split.outcomes.iter().find_map(|&(.., refusal)| refusal).unwrap_or(Refusal::NoGain));
        }
        let checks =
            map.body.stmts.iter().zip(&split.homes).filter(|(stmt, _)| matches!(stmt.op, Op::Check(_)));
        if checks.filter(|&(_, &home)| home != split::Home::Host).count() * split.pieces.len()
            > cost::MAX_REPEATED_CHECKS
        {
            return Err(Refusal::TooLarge);
        }
        for &(position, rule, refusal) in &split.outcomes {
            let decision = Decision { span: map.body.stmts[position].span, rule, refusal };
            remarks::of_part(decision, stmt.span);
            self.decisions.push(decision);
        }

        let is_deep =
            |inner: &SegOp| matches!(inner.kind, SegKind::Map(_)) && shape::has_segmented(&inner.body);
        if matches!(&split.pieces[..], [only] if only.levels == split.all)
            && PerfectNest::of(&builder.vars, map).is_some_and(|nest| !is_deep(nest.inner))
        {
            return self.build(builder, stmt, Origin::Perfect, Version::Flat);
        }
        Ok(lift::lift(self, builder, map, &split, stmt.span))
    }

    /// Appends a kernel that is not a map as a map, which can be distributed, and what is left.
    fn distribute_fold(&mut self, builder: &mut Builder, mut stmt: Stmt) -> Result<Needs, Refusal> {
        let mut needs = Needs::default();
        let may_interchange = self.options.allows(Rule::Interchange) && folds::folds_rows(seg(&stmt));
        let body = &seg(&stmt).body;
        let peels = if may_interchange { !folds::is_elementwise(body) } else { shape::has_segmented(body) };
        if peels && !self.options.allows(Rule::Fission) {
            return Err(Refusal::Disabled);
        } else if peels {
            let map;
            [map, stmt] = folds::peel(builder, stmt);
            needs.temporaries.extend(map.results.iter().map(|&array| builder.vars[array].shape.clone()));
            self.kernel(builder, map, Origin::Kernel);
        }
        match may_interchange.then(|| folds::interchange(builder, &stmt, &mut self.decisions)).flatten() {
            Some(stmts) => stmts.into_iter().for_each(|stmt| self.kernel(builder, stmt, Origin::Kernel)),
            None if peels => self.kernel(builder, stmt, Origin::Sequential),
            None => return Err(Refusal::NotElementwise),
        }
        Ok(needs)
    }
}

/// What the tiles of a map need, if it can have any.
fn tiles(vars: &Vars, map: &SegOp) -> Result<Needs, Refusal> {
    let Tiling { rows, columns, rest, .. } = Tiling::of(vars, map).map_err(|_| Refusal::NothingShared)?;
    let mut tiled = vec![map.space[columns]];
    match rows {
        Rows::Axis(axis) => tiled.push(map.space[axis]),
        // With one level, a read at every point outweighs what is shared.
        Rows::Single if rest.step.iter().any(|stmt| matches!(stmt.op, Op::Index { .. })) => {
            return Err(Refusal::NothingShared);
        }
        Rows::Single | Rows::Fold(_) => {}
    }
    Ok(Needs { full_tiles: (tiled.len() < map.space.len()).then_some(tiled), ..Needs::default() })
}

/// Whether a statement is a fold with more parallelism in its body than a few lanes or threads.
fn hides_a_nest(builder: &Builder, stmt: &Stmt) -> bool {
    matches!(&stmt.op, Op::Seg(seg) if !matches!(seg.kind, SegKind::Map(_)) && shape::has_segmented(&seg.body))
        && Nest::of(&builder.vars, stmt).inner.iter().any(|space| cost::points(space) > cost::FEW_POINTS)
}

fn seg(stmt: &Stmt) -> &SegOp {
    let Op::Seg(seg) = &stmt.op else { panic!("a kernel is a segmented operation") };
    seg
}

fn set_schedule(stmt: &mut Stmt, new: Schedule) {
    if let Op::Seg(SegOp { kind: SegKind::Map(schedule), .. }) = &mut stmt.op {
        *schedule = new;
    }
}
