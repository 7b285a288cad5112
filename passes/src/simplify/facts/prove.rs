//! Proves that a linear form is not negative.
//!
//! The search is Fourier-Motzkin elimination, depth first and with bounded fuel. It takes the newest
//! variable of the goal and replaces it by each bound in turn: its equation, the facts that mention
//! it, what its operation implies, and its interval. Giving up is always safe. See
//! Note [Forms and wrapping].

use kenaz_ir::{Atom, ScalarOp, StencilOp, VarId};

use super::{Expr, Facts, Interval, Linear, MAX_TRIED};

/// The steps of one query.
const FUEL: u32 = 160;

/// The variables that were eliminated on the way to a goal. None comes back, so no search cycles.
struct Eliminated<'a> {
    var: VarId,
    before: Option<&'a Eliminated<'a>>,
}

impl Eliminated<'_> {
    fn contains(&self, var: VarId) -> bool {
        std::iter::successors(Some(self), |link| link.before).any(|link| link.var == var)
    }
}

impl Facts {
    /// Whether `low + gap <= high` is certain.
    pub(in crate::simplify) fn proves_le(&mut self, low: Atom, high: Atom, gap: i128) -> bool {
        self.refuel();
        self.derives_le(low, high, gap)
    }

    pub(in crate::simplify) fn proves_natural(&mut self, value: Atom) -> bool {
        self.proves_le(Atom::size(0), value, 0)
    }

    pub(in crate::simplify) fn proves_equal(&mut self, a: Atom, b: Atom) -> bool {
        self.canonical(a) == self.canonical(b) || (self.proves_le(a, b, 0) && self.proves_le(b, a, 0))
    }

    /// Whether `0 <= index < len` is certain.
    pub(in crate::simplify) fn proves_in_range(&mut self, index: Atom, len: Atom) -> bool {
        self.proves_natural(index) && self.proves_le(index, len, 1)
    }

    /// Whether the sum or product that defines `value` is certain not to wrap.
    pub(in crate::simplify) fn proves_exact(&mut self, value: Atom) -> bool {
        self.refuel();
        let (Atom::Var(var), Some(Expr { op, args: [a, b, _] })) = (value, self.definition(value)) else {
            return false;
        };
        if op == ScalarOp::Mul && b.as_var().is_some() {
            return self.product_fits(a, b) || self.product_bound(a, b).is_some();
        }
        self.is_exact(var)
    }

    pub(super) fn refuel(&mut self) {
        self.fuel = FUEL;
    }

    pub(super) fn derives_le(&mut self, low: impl Into<Linear>, high: impl Into<Linear>, gap: i128) -> bool {
        Linear::slack(low, high, gap).is_some_and(|goal| self.derives(goal, None))
    }

    fn derives_natural(&mut self, value: Atom) -> bool {
        self.derives(value.into(), None)
    }

    fn derives(&mut self, goal: Linear, before: Option<&Eliminated>) -> bool {
        match self.extent(&goal) {
            Some(extent) if extent.least >= 0 => return true,
            Some(extent) if extent.greatest >= 0 && self.fuel > 0 => self.fuel -= 1,
            _ => return false,
        }
        let (var, factor) = goal.terms().last().expect("a constant goal is decided");
        let path = Eliminated { var, before };
        if self.equation(var).is_some_and(|value| self.derives_with(goal, &value, &path)) {
            return true;
        }
        let mut next = self.entry(var).state.relation;
        for _ in 0..MAX_TRIED {
            let Some(relation) = next.map(|position| self.relations[position as usize]) else { break };
            if self.derives_from(goal, Some(relation.form), &path) {
                return true;
            }
            next = relation.earlier;
        }
        let Interval { least, greatest } = self.range(var.into());
        self.derives_by_operation(goal, &path)
            || self.derives_with(goal, &Linear::constant(if factor > 0 { least } else { greatest }), &path)
    }

    /// Tries the goal with `value` in the place of the variable that is being eliminated.
    fn derives_with(&mut self, goal: Linear, value: &Linear, path: &Eliminated) -> bool {
        !value.terms().any(|(var, _)| path.contains(var))
            && goal.substitute(path.var, value).is_some_and(|goal| self.derives(goal, Some(path)))
    }

