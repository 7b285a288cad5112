//! Interchange of a map with a loop or a branch that takes the same course at every point.
//!
//! ```text
//! map [n] i =>                                   for count from (xs) (k, rows) =>
//!   for count from (xs[i]) (k, row) =>     =>      map [n] i => step(k, rows[i])
//!     step(k, row)
//! ```

use kenaz_ir::{Atom, Body, Op, Stmt, Substitution, Type, VarId, Vars};
use rustc_hash::FxHashSet;

use super::Origin;
use super::lift::{Lifter, Point};
use super::shape::is_total;
use super::split::{Levels, Split};
use crate::fusion::Refusal;

pub(super) fn may_interchange(vars: &Vars, stmt: &Stmt, split: &Split) -> Result<(), Refusal> {
    let is_uniform = match &stmt.op {
        Op::If { test: control, .. } | Op::For { count: control, .. } => split.is_invariant(*control),
        Op::While { init, test, step } => {
            let parts = Uniform::parts(vars, init, step, split);
            let uniform = Uniform::of(vars, test, &parts, split);
            test.stmts.iter().all(|stmt| uniform.has_stmt(stmt)) && uniform.has(test.results[0])
        }
        _ => false,
    };
    if is_uniform { Ok(()) } else { Err(Refusal::Varies) }
}

/// The scalars in a body of a loop that are the same at every point of the map.
struct Uniform<'s> {
    split: &'s Split,
    /// What the body binds itself and may differ.
    varying: FxHashSet<VarId>,
}

impl<'s> Uniform<'s> {
    /// Which parts of a loop's state are uniform.
    fn parts(vars: &Vars, init: &[Atom], step: &Body, split: &'s Split) -> Vec<bool> {
        let starts_so = |&first: &Atom| vars.shape(first).is_empty() && split.is_invariant(first);
        let mut parts: Vec<_> = init.iter().map(starts_so).collect();
        loop {
            let uniform = Self::of(vars, step, &parts, split);
            let next: Vec<_> =
                parts.iter().zip(&step.results).map(|(&is, &next)| is && uniform.has(next)).collect();
            if next == parts {
                return parts;
            }
            parts = next;
        }
    }

    /// The last parameters of `body` are the state.
    fn of(vars: &Vars, body: &Body, parts: &[bool], split: &'s Split) -> Self {
        let state = body.params.iter().rev().zip(parts.iter().rev());
        let varying =
            state.filter(|&(_, &is_uniform)| !is_uniform).flat_map(|(&param, _)| vars.with_sizes(param));
        let mut uniform = Self { split, varying: varying.collect() };
        for stmt in &body.stmts {
            let is_uniform = matches!(&stmt.op, Op::Scalar(_, operands)
                if is_total(vars, stmt) && operands.iter().all(|&operand| uniform.has(operand)));
            if !is_uniform {
                uniform.varying.extend(stmt.results.iter().flat_map(|&result| vars.with_sizes(result)));
            }
        }
        uniform
    }

    fn has(&self, value: Atom) -> bool {
        self.split.is_invariant(value) && value.as_var().is_none_or(|var| !self.varying.contains(&var))
    }

    fn has_stmt(&self, stmt: &Stmt) -> bool {
        matches!(stmt.op, Op::Scalar(..)) && self.has(stmt.results[0].into())
    }
}

impl Lifter<'_, '_> {
    /// Appends a loop or a branch for which [`may_interchange`] holds, with the map inside it.
    pub(super) fn interchange(&mut self, position: usize, levels: Levels) {
        let stmt = &self.map.body.stmts[position];
        self.needs.a_row = true;
        self.fusion.depth += 1;
        let elements: Vec<_> =
            stmt.results.iter().map(|&result| self.stored_type(result.into(), false)).collect();
        match &stmt.op {
            Op::If { test, yes, no } => {
                let [yes, no] = [yes, no].map(|side| {
                    self.builder.enter();
                    let arrays = self.map_inside(position, levels, elements.clone(), |this, point| {
                        let copy = point.renaming.duplicate_body(&mut this.builder.vars, side);
                        copy.stmts.into_iter().for_each(|stmt| this.builder.append(stmt));
                        copy.results
                    });
                    self.builder.exit(arrays.into_iter().map(Atom::from).collect())
                });
                let arrays = self.builder.push(Op::If { test: *test, yes, no });
                self.store(&stmt.results, &arrays, levels, self.split.last_check.is_none());
            }
            Op::For { init, step, .. } | Op::While { init, step, .. } => {
                self.interchange_loop(position, levels, init, step, &elements);
            }
            _ => panic!("only a loop or a branch is interchanged"),
        }
        self.fusion.depth -= 1;
    }

