//! The rules for expressions.

use kenaz_ir::{Prim, ScalarOp};

use super::{Machine, Rule, Verdict, Verifier};
use crate::{DeviceQuery, Expr, LaneOp, Query, SizeId, Type, Var};

pub(super) const INDEX: Type = Type::Scalar(Prim::I64);
pub(super) const BOOL: Type = Type::Scalar(Prim::Bool);

impl<'a> Verifier<'_, 'a> {
    pub(super) fn expr(&mut self, expr: Expr<'a>) -> Verdict {
        match expr {
            Expr::Const(_) | Expr::Null(_) => Ok(()),
            Expr::Var(var) => self.look_up(var).map(drop),
            Expr::Load(memory, &index) | Expr::Offset(memory, &index) => self.element(memory, index),
            Expr::Data(position, prim) => {
                let exists = self.program.constants.get(position).is_some_and(|array| array.prim() == prim);
                self.require(
                    exists,
                    Rule::Reference,
                    format_args!("there is no constant {position} of {prim}"),
                )
            }
            Expr::Query(query) => {
                self.query_place(query)?;
                match query {
                    Query::Address(memory) => self.address(memory.into()),
                    Query::Device(DeviceQuery::GetSize(size)) => self.size(size),
                    _ => Ok(()),
                }
            }
            Expr::Op(op, ty, operands) => {
                operands.iter().try_for_each(|&operand| self.expr(operand))?;
                self.require(
                    is_well_typed(op, ty, operands),
                    Rule::Type,
                    format_args!("{expr} is not a {ty}"),
                )?;
                self.require(
                    !op.is_written_out(ty.prim()),
                    Rule::Place,
                    format_args!("`{}` is not written out", op.name()),
                )
            }
            Expr::Lane(op, ty, operands) => {
                self.in_lanes("an operation across lanes")?;
                let (count, operand, result) = match op {
                    LaneOp::Shuffle(_) => (2, ty, ty),
                    LaneOp::Extract(_) => (1, ty, ty),
                    LaneOp::Any => (1, BOOL, BOOL),
                    LaneOp::Count => (1, BOOL, INDEX),
                };
                self.require(
                    operands.len() == count && ty == result,
                    Rule::Type,
                    format_args!("{expr} is not a {ty}"),
                )?;
                self.all_typed(operands, operand)
            }
            Expr::Vector(_, _, operands) => {
                self.on(Machine::Cpu, "a vector operation")?;
                operands.iter().try_for_each(|&operand| self.expr(operand))
            }
        }
    }

    pub(super) fn typed(&mut self, expr: Expr<'a>, ty: Type) -> Verdict {
        self.expr(expr)?;
        self.require(expr.ty() == ty, Rule::Type, format_args!("{expr} is a {}, not a {ty}", expr.ty()))
    }

    pub(super) fn all_typed(&mut self, exprs: &[Expr<'a>], ty: Type) -> Verdict {
        exprs.iter().try_for_each(|&expr| self.typed(expr, ty))
    }

    pub(super) fn address(&mut self, expr: Expr<'a>) -> Verdict {
        self.typed(expr, Type::Memory(expr.ty().prim()))
    }

    pub(super) fn element(&mut self, memory: Var, index: Expr<'a>) -> Verdict {
        self.address(memory.into())?;
        self.typed(index, INDEX)
    }

    pub(super) fn size(&self, size: SizeId) -> Verdict {
        self.require(
            size.0 < self.program.sizes.len(),
            Rule::Reference,
            format_args!("there is no size {}", size.0),
        )
    }
}

fn is_well_typed(op: ScalarOp, ty: Type, operands: &[Expr]) -> bool {
    let types = || operands.iter().map(|operand| operand.ty());
    if types().chain([ty]).all(|ty| matches!(ty, Type::Scalar(_))) {
        return op.result(&types().map(Type::prim).collect::<Vec<_>>()) == Some(ty.prim());
    }
    operands.len() == op.arity() && ty.lanes() > 1 && !types().any(|ty| matches!(ty, Type::Memory(_)))
}
