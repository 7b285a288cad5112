//! A map around a fold whose inputs many points share, in tiles.
//!
//! [`Tiling`] splits the fold's body into what each row computes, what each column computes, and the
//! rest. The blocking is that of Goto and van de Geijn, "Anatomy of high-performance matrix
//! multiplication" (TOMS 2008), with the rest in place of the product and the fold's operator in place
//! of the sum. Unlike there, a thread packs its own panels, so none waits for another and the
//! buffers are bounded.
//!
//! | Module | Job |
//! |---|---|
//! | [`shape`] | Sizes the register tile and the cache block for the target |
//! | [`grid`] | Cuts the space into blocks, one for each task |
//! | [`block`] | Packs a block's panels, and folds it tile by tile |
//! | [`fetch`] | Prefetches the inputs of the next panel |
//!
//! Note [Tiles ignore the thread count]
//!
//! Each point folds its elements in order, one run of them after another. The runs follow from the
//! sizes and the target alone. Which task takes a point changes no bit, so the blocks may shrink to
//! give every worker some.

mod block;
mod fetch;
mod grid;
mod shape;

use kenaz_imp::Expr;
use kenaz_imp::lower::{Accumulator, Array, Operand};
use kenaz_ir::invariance::{InnerFold, Rows, Tiling};
use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Atom, Scalar, ScalarOp, VarId};

use self::block::{Block, Panels, Streamed};
use self::grid::Grid;
use self::shape::Shape;
use super::Level;
use super::fold::Elements;
use super::nest::{Nest, Range, operands, scalars};
use super::ordinals::Ordinals;
use super::plan::Lanes;

/// A tiled map while it is lowered.
struct Tiler<'t, 'a, 'p> {
    /// Its lanes are those of a register tile.
    nest: Nest<'t, 'a, 'p>,
    tiling: &'t Tiling<'t>,
    shape: Shape,
    /// See [`Tiling::summed_products`].
    products: Vec<Option<[Atom; 2]>>,
    /// The extent of the fold.
    depth: Expr<'a>,
    outputs: Vec<Array<'a>>,
}

impl<'a> Nest<'_, 'a, '_> {
    /// Lowers a map in tiles, unless it lacks the shape for that.
    pub(super) fn tiled(&self) -> Option<Vec<Operand<'a>>> {
        let (vars, target) = (&self.cx.program.vars, &self.cpu.target);
        let tiling = Tiling::of(vars, self.op).ok().filter(|_| self.level != Level::Lane)?;
        let suits_lanes = self.lanes.is_some() && tiling.columns + 1 == self.space.len();
        if matches!(tiling.rows, Rows::Single) && !suits_lanes {
            return None;
        }
        let shape = Shape::of(vars, &tiling, target);
        remark::emit(|| {
            let what = format!("this map keeps {} by {} folds in registers", shape.rows, shape.columns);
            Remark::new(self.b.span(), Outcome::Tiled, what)
                .because("invariant_inputs", "neighbouring folds share their inputs")
                .see("the fold", tiling.fold.stmt.span)
        });
        let mut products = tiling.summed_products(vars);
        if !target.has_fma() {
            products.fill(None);
        }
        let tiler = Tiler {
            nest: self.with_lanes(Some(Lanes { register: shape.register, group: shape.columns })),
            tiling: &tiling,
            shape,
            products,
            depth: self.extent(tiling.fold),
            outputs: self.outputs(0),
        };
        match tiling.rows {
            Rows::Single => tiler.one_row(),
            Rows::Axis(axis) => tiler.rows_of_map(axis),
            Rows::Fold(outer) => tiler.rows_of_fold(outer),
        }
        Some(operands(&tiler.outputs))
    }

    /// A check in the body may be what refuses a negative extent.
    fn extent(&self, fold: InnerFold) -> Expr<'a> {
        self.b.bind(self.b.max(self.cx.operand(fold.extent()).scalar(), 0))
    }
}

impl<'a> Tiler<'_, 'a, '_> {
    /// Each lane has a point, and what they share is one scalar for all. So nothing is packed.
    fn one_row(&self) {
        let (nest, cx, fold) = (&self.nest, self.nest.cx, self.tiling.fold);
        nest.share_out(nest.total, |range| {
            nest.for_each_row(range, |outer, _, columns| {
                nest.sweep(columns, &|column| {
                    cx.define(&nest.op.body.params, scalars(&[outer, &[column]].concat()));
                    self.output(fold, || {
                        let total = self.neutral(fold);
                        nest.b.repeat(0, self.depth, 1, |at| {
                            self.set(fold.index(), at);
                            cx.statements(&fold.op.body.stmts);
                            self.absorb_element(&total);
                        });
                        nest.finish(total)
                    });
                });
            });
        });
    }

