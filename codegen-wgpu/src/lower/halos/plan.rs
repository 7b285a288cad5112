//! Which arrays a tile keeps in local memory, and how large it is.

use indexmap::{IndexMap, IndexSet};
use kenaz_ir::stages::{MAX_SPAN, Reach};
use kenaz_ir::{Access, Atom, Coordinate, Footprint, Offset, Path, SegOp, Span, VarId, Vars};

use crate::lower::kernel::local_bytes;
use crate::lower::worker::WARP;
use crate::lower::{Gpu, cost};

/// Maps over one space that a group runs in turn, for one tile.
pub(in crate::lower) struct Plan<'p> {
    pub(super) space: &'p [Atom],
    pub(super) stages: Vec<Stage<'p>>,
    /// The extent of a tile along each axis.
    pub(super) tile: Vec<i64>,
    /// The patches that are copied from global memory.
    pub(super) inputs: Vec<Patch>,
    /// Those that stages compute.
    pub(super) kept: Vec<Patch>,
}

pub(super) struct Stage<'p> {
    pub(super) map: &'p SegOp,
    pub(super) results: &'p [VarId],
    pub(super) span: Span,
    /// For each axis, how much more than the tile it computes.
    pub(super) halo: Vec<Reach>,
    /// The run-time radii of its offsets. The plan holds while none is above [`cost::MOST_RADIUS`].
    pub(super) radii: IndexSet<VarId>,
    footprint: Footprint,
}

/// The part of an array that lies in a tile and a halo around it.
pub(super) struct Patch {
    pub(super) array: VarId,
    /// The axis of the space that each of the array's follows.
    pub(super) axes: Vec<usize>,
    /// For each axis of the space.
    pub(super) halo: Vec<Reach>,
    /// The results of the reads that it serves.
    pub(super) reads: Vec<VarId>,
    /// How many elements they read at each point.
    reads_per_point: i64,
}

impl<'p> Stage<'p> {
    pub(super) fn new(
        vars: &Vars,
        map: &'p SegOp,
        results: &'p [VarId],
        span: Span,
        halo: Vec<Reach>,
    ) -> Self {
        let (mut footprint, mut radii) = (Footprint::of(vars, map), IndexSet::new());
        let indices = footprint.reads.iter_mut().flat_map(|read| &mut read.indices);
        let paths =
            indices.filter_map(|index| if let Coordinate::Follows(path) = index { Some(path) } else { None });
        for step in paths
            .chain(footprint.boundaries.iter_mut().map(|(_, path)| path))
            .flat_map(|path| &mut path.steps)
        {
            if let Offset::Within(Atom::Var(radius)) = step.offset {
                radii.insert(radius);
                step.offset = Offset::Within(Atom::size(cost::MOST_RADIUS));
            }
        }
        Self { map, results, span, halo, radii, footprint }
    }

    /// The boundaries that cannot be met from points so far inside the space, along each axis.
    pub(super) fn interior(&self) -> (Vec<VarId>, Vec<Reach>) {
        let (mut boundaries, mut margins) = (Vec::new(), vec![Reach::default(); self.halo.len()]);
        for (boundary, path) in &self.footprint.boundaries {
            if let Some(reach) = reach(path, &self.map.space) {
                boundaries.push(*boundary);
                margins[path.axis].cover(reach);
            }
        }
        (boundaries, margins)
    }

    /// The patch for just one read, if each of its indices keeps near a different one of the space's.
    fn patch(&self, vars: &Vars, read: &Access) -> Option<Patch> {
        let (space, shape) = (&self.map.space, &vars[read.array].shape);
        let (mut axes, mut halo, mut reads_per_point) = (Vec::new(), self.halo.clone(), 1_i64);
        for (index, &extent) in read.indices.iter().zip(shape) {
            let Coordinate::Follows(path @ Path { axis, steps }) = index else { return None };
            halo[*axis] = halo[*axis].then(reach(path, space)?);
            if axes.contains(axis) || halo[*axis].wraps && extent != space[*axis] {
                return None;
            }
            axes.push(*axis);
            // An offset that varies within a radius is taken to visit all of it.
            let choices =
                steps.iter().filter_map(|step| step.offset.range()).map(|range| range.end() - range.start());
            reads_per_point = reads_per_point.saturating_mul(1 + choices.sum::<i64>());
        }
        let is_whole = axes.len() == space.len() && axes.len() == shape.len();
        is_whole.then(|| Patch { array: read.array, axes, halo, reads: vec![read.result], reads_per_point })
    }
}

fn reach(path: &Path, space: &[Atom]) -> Option<Reach> {
    let halo = path.halo(space[path.axis])?;
    let (before, after) = (halo.start().checked_neg()?.max(0), *halo.end().max(&0));
    (before.max(after) <= MAX_SPAN).then_some(Reach { before, after, wraps: path.wraps() })
}