    fn interchange_loop(
        &mut self,
        position: usize,
        levels: Levels,
        init: &[Atom],
        step: &Body,
        elements: &[Type],
    ) {
        let (stmt, split) = (&self.map.body.stmts[position], self.split);
        let parts = Uniform::parts(&self.builder.vars, init, step, split);
        let uniform = Uniform::of(&self.builder.vars, step, &parts, split);
        let space = levels.pick(&self.map.space);
        let of_part =
            |(element, &is_uniform): (&Type, &bool)| element.array(if is_uniform { &[] } else { &space });
        let state: Vec<_> = elements.iter().zip(&parts).map(of_part).collect();
        let elements = varying(&parts, elements);
        let firsts = self.arrays_of(levels, &varying(&parts, init), &elements, None);
        let init = merged(&parts, init, firsts);

        self.builder.enter();
        let (indices, old_state) = step.params.split_at(step.params.len() - parts.len());
        let new_indices = self.builder.index_params(indices.len());
        let new_state: Vec<_> = state.iter().map(|ty| self.builder.param(ty.clone())).collect();
        let mut on_host = Substitution::default();
        on_host.bind_all(&self.builder.vars, indices, &new_indices);
        on_host.bind_all(&self.builder.vars, old_state, &new_state);
        let mut shared = [indices, &kept(&parts, old_state, true)].concat();
        for stmt in step.stmts.iter().filter(|stmt| uniform.has_stmt(stmt)) {
            let copy = on_host.duplicate(&mut self.builder.vars, stmt);
            self.builder.append(copy);
            shared.extend(&stmt.results);
        }
        let nexts = self.map_inside(position, levels, elements, |this, point| {
            shared.iter().for_each(|&var| point.renaming.bind(&this.builder.vars, var, on_host.atom(var)));
            for (old, new) in varying(&parts, old_state).into_iter().zip(varying(&parts, &new_state)) {
                let element = this.builder.index(new, &this.indices(point, levels));
                point.renaming.bind(&this.builder.vars, old, element);
            }
            for stmt in step.stmts.iter().filter(|stmt| !uniform.has_stmt(stmt)) {
                let copy = point.renaming.duplicate(&mut this.builder.vars, stmt);
                this.builder.append(copy);
            }
            varying(&parts, &step.results).into_iter().map(|next| point.renaming.atom(next)).collect()
        });
        let scalars: Vec<_> = step.results.iter().map(|&next| on_host.atom(next)).collect();
        let step = self.builder.exit(merged(&parts, &scalars, nexts.into_iter().map(Atom::from).collect()));

        let op = match &stmt.op {
            Op::While { test, .. } => {
                let test = self.builder.body(|builder| {
                    let state: Vec<_> = state.iter().map(|ty| builder.param(ty.clone()).into()).collect();
                    builder.inline(test, &state)
                });
                Op::While { init, test, step }
            }
            Op::For { count, .. } => Op::For { count: *count, init, step },
            _ => panic!("the statement is a loop"),
        };
        let results = self.builder.push(op);
        for (is_uniform, levels) in [(true, Levels::NONE), (false, levels)] {
            let (old, new) = (kept(&parts, &stmt.results, is_uniform), kept(&parts, &results, is_uniform));
            self.store(&old, &new, levels, split.last_check.is_none());
        }
    }

    /// Appends a map that has the operands of the statement at `position`, and goes on as `fill` says.
    fn map_inside(
        &mut self,
        position: usize,
        levels: Levels,
        elements: Vec<Type>,
        fill: impl FnOnce(&mut Self, &mut Point) -> Vec<Atom>,
    ) -> Vec<VarId> {
        let mut before = self.split.with_needs([position]);
        before.pop();
        let body = self.body(levels, &before, |this, point| {
            this.load_operands(point, position);
            fill(this, point)
        });
        let map = self.map_over(levels, elements, body);
        self.append(map, Origin::Step)
    }
}

fn kept<T: Clone>(parts: &[bool], items: &[T], uniform: bool) -> Vec<T> {
    items
        .iter()
        .zip(parts)
        .filter(|&(_, &is_uniform)| is_uniform == uniform)
        .map(|(item, _)| item.clone())
        .collect()
}

fn varying<T: Clone>(parts: &[bool], items: &[T]) -> Vec<T> {
    kept(parts, items, false)
}

/// The uniform parts from `scalars`, and in the places of the others, `arrays` in turn.
fn merged(parts: &[bool], scalars: &[Atom], arrays: Vec<Atom>) -> Vec<Atom> {
    let mut arrays = arrays.into_iter();
    let part = |(&is_uniform, &scalar): (&bool, &Atom)| {
        if is_uniform { scalar } else { arrays.next().expect("each varying part has an array") }
    };
    parts.iter().zip(scalars).map(part).collect()
}
