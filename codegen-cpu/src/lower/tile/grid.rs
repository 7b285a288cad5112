//! How a tiled space is cut into blocks and shared out. See Note [Tiles ignore the thread count].

use kenaz_imp::Expr;
use kenaz_ir::invariance::Slice;
use kenaz_ir::{Scalar, VarId};

use super::block::{Block, Streamed};
use super::{Tiler, shape};
use crate::lower::nest::Range;

/// Tasks for each worker, so that one that starts late does not hold the others up.
const TASKS_PER_WORKER: i64 = 4;
/// The tiles of a block along the level that is streamed. They repay packing the other level.
const MOST_STREAMED: i64 = 96;
/// The fewest strips of rows that are worth packing the columns for, where the rows are shared out.
const LEAST_STRIPS: i64 = 8;
/// With at most this many points, a long fold is cut into pieces for several tasks.
const FEW_POINTS: i64 = 1 << 14;
const LEAST_PIECE_DEPTH: i64 = 1 << 10;
const MOST_PIECES: i64 = 64;

/// The blocks of a tiled map. A *task* folds one piece of one block.
pub(super) struct Grid<'t, 'a> {
    pub(super) rows: Side<'t, 'a>,
    pub(super) columns: Side<'t, 'a>,
    pub(super) streamed: Streamed,
    /// The most elements of the fold that are packed at a time.
    pub(super) run: Expr<'a>,
    piece_len: Expr<'a>,
    /// In each fold. An empty fold has one.
    pub(super) pieces: Expr<'a>,
    /// Whether there are several.
    pub(super) is_split: Expr<'a>,
    /// Whether the sums of a whole block are kept, because they are not final after one run.
    pub(super) keeps_sums: Expr<'a>,
    /// The number of sums that a task has at once.
    pub(super) sums_len: Expr<'a>,
    /// The number of blocks along each axis of the map.
    counts: Vec<Expr<'a>>,
    pub(super) tasks: Expr<'a>,
}

/// One of the two levels that are tiled.
pub(super) struct Side<'t, 'a> {
    pub(super) index: VarId,
    pub(super) extent: Expr<'a>,
    /// What is computed once for each of its indices.
    pub(super) slice: &'t Slice<'t>,
    /// Whether that reads its arrays along the fold, and so across the level.
    pub(super) reads_along_fold: bool,
    /// The extent of a register tile.
    pub(super) tile: i64,
    /// The extent of a block, which is a multiple of that.
    pub(super) block: Expr<'a>,
}

impl<'a> Side<'_, 'a> {
    /// `first + offset`, or else the last index. See Note [Slices run at real points].
    pub(super) fn clamped(&self, tiler: &Tiler<'_, 'a, '_>, first: Expr<'a>, offset: Expr<'a>) -> Expr<'a> {
        let b = tiler.nest.b;
        b.min(b.add(first, offset), b.sub(self.extent, 1))
    }
}

