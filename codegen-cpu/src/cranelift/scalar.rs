//! Expressions, and the operations of the IR on scalars or lane by lane. Each means exactly what
//! [`ScalarOp::eval`] does.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I8X16, I16X8, I64};
use cranelift_codegen::ir::{InstBuilder, Value};
use kenaz_imp::{Expr, Type, VectorOp};
use kenaz_ir::{Prim, ScalarOp};

use super::builder::{Emitter, is_vector, register_type};

impl Emitter<'_, '_> {
    pub(super) fn expr(&mut self, expr: Expr) -> Value {
        match expr {
            Expr::Const(value) => self.constant(value),
            Expr::Var(var) => self.values[&var],
            Expr::Load(memory, &index) => self.load(memory, index),
            Expr::Offset(memory, &index) => self.element_address(memory, index),
            Expr::Null(_) => self.ins().iconst(I64, 0),
            Expr::Data(position, _) => self.data(self.unit.constants[position]),
            Expr::Query(query) => self.query(query),
            Expr::Op(op, ty, &[a, b]) if op.divides(ty.prim()) => self.divide(op, ty, a, b),
            // As in C, the side that is not chosen reads nothing.
            Expr::Op(ScalarOp::Select, ty, &[test, yes, no])
                if !is_vector(ty) && (reads(yes) || reads(no)) =>
            {
                let test = self.expr(test);
                let side = |emitter: &mut Self, holds| vec![emitter.expr(if holds { yes } else { no })];
                self.either(test, None, &[register_type(ty)], side)[0]
            }
            Expr::Op(op, ty, operands) => {
                let args = self.exprs(operands);
                self.apply(op, operands[0].ty(), ty, &args)
            }
            Expr::Vector(op, ty, operands) => self.vector_op(op, ty, operands),
            Expr::Lane(..) => panic!("the vectoriser leaves no operation across lanes"),
        }
    }

    pub(super) fn exprs(&mut self, exprs: &[Expr]) -> Vec<Value> {
        exprs.iter().map(|&expr| self.expr(expr)).collect()
    }

    /// An operation whose first operand has type `from`, and whose result has type `to`.
    pub(super) fn apply(&mut self, op: ScalarOp, from: Type, to: Type, args: &[Value]) -> Value {
        use ScalarOp::*;
        let native = match (op, args) {
            (Select, &[test, yes, no]) => Some(self.select(test, yes, no)),
            (Bitcast(_), &[a]) => Some(self.view(a, register_type(to))),
            (Cast(_), &[a]) => self.cast(a, from, to),
            (_, &[a, b]) if op.is_comparison() => Some(self.compare(op, from.lane(), a, b)),
            _ if from.prim().is_float() => Some(self.float_op(op, args)),
            _ => self.integer_op(op, from, args),
        };
        native.unwrap_or_else(|| {
            let [from_lane, to_lane] = [from, to].map(|ty| Type::Scalar(ty.lane()));
            self.lane_by_lane(to, args, |emitter, args| emitter.apply(op, from_lane, to_lane, args))
        })
    }

    /// The last resort: a vector of what scalar code makes of each lane of some vectors.
    pub(super) fn lane_by_lane(
        &mut self,
        ty: Type,
        args: &[Value],
        mut scalar: impl FnMut(&mut Self, &[Value]) -> Value,
    ) -> Value {
        self.build(ty, |emitter, lane| {
            let args: Vec<_> = args.iter().map(|&arg| emitter.ins().extractlane(arg, lane)).collect();
            scalar(emitter, &args)
        })
    }

    /// Chooses by a `bool`, or lane by lane by a mask.
    pub(super) fn select(&mut self, test: Value, yes: Value, no: Value) -> Value {
        let (ty, mask) = (self.type_of(yes), self.type_of(test));
        if !mask.is_vector() {
            return self.ins().select(test, yes, no);
        }
        if !self.unit.is_x86() {
            let test = self.view(test, ty);
            return self.ins().bitselect(test, yes, no);
        }
        // Cranelift finds this instruction by itself only next to the comparison.
        let lanes = if mask == I16X8 { I8X16 } else { mask };
        let [test, yes, no] = [test, yes, no].map(|value| self.view(value, lanes));
        let chosen = self.ins().blendv(test, yes, no);
        self.view(chosen, ty)
    }

    /// `if a < b { a } else { b }` on floats, or the same with `>`, in the form that is one instruction.
    pub(super) fn extreme(&mut self, is_lesser: bool, a: Value, b: Value) -> Value {
        let (low, high) = if is_lesser { (a, b) } else { (b, a) };
        let (ty, test) = (self.type_of(a), self.ins().fcmp(FloatCC::LessThan, low, high));
        if !ty.is_vector() {
            return self.ins().select(test, a, b);
        }
        let test = self.view(test, ty);
        self.ins().bitselect(test, a, b)
    }

    pub(super) fn is_nonzero(&mut self, integer: Value) -> Value {
        self.ins().icmp_imm_u(IntCC::NotEqual, integer, 0)
    }

    fn compare(&mut self, op: ScalarOp, prim: Prim, a: Value, b: Value) -> Value {
        let (float, signed) = match op {
            ScalarOp::Eq => (FloatCC::Equal, IntCC::Equal),
            ScalarOp::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            ScalarOp::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            _ => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
        };
        match prim {
            _ if prim.is_float() => self.ins().fcmp(float, a, b),
            _ if prim.is_signed() => self.ins().icmp(signed, a, b),
            _ => self.ins().icmp(signed.unsigned(), a, b),
        }
    }

    fn float_op(&mut self, op: ScalarOp, args: &[Value]) -> Value {
        use ScalarOp::*;
        match (op, args) {
            (Neg, &[a]) => self.ins().fneg(a),
            (Abs, &[a]) => self.ins().fabs(a),
            (Sqrt, &[a]) => self.ins().sqrt(a),
            (Floor, &[a]) => self.ins().floor(a),
            (Ceil, &[a]) => self.ins().ceil(a),
            (Trunc, &[a]) => self.ins().trunc(a),
            (RoundEven, &[a]) => self.ins().nearest(a),
            (Add, &[a, b]) => self.ins().fadd(a, b),
            (Sub, &[a, b]) => self.ins().fsub(a, b),
            (Mul, &[a, b]) => self.ins().fmul(a, b),
            (Div, &[a, b]) => self.ins().fdiv(a, b),
            // Without the instruction, Cranelift calls `fma`.
            (MulAdd, &[a, b, c]) => self.ins().fma(a, b, c),
            // Cranelift's own `fmin` and `fmax` let NaN through.
            (Min | Max, &[a, b]) => {
                let (unless_nan, is_nan) =
                    (self.extreme(op == Min, a, b), self.ins().fcmp(FloatCC::Unordered, b, b));
                self.select(is_nan, a, unless_nan)
            }
            _ => panic!("`{}` of floats is written out before CLIF is emitted", op.name()),
        }
    }
}

fn reads(expr: Expr) -> bool {
    let mut reads = false;
    expr.for_each_node(&mut |node| {
        reads |= matches!(node, Expr::Load(..) | Expr::Vector(VectorOp::Load | VectorOp::Gather, ..));
    });
    reads
}