    /// Cancels the variable that is being eliminated against a form that is not negative.
    fn derives_from(&mut self, goal: Linear, fact: Option<Linear>, path: &Eliminated) -> bool {
        let cancelled = || {
            let fact = fact?;
            let (wanted, given) = (goal.factor(path.var), fact.factor(path.var));
            let brings_back = fact.terms().any(|(var, _)| var != path.var && path.contains(var));
            if wanted.signum() != given.signum() || brings_back {
                return None;
            }
            // For integers, `k * goal > -k` is enough.
            let scale = given.checked_abs()?;
            goal.times(scale)?.offset(i128::from(scale) - 1)?.plus(-wanted.checked_abs()?, &fact)
        };
        cancelled().is_some_and(|goal| self.derives(goal, Some(path)))
    }

    fn derives_by_operation(&mut self, goal: Linear, path: &Eliminated) -> bool {
        let var = path.var;
        let Some(Expr { op, args: [a, b, c] }) = self.entry(var).definition else { return false };
        let wants_upper = goal.factor(var) < 0;
        let with = |facts: &mut Self, value: Atom| facts.derives_with(goal, &value.into(), path);
        let at_most =
            |facts: &mut Self, high: Atom, gap| facts.derives_from(goal, Linear::slack(var, high, gap), path);
        match op {
            ScalarOp::Min | ScalarOp::Max if wants_upper == (op == ScalarOp::Min) => {
                with(self, a) || with(self, b)
            }
            ScalarOp::Min | ScalarOp::Max => {
                let case = |facts: &mut Self, winner, loser| {
                    let (low, high) = if op == ScalarOp::Min { (winner, loser) } else { (loser, winner) };
                    facts.differs(var, winner)
                        || facts.supposing(|facts| facts.learn_le(low, high, 0), |facts| with(facts, winner))
                };
                case(self, a, b) && case(self, b, a)
            }
            ScalarOp::Select => [(true, b), (false, c)].into_iter().all(|(truth, choice)| {
                self.differs(var, choice)
                    || self.supposing(|facts| facts.learn(a, truth), |facts| with(facts, choice))
            }),
            ScalarOp::And => {
                wants_upper && [a, b].into_iter().any(|side| self.derives_natural(side) && with(self, side))
            }
            ScalarOp::Rem if wants_upper => {
                (self.derives_natural(b) && at_most(self, b, 1)) || (self.derives_natural(a) && with(self, a))
            }
            ScalarOp::Rem => {
                (self.derives_natural(a) && with(self, Atom::size(0)))
                    || (self.derives_natural(b)
                        && self.derives_from(
                            goal,
                            Linear::from(var).plus(1, &b.into()).and_then(|sum| sum.offset(-1)),
                            path,
                        ))
            }
            ScalarOp::Stencil(StencilOp::Step(_)) => {
                wants_upper && self.derives_le(Atom::size(0), c, 1) && at_most(self, c, 1)
            }
            ScalarOp::Shr | ScalarOp::Div => self.derives_for_quotient(goal, op, a, b, path),
            ScalarOp::Mul if b.as_var().is_some() => self.product_bound(a, b).is_some_and(|bound| {
                self.derives_with(goal, &if wants_upper { bound } else { Linear::constant(0) }, path)
            }),
            _ => false,
        }
    }

    fn derives_for_quotient(
        &mut self,
        goal: Linear,
        op: ScalarOp,
        a: Atom,
        b: Atom,
        path: &Eliminated,
    ) -> bool {
        let wants_upper = goal.factor(path.var) < 0;
        if op == ScalarOp::Div && !(self.derives_natural(a) && self.derives_natural(b)) {
            return false;
        }
        let bits = i128::from(self.prim(a).bits());
        let divisor = b.as_int().map(|b| if op == ScalarOp::Shr { 1 << b.rem_euclid(bits) } else { b });
        if let Some(divisor) = divisor.and_then(|divisor| i64::try_from(divisor).ok()).filter(|&d| d > 0) {
            // The quotient is rounded down: `divisor * q <= a < divisor * (q + 1)`.
            let fact = Linear::from(path.var).times(divisor).and_then(|multiple| match wants_upper {
                true => Linear::slack(multiple, a, 0),
                false => Linear::slack(a, multiple, 1 - i128::from(divisor)),
            });
            return self.derives_from(goal, fact, path);
        }
        if !self.derives_natural(a) {
            return false;
        }
        if !wants_upper {
            return self.derives_with(goal, &Linear::constant(0), path);
        }
        // A position among `rows * b` elements lies in one of the rows.
        let in_a_row = op == ScalarOp::Div
            && self.multiples(b).into_iter().any(|(rows, product)| {
                self.derives_le(a, product, 1)
                    && self.derives_from(goal, Linear::slack(path.var, rows, 1), path)
            });
        in_a_row || self.derives_with(goal, &a.into(), path)
    }

