//! Which elements of the arrays around it a body reads, relative to its own index.
//!
//! See Note [Stencils are maps]. A producer that fusion has inlined leaves a step from a step, so an
//! index is described by the whole path to it.
//!
//! ```text
//! seg_map [h, w] |y, x| {
//!   up = step_clamp(y, -1, h)               axis 0, by -1 clamped
//!   near = step_wrap(x, 2, w)               axis 1, by 2 wrapped
//!   far = step_mirror(near, 1, w)           axis 1, by 2 wrapped, then by 1 mirrored
//!   image[up, far] }
//! ```

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Atom, Body, Edge, Op, ScalarOp, SegOp, StencilOp, VarId, Vars};

/// Longer paths are not followed, which keeps the analysis linear.
const MAX_STEPS: usize = 16;

/// How a body reads the arrays that are bound outside it.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// Each read of such an array, at any depth, in order.
    pub reads: Vec<Access>,
    /// The result of each step and of each `stays_inside` that is on a path, in order. The last step of
    /// the path is the operation itself. That of `stays_inside` counts as clamped.
    pub boundaries: Vec<(VarId, Path)>,
}

/// One [`Op::Index`].
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    /// The array that is read.
    pub array: VarId,
    /// The element, or the row if the array has more axes than `indices`.
    pub result: VarId,
    /// What is known of each index.
    pub indices: Vec<Coordinate>,
}

/// What is known of one index of a read.
#[derive(Clone, Debug, PartialEq)]
pub enum Coordinate {
    /// It is the same at every point.
    Invariant(Atom),
    /// It keeps near one index of the space.
    Follows(Path),
    /// Nothing.
    Unknown,
}

/// The way from an index of the space to another index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    /// The axis of the space.
    pub axis: usize,
    /// From the space's index on. There is none for that index itself.
    pub steps: Vec<Step>,
}

/// A move along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// How far.
    pub offset: Offset,
    /// The rule and the extent of a [`StencilOp::Step`]. Without them it is a sum, which may wrap.
    pub edge: Option<(Edge, Atom)>,
}

/// The length of a step. Its variables are bound outside the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Offset {
    /// Known when compiling.
    Constant(i64),
    /// The same at every point.
    Given(VarId),
    /// Any value within this radius, which counts as 0 if it is negative.
    Within(Atom),
}

impl Footprint {
    /// The footprint of an operation's body.
    pub fn of(vars: &Vars, op: &SegOp) -> Self {
        Self::along(vars, &op.body, &op.body.params[..op.space.len()])
    }

    /// The footprint of a body relative to `indices`, which it binds: one for each axis.
    pub fn along(vars: &Vars, body: &Body, indices: &[VarId]) -> Self {
        let origins = indices.iter().enumerate().map(|(axis, &index)| (index, Path { axis, steps: vec![] }));
        let mut walk = Walk { paths: origins.collect(), ..Walk::default() };
        body.for_each_binder(vars, &mut |var| _ = walk.inner.insert(var));
        body.for_each_stmt(&mut |stmt| match &stmt.op {
            Op::Scalar(op, operands) => _ = walk.scalar(stmt.results[0], *op, operands),
            Op::Index { array, indices } if !walk.inner.contains(array) => {
                let indices = indices.iter().map(|&index| walk.coordinate(index)).collect();
                walk.found.reads.push(Access { array: *array, result: stmt.results[0], indices });
            }
            _ => {}
        });
        walk.found
    }

    /// Whether some index meets a boundary.
    pub fn is_stencil(&self) -> bool {
        !self.boundaries.is_empty()
    }
}

impl Path {
    /// The distances from the space's index at which the path may end, where no step leaves its
    /// axis. It is `None` unless they are known when compiling.
    pub fn interior_reach(&self) -> Option<RangeInclusive<i64>> {
        total(self.steps.iter().map(|step| step.offset.range()))
    }

