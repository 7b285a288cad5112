//! One pass of a pipeline over memory.
//!
//! A *front* moves down a strip, a batch of rows at a time. At each position every stage of every level
//! computes one batch, as far ahead of the front as its halo reaches. Rows are numbered without end: one
//! outside the array is skipped, or if a read wraps it is the row at the other end.

use indexmap::IndexMap;
use kenaz_imp::lower::{Array, Range, Ring, Segmented};
use kenaz_imp::{Builder, Expr, Instr, Query, Var};
use kenaz_ir::stages::{PipelineStage, Reach};
use kenaz_ir::{Scalar, VarId};

use super::rings::{Corner, Rings};
use super::tiles::Tiles;
use crate::lower::nest::Nest;
use crate::lower::sweep::LINE_BYTES;
use crate::lower::{Cpu, Level};

/// A longer pipeline computes for long enough to hide ordinary stores, and stores past the cache stall it.
const STREAMED_STATEMENTS: usize = 64;

/// About the most fetches in the loop of a stage.
const MOST_FETCHES: usize = 4;

/// What changes from one pass to the next.
pub(super) struct Pass<'s, 'a> {
    /// The number of steps, which is positive.
    pub(super) levels: Expr<'a>,
    /// What the first level reads, for each array of the pipeline's state.
    pub(super) state: &'s [Array<'a>],
    /// The scalars that differ between levels, each with the table of its values.
    pub(super) scalars: &'s [(VarId, Var)],
    /// What the last level writes, for each array that the pipeline stores.
    pub(super) outputs: &'s [Array<'a>],
    /// Whether other cores should help.
    pub(super) parallel: Expr<'a>,
}

/// What one thread does in a pass.
struct Slide<'s, 'a, 'p> {
    cpu: &'s Cpu,
    b: &'s Builder<'a>,
    tiles: &'s Tiles<'s, 'a, 'p>,
    pass: &'s Pass<'s, 'a>,
    rings: &'s [Rings<'a>],
    corner: Corner<'a>,
    rows: Range<'a>,
    columns: Range<'a>,
    streaming: Expr<'a>,
    /// Whether the outputs are in memory and yet are written through the cache.
    fetches_outputs: Expr<'a>,
}

/// An array in memory whose next rows are fetched while a stage runs.
struct Fetch<'a> {
    source: Array<'a>,
    /// How far those rows lie ahead of the stage's.
    ahead: Expr<'a>,
    is_wanted: Expr<'a>,
}

impl<'a> Pass<'_, 'a> {
    pub(super) fn emit(&self, cpu: &Cpu, tiles: &Tiles<'_, 'a, '_>) {
        let (b, cx, pipeline) = (&tiles.cx.b, tiles.cx, tiles.pipeline);
        let whole = Segmented::new(cx, pipeline.stages[0].map, &[]);
        let extent = tiles.space[tiles.cut_axis()];
        let across = b.bind(b.div_ceil(extent, tiles.width));
        let count = b.mul(b.div_ceil(tiles.rows(), tiles.height), across);
        let count = b.bind(b.select(b.eq(whole.total, 0), 0, count));

        let threads = b.bind(b.min(tiles.workers, count));
        let arrays = pipeline
            .stages
            .iter()
            .flat_map(|stage| stage.stmt.results.iter().map(move |&array| (stage, array)));
        let mut rings = Vec::new();
        for (stage, array) in arrays {
            if !pipeline.state.is_empty() || !tiles.is_direct(stage, array) {
                rings.push(Rings::allocate(tiles, stage, array, threads, &rings));
            }
        }

        let on_host = cpu.level.get() == Level::Host;
        let bytes: u64 = self.outputs.iter().map(|output| output.prim().bytes() as u64).sum();
        let is_large = cpu.exceeds_cache(b, b.mul(whole.total, bytes as i64));
        let mut statements = 0;
        pipeline.stages.iter().for_each(|stage| stage.map.body.for_each_stmt(&mut |_| statements += 1));
        let is_light = pipeline.state.is_empty() && statements <= STREAMED_STATEMENTS;
        let streaming = b.bind(b.and(Scalar::from(on_host && is_light), is_large));
        let fetches_outputs = b.bind(b.and(Scalar::from(pipeline.state.is_empty() && !is_light), is_large));
        let run = |number| {
            let rows = whole.chunk(tiles.rows(), tiles.height, b.div(number, across));
            let columns = whole.chunk(extent, tiles.width, b.rem(number, across));
            let ([above, _], [left, _]) = tiles.halo(&pipeline.halo(), b.sub(self.levels, 1));
            let worker = || b.select(b.le(count, tiles.workers), number, Expr::Query(Query::Worker));
            let corner = Corner {
                thread: if on_host { b.bind(worker()) } else { 0.into() },
                row: b.bind(b.sub(rows.start, above)),
                column: b.bind(b.and(b.max(b.sub(columns.start, left), 0), -tiles.quantum())),
            };
            Slide {
                cpu,
                b,
                tiles,
                pass: self,
                rings: &rings,
                corner,
                rows,
                columns,
                streaming,
                fetches_outputs,
            }
            .emit();
            b.when(streaming, || b.emit(Instr::StoreFence));
        };
        if on_host {
            cpu.launch(cx, "stages", count, self.parallel, run);
        } else {
            cx.repeat(0.into(), count, run);
        }
        rings.iter().for_each(|rings| cx.release(rings.memory));
    }
}

