//! The rows of a stencil, as an interior between two borders.
//!
//! In the interior each step along the row is a sum, so its reads are whole vectors. The borders take
//! one cell at a time: they are as wide as the footprint, which is seldom as much as a vector, and a
//! scalar read costs far less than a gather. Both run the same body, so they give the same bits.
//!
//! ```text
//!  border   single registers    groups of registers, aligned    single registers   border
//!  |x x|    [-------[-------]   [===============][==========]   [-----[-------]    |x x|
//! ```
//!
//! A map's single registers overlap in place of a mask. Steps along the other axes are taken once for
//! each row. A row in which some other boundary matters runs in single registers throughout.

mod band;
mod interior;
mod merge;

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand};
use kenaz_ir::Monoid;

pub(super) use self::band::{band_rows, shares_corners, shares_rows};
use self::interior::{Row, Stencil};
pub(super) use self::merge::can_merge;
use super::fold::Elements;
use super::nest::{Nest, Range, scalars};
use super::plan::Lanes;
use super::sweep::{Aside, LINE_BYTES, Values};

impl<'a> Nest<'_, 'a, '_> {
    /// Runs the body of a map over a range of flat positions within its last axes, at the indices `outer`
    /// of the others. The other arguments are those of [`sweep_row`](Self::sweep_row), for flat positions.
    pub(super) fn sweep_block(
        &self,
        outer: &[Expr<'a>],
        range: Range<'a>,
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        aside: Aside<'_, 'a>,
    ) {
        let (b, axes) = (self.b, &self.space[outer.len()..]);
        let merged =
            self.lanes.filter(|_| axes.len() > 1 && merge::can_merge(&self.cx.program.vars, self.op));
        let (middle, last) = axes.split_at(axes.len() - 1 - usize::from(merged.is_some()));
        let space = [middle, &[b.bind(b.product(last))]].concat();
        let streaming = match (&space[..], outputs.first()) {
            (&[_, .., line], Some(output)) => {
                b.bind(b.and(streaming, self.streams_well(b.mul(line, output.prim().bytes() as i64))))
            }
            _ => streaming,
        };
        self.for_each_row_of(&space, range, |middle, origin, range| {
            let outer = &[outer, middle].concat();
            let rows: Vec<_> = outputs.iter().map(|output| output.starting_at(b, origin)).collect();
            let aside = |first| aside(b.add(origin, first));
            match merged {
                Some(lanes) => self.sweep_merged(outer, range, lanes, &rows, streaming, &aside),
                None => self.sweep_row(outer, range, &rows, streaming, &aside),
            }
        });
    }

    /// Runs the body of a map at `outer` and each of `columns`, and writes its results to `outputs`, which
    /// are indexed by the column and which the body does not read. `streaming` says whether to write past
    /// the cache. `aside` runs with each whole group of a stencil's lanes.
    pub(super) fn sweep_row(
        &self,
        outer: &[Expr<'a>],
        columns: Range<'a>,
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        aside: Aside<'_, 'a>,
    ) {
        let values = |column, places| {
            self.cx.apply_into(&self.op.body, &scalars(&[outer, &[column]].concat()), places)
        };
        let Some(stencil) = Stencil::of(&self.cx.program.vars, self.op) else {
            return self.sweep_fetching(columns, outputs, streaming, &values);
        };
        let shortest = self.lanes.map_or(1, |lanes| lanes.register.into());
        stencil.for_each_row(self.cx, outer, columns, shortest, |row| {
            let values = |column, places| values(row.enter(column), places);
            let cell = |column| self.write(outputs, column, &values(column, self.rows(outputs, column)));
            self.between_borders(row, &|border| self.cell_by_cell(border, &cell), || match self.lanes {
                Some(lanes) => self.sweep_interior(row, lanes, outputs, streaming, aside, &values),
                None => self.cx.repeat(row.interior.start, row.interior.end, cell),
            });
        });
    }

    /// [`sweep_row`](Self::sweep_row) for the last two axes. See Note [Merged axes].
    fn sweep_merged(
        &self,
        outer: &[Expr<'a>],
        range: Range<'a>,
        lanes: Lanes,
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        aside: Aside<'_, 'a>,
    ) {
        let values = |position, _| self.element(&[outer, &[0.into(), position]].concat());
        let Some(stencil) = Stencil::merged(&self.cx.program.vars, self.op) else {
            return self.sweep_fetching(range, outputs, streaming, &values);
        };
        let border = |border| {
            self.for_each_row_of(&self.space[outer.len()..], border, |column, origin, channels| {
                self.sweep_narrowly(channels, &|channel| {
                    let values = self.element(&[outer, column, &[channel]].concat());
                    self.write(outputs, self.b.add(origin, channel), &values);
                });
            });
        };
        stencil.for_each_row(self.cx, outer, range, lanes.register.into(), |row| {
            self.between_borders(row, &border, || {
                self.sweep_interior(row, lanes, outputs, streaming, aside, &values)
            });
        });
    }

    /// [`fold`](Self::fold), where `element` runs the operation's body at the index that it gets.
    pub(super) fn fold_body(
        &self,
        monoids: &[Monoid],
        range: Range<'a>,
        element: Elements<'_, 'a>,
    ) -> Vec<Operand<'a>> {
        let Some(stencil) = Stencil::of(&self.cx.program.vars, self.op) else {
            return self
                .fold_ordinals_along(range, element)
                .unwrap_or_else(|| self.fold(monoids, range, element));
        };
        let total = self.accumulator(&self.neutral(monoids));
        stencil.for_each_row(self.cx, &[], range, 1, |row| {
            let element = |index| element(row.enter(index));
            let cell = |index| self.absorb(&total, monoids, &element(index));
            self.between_borders(row, &|border| self.cell_by_cell(border, &cell), || {
                self.absorb(&total, monoids, &self.fold(monoids, row.interior, &element));
            });
        });
        self.finish(total)
    }

    /// Emits the border before the interior, then the interior, then the border after it.
    fn between_borders(&self, row: &Row<'_, 'a, '_>, border: &dyn Fn(Range<'a>), interior: impl FnOnce()) {
        let (b, whole, Range { start, end }) = (self.b, row.whole, row.interior);
        self.both([Range { end: start, ..whole }, Range { start: end, ..whole }], |is_first, range| {
            border(range);
            b.when(b.and(is_first, b.lt(start, end)), || row.in_interior(interior));
        });
    }

    /// What is nested in a cell runs as it does in a lane of the interior, so that it rounds alike.
    fn cell_by_cell(&self, range: Range<'a>, cell: &dyn Fn(Expr<'a>)) {
        let cells = || self.cx.repeat(range.start, range.end, cell);
        if self.lanes.is_some() { self.in_lanes(1, |_| cells()) } else { cells() }
    }

