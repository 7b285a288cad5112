//! One pass of a pipeline over memory.
//!
//! A *front* moves down a strip. At each position every stage of every level computes one row, as far
//! ahead of the front as its halo reaches. Rows are numbered without end: one outside the array is
//! skipped, or if a read wraps it is the row at the other end.

use kenaz_imp::lower::{Array, Range, Ring, Segmented};
use kenaz_imp::{Builder, Expr, Instr, Query, Var};
use kenaz_ir::stages::{PipelineStage, Reach};
use kenaz_ir::{Scalar, VarId};

use super::tiles::Tiles;
use crate::lower::nest::Nest;
use crate::lower::sweep::LINE_BYTES;
use crate::lower::{Cpu, Level};

/// The elements, over all stages and levels, that repay waking other cores.
const PARALLEL_ELEMENTS: i64 = 1 << 16;

/// What changes from one pass to the next.
pub(super) struct Pass<'s, 'a> {
    /// The number of steps, which is positive.
    pub(super) levels: Expr<'a>,
    /// What the first level reads, for each array of the pipeline's state.
    pub(super) state: Vec<Array<'a>>,
    /// The scalars that differ between levels, each with the table of its values.
    pub(super) scalars: Vec<(VarId, Var)>,
    /// What the last level writes, for each array that the pipeline stores.
    pub(super) outputs: &'s [Array<'a>],
}

pub(super) struct Slide<'s, 'a, 'p> {
    cpu: &'s Cpu,
    b: &'s Builder<'a>,
    tiles: &'s Tiles<'s, 'a, 'p>,
    pass: &'s Pass<'s, 'a>,
    /// Whether rows outside the array are computed.
    wraps: bool,
}

/// The rings of one array, in the shape `[threads, levels, slots, pitch]`.
struct Rings<'a> {
    array: VarId,
    slots: i64,
    memory: Array<'a>,
}

/// What one thread works on.
struct Tile<'t, 'a> {
    rings: &'t [Rings<'a>],
    /// Which rings are its own.
    thread: Expr<'a>,
    rows: Range<'a>,
    columns: Range<'a>,
    /// The row that a ring's first slot starts with. None before it is read.
    first_row: Expr<'a>,
    /// The column that the rows of a ring start with.
    first_column: Expr<'a>,
    streaming: Expr<'a>,
}

/// Rows to fetch from memory while a stage runs.
#[derive(Clone, Copy)]
struct Fetch<'f, 'a> {
    rows: &'f [Var],
    wanted: Expr<'a>,
}

impl<'s, 'a, 'p> Slide<'s, 'a, 'p> {
    pub(super) fn new(cpu: &'s Cpu, tiles: &'s Tiles<'s, 'a, 'p>, pass: &'s Pass<'s, 'a>) -> Self {
        Self { cpu, b: &tiles.cx.b, tiles, pass, wraps: tiles.down(&tiles.pipeline.halo()).wraps }
    }

    pub(super) fn emit(&self) {
        let (b, tiles, cx) = (self.b, self.tiles, self.tiles.cx);
        let whole = self.shared(&tiles.pipeline.stages[0]);
        let extent = tiles.space[tiles.cut_axis()];
        let across = b.bind(b.div_ceil(extent, tiles.width));
        let count = b.mul(b.div_ceil(tiles.rows(), tiles.height), across);
        let count = b.bind(b.select(b.eq(whole.total, 0), 0, count));

        let on_host = self.cpu.level.get() == Level::Host;
        let workers = if on_host { Expr::Query(Query::Workers) } else { 1.into() };
        let rings = self.rings(b.bind(b.min(workers, count)));
        let bytes: u64 = self.pass.outputs.iter().map(|output| output.prim().bytes() as u64).sum();
        let least = (self.cpu.target.streaming_bytes / bytes.max(1)).min(i64::MAX as u64) as i64;
        let streaming = b.bind(b.and(Scalar::from(on_host), b.le(least, whole.total)));

        let run = |number| {
            let rows = whole.chunk(tiles.rows(), tiles.height, b.div(number, across));
            let columns = whole.chunk(extent, tiles.width, b.rem(number, across));
            let thread = if on_host {
                b.select(b.le(count, workers), number, Expr::Query(Query::Worker))
            } else {
                0.into()
            };
            let ([above, _], [left, _]) = self.halo(&tiles.pipeline.halo(), b.sub(self.pass.levels, 1));
            self.slide(&Tile {
                rings: &rings,
                thread: b.bind(thread),
                rows,
                columns,
                first_row: b.bind(b.sub(rows.start, above)),
                first_column: b.bind(b.and(b.max(b.sub(columns.start, left), 0), -tiles.quantum())),
                streaming,
            });
            b.when(streaming, || b.emit(Instr::StoreFence));
        };
        if on_host {
            let each = b.mul(self.pass.levels, tiles.pipeline.stages.len() as i64);
            self.cpu.launch(cx, "stages", count, b.le(b.div(PARALLEL_ELEMENTS, each), whole.total), run);
        } else {
            cx.repeat(0.into(), count, run);
        }
        rings.iter().for_each(|rings| cx.release(rings.memory));
    }

