//! The scalar rules. Each gives the same bits as the original for every input, but for the payload of
//! a NaN, so `x * 1.0` is `x` while `x + 0.0` and `x * 0.0` stay.

use kenaz_ir::ScalarOp::{self, *};
use kenaz_ir::{Atom, Prim, Scalar};

use super::facts::{Expr, Interval};
use super::walk::Simplifier;

fn boolean(value: bool) -> Atom {
    Atom::Const(value.into())
}

/// Puts the operands of an operation that commutes in order, with a constant last.
fn ordered(op: ScalarOp, operands: &[Atom]) -> Expr {
    match *operands {
        [a, b] if op.commutes() && b < a => Expr::new(op, &[b, a]),
        _ => Expr::new(op, operands),
    }
}

impl Simplifier {
    /// The value of a scalar operation on new operands.
    pub(super) fn scalar(&mut self, op: ScalarOp, operands: &[Atom]) -> Atom {
        let canonical = Expr::new(op, operands).args.map(|operand| self.facts.canonical(operand));
        let expr = ordered(op, &canonical[..operands.len()]);
        match self.folded(expr).or_else(|| self.rewritten(expr)) {
            Some(value) => self.facts.canonical(value),
            None => self.intern(expr),
        }
    }

    pub(super) fn is_total(&self, op: ScalarOp, operands: &[Atom]) -> bool {
        op.is_total(&self.builder.vars, operands)
    }

    /// Whether an operation takes too long to run where its result may not be needed.
    pub(super) fn is_costly(&self, op: ScalarOp, operands: &[Atom]) -> bool {
        match op {
            Math(_) | Sqrt => true,
            // Division by an integer constant is a multiplication.
            Div | Rem => operands[1].as_int().is_none(),
            _ => false,
        }
    }

    /// The bits of the maths functions differ between targets, so only the target computes them.
    pub(super) fn folded(&self, expr: Expr) -> Option<Atom> {
        let [a, b, c] = expr.args.map(Atom::as_const);
        let operands = [a?, b?, c?];
        if matches!(expr.op, Math(_)) {
            None
        } else {
            expr.op.eval(&operands[..expr.op.arity()]).map(Atom::Const)
        }
    }

    fn rewritten(&mut self, expr: Expr) -> Option<Atom> {
        let Expr { op, args: [a, b, c] } = expr;
        let prim = self.prim(a);
        match op {
            Select => self.select(a, b, c),
            Cast(to) => self.cast(to, a),
            Stencil(op) => self.stencil(op, expr.args),
            Bitcast(to) if to == prim => Some(a),
            Bitcast(to) if to.is_int() && prim.is_int() => Some(self.scalar(Cast(to), &[a])),
            Bitcast(_) => match self.facts.definition(a)? {
                Expr { op: Bitcast(_), args: [source, ..] } => Some(self.scalar(op, &[source])),
                _ => None,
            },
            _ if prim.is_float() => self.float(expr),
            Eq | Ne | Lt | Le => self.comparison(expr),
            Not => self.complement(a),
            And | Or | Xor => self.bitwise(expr).or_else(|| self.merge_constants(expr)),
            Add | Sub | Neg | Mul => self.sum(expr),
            Div | Rem => self.division(op, a, b),
            Min | Max if self.facts.proves_le(a, b, 0) => Some(if op == Min { a } else { b }),
            Min | Max if self.facts.proves_le(b, a, 0) => Some(if op == Min { b } else { a }),
            Min | Max => self.merge_constants(expr),
            Abs => self.facts.proves_natural(a).then_some(a),
            Shl | Shr => (b.as_int()? % i128::from(prim.bits()) == 0).then_some(a),
            _ => None,
        }
    }

