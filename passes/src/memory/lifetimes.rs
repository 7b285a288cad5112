//! How long a body needs each block that it holds.

use indexmap::IndexMap;
use kenaz_ir::{Body, Op, SegKind, SegOp, VarId, Vars};
use rustc_hash::FxHashMap;

/// Whether an array has a block of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tenure {
    Lent,
    /// It depends on the path through a branch or a loop.
    Uncertain,
    Owned,
}

/// What is known of an array's block.
#[derive(Clone, Debug)]
pub(super) struct Standing {
    pub(super) tenure: Tenure,
    /// The holders whose blocks the array may be a view of, directly or not.
    pub(super) lenders: Vec<VarId>,
}

impl Standing {
    pub(super) const LENT: Self = Self { tenure: Tenure::Lent, lenders: Vec::new() };
    pub(super) const UNCERTAIN: Self = Self { tenure: Tenure::Uncertain, lenders: Vec::new() };
    pub(super) const OWNED: Self = Self { tenure: Tenure::Owned, lenders: Vec::new() };
}

/// A point in a body: 0 is its start, then come its statements, then its results.
type Point = usize;

/// A cursor that moves through one body.
pub(super) struct Lifetimes {
    now: Point,
    /// The arrays that each point mentions, once for each mention at any depth.
    mentions: Vec<Vec<VarId>>,
    last_mention: FxHashMap<VarId, Point>,
    /// The last point at which each array is the destination of an update or a scatter.
    overwritten: FxHashMap<VarId, Point>,
    /// The arrays that the body holds now, each with the last point that needs its block.
    needed_until: FxHashMap<VarId, Point>,
    /// How often the current point reaches each block.
    reached: IndexMap<VarId, usize>,
}

impl Lifetimes {
    pub(super) fn new(
        vars: &Vars,
        body: &Body,
        held: &[VarId],
        standings: &FxHashMap<VarId, Standing>,
    ) -> Self {
        let mut mentions = vec![Vec::new()];
        let mut overwritten = FxHashMap::default();
        for stmt in &body.stmts {
            let dests = match &stmt.op {
                Op::Update { array, .. } => std::slice::from_ref(array),
                Op::Seg(SegOp { kind: SegKind::Hist(target), .. }) => &target.dests,
                _ => &[],
            };
            overwritten.extend(dests.iter().map(|&dest| (dest, mentions.len())));
            let arrays = mentions.push_mut(Vec::new());
            stmt.for_each_use(vars, &mut |var| arrays.extend(vars[var].is_array().then_some(var)));
        }
        let results = body.results.iter().filter_map(|result| result.as_var());
        mentions.push(results.filter(|&var| vars[var].is_array()).collect());

        let mut last_mention = FxHashMap::default();
        let mut needed_until: FxHashMap<_, _> = held.iter().map(|&array| (array, 0)).collect();
        for (point, arrays) in mentions.iter().enumerate() {
            for &array in arrays {
                last_mention.insert(array, point);
                for block in blocks(standings, array) {
                    needed_until.entry(block).and_modify(|until| *until = point);
                }
            }
        }
        Self { now: 0, mentions, last_mention, overwritten, needed_until, reached: IndexMap::new() }
    }

    /// Moves to the next point, and gives the arrays whose blocks it reaches.
    pub(super) fn advance(&mut self, standings: &FxHashMap<VarId, Standing>) -> Vec<VarId> {
        self.now += 1;
        self.reached.clear();
        for block in self.mentions[self.now].iter().flat_map(|&array| blocks(standings, array)) {
            *self.reached.entry(block).or_default() += 1;
        }
        self.reached.keys().copied().collect()
    }

    /// Records a result of the current statement.
    pub(super) fn define(&mut self, array: VarId, standing: &Standing) {
        let last = self.last_mention.get(&array).copied().unwrap_or(self.now);
        for &lender in &standing.lenders {
            self.needed_until.entry(lender).and_modify(|until| *until = last.max(*until));
        }
        if standing.tenure != Tenure::Lent {
            self.needed_until.insert(array, last);
        }
    }

    pub(super) fn holds(&self, array: VarId) -> bool {
        self.needed_until.contains_key(&array)
    }

    pub(super) fn holds_any(&self, arrays: &[VarId]) -> bool {
        arrays.iter().any(|&array| self.holds(array))
    }

    /// Stops holding `array` if one mention at this point is all that still needs its block.
    pub(super) fn take(&mut self, array: VarId) -> bool {
        self.reached.get(&array) == Some(&1) && self.expire(array)
    }

    /// Stops holding each array that this point is the last to need, and gives them.
    pub(super) fn take_last_needed(&mut self) -> Vec<VarId> {
        let reached: Vec<_> = self.reached.keys().copied().collect();
        reached.into_iter().filter(|&array| self.expire(array)).collect()
    }

    /// Stops holding `array` if no later point needs its block.
    pub(super) fn expire(&mut self, array: VarId) -> bool {
        let dead = self.needed_until.get(&array).is_some_and(|&until| until <= self.now);
        if dead {
            self.needed_until.remove(&array);
        }
        dead
    }

    /// Whether `row` alone would keep `array` from being overwritten in place.
    pub(super) fn outlives_overwrite(&self, row: VarId, array: VarId) -> bool {
        let (Some(overwrite), Some(row_end)) = (self.overwritten.get(&array), self.last_mention.get(&row))
        else {
            return false;
        };
        self.needed_until.get(&array) == Some(overwrite) && overwrite <= row_end
    }
}

/// `array`, and the holders that it may be a view of.
fn blocks(standings: &FxHashMap<VarId, Standing>, array: VarId) -> impl Iterator<Item = VarId> {
    standings.get(&array).into_iter().flat_map(|standing| &standing.lenders).copied().chain([array])
}
