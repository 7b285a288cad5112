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

use kenaz_imp::lower::Array;
use kenaz_imp::{Expr, Instr, Var};
use kenaz_ir::{Prim, Type};

use self::interleave::interleave;
pub(super) use self::plan::RowLanes;
use self::plan::Staged;
use super::Level;
use super::group::Errands;
use super::nest::{Nest, Range, scalars};
use crate::vectorise::PIECE_BYTES;

/// The size of a batch's buffers, unless one group takes more. Several fit the first-level cache.
const BATCH_ELEMENTS: i64 = 1024;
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
    /// Fills `outputs`, whose outer axes are made one. `otherwise` does where the rows are too few.
    pub(super) fn row_lanes(&self, plan: &RowLanes, outputs: &[Array<'a>], otherwise: impl FnOnce()) {
        let b = self.b;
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
            || self.with_lanes(Some(plan.lanes)).batches_of_rows(plan, &inputs, outputs),
            otherwise,
        );
    }

    fn input(&self, staged: &Staged) -> Input<'a> {
        let (b, array) = (self.b, self.cx.operand(staged.array).array());
        let pitch = b.bind(b.product(&array.shape[self.space.len()..]));
        let reach = |extents| self.cx.scalars(extents).into_iter().fold(0.into(), |a: Expr, n| b.max(a, n));
        let columns = staged.read_below.as_deref().map_or(pitch, |extents| b.min(pitch, reach(extents)));
        Input { staged: array, pitch, columns: b.bind(columns) }
    }

    /// Scalar code, which gives the same bits as the lanes.
    pub(super) fn single_rows(&self, outputs: &[Array<'a>]) {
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

    /// Each step runs for a batch of groups before the next starts, so that a group does not wait for
    /// its own stores.
    fn batches_of_rows(&self, plan: &RowLanes, inputs: &[Input<'a>], outputs: &[Array<'a>]) {
        let (b, count) = (self.b, self.group());
        let widths: Vec<_> = outputs.iter().map(|output| b.bind(b.product(&output.shape[1..]))).collect();
        let streaming = self.cpu.exceeds_cache(b, b.mul(self.total, self.row_bytes(outputs)));
        let all_widths = widths.iter().copied().chain(inputs.iter().map(|input| input.columns));
        let widest = all_widths.fold(Expr::from(1), |widest, width| b.max(widest, width));
        let batch = b.bind(b.mul(b.max(b.div(BATCH_ELEMENTS / count, widest), 1), count));

        self.for_each_chunk(self.total, self.rows_in_chunk(count), |_, range| {
            // A turn moves whole pieces of rows, and so may go a little past their end.
            let buffer = |prim, width| {
                self.cx.allocate(prim, &[b.add(b.mul(batch, width), PIECE_BYTES as i64 * count)])
            };
            let turned_in: Vec<_> =
                inputs.iter().map(|input| buffer(input.staged.prim(), input.columns)).collect();
            let results: Vec<_> =
                outputs.iter().zip(&widths).map(|(output, &width)| buffer(output.prim(), width)).collect();
            let turned_out: Vec<_> = (outputs.iter().zip(&widths))
                .map(|(output, &width)| (output.shape.len() > 1).then(|| buffer(output.prim(), width)))
                .collect();

            let (whole, rest) = self.split(range, plan.lanes.group);
            let batches = b.add(b.div_ceil(whole.len(b), batch), b.min(rest.len(b), 1));
            self.cx.repeat(0.into(), batches, |number| {
                // The last rows move back to fill a group, and only they are delivered.
                let own = b.bind(b.min(b.add(range.start, b.mul(number, batch)), whole.end));
                let is_rest = b.bind(b.eq(own, whole.end));
                let rows = Range::new(
                    b,
                    b.select(is_rest, b.sub(range.end, count), own),
                    b.select(is_rest, range.end, b.min(b.add(own, batch), whole.end)),
                );
                inputs.iter().zip(&turned_in).for_each(|(input, to)| self.turn_in(input, rows, to.memory));
                b.repeat(0, rows.len(b), count, |offset| {
                    let first = b.bind(b.add(rows.start, offset));
                    let part =
                        |buffer: &Array<'a>, width| b.name(b.offset(buffer.memory, b.mul(offset, width)));
                    let given: Vec<_> =
                        turned_in.iter().zip(inputs).map(|(all, input)| part(all, input.columns)).collect();
                    let places: Vec<_> =
                        results.iter().zip(&widths).map(|(all, &width)| part(all, width)).collect();
                    self.fetching(inputs, b.add(first, batch), || {
                        self.run_group(plan, first, &given, &places)
                    });
                });

                for (k, (output, &width)) in outputs.iter().zip(&widths).enumerate() {
                    turned_out[k]
                        .inspect(|to| self.turn_out(results[k].memory, rows.len(b), width, to.memory));
                    let in_order = turned_out[k].unwrap_or(results[k]).memory;
                    let [origin, start, end] =
                        [rows.start, own, rows.end].map(|row| b.bind(b.mul(row, width)));
                    let elements = Array::view(output.memory, b.slice(&[end]));
                    self.sweep_into(Range { start, end }, &[elements], streaming, &|index, _| {
                        vec![b.bind(b.load(in_order, b.sub(index, origin))).into()]
                    });
                }
            });
            self.fence(streaming);
            self.release(&[turned_in, results, turned_out.into_iter().flatten().collect()].concat());
        });
    }

    /// Has the body that `fill` emits fetch the inputs of a group to come, from row `first`.
    fn fetching(&self, inputs: &[Input<'a>], first: Expr<'a>, fill: impl FnOnce()) {
        let b = self.b;
        let upcoming =
            inputs.iter().map(|input| b.name(b.offset(input.staged.memory, b.mul(first, input.pitch))));
        let errands =
            Errands { upcoming: upcoming.collect(), interleaved: Some(self.group()), ..Errands::default() };
        self.with_errands(self.costliest_pass().map(|pass| (pass.body.params[0], errands)), fill);
    }

    /// Runs the body for the rows from `first`, between interleaved buffers.
    fn run_group(&self, plan: &RowLanes, first: Expr<'a>, inputs: &[Var], results: &[Var]) {
        let (b, cx) = (self.b, self.cx);
        let staged: Vec<_> = plan.staged.iter().map(|staged| staged.array).collect();
        self.in_lanes(plan.lanes.group, |lane| {
            let body = b.block(|| {
                let place = |(element, &own): (&Type, _)| {
                    Array::view(own, b.slice(&[vec![1.into()], cx.scalars(&element.shape)].concat()))
                };
                let places: Vec<_> = self.op.elements.iter().zip(results).map(place).collect();
                let point = scalars(&self.unflatten(b.bind(b.add(first, lane)), self.space));
                let apply = || cx.apply_into(&plan.body, &point, self.rows(&places, 0.into()));
                self.write(&places, 0.into(), &self.with_arrays_at(&staged, inputs, apply));
            });
            b.splice(interleave(b, body, lane, plan.lanes.group, &[inputs, results].concat()));
        });
    }

    /// The vectoriser makes transposes of these loads, as each lane walks along a row.
    fn turn_in(&self, input: &Input<'a>, rows: Range<'a>, to: Var) {
        let (b, count, &Input { staged, pitch, columns }) = (self.b, self.group(), input);
        let from = b.name(b.offset(staged.memory, b.mul(rows.start, pitch)));
        let (piece, lanes) = (piece_len(staged.prim()), self.register_len(staged.prim()));
        let padded = b.bind(b.and(b.add(columns, piece - 1), -piece));
        let has_room = b.le(b.add(b.mul(b.sub(rows.end, 1), pitch), padded), staged.count(b));
        let reach = b.bind(b.select(has_room, padded, columns));
        let is_single = b.and(b.eq(pitch, 1), b.eq(columns, 1));
        self.unless_single(is_single, [from, to], rows.len(b), || {
            b.repeat(0, rows.len(b), lanes, |top| {
                let group = b.bind(b.and(top, -count));
                let to = b.name(b.offset(to, b.add(b.mul(group, columns), b.sub(top, group))));
                self.in_lanes(lanes as u16, |lane| {
                    let start = b.bind(b.mul(b.add(top, lane), pitch));
                    b.repeat(0, reach, 1, |column| {
                        b.store(
                            to,
                            b.add(b.mul(column, count), lane),
                            b.bind(b.load(from, b.add(start, column))),
                        );
                    });
                });
            });
        });
    }

    /// Here a lane is a column. What a row's last columns spill into the next row is overwritten, since
    /// rows are written in order and their first columns last.
    fn turn_out(&self, from: Var, rows: Expr<'a>, width: Expr<'a>, to: Var) {
        let (b, count, prim) = (self.b, self.group(), from.ty.prim());
        let lanes = self.register_len(prim).min(TURNED_COLUMNS.max(piece_len(prim)));
        let last = b.bind(b.and(b.sub(width, 1), -lanes));
        self.unless_single(b.eq(width, 1), [from, to], rows, || {
            b.repeat(0, rows, count, |group| {
                let [from, to] = [from, to].map(|batch| b.name(b.offset(batch, b.mul(group, width))));
                b.repeat(0, width, lanes, |done| {
                    self.in_lanes(lanes as u16, |lane| {
                        let column = b.bind(b.add(b.sub(last, done), lane));
                        let start = b.bind(b.mul(column, count));
                        b.repeat(0, count, 1, |row| {
                            b.store(
                                to,
                                b.add(b.mul(row, width), column),
                                b.bind(b.load(from, b.add(start, row))),
                            );
                        });
                    });
                });
            });
        });
    }

    /// Rows of one element have the same layout either way, so a copy turns them.
    fn unless_single(&self, is_single: Expr<'a>, [from, to]: [Var; 2], rows: Expr<'a>, turn: impl FnOnce()) {
        self.b.branch(
            is_single,
            || self.b.emit(Instr::Copy { to: to.into(), from: from.into(), count: rows }),
            turn,
        );
    }

    /// How many rows of a group fill a register.
    fn register_len(&self, prim: Prim) -> i64 {
        self.group().min(i64::from(self.cpu.target.vector_bits) / 8 / prim.bytes() as i64)
    }
}

fn piece_len(prim: Prim) -> i64 {
    (PIECE_BYTES / prim.bytes()) as i64
}
