//! What is known of each scalar at the current point of the walk.
//!
//! A variable's definition holds wherever the variable is in scope. Everything else is a fact, which
//! holds from where it is learnt to the end of that body, and which [`Facts::rewind`] forgets.
//!
//! Note [Forms and wrapping]
//!
//! A fact is an interval, or a [`Linear`] form that is not negative. Both speak of the values that
//! variables really have, in unbounded arithmetic, so combining facts can never wrap. Wrapping
//! enters in one place: the definition `z = x + y` says only that `z` is *congruent* to the form
//! `x + y`. The prover uses it as an equation only after showing that the form is too close to `z`
//! to differ from it by a multiple of the modulus.

mod interval;
mod linear;
mod prove;

pub(super) use interval::Interval;
use kenaz_ir::{Atom, Prim, Scalar, ScalarOp, VarId};
pub(super) use linear::Linear;

/// How many definitions are opened to find the parts of a condition or the terms of a sum.
const MAX_OPENED: usize = 12;

/// How many of the latest facts of one kind, or about one variable, are tried.
const MAX_TRIED: usize = 8;

/// A scalar operation with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Expr {
    pub(super) op: ScalarOp,
    /// The last operand is repeated to fill the array.
    pub(super) args: [Atom; 3],
}

impl Expr {
    pub(super) fn new(op: ScalarOp, operands: &[Atom]) -> Self {
        Self { op, args: [0, 1, 2].map(|k| operands[k.min(operands.len() - 1)]) }
    }

    pub(super) fn operands(&self) -> &[Atom] {
        &self.args[..self.op.arity()]
    }
}

pub(super) struct Facts {
    /// The index of the first variable in `entries`. Earlier ones belong to the program that is read.
    base: usize,
    entries: Vec<Entry>,
    relations: Vec<Relation>,
    /// `[a, b, p]` where `p` is `a * b` without wrapping, provided that none is negative.
    products: Vec<[Atom; 3]>,
    /// Pairs of comparisons of which at least one holds.
    alternatives: Vec<[Atom; 2]>,
    /// The earlier state of each variable that changed.
    trail: Vec<(VarId, State)>,
    /// How many more steps the current query may take.
    fuel: u32,
}

#[derive(Clone, Copy)]
struct Entry {
    prim: Prim,
    definition: Option<Expr>,
    state: State,
}

#[derive(Clone, Copy)]
struct State {
    range: Interval,
    /// The latest relation that mentions the variable.
    relation: Option<u32>,
    /// An older variable of the same value, which replaces this one.
    equal: Option<VarId>,
    /// Whether the variable is known to equal the form of its definition.
    exact: bool,
}

/// A form that is not negative, in the list of one of its variables.
#[derive(Clone, Copy)]
struct Relation {
    form: Linear,
    earlier: Option<u32>,
}

/// A point to rewind to.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    trail: usize,
    relations: usize,
    products: usize,
    alternatives: usize,
}

/// A sum with its operands' definitions opened. It is congruent to the value, but may not equal it.
pub(super) struct Sum {
    pub(super) form: Linear,
    /// How many times a term met its like on the way, or a constant met another.
    pub(super) merges: usize,
}

impl Facts {
    pub(super) fn new(base: usize) -> Self {
        let (entries, relations, products, alternatives, trail) = Default::default();
        Self { base, entries, relations, products, alternatives, trail, fuel: 0 }
    }

    /// Every variable is declared before any other mention.
    pub(super) fn declare(&mut self, var: VarId, prim: Prim, definition: Option<Expr>) {
        let state = State { range: Interval::of_type(prim), relation: None, equal: None, exact: false };
        let (entry, position) = (Entry { prim, definition, state }, var.index() - self.base);
        if self.entries.len() <= position {
            self.entries.resize(position + 1, entry);
        }
        self.entries[position] = entry;
    }

    /// Bounds a variable by what is known of its operands here.
    pub(super) fn bound_by_operands(&mut self, var: VarId) {
        if let Entry { prim, definition: Some(Expr { op, args }), .. } = *self.entry(var)
            && !prim.is_float()
        {
            self.narrow(var, Interval::of_op(op, prim, args.map(|arg| self.range(arg))));
        }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark {
            trail: self.trail.len(),
            relations: self.relations.len(),
            products: self.products.len(),
            alternatives: self.alternatives.len(),
        }
    }

    pub(super) fn rewind(&mut self, mark: Mark) {
        for (var, state) in self.trail.drain(mark.trail..).rev() {
            self.entries[var.index() - self.base].state = state;
        }
        self.relations.truncate(mark.relations);
        self.products.truncate(mark.products);
        self.alternatives.truncate(mark.alternatives);
    }

    fn entry(&self, var: VarId) -> &Entry {
        &self.entries[var.index() - self.base]
    }

    fn change(&mut self, var: VarId) -> &mut State {
        let state = &mut self.entries[var.index() - self.base].state;
        self.trail.push((var, *state));
        state
    }

