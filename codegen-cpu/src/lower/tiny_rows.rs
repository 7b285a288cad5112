//! A map whose last axes are a few elements that are known when compiling, such as the channels of a pixel.
//!
//! The lanes run along the axis before those, and each lane computes a whole tiny row. Every copy of the
//! body then has constant indices, so a choice by index costs nothing, and the copies share their common work.

use kenaz_imp::Expr;
use kenaz_imp::lower::Array;

use super::border::can_merge;
use super::nest::Nest;
use super::own_reads::own_reads;
use super::plan::{self, Lanes};

/// The most elements of a tiny row.
const MOST_ELEMENTS: i64 = 16;
/// The most work in all the copies of a body. More is slow to compile.
const MOST_UNROLLED: i64 = 1000;

impl<'a> Nest<'_, 'a, '_> {
    /// The extents of the last axes, if they are tiny and the map has no better way to fill its vectors.
    pub(super) fn tiny_row(&self, lanes: Lanes) -> Option<Vec<i64>> {
        let vars = &self.cx.program.vars;
        let most = MOST_ELEMENTS.min(MOST_UNROLLED / plan::size(vars, self.op).max(1));
        let (mut row, mut elements) = (Vec::new(), 1);
        for extent in self.op.space[1..].iter().rev() {
            let Some(extent) =
                extent.as_int().filter(|&extent| extent > 0 && extent <= (most / elements).into())
            else {
                break;
            };
            elements *= extent as i64;
            row.insert(0, extent as i64);
        }
        let is_flat =
            can_merge(vars, self.op) || (self.space.len() == 2 && !own_reads(vars, self.op).is_empty());
        (*row.last()? < i64::from(lanes.register) && !is_flat).then_some(row)
    }

    /// Fills `outputs`, whose axes are made one.
    pub(super) fn map_tiny_rows(&self, outputs: &[Array<'a>], lanes: Lanes, row: &[i64]) {
        let (b, elements) = (self.b, row.iter().product::<i64>());
        let (outer, within) = self.space.split_at(self.space.len() - row.len());
        // The copies of the body overlap as several registers would.
        let nest = self.with_lanes(Some(Lanes { group: lanes.register, ..lanes }));
        let len = b.bind(b.div(self.chunk_len(elements * nest.group()), elements));
        self.for_each_chunk(b.bind(b.product(outer)), len, |_, range| {
            self.for_each_row_of(outer, range, |before, origin, columns| {
                nest.sweep(columns, &|column| {
                    let at = |k: i64| [before, &[column], &self.unflatten(Expr::from(k), within)].concat();
                    let values: Vec<_> = (0..elements).map(|k| self.element(&at(k))).collect();
                    let first = b.bind(b.mul(b.add(origin, column), elements));
                    (0..)
                        .zip(&values)
                        .for_each(|(k, values): (i64, _)| self.write(outputs, b.add(first, k), values));
                });
            });
        });
    }
}
