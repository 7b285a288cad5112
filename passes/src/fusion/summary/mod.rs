//! What fusion needs to know about each statement of one body. A statement is named by its position.
//!
//! Note [Aligned reads]
//!
//! A read is *aligned* when its indices are the reader's own and the two spaces are equal. The
//! producer's body can then run once at the top of the reader's, even if the read itself is in a
//! branch or a loop: the stored producer would have run at that point too. All aligned reads in a
//! kernel share that one evaluation, and it covers every element. Any other read is *scattered*, and
//! the producer's body runs where the read stands.

mod walk;

use std::ops::Deref;

use kenaz_ir::{Atom, Body, Op, SegKind, SegOp, Span, Stmt, Type, VarId, Vars, stages};
use rustc_hash::FxHashMap;

use super::cost::{self, Cost, Frequency, Place};
use super::effects::Effects;
use super::{FusionOptions, Rule, nests};

/// The summary of each statement of a body.
pub(super) struct Summaries {
    all: Vec<Summary>,
    definers: FxHashMap<VarId, usize>,
    /// The array whose memory each row or reshape shares.
    bases: FxHashMap<VarId, VarId>,
    /// The last statement that would like to overwrite each array.
    pub(super) overwriters: FxHashMap<VarId, usize>,
}

/// What a statement is, as far as fusion cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Map,
    /// A reshape of a map. Inlined, it is a view. Otherwise it needs the map stored.
    Reshape,
    Reduction,
    Scan,
    /// A filter, a scatter or a reduction of segments.
    OtherKernel,
    Check,
    Other,
}

impl Role {
    /// Whether each element can be computed on its own.
    pub(super) fn is_producer(self) -> bool {
        matches!(self, Self::Map | Self::Reshape)
    }

    pub(super) fn is_kernel(self) -> bool {
        matches!(self, Self::Map | Self::Reduction | Self::Scan | Self::OtherKernel)
    }
}

pub(super) struct Summary {
    pub(super) role: Role,
    pub(super) span: Span,
    pub(super) effects: Effects,
    /// Equal for two statements if no fence lies between them and neither is one.
    pub(super) epoch: usize,
    /// The index space of a kernel or a reshape. An *evaluation* is one point of it, or one run of
    /// any other statement.
    pub(super) space: Vec<Atom>,
    /// Whether an element of a kernel is an array.
    pub(super) has_rows: bool,
    /// Whether those rows take a loop or a fold, which would run in full for any part of one.
    pub(super) has_whole_rows: bool,
    /// Whether it is a map that can run in a pipeline. See Note [Pipelines of stages].
    pub(super) is_stage: bool,
    /// Whether a kernel has another segmented operation in its body.
    pub(super) is_nest: bool,
    /// The number of scalars in the results.
    pub(super) scalars: Cost,
    /// Its reads of producers and scans.
    pub(super) reads: Vec<Read>,
    /// The statements whose results it uses in any other way.
    pub(super) uses: Vec<usize>,
    /// The arrays, bound outside the statement, whose memory it may read.
    pub(super) arrays: Vec<VarId>,
    /// The price of one evaluation, without `reads`.
    pub(super) work: Cost,
    /// What an evaluation costs on top of that when its rows have no array to be built in.
    pub(super) row_toll: Cost,
    /// Whether it is a producer that costs no more than a read of its result would.
    pub(super) is_view: bool,
    /// Whether it would like to overwrite an operand.
    pub(super) overwrites: bool,
    /// Whether a result is used other than by a read.
    pub(super) used_whole: bool,
    /// Each later statement that is free to overwrite one of `arrays`, and the price of the copy
    /// that reading it there or afterwards would force.
    pub(super) deadlines: Vec<(usize, Cost)>,
}

/// A place that reads elements of a producer or a scan. See Note [Aligned reads].
#[derive(Clone, Copy, Debug)]
pub(super) struct Read {
    pub(super) producer: usize,
    pub(super) aligned: bool,
    /// Whether it is within a constant distance of the reader's index, in the same space.
    pub(super) near: bool,
    /// Elements read for each evaluation of the reader.
    pub(super) frequency: Frequency,
    /// How many such reads one evaluation of a producer with whole rows could serve. Sizes are mostly unknown,
    /// so nothing else shows that inlining would build a row again for each of its elements.
    pub(super) parts: Cost,
    /// The number of branches and loops around it.
    pub(super) nesting: u32,
    /// The price, for each evaluation of the reader, of storing the row that it takes.
    pub(super) toll: Cost,
}

impl Summaries {
    pub(super) fn of(
        vars: &Vars,
        body: &Body,
        callees: &[Effects],
        place: Place,
        options: &FusionOptions,
    ) -> Self {
        let mut summaries = Self {
            all: Vec::with_capacity(body.stmts.len()),
            definers: FxHashMap::default(),
            bases: FxHashMap::default(),
            overwriters: FxHashMap::default(),
        };
        let mut epoch = 0;
        for stmt in &body.stmts {
            let effects = Effects::of(&stmt.op, callees);
            let fences = usize::from(effects.is_fence());
            let summary =
                Summary { effects, epoch: epoch + fences, ..summaries.outline(vars, stmt, options) };
            epoch += 2 * fences;
            summaries.add(vars, stmt, walk::measure(vars, stmt, &summaries, summary, place));
        }
        for result in body.results.iter().filter_map(|result| result.as_var()) {
            if let Some(definer) = summaries.definer(result) {
                summaries.all[definer].used_whole = true;
            }
        }
        summaries.set_deadlines(vars, body, place);
        summaries
    }

