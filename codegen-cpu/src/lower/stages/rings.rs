//! The memory in which a stage keeps its latest rows.
//!
//! Levels take turns at a few *copies* of a ring. A later level trails an earlier one, so it writes the
//! slots of rows that have just been read for the last time, and those are still in the nearest cache.

use kenaz_imp::lower::{Array, Ring};
use kenaz_imp::{Expr, Var};
use kenaz_ir::stages::{PipelineStage, Reach};
use kenaz_ir::{Prim, VarId};

use super::tiles::{MOST_LEVELS, Tiles};

/// How the rings of one array are laid out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Layout {
    /// The rows of one level that are in use at once.
    live: i64,
    /// How many rows a level trails the one before it.
    lag: i64,
    copies: i64,
}

/// The rings of one array, for every thread.
pub(super) struct Rings<'a> {
    pub(super) array: VarId,
    layout: Layout,
    /// In the shape `[threads, copies, slots, pitch]`.
    pub(super) memory: Array<'a>,
}

/// Where a thread's rings start.
#[derive(Clone, Copy)]
pub(super) struct Corner<'a> {
    pub(super) thread: Expr<'a>,
    /// No row before it is read or written.
    pub(super) row: Expr<'a>,
    pub(super) column: Expr<'a>,
}

impl Layout {
    /// For an array that `stage` makes.
    pub(super) fn of(tiles: &Tiles, stage: &PipelineStage, array: VarId) -> Self {
        let (pipeline, lead) = (tiles.pipeline, tiles.down(&stage.halo).after);
        let lag = tiles.down(&pipeline.state_halo).after;
        let trails = |(reader, window): (&PipelineStage, &[Reach])| {
            lead - tiles.down(&reader.halo).after + tiles.down(window).before
        };
        let as_state = pipeline.state.iter().find(|&&(_, next)| next == array);
        let next_level = as_state.into_iter().flat_map(|&(part, _)| pipeline.readers(part));
        // The rows that are still needed once the readers have caught up with the front.
        let kept = pipeline.readers(array).map(trails).chain(next_level.map(|read| trails(read) + lag)).max();
        let copies = match (kept.unwrap_or(0), lag) {
            (0, _) => 1,
            (_, 0) => MOST_LEVELS,
            (kept, lag) => (kept + lag - 1) / lag,
        };
        // The next level reads the state while it writes its own.
        let copies = copies.max(if as_state.is_some() { 2 } else { 1 });
        Self { live: kept.unwrap_or(0) + tiles.batch, lag, copies }
    }

    /// The number of copies, and the slots of each, for a pass of `levels`.
    pub(super) fn shape<'a>(self, tiles: &Tiles<'_, 'a, '_>, levels: Expr<'a>) -> [Expr<'a>; 2] {
        let b = &tiles.cx.b;
        [b.min(levels, self.copies), b.add(b.mul(b.sub(levels, 1), self.lag), self.live)]
            .map(|extent| b.bind(extent))
    }
}

impl<'a> Rings<'a> {
    /// Rings with the layout of `earlier` ones share their extents, so that a row's slot is found once for all.
    pub(super) fn allocate(
        tiles: &Tiles<'_, 'a, '_>,
        stage: &PipelineStage,
        array: VarId,
        threads: Expr<'a>,
        earlier: &[Self],
    ) -> Self {
        let layout = Layout::of(tiles, stage, array);
        let [copies, slots] = match earlier.iter().find(|rings| rings.layout == layout) {
            Some(alike) => [1, 2].map(|axis| alike.memory.shape[axis]),
            None => layout.shape(tiles, tiles.levels),
        };
        let memory =
            tiles.cx.allocate(tiles.cx.program.vars.prim(array), &[threads, copies, slots, tiles.pitch]);
        Self { array, layout, memory }
    }

    /// A level's ring, from row `first` on, and the address at which column 0 of its slot 0 would be.
    pub(super) fn at(
        &self,
        tiles: &Tiles<'_, 'a, '_>,
        corner: Corner<'a>,
        level: Expr<'a>,
        first: Expr<'a>,
    ) -> (Var, Ring<'a>) {
        let (b, slots) = (&tiles.cx.b, self.memory.shape[2]);
        let start = self.memory.position(b, &[corner.thread, b.rem(level, self.layout.copies)]);
        let memory = b.name(b.offset(self.memory.memory, b.sub(start, b.mul(corner.column, tiles.inner))));
        // A strip is short enough for the quicker division.
        let slot = b.rem(b.cast(b.sub(first, corner.row), Prim::U32), b.cast(slots, Prim::U32));
        let first_slot = b.bind(b.cast(slot, Prim::I64));
        (memory, Ring { first_row: first, first_slot, slots, pitch: tiles.pitch, wraps: false })
    }
}