    /// The distances at which the path may end from any index in `0..extent`, borders included. If it
    /// [wraps](Self::wraps), they hold modulo the extent. It is `None` unless they are known when
    /// compiling, and each boundary is one of that extent and is met before any plain sum.
    pub fn halo(&self, extent: Atom) -> Option<RangeInclusive<i64>> {
        let mut is_inside = true;
        total(self.steps.iter().map(|step| {
            let (least, greatest) = step.offset.range()?.into_inner();
            let Some((edge, own_extent)) = step.edge else {
                is_inside = false;
                return Some(least..=greatest);
            };
            let farthest = greatest.max(least.checked_neg()?);
            (is_inside && own_extent == extent).then_some(match edge {
                Edge::Clamp => least.min(0)..=greatest.max(0),
                Edge::Mirror => -farthest..=farthest,
                Edge::Wrap => least..=greatest,
            })
        }))
    }

    /// Whether a step may cross to the other end of the axis.
    pub fn wraps(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.edge, Some((Edge::Wrap, _))))
    }
}

impl Offset {
    /// Its possible values, if they are known when compiling.
    pub fn range(self) -> Option<RangeInclusive<i64>> {
        match self {
            Self::Constant(offset) => Some(offset..=offset),
            Self::Given(_) => None,
            Self::Within(radius) => radius.as_int().map(|radius| radius.max(0) as i64).map(|r| -r..=r),
        }
    }
}

fn total(mut ranges: impl Iterator<Item = Option<RangeInclusive<i64>>>) -> Option<RangeInclusive<i64>> {
    ranges.try_fold(0..=0_i64, |sum, range| {
        let range = range?;
        Some(sum.start().checked_add(*range.start())?..=sum.end().checked_add(*range.end())?)
    })
}

#[derive(Default)]
struct Walk {
    found: Footprint,
    /// The variables that the body binds.
    inner: FxHashSet<VarId>,
    paths: FxHashMap<VarId, Path>,
    /// The radius of each limited offset.
    radii: FxHashMap<VarId, Atom>,
}

impl Walk {
    fn scalar(&mut self, result: VarId, op: ScalarOp, operands: &[Atom]) -> Option<()> {
        let path = match (op, operands) {
            (ScalarOp::Add, &[a, b]) => self.extended(a, b, None).or_else(|| self.extended(b, a, None))?,
            (ScalarOp::Sub, &[a, b]) => {
                self.extended(a, Atom::size((b.as_int()? as i64).wrapping_neg()), None)?
            }
            (ScalarOp::Stencil(StencilOp::LimitOffset), &[_, radius]) if self.is_invariant(radius) => {
                self.radii.insert(result, radius);
                return None;
            }
            (ScalarOp::Stencil(op), &[index, offset, extent]) if self.is_invariant(extent) => {
                let edge = if let StencilOp::Step(edge) = op { edge } else { Edge::Clamp };
                let path = self.extended(index, offset, Some((edge, extent)))?;
                self.found.boundaries.push((result, path.clone()));
                (op != StencilOp::StaysInside).then_some(path)?
            }
            _ => return None,
        };
        self.paths.entry(result).or_insert(path);
        Some(())
    }

    fn extended(&self, index: Atom, offset: Atom, edge: Option<(Edge, Atom)>) -> Option<Path> {
        let Path { axis, steps } =
            self.paths.get(&index.as_var()?).filter(|path| path.steps.len() < MAX_STEPS)?;
        let offset = match offset {
            Atom::Const(offset) => Offset::Constant(offset.as_int()? as i64),
            Atom::Var(offset) if !self.inner.contains(&offset) => Offset::Given(offset),
            Atom::Var(offset) => Offset::Within(*self.radii.get(&offset)?),
        };
        Some(Path { axis: *axis, steps: [&steps[..], &[Step { offset, edge }]].concat() })
    }

    fn coordinate(&self, index: Atom) -> Coordinate {
        match index.as_var().and_then(|var| self.paths.get(&var)) {
            Some(path) => Coordinate::Follows(path.clone()),
            None if self.is_invariant(index) => Coordinate::Invariant(index),
            None => Coordinate::Unknown,
        }
    }

    fn is_invariant(&self, value: Atom) -> bool {
        value.as_var().is_none_or(|var| !self.inner.contains(&var))
    }
}
