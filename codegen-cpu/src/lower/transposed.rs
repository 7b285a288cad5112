//! A map that reads along its second-last axis, in tiles.
//!
//! Each lane has a column of the tile and walks down it, so the vectoriser turns its loads in registers. The
//! tile is built in a buffer, whose rows are then written out, so that both sides of memory see long runs.
//!
//! Tiles follow one another downwards, so each continues the reads of the last. Where the machine follows that
//! many streams, tiles are small, and each is fetched while the one above is written.

use kenaz_imp::lower::Array;
use kenaz_imp::{Expr, Instr, StoreHint};
use kenaz_ir::Op;
use rustc_hash::FxHashSet;

use super::nest::{Nest, Range, scalars};
use super::plan::Lanes;
use super::sweep::LINE_BYTES;

/// The cache lines in a tile's row. Memory takes single lines at a third of the speed.
const ROW_LINES: i64 = 4;
/// The fewest rows of a tile, which are the length of a run of reads.
const LEAST_ROWS: i64 = 128;

impl<'a> Nest<'_, 'a, '_> {
    /// Fills `outputs`, whose axes are made one.
    pub(super) fn map_transposed(&self, outputs: &[Array<'a>], lanes: Lanes, streaming: Expr<'a>) {
        let b = self.b;
        let [ref outer @ .., height, width] = self.space[..] else {
            unreachable!("a transposed map has two axes")
        };
        let bytes = || outputs.iter().map(|output| output.prim().bytes() as i64);
        let line = LINE_BYTES / bytes().min().expect("there is an output");
        let is_small = self.cpu.target.follows_many_streams();
        let tile_width = ROW_LINES * line / if is_small { 2 } else { 1 };
        let by_cache = i64::from(self.cpu.target.cache_bytes) / 2 / (tile_width * bytes().sum::<i64>());
        let tile_height = if is_small { LEAST_ROWS / 2 } else { (by_cache / LEAST_ROWS).max(1) * LEAST_ROWS };
        // A tile of whole rows is one run. In another, the padding spreads the rows over the sets of the cache.
        let is_one_run = b.le(width, tile_width);
        let pitch = b.select(is_one_run, width, tile_width + line);
        // Those are still unnamed, so that an enclosing loop sees that the buffers' size does not change.
        let all_buffers = self.worker_buffers(&self.op.elements, b.mul(b.min(height, tile_height), pitch));
        let (is_one_run, pitch) = (b.bind(is_one_run), b.bind(pitch));
        let tiles =
            [outer, &[b.bind(b.div_ceil(width, tile_width)), b.bind(b.div_ceil(height, tile_height))]]
                .concat();

        let fill = |tile| {
            let [ref plane @ .., across, down] = self.unflatten(tile, &tiles)[..] else { unreachable!() };
            let rows = self.chunk(height, tile_height.into(), down);
            let columns = self.chunk(width, tile_width.into(), across);
            let buffers = self.own_part(&all_buffers);
            let cell = |row, column| {
                let values = self.element(&[plane, &[row, column]].concat());
                let position = b.add(b.mul(b.sub(row, rows.start), pitch), b.sub(column, columns.start));
                self.write(&buffers, position, &values);
            };
            let (groups, rest) = self.split(columns, lanes.register);
            b.repeat(groups.start, groups.end, lanes.register.into(), |first| {
                self.in_lanes(lanes.register, |lane| {
                    let column = b.bind(b.add(first, lane));
                    b.repeat(rows.start, rows.end, 1, |row| cell(row, column));
                });
            });
            let narrow = self.with_lanes(Some(Lanes { group: lanes.register, ..lanes }));
            b.repeat(rest.start, rest.end, 1, |column| narrow.sweep(rows, &|row| cell(row, column)));

            let top = b.add(b.mul(b.div(tile, b.product(&tiles[outer.len()..])), height), rows.start);
            let corner = b.bind(b.add(b.mul(top, width), columns.start));
            let runs = b.bind(b.select(is_one_run, 1, rows.len(b)));
            let len = b.bind(b.mul(columns.len(b), b.select(is_one_run, rows.len(b), 1)));
            let ends = |run| {
                let to =
                    outputs.iter().map(move |output| output.starting_at(b, b.add(corner, b.mul(run, width))));
                to.zip(buffers.iter().map(move |buffer| buffer.starting_at(b, b.mul(run, pitch))))
            };
            let is_aligned = [0, 1].into_iter().flat_map(|run| ends(run.into()));
            let is_aligned = b.all(is_aligned.map(|(to, _)| b.eq(self.gap_to_line(to, 0.into()), 0)));
            let whole_lines = || {
                b.repeat(0, runs, 1, |run| {
                    if is_small {
                        self.fetch_share(plane, [rows.end, columns.start], tile_width, run);
                    }
                    for (to, from) in ends(run) {
                        self.in_lanes(line as u16, |lane| {
                            for first in (0..tile_width).step_by(line as usize) {
                                self.stream(to, from, b.add(lane, first));
                            }
                        });
                    }
                });
            };
            b.branch(b.all([streaming, is_aligned, b.eq(len, tile_width)]), whole_lines, || {
                b.repeat(0, runs, 1, |run| {
                    ends(run).for_each(|(to, from)| self.copy_run(to, from, len, streaming))
                });
            });
        };
        let area = b.mul(b.min(height, tile_height), b.min(width, tile_width));
        let at_once = b.bind(b.div_ceil(self.chunk_len_of(2, 1), b.bind(b.max(area, 1))));
        self.for_each_chunk(b.bind(b.product(&tiles)), at_once, |_, tiles| {
            self.cx.repeat(tiles.start, tiles.end, fill);
            self.fence(streaming);
        });
        self.release(&all_buffers);
    }

    /// Fetches as much of what a tile reads across as one of its rows takes, unless the place has to be computed.
    fn fetch_share(&self, plane: &[Expr<'a>], [top, left]: [Expr<'a>; 2], width: i64, share: Expr<'a>) {
        let (b, cx, body) = (self.b, self.cx, &self.op.body);
        let computed: FxHashSet<_> = body.stmts.iter().flat_map(|stmt| &stmt.results).collect();
        for stmt in &body.stmts {
            if let Op::Index { array, indices } = &stmt.op
                && cx.program.vars[*array].rank() == indices.len()
                && indices.last() == Some(&body.params[plane.len()].into())
                && !indices.iter().filter_map(|at| at.as_var()).chain([*array]).any(|v| computed.contains(&v))
            {
                let array = cx.operand(*array).array();
                let column = b.and(share, width - 1);
                let point = [b.add(top, b.sub(share, column)), b.add(left, column)];
                cx.define(&body.params, scalars(&[plane, &point].concat()));
                self.fetch(array.memory, b.bind(array.position(b, &cx.scalars(indices))), width);
            }
        }
    }

    /// If `streaming`, the whole lines go past the cache.
    fn copy_run(&self, to: Array<'a>, from: Array<'a>, len: Expr<'a>, streaming: Expr<'a>) {
        let (b, line) = (self.b, LINE_BYTES / to.prim().bytes() as i64);
        let head = b.bind(b.select(streaming, b.min(self.gap_to_line(to, 0.into()), len), len));
        let (lines, tail) = self.split(Range { start: head, end: len }, line as u16);
        let cached = |part: Range<'a>| {
            b.when(b.lt(part.start, part.end), || {
                let [to, from] = [to, from].map(|array| b.offset(array.memory, part.start));
                b.emit(Instr::Copy { to, from, count: part.len(b) });
            });
        };
        cached(Range::new(b, 0, head));
        self.in_lanes(line as u16, |lane| {
            b.repeat(lines.start, lines.end, line, |first| self.stream(to, from, b.add(first, lane)));
        });
        cached(tail);
    }

    fn stream(&self, to: Array<'a>, from: Array<'a>, index: Expr<'a>) {
        let (b, index) = (self.b, self.b.bind(index));
        let value = b.bind(b.load(from.memory, index));
        b.emit(Instr::Store { memory: to.memory, index, value, hint: StoreHint::Streaming });
    }
}
