//! Folding one block: packed panels, and the register tile that reads them.
//!
//! A *panel* holds the values of one tile's rows, or of its columns, for a run of the fold's elements,
//! in the order in which the tile reads them. One level is *resident*: its panels are packed for the
//! whole block, and stay in the second-level cache. The other is *streamed* past them a panel at a time.

use kenaz_imp::Expr;
use kenaz_imp::lower::Array;
use kenaz_ir::Type;

use super::grid::{Grid, Side};
use super::{Tiler, part, shape, starting_at};
use crate::lower::nest::Range;

/// How many elements of the fold are packed for all panels before the next ones, where each element's
/// values lie side by side in memory. It is the number of streams that are read at once.
const SLAB: i64 = 8;

/// Some points, and some elements of the fold at each.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub(super) rows: Range<'a>,
    pub(super) columns: Range<'a>,
    pub(super) depths: Range<'a>,
}

/// The level that is streamed.
#[derive(Clone, Copy)]
pub(super) enum Streamed {
    Rows,
    Columns,
}

impl Streamed {
    /// Puts what belongs to the streamed level first. It also undoes that.
    pub(super) fn order<T>(self, rows: T, columns: T) -> (T, T) {
        match self {
            Self::Rows => (rows, columns),
            Self::Columns => (columns, rows),
        }
    }
}

/// Each worker's buffers, with one array for each value of a slice.
pub(super) struct Panels<'a> {
    /// There are none if a tile reads its rows where they are, as that is no slower.
    rows: Option<Vec<Array<'a>>>,
    columns: Vec<Array<'a>>,
}

impl<'a> Panels<'a> {
    pub(super) fn new(tiler: &Tiler<'_, 'a, '_>, grid: &Grid<'_, 'a>) -> Self {
        let (nest, b, vars) = (&tiler.nest, tiler.nest.b, &tiler.nest.cx.program.vars);
        let (passing, _) = grid.streamed.order(&grid.rows, &grid.columns);
        let buffers = |side: &Side<'_, 'a>| {
            let types: Vec<Type> = side.slice.values.iter().map(|&value| vars[value].clone()).collect();
            let count = if side.index == passing.index { 1.into() } else { b.div(side.block, side.tile) };
            nest.worker_buffers(&types, b.product(&[count, grid.run, lanes(side).into()]))
        };
        let in_place = grid.rows.reads_along_fold && shape::only_reads(vars, grid.rows.slice);
        Self { rows: (!in_place).then(|| buffers(&grid.rows)), columns: buffers(&grid.columns) }
    }

    pub(super) fn release(self, tiler: &Tiler<'_, 'a, '_>) {
        tiler.nest.release(&[self.rows.unwrap_or_default(), self.columns].concat());
    }
}

/// The width of a side's panels.
fn lanes(side: &Side) -> i64 {
    (side.tile as u64).next_power_of_two() as i64
}

/// A tile's place along one level.
#[derive(Clone)]
struct Place<'a> {
    first: Expr<'a>,
    panel: Option<Vec<Array<'a>>>,
}