    /// The rows are an axis of the map. A block of columns stays in the cache while strips of rows
    /// pass over it, so the outputs are written along their rows.
    fn rows_of_map(&self, axis: usize) {
        let (nest, b, fold) = (&self.nest, self.nest.b, self.tiling.fold);
        let grid = Grid::new(self, nest.op.body.params[axis], nest.space[axis], Streamed::Rows);
        let panels = Panels::new(self, &grid);
        // The pieces of a fold are merged afterwards, so then each task has sums of its own.
        let slots = b.select(grid.is_split, grid.tasks, nest.workers());
        let all_sums = nest.buffers(&fold.op.elements, b.mul(slots, grid.sums_len));
        let sums_of = |slot| starting_at(nest, &all_sums, b.mul(slot, grid.sums_len));
        let streaming = self.should_stream();

        grid.for_each_task(self, |task, block| {
            let sums = sums_of(b.select(grid.is_split, task, nest.worker()));
            self.fold_block(&grid, block, &panels, &sums, |rows, sums| {
                b.repeat(rows.start, b.select(grid.is_split, rows.start, rows.end), 1, |row| {
                    self.set(grid.rows.index, row);
                    let origin = b.bind(grid.sum_position(self, block, b.sub(row, rows.start)));
                    self.output_row(block.columns, streaming, &|column| {
                        nest.read(sums, b.add(origin, column))
                    });
                });
            });
            nest.fence(streaming);
        });
        grid.for_each_split_block(self, |first_task, block| {
            b.repeat(block.rows.start, block.rows.end, 1, |row| {
                self.set(grid.rows.index, row);
                let origin = b.bind(grid.sum_position(self, block, b.sub(row, block.rows.start)));
                nest.sweep_narrowly(block.columns, &|column| {
                    self.set(grid.columns.index, column);
                    self.output(fold, || {
                        let total = self.neutral(fold);
                        b.repeat(0, grid.pieces, 1, |piece| {
                            let sums = sums_of(b.add(first_task, piece));
                            nest.absorb(&total, fold.monoids(), &nest.read(&sums, b.add(origin, column)));
                        });
                        nest.finish(total)
                    });
                });
            });
        });
        panels.release(self);
        nest.release(&all_sums);
    }

    /// The rows are the elements of an outer fold. A block of them stays in the cache while panels of
    /// columns pass over it, so each column's state stays in a register for the whole block.
    fn rows_of_fold(&self, outer: InnerFold) {
        let (nest, b, cx) = (&self.nest, self.nest.b, self.nest.cx);
        let height = nest.extent(outer);
        let grid = Grid::new(self, outer.index(), height, Streamed::Columns);
        let panels = Panels::new(self, &grid);
        let all_sums = nest.worker_buffers(&self.tiling.fold.op.elements, grid.sums_len);
        let all_states = nest.worker_buffers(&outer.op.elements, grid.columns.block);

        grid.for_each_task(self, |_, whole| {
            let (sums, states) = (nest.own_part(&all_sums), nest.own_part(&all_states));
            // The fold of the first `count` rows.
            let state = |count, slot| {
                let state = self.neutral(outer);
                b.when(b.lt(0, count), || nest.replace(&state, &nest.read(&states, slot)));
                state
            };
            b.repeat(0, b.div_ceil(height, grid.rows.block), 1, |number| {
                let rows = nest.chunk(height, grid.rows.block, number);
                self.fold_block(&grid, Block { rows, ..whole }, &panels, &sums, |columns, sums| {
                    nest.in_lanes(self.shape.columns, |lane| {
                        self.set(grid.columns.index, grid.columns.clamped(self, columns.start, lane));
                        cx.statements(outer.before);
                        let slot = b.bind(b.add(b.sub(columns.start, whole.columns.start), lane));
                        let state = state(rows.start, slot);
                        self.fold_rows(outer, rows, &state, &|row| {
                            nest.read(sums, b.add(b.mul(row, i64::from(self.shape.columns)), lane))
                        });
                        nest.write(&states, slot, &nest.finish(state));
                    });
                });
            });
            nest.sweep(whole.columns, &|column| {
                self.set(grid.columns.index, column);
                self.output(outer, || nest.finish(state(height, b.sub(column, whole.columns.start))));
            });
        });
        panels.release(self);
        nest.release(&[all_sums, all_states].concat());
    }

