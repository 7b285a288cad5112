//! Arrays that are made in one shape and released in another.
//!
//! Spares are kept by shape: see Note [Spare blocks]. A loop whose step builds a matrix and flattens it would
//! release every block to a spare that it never takes from. So such an array is allocated in its final shape.

use kenaz_ir::{Atom, Body, Op, Program, ScalarOp, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

use super::operand::OWNED;
use super::{Array, Lowering};
use crate::{Contents, Expr};

/// For each array that hands its block to a reshape, the new extents, where those are known before it is made.
pub(super) struct FinalShapes<'p>(FxHashMap<VarId, &'p [Atom]>);

impl<'p> FinalShapes<'p> {
    pub(super) fn of(program: &'p Program) -> Self {
        let mut shapes = Self(FxHashMap::default());
        for function in &program.functions {
            // Only a loop has spares, and a function's own statements are in none.
            function
                .body
                .for_each_stmt(&mut |stmt| stmt.op.for_each_body(|body| shapes.add(&program.vars, body)));
        }
        shapes
    }

    fn add(&mut self, vars: &Vars, body: &'p Body) {
        let (mut positions, mut freed) = (FxHashMap::default(), FxHashSet::default());
        for (position, stmt) in body.stmts.iter().enumerate() {
            positions
                .extend(stmt.results.iter().flat_map(|&var| vars.with_sizes(var)).map(|var| (var, position)));
            if let Op::Free(array) = stmt.op {
                freed.insert(array);
            }
        }
        for stmt in &body.stmts {
            if let Op::Reshape { array, shape } = &stmt.op
                && let Some(made) = positions.get(array).filter(|_| !freed.contains(array))
                && shape.iter().all(|extent| extent.as_var().and_then(|var| positions.get(&var)) < Some(made))
            {
                self.0.insert(*array, shape);
            }
        }
    }
}

impl<'a> Lowering<'a, '_> {
    /// A block of `shape` for `result`, from the spares of the shape that it will be released in.
    pub(super) fn allocate_ahead_of_reshape(&self, result: VarId, shape: &[Expr<'a>]) -> Option<Array<'a>> {
        let (b, prim) = (&self.b, self.program.vars.prim(result));
        let last = self.scalars(self.final_shapes.0.get(&result)?);
        self.keeper_of(&last)?;
        // The check that the counts agree may come later.
        let [(count, is_exact), (last_count, last_is_exact)] = [shape, &last].map(|shape| self.count(shape));
        let memory = b.declare(Expr::Null(prim));
        b.branch(
            b.all([is_exact, last_is_exact, b.eq(count, last_count)]),
            || b.assign(memory, self.allocate(prim, &last).memory),
            || b.assign(memory, b.allocate(prim, shape, Contents::Unspecified, None)),
        );
        Some(Array { tenure: OWNED, ..Array::view(b.name(memory.into()), b.slice(shape)) })
    }

    /// The product of some extents, and whether none is negative and no step overflows.
    fn count(&self, shape: &[Expr<'a>]) -> (Expr<'a>, Expr<'a>) {
        let b = &self.b;
        shape[1..].iter().fold((shape[0], b.le(0, shape[0])), |(count, is_exact), &extent| {
            let (low, high) = (b.bind(b.mul(count, extent)), b.op(ScalarOp::MulHigh, &[count, extent]));
            (low, b.all([is_exact, b.le(0, extent), b.le(0, low), b.eq(high, 0)]))
        })
    }
}