    /// The statement that binds `var`, if one of this body does.
    pub(super) fn definer(&self, var: VarId) -> Option<usize> {
        self.definers.get(&var).copied()
    }

    fn base(&self, array: VarId) -> VarId {
        self.bases.get(&array).copied().unwrap_or(array)
    }

    /// All that can be said without entering the statement's bodies.
    fn outline(&self, vars: &Vars, stmt: &Stmt, options: &FusionOptions) -> Summary {
        let is_produced = |array| self.definer(array).is_some_and(|definer| self[definer].role.is_producer());
        let (role, space) = match &stmt.op {
            Op::Seg(SegOp { kind: SegKind::Map(_), space, .. }) => (Role::Map, space.clone()),
            Op::Seg(SegOp { kind: SegKind::Red(_), space, .. }) => (Role::Reduction, space.clone()),
            Op::Seg(SegOp { kind: SegKind::Scan { .. }, space, .. }) => (Role::Scan, space.clone()),
            Op::Seg(SegOp { space, .. }) => (Role::OtherKernel, space.clone()),
            Op::Reshape { array, shape } if options.allows(Rule::Views) && is_produced(*array) => {
                (Role::Reshape, shape.clone())
            }
            Op::Check(_) => (Role::Check, Vec::new()),
            _ => (Role::Other, Vec::new()),
        };
        let has_rows = matches!(&stmt.op, Op::Seg(seg) if seg.elements.iter().any(Type::is_array));
        Summary {
            role,
            span: stmt.span,
            effects: Effects::default(),
            epoch: 0,
            space,
            has_rows,
            has_whole_rows: has_rows
                && matches!(&stmt.op, Op::Seg(seg) if seg.body.stmts.iter().any(is_indivisible)),
            is_stage: stages::stage_map(stmt).is_some(),
            is_nest: matches!(&stmt.op, Op::Seg(seg) if nests::has_segmented(&seg.body)),
            scalars: stmt.results.iter().map(|&result| cost::points(&vars[result].shape)).sum(),
            reads: Vec::new(),
            uses: Vec::new(),
            arrays: Vec::new(),
            work: cost::ZERO,
            row_toll: cost::ZERO,
            is_view: false,
            overwrites: false,
            used_whole: false,
            deadlines: Vec::new(),
        }
    }

    fn add(&mut self, vars: &Vars, stmt: &Stmt, mut summary: Summary) {
        let position = self.all.len();
        summary.uses.iter().for_each(|&used| self.all[used].used_whole = true);
        for_each_destination(vars, &stmt.op, &mut |array| {
            summary.overwrites = true;
            self.overwriters.insert(self.base(array), position);
        });
        if let Op::Index { array, .. } | Op::Reshape { array, .. } = stmt.op
            && vars[stmt.results[0]].is_array()
        {
            self.bases.insert(stmt.results[0], self.base(array));
        }
        let bound = stmt.results.iter().flat_map(|&result| vars.with_sizes(result));
        self.definers.extend(bound.map(|var| (var, position)));
        self.all.push(summary);
    }

    fn set_deadlines(&mut self, vars: &Vars, body: &Body, place: Place) {
        // An array that outlives its update is copied whatever fusion does, and the readers of a
        // view do not need its memory.
        let mut in_place = self.overwriters.clone();
        in_place.retain(|&array, _| self.definer(array).is_none_or(|definer| !self[definer].is_view));
        for result in body.results.iter().filter_map(|result| result.as_var()) {
            in_place.remove(&self.base(result));
        }
        for (position, summary) in self.all.iter_mut().enumerate().rev() {
            for array in &summary.arrays {
                match in_place.get(array) {
                    Some(&update) if update < position => _ = in_place.remove(array),
                    Some(&update) if update > position => {
                        summary
                            .deadlines
                            .push((update, cost::copy(cost::points(&vars[*array].shape), place)));
                    }
                    _ => {}
                }
            }
        }
    }
}

impl Deref for Summaries {
    type Target = [Summary];

    fn deref(&self) -> &[Summary] {
        &self.all
    }
}

/// Whether a statement has a loop that stays whole when only one element of a result is wanted.
fn is_indivisible(stmt: &Stmt) -> bool {
    !matches!(stmt.op, Op::Seg(SegOp { kind: SegKind::Map(_), .. }))
        && stmt.op.any(&mut |op| matches!(op, Op::For { .. } | Op::While { .. } | Op::Seg(_)))
}

/// Visits each array that the operation would update in place if nothing used it afterwards.
fn for_each_destination(vars: &Vars, op: &Op, f: &mut impl FnMut(VarId)) {
    let mut updates =
        |op: &Op| matches!(op, Op::Update { .. } | Op::Seg(SegOp { kind: SegKind::Hist(_), .. }));
    match op {
        Op::Update { array, .. } => f(*array),
        Op::Seg(SegOp { kind: SegKind::Hist(target), .. }) => target.dests.iter().copied().for_each(f),
        Op::For { init, .. } | Op::While { init, .. } if op.any(&mut updates) => {
            init.iter()
                .filter_map(|state| state.as_var())
                .filter(|&state| vars[state].is_array())
                .for_each(f);
        }
        Op::If { yes, no, .. } => {
            yes.stmts.iter().chain(&no.stmts).for_each(|stmt| for_each_destination(vars, &stmt.op, f));
        }
        _ => {}
    }
}
