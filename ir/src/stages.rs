//! Maps over one space that read each other's arrays only near their own index.
//!
//! Note [Pipelines of stages]
//!
//! Such *stages* can run together, a tile at a time, so that what passes between them never leaves
//! the cache. To give a tile of the stored arrays, each stage computes the tile and a *halo* around
//! it. A halo holds the stage's true elements, cut off at the ends of each axis (or continued at the
//! other end, if a read wraps). So each stage keeps its own boundary rule, and a failure in a halo is
//! one that the whole stage has too.
//!
//! ```text
//! across = seg_map local [h, w] ..    reads image[y, x - 2..x + 2]     halo: 2 rows on each side
//! down   = seg_map [h, w] ..          reads across[y - 2..y + 2, x]    halo: none
//! free across                                                          so it is never stored
//! ```
//!
//! Where the stages are a whole step of a counted loop, the state has a halo too, and several steps
//! can run on one tile.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::footprint::{Coordinate, Footprint};
use crate::{Atom, Body, Op, Schedule, SegKind, SegOp, Stmt, Type, VarId, Vars};

/// The most stages of a pipeline. All their code is in one kernel.
const MAX_STAGES: usize = 16;
/// The most that the reads of a pipeline's stages may add up to, across one axis.
pub const MAX_SPAN: i64 = 128;

/// Stages that can run together. See Note [Pipelines of stages].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pipeline<'p> {
    /// The index space of every stage.
    pub space: &'p [Atom],
    /// The statements among the stages that use none of their arrays. They run first.
    pub before: Vec<&'p Stmt>,
    /// In order.
    pub stages: Vec<PipelineStage<'p>>,
    /// The statements among them that free an array from outside. They run last.
    pub after: Vec<&'p Stmt>,
    /// The stages' arrays that outlive the pipeline.
    pub stored: Vec<VarId>,
    /// For the step of a loop: each array of the state, and the stage's array that replaces it.
    pub state: Vec<(VarId, VarId)>,
    /// For each axis, the halo in which the stages read the state.
    pub state_halo: Vec<Reach>,
}

/// One map of a [`Pipeline`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PipelineStage<'p> {
    /// The statement.
    pub stmt: &'p Stmt,
    /// Its operation, whose elements are scalars.
    pub map: &'p SegOp,
    /// The arrays that it reads from earlier stages or from the state, and how far along each axis.
    pub windows: Vec<(VarId, Vec<Reach>)>,
    /// For each axis, how much more than a tile it must compute.
    pub halo: Vec<Reach>,
}

/// How far something extends along an axis, on each side of an index or a range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// Towards lower indices. It is not negative.
    pub before: i64,
    /// Towards higher indices. It is not negative.
    pub after: i64,
    /// Whether it continues at the other end of the axis.
    pub wraps: bool,
}

/// Why the steps of a loop cannot run on tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NotStages {
    /// The step does more than maps over one space and a little scalar work.
    OtherWork,
    /// An array is read far from the reader's index, or at a distance that is not known.
    FarRead,
    /// An array of the next state is not made by a map of its own, in the shape that it had.
    OtherState,
    /// The state is a vector that wraps. See [`Pipeline::is_circular`].
    Circular,
}

impl fmt::Display for NotStages {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::OtherWork => "a step does more than stencils and maps of one shape",
            Self::FarRead => {
                "a step reads its state far from the centre, or at a distance that is not constant"
            }
            Self::OtherState => "a step does not make each array of its state anew in the same shape",
            Self::Circular => "the state is a vector whose ends are neighbours",
        })
    }
}

impl Reach {
    /// The number of indices on both sides.
    pub fn span(self) -> i64 {
        self.before + self.after
    }

    /// The reach of a move by this and then by `other`.
    #[must_use]
    pub fn then(self, other: Self) -> Self {
        let wraps = self.wraps || other.wraps;
        Self { before: self.before + other.before, after: self.after + other.after, wraps }
    }

    /// Widens this to include `other`.
    pub fn cover(&mut self, other: Self) {
        let wraps = self.wraps || other.wraps;
        *self = Self { before: self.before.max(other.before), after: self.after.max(other.after), wraps };
    }
}

