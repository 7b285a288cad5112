//! `SegMap`.

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Expr, Instr, Query, StoreHint};

use super::factor::Factors;
use super::nest::{Nest, Range, operands};
use super::plan::{self, Lanes};
use super::sweep::LINE_BYTES;

/// The extent of a tile along the axis that the input is contiguous in. Along the other it is one
/// cache line of output.
const TILE_ROWS: i64 = 4096;

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn map(&self) -> Vec<Operand<'a>> {
        let outputs = self.outputs(0);
        let flat = self.flattened(&outputs, self.space.len());
        let streaming = self.should_stream(&outputs, self.total);
        let reads = plan::reads(&self.cx.program.vars, self.op);
        match self.lanes {
            Some(lanes) if let Some(row) = self.tiny_row(lanes) => self.map_tiny_rows(&flat, lanes, &row),
            Some(lanes) if reads.across > reads.along && !outputs.is_empty() => {
                self.map_transposed(&flat, lanes, streaming);
            }
            _ => self.share_out(self.total, |range| {
                self.map_range(&flat, range, streaming);
                self.fence(streaming);
            }),
        }
        operands(&outputs)
    }

    /// Does the share of the map that a range of its flat positions stands for.
    pub(super) fn map_range(&self, outputs: &[Array<'a>], range: Range<'a>, streaming: Expr<'a>) {
        if let Some(factors) = self.lanes.and_then(|lanes| Factors::of(&self.cx.program.vars, self.op, lanes))
        {
            return self.factored(&factors, outputs, range, streaming);
        }
        self.short_rows_or(outputs, range, || self.sweep_block(&[], range, outputs, streaming, &|_| ()));
    }

    /// A map that reads along its second-last axis. Each tile is computed along that axis into a
    /// buffer, and then turned on its way out, so that both sides of memory see long runs.
    fn map_transposed(&self, outputs: &[Array<'a>], lanes: Lanes, streaming: Expr<'a>) {
        let b = self.b;
        let [ref outer @ .., height, width] = self.space[..] else {
            unreachable!("a transposed map has two axes")
        };
        let narrowest = outputs.iter().map(|output| output.prim().bytes() as i64).min();
        let tile_width = LINE_BYTES / narrowest.expect("there is an output");
        // The padding spreads a buffer's rows over the sets of the cache.
        let pitch = b.mul(b.or(b.div_ceil(b.min(height, TILE_ROWS), tile_width), 1), tile_width);
        let tiles =
            [outer, &[b.bind(b.div_ceil(height, TILE_ROWS)), b.bind(b.div_ceil(width, tile_width))]].concat();
        let all_buffers = self.worker_buffers(&self.op.elements, b.mul(pitch, tile_width));
        self.for_each_thread(b.product(&tiles), |tile| {
            let [ref outer_indices @ .., down, across] = self.unflatten(tile, &tiles)[..] else {
                unreachable!()
            };
            let (rows, columns) =
                (self.chunk(height, TILE_ROWS.into(), down), self.chunk(width, tile_width.into(), across));
            let buffers = self.own_part(&all_buffers);
            let in_buffer =
                |row, column| b.add(b.mul(b.sub(column, columns.start), pitch), b.sub(row, rows.start));
            b.repeat(columns.start, columns.end, 1, |column| {
                self.sweep(rows, &|row| {
                    self.write(
                        &buffers,
                        in_buffer(row, column),
                        &self.element(&[outer_indices, &[row, column]].concat()),
                    );
                });
            });

            let plane = b.bind(b.mul(b.div(tile, b.product(&tiles[outer.len()..])), height));
            for (&output, buffer) in outputs.iter().zip(&buffers) {
                let position = |row, column| b.add(b.mul(b.add(plane, row), width), column);
                let turn = |rows: Range<'a>, column, hint| {
                    b.repeat(rows.start, rows.end, 1, |row| {
                        let value = b.bind(b.load(buffer.memory, in_buffer(row, column)));
                        b.emit(Instr::Store {
                            memory: output.memory,
                            index: position(row, column),
                            value,
                            hint,
                        });
                    });
                };
                let line = (LINE_BYTES / output.prim().bytes() as i64) as u16;
                let (lines, tail) = self.split(columns, line);
                let misalignment = b.or(
                    Expr::Query(Query::Address(output.memory)),
                    b.mul(width, output.prim().bytes() as i64),
                );
                let turn_lines = |hint| {
                    self.in_lanes(line, |lane| {
                        self.whole_groups(lines, line, lane, &|_| (), &|column| turn(rows, column, hint))
                    });
                };
                let aligned = b.eq(b.and(misalignment, LINE_BYTES - 1), 0);
                b.branch(
                    b.and(streaming, aligned),
                    || turn_lines(StoreHint::Streaming),
                    || turn_lines(StoreHint::Cached),
                );
                self.in_lanes(lanes.register, |lane| {
                    self.masked_groups(tail, lanes.register, lane, &|column| {
                        turn(rows, column, StoreHint::Cached)
                    });
                });
            }
            self.fence(streaming);
        });
        self.release(&all_buffers);
    }
}
