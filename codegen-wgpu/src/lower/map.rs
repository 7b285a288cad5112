//! `SegMap`.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand, operands};
use kenaz_ir::{SegOp, Stmt};

use super::nest::Nest;
use super::shapes::{self, Transposition};
use super::sizes::MANY_SEGMENTS;
use super::worker::Crew;

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn map(&self) -> Vec<Operand<'a>> {
        let (b, vars, outputs) = (self.b, &self.cx.program.vars, self.outputs(0));
        let flat = self.flattened(&outputs, self.space.len());
        let plainly = || self.for_each("map", self.total, |position| _ = self.store_element(&flat, position));
        if !self.gpu.on_host() {
            plainly();
        } else if let Some(transposition) = shapes::transposition(self.op) {
            self.transpose(&transposition, &outputs, plainly);
        } else if shapes::rows(vars, self.op).is_some() {
            self.map_rows(&outputs);
        } else if let Some(fold) = shapes::row_fold(vars, self.op)
            && self.crew(&fold.inner.elements) == Crew::Team
        {
            if fold.reads_along {
                self.fold_rows(&fold, &flat);
            } else {
                b.branch(MANY_SEGMENTS.reached_by(b, self.total), plainly, || self.fold_rows(&fold, &flat));
            }
        } else {
            plainly();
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

    /// Nested maps, with a thread for each point of the innermost. Each thread repeats the light
    /// work of the outer bodies. An outer point with empty rows gets one thread, for its checks.
    fn map_rows(&self, outputs: &[Array<'a>]) {
        let (b, vars) = (self.b, &self.cx.program.vars);
        let (mut levels, mut axes) = (Vec::new(), 0);
        let mut next = Some(self.op);
        while let Some(op) = next {
            let rows = shapes::rows(vars, op);
            next = rows.as_ref().map(|rows| rows.inner);
            let extents = &outputs[0].shape[axes..][..op.space.len()];
            levels.push(Level { op, others: rows.map(|rows| rows.others), extents, below: 1.into() });
            axes += op.space.len();
        }
        let mut threads = Expr::from(1);
        for level in levels.iter_mut().rev() {
            level.below = threads;
            threads = b.bind(b.mul(b.product(level.extents), b.max(threads, 1)));
        }
        let flat = self.flattened(outputs, axes);
        self.for_each("map", threads, |thread| self.descend(&levels, thread, &flat, thread));
    }

    /// `position` is among the threads of the first of `levels`.
    fn descend(&self, levels: &[Level<'_, 'a>], position: Expr<'a>, outputs: &[Array<'a>], thread: Expr<'a>) {
        let (b, cx, Level { op, others, extents, below }) = (self.b, self.cx, &levels[0]);
        let Some(others) = others else {
            let values = cx.apply_into(&op.body, &self.point(position, extents), self.rows(outputs, thread));
            return self.write(outputs, thread, &values);
        };
        let span = b.bind(b.max(*below, 1));
        cx.define(&op.body.params, self.point(b.bind(b.div(position, span)), extents));
        cx.statements(others.iter().copied());
        b.when(b.lt(0, *below), || {
            self.descend(&levels[1..], b.bind(b.rem(position, span)), outputs, thread)
        });
    }
}

/// One of several nested maps.
struct Level<'l, 'a> {
    op: &'l SegOp,
    /// The statements beside the next map, unless this is the innermost.
    others: Option<Vec<&'l Stmt>>,
    /// Its space, as the host knows it from the outputs. The outer bodies check that it is so.
    extents: &'a [Expr<'a>],
    /// The threads of the next map.
    below: Expr<'a>,
}