    fn prim(&self, atom: Atom) -> Prim {
        match atom {
            Atom::Var(var) => self.entry(var).prim,
            Atom::Const(value) => value.prim(),
        }
    }

    pub(super) fn definition(&self, atom: Atom) -> Option<Expr> {
        self.entry(atom.as_var()?).definition
    }

    /// The operands of an atom that `op` defines.
    pub(super) fn operands_of(&self, op: ScalarOp, atom: Atom) -> Option<[Atom; 3]> {
        self.definition(atom).filter(|expr| expr.op == op).map(|expr| expr.args)
    }

    pub(super) fn range(&self, atom: Atom) -> Interval {
        match atom {
            Atom::Var(var) => self.entry(var).state.range,
            Atom::Const(value) => value.as_int().map_or(Interval::ANY, |value| Interval::new(value, value)),
        }
    }

    /// The constant, or else the oldest variable, that is known to have the atom's value.
    pub(super) fn canonical(&self, atom: Atom) -> Atom {
        let Atom::Var(mut var) = atom else { return atom };
        loop {
            let Entry { prim, state, .. } = self.entry(var);
            match (state.range.single(), state.equal) {
                (Some(value), _) => return Scalar::from_int(*prim, value).into(),
                (None, Some(older)) => var = older,
                (None, None) => return var.into(),
            }
        }
    }

    /// Learns the value of a condition.
    pub(super) fn assume(&mut self, condition: Atom, truth: bool) {
        self.refuel();
        self.learn(condition, truth);
    }

    /// Learns that `low + gap <= high`.
    pub(super) fn assume_le(&mut self, low: Atom, high: Atom, gap: i128) {
        self.refuel();
        self.learn_le(low, high, gap);
    }

    /// Learns that `index` is from 0 below `extent`.
    pub(super) fn assume_index(&mut self, index: Atom, extent: Atom) {
        self.assume_le(Atom::size(0), index, 0);
        self.assume_le(index, extent, 1);
        // Now that the extent is positive, both sides of an alternative about it may bound another value,
        // as `len == extent || len == 1` does for a broadcast.
        for position in self.alternatives.len().saturating_sub(MAX_TRIED)..self.alternatives.len() {
            let sides = self.alternatives[position];
            let compared = sides.map(|side| self.definition(side).expect("each side is a comparison").args);
            let other = compared.into_iter().find_map(|[a, b, _]| {
                [(a, b), (b, a)].into_iter().find(|&(this, _)| self.canonical(this) == extent)?.1.as_var()
            });
            if let Some(other) = other {
                let [a, b] = sides.map(|side| {
                    self.supposing(|facts| facts.learn(side, true), |facts| facts.range(other.into()))
                });
                self.narrow(other, a.hull(b));
            }
        }
    }

    /// Learns that two integers are equal, and lets the older replace the other.
    pub(super) fn unify(&mut self, a: Atom, b: Atom) {
        let (a, b) = (self.canonical(a), self.canonical(b));
        if a != b {
            self.assume_le(a, b, 0);
            self.assume_le(b, a, 0);
            if let (Atom::Var(a), Atom::Var(b)) = (a, b) {
                self.change(a.max(b)).equal = Some(a.min(b));
            }
        }
    }

    /// Learns that `product` is `a * b` without wrapping, provided that none is negative.
    pub(super) fn assume_product(&mut self, a: Atom, b: Atom, product: Atom) {
        self.products.push([a, b, product]);
    }

    /// A condition and the conditions that it is made of, each with the value that `truth` forces.
    pub(super) fn implied(&self, condition: Atom, truth: bool) -> Vec<(Atom, bool)> {
        let mut found = vec![(condition, truth)];
        for position in 0..MAX_OPENED {
            let Some(&(part, truth)) = found.get(position) else { break };
            match (self.definition(part), truth) {
                (Some(Expr { op: ScalarOp::And, args: [a, b, _] }), true)
                | (Some(Expr { op: ScalarOp::Or, args: [a, b, _] }), false) => {
                    found.extend([(a, truth), (b, truth)]);
                }
                (Some(Expr { op: ScalarOp::Not, args: [a, ..] }), _) => found.push((a, !truth)),
                _ => {}
            }
        }
        found
    }

