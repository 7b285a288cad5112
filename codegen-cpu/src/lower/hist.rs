//! `SegHist`.

use std::slice;

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Expr, Instr, Query};
use kenaz_ir::{Monoid, Op, Prim, Scatter, Type};
use rustc_hash::FxHashSet;

use super::Level;
use super::nest::{Nest, Range, operands};
use super::plan;
use super::sweep::LINE_BYTES;

/// How many elements are computed in lanes before they are folded in one by one.
const STAGE_LEN: i64 = 256;
/// A private table must serve this many elements for each of its bins, to repay its merging.
const ELEMENTS_PER_BIN: i64 = 2;
/// A body of more statements than this is worth computing in lanes.
const SMALL_BODY: usize = 6;
/// How many elements of a smaller body share the cost of the loop.
const UNROLL: i64 = 16;
/// How far ahead rows are fetched.
const LINES_AHEAD: i64 = 32;

impl<'a> Nest<'_, 'a, '_> {
    /// Threads write straight to the destination. Where two meet, each scalar comes from one of them.
    pub(super) fn scatter(&self, target: &Scatter) -> Vec<Operand<'a>> {
        let dests = self.dests(target);
        let bins = self.flattened(&dests, target.depth);
        self.share_out(self.total, |range| {
            self.for_each_row(range, |outer, _, columns| {
                self.sweep(columns, &|column| {
                    let values = self.element(&[outer, &[column]].concat());
                    self.at_bin(dests[0], &values, target.depth, |bin, values| {
                        self.write(&bins, bin, values)
                    });
                });
            });
        });
        operands(&dests)
    }

    /// Each thread folds a share of the elements into a table of its own, and the tables are then
    /// merged. The first thread's table is the destination.
    pub(super) fn histogram(&self, target: &Scatter, monoid: &Monoid) -> Vec<Operand<'a>> {
        let (b, monoid, dests) = (self.b, slice::from_ref(monoid), self.dests(target));
        let bins = self.flattened(&dests, target.depth);
        if self.level != Level::Host {
            self.fold_into(&bins, dests[0], target.depth, monoid, Range::new(b, 0, self.total));
            return operands(&dests);
        }

        // These are left unnamed, so that an enclosing loop sees that the tables' size does not change.
        let bin_count = b.product(&dests[0].shape[..target.depth]);
        let affordable = b.div(b.div(self.total, ELEMENTS_PER_BIN), b.max(bin_count, 1));
        let threads = b.select(self.parallel(), b.max(b.min(affordable, Expr::Query(Query::Workers)), 1), 1);
        let private_count = b.sub(threads, 1);
        // The padding keeps two threads off one cache line.
        let pitch = b.add(bin_count, 64);
        let private = self.buffers(&self.op.elements[target.depth..], b.mul(private_count, pitch));
        let len = b.bind(b.div_ceil(self.total, threads));
        self.for_each_thread(threads, |thread| {
            let is_first = b.eq(thread, 0);
            let table = bins.iter().zip(&private).map(|(shared, private)| {
                let memory = b.declare(shared.memory);
                b.when(b.not(is_first), || {
                    b.assign(memory, private.starting_at(b, b.mul(b.sub(thread, 1), pitch)).memory)
                });
                Array::view(b.name(memory.into()), shared.shape)
            });
            let table: Vec<_> = table.collect();
            self.sweep(Range::new(b, 0, b.select(is_first, 0, bin_count)), &|bin| {
                self.write(&table, bin, &self.neutral(monoid))
            });
            let start = b.bind(b.min(b.mul(thread, len), self.total));
            self.fold_into(
                &table,
                dests[0],
                target.depth,
                monoid,
                Range::new(b, start, b.min(b.add(start, len), self.total)),
            );
        });
        self.share_out(b.bind(b.select(b.eq(private_count, 0), 0, bin_count)), |range| {
            self.cx.repeat(0.into(), private_count, |other| {
                self.sweep(range, &|bin| {
                    let values = self.read(&private, b.add(b.mul(other, pitch), bin));
                    self.fold_into_bin(&bins, bin, &monoid[0], &values);
                });
            });
        });
        self.release(&private);
        operands(&dests)
    }

    /// Folds the elements of a range into `table`, whose bins are the flattened ones of `dest`.
    fn fold_into(
        &self,
        table: &[Array<'a>],
        dest: Array<'a>,
        depth: usize,
        monoid: &[Monoid],
        range: Range<'a>,
    ) {
        let b = self.b;
        let deliver = |values: &[Operand<'a>]| {
            self.at_bin(dest, values, depth, |bin, values| {
                self.fold_into_bin(table, bin, &monoid[0], values)
            });
        };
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
            // Lanes that meet in a bin would lose an update, so they only prepare the elements.
            let types: &[Type] = &self.op.elements;
            let staged = self.tables(types, STAGE_LEN.into(), STAGE_LEN);
            b.repeat(columns.start, columns.end, STAGE_LEN, |start| {
                let stage = Range::new(b, 0, b.min(b.sub(columns.end, start), STAGE_LEN));
                self.sweep(stage, &|slot| self.write(&staged, slot, &element(b.bind(b.add(start, slot)))));
                b.repeat(0, stage.end, 1, |slot| deliver(&self.read(&staged, slot)));
            });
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
    fn at_bin(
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