    fn shared(&self, stage: &'s PipelineStage) -> Segmented<'s, 'a, 'p> {
        Segmented::new(self.tiles.cx, stage.map, &stage.stmt.results)
    }

    fn rings(&self, threads: Expr<'a>) -> Vec<Rings<'a>> {
        let (tiles, cx) = (self.tiles, self.tiles.cx);
        let mut all = Vec::new();
        for stage in &tiles.pipeline.stages {
            for &array in &stage.stmt.results {
                let levels = self.b.sub(tiles.levels, i64::from(self.direct_output(stage, array).is_some()));
                if levels.as_int() != Some(0) {
                    let slots = tiles.slots(stage, array);
                    let shape = [threads, self.b.bind(levels), slots.into(), tiles.pitch];
                    all.push(Rings {
                        array,
                        slots,
                        memory: cx.allocate(cx.program.vars.prim(array), &shape),
                    });
                }
            }
        }
        all
    }

    fn output(&self, array: VarId) -> Option<Array<'a>> {
        self.tiles.pipeline.stored.iter().position(|&stored| stored == array).map(|k| self.pass.outputs[k])
    }

    /// The output of an array, if the last level needs no ring for it.
    fn direct_output(&self, stage: &PipelineStage, array: VarId) -> Option<Array<'a>> {
        let is_needed = stage.halo.iter().any(|reach| reach.span() > 0)
            || self.tiles.pipeline.readers(array).next().is_some();
        self.output(array).filter(|_| !is_needed)
    }

    /// The rows and the columns that lie on each side of a tile, with `later` more steps to feed.
    fn halo(&self, own: &[Reach], later: Expr<'a>) -> ([Expr<'a>; 2], [Expr<'a>; 2]) {
        let (tiles, state, axis) = (self.tiles, &self.tiles.pipeline.state_halo, self.tiles.cut_axis());
        let later = self.b.bind(later);
        (
            Tiles::grown(self.b, tiles.down(own), tiles.down(state), later),
            Tiles::grown(self.b, own[axis], state[axis], later),
        )
    }

