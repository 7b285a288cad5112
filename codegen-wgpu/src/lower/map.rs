//! `SegMap`: picks the kernels that its schedule asks for.

use std::ptr;

use kenaz_imp::lower::{Array, Operand, operands};
use kenaz_ir::{Schedule, SegKind, SegOp};

use super::layout::last_index;
use super::nest::Nest;
use super::points::Points;
use super::shapes::{self, Transposition};

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn map(&self) -> Vec<Operand<'a>> {
        let outputs = self.outputs(0);
        if !self.gpu.on_host() {
            Points::of_one_map(self, &outputs).in_threads();
            return operands(&outputs);
        }
        let points = Points::of(self, &outputs);
        let by_threads = || self.coalescing(&[last_index(points.map)], || points.in_threads());
        let flat = || points.flat().unwrap_or_else(by_threads);
        match (shapes::transposition(self.op), schedule(points.map)) {
            (Some(transposition), _) => self.transpose(&transposition, &outputs, || points.in_threads()),
            (_, Schedule::Group) => points.in_teams().unwrap_or_else(by_threads),
            (_, Schedule::Flat) => flat(),
            (_, Schedule::Tiled) => points.in_tiles(flat),
            _ if ptr::eq(points.map, self.op) => self.with_halos(&outputs, by_threads),
            _ => by_threads(),
        }
        operands(&outputs)
    }

    /// `otherwise` serves a map that covers only a corner of its sources.
    fn transpose(&self, transposition: &Transposition, outputs: &[Array<'a>], otherwise: impl FnOnce()) {
        let (b, Transposition { sources, axes, batch }) = (self.b, transposition);
        let sources: Vec<_> = sources.iter().map(|&source| self.cx.operand(source).array()).collect();
        let extents = sources.iter().flat_map(|source| source.shape.iter().zip(axes).skip(1));
        let differing = extents.filter(|&(&extent, &axis)| extent != self.space[axis]);
        let is_whole = b.all(differing.map(|(&extent, &axis)| b.eq(extent, self.space[axis])));
        let split = axes[*batch];
        let shape = [&self.space[..*batch], &self.space[split..], &self.space[*batch..split]]
            .map(|run| b.product(run));
        let transposes =
            || outputs.iter().zip(&sources).for_each(|(to, from)| b.transpose(to.memory, from.memory, shape));
        b.branch(is_whole, transposes, otherwise);
    }
}

pub(super) fn schedule(map: &SegOp) -> Schedule {
    let SegKind::Map(schedule) = map.kind else { panic!("only a map has a schedule") };
    schedule
}
