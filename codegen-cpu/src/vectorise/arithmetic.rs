//! Scalar operations on all lanes. Each keeps its result out of wide registers where that is exact.

use kenaz_imp::{Expr, VectorOp};
use kenaz_ir::ScalarOp::{self, *};
use kenaz_ir::{Prim, Scalar};

use super::registers::Registers;
use super::value::{Parts, Value};

impl<'a> Registers<'a, '_> {
    /// Applies an operation. No lane's integer divisor may be zero.
    pub(super) fn op(&self, op: ScalarOp, operands: &[Value<'a>]) -> Value<'a> {
        if let Some(scalars) = operands.iter().map(|operand| operand.as_uniform()).collect::<Option<Vec<_>>>()
        {
            return Value::Uniform(self.scalar(op, &scalars));
        }
        let cheap = self.affine_op(op, operands).or_else(|| self.piecewise_op(op, operands));
        cheap.or_else(|| self.widened_op(op, operands)).unwrap_or_else(|| self.general_op(op, operands))
    }

    pub(super) fn general_op(&self, op: ScalarOp, operands: &[Value<'a>]) -> Value<'a> {
        let prim = operands[0].prim();
        match (op, operands) {
            (Select, &[test, yes, no]) => self.select(test, yes, no),
            (Cast(to), &[a]) => self.cast(a, to),
            _ if prim == Prim::Bool => self.logic(op, operands),
            (_, &[a, b]) if op.is_comparison() => self.compare(op, a, b),
            (_, &[a, b]) if op.divides(prim) => self.divide(op, a, b),
            (Bitcast(to), &[a]) => Value::Varying(self.reinterpret(self.parts(a), self.ty(to))),
            (Shl | Shr, &[a, Value::Uniform(count)]) => {
                Value::Varying(self.zip(&[self.parts(a)], |part| {
                    Expr::Op(op, part[0].ty(), self.b.slice(&[part[0], count]))
                }))
            }
            // Few machines shift narrow lanes by separate counts.
            (Shl | Shr, &[a, count]) if prim.bits() < 32 => {
                let count = self.op(And, &[count, Value::int(prim, (prim.bits() - 1).into())]);
                self.op(Cast(prim), &[self.op(op, &[a, count].map(|x| self.op(Cast(Prim::I32), &[x])))])
            }
            _ => self.lanewise(op, operands),
        }
    }

    pub(super) fn affine_op(&self, op: ScalarOp, operands: &[Value<'a>]) -> Option<Value<'a>> {
        let (base, stride) = match (op, operands) {
            (Add | Sub, &[a, b]) => {
                let (a, b) = (a.as_affine()?, b.as_affine()?);
                let stride = if op == Sub && a.1 == b.1 {
                    Scalar::zero(a.1.ty().prim()).into()
                } else {
                    self.scalar(op, &[a.1, b.1])
                };
                (self.scalar(op, &[a.0, b.0]), stride)
            }
            (Mul | Shl, &[Value::Affine { base, stride }, Value::Uniform(by)])
            | (Mul, &[Value::Uniform(by), Value::Affine { base, stride }]) => {
                (self.scalar(op, &[base, by]), self.scalar(op, &[stride, by]))
            }
            (Neg | Not, &[Value::Affine { base, stride }]) => {
                (self.scalar(op, &[base]), self.scalar(Neg, &[stride]))
            }
            (Cast(to) | Bitcast(to), &[a @ Value::Affine { base, stride }])
                if to.is_int() && to.bits() <= a.prim().bits() =>
            {
                (self.scalar(op, &[base]), self.scalar(op, &[stride]))
            }
            (Select, &[Value::Uniform(test), yes, no]) => {
                let (yes, no) = (yes.as_affine()?, no.as_affine()?);
                let stride = if yes.1 == no.1 { yes.1 } else { self.scalar(op, &[test, yes.1, no.1]) };
                (self.scalar(op, &[test, yes.0, no.0]), stride)
            }
            _ => return None,
        };
        Some(Value::affine(base, stride))
    }

    fn widened_op(&self, op: ScalarOp, operands: &[Value<'a>]) -> Option<Value<'a>> {
        let narrowly = |operands: &[Value<'a>]| Some(Value::widened(self.parts(self.op(op, operands))));
        match (op, operands) {
            (Add | Sub, &[Value::Widened { offset, narrow }, Value::Uniform(by)])
            | (Add, &[Value::Uniform(by), Value::Widened { offset, narrow }]) => {
                Some(Value::Widened { offset: self.scalar(op, &[offset, by]), narrow })
            }
            (And, &[a, bits] | &[bits, a])
                if a.prim() == Prim::I64
                    && bits.as_int().is_some_and(|bits| (0..1 << 31).contains(&bits)) =>
            {
                narrowly(&[a, bits].map(|operand| self.op(Cast(Prim::I32), &[operand])))
            }
            (Min | Max | And | Or | Xor, &[a, b]) => narrowly(&self.narrow_pair(a, b)?),
            (Div | Rem, &[a, b]) if b.as_int().is_some_and(|divisor| divisor > 0) => {
                narrowly(&self.narrow_pair(a, b)?)
            }
            (Select, &[test, yes, no]) => {
                let [yes, no] = self.narrow_pair(yes, no)?;
                narrowly(&[test, yes, no])
            }
            _ => None,
        }
    }

    /// Two `i64` values, at least one of them widened, as narrower integers of one type.
    pub(super) fn narrow_pair(&self, a: Value<'a>, b: Value<'a>) -> Option<[Value<'a>; 2]> {
        let prim =
            [a, b].iter().filter_map(|x| x.as_narrow()).map(Value::prim).max_by_key(|prim| prim.bits())?;
        let (least, greatest) = prim.int_range()?;
        let narrowed = |x: Value<'a>| {
            let (low, high) = match x.as_int() {
                Some(constant) => (constant, constant),
                None => x.as_narrow()?.prim().int_range()?,
            };
            (least <= low && high <= greatest).then(|| self.op(Cast(prim), &[x]))
        };
        Some([narrowed(a)?, narrowed(b)?])
    }

    fn select(&self, test: Value<'a>, yes: Value<'a>, no: Value<'a>) -> Value<'a> {
        if let Some(known) = test.as_int() {
            return if known != 0 { yes } else { no };
        }
        if yes.prim() == Prim::Bool {
            return self.op(Or, &[self.and(test, yes), self.and(self.not(test), no)]);
        }
        let (mask, ty) = (self.mask(test, yes.prim().bits()), self.ty(yes.prim()));
        let [kept, other] = [yes, no].map(|value| self.parts(value));
        let tests_less = |a: Parts<'a>, b: Parts<'a>| {
            (0..mask.len()).all(|k| self.names(mask[k], Expr::Op(Lt, ty.mask(), self.b.slice(&[a[k], b[k]]))))
        };
        for (op, a, b) in [(Min, kept, other), (Max, other, kept)] {
            if tests_less(a, b) {
                return if ty.prim().is_float() {
                    self.extreme(op, yes, no)
                } else {
                    self.lanewise(op, &[yes, no])
                };
            }
        }
        Value::Varying(match no {
            // Clearing bits is cheaper than blending.
            Value::Uniform(Expr::Const(zero)) if zero.bits() == 0 => {
                let kept = self.reinterpret(kept, ty.mask());
                self.reinterpret(self.zip(&[mask, kept], |parts| Expr::Op(And, ty.mask(), parts)), ty)
            }
            _ => self.zip(&[mask, kept, other], |parts| Expr::Op(Select, ty, parts)),
        })
    }

    /// No machine divides vectors of integers, so this goes through floats where they are exact.
    fn divide(&self, op: ScalarOp, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        let prim = a.prim();
        if let (Prim::I64, Value::Affine { .. }, Value::Uniform(divisor)) = (prim, a.usual(), b) {
            let is_small = self.b.and(self.b.lt(0, divisor), self.b.le(divisor, i64::from(i32::MAX)));
            let fits = self.pure(self.b.and(is_small, self.fits_i32(a)));
            return self.either(fits, prim, |fits| match fits {
                true => self.cast(self.op(op, &[a, b].map(|x| self.op(Cast(Prim::I32), &[x]))), prim),
                false => self.lanewise(op, &[a, b]),
            });
        }
        // The emitters multiply by the inverse of a constant.
        if b.as_int().is_some() || prim.bits() == 64 {
            return self.lanewise(op, &[a, b]);
        }
        // A quotient that is not whole is further from a whole number than rounding moves it.
        let (float, whole) = if prim.bits() < 32 { (Prim::F32, Prim::I32) } else { (Prim::F64, prim) };
        let quotient = |divisor| {
            let exact = self.op(Div, &[a, divisor].map(|x| self.op(Cast(float), &[x])));
            self.cast(self.truncate(exact, whole), prim)
        };
        let quotient = if prim == Prim::I32 {
            // `MIN / -1` is the one quotient that is out of range.
            let negates = self.op(Eq, &[b, Value::int(prim, -1)]);
            let ordinary = quotient(self.op(Select, &[negates, Value::int(prim, 1), b]));
            self.op(Select, &[negates, self.op(Neg, &[a]), ordinary])
        } else {
            quotient(b)
        };
        if op == Div { quotient } else { self.op(Sub, &[a, self.op(Mul, &[quotient, b])]) }
    }

    /// `Min` or `Max` of a float and one that is not NaN. If either is NaN, it gives the second.
    pub(super) fn extreme(&self, op: ScalarOp, any: Value<'a>, number: Value<'a>) -> Value<'a> {
        match (any, number) {
            (Value::Uniform(_), Value::Uniform(_)) => self.op(op, &[any, number]),
            _ => self.lanewise_vector(
                if op == Min { VectorOp::Lesser } else { VectorOp::Greater },
                &[any, number],
            ),
        }
    }
}
