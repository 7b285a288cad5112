//! Splits huge functions and kernels, since compilers take superlinear time in the size of a function
//! and limit how deep its blocks nest.
//!
//! It assumes a vectorised program. It guarantees one with the same behaviour, in which no function
//! or kernel is much larger than [`CpuTarget::function_nodes`] but for its own parameters and results.
//! Code that is no larger to begin with stays as it is.
//!
//! ```text
//! fn main(n) {                 fn part0(frame) { let a = ..; ..; frame[1] = a }
//!   let a = ..; ..             fn part1(frame) { let i = frame[2]; let a = frame[1]; .. }
//!   for i in 0..n {      =>    fn main(n) {
//!     .. a .. i ..               scratch frame; frame[0] = n; part0(frame)
//!   }                            for i in 0..frame[0] { frame[2] = i; part1(frame); .. }
//! }                            }
//! ```
//!
//! Each run of statements becomes a function, and only the branches and loops that are themselves
//! huge stay around the calls. A variable that crosses a cut lives in a [`frame`] in memory.
//! Passing it as an argument would make each call as long as the list of live variables.

mod frame;
mod outline;
mod plan;

use kenaz_imp::{
    Block, Builder, Bump, Callee, Expr, Function, Instr, Kernel, Program, Rewrite, Var, for_each_stmt,
};
use kenaz_ir::stack;
use rustc_hash::FxHashSet;

use self::frame::{Frame, Renaming, Views};
use self::outline::outline;
use self::plan::{DEEPEST, Limits};
use crate::CpuTarget;

/// Splits the functions and kernels of a vectorised program that are too large to compile quickly.
pub fn split_functions<'a>(arena: &'a Bump, program: Program<'a>, target: &CpuTarget) -> Program<'a> {
    let limits = Limits::of(target);
    stack::with_room(
        || if needs_splitting(&program, limits) { split(arena, &program, limits) } else { program },
    )
}

fn needs_splitting(program: &Program, limits: Limits) -> bool {
    let (mut found, mut kernels, mut launches) = (false, FxHashSet::default(), 0);
    for function in &program.functions {
        found = found || limits.is_huge(function.body);
        for_each_stmt(function.body, &mut |stmt| {
            if let Some(kernel) = stmt.instr.kernel() {
                found = found || limits.is_huge(kernel.body);
                kernels.insert(kernel.name);
                launches += 1;
            }
        });
    }
    // Each part has its own names for a kernel's uses, so two cannot share a kernel. Lowering shares none.
    found && launches == kernels.len()
}

fn split<'a>(arena: &'a Bump, program: &Program<'a>, limits: Limits) -> Program<'a> {
    let b = Builder::resume(arena, program);
    let mut splitter = Splitter { b: &b, limits, functions: Vec::new(), positions: Vec::new(), around: 0 };
    for function in &program.functions {
        let body = splitter.block(function.body);
        let (body, results) = splitter.body(function.name, function.params, body, function.results);
        splitter.positions.push(splitter.functions.len());
        splitter.functions.push(Function { body, results, ..*function });
    }
    let functions = splitter.functions;
    b.finish(functions, program.foreign.clone())
}

/// Rewriting a block splits its kernels and its deep expressions, and points its calls at the new positions
/// of their callees.
struct Splitter<'a, 'b> {
    b: &'b Builder<'a>,
    limits: Limits,
    functions: Vec<Function<'a>>,
    /// Where each of the original functions so far now is.
    positions: Vec<usize>,
    /// The operations around the current expression.
    around: usize,
}

impl<'a> Rewrite<'a> for Splitter<'a, '_> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        let b = self.b;
        if let Instr::While { state, head, test, body } = instr {
            // What is cut from a value must be computed just before it.
            state.iter().for_each(|&(var, first)| self.keep(Instr::Declare(var, first)));
            let (head, test) = b.block_with(|| {
                b.splice(self.block(head));
                self.expr(test)
            });
            return b.emit(Instr::While { state: &[], head, test, body: self.block(body) });
        }
        match self.parts_of(instr) {
            Instr::Call { callee: Callee::Defined(position), args, results } => {
                b.emit(Instr::Call { callee: Callee::Defined(self.positions[position]), args, results });
            }
            Instr::Launch { kernel, threads, parallel } => {
                let has_many_uses = kernel.uses.len() > self.limits.uses;
                let mut launch = |kernel: &Kernel<'a>| {
                    let given = [kernel.uses, &[kernel.thread]].concat();
                    let (body, _) = self.body(kernel.name, &given, kernel.body, &[]);
                    b.emit(Instr::Launch {
                        kernel: b.kernel(kernel.name, kernel.thread, body),
                        threads,
                        parallel,
                    });
                };
                if has_many_uses { with_uses_in_a_frame(b, kernel, launch) } else { launch(kernel) }
            }
            instr => b.emit(instr),
        }
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        let (around, is_cut) = (self.around, self.around + 1 == DEEPEST);
        self.around = if is_cut { 1 } else { around + 1 };
        let expr = self.operands_of(expr);
        self.around = around;
        if is_cut { self.b.bind(expr) } else { expr }
    }
}

impl<'a> Splitter<'a, '_> {
    /// What takes the place of a body and its results. `given` has the variables in scope at its start.
    fn body(
        &mut self,
        name: &str,
        given: &[Var],
        body: Block<'a>,
        results: &'a [Expr<'a>],
    ) -> (Block<'a>, &'a [Expr<'a>]) {
        if !self.limits.is_huge(body) {
            return (body, results);
        }
        let outer = self.b.span();
        self.b.set_span(body[0].span);
        let outlined =
            outline(self.b, &mut self.functions, name, given, &self.limits.pieces(self.b, body), results);
        self.b.set_span(outer);
        outlined
    }
}

/// Emits `launch` of a kernel that has one use in place of many. A statement that listed them all could
/// not be split.
fn with_uses_in_a_frame<'a>(b: &Builder<'a>, kernel: &Kernel<'a>, launch: impl FnOnce(&Kernel<'a>)) {
    Frame::of(kernel.uses.iter().copied()).around(b, |frame, address| {
        let host = Views::declare(b, address);
        kernel.uses.iter().for_each(|&var| frame.store(b, &host, var, var));
        let body = b.block(|| {
            let (inside, mut renaming) = (Views::declare(b, address), Renaming::new(b));
            for &var in kernel.uses {
                renaming.copies.insert(var, b.name(frame.load(b, &inside, var)));
            }
            b.splice(renaming.block(kernel.body));
        });
        launch(b.kernel(kernel.name, kernel.thread, body));
    });
}
