//! Operators that are truly associative, with neutral elements that are truly neutral.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Monoid, Op, Prim, Scalar, ScalarOp, Type, VarId};

use super::{Generator, Grid};

/// A monoid on tuples of scalars. Its floats lie on [`Grid::TAME`] before they are summed.
pub(super) enum Algebra {
    /// One associative, commutative operation.
    Plain(ScalarOp, Prim),
    /// `a + b + k`, whose operator and neutral element both have a free variable.
    Shifted(Atom),
    /// The maximum, found by a branch.
    Branching(Prim),
    /// The greatest common divisor, found by a loop.
    Divisor(Prim),
    /// The greatest value, and the least `i64` that comes with it.
    ArgMax(Prim),
    /// The last value that is not zero. It does not commute.
    Last(Prim),
    /// The composition of maps `x -> a * x + b`, as `(b, a)`. It does not commute.
    Affine(Prim),
    /// The sum since the last true flag. It does not commute.
    Restarting(Prim),
    /// Two side by side.
    Pair(Box<[Algebra; 2]>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Any,
    Commutative,
}

impl Algebra {
    fn commutes(&self) -> bool {
        match self {
            Self::Last(_) | Self::Affine(_) | Self::Restarting(_) => false,
            Self::Pair(pair) => pair.iter().all(Self::commutes),
            _ => true,
        }
    }
}

impl Generator {
    /// A monoid whose first part is the rows below `depth` of `first`, and the other arrays of the
    /// same shape that it folds with it.
    pub(super) fn monoid_for(&mut self, first: VarId, depth: usize, order: Order) -> (Monoid, Vec<VarId>) {
        let Type { prim, shape } = self.type_of(first);
        let order = if self.lies(50) { Order::Any } else { order };
        let algebra = self.algebra(prim, order);
        let neutral = self.neutral(&algebra);
        let mut arrays = vec![first];
        for &part in &neutral[1..] {
            arrays.push(self.array_like(&Type { prim: self.prim_of(part), shape: shape.clone() }));
        }
        if matches!(algebra, Algebra::ArgMax(_)) && self.chance(60) {
            // A fold of its own index has code of its own.
            arrays[1] = self.map_one(&shape, |_, at| at[0]);
        }
        if matches!(algebra, Algebra::Affine(_)) {
            // Even factors would soon multiply to zero, and hide every earlier element.
            let one = Scalar::from_int(prim, 1).into();
            arrays[1] = array(self.elementwise(arrays[1].into(), |g, factor| g.op(Or, [factor, one])));
        }
        let arrays = arrays.into_iter().map(|wild| array(self.tame(wild))).collect();
        (self.monoid(&algebra, neutral, &shape[depth..]), arrays)
    }

    fn algebra(&mut self, prim: Prim, order: Order) -> Algebra {
        let is_number = prim != Prim::Bool;
        match self.rng.u32(..20) {
            0 if prim.is_int() => Algebra::Shifted(self.scalar(prim)),
            1 if is_number => Algebra::Branching(prim),
            2 if prim.is_int() && !prim.is_signed() && self.capacity < 10_000 => Algebra::Divisor(prim),
            3 | 4 if is_number => Algebra::ArgMax(prim),
            5 if order == Order::Any => Algebra::Last(prim),
            6..10 if order == Order::Any && prim.is_int() => Algebra::Affine(prim),
            9 | 10 if order == Order::Any && is_number => Algebra::Restarting(prim),
            11 | 12 => {
                let second = self.prim();
                Algebra::Pair(Box::new([prim, second].map(|prim| self.algebra(prim, order))))
            }
            _ if prim.is_float() => Algebra::Plain(self.one_of(&[Add, Add, Add, Min, Max]), prim),
            _ if is_number => {
                Algebra::Plain(self.one_of(&[Add, Add, Add, Mul, Min, Max, And, Or, Xor]), prim)
            }
            _ => Algebra::Plain(self.one_of(&[And, Or, Xor, Xor]), prim),
        }
    }

    /// The monoid that applies `algebra` at each point of `row`.
    pub(super) fn monoid(&mut self, algebra: &Algebra, mut neutral: Vec<Atom>, row: &[Atom]) -> Monoid {
        neutral.iter_mut().for_each(|part| *part = self.falsified(*part));
        if !row.is_empty() {
            neutral = atoms(self.map_over(row, |_, _| neutral));
        }
        let combine = self.nested(1, |g| {
            let parts = neutral.iter().chain(&neutral);
            let params: Vec<_> = parts.map(|&part| g.builder.param(g.type_of(part))).collect();
            if row.is_empty() {
                return g.combine(algebra, &atoms(params));
            }
            atoms(g.map_over(row, |g, indices| {
                let scalars: Vec<_> = params.iter().map(|&param| g.index(param, indices)).collect();
                g.combine(algebra, &scalars)
            }))
        });
        Monoid { neutral, combine, commutative: (algebra.commutes() || self.lies(60)) && self.chance(50) }
    }