impl<'t, 'a> Grid<'t, 'a> {
    /// If the rows are streamed they are an axis of the map, and otherwise a task takes all of them.
    pub(super) fn new(tiler: &Tiler<'t, 'a, '_>, row: VarId, height: Expr<'a>, streamed: Streamed) -> Self {
        let (nest, b, tiling, shape) = (&tiler.nest, tiler.nest.b, tiler.tiling, tiler.shape);
        let (column, width) = (nest.op.body.params[tiling.columns], nest.space[tiling.columns]);
        let (tile_rows, tile_columns) = (i64::from(shape.rows), i64::from(shape.columns));
        let parts = |whole, part: Expr<'a>| b.bind(b.max(b.div_ceil(whole, part), 1));
        let rounded = |len, tile: i64| b.bind(b.mul(parts(len, tile.into()), tile));
        let axes = || nest.op.body.params.iter().copied().zip(nest.space.iter().copied());
        let batch: Vec<_> =
            axes().filter(|&(index, _)| index != row && index != column).map(|(_, n)| n).collect();
        let batches = b.bind(b.product(&batch));

        let (piece_len, pieces, is_split) = match streamed {
            Streamed::Rows => {
                let padded = b.product(&[batches, rounded(height, tile_rows), rounded(width, tile_columns)]);
                let affordable = b.max(b.min(b.div(tiler.depth, LEAST_PIECE_DEPTH), MOST_PIECES), 1);
                let piece_len = parts(tiler.depth, b.bind(b.select(b.le(padded, FEW_POINTS), affordable, 1)));
                let pieces = parts(tiler.depth, piece_len);
                (piece_len, pieces, b.bind(b.lt(1, pieces)))
            }
            Streamed::Columns => (parts(tiler.depth, 1.into()), 1.into(), Scalar::from(false).into()),
        };
        let run = parts(piece_len, parts(piece_len, shape.depth.into()));

        let has_help = b.and(nest.parallel(), b.lt(1, nest.workers()));
        let wanted = b.bind(b.select(has_help, b.mul(nest.workers(), TASKS_PER_WORKER), 1));
        let wanted = parts(wanted, b.bind(b.max(b.mul(batches, pieces), 1)));
        let (down, across) = match streamed {
            Streamed::Rows => {
                let across = parts(width, shape.cached_columns.into());
                let for_workers =
                    b.min(parts(wanted, across), parts(height, (LEAST_STRIPS * tile_rows).into()));
                let down = b.bind(b.max(parts(height, (MOST_STREAMED * tile_rows).into()), for_workers));
                (down, b.max(across, parts(wanted, down)))
            }
            Streamed::Columns => {
                let across = parts(width, (MOST_STREAMED * tile_columns).into());
                (parts(height, shape.cached_rows.into()), b.max(across, wanted))
            }
        };
        let side = |index, extent, slice, tile, count| {
            let vars = &nest.cx.program.vars;
            let by_level = nest.op.body.dependents(vars, &[index]);
            let reads_along_fold =
                shape::reads_along_fold(vars, tiling, slice, |var| by_level.contains(&var));
            Side {
                index,
                extent,
                slice,
                reads_along_fold,
                tile,
                block: rounded(parts(extent, b.bind(count)), tile),
            }
        };
        let rows = side(row, height, &tiling.per_row, tile_rows, down);
        let columns = side(column, width, &tiling.per_column, tile_columns, across);

        let blocks = |(index, extent)| match [&rows, &columns].iter().find(|side| side.index == index) {
            Some(side) => b.bind(b.div_ceil(extent, side.block)),
            None => extent,
        };
        let counts: Vec<_> = axes().map(blocks).collect();
        let tasks = b.bind(b.mul(b.product(&counts), pieces));
        let keeps_sums = b.bind(b.lt(run, tiler.depth));
        let (passing, resident) = streamed.order(&rows, &columns);
        let sums_len = b.bind(b.mul(b.select(keeps_sums, passing.block, passing.tile), resident.block));
        Self {
            rows,
            columns,
            streamed,
            run,
            piece_len,
            pieces,
            is_split,
            keeps_sums,
            sums_len,
            counts,
            tasks,
        }
    }

    /// Emits the kernel. `fill` gets the number and the block of a task, whose batch is in scope. The
    /// pieces of a block are consecutive tasks.
    pub(super) fn for_each_task(&self, tiler: &Tiler<'_, 'a, '_>, fill: impl FnOnce(Expr<'a>, Block<'a>)) {
        let (nest, b) = (&tiler.nest, tiler.nest.b);
        let points_per_task = b.max(b.div(nest.total, b.max(self.tasks, 1)), 1);
        let per_thread = b.bind(b.max(b.div(nest.chunk_len(1), points_per_task), 1));
        nest.for_each_chunk(self.tasks, per_thread, |_, tasks| {
            b.repeat(tasks.start, tasks.end, 1, |task| {
                let depths = nest.chunk(tiler.depth, self.piece_len, b.rem(task, self.pieces));
                fill(task, self.enter(tiler, b.bind(b.div(task, self.pieces)), depths));
            });
        });
    }

    /// Emits a kernel that runs only if folds are cut into pieces. `fill` gets each block and its first task.
    pub(super) fn for_each_split_block(
        &self,
        tiler: &Tiler<'_, 'a, '_>,
        fill: impl FnOnce(Expr<'a>, Block<'a>),
    ) {
        let (nest, b) = (&tiler.nest, tiler.nest.b);
        b.when(self.is_split, || {
            nest.for_each_thread(b.div(self.tasks, self.pieces), |number| {
                fill(
                    b.bind(b.mul(number, self.pieces)),
                    self.enter(tiler, number, Range::new(b, 0, tiler.depth)),
                );
            });
        });
    }

    /// Where rows are streamed: what to add to a column to find its sum in a row of a block.
    pub(super) fn sum_position(
        &self,
        tiler: &Tiler<'_, 'a, '_>,
        block: Block<'a>,
        row: Expr<'a>,
    ) -> Expr<'a> {
        let b = tiler.nest.b;
        b.sub(b.mul(row, self.columns.block), block.columns.start)
    }

    /// The block with a number. It brings the block's batch into scope.
    fn enter(&self, tiler: &Tiler<'_, 'a, '_>, number: Expr<'a>, depths: Range<'a>) -> Block<'a> {
        let nest = &tiler.nest;
        let [mut rows, mut columns] =
            [&self.rows, &self.columns].map(|side| Range::new(nest.b, 0, side.extent));
        for (&index, at) in nest.op.body.params.iter().zip(nest.unflatten(number, &self.counts)) {
            if index == self.rows.index {
                rows = nest.chunk(self.rows.extent, self.rows.block, at);
            } else if index == self.columns.index {
                columns = nest.chunk(self.columns.extent, self.columns.block, at);
            } else {
                tiler.set(index, at);
            }
        }
        Block { rows, columns, depths }
    }
}
