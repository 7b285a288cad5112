//! How the space of a pipeline is cut into tiles. That changes no result, so it may follow the number
//! of threads.

use kenaz_imp::lower::Lowering;
use kenaz_imp::{Expr, Query, SizeClass};
use kenaz_ir::VarId;
use kenaz_ir::stages::{Pipeline, PipelineStage, Reach, windows};

use super::rings::Layout;
use crate::lower::border::{band_rows, shares_corners};
use crate::lower::{Cpu, Level};

/// The most steps of a loop in one pass over memory.
pub(super) const MOST_LEVELS: i64 = 32;
/// The default of `stencil_steps`.
const LEVELS: i64 = 20;
/// The default of `stencil_row_bytes`: what one row of a tile takes in all the arrays that have rings.
const ROW_BYTES: i64 = 16 << 10;
/// The most that a column counts for there. Each array adds to the work of starting a row, so more of them do
/// not make it shorter.
const COLUMN_BYTES: i64 = 32;
/// A tile is at least this many times as long as its halos, which are computed twice.
const HALO_SHARE: i64 = 8;
/// Where strips are long enough, each thread gets this many, to balance the load.
const STRIPS_PER_WORKER: i64 = 4;
/// The most rows of a strip, so that they can be counted in 32 bits.
const MOST_ROWS: i64 = 1 << 30;
/// The most arrays that are fetched ahead.
const MOST_SOURCES: usize = 32;
/// Tiles and rings start at multiples of this many elements, so their rows share an alignment.
const ALIGNMENT: i64 = 64;

pub(super) struct Tiles<'t, 'a, 'p> {
    pub(super) cx: &'t Lowering<'a, 'p>,
    pub(super) pipeline: &'t Pipeline<'t>,
    pub(super) space: &'a [Expr<'a>],
    /// The most threads that share a pass.
    pub(super) workers: Expr<'a>,
    /// The rows that a stage computes before the next takes its turn.
    pub(super) batch: i64,
    /// The most steps in a pass.
    pub(super) levels: Expr<'a>,
    /// The rows of a tile.
    pub(super) height: Expr<'a>,
    /// Its extent along the [cut axis](Self::cut_axis).
    pub(super) width: Expr<'a>,
    /// The number of elements at one index of that axis.
    pub(super) inner: Expr<'a>,
    /// The distance between the rows of a ring.
    pub(super) pitch: Expr<'a>,
}

impl<'t, 'a, 'p> Tiles<'t, 'a, 'p> {
    /// `steps` is the count of the loop, if the pipeline is the step of one.
    pub(super) fn new(
        cpu: &Cpu,
        cx: &'t Lowering<'a, 'p>,
        pipeline: &'t Pipeline<'t>,
        steps: Option<Expr<'a>>,
    ) -> Self {
        let (b, one) = (&cx.b, Expr::from(1));
        let space = b.slice(&cx.scalars(pipeline.space));
        let workers = if cpu.level.get() == Level::Host { Expr::Query(Query::Workers) } else { one };
        // A single step waits for memory, which is quickest with one row at a time.
        let (vars, maps) = (&cx.program.vars, pipeline.stages.iter().map(|stage| stage.map));
        let banded = maps.filter(|map| steps.is_some() || shares_corners(vars, map));
        let batch = banded.map(|map| band_rows(vars, map)).max().unwrap_or(1);
        let mut tiles = Self {
            cx,
            pipeline,
            space,
            workers,
            batch,
            levels: one,
            height: one,
            width: one,
            inner: one,
            pitch: one,
        };
        tiles.inner = b.bind(b.max(b.product(&space[tiles.cut_axis() + 1..]), 1));
        // The rings of a thread leave some of its cache for the rows that pass through.
        let ring_bytes = i64::from(cpu.target.cache_bytes) * 3 / 4;
        tiles.levels = steps.map_or(one, |steps| tiles.most_levels(steps, ring_bytes));
        tiles.width = tiles.width_for(tiles.levels);
        tiles.pitch = tiles.pitch_for(tiles.width, tiles.levels);

        let share = tiles.rows_for_each(tiles.width);
        let least = b.mul(tiles.row_span(tiles.levels), 4 * HALO_SHARE);
        let strips = b.max(b.min(b.div(share, b.max(least, 1)), STRIPS_PER_WORKER), 1);
        let height = b.bind(b.min(b.div_ceil(share, b.bind(strips)), MOST_ROWS));
        tiles.height = b.bind(b.mul(b.div_ceil(height, batch), batch));
        tiles
    }

