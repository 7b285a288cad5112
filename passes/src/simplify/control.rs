//! Branches and loops.
//!
//! Note [Guesses about loop state]
//!
//! A loop's step is read under two guesses: that an array keeps its first size along each axis, and,
//! in a `while` loop, that an integer that starts at zero or above stays there. If the step's results
//! bear the guesses out, they hold by induction. Otherwise that reading is thrown away, and the step
//! is read again without the guesses that failed. They are remembered, so that an outer loop's second
//! reading does not repeat an inner loop's first.

use kenaz_ir::{Atom, Body, Op, ScalarOp, Stmt, VarId};
use rustc_hash::FxHashSet;

use super::walk::{Closed, Scope, Simplifier, may_fail};

/// How many statements two branches may hold together if both are to run always.
const MAX_SPECULATED: usize = 8;

/// How many readings of a step may fail before the next guesses nothing.
const MAX_WRONG_READINGS: usize = 3;

/// A part of a loop's state.
struct Part {
    /// The parameter of the step that is being read.
    old: VarId,
    init: Atom,
    /// Whether the step gives back what it got.
    is_invariant: bool,
}

impl Simplifier {
    /// `typed` are the results of the branch that is being read, if there is one.
    pub(super) fn branch(&mut self, test: Atom, yes: &Body, no: &Body, typed: &[VarId]) -> Vec<Atom> {
        if let Some(truth) = test.as_int() {
            return self.statements(if truth != 0 { yes } else { no });
        }
        let [yes, no] = [(yes, true), (no, false)].map(|(side, truth)| {
            let read = |this: &mut Self| {
                this.facts.assume(test, truth);
                this.statements(side)
            };
            let mut side = self.within(Scope::Branch, read).body;
            self.restore_shapes(&mut side, typed);
            side
        });
        let mut stmts = yes.stmts.iter().chain(&no.stmts);
        if yes.stmts.len() + no.stmts.len() <= MAX_SPECULATED && stmts.all(|stmt| self.may_speculate(stmt)) {
            let is_scalar = |&result: &Atom| self.builder.vars.shape(result).is_empty();
            if yes.results.iter().all(is_scalar) {
                let choices = self.statements(&yes).into_iter().zip(self.statements(&no));
                return choices.map(|(yes, no)| self.scalar(ScalarOp::Select, &[test, yes, no])).collect();
            }
        }

        let choices: Vec<_> = yes.results.iter().copied().zip(no.results.iter().copied()).collect();
        let may_bypass = !may_fail(&yes) && !may_fail(&no);
        let results = self.emit(Op::If { test, yes, no });
        let result = |(result, choices)| self.joined(test, result, choices, may_bypass);
        results.into_iter().zip(choices).map(result).collect()
    }

    /// A side that checks two sizes to be equal may come to use one for the other. That is not known after the
    /// branch, whose result would then have a size of its own, and look irregular to a nest around it.
    fn restore_shapes(&mut self, side: &mut Body, typed: &[VarId]) {
        // Nothing stands yet for a size that the branch itself gives, in this result or in another.
        let own: FxHashSet<_> =
            typed.iter().flat_map(|&old| self.builder.vars.with_sizes(old)).map(Atom::from).collect();
        for (result, &old) in side.results.iter_mut().zip(typed) {
            if self.builder.vars.shape(old).iter().any(|size| own.contains(size)) {
                continue;
            }
            let shape: Option<Vec<_>> = self.given_shape(old).into_iter().collect();
            if let (Some(array), Some(shape)) = (result.as_var(), shape)
                && self.shape(array) != shape
            {
                let reshape = side.stmts.push_mut(self.builder.stmt(Op::Reshape { array, shape }));
                self.introduce(reshape.results[0], self.depth() + 1);
                *result = reshape.results[0].into();
            }
        }
    }

    fn may_speculate(&self, stmt: &Stmt) -> bool {
        matches!(&stmt.op, Op::Scalar(op, args) if self.is_total(*op, args) && !self.is_costly(*op, args))
    }

    /// What stands for the `result` of a branch whose sides give `yes` and `no`.
    fn joined(&mut self, test: Atom, result: Atom, (yes, no): (Atom, Atom), may_bypass: bool) -> Atom {
        let shape = self.shape(result);
        if may_bypass && yes == no {
            return yes;
        }
        if may_bypass && shape.is_empty() && self.is_visible(yes) && self.is_visible(no) {
            return self.scalar(ScalarOp::Select, &[test, yes, no]);
        }
        for (size, (yes, no)) in shape.into_iter().zip(self.shape(yes).into_iter().zip(self.shape(no))) {
            if yes == no {
                self.facts.unify(size, yes);
            }
        }
        result
    }

    pub(super) fn counted_loop(&mut self, count: Atom, old_init: &[Atom], step: &Body) -> Vec<Atom> {
        let (zero, init) = (Atom::size(0), &self.atoms(old_init)[..]);
        if self.facts.proves_le(count, zero, 0) {
            return init.to_vec();
        }
        if count == Atom::size(1) {
            return self.apply(step, &[&[zero], init].concat());
        }
        let state = self.parts(&step.params[1..], old_init, step);
        let closed =
            self.step(&state, step, false, |this| this.index_params(&step.params, &[count]), |_, _| {});
        let step = self.hoist(closed, Some(&[count]));
        let may_bypass = !may_fail(&step);
        let results = self.emit(Op::For { count, init: init.to_vec(), step });
        last_state(&state, results, may_bypass)
    }

