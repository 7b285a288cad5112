//! Building maps, whose rows need a shape that is known outside them.

use rustc_hash::FxHashSet;

use crate::{Atom, Body, Builder, Map, Op, ScalarOp, Substitution, Type, VarId};

impl Builder {
    /// Appends a map whose body `fill` builds from the indices.
    pub fn map(&mut self, space: &[Atom], fill: impl FnOnce(&mut Self, &[Atom]) -> Vec<Atom>) -> Vec<VarId> {
        let body = self.body(|builder| {
            let indices = builder.index_params(space.len());
            fill(builder, &indices)
        });
        self.map_of(space, body)
    }

    /// Appends a source-stage map of a finished body.
    ///
    /// A size of the rows that does not depend on the index is computed ahead of the map, so an
    /// empty map has it too. Any other is taken from a trial run at the first index, and is 0 when
    /// there is none. The map then checks every row against it.
    pub fn map_of(&mut self, space: &[Atom], body: Body) -> Vec<VarId> {
        let mut elements: Vec<_> = body.results.iter().map(|&result| self.vars.type_of(result)).collect();
        if elements.iter().any(Type::is_array) {
            let sizes = elements.iter_mut().flat_map(|element| &mut element.shape);
            self.lift_sizes(space, &body, sizes.collect());
        }
        self.push(Op::Map(Map { space: space.to_vec(), elements, body }))
    }

    /// Replaces each of `sizes`, which are in scope at the end of `body`, by one outside it.
    fn lift_sizes(&mut self, space: &[Atom], body: &Body, sizes: Vec<&mut Atom>) {
        let mut inner = FxHashSet::default();
        body.for_each_binder(&self.vars, &mut |var| _ = inner.insert(var));
        let lifted = self.lift_invariants(body, &sizes, &mut inner);

        let (varying, invariant): (Vec<_>, Vec<_>) =
            sizes.into_iter().partition(|size| mentions(&inner, **size));
        for size in invariant {
            *size = lifted.atom(*size);
            // A negative size is the body's failure, which an empty map must not report.
            let is_extent = size.as_var().is_some_and(|var| self.vars.binder(var).is_some());
            if !is_extent && size.as_int().is_none_or(|size| size < 0) {
                *size = self.scalar(ScalarOp::Max, [*size, Atom::size(0)]);
            }
        }
        if !varying.is_empty() {
            let trial =
                Body { results: varying.iter().map(|size| **size).collect(), ..silenced(body.clone()) };
            let found = self.run_at_first_index(space, &trial);
            varying.into_iter().zip(found).for_each(|(size, found)| *size = found.into());
        }
    }

    /// Copies out of `body` the total scalar operations that `sizes` need and that do not depend
    /// on its parameters, and takes their results out of `inner`.
    fn lift_invariants(
        &mut self,
        body: &Body,
        sizes: &[&mut Atom],
        inner: &mut FxHashSet<VarId>,
    ) -> Substitution {
        let mut needed: FxHashSet<_> = sizes.iter().map(|size| **size).collect();
        for stmt in body.stmts.iter().rev() {
            if let Op::Scalar(_, operands) = &stmt.op
                && needed.contains(&stmt.results[0].into())
            {
                needed.extend(operands);
            }
        }
        let mut lifted = Substitution::default();
        for stmt in &body.stmts {
            let Op::Scalar(op, operands) = &stmt.op else { continue };
            if op.is_total(&self.vars, operands)
                && needed.contains(&stmt.results[0].into())
                && !operands.iter().any(|&operand| mentions(inner, operand))
            {
                let copy = lifted.duplicate(&mut self.vars, stmt);
                self.append(copy);
                inner.remove(&stmt.results[0]);
            }
        }
        lifted
    }

    fn run_at_first_index(&mut self, space: &[Atom], trial: &Body) -> Vec<VarId> {
        let zero = Atom::size(0);
        let least = space.iter().copied().reduce(|a, b| self.scalar(ScalarOp::Min, [a, b]));
        let inhabited = self.scalar(ScalarOp::Lt, [zero, least.expect("a map has an axis")]);
        self.branch(
            inhabited,
            |b| b.inline(trial, &vec![zero; space.len()]),
            |_| vec![zero; trial.results.len()],
        )
    }
}

fn mentions(vars: &FxHashSet<VarId>, atom: Atom) -> bool {
    atom.as_var().is_some_and(|var| vars.contains(&var))
}

/// Without its prints, which the real run repeats. Assertions stay: they may guard what follows,
/// and they report a failure in the user's words.
fn silenced(mut body: Body) -> Body {
    body.stmts.retain(|stmt| !matches!(stmt.op, Op::Print { .. }));
    for stmt in &mut body.stmts {
        stmt.op.for_each_body_mut(|nested| *nested = silenced(std::mem::take(nested)));
    }
    body
}
