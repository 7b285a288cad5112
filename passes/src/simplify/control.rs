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

use super::walk::{Closed, Scope, Simplifier};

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
    pub(super) fn branch(&mut self, test: Atom, yes: &Body, no: &Body) -> Vec<Atom> {
        if let Some(truth) = test.as_int() {
            return self.statements(if truth != 0 { yes } else { no });
        }
        let [yes, no] = [(yes, true), (no, false)].map(|(side, truth)| {
            let read = |this: &mut Self| {
                this.facts.assume(test, truth);
                this.statements(side)
            };
            self.within(Scope::Branch, read).body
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
        let results = self.emit(Op::If { test, yes, no });
        let result = |(result, (yes, no))| self.joined(test, result, yes, no);
        results.into_iter().zip(choices).map(result).collect()
    }

    fn may_speculate(&self, stmt: &Stmt) -> bool {
        matches!(&stmt.op, Op::Scalar(op, args) if self.is_total(*op, args) && !self.is_costly(*op, args))
    }

    /// What stands for the `result` of a branch whose sides give `yes` and `no`.
    fn joined(&mut self, test: Atom, result: Atom, yes: Atom, no: Atom) -> Atom {
        let shape = self.shape(result);
        if yes == no {
            return yes;
        }
        if shape.is_empty() && self.is_visible(yes) && self.is_visible(no) {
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
        let results = self.emit(Op::For { count, init: varying(&state), step });
        self.last_state(&state, results, false)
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
        let test = self.within(Scope::Loop, |this| {
            let values = this.state_params(&state, true);
            this.apply(test, &values)
        });
        let (test, step) = (self.hoist(test, None), self.hoist(step, None));
        let results = self.emit(Op::While { init: varying(&state), test, step });
        self.last_state(&state, results, true)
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
            let mut wrong = Vec::new();
            let closed = self.within(Scope::Loop, |this| {
                start(this);
                let values = this.state_params(state, guess_signs);
                enter(this, &values);
                this.bind_all(&olds, &values);
                let mut next = Vec::new();
                for ((part, result), natural) in state.iter().zip(this.statements(step)).zip(natural) {
                    if !part.is_invariant {
                        wrong.extend(this.resized(part, result));
                        wrong.extend((natural && !this.facts.proves_natural(result)).then_some(part.old));
                        next.push(result);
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

    /// Adds a parameter for each part that varies, and gives the value of every part.
    fn state_params(&mut self, state: &[Part], guess_signs: bool) -> Vec<Atom> {
        let value = |part: &Part| {
            if part.is_invariant {
                return part.init;
            }
            let mut shape = self.given_shape(part.old);
            for (axis, _) in self.guessed_sizes(part) {
                shape[axis] = Some(self.shape(part.init)[axis]);
            }
            let param = self.param(self.prim(part.old), shape);
            if guess_signs && self.guesses_natural(part) {
                self.facts.assume_le(Atom::size(0), param, 0);
            }
            param
        };
        state.iter().map(value).collect()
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

    fn last_state(&mut self, state: &[Part], results: Vec<Atom>, guessed_signs: bool) -> Vec<Atom> {
        let mut results = results.into_iter();
        let value = |part: &Part| {
            if part.is_invariant {
                return part.init;
            }
            let result = results.next().expect("each part that varies has a result");
            if guessed_signs && self.guesses_natural(part) {
                self.facts.assume_le(Atom::size(0), result, 0);
            }
            result
        };
        state.iter().map(value).collect()
    }
}

fn varying(state: &[Part]) -> Vec<Atom> {
    state.iter().filter(|part| !part.is_invariant).map(|part| part.init).collect()
}