impl<'p> Plan<'p> {
    /// It is `None` if no patch pays, or if those of the stages do not fit.
    pub(super) fn new(gpu: &Gpu, vars: &Vars, stages: Vec<Stage<'p>>) -> Option<Self> {
        let (map, mut kept) = (stages[0].map, Vec::new());
        let mut inputs = IndexMap::<_, Patch>::new();
        for stage in &stages {
            for read in &stage.footprint.reads {
                if let Some(maker) = stages.iter().find(|maker| maker.results.contains(&read.array)) {
                    Patch::of_stage(&mut kept, maker, read);
                } else if let Some(patch) = stage.patch(vars, read) {
                    match inputs.get_mut(&(patch.array, patch.axes.clone())) {
                        Some(known) => known.absorb(patch),
                        None => _ = inputs.insert((patch.array, patch.axes.clone()), patch),
                    }
                }
            }
        }
        let inputs = inputs.into_values().filter(|patch| patch.pays(1.0)).collect();
        let mut plan = Self { space: &map.space, stages, tile: Vec::new(), inputs, kept };
        // Each input that is left in global memory may make room for a larger tile.
        while !plan.inputs.is_empty() || !plan.kept.is_empty() {
            let Some(tile) = plan.largest_tile(gpu, vars) else {
                plan.inputs.pop()?;
                continue;
            };
            let count = plan.inputs.len();
            plan.inputs.retain(|patch| patch.pays(growth(&tile, &patch.halo)));
            if plan.inputs.len() == count {
                return Some(Self { tile, ..plan });
            }
        }
        None
    }

    pub(super) fn patches(&self) -> impl Iterator<Item = &Patch> {
        self.inputs.iter().chain(&self.kept)
    }

    /// It spans the last two axes, and any along which a patch has a halo or is contiguous.
    fn largest_tile(&self, gpu: &Gpu, vars: &Vars) -> Option<Vec<i64>> {
        let (rank, room) = (self.space.len(), gpu.local_room(self.patches().count()));
        let widest = |(axis, extent): (usize, &Atom)| {
            let matters = |patch: &Patch| patch.halo[axis].span() > 0 || patch.axes[rank - 1] == axis;
            let is_spanned = axis + 2 >= rank || self.patches().any(matters);
            let known = extent
                .as_int()
                .map_or(cost::TILE_POINTS, |extent| extent.clamp(1, cost::TILE_POINTS.into()) as i64);
            if is_spanned { known } else { 1 }
        };
        let mut tile: Vec<_> = self.space.iter().enumerate().map(widest).collect();
        loop {
            let area = tile.iter().fold(1_i64, |area, &extent| area.saturating_mul(extent));
            if area <= cost::TILE_POINTS {
                if self.stages.iter().any(|stage| growth(&tile, &stage.halo) > cost::MOST_RECOMPUTING)
                    || area < WARP
                {
                    return None;
                }
                let bytes =
                    |patch: &Patch| patch.count(&tile).saturating_mul(local_bytes(&[vars.prim(patch.array)]));
                if self.patches().map(bytes).fold(0, i64::saturating_add) <= room {
                    return Some(tile);
                }
            }
            // The last axis gives way last, since reads coalesce along it.
            let longest = tile.iter_mut().rev().max_by_key(|extent| **extent).expect("a space has an axis");
            *longest = (*longest + 1) / 2;
        }
    }
}

/// How many times as many points as a tile it has with a halo.
fn growth(tile: &[i64], halo: &[Reach]) -> f64 {
    tile.iter().zip(halo).map(|(&extent, reach)| (extent + reach.span()) as f64 / extent as f64).product()
}

impl Patch {
    /// Notes a read of an array that `maker` computes.
    fn of_stage(kept: &mut Vec<Self>, maker: &Stage, read: &Access) {
        let (axes, halo) = ((0..maker.halo.len()).collect(), maker.halo.clone());
        let patch = Self { array: read.array, axes, halo, reads: vec![read.result], reads_per_point: 1 };
        match kept.iter_mut().find(|known| known.array == read.array) {
            Some(known) => known.absorb(patch),
            None => kept.push(patch),
        }
    }

    fn absorb(&mut self, other: Self) {
        self.halo.iter_mut().zip(other.halo).for_each(|(reach, other)| reach.cover(other));
        self.reads.extend(other.reads);
        self.reads_per_point = self.reads_per_point.saturating_add(other.reads_per_point);
    }

    /// Whether the array's last axis follows one that is not the space's last.
    fn is_turned(&self) -> bool {
        self.axes.last() != Some(&(self.axes.len() - 1))
    }

    fn pays(&self, growth: f64) -> bool {
        cost::patch_pays(self.reads_per_point, self.is_turned(), growth)
    }

    /// The room along each of the array's axes. Threads that walk down the columns of a turned patch
    /// keep to different banks, because its rows have an odd length.
    pub(super) fn room(&self, tile: &[i64]) -> Vec<i64> {
        let mut room: Vec<_> = self.axes.iter().map(|&axis| tile[axis] + self.halo[axis].span()).collect();
        room[self.axes.len() - 1] |= i64::from(self.is_turned());
        room
    }

    pub(super) fn count(&self, tile: &[i64]) -> i64 {
        self.room(tile).into_iter().fold(1, i64::saturating_mul)
    }
}