    fn learn(&mut self, condition: Atom, truth: bool) {
        let mut comparisons = Vec::new();
        for (part, truth) in self.implied(condition, truth) {
            let Atom::Var(var) = part else { continue };
            self.narrow(var, Interval::new(truth.into(), truth.into()));
            let is_on_integers = |expr: &Expr| expr.op.is_comparison() && self.prim(expr.args[0]).is_int();
            comparisons.extend(self.definition(part).filter(is_on_integers).map(|expr| (expr, truth)));
            if let Some([a, b, _]) = self.operands_of(ScalarOp::Or, part).filter(|_| truth)
                && [a, b].iter().all(|&side| self.definition(side).as_ref().is_some_and(is_on_integers))
            {
                self.alternatives.push([a, b]);
            }
        }
        // Constant bounds come first, because they show that the other operands did not wrap.
        comparisons.sort_by_key(|(expr, _)| expr.args.iter().all(|arg| arg.as_var().is_some()));
        for (Expr { op, args: [a, b, _] }, truth) in comparisons {
            match (op, truth) {
                (ScalarOp::Lt, true) => self.learn_le(a, b, 1),
                (ScalarOp::Le, true) => self.learn_le(a, b, 0),
                (ScalarOp::Lt, false) => self.learn_le(b, a, 0),
                (ScalarOp::Le, false) => self.learn_le(b, a, 1),
                (ScalarOp::Eq, true) | (ScalarOp::Ne, false) => {
                    self.learn_le(a, b, 0);
                    self.learn_le(b, a, 0);
                }
                _ if self.derives_le(a, b, 0) => self.learn_le(a, b, 1),
                _ if self.derives_le(b, a, 0) => self.learn_le(b, a, 1),
                _ => {}
            }
        }
    }

    fn learn_le(&mut self, low: Atom, high: Atom, gap: i128) {
        let Some(form) = Linear::slack(low, high, gap) else { return };
        self.record(form);
        // The same fact in older variables is found from goals that mention only those.
        let mut opened = form;
        for _ in 0..MAX_OPENED {
            let next = opened.terms().find_map(|(var, _)| opened.substitute(var, &self.equation(var)?));
            let Some(next) = next else { break };
            opened = next;
        }
        if opened != form {
            self.record(opened);
        }
    }

    /// Learns that a form is not negative.
    fn record(&mut self, form: Linear) {
        for (var, factor) in form.terms() {
            let rest = form.substitute(var, &Linear::constant(0));
            if let Some(most) = rest.and_then(|rest| self.extent(&rest)).map(|rest| rest.greatest) {
                let bound = most.div_euclid(i128::from(factor).abs());
                let Interval { least, greatest } = Interval::ANY;
                let range = match factor > 0 {
                    true => Interval::new(bound.saturating_neg(), greatest),
                    false => Interval::new(least, bound),
                };
                self.narrow(var, range);
            }
            if form.terms().nth(1).is_some() {
                let position = u32::try_from(self.relations.len()).expect("fewer than 2^32 facts");
                let earlier = self.change(var).relation.replace(position);
                self.relations.push(Relation { form, earlier });
            }
        }
    }

    /// A contradiction shows that the code is unreachable, and is ignored.
    fn narrow(&mut self, var: VarId, range: Interval) {
        let known = self.entry(var).state.range;
        if let Some(narrower) = known.meet(range).filter(|&narrower| narrower != known) {
            self.change(var).range = narrower;
        }
    }

    /// The values that a form may take, going by intervals alone.
    fn extent(&self, form: &Linear) -> Option<Interval> {
        form.terms().try_fold(Interval::new(form.constant, form.constant), |sum, (var, factor)| {
            let Interval { least, greatest } = self.entry(var).state.range;
            let (low, high) = if factor > 0 { (least, greatest) } else { (greatest, least) };
            let add = |sum: i128, value: i128| sum.checked_add(value.checked_mul(factor.into())?);
            Some(Interval::new(add(sum.least, low)?, add(sum.greatest, high)?))
        })
    }

    /// A form in the operands of an integer operation, to which its result is congruent.
    fn congruent(&self, Expr { op, args: [a, b, _] }: Expr) -> Option<Linear> {
        let prim = Some(self.prim(a)).filter(|prim| prim.is_int())?;
        // Adding a large unsigned constant is a subtraction.
        let signed = |value: Scalar| Scalar::from_bits(prim.signed(), value.bits()).as_int();
        let form = |atom: Atom| atom.as_const().and_then(signed).map_or(atom.into(), Linear::constant);
        let constant = b.as_const().and_then(signed).map(|value| value as i64);
        match op {
            ScalarOp::Add => form(a).plus(1, &form(b)),
            ScalarOp::Sub => Linear::from(a).plus(-1, &form(b)),
            ScalarOp::Neg => form(a).times(-1),
            ScalarOp::Not => form(a).times(-1)?.offset(-1),
            ScalarOp::Mul => form(a).times(constant?),
            ScalarOp::Shl => form(a).times(1 << constant?.rem_euclid(prim.bits().into())),
            _ => None,
        }
    }

    /// Opens an integer sum as far as a small budget allows.
    pub(super) fn sum(&self, expr: Expr) -> Option<Sum> {
        let mut sum = Sum { form: self.congruent(expr)?, merges: 0 };
        for _ in 0..MAX_OPENED {
            let form = sum.form;
            let open = |(var, _)| Some((var, self.congruent(self.entry(var).definition?)?));
            let Some((var, value)) = form.terms().filter_map(open).last() else { break };
            let Some(opened) = form.substitute(var, &value) else { break };
            sum.merges += usize::from(form.constant != 0 && value.constant != 0)
                + value.terms().filter(|&(var, _)| form.factor(var) != 0).count();
            sum.form = opened;
        }
        Some(sum)
    }
}
