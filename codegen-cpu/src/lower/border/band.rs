//! Several rows of a stencil at once.
//!
//! Away from the ends of the other axes, every step between rows is a sum. The copies of the body in a
//! *band* of neighbouring rows then read the same addresses and repeat each other's partial sums, and all
//! stores come last. So the C compiler keeps one of each: four rows of a 3×3 box take 18 loads, not 36.

use kenaz_imp::Expr;
use kenaz_imp::lower::Array;
use kenaz_ir::{Access, Coordinate, Footprint, SegOp, Stmt, Vars};

use super::interior::Stencil;
use crate::lower::nest::{Nest, Range};
use crate::lower::plan::Lanes;
use crate::lower::sweep::{Aside, LINE_BYTES};

/// The rows of the tallest band.
const BAND_ROWS: usize = 4;
/// The most statements in all the copies of a body. More are slow to compile, and spill.
const BAND_STATEMENTS: usize = 480;

/// Gives the index of a row, and the outputs for it.
pub(in crate::lower) type Rows<'f, 'a> = &'f dyn Fn(Expr<'a>) -> (Expr<'a>, Vec<Array<'a>>);

/// Runs with each whole group of lanes. It gets a row, and the group's first column and length.
pub(in crate::lower) type RowAside<'f, 'a> = &'f dyn Fn(Expr<'a>, Expr<'a>, i64);

/// Whether a map is a stencil whose neighbouring rows read some of the same rows.
pub(in crate::lower) fn shares_rows(vars: &Vars, op: &SegOp) -> bool {
    let footprint = Footprint::of(vars, op);
    op.space.len() > 1
        && footprint.is_stencil()
        && footprint.reads.iter().any(|read| steps_along(0, &read.indices[0]))
}

/// Whether neighbouring rows also share reads beside their own column. Those straddle cache lines, so they are
/// the ones that are most worth saving.
pub(in crate::lower) fn shares_corners(vars: &Vars, op: &SegOp) -> bool {
    let is_corner =
        |read: &Access| (0..2).all(|axis| read.indices.iter().any(|index| steps_along(axis, index)));
    Footprint::of(vars, op).reads.iter().any(is_corner)
}

fn steps_along(axis: usize, index: &Coordinate) -> bool {
    let Coordinate::Follows(path) = index else { return false };
    path.axis == axis && path.interior_reach().is_some_and(|reach| reach != (0..=0))
}

/// How many rows of a map to run at once.
pub(in crate::lower) fn band_rows(vars: &Vars, op: &SegOp) -> i64 {
    if op.space.len() != 2 || !op.body.stmts.iter().all(Stmt::is_light) || !shares_rows(vars, op) {
        return 1;
    }
    let mut size = 0;
    op.body.for_each_stmt(&mut |_| size += 1);
    // Each result of each row waits in a register for the stores.
    let by_registers = 2 * BAND_ROWS / op.elements.len().max(2);
    1 << by_registers.min(BAND_STATEMENTS / size).max(1).ilog2()
}

impl<'a> Nest<'_, 'a, '_> {
    /// Like [`sweep_row`](Self::sweep_row) for each of `rows`, in a map over two axes. Unless the axis ends
    /// between them, neighbouring rows have neighbouring indices. No band is taller than `batch`.
    pub(in crate::lower) fn sweep_rows(
        &self,
        rows: Range<'a>,
        batch: i64,
        at: Rows<'_, 'a>,
        columns: Range<'a>,
        streaming: Expr<'a>,
        aside: RowAside<'_, 'a>,
    ) {
        let (b, vars) = (self.b, &self.cx.program.vars);
        let singly = |nest: &Self, rows: Range<'a>| {
            self.cx.repeat(rows.start, rows.end, |row| {
                let (index, outputs) = at(row);
                nest.sweep_row(&[index], columns, &outputs, streaming, &|column| {
                    aside(row, column, nest.group())
                });
            });
        };
        let height = band_rows(vars, self.op).min(batch);
        let stencil = (height > 1).then(|| Stencil::for_bands(vars, self.op)).flatten();
        let Some((stencil, lanes)) = stencil.zip(self.lanes) else { return singly(self, rows) };

        // A line that goes past the cache is best written in one go.
        let line =
            self.op.elements.iter().map(|element| LINE_BYTES as u16 / element.prim.bytes() as u16).min();
        let group = (lanes.group / height as u16).max(line.unwrap_or(1).min(lanes.group)).max(lanes.register);
        let [banded, narrow] =
            [group, lanes.register].map(|group| self.with_lanes(Some(Lanes { group, ..lanes })));
        b.repeat(rows.start, rows.end, height, |first| {
            let (top, end) = (at(first).0, b.bind(b.add(first, height)));
            let indices: Vec<_> = (0..height).map(|row| b.bind(b.add(top, row))).collect();
            let bottom = indices[indices.len() - 1];
            let is_whole = b.and(b.le(end, rows.end), b.lt(bottom, self.space[0]));
            let is_clear = b.and(stencil.is_clear_at(self.cx, top), stencil.is_clear_at(self.cx, bottom));
            let band = || {
                let outputs: Vec<_> = (0..height).flat_map(|row| at(b.bind(b.add(first, row))).1).collect();
                let aside =
                    |column| (0..height).for_each(|row| aside(b.add(first, row), column, group.into()));
                banded.sweep_band(&stencil, &indices, columns, &outputs, streaming, &aside);
            };
            b.branch(b.and(is_whole, is_clear), band, || {
                singly(&narrow, Range::new(b, first, b.min(end, rows.end)))
            });
        });
    }

    fn sweep_band(
        &self,
        stencil: &Stencil,
        rows: &[Expr<'a>],
        columns: Range<'a>,
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        aside: Aside<'_, 'a>,
    ) {
        let lanes = self.lanes.expect("a band runs in lanes");
        let values =
            |column, _| rows.iter().flat_map(|&row| self.element(&[row, column])).collect::<Vec<_>>();
        let cell = |column| self.write(outputs, column, &values(column, Vec::new()));
        stencil.for_each_row(self.cx, &rows[..1], columns, lanes.register.into(), |row| {
            row.in_clear_row(|| {
                self.between_borders(row, &|border| self.cell_by_cell(border, &cell), || {
                    self.sweep_interior(row, lanes, outputs, streaming, aside, &values);
                });
            });
        });
    }
}
