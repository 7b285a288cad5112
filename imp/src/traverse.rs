//! The one traversal of ImpCode, and the queries that derive from it.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use crate::{Block, Expr, Instr, Query, Stmt, Var};

/// A direct part of an instruction.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    /// A variable that it declares.
    Declares(Var),
    /// A variable that it changes.
    Assigns(Var),
    /// A value that it reads.
    Expr(Expr<'a>),
    /// A nested block.
    Block(Block<'a>),
}

impl<'a> Instr<'a> {
    /// Visits each direct part, in order of evaluation. A kernel's body is a nested block.
    pub fn for_each_part(self, mut f: impl FnMut(Part<'a>)) {
        use Part::{Assigns, Block, Declares, Expr};
        let mut all = |parts: &[Part<'a>]| parts.iter().copied().for_each(&mut f);
        match self {
            Self::Let(var, value) | Self::Declare(var, value) => all(&[Expr(value), Declares(var)]),
            Self::Assign(var, value) => all(&[Expr(value), Assigns(var)]),
            Self::Store { memory, index, value, hint: _ } => {
                all(&[Expr(memory.into()), Expr(index), Expr(value)])
            }
            Self::Compress { memory, index, value, keep } => {
                all(&[Expr(memory.into()), Expr(index), Expr(value), Expr(keep)])
            }
            Self::Prefetch(memory, index) => all(&[Expr(memory.into()), Expr(index)]),
            Self::StoreFence => {}
            Self::Copy { to, from, count } => all(&[Expr(to), Expr(from), Expr(count)]),
            Self::If { test, yes, no } => all(&[Expr(test), Block(yes), Block(no)]),
            Self::For { index, start, end, step: _, body } => {
                all(&[Expr(start), Expr(end), Declares(index), Block(body)])
            }
            Self::While { state, head, test, body } => {
                state.iter().for_each(|&(var, first)| all(&[Expr(first), Declares(var)]));
                all(&[Block(head), Expr(test), Block(body)]);
            }
            Self::Lanes { lane, count: _, body } => all(&[Declares(lane), Block(body)]),
            Self::EachLane(body) | Self::InTurn(body) => all(&[Block(body)]),
            Self::Scratch(memory, _) => all(&[Declares(memory)]),
            Self::Allocate { memory, shape, contents: _, result: _, site: _ } => {
                shape.iter().for_each(|&extent| all(&[Expr(extent)]));
                all(&[Declares(memory)]);
            }
            Self::Free(memory) => all(&[Expr(memory)]),
            Self::Fail(_, values) | Self::Print(_, values) => {
                values.iter().for_each(|&value| all(&[Expr(value)]))
            }
            Self::Call { callee: _, args, results } => {
                args.iter().for_each(|&arg| all(&[Expr(arg)]));
                results.iter().for_each(|&result| all(&[Declares(result)]));
            }
            Self::Launch { kernel, threads, parallel } => {
                all(&[Expr(threads), Expr(parallel), Declares(kernel.thread), Block(kernel.body)]);
            }
        }
    }
}

impl<'a> Expr<'a> {
    /// Visits this expression and each one inside it, outer ones first.
    pub fn for_each_node(self, f: &mut impl FnMut(Expr<'a>)) {
        f(self);
        match self {
            Self::Const(_) | Self::Var(_) | Self::Null(_) | Self::Data(..) => {}
            Self::Query(Query::Workers | Query::Worker) => {}
            Self::Query(Query::Address(memory)) => f(memory.into()),
            Self::Load(memory, index) | Self::Offset(memory, index) => {
                f(memory.into());
                index.for_each_node(f);
            }
            Self::Op(_, _, operands) | Self::Lane(_, _, operands) | Self::Vector(_, _, operands) => {
                operands.iter().for_each(|operand| operand.for_each_node(f));
            }
        }
    }

    /// Visits each mention of a variable.
    pub fn for_each_var(self, f: &mut impl FnMut(Var)) {
        self.for_each_node(&mut |node| {
            if let Self::Var(var) = node {
                f(var);
            }
        });
    }
}

/// Visits every statement at any depth, each before those nested in it.
pub fn for_each_stmt<'a>(block: Block<'a>, f: &mut impl FnMut(&'a Stmt<'a>)) {
    for stmt in block {
        f(stmt);
        stmt.instr.for_each_part(|part| {
            if let Part::Block(nested) = part {
                for_each_stmt(nested, f);
            }
        });
    }
}

/// The variables that a block mentions and does not declare, in a fixed order.
pub fn free_vars(block: Block<'_>) -> Vec<Var> {
    let (mut declared, mut mentioned) = (FxHashSet::default(), IndexSet::new());
    for_each_stmt(block, &mut |stmt| {
        stmt.instr.for_each_part(|part| match part {
            Part::Declares(var) => _ = declared.insert(var),
            Part::Assigns(var) => _ = mentioned.insert(var),
            Part::Expr(value) => value.for_each_var(&mut |var| _ = mentioned.insert(var)),
            Part::Block(_) => {}
        });
    });
    mentioned.into_iter().filter(|var| !declared.contains(var)).collect()
}