    fn differs(&self, var: VarId, other: Atom) -> bool {
        self.range(var.into()).meet(self.range(other)).is_none()
    }

    pub(super) fn supposing<T>(
        &mut self,
        learn: impl FnOnce(&mut Self),
        derive: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let mark = self.mark();
        learn(self);
        let derived = derive(self);
        self.rewind(mark);
        derived
    }

    /// A form in older variables that `var` is certain to equal.
    pub(super) fn equation(&mut self, var: VarId) -> Option<Linear> {
        let definition = self.entry(var).definition?;
        let direct = self.direct_form(var)?;
        if self.is_exact(var) {
            return Some(direct);
        }
        // The steps of a sum may wrap where the whole does not.
        let whole = self.sum(definition)?.form;
        (whole != direct && self.is_near(var, whole)).then_some(whole)
    }

    /// A form in the operands of `var` to which it is congruent.
    fn direct_form(&self, var: VarId) -> Option<Linear> {
        match self.entry(var).definition? {
            Expr { op: ScalarOp::Cast(to) | ScalarOp::Bitcast(to), args: [source, ..] } => {
                (to.is_int() && !self.prim(source).is_float()).then(|| source.into())
            }
            expr => self.congruent(expr),
        }
    }

    fn is_exact(&mut self, var: VarId) -> bool {
        if !self.entry(var).state.exact && self.direct_form(var).is_some_and(|form| self.is_near(var, form)) {
            self.change(var).exact = true;
        }
        self.entry(var).state.exact
    }

    /// Whether a form and a variable are certain to be less than one modulus apart.
    fn is_near(&mut self, var: VarId, form: Linear) -> bool {
        let modulus = 1 << self.entry(var).prim.bits();
        let Interval { least, greatest } = self.range(var.into());
        // The newest variable of a goal is eliminated first, and no fact may bring this one in.
        let path = Eliminated { var, before: None };
        let (floor, ceiling) = (Linear::constant(greatest - modulus), Linear::constant(least + modulus));
        [Linear::slack(floor, form, 1), Linear::slack(form, ceiling, 1)]
            .into_iter()
            .all(|goal| goal.is_some_and(|goal| self.derives(goal, Some(&path))))
    }

    fn product_fits(&self, a: Atom, b: Atom) -> bool {
        let (prim, operands) = (self.prim(a), [a, b, b].map(|operand| self.range(operand)));
        Interval::of_op(ScalarOp::Mul, prim, operands) != Interval::of_type(prim)
    }

    /// A bound that `a * b` reaches at most, without wrapping or being negative. The start of a row is
    /// at least one row short of the whole.
    fn product_bound(&mut self, a: Atom, b: Atom) -> Option<Linear> {
        [(a, b), (b, a)].into_iter().find_map(|(row, width)| {
            let (_, whole) = (self.multiples(width).into_iter())
                .find(|&(rows, _)| self.derives_natural(row) && self.derives_le(row, rows, 1))?;
            Linear::slack(width, whole, 0)
        })
    }

    /// Pairs of a count and its exact product with `width`, none of them negative.
    fn multiples(&self, width: Atom) -> Vec<(Atom, Atom)> {
        let latest = self.products.iter().rev().take(MAX_TRIED);
        latest
            .filter(|product| product.iter().all(|&value| self.range(value).least >= 0))
            .flat_map(|&[a, b, product]| [(a, b, product), (b, a, product)])
            .filter(|&(_, factor, _)| self.canonical(factor) == self.canonical(width))
            .map(|(count, _, product)| (count, product))
            .collect()
    }
}
