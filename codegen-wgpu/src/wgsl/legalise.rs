//! Writes out the instructions that stand for other ImpCode.
//!
//! Afterwards there is no `Copy`, no `AllowReads`, no allocation of zeros and no call of a defined
//! function. A function's body becomes a branch that is always taken, so that two calls of it
//! declare its variables in different scopes.

use kenaz_imp::{
    Block, Builder, Callee, Contents, DeviceOp, Expr, Function, Instr, Program, Rewrite, Type, Var,
};
use kenaz_ir::Scalar;

pub(super) fn legalise<'a>(b: &Builder<'a>, program: &Program<'a>, body: Block<'a>) -> Block<'a> {
    Legaliser { b, functions: &program.functions }.block(body)
}

struct Legaliser<'b, 'a> {
    b: &'b Builder<'a>,
    functions: &'b [Function<'a>],
}

impl<'a> Rewrite<'a> for Legaliser<'_, 'a> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        let b = self.b;
        match instr {
            Instr::Copy { to, from, count } => {
                let (to, from) = (b.name(to), b.name(from));
                b.repeat(0, count, 1, |index| b.store(to, index, b.load(from, index)));
            }
            Instr::Allocate { memory, shape, contents: Contents::Zeros, result, site } => {
                b.emit(Instr::Allocate { memory, shape, contents: Contents::Unspecified, result, site });
                b.repeat(0, b.product(shape), 1, |index| {
                    b.store(memory, index, Scalar::zero(memory.ty.prim()))
                });
            }
            Instr::Call { callee: Callee::Defined(position), args, results } => {
                self.inline(self.functions[position], args, results);
            }
            Instr::Device(DeviceOp::AllowReads { .. }) => {}
            _ => match self.parts_of(instr) {
                Instr::For { body: [], .. } => {}
                instr => b.emit(instr),
            },
        }
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        expr
    }
}

impl<'a> Legaliser<'_, 'a> {
    fn inline(&mut self, function: Function<'a>, args: &[Expr<'a>], results: &[Var]) {
        let b = self.b;
        for &result in results {
            let nothing = match result.ty {
                Type::Memory(prim) => Expr::Null(prim),
                ty => Scalar::zero(ty.prim()).into(),
            };
            b.emit(Instr::Declare(result, nothing));
        }
        let yes = b.block(|| {
            function.params.iter().zip(args).for_each(|(&param, &arg)| b.emit(Instr::Let(param, arg)));
            b.splice(self.block(function.body));
            results.iter().zip(function.results).for_each(|(&result, &value)| b.assign(result, value));
        });
        b.emit(Instr::If { test: Scalar::from(true).into(), yes, no: &[] });
    }
}
