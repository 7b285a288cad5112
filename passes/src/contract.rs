//! Picks the fused multiply-adds, so that every target and every copy of a loop rounds alike.
//!
//! ```text
//! %p = mul(%a, %b)                %n = neg(%c)
//! %s = sub(%p, %c)        =>      %s = mul_add(%a, %b, %n)
//! ```
//!
//! It takes any stage. A float product is contracted only when it then disappears: each of its uses
//! is a sum or a difference in the product's own body. So no multiplication is done twice for two
//! roundings, and none moves into a loop. Of two products in one sum, the earlier is taken.

use kenaz_ir::{Atom, Body, Builder, Op, Program, Scalar, ScalarOp, Stmt, VarId};
use rustc_hash::FxHashMap;

pub(crate) fn contract(program: Program) -> Program {
    let mut uses = vec![0; program.vars.len()];
    for function in &program.functions {
        function.body.for_each_use(&program.vars, &mut |var| uses[var.index()] += 1);
    }
    let stage = program.stage;
    Builder::rewrite(program, stage, |builder, _, mut body| {
        contract_body(builder, &uses, &mut body);
        body
    })
}

/// What becomes of a statement.
#[derive(Clone, Copy)]
enum Fate {
    Stays,
    /// A product that its sums absorb.
    Disappears,
    /// A sum whose operand at `side` is the product of `factors`.
    Absorbs {
        side: usize,
        factors: [Atom; 2],
    },
}

fn contract_body(builder: &mut Builder, uses: &[usize], body: &mut Body) {
    let fates = choose(builder, uses, &body.stmts);
    builder.enter();
    for (mut stmt, fate) in std::mem::take(&mut body.stmts).into_iter().zip(fates) {
        match fate {
            Fate::Stays => stmt.op.for_each_body_mut(|nested| contract_body(builder, uses, nested)),
            Fate::Disappears => continue,
            Fate::Absorbs { side, factors } => {
                builder.span = stmt.span;
                stmt.op = multiply_add(builder, &stmt.op, side, factors);
            }
        }
        builder.append(stmt);
    }
    body.stmts = builder.exit(Vec::new()).stmts;
}

fn choose(builder: &Builder, uses: &[usize], stmts: &[Stmt]) -> Vec<Fate> {
    // The position of each sum that a variable is an operand of, and on which side.
    let mut sums: FxHashMap<VarId, Vec<(usize, usize)>> = FxHashMap::default();
    for (position, stmt) in stmts.iter().enumerate() {
        let Op::Scalar(ScalarOp::Add | ScalarOp::Sub, operands) = &stmt.op else { continue };
        // `p + p` would still need `p`.
        for (side, operand) in operands.iter().enumerate().filter(|_| operands[0] != operands[1]) {
            if let Atom::Var(var) = *operand {
                sums.entry(var).or_default().push((position, side));
            }
        }
    }
    let mut fates = vec![Fate::Stays; stmts.len()];
    for (position, stmt) in stmts.iter().enumerate() {
        let (Op::Scalar(ScalarOp::Mul, factors), &[product]) = (&stmt.op, &stmt.results[..]) else {
            continue;
        };
        let sums = sums.remove(&product).unwrap_or_default();
        if builder.vars.prim(product).is_float()
            && sums.len() == uses[product.index()]
            && sums.iter().all(|&(sum, _)| matches!(fates[sum], Fate::Stays))
        {
            fates[position] = Fate::Disappears;
            for (sum, side) in sums {
                fates[sum] = Fate::Absorbs { side, factors: [factors[0], factors[1]] };
            }
        }
    }
    fates
}

/// Negates an operand and never the result, which would give an exact zero the wrong sign.
fn multiply_add(builder: &mut Builder, sum: &Op, side: usize, mut factors: [Atom; 2]) -> Op {
    let Op::Scalar(op, operands) = sum else { unreachable!("only a sum absorbs a product") };
    let mut addend = operands[1 - side];
    if *op == ScalarOp::Sub {
        let cheaper_factor = usize::from(factors[1].as_const().is_some());
        let negated = if side == 0 { &mut addend } else { &mut factors[cheaper_factor] };
        *negated = match *negated {
            Atom::Const(value) => {
                Scalar::from_bits(value.prim(), value.bits() ^ (1 << (value.prim().bits() - 1))).into()
            }
            variable => builder.scalar(ScalarOp::Neg, [variable]),
        };
    }
    Op::Scalar(ScalarOp::MulAdd, vec![factors[0], factors[1], addend])
}