    pub(super) fn while_loop(&mut self, old_init: &[Atom], test: &Body, step: &Body) -> Vec<Atom> {
        let (state, init) = (self.parts(&step.params, old_init, step), &self.atoms(old_init)[..]);
        let is_plain = test.stmts.iter().all(|stmt| self.may_speculate(stmt));
        if is_plain && self.apply(test, init)[0] == Atom::Const(false.into()) {
            return init.to_vec();
        }
        let assume_test = |this: &mut Self, values: &[Atom]| {
            if is_plain {
                let holds = this.apply(test, values)[0];
                this.facts.assume(holds, true);
            }
        };
        let step = self.step(&state, step, true, |_| {}, assume_test);
        let shapes = self.state_shapes(&state);
        let test = self.within(Scope::Loop, |this| {
            let (_, values) = this.state_params(&state, shapes, true);
            this.apply(test, &values)
        });
        let (test, step) = (self.hoist(test, None), self.hoist(step, None));
        let may_bypass = !may_fail(&test) && !may_fail(&step);
        let results = self.emit(Op::While { init: init.to_vec(), test, step });
        for (part, &result) in state.iter().zip(&results) {
            if self.guesses_natural(part) {
                self.facts.assume_le(Atom::size(0), result, 0);
            }
        }
        last_state(&state, results, may_bypass)
    }

    fn parts(&self, params: &[VarId], old_init: &[Atom], step: &Body) -> Vec<Part> {
        let part = |((&old, &first), &next): ((&VarId, &Atom), &Atom)| Part {
            old,
            init: self.atom(first),
            is_invariant: next == old.into() || next == first,
        };
        params.iter().zip(old_init).zip(&step.results).map(part).collect()
    }

    /// Reads a step until its guesses hold. See Note [Guesses about loop state]. `start` adds the
    /// parameters that precede the state, and `enter` learns what holds of the state in the step.
    fn step(
        &mut self,
        state: &[Part],
        step: &Body,
        guess_signs: bool,
        start: impl Fn(&mut Self),
        enter: impl Fn(&mut Self, &[Atom]),
    ) -> Closed {
        let olds: Vec<_> = state.iter().map(|part| part.old).collect();
        for reading in 0.. {
            if reading == MAX_WRONG_READINGS {
                self.refuted.extend(olds.iter().flat_map(|&old| self.builder.vars.with_sizes(old)));
            }
            let natural: Vec<_> =
                state.iter().map(|part| guess_signs && self.guesses_natural(part)).collect();
            let (mut wrong, shapes) = (Vec::new(), self.state_shapes(state));
            let closed = self.within(Scope::Loop, |this| {
                start(this);
                let (params, values) = this.state_params(state, shapes, guess_signs);
                enter(this, &values);
                this.bind_all(&olds, &values);
                let mut next = this.statements(step);
                for (((part, result), natural), param) in state.iter().zip(&mut next).zip(natural).zip(params)
                {
                    if part.is_invariant {
                        *result = param;
                    } else {
                        wrong.extend(this.resized(part, *result));
                        wrong.extend((natural && !this.facts.proves_natural(*result)).then_some(part.old));
                    }
                }
                next
            });
            if wrong.is_empty() {
                return closed;
            }
            self.refuted.extend(wrong);
        }
        unreachable!("a reading with no guess is right")
    }

    /// The shape of each part's parameter, with `None` for the sizes that it binds. The loop's results
    /// get these shapes too, so they are found outside it, without the knowledge that it runs.
    fn state_shapes(&self, state: &[Part]) -> Vec<Vec<Option<Atom>>> {
        let shape = |part: &Part| {
            let first = self.shape(part.init);
            if part.is_invariant {
                return first.into_iter().map(Some).collect();
            }
            let mut shape = self.given_shape(part.old);
            self.guessed_sizes(part).into_iter().for_each(|(axis, _)| shape[axis] = Some(first[axis]));
            shape
        };
        state.iter().map(shape).collect()
    }

    /// Adds a parameter for each part. Gives those, and what stands for each part inside the loop.
    fn state_params(
        &mut self,
        state: &[Part],
        shapes: Vec<Vec<Option<Atom>>>,
        guess_signs: bool,
    ) -> (Vec<Atom>, Vec<Atom>) {
        let value = |(part, shape): (&Part, _)| {
            let param = self.param(self.prim(part.old), shape);
            if part.is_invariant {
                return (param, part.init);
            }
            if guess_signs && self.guesses_natural(part) {
                self.facts.assume_le(Atom::size(0), param, 0);
            }
            (param, param)
        };
        state.iter().zip(shapes).map(value).unzip()
    }

    /// The sizes that a part binds and is taken to keep, each with its axis.
    fn guessed_sizes(&self, part: &Part) -> Vec<(usize, VarId)> {
        self.builder.vars.bound_sizes(part.old).filter(|(_, size)| !self.refuted.contains(size)).collect()
    }

    /// The guessed sizes of a part that `result` is not certain to have.
    fn resized(&mut self, part: &Part, result: Atom) -> Vec<VarId> {
        let (first, next) = (self.shape(part.init), self.shape(result));
        let guessed = self.guessed_sizes(part).into_iter();
        guessed
            .filter(|&(axis, _)| !self.facts.proves_equal(first[axis], next[axis]))
            .map(|(_, size)| size)
            .collect()
    }

    /// Only a constant start counts, so that the answer is the same inside the loop and outside it.
    fn guesses_natural(&self, part: &Part) -> bool {
        self.prim(part.old).is_signed()
            && part.init.as_int().is_some_and(|first| first >= 0)
            && !self.refuted.contains(&part.old)
    }
}

/// An invariant part keeps its place in the state, and is pruned from it once nothing uses its result.
fn last_state(state: &[Part], results: Vec<Atom>, may_bypass: bool) -> Vec<Atom> {
    let value =
        |(part, result): (&Part, Atom)| if may_bypass && part.is_invariant { part.init } else { result };
    state.iter().zip(results).map(value).collect()
}