impl<'a> Tiler<'_, 'a, '_> {
    /// Folds a block that has points into `sums`. `finish` gets each tile's extent of the streamed
    /// level, once its sums are complete, and those sums, row by row.
    pub(super) fn fold_block(
        &self,
        grid: &Grid<'_, 'a>,
        block: Block<'a>,
        panels: &Panels<'a>,
        sums: &[Array<'a>],
        finish: impl FnOnce(Range<'a>, &[Array<'a>]),
    ) {
        let (nest, b, streamed) = (&self.nest, self.nest.b, grid.streamed);
        let (passing, resident) = streamed.order(&grid.rows, &grid.columns);
        let (passing_range, resident_range) = streamed.order(block.rows, block.columns);
        let (passing_panel, resident_panels) = streamed.order(
            panels.rows.as_ref().map(|rows| nest.own_part(rows)),
            Some(nest.own_part(&panels.columns)),
        );
        let (row_pitch, resident_pitch) = match streamed {
            Streamed::Rows => (resident.block, 1),
            Streamed::Columns => (passing.tile.into(), passing.tile),
        };

        // An empty fold has one run, which gives the neutral element.
        let runs = b.bind(b.max(b.div_ceil(b.bind(block.depths.len(b)), grid.run), 1));
        b.repeat(0, runs, 1, |run| {
            let start = b.bind(b.add(block.depths.start, b.mul(run, grid.run)));
            let depths = Range::new(b, start, b.add(start, b.min(grid.run, b.sub(block.depths.end, start))));
            if let Some(panels) = &resident_panels {
                self.set(passing.index, passing_range.start);
                self.pack(grid, resident, resident_range, depths, panels);
            }
            let tiles = b.bind(b.div_ceil(b.bind(resident_range.len(b)), resident.tile));
            let fetch = self.fetcher(grid, passing, depths, tiles);
            b.repeat(passing_range.start, passing_range.end, passing.tile, |first| {
                let band = part(nest, passing_range, first, passing.tile);
                if let Some(panel) = &passing_panel {
                    self.set(resident.index, resident_range.start);
                    self.pack_panel(passing, first, depths, panel);
                }
                let kept = b.select(grid.keeps_sums, b.sub(first, passing_range.start), 0);
                let sums = starting_at(nest, sums, b.mul(kept, resident.block));
                b.repeat(resident_range.start, resident_range.end, resident.tile, |other| {
                    let offset = b.bind(b.sub(other, resident_range.start));
                    fetch(first, b.div(offset, resident.tile));
                    let panel = resident_panels.as_ref().map(|all| self.panel(resident, all, offset, depths));
                    let (rows, columns) = streamed
                        .order(Place { first, panel: passing_panel.clone() }, Place { first: other, panel });
                    let sums = starting_at(nest, &sums, b.mul(offset, resident_pitch));
                    self.fold_tile(grid, [rows, columns], depths, b.lt(0, run), &sums, row_pitch);
                });
                b.when(b.eq(run, b.sub(runs, 1)), || finish(band, &sums));
            });
        });
    }

    /// The panel that starts `offset` indices into a block.
    fn panel(
        &self,
        side: &Side,
        panels: &[Array<'a>],
        offset: Expr<'a>,
        depths: Range<'a>,
    ) -> Vec<Array<'a>> {
        let b = self.nest.b;
        starting_at(
            &self.nest,
            panels,
            b.product(&[b.div(offset, side.tile), depths.len(b), lanes(side).into()]),
        )
    }

