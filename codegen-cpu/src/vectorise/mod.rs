//! The vectoriser.
//!
//! It assumes that blocks of lanes keep the rules of [`Instr::Lanes`]. It guarantees a program
//! with no `Lanes`, `EachLane`, `Compress` or [`Expr::Lane`], whose vectors each fit one register
//! of the target, and in which an inactive lane touches no memory and divides nothing.
//!
//! ```text
//! lanes l in 0..16 {                  let a: f32x8 = load(&xs[i])
//!   let x = xs[add(i, l)]       =>    let b: f32x8 = load(&xs[add(i, 8)])
//!   ys[add(i, l)] = mul(x, x)         ys[i] = mul(a, a)
//! }                                   ys[add(i, 8)] = mul(b, b)
//! ```
//!
//! The method is that of Karrenberg and Hack, "Whole-function vectorization" (CGO 2011), on
//! structured code. [`facts`] finds the variables that lanes may disagree on. [`control`] then
//! walks the block once, and keeps each value in the cheapest form of [`value`] that is exact,
//! until an operation needs it in [`registers`]. [`prune`] drops what turned out not to be needed.

mod aliases;
mod arithmetic;
mod control;
mod convert;
mod facts;
mod loops;
mod masks;
mod memory;
mod piecewise;
mod prune;
mod registers;
mod tiles;
mod value;
mod variables;

use kenaz_imp::{Builder, Bump, Expr, Function, Instr, LaneOp, Program, Rewrite, StoreHint, Var};
use kenaz_ir::{Prim, stack};
use rustc_hash::FxHashMap;

use self::aliases::Aliases;
pub(crate) use self::tiles::PIECE_BYTES;
use crate::CpuTarget;

/// Turns each block of lanes into vector code.
pub fn vectorise<'a>(arena: &'a Bump, program: &Program<'a>, target: &CpuTarget) -> Program<'a> {
    let b = Builder::resume(arena, program);
    let functions = stack::with_room(|| {
        let context = Context { b: &b, target, aliases: &Aliases::in_program(program) };
        let mut rewrite = OneLane { context, renamed: FxHashMap::default() };
        program.functions.iter().map(|f| Function { body: rewrite.block(f.body), ..*f }).collect()
    });
    b.finish(functions, program.foreign.clone())
}

/// What holds for the whole program.
#[derive(Clone, Copy)]
struct Context<'a, 'c> {
    b: &'c Builder<'a>,
    target: &'c CpuTarget,
    aliases: &'c Aliases,
}

/// Rewrites code that runs in one lane, and vectorises the wider blocks in it.
struct OneLane<'a, 'c> {
    context: Context<'a, 'c>,
    /// For the body of an `EachLane`: what holds this lane's value of each outer variable.
    renamed: FxHashMap<Var, Var>,
}

impl<'a> Rewrite<'a> for OneLane<'a, '_> {
    fn builder(&self) -> &Builder<'a> {
        self.context.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        let b = self.context.b;
        match instr {
            Instr::Lanes { lane, count: 1, body } => {
                b.emit(Instr::Let(lane, 0.into()));
                b.splice(self.block(body));
            }
            Instr::Lanes { lane, count, body } => {
                b.splice(prune::prune(b, control::vectorise_lanes(self.context, lane, count, body)));
            }
            Instr::EachLane(body) => b.splice(self.block(body)),
            // A value that is not kept may still be written.
            Instr::Compress { memory, index, value, keep: _ } => {
                self.keep(Instr::Store { memory, index, value, hint: StoreHint::Cached });
            }
            _ => self.keep(instr),
        }
    }

    fn var(&mut self, var: Var) -> Var {
        self.renamed.get(&var).copied().unwrap_or(var)
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        match self.operands_of(expr) {
            Expr::Lane(LaneOp::Shuffle(pattern), _, operands) => operands[usize::from(pattern[0])],
            Expr::Lane(LaneOp::Extract(_) | LaneOp::Any, _, operands) => operands[0],
            Expr::Lane(LaneOp::Count, _, operands) => self.context.b.cast(operands[0], Prim::I64),
            expr => expr,
        }
    }
}
