//! Scalars: literals, arithmetic, indices, reads, assertions and prints.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Fault, Op, Prim, Scalar, StencilOp, VarId};

use super::Generator;
use super::scope::{ONE, ZERO};

impl Generator {
    /// Integers are mostly small, and sometimes at the edges of their type.
    pub(super) fn literal(&mut self, prim: Prim) -> Scalar {
        let Some((least, greatest)) = prim.int_range() else {
            if self.lies(8) {
                return self.wild_float(prim);
            }
            return Scalar::from_float(prim, f64::from(self.rng.i32(-32..=32)) / 4.0);
        };
        match self.rng.u32(..10) {
            _ if prim == Prim::Bool => self.rng.bool().into(),
            0 => Scalar::from_int(prim, self.one_of(&[least, least + 1, greatest - 1, greatest, -1])),
            1 => Scalar::from_bits(prim, self.rng.u64(..)),
            2 | 3 => Scalar::from_int(prim, self.rng.i128(0..=2)),
            _ => Scalar::from_int(prim, self.rng.i128(least.max(-9)..=20)),
        }
    }

    /// A scalar of any type: one in scope, or an element of an array.
    fn any_scalar(&mut self) -> Atom {
        match self.pick(|_, _| true) {
            Some(array) if self.builder.vars[array].is_array() => self.read(array),
            Some(scalar) => scalar.into(),
            None => {
                let prim = self.prim();
                self.literal(prim).into()
            }
        }
    }

    pub(super) fn scalar(&mut self, prim: Prim) -> Atom {
        let known = match self.rng.u32(..10) {
            0 | 1 if prim != Prim::Bool => return self.literal(prim).into(),
            0..8 => self.pick(|g, value| g.prim_of(value) == prim && g.shape(value).is_empty()),
            _ => None,
        };
        known.map(Atom::from).unwrap_or_else(|| {
            let other = self.any_scalar();
            self.convert(other, prim)
        })
    }

    pub(super) fn convert(&mut self, value: Atom, to: Prim) -> Atom {
        match self.prim_of(value) {
            from if from == to => value,
            _ if to.is_float() => self.convert_to_float(value, to),
            from if to == Prim::Bool && self.chance(85) => {
                let (op, bound) = (self.one_of(&[Lt, Le]), self.literal(from).into());
                let operands = self.one_of(&[[value, bound], [bound, value]]);
                self.op(op, operands)
            }
            _ => self.op(Cast(to), [value]),
        }
    }

    /// A value that changes with either operand.
    pub(super) fn mix(&mut self, a: Atom, b: Atom) -> Atom {
        let op = match self.prim_of(a) {
            prim if prim.is_float() => return self.float_sum(a, b),
            Prim::Bool => Xor,
            _ => self.one_of(&[Add, Sub, Xor]),
        };
        self.op(op, [a, b])
    }

    pub(super) fn arithmetic(&mut self) -> Option<()> {
        if self.chance(5) {
            return self.wrapping();
        }
        let a = self.any_scalar();
        let prim = self.prim_of(a);
        let result = match self.rng.u32(..20) {
            0 | 1 => {
                let to = self.prim();
                self.convert(a, to)
            }
            2 => {
                let (op, b) = (self.one_of(&[Eq, Ne, Lt, Le]), self.scalar(prim));
                self.op(op, [a, b])
            }
            3 | 4 => {
                let (test, b) = (self.scalar(Prim::Bool), self.scalar(prim));
                self.op(Select, [test, a, b])
            }
            _ if prim.is_float() => self.float_arithmetic(a),
            5 if prim == Prim::Bool => self.op(Not, [a]),
            _ if prim == Prim::Bool => {
                let (op, b) = (self.one_of(&[And, Or, Xor]), self.scalar(prim));
                self.op(op, [a, b])
            }
            5..8 => {
                let recast = Bitcast(if prim.is_signed() { prim.unsigned() } else { prim.signed() });
                let op = self.one_of(&[Neg, Not, Abs, CountOnes, LeadingZeros, TrailingZeros, recast]);
                self.op(op, [a])
            }
            8 | 9 => self.division(a),
            10 | 11 if prim == Prim::I64 => {
                let op = self.one_of(StencilOp::ALL);
                let operands = [a, self.scalar(prim), self.scalar(prim)];
                self.builder.scalar(Stencil(op), &operands[..op.arity()])
            }
            _ => {
                let op = self.one_of(&[Add, Add, Sub, Mul, Mul, MulHigh, Min, Max, And, Or, Xor, Shl, Shr]);
                let b = self.scalar(prim);
                let operands = self.one_of(&[[a, b], [a, b], [b, a]]);
                self.op(op, operands)
            }
        };
        if result != a {
            self.offer([result]);
        }
        Some(())
    }

    fn division(&mut self, dividend: Atom) -> Atom {
        let prim = self.prim_of(dividend);
        let (op, divisor) = (self.one_of(&[Div, Rem]), self.scalar(prim));
        if divisor.as_int().is_some_and(|divisor| divisor != 0) || self.takes_risk() {
            self.op(op, [dividend, divisor])
        } else if self.chance(40) {
            let odd = self.op(Or, [divisor, Scalar::from_int(prim, 1).into()]);
            self.op(op, [dividend, odd])
        } else {
            let is_safe = self.op(Ne, [divisor, Scalar::zero(prim).into()]);
            self.choose(is_safe, |g| g.op(op, [dividend, divisor]), |_| dividend)
        }
    }

