//! An index space cut into tiles, with a group for each.

use kenaz_imp::{Builder, Expr};

use super::cost;
use super::kernel::Group;
use super::nest::Nest;

pub(super) struct Grid<'g, 'a> {
    b: &'g Builder<'a>,
    /// The extent of a tile along each axis.
    tile: &'g [i64],
    /// The number of tiles along each.
    counts: Vec<Expr<'a>>,
    total: Expr<'a>,
}

impl<'g, 'a> Grid<'g, 'a> {
    pub(super) fn new(b: &'g Builder<'a>, space: &[Expr<'a>], tile: &'g [i64]) -> Self {
        let counts: Vec<_> =
            space.iter().zip(tile).map(|(&extent, &own)| b.bind(b.div_ceil(extent, own))).collect();
        Self { b, tile, total: b.bind(b.product(&counts)), counts }
    }

    /// Whether there are enough tiles, and the space's `points` fill them well enough.
    pub(super) fn pays(&self, points: Expr<'a>) -> Expr<'a> {
        cost::tiles_pay(self.b, points, self.total, self.tile.iter().product())
    }

    /// Launches a kernel whose body `fill` builds from a group and the first point of its tile.
    pub(super) fn for_each_tile(
        &self,
        nest: &Nest<'_, 'a, '_>,
        label: &str,
        fill: impl FnOnce(&Group<'_, 'a>, &[Expr<'a>]),
    ) {
        nest.gpu.for_each_group(
            nest.cx,
            label,
            |_| self.total,
            |group, number| {
                let place = nest.unflatten(number, &self.counts).into_iter().zip(self.tile);
                fill(
                    group,
                    &place.map(|(index, &extent)| self.b.bind(self.b.mul(index, extent))).collect::<Vec<_>>(),
                );
            },
        );
    }
}