    fn neutral(&mut self, algebra: &Algebra) -> Vec<Atom> {
        let number = |prim, value| Atom::Const(Scalar::from_int(prim, value));
        let tame = i128::from(Grid::TAME_BOUND);
        let range = |prim: Prim| prim.int_range().unwrap_or((-tame, tame));
        match *algebra {
            Algebra::Plain(Mul, prim) => vec![number(prim, 1)],
            Algebra::Plain(And, prim) => vec![number(prim, -1)],
            Algebra::Plain(Min, prim) => vec![number(prim, range(prim).1)],
            Algebra::Plain(Max, prim) | Algebra::Branching(prim) => vec![number(prim, range(prim).0)],
            Algebra::Plain(_, prim) | Algebra::Divisor(prim) | Algebra::Last(prim) => vec![number(prim, 0)],
            Algebra::Shifted(shift) => vec![self.op(Neg, [shift])],
            // A value that ties with no element may come with any index.
            Algebra::ArgMax(prim) if prim.is_float() => vec![number(prim, -tame - 1), Atom::size(-1)],
            Algebra::ArgMax(prim) => vec![number(prim, range(prim).0), Atom::size(i64::MAX)],
            Algebra::Affine(prim) => vec![number(prim, 0), number(prim, 1)],
            Algebra::Restarting(prim) => vec![number(prim, 0), number(Prim::Bool, 0)],
            Algebra::Pair(ref pair) => pair.iter().flat_map(|half| self.neutral(half)).collect(),
        }
    }

    fn combine(&mut self, algebra: &Algebra, operands: &[Atom]) -> Vec<Atom> {
        let (mut left, mut right) = operands.split_at(operands.len() / 2);
        let mut results = Vec::new();
        self.combine_next(algebra, &mut left, &mut right, &mut results);
        results.into_iter().map(|result| self.skewed(result, operands)).collect()
    }

    /// Combines as many of the first parts as `algebra` has, and moves past them.
    fn combine_next(
        &mut self,
        algebra: &Algebra,
        left: &mut &[Atom],
        right: &mut &[Atom],
        results: &mut Vec<Atom>,
    ) {
        let (a, b) = (left[0], right[0]);
        let combined = match *algebra {
            Algebra::Plain(op, _) => vec![self.op(op, [a, b])],
            Algebra::Shifted(shift) => {
                let sum = self.op(Add, [a, b]);
                vec![self.op(Add, [sum, shift])]
            }
            Algebra::Branching(_) => {
                let is_less = self.op(Lt, [a, b]);
                vec![self.choose(is_less, |_| b, |_| a)]
            }
            Algebra::Divisor(prim) => vec![self.euclid(prim, a, b)],
            Algebra::ArgMax(_) => {
                let tie = [self.op(Eq, [a, b]), self.op(Lt, [right[1], left[1]])];
                let reasons = [self.op(Lt, [a, b]), self.op(And, tie)];
                let right_wins = self.op(Or, reasons);
                (0..2).map(|part| self.op(Select, [right_wins, right[part], left[part]])).collect()
            }
            Algebra::Last(prim) => {
                let is_set = self.op(Ne, [b, Scalar::zero(prim).into()]);
                vec![self.op(Select, [is_set, b, a])]
            }
            Algebra::Affine(_) => {
                let scaled = self.op(Mul, [a, right[1]]);
                vec![self.op(Add, [scaled, b]), self.op(Mul, [left[1], right[1]])]
            }
            Algebra::Restarting(_) => {
                let sum = self.op(Add, [a, b]);
                vec![self.op(Select, [right[1], b, sum]), self.op(Or, [left[1], right[1]])]
            }
            Algebra::Pair(ref pair) => {
                return pair.iter().for_each(|half| self.combine_next(half, left, right, results));
            }
        };
        (*left, *right) = (&left[combined.len()..], &right[combined.len()..]);
        results.extend(combined);
    }

    fn euclid(&mut self, prim: Prim, a: Atom, b: Atom) -> Atom {
        let state = |g: &mut Self| [0; 2].map(|_| Atom::from(g.builder.param(Type::scalar(prim))));
        let test = self.nested(1, |g| {
            let [_, b] = state(g);
            vec![g.op(Ne, [b, Scalar::zero(prim).into()])]
        });
        let step = self.nested(1, |g| {
            let [a, b] = state(g);
            vec![b, g.op(Rem, [a, b])]
        });
        self.emit(Op::While { init: vec![a, b], test, step })[0].into()
    }

    /// The product of square integer matrices, where each result reads whole rows and columns.
    pub(super) fn matrix_product(&mut self, prim: Prim, side: Atom) -> Monoid {
        let identity = self.map_one(&[side; 2], |g, indices| {
            let on_diagonal = g.op(Eq, [indices[0], indices[1]]);
            g.op(Cast(prim), [on_diagonal])
        });
        let combine = self.nested(1, |g| {
            let [a, b] = [0; 2].map(|_| g.builder.param(g.type_of(identity)));
            atoms(g.map_over(&[side; 2], |g, at| {
                let terms = g.map_one(&[side], |g, k| {
                    let factors = [g.index(a, &[at[0], k[0]]), g.index(b, &[k[0], at[1]])];
                    g.op(Mul, factors)
                });
                vec![g.sum(terms)]
            }))
        });
        Monoid { neutral: vec![identity.into()], combine, commutative: false }
    }

    pub(super) fn addition(&mut self, prim: Prim) -> Monoid {
        self.monoid(&Algebra::Plain(Add, prim), vec![Scalar::zero(prim).into()], &[])
    }

    /// The sum of a vector of integers.
    pub(super) fn sum(&mut self, terms: VarId) -> Atom {
        let monoid = self.addition(self.prim_of(terms));
        self.emit(Op::Reduce { inputs: vec![terms], monoid })[0].into()
    }
}

pub(super) fn atoms(vars: Vec<VarId>) -> Vec<Atom> {
    vars.into_iter().map(Atom::from).collect()
}

pub(super) fn array(value: Atom) -> VarId {
    value.as_var().expect("an array is a variable")
}
