//! Maps inside flat maps, as one index space.
//!
//! Whoever works on a point repeats the light statements of the outer maps. A small kernel of its own
//! serves an outer map that gives scalars, and runs the checks of one whose rows are empty.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand, scalars};
use kenaz_ir::{Atom, PerfectNest, Schedule, SegKind, SegOp, Stmt, VarId};

use super::map::schedule;
use super::nest::Nest;

/// The points of a map, within those of any flat maps around it.
pub(super) struct Points<'m, 'n, 'a, 'p> {
    /// The outermost map.
    pub(super) nest: &'m Nest<'n, 'a, 'p>,
    outer: Vec<Level<'n>>,
    /// The innermost map.
    pub(super) map: &'n SegOp,
    /// The extents of all the maps, as the host knows them from the outputs. The outer bodies check
    /// that they are so.
    pub(super) space: &'a [Expr<'a>],
    pub(super) total: Expr<'a>,
    /// An array for each result of the innermost body, with one dimension for all the points.
    pub(super) outputs: Vec<Array<'a>>,
}

/// A map around another.
struct Level<'n> {
    indices: &'n [VarId],
    /// Its other statements.
    light: Vec<&'n Stmt>,
}

impl<'m, 'n, 'a, 'p> Points<'m, 'n, 'a, 'p> {
    /// The points of a map on its own.
    pub(super) fn of_one_map(nest: &'m Nest<'n, 'a, 'p>, outputs: &[Array<'a>]) -> Self {
        let outputs = nest.flattened(outputs, nest.space.len());
        Self { nest, outer: Vec::new(), map: nest.op, space: nest.space, total: nest.total, outputs }
    }

    /// Host code: descends through flat maps, and launches the kernels of those that need their own.
    pub(super) fn of(nest: &'m Nest<'n, 'a, 'p>, outputs: &[Array<'a>]) -> Self {
        let (b, mut points, mut outputs) = (nest.b, Self::of_one_map(nest, outputs), outputs.to_vec());
        while let Some((inner, rows)) = points.inner_map() {
            let light: Vec<_> = inner.before.iter().chain(inner.after).collect();
            let results = points.map.body.results.iter().copied().zip(points.outputs.iter().copied());
            let own: Vec<_> = results.filter(|(_, output)| output.shape.len() == 1).collect();
            let can_fail = light.iter().any(|stmt| stmt.op.contains_check());
            let indices = &points.map.body.params;
            points.outer.push(Level { indices, light });

            outputs = rows.into_iter().map(|row| outputs[row]).collect();
            let space = &outputs[0].shape[..points.space.len() + inner.inner.space.len()];
            let total = b.bind(b.product(space));
            if !own.is_empty() {
                points.run_outer_maps(points.total, &own);
            } else if can_fail {
                points.run_outer_maps(b.select(b.eq(total, 0), points.total, 0), &[]);
            }
            let outputs = nest.flattened(&outputs, space.len());
            points = Self { map: inner.inner, space, total, outputs, ..points };
        }
        points
    }

    /// The map that the innermost so far is flat with, and the output of each of its results.
    fn inner_map(&self) -> Option<(PerfectNest<'n>, Vec<usize>)> {
        if schedule(self.map) != Schedule::Flat {
            return None;
        }
        let inner = PerfectNest::of(&self.nest.cx.program.vars, self.map)?;
        let rows: Vec<_> = inner.rows.iter().copied().collect::<Option<_>>()?;
        (matches!(inner.inner.kind, SegKind::Map(_)) && !rows.is_empty()).then_some((inner, rows))
    }

    fn run_outer_maps(&self, count: Expr<'a>, results: &[(Atom, Array<'a>)]) {
        let cx = self.nest.cx;
        self.nest.for_each("outer_map", count, |position| {
            self.enter_outer(&self.nest.point(position, self.space));
            results.iter().for_each(|&(result, output)| cx.write(output, &[position], cx.operand(result)));
        });
    }

    /// Gives each point to a thread, or inside a kernel to an iteration.
    pub(super) fn in_threads(&self) {
        self.nest.for_each("map", self.total, |position| {
            self.store(position, &self.nest.point(position, self.space));
        });
    }

    /// Runs the innermost body at a point, which has this flat position, and writes its results.
    pub(super) fn store(&self, position: Expr<'a>, point: &[Operand<'a>]) {
        let nest = self.nest;
        let values =
            nest.cx.apply_into(&self.map.body, self.enter_outer(point), nest.rows(&self.outputs, position));
        nest.write(&self.outputs, position, &values);
    }

    /// Defines all that is in scope at the start of the innermost body, at a flat position.
    pub(super) fn enter(&self, position: Expr<'a>) {
        let point = self.nest.point(position, self.space);
        self.nest.cx.define(&self.map.body.params, self.enter_outer(&point).iter().copied());
    }

    /// The same at an index for each axis.
    pub(super) fn enter_at(&self, indices: &[Expr<'a>]) {
        self.nest.cx.define(&self.map.body.params, self.enter_outer(&scalars(indices)).iter().copied());
    }

    /// The flat position of an index for each axis.
    pub(super) fn position(&self, indices: &[Expr<'a>]) -> Expr<'a> {
        let (b, axes) = (self.nest.b, self.space.iter().zip(indices));
        b.bind(axes.fold(0.into(), |outer: Expr, (&extent, &index)| b.add(b.mul(outer, extent), index)))
    }

    /// Runs the outer maps' statements, and gives the indices that are left.
    fn enter_outer<'i>(&self, mut point: &'i [Operand<'a>]) -> &'i [Operand<'a>] {
        for Level { indices, light } in &self.outer {
            self.nest.cx.define(indices, point.iter().copied());
            self.nest.cx.statements(light.iter().copied());
            point = &point[indices.len()..];
        }
        point
    }
}