impl<'s, 'a> Slide<'s, 'a, '_> {
    fn emit(&self) {
        let (b, cx, pipeline) = (self.b, self.tiles.cx, self.tiles.pipeline);
        let ([_, below], _) = self.tiles.halo(&pipeline.halo(), b.sub(self.pass.levels, 1));
        b.repeat(b.sub(self.corner.row, below), self.rows.end, self.tiles.batch, |front| {
            let step = |level: Expr<'a>| {
                for &(var, table) in self.pass.scalars {
                    cx.define(&[var], [b.bind(b.load(table, level)).into()]);
                }
                pipeline.stages.iter().for_each(|stage| self.advance(stage, front, level));
            };
            if pipeline.state.is_empty() {
                step(0.into())
            } else {
                cx.repeat(0.into(), self.pass.levels, step)
            }
        });
    }

    /// Computes a stage's batch for one position of the front.
    fn advance(&self, stage: &'s PipelineStage, front: Expr<'a>, level: Expr<'a>) {
        let (b, tiles) = (self.b, self.tiles);
        b.set_span(stage.stmt.span);
        let later = b.bind(b.sub(b.sub(self.pass.levels, 1), level));
        let ([above, below], [left, right]) = tiles.halo(&stage.halo, later);
        let first = b.max(b.add(front, below), b.sub(self.rows.start, above));
        let end = b.add(b.min(b.add(front, tiles.batch), self.rows.end), below);
        let rows = if self.wraps() {
            Range::new(b, first, end)
        } else {
            Range::new(b, b.max(first, 0), b.min(end, tiles.rows()))
        };
        let extent = tiles.space[tiles.cut_axis()];
        let columns = Range::new(
            b,
            b.max(b.sub(self.columns.start, left), 0),
            b.min(b.add(self.columns.end, right), extent),
        );

        b.when(b.lt(rows.start, rows.end), || {
            for (array, window) in &stage.windows {
                tiles.cx.define(&[*array], [self.input(*array, window, rows.start, level).into()]);
            }
            let is_last = b.bind(b.eq(later, 0));
            let results = &stage.stmt.results;
            let places: Vec<_> =
                results.iter().map(|&array| self.place(stage, array, rows.start, level, is_last)).collect();
            let streams = Scalar::from(results.iter().all(|&array| tiles.is_direct(stage, array)));
            let streaming = b.bind(b.all([streams.into(), self.streaming, is_last]));
            self.compute(stage, rows, columns, &places, streaming, &self.fetches(stage, later));

            for (&array, &place) in results.iter().zip(&places) {
                if let Some(output) = self.output(array).filter(|_| !tiles.is_direct(stage, array)) {
                    b.when(is_last, || self.copy_out(output, place, rows));
                }
            }
        });
    }

    /// Emits a stage over some rows and a range of the cut axis.
    fn compute(
        &self,
        stage: &'s PipelineStage,
        rows: Range<'a>,
        range: Range<'a>,
        places: &[Array<'a>],
        streaming: Expr<'a>,
        fetches: &[Fetch<'a>],
    ) {
        let (b, cx, space) = (self.b, self.tiles.cx, self.tiles.space);
        let nest = Nest::new(self.cpu, cx, stage.map, &stage.stmt.results);
        let cells = b.slice(&[b.product(&space[self.tiles.cut_axis()..])]);
        let at = |row| {
            let outputs = places.iter().map(|place| place.row(b, &[row]).reshaped(b, cells));
            (self.index(row), outputs.collect::<Vec<_>>())
        };
        let read_ahead =
            |row, offset, count| fetches.iter().for_each(|fetch| fetch.emit(b, row, offset, count));
        if space.len() == 2 {
            return nest.sweep_rows(rows, self.tiles.batch, &at, range, streaming, &read_ahead);
        }
        let range = Range::new(b, b.mul(range.start, self.tiles.inner), b.mul(range.end, self.tiles.inner));
        cx.repeat(rows.start, rows.end, |row| {
            let (index, outputs) = at(row);
            let outer = &[index][..self.tiles.cut_axis()];
            nest.sweep_block(outer, range, &outputs, streaming, &|offset| {
                read_ahead(row, offset, nest.group())
            });
        });
    }

    /// Stores the part of some rows that lies in the tile.
    fn copy_out(&self, output: Array<'a>, ring: Array<'a>, rows: Range<'a>) {
        let (b, inner) = (self.b, self.tiles.inner);
        b.repeat(b.max(rows.start, self.rows.start), b.min(rows.end, self.rows.end), 1, |row| {
            let start =
                |array: Array<'a>| b.offset(array.row(b, &[row]).memory, b.mul(self.columns.start, inner));
            b.emit(Instr::Copy {
                to: start(output),
                from: start(ring),
                count: b.mul(self.columns.len(b), inner),
            });
        });
    }

    /// The last stage fetches what the first level reads next, so that memory is busy while the others
    /// compute. Each array has a level of its own, where there are enough.
    fn fetches(&self, stage: &PipelineStage, later: Expr<'a>) -> Vec<Fetch<'a>> {
        let (b, tiles, pipeline) = (self.b, self.tiles, self.tiles.pipeline);
        if tiles.space.len() == 1 || !pipeline.stages.last().is_some_and(|last| std::ptr::eq(stage, last)) {
            return Vec::new();
        }
        let last = b.bind(b.sub(self.pass.levels, 1));
        let behind = |levels| b.sub(b.mul(levels, pipeline.state_halo[0].after), stage.halo[0].after);
        let source = |(array, reach): (VarId, i64)| {
            let whole = self
                .part(array)
                .map_or_else(|| tiles.cx.operand(array).array(), |part| self.pass.state[part]);
            (whole, b.add(behind(b.sub(last, later)), reach + tiles.batch))
        };
        let sources: Vec<_> = tiles.sources().into_iter().map(source).collect();
        let outputs = self.pass.outputs.iter().map(|output| Array::view(output.memory, tiles.as_rows()));
        let next_output = b.add(behind(b.sub(0, later)), tiles.batch);
        if sources.len() <= MOST_FETCHES || pipeline.state.is_empty() {
            let fetch = |(turn, (source, ahead)): (i64, _)| Fetch {
                source,
                ahead: b.bind(ahead),
                is_wanted: b.bind(b.eq(later, b.min(last, 2 * turn))),
            };
            let output = |source| Fetch { source, ahead: next_output, is_wanted: self.fetches_outputs };
            return (1..).zip(sources).map(fetch).chain(outputs.map(output)).take(MOST_FETCHES).collect();
        }

        // The hardware cannot follow the short rows of so many arrays, so those of the outputs are fetched too.
        // Arrays of one type share a fetch, and the levels are spread evenly over all.
        let arrays: Vec<_> = sources.into_iter().chain(outputs.map(|output| (output, next_output))).collect();
        let mut shares = IndexMap::<_, Vec<_>>::new();
        for (turn, &(array, ahead)) in arrays.iter().enumerate() {
            let level = b.div(b.mul(self.pass.levels, turn as i64), arrays.len() as i64);
            let share = shares.entry((array.prim(), turn % (MOST_FETCHES - 1))).or_default();
            share.push(Fetch { source: array, ahead, is_wanted: b.bind(b.eq(later, level)) });
        }
        shares.into_values().map(|share| Fetch::whichever(b, &share)).collect()
    }

    /// An array as a stage of `level` reads it, through `window`, from its row `first` on.
    fn input(&self, array: VarId, window: &[Reach], first: Expr<'a>, level: Expr<'a>) -> Array<'a> {
        let (b, tiles) = (self.b, self.tiles);
        let part = self.part(array);
        let source = part.map_or(array, |part| tiles.pipeline.state[part].1);
        let source_level = if part.is_some() { b.bind(b.max(b.sub(level, 1), 0)) } else { level };
        let oldest = b.bind(b.sub(first, tiles.down(window).before));
        let rings = self.rings_of(source).expect("an array that is read has rings");
        let (memory, ring) = rings.at(tiles, self.corner, source_level, oldest);
        let ring = Ring { first_row: self.index(oldest), wraps: self.wraps(), ..ring };
        let view = self.view(memory, ring, part.map(|part| (b.eq(level, 0), self.pass.state[part])));
        if tiles.space.len() > 1 { view } else { view.row(b, &[0.into()]) }
    }

    /// Where a stage of `level` writes an array, from its row `first` on.
    fn place(
        &self,
        stage: &PipelineStage,
        array: VarId,
        first: Expr<'a>,
        level: Expr<'a>,
        is_last: Expr<'a>,
    ) -> Array<'a> {
        let direct = self.output(array).filter(|_| self.tiles.is_direct(stage, array));
        let Some(rings) = self.rings_of(array) else {
            return direct.expect("an array has rings or is stored");
        };
        let (memory, ring) = rings.at(self.tiles, self.corner, level, first);
        self.view(memory, ring, direct.map(|output| (is_last, output)))
    }

    /// The array in a ring, or a whole one if its test holds: that is a ring with a slot for each row.
    fn view(&self, mut memory: Var, mut ring: Ring<'a>, whole: Option<(Expr<'a>, Array<'a>)>) -> Array<'a> {
        let (b, shape) = (self.b, self.tiles.as_rows());
        if let Some((test, whole)) = whole {
            let (test, chosen) = (b.bind(test), b.declare(memory));
            b.when(test, || b.assign(chosen, whole.memory));
            memory = b.name(chosen.into());
            let pick = |whole: Expr<'a>, part| b.bind(b.select(test, whole, part));
            (ring.first_row, ring.first_slot) =
                (pick(0.into(), ring.first_row), pick(0.into(), ring.first_slot));
            (ring.slots, ring.pitch) = (pick(shape[0], ring.slots), pick(b.product(&shape[1..]), ring.pitch));
        }
        Array::view(memory, shape).in_ring(b, ring)
    }

    fn output(&self, array: VarId) -> Option<Array<'a>> {
        let position = self.tiles.pipeline.stored.iter().position(|&stored| stored == array)?;
        Some(Array::view(self.pass.outputs[position].memory, self.tiles.as_rows()))
    }

    fn part(&self, array: VarId) -> Option<usize> {
        self.tiles.pipeline.state.iter().position(|&(part, _)| part == array)
    }

    fn rings_of(&self, array: VarId) -> Option<&Rings<'a>> {
        self.rings.iter().find(|rings| rings.array == array)
    }

    /// Whether rows outside the array are computed.
    fn wraps(&self) -> bool {
        self.tiles.down(&self.tiles.pipeline.halo()).wraps
    }

    /// The index in the array of a row's elements.
    fn index(&self, row: Expr<'a>) -> Expr<'a> {
        let (b, rows) = (self.b, self.tiles.rows());
        if !self.wraps() {
            return row;
        }
        let index = b.declare(row);
        b.when(b.or(b.lt(row, 0), b.le(rows, row)), || {
            b.assign(index, b.rem(b.add(b.rem(row, rows), rows), rows))
        });
        b.bind(index)
    }
}

