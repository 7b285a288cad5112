//! Turns the pieces of one body into functions and calls.
//!
//! Between two statements of a run, and anywhere outside runs, the frame has the current value of each
//! shared variable. So a function loads what it needs when it first needs it, and no call saves anything.

use std::{ptr, slice};

use indexmap::IndexSet;
use kenaz_imp::{
    Block, Builder, Callee, Expr, Function, Instr, Part, Rewrite, Slot, Stmt, Type, Var, for_each_stmt,
    free_vars,
};
use kenaz_ir::Prim;

use super::frame::{Frame, Renaming, Views};
use super::plan::{DEEPEST, Piece};

/// Adds the pieces of a body to `functions`, and gives the body and results that take its place.
/// `given` has the variables that are in scope at its start.
pub(super) fn outline<'a>(
    b: &Builder<'a>,
    functions: &mut Vec<Function<'a>>,
    name: &str,
    given: &[Var],
    pieces: &[Piece<'a>],
    results: &[Expr<'a>],
) -> (Block<'a>, &'a [Expr<'a>]) {
    let mut shared = Vec::new();
    find_shared(pieces, &mut shared);
    results.iter().for_each(|result| result.for_each_var(&mut |var| shared.push(var)));
    let name = b.arena().alloc_str(&format!("part of {name}"));
    b.block_with(|| {
        Frame::of(shared).around(b, |frame, address| {
            let here = Here { address, views: Views::declare(b, address) };
            let mut outliner = Outliner { b, functions, name, frame };
            given.iter().for_each(|&var| outliner.share(&here, var, var));
            outliner.pieces(&here, pieces, 0);
            let results: Vec<_> =
                results.iter().map(|&result| b.bind(outliner.value(&here, result))).collect();
            b.slice(&results)
        })
    })
}

fn find_shared(pieces: &[Piece], shared: &mut Vec<Var>) {
    for piece in pieces {
        match piece {
            Piece::Run(run) => shared.extend(free_vars(run)),
            Piece::Control { stmt, blocks, .. } => {
                stmt.instr.for_each_expr(|expr| expr.for_each_var(&mut |var| shared.push(var)));
                blocks.iter().for_each(|pieces| find_shared(pieces, shared));
            }
        }
    }
}

/// How the function that is being built reaches the frame.
struct Here {
    address: Var,
    views: Views,
}

struct Outliner<'a, 'o> {
    b: &'o Builder<'a>,
    functions: &'o mut Vec<Function<'a>>,
    name: &'a str,
    frame: &'o mut Frame,
}

impl<'a> Outliner<'a, '_> {
    /// `depth` counts the blocks that are open in the present function.
    fn pieces(&mut self, here: &Here, pieces: &[Piece<'a>], depth: usize) {
        for piece in pieces {
            match *piece {
                Piece::Run(run) => {
                    self.b.set_span(run[0].span);
                    self.call(here, |this, inside| this.run(inside, run));
                }
                Piece::Control { stmt, ref blocks, has_turn } => {
                    self.b.set_span(stmt.span);
                    if depth < DEEPEST || has_turn {
                        self.control(here, stmt.instr, blocks, depth + 1);
                    } else {
                        self.call(here, |this, inside| this.control(inside, stmt.instr, blocks, 1));
                    }
                }
            }
        }
    }

    /// Emits a call of a new function, whose body `fill` emits.
    fn call(&mut self, here: &Here, fill: impl FnOnce(&mut Self, &Here)) {
        let (b, address) = (self.b, self.b.var(Type::Scalar(Prim::I64)));
        let body = b.block(|| fill(self, &Here { address, views: Views::declare(b, address) }));
        let callee = Callee::Defined(self.functions.len());
        self.functions.push(Function {
            name: self.name,
            param_slots: &[Slot { prim: Prim::I64, rank: 0 }],
            result_slots: &[],
            params: b.slice(&[address]),
            body,
            results: &[],
        });
        b.emit(Instr::Call { callee, args: b.slice(&[here.address.into()]), results: &[] });
    }

    fn control(&mut self, here: &Here, instr: Instr<'a>, blocks: &[Vec<Piece<'a>>], depth: usize) {
        let b = self.b;
        let block =
            |this: &mut Self, position: usize| b.block(|| this.pieces(here, &blocks[position], depth));
        b.emit(match instr {
            Instr::If { test, .. } => {
                Instr::If { test: self.value(here, test), yes: block(self, 0), no: block(self, 1) }
            }
            Instr::For { index, start, end, step, .. } => {
                let (start, end) = (self.value(here, start), self.value(here, end));
                let body = b.block(|| {
                    self.share(here, index, index);
                    self.pieces(here, &blocks[0], depth);
                });
                Instr::For { index, start, end, step, body }
            }
            Instr::While { state, test, .. } => {
                let (head, test) = b.block_with(|| {
                    self.pieces(here, &blocks[0], depth);
                    self.value(here, test)
                });
                Instr::While { state, head, test, body: block(self, 1) }
            }
            Instr::InTurn(_) => Instr::InTurn(block(self, 0)),
            _ => panic!("only branches, loops and turns have blocks after the vectoriser"),
        });
    }

    fn run(&mut self, here: &Here, run: Block<'a>) {
        let (b, mut renaming) = (self.b, Renaming::new(self.b));
        for stmt in run {
            b.set_span(stmt.span);
            for var in free_vars(slice::from_ref(stmt)) {
                renaming.copies.entry(var).or_insert_with(|| b.declare(self.frame.load(b, &here.views, var)));
            }
            match stmt.instr {
                // Other functions may reach it through any address that is derived from this one.
                Instr::Scratch(memory, count) => {
                    b.emit(Instr::Let(memory, self.frame.scratch(b, &here.views, memory.ty.prim(), count)));
                }
                instr => renaming.keep(instr),
            }
            for var in written(stmt) {
                self.share(here, var, *renaming.copies.entry(var).or_insert(var));
            }
        }
    }

    /// An expression outside every run.
    fn value(&self, here: &Here, expr: Expr<'a>) -> Expr<'a> {
        let (b, mut renaming) = (self.b, Renaming::new(self.b));
        expr.for_each_var(&mut |var| {
            renaming.copies.entry(var).or_insert_with(|| b.name(self.frame.load(b, &here.views, var)));
        });
        renaming.expr(expr)
    }

    /// Gives the frame the value of `var`, which is in `copy`, if another function needs it.
    fn share(&self, here: &Here, var: Var, copy: Var) {
        if self.frame.holds(var) {
            self.frame.store(self.b, &here.views, var, copy);
        }
    }
}

/// The variables that a statement declares, or assigns at any depth.
fn written(stmt: &Stmt) -> IndexSet<Var> {
    let mut written = IndexSet::new();
    for_each_stmt(slice::from_ref(stmt), &mut |inner| {
        inner.instr.for_each_part(|part| match part {
            Part::Declares(var) if ptr::eq(inner, stmt) => _ = written.insert(var),
            Part::Assigns(var) => _ = written.insert(var),
            Part::Declares(_) | Part::Expr(_) | Part::Block(_) => {}
        });
    });
    written
}
