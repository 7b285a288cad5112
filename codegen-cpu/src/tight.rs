//! Loops that do little but add to many accumulators, as that of a register tile does. Their own instructions
//! count, so several steps share them.
//!
//! Note [The C compiler unrolls]
//!
//! Given the steps written out, GCC moves each accumulator to another register at every step, and spills some
//! where nearly all registers are taken. What it unrolls itself keeps its registers. So the steps are written out
//! only for Cranelift, which unrolls nothing.

use kenaz_imp::{Block, Expr, Instr, Type};

/// The most operations for each accumulator of such a loop.
pub(crate) const TIGHT: u32 = 2;
/// How many steps share a trip.
pub(crate) const TIGHT_STEPS: u16 = 4;
/// With fewer, each waits for its last step, and the loop's instructions run meanwhile.
const LEAST_ACCUMULATORS: u32 = 8;

/// Whether the vectorised body of a loop is tight.
pub(crate) fn is_tight(body: Block) -> bool {
    let is_vector = |ty| matches!(ty, Type::Vector { .. });
    let (mut accumulators, mut operations) = (0, 0);
    for stmt in body {
        match stmt.instr {
            Instr::Assign(var, _) => accumulators += u32::from(is_vector(var.ty)),
            Instr::Let(..) => {}
            _ => return false,
        }
        let count = |node| operations += u32::from(matches!(node, Expr::Op(_, ty, _) if is_vector(ty)));
        stmt.instr.for_each_node(count);
    }
    accumulators >= LEAST_ACCUMULATORS && operations <= TIGHT * accumulators
}