impl<'p> Pipeline<'p> {
    /// The pipeline that memory-stage statements start with, and how many of them it covers. Its first
    /// stage is [local](Schedule::Local), and it goes on for as long as an array of such a stage is alive.
    pub fn starting(vars: &Vars, stmts: &[&'p Stmt]) -> Option<(Self, usize)> {
        let first = stage_map(stmts.first()?).filter(|map| map.is_local())?;
        let mut growth = Growth::new(vars, &first.space, &[]);
        let mut waiting = FxHashSet::<VarId>::default();
        let (mut covered, mut ahead) = (0, Vec::<&Stmt>::new());
        for (position, &stmt) in stmts.iter().enumerate() {
            match stmt.op {
                Op::Free(dead) if covered == position => {
                    waiting.remove(&dead);
                    growth.free(stmt, dead);
                }
                _ if position > 0 && waiting.is_empty() => break,
                _ if growth.add_stage(stmt).is_ok() => {
                    waiting
                        .extend(stmt.results.iter().filter(|_| stage_map(stmt).is_some_and(SegOp::is_local)));
                    for passed in ahead.drain(..) {
                        match *passed {
                            Stmt { op: Op::Free(dead), .. } => growth.free(passed, dead),
                            _ => growth.pipeline.before.push(passed),
                        }
                    }
                }
                _ if can_run_early(stmt) && !stmt.uses_any(vars, &growth.arrays) => {
                    ahead.push(stmt);
                    continue;
                }
                _ => break,
            }
            covered = position + 1;
        }
        let pipeline = growth.finish();
        pipeline.stages.iter().any(|stage| !stage.windows.is_empty()).then_some((pipeline, covered))
    }

    /// The pipeline of one stage.
    pub fn alone(vars: &Vars, stmt: &'p Stmt) -> Option<Self> {
        let mut growth = Growth::new(vars, &stage_map(stmt)?.space, &[]);
        growth.add_stage(stmt).ok().map(|()| growth.finish())
    }

    /// The pipeline that the step of a counted loop is. Its `before` are then light, and give the
    /// stages and the next state only scalars.
    pub fn of_step(vars: &Vars, step: &'p Body) -> Result<Self, NotStages> {
        let carried = step.params[1..].iter().zip(&step.results).filter(|&(&part, _)| vars[part].is_array());
        let state: Option<Vec<_>> = carried.map(|(&part, next)| Some((part, next.as_var()?))).collect();
        let state = state.filter(|state| !state.is_empty()).ok_or(NotStages::OtherState)?;
        let (parts, next): (Vec<_>, Vec<_>) = state.iter().copied().unzip();
        let first = step.stmts.iter().find_map(stage_map).ok_or(NotStages::OtherWork)?;

        let mut growth = Growth::new(vars, &first.space, &parts);
        let mut views = FxHashSet::default();
        for stmt in &step.stmts {
            match stmt.op {
                Op::Free(_) => {}
                _ if !stmt.is_light() && stmt.uses_any(vars, &views) => return Err(NotStages::OtherWork),
                _ if !stmt.is_light() => growth.add_stage(stmt)?,
                _ if stmt.uses_any(vars, &growth.arrays) => return Err(NotStages::FarRead),
                _ => {
                    views.extend(stmt.results.iter().filter(|&&result| vars[result].is_array()));
                    growth.pipeline.before.push(stmt);
                }
            }
        }

        let mut keeps_shape = parts.iter().all(|&part| vars[part].shape == first.space);
        step.for_each_binder(vars, &mut |var| keeps_shape &= !first.space.contains(&var.into()));
        let mut unclaimed: FxHashSet<_> = growth.pipeline.stored.iter().collect();
        if !keeps_shape || !next.iter().all(|array| unclaimed.remove(array)) {
            return Err(NotStages::OtherState);
        }
        (growth.pipeline.stored, growth.pipeline.state) = (next, state);
        Some(growth.finish()).filter(|pipeline| !pipeline.is_circular()).ok_or(NotStages::Circular)
    }

    /// Whether the space is a vector and a halo wraps. A tile at one end then needs elements from both,
    /// which no one range of memory holds.
    pub fn is_circular(&self) -> bool {
        matches!(self.halo()[..], [Reach { wraps: true, .. }])
    }

    /// For each axis, the widest halo of a stage or of the state.
    pub fn halo(&self) -> Vec<Reach> {
        let mut widest = self.state_halo.clone();
        self.stages.iter().for_each(|stage| cover(&mut widest, stage.halo.iter().copied()));
        widest
    }

    /// The stages that read `array`, and how far.
    pub fn readers(&self, array: VarId) -> impl Iterator<Item = (&PipelineStage<'p>, &[Reach])> {
        self.stages.iter().filter_map(move |stage| {
            stage.windows.iter().find(|&&(read, _)| read == array).map(|(_, window)| (stage, &window[..]))
        })
    }
}

/// How far from its index `map` reads each of `arrays` that it uses. It is `None` unless each use is
/// a read of an element within a constant distance. The arrays must have the shape of its space.
pub fn windows(vars: &Vars, map: &SegOp, arrays: impl Fn(VarId) -> bool) -> Option<Vec<(VarId, Vec<Reach>)>> {
    let mut other_uses = 0;
    map.body.for_each_use(vars, &mut |var| other_uses += usize::from(arrays(var)));
    let (mut found, mut positions) = (Vec::new(), FxHashMap::default());
    for read in Footprint::of(vars, map).reads.iter().filter(|read| arrays(read.array)) {
        let reach = |(axis, index): (usize, &Coordinate)| {
            let Coordinate::Follows(path) = index else { return None };
            let halo = path.halo(map.space[axis]).filter(|_| path.axis == axis)?;
            let (before, after) = (halo.start().checked_neg()?.max(0), *halo.end().max(&0));
            (before.max(after) <= MAX_SPAN).then_some(Reach { before, after, wraps: path.wraps() })
        };
        if vars[read.array].shape != map.space || read.indices.len() != map.space.len() {
            return None;
        }
        let window: Vec<_> = read.indices.iter().enumerate().map(reach).collect::<Option<_>>()?;
        let position = *positions.entry(read.array).or_insert(found.len());
        match found.get_mut(position) {
            None => found.push((read.array, window)),
            Some((_, known)) => cover(known, window),
        }
        other_uses -= 1;
    }
    (other_uses == 0).then_some(found)
}

/// A pipeline while it takes in statements.
struct Growth<'v, 'p> {
    vars: &'v Vars,
    pipeline: Pipeline<'p>,
    /// Those of the stages and of the state.
    arrays: FxHashSet<VarId>,
    /// The sum of the stages' widest windows, which bounds every halo.
    span: i64,
}

impl<'v, 'p> Growth<'v, 'p> {
    fn new(vars: &'v Vars, space: &'p [Atom], state: &[VarId]) -> Self {
        let (before, stages, after, stored) = Default::default();
        let state_halo = vec![Reach::default(); space.len()];
        let pipeline = Pipeline { space, before, stages, after, stored, state: Vec::new(), state_halo };
        Self { vars, pipeline, arrays: state.iter().copied().collect(), span: 0 }
    }

