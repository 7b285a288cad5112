//! Indices that are affine except where they meet a border: clamped, rotated and wrapped ones.
//!
//! A scalar test tells whether this group of lanes lies within one piece. A load is then a plain
//! one, and only the few groups that cross a border go lane by lane.

use kenaz_imp::Expr;
use kenaz_ir::Prim;
use kenaz_ir::ScalarOp::{self, *};

use super::registers::Registers;
use super::value::{MOST_DEFERRED, Piecewise, Value};

impl<'a> Registers<'a, '_> {
    /// The result of an operation on `i64` values, if it is affine in most groups of lanes.
    pub(super) fn piecewise_op(&self, op: ScalarOp, operands: &[Value<'a>]) -> Option<Value<'a>> {
        let numbers = &operands[usize::from(op == Select)..];
        let is_small = operands.iter().map(|operand| operand.deferred()).sum::<usize>() < MOST_DEFERRED;
        if !is_small || !numbers.iter().all(|x| x.prim() == Prim::I64 && x.usual().as_affine().is_some()) {
            return None;
        }
        let (holds, usual) = match (op, operands) {
            (Min | Max, &[limit @ Value::Uniform(_), a] | &[a, limit @ Value::Uniform(_)]) => {
                (if op == Min { self.surely(Le, a, limit) } else { self.surely(Le, limit, a) }, a.usual())
            }
            (Select, &[test @ Value::Test(..), yes, no]) => self.usual_choice(test, yes, no)?,
            (Div | Rem, &[a, Value::Uniform(divisor)]) => self.usual_division(op, a, divisor)?,
            (Add | Sub | Mul | Shl | Neg, _) => {
                let usual = self.affine_op(op, &operands.iter().map(|x| x.usual()).collect::<Vec<_>>())?;
                (self.all(operands.iter().map(|x| x.is_usual())), usual)
            }
            _ => return None,
        };
        let piecewise = Piecewise { op, operands: self.b.slice(operands), holds, usual };
        (holds.as_int() != Some(0)).then(|| Value::Piecewise(self.b.arena().alloc(piecewise)))
    }

    fn usual_choice(&self, test: Value<'a>, yes: Value<'a>, no: Value<'a>) -> Option<(Expr<'a>, Value<'a>)> {
        let [always, never] = [self.not(test), test].map(|other| self.scalar(Not, &[self.maybe_any(other)]));
        let [takes_yes, takes_no] = [self.all([always, yes.is_usual()]), self.all([never, no.is_usual()])];
        match (yes.usual(), no.usual()) {
            (usual @ Value::Affine { .. }, Value::Uniform(_)) => Some((takes_yes, usual)),
            (Value::Uniform(_), usual @ Value::Affine { .. }) => Some((takes_no, usual)),
            (yes @ Value::Affine { .. }, no) => {
                let usual = self.affine_op(Select, &[Value::Uniform(always), yes, no])?;
                Some((self.scalar(Or, &[takes_yes, takes_no]), usual))
            }
            _ => None,
        }
    }

    /// Lanes that are close together usually share a quotient.
    fn usual_division(&self, op: ScalarOp, a: Value<'a>, divisor: Expr<'a>) -> Option<(Expr<'a>, Value<'a>)> {
        let b = self.b;
        if divisor.as_int().is_some_and(|divisor| divisor < self.count.into()) {
            return None;
        }
        let (is_straight, lowest, highest) = self.extent(a);
        let quotient = self.scalar(Div, &[lowest, divisor]);
        let multiple = self.scalar(Mul, &[quotient, divisor]);
        let holds = self.all([is_straight, b.le(0, lowest), b.lt(b.sub(highest, multiple), divisor)]);
        let remainder = self.affine_op(Sub, &[a.usual(), Value::Uniform(multiple)])?;
        Some((holds, if op == Div { Value::Uniform(quotient) } else { remainder }))
    }
}