    /// Packs the panels of a range of a level, in an order that reads memory in long runs.
    fn pack(
        &self,
        grid: &Grid,
        side: &Side<'_, 'a>,
        range: Range<'a>,
        depths: Range<'a>,
        panels: &[Array<'a>],
    ) {
        let (nest, b) = (&self.nest, self.nest.b);
        let pack = |slab: Range<'a>, next: Option<Range<'a>>| {
            b.repeat(range.start, range.end, side.tile, |first| {
                next.into_iter()
                    .for_each(|next| self.fetch(grid, side, part(nest, range, first, side.tile), next));
                let panel = self.panel(side, panels, b.sub(first, range.start), depths);
                let skipped = b.mul(b.sub(slab.start, depths.start), lanes(side));
                self.pack_panel(side, first, slab, &starting_at(nest, &panel, skipped));
            });
        };
        if side.reads_along_fold || !side.slice.setup.iter().all(|stmt| stmt.is_light()) {
            pack(depths, None);
        } else {
            b.repeat(depths.start, depths.end, SLAB, |start| {
                let slab = part(nest, depths, start, SLAB);
                pack(slab, Some(part(nest, depths, slab.end, SLAB)));
            });
        }
    }

    /// Computes the values of the indices from `first`, with a lane for each. The vectoriser transposes
    /// what the lanes read along the fold, but only if their indices are plainly consecutive.
    fn pack_panel(&self, side: &Side<'_, 'a>, first: Expr<'a>, depths: Range<'a>, panel: &[Array<'a>]) {
        let (nest, b, cx, lanes) = (&self.nest, self.nest.b, self.nest.cx, lanes(side));
        let pack = |index: &dyn Fn(Expr<'a>) -> Expr<'a>| {
            nest.in_lanes(lanes as u16, |lane| {
                self.set(side.index, index(lane));
                cx.statements(side.slice.setup.iter().copied());
                b.repeat(0, depths.len(b), 1, |step| {
                    self.set(self.tiling.fold.index(), b.add(depths.start, step));
                    cx.statements(side.slice.step.iter().copied());
                    nest.write(panel, b.add(b.mul(step, lanes), lane), &cx.operands(&side.slice.values));
                });
            });
        };
        b.branch(
            b.le(lanes, b.sub(side.extent, first)),
            || pack(&|lane| b.add(first, lane)),
            || pack(&|lane| side.clamped(self, first, lane)),
        );
    }

    /// Folds a run of elements for one tile in registers, and writes the sums. If `continues`, it folds
    /// them into those of the earlier runs.
    fn fold_tile(
        &self,
        grid: &Grid<'_, 'a>,
        [rows, columns]: [Place<'a>; 2],
        depths: Range<'a>,
        continues: Expr<'a>,
        sums: &[Array<'a>],
        row_pitch: Expr<'a>,
    ) {
        let (nest, b, cx, tiling) = (&self.nest, self.nest.b, self.nest.cx, self.tiling);
        let own_setup = if rows.panel.is_none() { &tiling.per_row.setup[..] } else { &[] };
        let setup = || own_setup.iter().chain(&tiling.rest.setup).copied();
        // The rows take turns at the variables of these statements.
        let of_row: Vec<_> =
            setup().flat_map(|stmt| stmt.results.iter().copied()).chain([grid.rows.index]).collect();
        let unpack = |side: &Side, panel: &[Array<'a>], step, offset| {
            cx.define(&side.slice.values, nest.read(panel, b.add(b.mul(step, lanes(side)), offset)));
        };

        nest.in_lanes(self.shape.columns, |lane| {
            self.set(grid.columns.index, grid.columns.clamped(self, columns.first, lane));
            let start_row = |row: i64| {
                self.set(grid.rows.index, grid.rows.clamped(self, rows.first, row.into()));
                cx.statements(setup());
                (row, cx.operands(&of_row), self.neutral(tiling.fold))
            };
            let states: Vec<_> = (0..grid.rows.tile).map(start_row).collect();
            let take = |step| {
                self.set(tiling.fold.index(), b.add(depths.start, step));
                unpack(&grid.columns, columns.panel.as_ref().expect("columns are packed"), step, lane);
                for (row, values, total) in &states {
                    cx.define(&of_row, values.iter().copied());
                    match &rows.panel {
                        Some(panel) => unpack(&grid.rows, panel, step, (*row).into()),
                        None => cx.statements(tiling.per_row.step.iter().copied()),
                    }
                    cx.statements(tiling.rest.step.iter().copied());
                    self.absorb_element(total);
                }
            };
            let steps = i64::from(self.shape.steps);
            let (trips, tail) = nest.split(Range::new(b, 0, depths.len(b)), self.shape.steps);
            b.repeat(0, trips.end, steps, |first| {
                (0..steps).for_each(|step| take(b.bind(b.add(first, step))))
            });
            if steps > 1 {
                b.repeat(tail.start, tail.end, 1, take);
            }
            let position = |row: i64| b.add(b.mul(row, row_pitch), lane);
            b.when(continues, || {
                for (row, values, total) in &states {
                    cx.define(&of_row, values.iter().copied());
                    let earlier = nest.read(sums, position(*row));
                    nest.replace(total, &nest.combine(tiling.fold.monoids(), &earlier, &nest.current(total)));
                }
            });
            states
                .into_iter()
                .for_each(|(row, _, total)| nest.write(sums, position(row), &nest.finish(total)));
        });
    }
}
