//! Which programs have only one right result.

use kenaz::ir::{Conflict, Monoid, Op, Program, Scalar, ScalarOp, Stmt};

/// Whether no target has a choice in what a program gives. It errs towards no.
pub fn is_determined(program: &Program) -> bool {
    let is_fixed = |stmt: &Stmt| match &stmt.op {
        // Products may be contracted, and maths functions have a tolerance. The rest can tell zeros
        // or NaNs apart, which a target need not.
        Op::Scalar(op, operands) if operands.iter().any(|&operand| program.vars.prim(operand).is_float()) => {
            use ScalarOp::*;
            !matches!(op, Mul | MulAdd | Math(_) | Div | Bitcast(_))
        }
        Op::Unspecified(_) => false,
        Op::Reduce { monoid, .. } | Op::ReduceSegments { monoid, .. } | Op::Scan { monoid, .. } => {
            is_lawful(monoid)
        }
        Op::Scatter { target, .. } => {
            matches!(&target.conflict, Conflict::Combine(monoid) if is_lawful(monoid))
        }
        _ => true,
    };
    let mut all = true;
    program
        .functions
        .iter()
        .for_each(|function| function.body.for_each_stmt(&mut |stmt| all &= is_fixed(stmt)));
    all
}

/// Whether an operator is one commutative and associative operation on integers, from its neutral element.
fn is_lawful(Monoid { neutral, combine, .. }: &Monoid) -> bool {
    let ([neutral], [Stmt { results, op: Op::Scalar(op, operands), .. }]) =
        (&neutral[..], &combine.stmts[..])
    else {
        return false;
    };
    let Some(neutral) = neutral.as_const().filter(|neutral| neutral.prim().is_int()) else { return false };
    let Some((least, greatest)) = neutral.prim().int_range() else { return false };
    let right = match op {
        ScalarOp::Add | ScalarOp::Or | ScalarOp::Xor => 0,
        ScalarOp::Mul => 1,
        ScalarOp::And => -1,
        ScalarOp::Min => greatest,
        ScalarOp::Max => least,
        _ => return false,
    };
    neutral == Scalar::from_int(neutral.prim(), right)
        && *operands == [combine.params[0].into(), combine.params[1].into()]
        && combine.results == [results[0].into()]
}
