//! Prefetching what the next panel is packed from. Packing is too short a burst of reads for the
//! hardware to get ahead of it.

use kenaz_imp::{Expr, Instr};
use kenaz_ir::{Atom, Op, VarId};

use super::Tiler;
use super::grid::{Grid, Side};
use crate::lower::nest::Range;
use crate::lower::sweep::LINE_BYTES;

/// A longer slice computes for long enough to hide its later reads.
const MOST_STATEMENTS: usize = 32;
/// The fewest elements that repay working out where a share lies.
const LEAST_SHARE: i64 = 256;

impl<'a> Tiler<'_, 'a, '_> {
    /// Starts to fetch what a side's slice reads at some of its indices and some elements of the fold,
    /// which may be out of range. It leaves out reads whose place has to be computed.
    pub(super) fn fetch(&self, grid: &Grid, side: &Side, indices: Range<'a>, depths: Range<'a>) {
        let (b, cx, element) = (self.nest.b, self.nest.cx, self.tiling.fold.index());
        let other = if side.index == grid.rows.index { grid.columns.index } else { grid.rows.index };
        let stmts = || side.slice.setup.iter().chain(&side.slice.step);
        let is_known = |var: VarId| var != other && stmts().all(|stmt| !stmt.results.contains(&var));
        for stmt in side.slice.step.iter().take(MOST_STATEMENTS) {
            let Op::Index { array, indices: place } = &stmt.op else { continue };
            let is_direct = is_known(*array) && place.iter().filter_map(|at| at.as_var()).all(is_known);
            let moves = [side.index, element].iter().all(|&index| place.contains(&index.into()));
            if !is_direct || !moves || cx.program.vars[*array].rank() != place.len() {
                continue;
            }
            let ((outer, runs), (inner, run)) = match place[place.len() - 1] {
                Atom::Var(last) if last == element => ((side.index, indices), (element, depths)),
                Atom::Var(last) if last == side.index => ((element, depths), (side.index, indices)),
                _ => continue,
            };
            let array = cx.operand(*array).array();
            b.repeat(runs.start, runs.end, 1, |at| {
                self.set(outer, at);
                b.repeat(run.start, run.end, LINE_BYTES / array.prim().bytes() as i64, |at| {
                    self.set(inner, at);
                    b.emit(Instr::Prefetch(array.memory, array.position(b, &cx.scalars(place))));
                });
            });
        }
    }

    /// Prepares to fetch a streamed panel in up to `count` shares, one with each tile of the panel before it.
    /// The result emits a share, given that panel's first index and the share's number.
    pub(super) fn fetcher(
        &self,
        grid: &Grid,
        side: &Side,
        depths: Range<'a>,
        count: Expr<'a>,
    ) -> impl Fn(Expr<'a>, Expr<'a>) {
        let b = self.nest.b;
        let (tile, depth) = (side.tile.into(), b.bind(b.max(depths.len(b), 1)));
        let (runs, run) = if side.reads_along_fold { (tile, depth) } else { (depth, tile) };
        let len = b.bind(b.max(b.div_ceil(runs, count), b.div(LEAST_SHARE, run)));
        move |first, number| {
            let share = |whole: Range<'a>| {
                let start = b.bind(b.min(b.add(whole.start, b.mul(number, len)), whole.end));
                Range::new(b, start, b.min(b.add(start, len), whole.end))
            };
            let panel = |ahead: i64| {
                Range::new(b, b.add(first, ahead * side.tile), b.add(first, (ahead + 1) * side.tile))
            };
            b.when(b.lt(b.mul(number, len), runs), || match side.reads_along_fold {
                true => self.fetch(grid, side, share(panel(1)), depths),
                // The next panel may well start in a line that this one has read.
                false => self.fetch(grid, side, panel(2), share(depths)),
            });
        }
    }
}