    fn float(&mut self, Expr { op, args: [a, b, _] }: Expr) -> Option<Atom> {
        let prim = self.prim(a);
        let is = |operand: Atom, value: f64| operand == Scalar::from_float(prim, value).into();
        let inner = self.facts.definition(a).map(|inner| (inner.op, inner.args[0]));
        match (op, inner) {
            (Mul | Div, _) if is(b, 1.0) => Some(a),
            // The other zero would turn -0.0 into 0.0.
            (Add, _) if is(b, -0.0) => Some(a),
            (Sub, _) if is(b, 0.0) => Some(a),
            (Min | Max, _) if a == b => Some(a),
            (Lt, _) if a == b => Some(boolean(false)),
            (Neg, Some((Neg, source))) => Some(source),
            (Abs, Some((Neg | Abs, source))) => Some(self.scalar(Abs, &[source])),
            (Floor | Ceil | Trunc | RoundEven, Some((Floor | Ceil | Trunc | RoundEven, _))) => Some(a),
            _ => None,
        }
    }

    fn comparison(&mut self, expr: Expr) -> Option<Atom> {
        let Expr { op, args: [a, b, _] } = expr;
        if let (Eq | Ne, Some(value)) = (op, b.as_const().and_then(Scalar::as_bool)) {
            return Some(if value == (op == Eq) { a } else { self.scalar(Not, &[a]) });
        }
        let known = |expr| self.existing(expr)?.as_const()?.as_bool();
        if let Some(truth) = known(expr).or_else(|| Some(!known(self.opposite(expr)?)?)) {
            return Some(boolean(truth));
        }
        if self.prim(a) == Prim::Bool {
            return (a == b).then(|| boolean(matches!(op, Eq | Le)));
        }
        let strict = i128::from(op == Lt);
        match op {
            Lt | Le if self.facts.proves_le(a, b, strict) => Some(true),
            Lt | Le => self.facts.proves_le(b, a, 1 - strict).then_some(false),
            _ => self.equality(a, b).map(|equal| equal == (op == Eq)),
        }
        .map(boolean)
    }

    fn equality(&mut self, a: Atom, b: Atom) -> Option<bool> {
        let difference = self.facts.sum(Expr::new(Sub, &[a, b])).map(|sum| sum.form);
        if let Some(difference) = difference.filter(|form| form.terms().next().is_none()) {
            return Some(Scalar::from_int(self.prim(a), difference.constant).bits() == 0);
        }
        match [(a, b), (b, a)].map(|(low, high)| self.facts.proves_le(low, high, 0)) {
            [true, true] => Some(true),
            [true, false] => self.facts.proves_le(a, b, 1).then_some(false),
            [false, true] => self.facts.proves_le(b, a, 1).then_some(false),
            [false, false] => None,
        }
    }

    /// The comparison that is true exactly where this one is false. NaN denies an order one.
    fn opposite(&self, Expr { op, args: [a, b, _] }: Expr) -> Option<Expr> {
        match op {
            Eq => Some(Expr::new(Ne, &[a, b])),
            Ne => Some(Expr::new(Eq, &[a, b])),
            Lt if !self.prim(a).is_float() => Some(Expr::new(Le, &[b, a])),
            Le if !self.prim(a).is_float() => Some(Expr::new(Lt, &[b, a])),
            _ => None,
        }
    }

    fn complement(&mut self, a: Atom) -> Option<Atom> {
        let inner = self.facts.definition(a)?;
        if inner.op == Not {
            return Some(inner.args[0]);
        }
        let opposite = self.opposite(inner)?;
        Some(self.scalar(opposite.op, opposite.operands()))
    }

    fn are_complements(&self, a: Atom, b: Atom) -> bool {
        let Some(newer) = self.facts.definition(b) else { return false };
        (newer.op == Not && newer.args[0] == a)
            || self.opposite(newer).is_some_and(|opposite| Some(opposite) == self.facts.definition(a))
    }

