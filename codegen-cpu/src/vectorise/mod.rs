//! The vectoriser.

use kenaz_imp::{Block, Builder, Bump, Expr, Function, Instr, LaneOp, Program, Rewrite, StoreHint};
use kenaz_ir::Prim;

use crate::CpuTarget;

/// Turns each block of lanes into vector code.
pub fn vectorise<'a>(arena: &'a Bump, program: &Program<'a>, _target: &CpuTarget) -> Program<'a> {
    let b = Builder::resume(arena, program);
    let mut rewrite = OneLane { b: &b };
    let functions =
        program.functions.iter().map(|f| Function { body: rewrite.block(f.body), ..*f }).collect();
    b.finish(functions, program.foreign.clone())
}

struct OneLane<'a, 'b> {
    b: &'b Builder<'a>,
}

impl<'a> Rewrite<'a> for OneLane<'a, '_> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn block(&mut self, block: Block<'a>) -> Block<'a> {
        let b = self.b;
        b.block(|| {
            for stmt in block {
                b.set_span(stmt.span);
                match self.parts_of(stmt.instr) {
                    Instr::Lanes { lane, count, body } => {
                        assert_eq!(count, 1, "only blocks of one lane are handled");
                        b.emit(Instr::Let(lane, 0.into()));
                        b.splice(body);
                    }
                    Instr::EachLane(body) => b.splice(body),
                    Instr::Compress { memory, index, value, keep: _ } => {
                        b.emit(Instr::Store { memory, index, value, hint: StoreHint::Cached })
                    }
                    instr => b.emit(instr),
                }
            }
        })
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        match self.operands_of(expr) {
            Expr::Lane(LaneOp::Shuffle(pattern), _, operands) => operands[usize::from(pattern[0])],
            Expr::Lane(LaneOp::Extract(_) | LaneOp::Any, _, operands) => operands[0],
            Expr::Lane(LaneOp::Count, _, operands) => self.b.cast(operands[0], Prim::I64),
            expr => expr,
        }
    }
}