impl<'a> Fetch<'a> {
    /// One of those that are wanted. Their arrays have one type and shape.
    fn whichever(b: &Builder<'a>, fetches: &[Self]) -> Self {
        let first = &fetches[0];
        let (memory, ahead) = (b.declare(first.source.memory), b.declare(first.ahead));
        for fetch in &fetches[1..] {
            b.when(fetch.is_wanted, || {
                b.assign(memory, fetch.source.memory);
                b.assign(ahead, fetch.ahead);
            });
        }
        let is_wanted =
            fetches[1..].iter().fold(first.is_wanted, |any, fetch| b.bind(b.or(any, fetch.is_wanted)));
        Self {
            source: Array::view(b.name(memory.into()), first.source.shape),
            ahead: b.bind(ahead),
            is_wanted,
        }
    }

    /// Fetches `count` elements from `offset` in the row ahead of `row`, which need not exist.
    fn emit(&self, b: &Builder<'a>, row: Expr<'a>, offset: Expr<'a>, count: i64) {
        b.when(self.is_wanted, || {
            let first = b.add(self.source.position(b, &[b.add(row, self.ahead)]), offset);
            for line in (0..count).step_by(LINE_BYTES as usize / self.source.prim().bytes()) {
                b.emit(Instr::Prefetch(self.source.memory, b.add(first, line)));
            }
        });
    }
}
