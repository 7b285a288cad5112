//! Integer sums, quotients and remainders. Wrapping arithmetic is a ring, so a sum may be regrouped
//! freely. Division is not part of that ring, and its rules need proof that nothing wrapped.

use kenaz_ir::ScalarOp::{Add, And, Div, Mul, Neg, Rem, Shr, Sub};
use kenaz_ir::{Atom, Prim, Scalar, ScalarOp};

use super::facts::{Expr, Linear, Sum};
use super::walk::Simplifier;

impl Simplifier {
    /// Rebuilds a sum if that takes one operation, or a few that are paid for by terms that merge.
    pub(super) fn sum(&mut self, expr: Expr) -> Option<Atom> {
        let prim = self.prim(expr.args[0]);
        if let Some(dividend) = self.undivided(expr) {
            return Some(dividend);
        }
        let Sum { form, merges } = self.facts.sum(expr)?;
        let parts = form.terms().count() + usize::from(form.constant != 0);
        let scalings = form.terms().filter(|(_, factor)| factor.unsigned_abs() != 1).count();
        let operations = parts.saturating_sub(1) + scalings;
        (operations <= 1 + merges.min(2)).then(|| self.build_sum(prim, &form))
    }

    /// Adds the terms that vary least first, so that the partial sums can leave loops.
    fn build_sum(&mut self, prim: Prim, form: &Linear) -> Atom {
        let int = |value: i128| Atom::Const(Scalar::from_int(prim, value));
        let mut terms: Vec<_> = form.terms().map(|(var, factor)| (Atom::Var(var), factor)).collect();
        terms.sort_by_key(|&(term, factor)| (self.depth_of(term), factor < 0));
        let mut sum = int(form.constant);
        for (term, factor) in terms {
            let term = match int(factor.into()) {
                _ if factor.unsigned_abs() == 1 => term,
                zero if zero == int(0) => continue,
                factor => self.intern(Expr::new(Mul, &[term, factor])),
            };
            let expr = match (sum == int(0), factor == -1) {
                (true, false) => {
                    sum = term;
                    continue;
                }
                (true, true) => Expr::new(Neg, &[term]),
                (false, true) => Expr::new(Sub, &[sum, term]),
                (false, false) => Expr::new(Add, &[sum.min(term), sum.max(term)]),
            };
            sum = self.folded(expr).unwrap_or_else(|| self.intern(expr));
        }
        self.facts.canonical(sum)
    }

    /// `k / m * m + k % m` is `k`.
    fn undivided(&self, Expr { op, args: [a, b, _] }: Expr) -> Option<Atom> {
        [(a, b), (b, a)].into_iter().filter(|_| op == Add).find_map(|(multiple, remainder)| {
            let [k, m, _] = self.facts.operands_of(Rem, remainder)?;
            let quotient = self.cofactor(multiple, m)?;
            (self.facts.operands_of(Div, quotient)? == [k, m, m]).then_some(k)
        })
    }

    /// The other operand of a product with `factor`.
    fn cofactor(&self, product: Atom, factor: Atom) -> Option<Atom> {
        let [a, b, _] = self.facts.operands_of(Mul, product)?;
        [(a, b), (b, a)]
            .into_iter()
            .find(|&(_, this)| self.facts.canonical(this) == factor)
            .map(|(other, _)| other)
    }

    pub(super) fn division(&mut self, op: ScalarOp, a: Atom, b: Atom) -> Option<Atom> {
        let prim = self.prim(a);
        let int = |value: i128| Atom::Const(Scalar::from_int(prim, value));
        let pick = |(quotient, remainder)| if op == Div { quotient } else { remainder };
        match b.as_int() {
            Some(1) => return Some(pick((a, int(0)))),
            Some(-1) => return Some(pick((self.scalar(Neg, &[a]), int(0)))),
            _ => {}
        }
        if let Some(both) = self.row_and_column(a, b) {
            return Some(self.facts.canonical(pick(both)));
        }
        let divisor = b.as_int().filter(|&divisor| divisor > 0 && divisor.count_ones() == 1)?;
        self.facts.proves_natural(a).then(|| match op {
            Div => self.scalar(Shr, &[a, int(divisor.ilog2().into())]),
            _ => self.scalar(And, &[a, int(divisor - 1)]),
        })
    }

    /// `(i, j)` where `position` is `i * width + j` without wrapping, `i` is not negative, and `j` is
    /// from 0 below `width`.
    fn row_and_column(&mut self, position: Atom, width: Atom) -> Option<(Atom, Atom)> {
        let zero = Atom::Const(Scalar::zero(self.prim(position)));
        if self.facts.proves_in_range(position, width) {
            return Some((zero, position));
        }
        let addends = self.facts.operands_of(Add, position).map(|[a, b, _]| [(a, b), (b, a)]);
        addends.into_iter().flatten().chain([(position, zero)]).find_map(|(start, column)| {
            let row = self.cofactor(start, width)?;
            let proved = self.facts.proves_natural(row)
                && self.facts.proves_in_range(column, width)
                && self.facts.proves_exact(start)
                && self.facts.proves_exact(position);
            proved.then_some((row, column))
        })
    }
}