    fn bitwise(&mut self, Expr { op, args: [a, b, _] }: Expr) -> Option<Atom> {
        let prim = self.prim(a);
        let (zero, ones) = (Scalar::zero(prim).into(), Scalar::from_bits(prim, u64::MAX).into());
        let (neutral, absorbing, dual) = if op == And { (ones, zero, Or) } else { (zero, ones, And) };
        let b_is = |op| self.facts.operands_of(op, b).is_some_and(|operands| operands.contains(&a));
        let masks_nothing = |mask: i128| {
            mask > 0 && (mask + 1).count_ones() == 1 && Interval::new(0, mask).contains(self.facts.range(a))
        };
        match op {
            _ if b == neutral => Some(a),
            Xor if a == b => Some(zero),
            Xor if b == ones => Some(self.scalar(Not, &[a])),
            Xor => None,
            _ if b == absorbing || self.are_complements(a, b) => Some(absorbing),
            _ if a == b || b_is(dual) => Some(a),
            _ if b_is(op) => Some(b),
            And if b.as_int().is_some_and(masks_nothing) => Some(a),
            _ => None,
        }
    }

    /// `(x op c) op d` is `x op (c op d)`, for an associative operation on integers.
    fn merge_constants(&mut self, Expr { op, args: [a, d, _] }: Expr) -> Option<Atom> {
        let [x, c, _] = self.facts.operands_of(op, a)?;
        let merged = op.eval(&[c.as_const()?, d.as_const()?])?;
        Some(self.scalar(op, &[x, merged.into()]))
    }

    fn select(&mut self, test: Atom, yes: Atom, no: Atom) -> Option<Atom> {
        if let Some(truth) = test.as_int() {
            return Some(if truth != 0 { yes } else { no });
        }
        if yes == no {
            return Some(yes);
        }
        // A choice that repeats the test takes the same side again.
        let settle = |choice: Atom, side: usize| match self.facts.operands_of(Select, choice) {
            Some(operands) if operands[0] == test => operands[side],
            _ if choice == test => boolean(side == 1),
            _ => choice,
        };
        let settled = (settle(yes, 1), settle(no, 2));
        if settled != (yes, no) {
            return Some(self.scalar(Select, &[test, settled.0, settled.1]));
        }
        let truth = |choice: Atom| choice.as_const().and_then(Scalar::as_bool);
        let logic = match (truth(yes), truth(no)) {
            (Some(value), _) => Some((value, !value, no)),
            (_, Some(value)) => Some((value, value, yes)),
            _ => None,
        };
        if let Some((value, negated, other)) = logic {
            let test = if negated { self.scalar(Not, &[test]) } else { test };
            return Some(self.scalar(if value { Or } else { And }, &[test, other]));
        }
        let Expr { op, args: [a, b, _] } = self.facts.definition(test)?;
        let is_int = self.prim(a).is_int();
        let between_operands = is_int && ((a, b) == (yes, no) || (a, b) == (no, yes));
        match op {
            Not => Some(self.scalar(Select, &[a, no, yes])),
            Lt | Le if between_operands => Some(self.scalar(if a == yes { Min } else { Max }, &[a, b])),
            Eq if between_operands => Some(no),
            Ne if between_operands => Some(yes),
            _ => None,
        }
    }

    fn cast(&mut self, to: Prim, value: Atom) -> Option<Atom> {
        let middle = self.prim(value);
        if middle == to {
            return Some(value);
        }
        // Few machines have an instruction that makes a float of a wide unsigned integer.
        let is_dear = |from| to.is_float() && matches!(from, Prim::U32 | Prim::U64);
        if is_dear(middle) && Interval::of_type(middle.signed()).contains(self.facts.range(value)) {
            let signed = self.scalar(Cast(middle.signed()), &[value]);
            return Some(self.scalar(Cast(to), &[signed]));
        }
        let [source, ..] = self.facts.operands_of(Cast(middle), value)?;
        let from = self.prim(source);
        let skips_middle = match (from.is_float(), middle.is_float()) {
            _ if is_dear(from)
                && middle.is_signed()
                && Interval::of_type(from.signed()).contains(self.facts.range(source)) =>
            {
                false
            }
            (false, false) => {
                let truncates_anyway = to.is_int() && middle.is_int() && to.bits() <= middle.bits();
                truncates_anyway || Interval::of_type(middle).contains(self.facts.range(source))
            }
            (true, true) => middle == Prim::F64,
            _ => false,
        };
        skips_middle.then(|| self.scalar(Cast(to), &[source]))
    }
}
