//! A map that gives each of its short rows a lane, although they make arrays or lie along memory.
//!
//! All arrays of a group of rows are *interleaved*: element `j` of lane `l` is at `j * lanes + l`.
//! The nested operations are then plain loops over whole vectors. Rows of the inputs are turned into
//! that layout once, by transposes in registers, and the results are turned back.
//!
//! ```text
//! input         turned in      turned out    output
//! a0 a1 a2      a0 b0 c0 d0    A0 A1 A2      A0 A1 A2
//! b0 b1 b2  =>  a1 b1 c1 d1 => B0 B1 B2  =>  B0 B1 B2     the last copy may go past the cache
//! c0 ...        a2 b2 c2 d2    C0 ...        C0 ...
//! ```

mod interleave;
mod plan;

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Expr, Var};
use kenaz_ir::{Prim, Type};

use self::interleave::interleave;
pub(super) use self::plan::RowLanes;
use self::plan::Staged;
use super::Level;
use super::nest::{Nest, Range, operands, scalars};
use crate::vectorise::PIECE_BYTES;

/// The most columns that are turned out at once, unless a piece has more. Those beyond the row are wasted.
const TURNED_COLUMNS: i64 = 8;

/// An input whose rows are turned in.
struct Input<'a> {
    staged: Array<'a>,
    /// The number of elements in a row.
    pitch: Expr<'a>,
    /// How many of them the body may read.
    columns: Expr<'a>,
}

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn row_lanes(&self, plan: &RowLanes) -> Vec<Operand<'a>> {
        let (b, depth, outputs) = (self.b, self.space.len(), self.outputs(0));
        let flat = self.flattened(&outputs, depth);
        let inputs: Vec<_> = plan.staged.iter().map(|staged| self.input(staged)).collect();
        // Only a check in the body may keep it within an input of other extents.
        let has_all_rows = |input: &Input<'a>| {
            let mut extents = self.space.iter().zip(input.staged.shape);
            let outermost = extents.next().map(|(&needed, &own)| b.le(needed, own));
            b.all(outermost.into_iter().chain(extents.map(|(&needed, &own)| b.eq(needed, own))))
        };
        let fills_lanes = b.le(i64::from(plan.lanes.group), self.total);
        b.branch(
            b.and(fills_lanes, b.all(inputs.iter().map(has_all_rows))),
            || self.with_lanes(Some(plan.lanes)).groups_of_rows(plan, &inputs, &flat),
            || self.single_rows(&flat),
        );
        operands(&outputs)
    }

    fn input(&self, staged: &Staged) -> Input<'a> {
        let (b, array) = (self.b, self.cx.operand(staged.array).array());
        let pitch = b.bind(b.product(&array.shape[self.space.len()..]));
        let reach = |extents| self.cx.scalars(extents).into_iter().fold(0.into(), |a: Expr, n| b.max(a, n));
        let columns = staged.read_below.as_deref().map_or(pitch, |extents| b.min(pitch, reach(extents)));
        Input { staged: array, pitch, columns: b.bind(columns) }
    }

    /// Scalar code, which gives the same bits as the lanes.
    fn single_rows(&self, outputs: &[Array<'a>]) {
        self.for_each_chunk(self.total, self.chunk_len_of(1, 1), |_, range| {
            self.cpu.at(Level::Lane, || {
                self.cx.repeat(range.start, range.end, |row| {
                    let point = scalars(&self.unflatten(row, self.space));
                    self.write(
                        outputs,
                        row,
                        &self.cx.apply_into(&self.op.body, &point, self.rows(outputs, row)),
                    );
                });
            });
        });
    }

    fn groups_of_rows(&self, plan: &RowLanes, inputs: &[Input<'a>], outputs: &[Array<'a>]) {
        let (b, count) = (self.b, self.group());
        let widths: Vec<_> = outputs.iter().map(|output| b.bind(b.product(&output.shape[1..]))).collect();
        let bytes =
            outputs.iter().zip(&widths).map(|(output, &width)| b.mul(width, output.prim().bytes() as i64));
        let streaming = self.exceeds_cache(b.mul(self.total, bytes.fold(0.into(), |a: Expr, n| b.add(a, n))));
        // A turn moves whole pieces of rows, and so may go a little past their end.
        let buffer = |prim, columns| {
            let count = b.mul(b.add(columns, PIECE_BYTES as i64), count);
            self.worker_buffers(&[Type::scalar(prim)], b.bind(count))[0]
        };
        let for_inputs: Vec<_> =
            inputs.iter().map(|input| buffer(input.staged.prim(), input.columns)).collect();
        let [for_results, for_turned]: [Vec<_>; 2] = [(); 2].map(|()| {
            outputs.iter().zip(&widths).map(|(output, &width)| buffer(output.prim(), width)).collect()
        });

        self.for_each_chunk(self.total, self.chunk_len(count), |_, range| {
            let [turned_in, results, turned_out] = [&for_inputs, &for_results, &for_turned]
                .map(|buffers| self.own_part(buffers).iter().map(|own| own.memory).collect::<Vec<_>>());
            self.cx.repeat(0.into(), b.div_ceil(range.len(b), count), |group| {
                // The last group moves back until it is full, and delivers only the rows that are its own.
                let own = b.bind(b.add(range.start, b.mul(group, count)));
                let first = b.bind(b.min(own, b.sub(self.total, count)));
                inputs.iter().zip(&turned_in).for_each(|(input, &to)| self.turn_in(input, first, to));
                self.run_group(plan, first, &turned_in, &results);

                for (k, (output, &width)) in outputs.iter().zip(&widths).enumerate() {
                    let mut rows = results[k];
                    if output.shape.len() > 1 {
                        self.turn_out(rows, width, turned_out[k]);
                        rows = turned_out[k];
                    }
                    let [origin, start, end] =
                        [first, own, b.add(first, count)].map(|row| b.bind(b.mul(row, width)));
                    let elements = Array::view(output.memory, b.slice(&[end]));
                    self.sweep_into(Range { start, end }, &[elements], streaming, &|index, _| {
                        vec![b.bind(b.load(rows, b.sub(index, origin))).into()]
                    });
                }
            });
            self.fence(streaming);
        });
        self.release(&[for_inputs, for_results, for_turned].concat());
    }

    /// Runs the body for the rows from `first`, between interleaved buffers.
    fn run_group(&self, plan: &RowLanes, first: Expr<'a>, inputs: &[Var], results: &[Var]) {
        let (b, cx) = (self.b, self.cx);
        let staged: Vec<_> = plan.staged.iter().map(|staged| staged.array).collect();
        let whole = cx.operands(&staged);
        let stand_ins =
            whole.iter().zip(inputs).map(|(whole, &own)| Array::view(own, whole.array().shape).into());
        cx.define(&staged, stand_ins);
        self.in_lanes(plan.lanes.group, |lane| {
            let body = b.block(|| {
                let place = |(element, &own): (&Type, _)| {
                    Array::view(own, b.slice(&[vec![1.into()], cx.scalars(&element.shape)].concat()))
                };
                let places: Vec<_> = self.op.elements.iter().zip(results).map(place).collect();
                let point = scalars(&self.unflatten(b.bind(b.add(first, lane)), self.space));
                self.write(
                    &places,
                    0.into(),
                    &cx.apply_into(&plan.body, &point, self.rows(&places, 0.into())),
                );
            });
            b.splice(interleave(b, body, lane, plan.lanes.group, &[inputs, results].concat()));
        });
        cx.define(&staged, whole);
    }

    /// The vectoriser makes transposes of these loads, as each lane walks along a row.
    fn turn_in(&self, input: &Input<'a>, first: Expr<'a>, to: Var) {
        let (b, count, &Input { staged, pitch, columns }) = (self.b, self.group(), input);
        let piece = piece_len(staged.prim());
        let (padded, last_row) = (b.bind(b.and(b.add(columns, piece - 1), -piece)), b.add(first, count - 1));
        let has_room = b.le(b.add(b.mul(last_row, pitch), padded), staged.count(b));
        let columns = b.bind(b.select(has_room, padded, columns));
        let lanes = self.register_len(staged.prim());
        b.repeat(0, count, lanes, |top| {
            self.in_lanes(lanes as u16, |lane| {
                let row = b.bind(b.add(top, lane));
                let start = b.bind(b.mul(b.add(first, row), pitch));
                b.repeat(0, columns, 1, |column| {
                    let element = b.bind(b.load(staged.memory, b.add(start, column)));
                    b.store(to, b.add(b.mul(column, count), row), element);
                });
            });
        });
    }

    /// Here a lane is a column. What a row's last columns spill into the next row is overwritten, since
    /// rows are written in order and their first columns last.
    fn turn_out(&self, from: Var, width: Expr<'a>, to: Var) {
        let (b, count, prim) = (self.b, self.group(), from.ty.prim());
        let lanes = self.register_len(prim).min(TURNED_COLUMNS.max(piece_len(prim)));
        let last = b.bind(b.and(b.sub(width, 1), -lanes));
        b.repeat(0, width, lanes, |done| {
            self.in_lanes(lanes as u16, |lane| {
                let column = b.bind(b.add(b.sub(last, done), lane));
                let start = b.bind(b.mul(column, count));
                b.repeat(0, count, 1, |row| {
                    b.store(to, b.add(b.mul(row, width), column), b.bind(b.load(from, b.add(start, row))));
                });
            });
        });
    }

    /// How many rows of a group fill a register.
    fn register_len(&self, prim: Prim) -> i64 {
        self.group().min(i64::from(self.cpu.target.vector_bits) / 8 / prim.bytes() as i64)
    }
}

fn piece_len(prim: Prim) -> i64 {
    (PIECE_BYTES / prim.bytes()) as i64
}