    fn add_stage(&mut self, stmt: &'p Stmt) -> Result<(), NotStages> {
        let has_room = self.pipeline.stages.len() < MAX_STAGES;
        let map = stage_map(stmt).filter(|map| map.space == self.pipeline.space && has_room);
        let map = map.ok_or(NotStages::OtherWork)?;
        let windows = windows(self.vars, map, |var| self.arrays.contains(&var)).ok_or(NotStages::FarRead)?;
        let widest = windows.iter().flat_map(|(_, window)| window).map(|reach| reach.span()).max();
        self.span = Some(self.span + widest.unwrap_or(0))
            .filter(|&span| span <= MAX_SPAN)
            .ok_or(NotStages::FarRead)?;
        self.arrays.extend(&stmt.results);
        self.pipeline.stored.extend(&stmt.results);
        let halo = vec![Reach::default(); map.space.len()];
        self.pipeline.stages.push(PipelineStage { stmt, map, windows, halo });
        Ok(())
    }

    fn free(&mut self, stmt: &'p Stmt, dead: VarId) {
        match self.arrays.contains(&dead) {
            true => self.pipeline.stored.retain(|&array| array != dead),
            false => self.pipeline.after.push(stmt),
        }
    }

    /// Passes the halos from the readers back to what they read.
    fn finish(self) -> Pipeline<'p> {
        let mut pipeline = self.pipeline;
        for position in (0..pipeline.stages.len()).rev() {
            let (earlier, rest) = pipeline.stages.split_at_mut(position);
            for (array, window) in &rest[0].windows {
                let maker = earlier.iter_mut().find(|stage| stage.stmt.results.contains(array));
                let needed = rest[0].halo.iter().zip(window).map(|(halo, &reach)| halo.then(reach));
                cover(maker.map_or(&mut pipeline.state_halo, |stage| &mut stage.halo), needed);
            }
        }
        pipeline
    }
}

fn cover(reaches: &mut [Reach], others: impl IntoIterator<Item = Reach>) {
    reaches.iter_mut().zip(others).for_each(|(reach, other)| reach.cover(other));
}

/// The map of a statement, if its elements are scalars and may be computed more than once.
pub fn stage_map(stmt: &Stmt) -> Option<&SegOp> {
    let Op::Seg(map @ SegOp { kind: SegKind::Map(Schedule::Thread | Schedule::Local), .. }) = &stmt.op else {
        return None;
    };
    (!map.elements.iter().any(Type::is_array) && is_silent(&stmt.op)).then_some(map)
}

fn is_silent(op: &Op) -> bool {
    !op.any(&mut |op| matches!(op, Op::Print { .. } | Op::Call { .. }))
}

/// Whether a statement leaves alone what earlier stages read, once the frees are put off.
fn can_run_early(stmt: &Stmt) -> bool {
    match &stmt.op {
        Op::Seg(SegOp { kind: SegKind::Hist(_) | SegKind::Map(Schedule::Local), .. }) => false,
        Op::Seg(_) => is_silent(&stmt.op),
        Op::Free(_) | Op::CmpSizeLe { .. } => true,
        _ => stmt.is_light(),
    }
}