    /// Brings any `i64` into `0..len`, which must not be empty.
    pub(super) fn below(&mut self, value: Atom, len: Atom) -> Atom {
        match self.rng.u32(..4) {
            0 => {
                let (last, raised) = (self.op(Sub, [len, ONE]), self.op(Max, [value, ZERO]));
                self.op(Min, [raised, last])
            }
            1 => {
                let unsigned = [value, len].map(|operand| self.op(Cast(Prim::U64), [operand]));
                let remainder = self.op(Rem, unsigned);
                self.op(Cast(Prim::I64), [remainder])
            }
            _ => {
                let remainder = self.op(Rem, [value, len]);
                self.op(Abs, [remainder])
            }
        }
    }

    /// An index that is in range without a guard, if `len` is known not to be zero here.
    fn safe_index(&mut self, len: Atom) -> Option<Atom> {
        let over_len = self.scope.indices.iter().filter(|&&(_, extent)| self.are_equal(extent, len));
        let indices: Vec<_> = over_len.map(|&(index, _)| index).collect();
        let Some(index) = self.rng.choice(indices) else {
            let len = len.as_int().filter(|&len| len > 0)? as i64;
            return Some(self.small(0..=len - 1));
        };
        Some(match self.rng.u32(..10) {
            0 => self.reversed(index, len),
            1 | 2 => {
                let near = self.nearby(index);
                self.below(near, len)
            }
            _ => index,
        })
    }

    pub(super) fn reversed(&mut self, index: Atom, len: Atom) -> Atom {
        let last = self.op(Sub, [len, ONE]);
        self.op(Sub, [last, index])
    }

    fn nearby(&mut self, index: Atom) -> Atom {
        let (op, by) = self.one_of(&[(Add, 1), (Sub, 1), (Add, 2), (Sub, 3), (Mul, 2), (Div, 2)]);
        self.op(op, [index, Atom::size(by)])
    }

    /// An index that is often below `len`, and may be any `i64`.
    pub(super) fn loose_index(&mut self, len: Atom) -> Atom {
        let (draw, outer) = (self.rng.u32(..10), self.rng.choice(&self.scope.indices).copied());
        if let (0..3, Some((index, _))) = (draw, outer) {
            return if draw == 0 { index } else { self.nearby(index) };
        }
        let is_integer = |g: &Self, value| g.prim_of(value).is_int() && g.shape(value).is_empty();
        let Some(any) = (draw < 9).then(|| self.pick(is_integer)).flatten() else {
            let last = len.as_int().is_none() && self.chance(30);
            return if last {
                self.op(Sub, [len, ONE])
            } else {
                self.small(0..=self.limit(len).clamp(1, 3) - 1)
            };
        };
        let any = self.convert(any.into(), Prim::I64);
        if draw == 3 {
            return any;
        }
        let beyond = self.op(Add, [len, ONE]);
        self.below(any, beyond)
    }

    /// Gives `inside` some indices into `space` where they are in range, and runs `outside` otherwise.
    pub(super) fn at_some_index(
        &mut self,
        space: &[Atom],
        inside: impl FnOnce(&mut Self, &[Atom]) -> Atom,
        outside: impl FnOnce(&mut Self) -> Atom,
    ) -> Atom {
        let (mut indices, mut guard) = (Vec::new(), None);
        for &len in space {
            let safe = self.chance(88).then(|| self.safe_index(len)).flatten();
            let index = safe.unwrap_or_else(|| self.loose_index(len));
            if safe.is_none() && !self.takes_risk() {
                let in_range = self.range_test(index, len);
                guard = guard.into_iter().chain([in_range]).reduce(|a, b| self.op(And, [a, b]));
            }
            indices.push(index);
        }
        match guard {
            Some(guard) => self.choose(guard, |g| inside(g, &indices), outside),
            None => inside(self, &indices),
        }
    }

    pub(super) fn read(&mut self, array: VarId) -> Atom {
        let default = self.literal(self.prim_of(array)).into();
        self.at_some_index(&self.shape(array), |g, indices| g.index(array, indices), |_| default)
    }

    /// An assertion or another check, or a print where it gives few lines.
    pub(super) fn observe(&mut self) -> Option<()> {
        let value = self.any_scalar();
        let shown = self.convert(value, Prim::I64);
        if self.runs <= 4 && self.chance(25) {
            self.emit(Op::Print { template: "saw {}".into(), values: vec![shown] });
            return Some(());
        }
        let holds = if self.risk > 0 && self.chance(60) {
            let forbidden = self.literal(Prim::I64).into();
            let op = self.one_of(&[Ne, Le]);
            self.op(op, [shown, forbidden])
        } else {
            let never = self.never(shown);
            self.op(Not, [never])
        };
        let fault =
            if self.chance(70) { Fault::Assertion("{} is not allowed".into()) } else { Fault::NegativeSize };
        self.builder.check(holds, fault, [shown]);
        Some(())
    }
}