    /// The interior is at least one register long.
    fn sweep_interior(
        &self,
        row: &Row<'_, 'a, '_>,
        lanes: Lanes,
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        aside: Aside<'_, 'a>,
        values: Values<'_, 'a>,
    ) {
        let (b, Range { start, end }) = (self.b, row.interior);
        let (register, group) = (i64::from(lanes.register), i64::from(lanes.group));
        // A register that overlapped a line which goes past the cache would fetch it back.
        let overlaps = |len| b.all([streaming, b.lt(0, len), b.lt(len, register)]);
        let head = outputs.first().map_or(0.into(), |&output| {
            let bytes = output.prim().bytes() as i64;
            let gap = b.bind(self.gap_to_line(output, start));
            let gap = b.select(overlaps(gap), b.add(gap, LINE_BYTES / bytes), gap);
            b.select(streaming, gap, b.and(gap, register - 1))
        });
        let first = b.bind(b.select(row.is_clear, b.add(start, b.min(head, b.sub(end, start))), end));
        let (groups, tail) = self.split(Range { start: first, end }, lanes.group);
        let last = b.select(overlaps(tail.len(b)), b.max(b.sub(groups.end, group), first), groups.end);
        let groups = Range::new(b, first, last);

        self.both([Range { start, end: first }, Range { start: groups.end, end }], |is_head, part| {
            self.in_lanes(lanes.register, |lane| {
                b.repeat(part.start, part.end, register, |from| {
                    let from = b.bind(b.max(b.min(from, b.sub(part.end, register)), start));
                    let column = b.bind(b.add(from, lane));
                    self.write(outputs, column, &values(column, Vec::new()));
                });
            });
            b.when(is_head, || {
                row.in_clear_row(|| {
                    self.store_groups(groups, lanes.group, outputs, streaming, aside, values)
                });
            });
        });
    }
}
