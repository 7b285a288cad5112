//! Taking the elements of a `SegHist` to their bins one by one. Lanes that met in a bin would lose an update,
//! and gain nothing where the bins lie apart.

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Expr, Instr};
use kenaz_ir::{Op, Prim, Type};
use rustc_hash::FxHashSet;

use super::Level;
use super::nest::{Nest, Range};
use super::plan;
use super::sweep::LINE_BYTES;

/// How many elements are computed in lanes before they are delivered one by one.
const STAGE_LEN: i64 = 256;
/// A body of more statements than this is worth computing in lanes.
const SMALL_BODY: usize = 6;
/// How many elements of a smaller body share the cost of the loop.
const UNROLL: i64 = 16;
/// How far ahead rows are fetched.
const LINES_AHEAD: i64 = 32;

impl<'a> Nest<'_, 'a, '_> {
    /// Runs `deliver` outside any lanes of this operation, on the results of the body for each of a range.
    pub(super) fn deliver_each(&self, range: Range<'a>, deliver: &dyn Fn(&[Operand<'a>])) {
        let b = self.b;
        let mut size = 0;
        plan::for_each_body(self.op, |body| body.for_each_stmt(&mut |_| size += 1));
        self.for_each_row(range, |outer, _, columns| {
            let element = |column| self.element(&[outer, &[column]].concat());
            let one_by_one = |range: Range<'a>| {
                self.cx.repeat(range.start, range.end, |column| {
                    deliver(&element(column));
                    self.fetch_rows_ahead(column);
                });
            };
            if self.lanes.is_none() || size <= SMALL_BODY && self.level != Level::Host {
                return one_by_one(columns);
            } else if size <= SMALL_BODY {
                let (groups, tail) = self.split(columns, UNROLL as u16);
                b.repeat(groups.start, groups.end, UNROLL, |first| {
                    self.read_ahead(first, UNROLL);
                    (0..UNROLL).for_each(|step| deliver(&element(b.bind(b.add(first, step)))));
                });
                return one_by_one(tail);
            }
            // Lanes only prepare the elements. The loop that follows is so short that many of its misses overlap.
            let types: &[Type] = &self.op.elements;
            let staged = self.tables(types, STAGE_LEN.into(), STAGE_LEN);
            b.repeat(columns.start, columns.end, STAGE_LEN, |start| {
                let stage = Range::new(b, 0, b.min(b.sub(columns.end, start), STAGE_LEN));
                self.sweep(stage, &|slot| self.write(&staged, slot, &element(b.bind(b.add(start, slot)))));
                b.repeat(0, stage.end, 1, |slot| deliver(&self.read(&staged, slot)));
            });
            self.release(&staged);
        });
    }

    /// Fetches a little beyond the rows at an index, of the matrices that the body reads in order. A bin's
    /// place depends on what is read, so the core does not run far enough ahead by itself.
    fn fetch_rows_ahead(&self, index: Expr<'a>) {
        let (b, vars, body) = (self.b, &self.cx.program.vars, &self.op.body);
        let (&[own], Level::Host) = (&body.params[..], self.level) else { return };
        let (mut inner, mut matrices) = (FxHashSet::default(), Vec::new());
        body.for_each_binder(vars, &mut |var| _ = inner.insert(var));
        body.for_each_stmt(&mut |stmt| match &stmt.op {
            Op::Index { array, indices } if indices[0] == own.into() && vars[*array].rank() > 1 => {
                // Only a read of the whole row, or one in a loop along it.
                let is_whole =
                    indices[1..].iter().all(|at| at.as_var().is_some_and(|at| inner.contains(&at)));
                if is_whole && !inner.contains(array) && !matrices.contains(array) {
                    matrices.push(*array);
                }
            }
            _ => {}
        });
        for matrix in matrices {
            let row = self.cx.operand(matrix).array().row(b, &[index]);
            let line = LINE_BYTES / row.prim().bytes() as i64;
            // The hardware follows a row that is longer than this.
            b.repeat(0, b.min(row.count(b), LINES_AHEAD * line), line, |at| {
                b.emit(Instr::Prefetch(row.memory, b.add(at, LINES_AHEAD * line)));
            });
        }
    }

    /// If the first `depth` of `values` are an index within `dest`, runs `put` with its flat position
    /// and the other values, which `put` releases.
    pub(super) fn at_bin(
        &self,
        dest: Array<'a>,
        values: &[Operand<'a>],
        depth: usize,
        put: impl FnOnce(Expr<'a>, &[Operand<'a>]),
    ) {
        let b = self.b;
        let (indices, values) = values.split_at(depth);
        let indices: Vec<_> = indices.iter().map(|index| index.scalar()).collect();
        let unsigned = |value| b.cast(value, Prim::U64);
        let inside = indices.iter().zip(dest.shape).map(|(&index, &extent)| match self.cpu.level.get() {
            // The vectoriser keeps the signed form out of 64-bit lanes.
            Level::Lane => b.and(b.le(0, index), b.lt(index, extent)),
            Level::Host | Level::Thread => b.lt(unsigned(index), unsigned(extent)),
        });
        let bin = Array::view(dest.memory, &dest.shape[..depth]).position(b, &indices);
        b.branch(b.all(inside), || put(b.bind(bin), values), || self.release(values));
    }
}