    /// The axis that is cut into ranges. If there is one before it, that slides.
    pub(super) fn cut_axis(&self) -> usize {
        usize::from(self.space.len() > 1)
    }

    /// The extent of the axis that slides.
    pub(super) fn rows(&self) -> Expr<'a> {
        if self.space.len() > 1 { self.space[0] } else { 1.into() }
    }

    /// Of a reach for each axis, that along the axis that slides.
    pub(super) fn down(&self, reaches: &[Reach]) -> Reach {
        if self.space.len() > 1 { reaches[0] } else { Reach::default() }
    }

    /// The space, with a vector as one row.
    pub(super) fn as_rows(&self) -> &'a [Expr<'a>] {
        self.cx.b.slice(&[&[self.rows()], &self.space[self.cut_axis()..]].concat())
    }

    /// The rows and the columns that a halo puts on each side of a tile, with `later` more steps to feed.
    pub(super) fn halo(&self, own: &[Reach], later: Expr<'a>) -> ([Expr<'a>; 2], [Expr<'a>; 2]) {
        let (b, state, axis) = (&self.cx.b, &self.pipeline.state_halo, self.cut_axis());
        let grown = |own: Reach, state: Reach| {
            [(own.before, state.before), (own.after, state.after)]
                .map(|(own, each)| b.bind(b.add(b.mul(later, each), own)))
        };
        (grown(self.down(own), self.down(state)), grown(own[axis], state[axis]))
    }

    /// Whether the last level writes an array of `stage` straight to memory, and needs no ring for it.
    pub(super) fn is_direct(&self, stage: &PipelineStage, array: VarId) -> bool {
        self.pipeline.stored.contains(&array)
            && stage.halo.iter().all(|reach| reach.span() == 0)
            && self.pipeline.readers(array).next().is_none()
    }

    /// The arrays in memory that the stages read row by row, and how far ahead of the front.
    pub(super) fn sources(&self) -> Vec<(VarId, i64)> {
        let (vars, stages) = (&self.cx.program.vars, &self.pipeline.stages);
        let mut sources: Vec<(VarId, i64)> = Vec::new();
        for stage in stages {
            for array in
                stage.stmt.free_vars(vars).into_iter().filter(|&var| vars[var].shape == self.pipeline.space)
            {
                let is_new = !sources.iter().any(|&(known, _)| known == array)
                    && !stages.iter().any(|stage| stage.stmt.results.contains(&array));
                let found = (is_new && sources.len() < MOST_SOURCES)
                    .then(|| windows(vars, stage.map, |var| var == array));
                let ahead =
                    |(array, window): (VarId, Vec<Reach>)| (array, stage.halo[0].after + window[0].after);
                sources.extend(found.into_iter().flatten().flatten().map(ahead));
            }
        }
        sources
    }

    /// As many as the cache holds rings for and the strips repay, evened out over the passes.
    fn most_levels(&self, steps: Expr<'a>, ring_bytes: i64) -> Expr<'a> {
        let b = &self.cx.b;
        let wanted = b.get_size(b.named_size("stencil_steps", SizeClass::Tile, Some(LEVELS)));
        let most = b.declare(1);
        b.repeat(2, b.add(b.min(b.min(wanted, MOST_LEVELS), steps), 1), 1, |levels| {
            let width = self.width_for(levels);
            let fits = b.le(self.pitch_for(width, levels), b.div(ring_bytes, self.bytes_per_column(levels)));
            let pays = b.le(b.mul(self.row_span(levels), HALO_SHARE / 2), self.rows_for_each(width));
            b.when(b.and(fits, pays), || b.assign(most, levels));
        });
        let steps = b.bind(b.max(steps, 1));
        b.bind(b.div_ceil(steps, b.bind(b.div_ceil(steps, most))))
    }

    /// What a column takes in all the rings of a thread.
    fn bytes_per_column(&self, levels: Expr<'a>) -> Expr<'a> {
        let (b, mut bytes) = (&self.cx.b, Expr::from(0));
        for stage in &self.pipeline.stages {
            for &array in &stage.stmt.results {
                let rows = b.product(&Layout::of(self, stage, array).shape(self, levels));
                bytes = b.bind(b.add(bytes, b.mul(rows, self.cx.program.vars.prim(array).bytes() as i64)));
            }
        }
        bytes
    }

    /// The rows that the halos add to a strip.
    fn row_span(&self, levels: Expr<'a>) -> Expr<'a> {
        self.span(self.down(&self.pipeline.halo()), self.down(&self.pipeline.state_halo), levels)
    }

    fn column_span(&self, levels: Expr<'a>) -> Expr<'a> {
        let axis = self.cut_axis();
        self.span(self.pipeline.halo()[axis], self.pipeline.state_halo[axis], levels)
    }

    fn span(&self, own: Reach, state: Reach, levels: Expr<'a>) -> Expr<'a> {
        let b = &self.cx.b;
        b.add(b.mul(b.sub(levels, 1), state.span()), own.span())
    }

    /// The height at which each worker gets one tile, or a whole column of them.
    fn rows_for_each(&self, width: Expr<'a>) -> Expr<'a> {
        let (b, workers) = (&self.cx.b, self.workers);
        let across = b.bind(b.max(b.div_ceil(self.space[self.cut_axis()], width), 1));
        // Tiles that do not divide evenly among the workers are cut once for each.
        let is_even =
            b.or(b.eq(b.rem(across, workers), 0), b.le(b.mul(workers, 2 * STRIPS_PER_WORKER), across));
        b.bind(b.max(b.div_ceil(self.rows(), b.bind(b.select(is_even, 1, workers))), 1))
    }

    fn width_for(&self, levels: Expr<'a>) -> Expr<'a> {
        let (b, vars) = (&self.cx.b, &self.cx.program.vars);
        let extent = b.bind(b.max(self.space[self.cut_axis()], 1));
        if self.pipeline.halo()[self.cut_axis()].wraps {
            return extent;
        }
        // Each array of a state is read from one ring and written to another.
        let read = self.pipeline.stages.iter().flat_map(|stage| &stage.stmt.results);
        let read = read.filter(|&&array| self.pipeline.readers(array).next().is_some());
        let ringed = read.chain(self.pipeline.state.iter().flat_map(|(part, next)| [part, next]));
        let column = ringed.map(|&array| vars.prim(array).bytes() as i64).sum::<i64>().clamp(4, COLUMN_BYTES);
        let bytes = b.get_size(b.named_size("stencil_row_bytes", SizeClass::Tile, Some(ROW_BYTES)));
        let wanted =
            b.max(b.div(b.div(bytes, column), self.inner), b.mul(self.column_span(levels), HALO_SHARE));
        let count = b.bind(b.div_ceil(extent, b.bind(b.max(wanted, 1))));
        let quantum = self.quantum();
        b.bind(b.min(b.mul(b.div_ceil(b.bind(b.div_ceil(extent, count)), quantum), quantum), extent))
    }

    /// What the start of a tile, and of its rings, is a multiple of.
    pub(super) fn quantum(&self) -> i64 {
        if self.space.len() > 2 { 1 } else { ALIGNMENT }
    }

    fn pitch_for(&self, width: Expr<'a>, levels: Expr<'a>) -> Expr<'a> {
        let b = &self.cx.b;
        let widened = b.add(b.add(width, self.column_span(levels)), self.quantum() - 1);
        let elements = b.bind(b.mul(b.min(widened, self.space[self.cut_axis()]), self.inner));
        // An odd multiple spreads the rows over the sets of the cache.
        b.bind(b.mul(b.or(b.div_ceil(elements, ALIGNMENT), 1), ALIGNMENT))
    }
}