    /// Folds some rows into the state of an outer fold. `sums` reads the inner fold of the `n`th of them.
    fn fold_rows(
        &self,
        outer: InnerFold,
        rows: Range<'a>,
        state: &Accumulator<'a>,
        sums: &dyn Fn(Expr<'a>) -> Vec<Operand<'a>>,
    ) {
        let (nest, b, cx, inner) = (&self.nest, self.nest.b, self.nest.cx, self.tiling.fold);
        let for_each_row = |absorb: &dyn Fn()| {
            b.repeat(0, rows.len(b), 1, |row| {
                self.set(outer.index(), b.add(rows.start, row));
                cx.statements(inner.before);
                cx.define(&inner.stmt.results, sums(row));
                absorb();
            });
        };
        let as_written = || {
            for_each_row(&|| {
                cx.statements(inner.after);
                nest.absorb(state, outer.monoids(), &cx.operands(&outer.op.body.results));
            });
        };
        match Ordinals::of(&cx.program.vars, outer.op, inner.after) {
            Some(ordinals) => ordinals.fold(nest, state, rows.end, &for_each_row, as_written),
            None => as_written(),
        }
    }

    /// Gives the index of a level its value.
    fn set(&self, index: VarId, value: Expr<'a>) {
        self.nest.cx.define(&[index], [self.nest.b.bind(value).into()]);
    }

    /// A new accumulator for a fold, whose neutral element is in scope.
    fn neutral(&self, fold: InnerFold) -> Accumulator<'a> {
        self.nest.accumulator(&self.nest.neutral(fold.monoids()))
    }

    /// Folds in the results of the innermost fold's body, which are in scope.
    fn absorb_element(&self, total: &Accumulator<'a>) {
        let (nest, b, fold) = (&self.nest, self.nest.b, self.tiling.fold);
        let before = nest.current(total);
        let mut after = nest.combine(fold.monoids(), &before, &nest.cx.operands(&fold.op.body.results));
        for ((after, before), factors) in after.iter_mut().zip(before).zip(&self.products) {
            let Some(factors) = factors else { continue };
            let operands = [nest.cx.scalars(factors), vec![before.scalar()]].concat();
            *after = b.bind(b.op(ScalarOp::MulAdd, &operands)).into();
        }
        nest.replace(total, &after);
    }

    /// Whether to write the outputs past the cache.
    fn should_stream(&self) -> Expr<'a> {
        let (nest, b) = (&self.nest, self.nest.b);
        if self.tiling.columns + 1 < nest.space.len() {
            return Scalar::from(false).into();
        }
        let row_bytes = |output: &Array| b.mul(nest.space[self.tiling.columns], output.prim().bytes() as i64);
        let rows_suit = b.all(self.outputs.iter().map(|output| nest.streams_well(row_bytes(output))));
        b.bind(b.and(nest.should_stream(&self.outputs, nest.total), rows_suit))
    }

    /// Writes some columns of the row that is in scope. `folded` gives the fold at a column.
    fn output_row(&self, columns: Range<'a>, streaming: Expr<'a>, folded: Elements<'_, 'a>) {
        let (nest, fold) = (&self.nest, self.tiling.fold);
        let (outer, [index, inner @ ..]) = nest.op.body.params.split_at(self.tiling.columns) else {
            unreachable!("the columns are an axis")
        };
        if !inner.is_empty() {
            return nest.sweep(columns, &|column| {
                self.set(*index, column);
                self.output(fold, || folded(column));
            });
        }
        let outer = self.indices(outer);
        let rows: Vec<_> = self.outputs.iter().map(|output| output.row(nest.b, &outer)).collect();
        nest.sweep_into(columns, &rows, streaming, &|column, _| {
            self.set(*index, column);
            self.results(fold, || folded(column))
        });
    }

    /// Writes the [results](Self::results) of the point that is in scope.
    fn output(&self, fold: InnerFold, folded: impl FnOnce() -> Vec<Operand<'a>>) {
        let (results, point) = (self.results(fold, folded), self.indices(&self.nest.op.body.params));
        for (&output, result) in self.outputs.iter().zip(results) {
            self.nest.cx.write(output, &point, result);
        }
    }

    /// Emits the map's body at the point that is in scope, with `folded` in place of the fold.
    fn results(&self, fold: InnerFold, folded: impl FnOnce() -> Vec<Operand<'a>>) -> Vec<Operand<'a>> {
        let cx = self.nest.cx;
        cx.statements(fold.before);
        cx.define(&fold.stmt.results, folded());
        cx.statements(fold.after);
        cx.operands(&self.nest.op.body.results)
    }

    fn indices(&self, params: &[VarId]) -> Vec<Expr<'a>> {
        self.nest.cx.operands(params).iter().map(|index| index.scalar()).collect()
    }
}

fn starting_at<'a>(nest: &Nest<'_, 'a, '_>, arrays: &[Array<'a>], index: Expr<'a>) -> Vec<Array<'a>> {
    arrays.iter().map(|array| array.starting_at(nest.b, index)).collect()
}

/// The part of `range` from `first` on, of at most `len` indices.
fn part<'a>(nest: &Nest<'_, 'a, '_>, range: Range<'a>, first: Expr<'a>, len: i64) -> Range<'a> {
    Range::new(nest.b, first, nest.b.add(first, nest.b.min(nest.b.sub(range.end, first), len)))
}