    fn slide(&self, tile: &Tile<'_, 'a>) {
        let (b, cx, pipeline) = (self.b, self.tiles.cx, self.tiles.pipeline);
        let ([_, below], _) = self.halo(&pipeline.halo(), b.sub(self.pass.levels, 1));
        cx.repeat(b.sub(tile.first_row, below), tile.rows.end, |front| {
            let level = |level: Expr<'a>| {
                for &(var, table) in &self.pass.scalars {
                    cx.define(&[var], [b.bind(b.load(table, level)).into()]);
                }
                pipeline.stages.iter().for_each(|stage| self.advance(tile, stage, front, level));
            };
            if pipeline.state.is_empty() {
                level(0.into())
            } else {
                cx.repeat(0.into(), self.pass.levels, level)
            }
        });
    }

    /// Computes a stage's row for one position of the front.
    fn advance(&self, tile: &Tile<'_, 'a>, stage: &'s PipelineStage, front: Expr<'a>, level: Expr<'a>) {
        let (b, tiles) = (self.b, self.tiles);
        b.set_span(stage.stmt.span);
        let later = b.bind(b.sub(b.sub(self.pass.levels, 1), level));
        let ([above, below], [left, right]) = self.halo(&stage.halo, later);
        let row = b.bind(b.add(front, below));
        let exists = if self.wraps { b.all([]) } else { b.and(b.le(0, row), b.lt(row, tiles.rows())) };
        b.when(b.and(b.le(b.sub(tile.rows.start, above), row), exists), || {
            for (array, window) in &stage.windows {
                let oldest = b.bind(b.sub(row, tiles.down(window).before));
                tiles.cx.define(&[*array], [self.window(tile, *array, oldest, level).into()]);
            }
            let is_last = b.bind(b.eq(later, 0));
            let index = self.index(row);
            let place = |&array: &VarId| {
                let direct = self.direct_output(stage, array).map(|output| self.output_row(output, index));
                let slot = self.rings_of(tile, array).map(|rings| self.slot(tile, rings, level, row));
                match (direct, slot) {
                    (Some(direct), Some(slot)) => self.either(is_last, direct, slot),
                    _ => direct.or(slot).expect("an array has a ring or an output"),
                }
            };
            let places: Vec<_> = stage.stmt.results.iter().map(place).collect();
            let streams = stage.stmt.results.iter().all(|&array| self.direct_output(stage, array).is_some());
            let streaming = b.bind(b.all([Scalar::from(streams).into(), tile.streaming, is_last]));
            let extent = tiles.space[tiles.cut_axis()];
            let columns = Range::new(
                b,
                b.max(b.sub(tile.columns.start, left), 0),
                b.min(b.add(tile.columns.end, right), extent),
            );
            let is_final = std::ptr::eq(stage, &tiles.pipeline.stages[tiles.pipeline.stages.len() - 1]);
            let upcoming = if is_final { self.upcoming_rows(front) } else { Vec::new() };
            self.compute(
                stage,
                index,
                columns,
                &places,
                streaming,
                Fetch { rows: &upcoming, wanted: is_last },
            );

            let is_own = b.all([is_last, b.le(tile.rows.start, row), b.lt(row, tile.rows.end)]);
            for (&array, &place) in stage.stmt.results.iter().zip(&places) {
                let Some(output) = self.output(array).filter(|_| self.direct_output(stage, array).is_none())
                else {
                    continue;
                };
                b.when(is_own, || {
                    let start = b.bind(b.mul(tile.columns.start, tiles.inner));
                    let (to, from) =
                        (b.offset(self.output_row(output, index), start), b.offset(place, start));
                    b.emit(Instr::Copy { to, from, count: b.mul(tile.columns.len(b), tiles.inner) });
                });
            }
        });
    }

    /// Emits a stage over a range of the cut axis. `places` are the addresses of its row.
    fn compute(
        &self,
        stage: &'s PipelineStage,
        row: Expr<'a>,
        range: Range<'a>,
        places: &[Var],
        streaming: Expr<'a>,
        fetch: Fetch<'_, 'a>,
    ) {
        let (b, cx, space) = (self.b, self.tiles.cx, self.tiles.space);
        let nest = Nest::new(self.cpu, cx, stage.map, &stage.stmt.results);
        let outer = &[row][..self.tiles.cut_axis()];
        let cells = b.slice(&[b.product(&space[outer.len()..])]);
        let outputs: Vec<_> = places.iter().map(|&place| Array::view(place, cells)).collect();
        let read_ahead = |first| {
            b.when(b.and(fetch.wanted, Scalar::from(!fetch.rows.is_empty())), || {
                for &row in fetch.rows {
                    for offset in (0..nest.group()).step_by(LINE_BYTES as usize / row.ty.prim().bytes()) {
                        b.emit(Instr::Prefetch(row, b.add(first, offset)));
                    }
                }
            });
        };
        let range = Range::new(b, b.mul(range.start, self.tiles.inner), b.mul(range.end, self.tiles.inner));
        nest.sweep_block(outer, range, &outputs, streaming, &read_ahead);
    }

    /// The row of each array in memory that the first level will come to after this position of the front.
    /// Fetching them while the last stage writes keeps memory busy in both directions at once.
    fn upcoming_rows(&self, front: Expr<'a>) -> Vec<Var> {
        let (b, tiles, pipeline) = (self.b, self.tiles, self.tiles.pipeline);
        if tiles.space.len() == 1 {
            return Vec::new();
        }
        let earlier = b.mul(b.sub(self.pass.levels, 1), pipeline.state_halo[0].after);
        let row = |(array, ahead): (VarId, i64)| {
            let part = pipeline.state.iter().position(|&(part, _)| part == array);
            let array = part.map_or_else(|| tiles.cx.operand(array).array(), |part| self.pass.state[part]);
            let index = b.min(b.add(b.add(front, earlier), ahead + 1), b.sub(tiles.rows(), 1));
            array.row(b, &[b.max(index, 0)]).memory
        };
        tiles.sources().into_iter().map(row).collect()
    }

    /// An array as a stage of `level` sees it, where it reads no row before `oldest`.
    fn window(&self, tile: &Tile<'_, 'a>, array: VarId, oldest: Expr<'a>, level: Expr<'a>) -> Array<'a> {
        let (b, tiles) = (self.b, self.tiles);
        let part = tiles.pipeline.state.iter().position(|&(part, _)| part == array);
        let (source, level) = match part {
            Some(part) => (tiles.pipeline.state[part].1, b.bind(b.max(b.sub(level, 1), -1))),
            None => (array, level),
        };
        let rings = self.rings_of(tile, source).expect("an array that is read has a ring");
        let mut memory = self.ring(tile, rings, level);
        let mut ring = Ring {
            first_row: self.index(oldest),
            first_slot: self.slot_number(tile, rings, oldest),
            slots: rings.slots.into(),
            pitch: tiles.pitch,
            wraps: self.wraps,
        };
        // To the first level, the state is a ring with a slot for each row.
        if let Some(part) = part {
            let is_first = b.bind(b.lt(level, 0));
            let pick = |whole: Expr<'a>, part| b.bind(b.select(is_first, whole, part));
            memory = self.either(is_first, self.pass.state[part].memory, memory);
            ring.first_row = pick(0.into(), ring.first_row);
            ring.first_slot = pick(0.into(), ring.first_slot);
            ring.slots = pick(tiles.rows(), ring.slots);
            ring.pitch = pick(b.product(&tiles.space[1..]), ring.pitch);
        }
        let view = Array::view(memory, tiles.space);
        if tiles.space.len() > 1 { view.in_ring(b, ring) } else { view }
    }

    fn rings_of<'t>(&self, tile: &Tile<'t, 'a>, array: VarId) -> Option<&'t Rings<'a>> {
        tile.rings.iter().find(|rings| rings.array == array)
    }

    /// Where column 0 of a ring's first slot would be.
    fn ring(&self, tile: &Tile<'_, 'a>, rings: &Rings<'a>, level: Expr<'a>) -> Var {
        let b = self.b;
        let start = rings.memory.position(b, &[tile.thread, level]);
        b.name(b.offset(rings.memory.memory, b.sub(start, b.mul(tile.first_column, self.tiles.inner))))
    }

    fn slot_number(&self, tile: &Tile<'_, 'a>, rings: &Rings<'a>, row: Expr<'a>) -> Expr<'a> {
        self.b.bind(self.b.rem(self.b.sub(row, tile.first_row), rings.slots))
    }

    fn slot(&self, tile: &Tile<'_, 'a>, rings: &Rings<'a>, level: Expr<'a>, row: Expr<'a>) -> Var {
        let b = self.b;
        b.name(b.offset(
            self.ring(tile, rings, level),
            b.mul(self.slot_number(tile, rings, row), self.tiles.pitch),
        ))
    }

    fn output_row(&self, output: Array<'a>, index: Expr<'a>) -> Var {
        output.row(self.b, &[index][..self.tiles.cut_axis()]).memory
    }

    /// The index in the array of a row's elements.
    fn index(&self, row: Expr<'a>) -> Expr<'a> {
        let (b, rows) = (self.b, self.tiles.rows());
        if !self.wraps {
            return row;
        }
        let index = b.declare(row);
        b.when(b.or(b.lt(row, 0), b.le(rows, row)), || {
            b.assign(index, b.rem(b.add(b.rem(row, rows), rows), rows))
        });
        b.bind(index)
    }

    fn either(&self, test: Expr<'a>, yes: Var, no: Var) -> Var {
        let chosen = self.b.declare(no);
        self.b.when(test, || self.b.assign(chosen, yes));
        self.b.name(chosen.into())
    }
}
