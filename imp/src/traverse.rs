//! The one traversal of ImpCode, and the queries that derive from it.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use crate::{AtomicOp, Block, Builder, DeviceOp, Expr, Group, Instr, Kernel, LocalMemory, Query, Stmt, Var};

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
            Self::Compress { memory, index, value, keep }
            | Self::StoreMasked { memory, index, value, mask: keep } => {
                all(&[Expr(memory.into()), Expr(index), Expr(value), Expr(keep)])
            }
            Self::Prefetch(memory, index) => all(&[Expr(memory.into()), Expr(index)]),
            Self::StoreFence | Self::Poll => {}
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
            Self::Device(op) => op.for_each_part(f),
        }
    }

    /// Visits each value that it reads, but not those of its nested blocks.
    pub fn for_each_expr(self, mut f: impl FnMut(Expr<'a>)) {
        self.for_each_part(|part| {
            if let Part::Expr(expr) = part {
                f(expr);
            }
        });
    }

    /// Visits each node of those values.
    pub fn for_each_node(self, mut f: impl FnMut(Expr<'a>)) {
        self.for_each_expr(|expr| expr.for_each_node(&mut f));
    }

    /// The kernel that it launches, if any.
    pub fn kernel(self) -> Option<&'a Kernel<'a>> {
        match self {
            Self::Launch { kernel, .. } | Self::Device(&DeviceOp::Dispatch { kernel, .. }) => Some(kernel),
            _ => None,
        }
    }
}

impl<'a> DeviceOp<'a> {
    fn for_each_part(self, mut f: impl FnMut(Part<'a>)) {
        use Part::{Block, Declares, Expr};
        let mut all = |parts: &[Part<'a>]| parts.iter().copied().for_each(&mut f);
        match self {
            Self::Dispatch { kernel, groups } => {
                all(&groups.map(Expr));
                kernel.group.iter().for_each(|group| all(&group.size.map(Expr)));
                kernel.local().iter().for_each(|block| all(&[Expr(block.count)]));
                kernel.local().iter().for_each(|block| all(&[Declares(block.memory)]));
                all(&[Declares(kernel.thread), Block(kernel.body)]);
            }
            Self::Transpose { to, from, count, rows, columns } => {
                all(&[to, from, count, rows, columns].map(Expr))
            }
            Self::CmpSizeLe { result, size: _, value } => all(&[Expr(value), Declares(result)]),
            Self::Barrier(_) | Self::Fence(_) => {}
            Self::Atomic { old, op, memory, index, value } => {
                all(&[Expr(memory.into()), Expr(index), Expr(value)]);
                if let AtomicOp::CompareExchange(expected) = op {
                    all(&[Expr(expected)]);
                }
                all(&[Declares(old)]);
            }
            Self::AllowReads { memory, count } => all(&[Expr(memory), Expr(count)]),
        }
    }
}

impl<'a> Expr<'a> {
    /// Visits this expression and each one inside it, outer ones first.
    pub fn for_each_node(self, f: &mut impl FnMut(Expr<'a>)) {
        f(self);
        match self {
            Self::Const(_) | Self::Var(_) | Self::Null(_) | Self::Data(..) => {}
            Self::Query(Query::Workers | Query::Worker | Query::Device(_)) => {}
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

/// A rewrite of the parts of instructions. By default it rebuilds a part from its rewritten parts.
pub trait Rewrite<'a> {
    /// The builder whose arena holds the new nodes.
    fn builder(&self) -> &Builder<'a>;

    /// What replaces a block.
    fn block(&mut self, block: Block<'a>) -> Block<'a> {
        let span = self.builder().open_block();
        for stmt in block {
            self.builder().set_span(stmt.span);
            self.instr(stmt.instr);
        }
        self.builder().close_block(span)
    }

    /// Emits the statements, if any, that replace one. They keep its position in the source.
    fn instr(&mut self, instr: Instr<'a>) {
        self.keep(instr);
    }

    /// Emits the same instruction with its direct parts rewritten.
    fn keep(&mut self, instr: Instr<'a>) {
        let instr = self.parts_of(instr);
        self.builder().emit(instr);
    }

    /// What replaces a variable that is read or assigned. Declarations stay as they are.
    fn var(&mut self, var: Var) -> Var {
        var
    }

    /// What replaces an expression.
    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        self.operands_of(expr)
    }

    /// What replaces a list of expressions.
    fn exprs(&mut self, exprs: &[Expr<'a>]) -> &'a [Expr<'a>] {
        self.builder().arena().alloc_slice_fill_iter(exprs.iter().map(|&expr| self.expr(expr)))
    }

    /// The same node with its operands rewritten.
    fn operands_of(&mut self, expr: Expr<'a>) -> Expr<'a> {
        let arena = self.builder().arena();
        match expr {
            Expr::Const(_)
            | Expr::Null(_)
            | Expr::Data(..)
            | Expr::Query(Query::Workers | Query::Worker | Query::Device(_)) => expr,
            Expr::Var(var) => self.var(var).into(),
            Expr::Query(Query::Address(memory)) => Expr::Query(Query::Address(self.var(memory))),
            Expr::Load(memory, &index) => Expr::Load(self.var(memory), arena.alloc(self.expr(index))),
            Expr::Offset(memory, &index) => Expr::Offset(self.var(memory), arena.alloc(self.expr(index))),
            Expr::Op(op, ty, operands) => Expr::Op(op, ty, self.exprs(operands)),
            Expr::Lane(op, ty, operands) => Expr::Lane(op, ty, self.exprs(operands)),
            Expr::Vector(op, ty, operands) => Expr::Vector(op, ty, self.exprs(operands)),
        }
    }

    /// The same instruction with its direct parts rewritten.
    fn parts_of(&mut self, instr: Instr<'a>) -> Instr<'a> {
        use Instr::*;
        match instr {
            Let(var, value) => Let(var, self.expr(value)),
            Declare(var, value) => Declare(var, self.expr(value)),
            Assign(var, value) => Assign(self.var(var), self.expr(value)),
            Store { memory, index, value, hint } => {
                Store { memory: self.var(memory), index: self.expr(index), value: self.expr(value), hint }
            }
            StoreMasked { memory, index, value, mask } => {
                let [index, value, mask] = [index, value, mask].map(|expr| self.expr(expr));
                StoreMasked { memory: self.var(memory), index, value, mask }
            }
            Compress { memory, index, value, keep } => {
                let [index, value, keep] = [index, value, keep].map(|expr| self.expr(expr));
                Compress { memory: self.var(memory), index, value, keep }
            }
            Prefetch(memory, index) => Prefetch(self.var(memory), self.expr(index)),
            StoreFence | Poll | Scratch(..) => instr,
            Copy { to, from, count } => {
                Copy { to: self.expr(to), from: self.expr(from), count: self.expr(count) }
            }
            If { test, yes, no } => If { test: self.expr(test), yes: self.block(yes), no: self.block(no) },
            For { index, start, end, step, body } => {
                For { index, start: self.expr(start), end: self.expr(end), step, body: self.block(body) }
            }
            While { state, head, test, body } => {
                let arena = self.builder().arena();
                let state =
                    arena.alloc_slice_fill_iter(state.iter().map(|&(var, first)| (var, self.expr(first))));
                While { state, head: self.block(head), test: self.expr(test), body: self.block(body) }
            }
            Lanes { lane, count, body } => Lanes { lane, count, body: self.block(body) },
            EachLane(body) => EachLane(self.block(body)),
            InTurn(body) => InTurn(self.block(body)),
            Allocate { memory, shape, contents, result, site } => {
                Allocate { memory, shape: self.exprs(shape), contents, result, site }
            }
            Free(memory) => Free(self.expr(memory)),
            Fail(site, values) => Fail(site, self.exprs(values)),
            Print(site, values) => Print(site, self.exprs(values)),
            Call { callee, args, results } => Call { callee, args: self.exprs(args), results },
            Launch { kernel, threads, parallel } => {
                let (threads, parallel, body) =
                    (self.expr(threads), self.expr(parallel), self.block(kernel.body));
                Launch { kernel: self.builder().kernel(kernel.name, kernel.thread, body), threads, parallel }
            }
            Device(&op) => Device(self.builder().arena().alloc(self.device_parts_of(op))),
        }
    }

    /// The same device instruction with its direct parts rewritten.
    fn device_parts_of(&mut self, op: DeviceOp<'a>) -> DeviceOp<'a> {
        use DeviceOp::*;
        match op {
            Dispatch { kernel, groups } => {
                let (arena, groups) = (self.builder().arena(), groups.map(|count| self.expr(count)));
                let group = kernel.group.map(|Group { size, local }| Group {
                    size: size.map(|extent| self.expr(extent)),
                    local: arena.alloc_slice_fill_iter(
                        local.iter().map(|&block| LocalMemory { count: self.expr(block.count), ..block }),
                    ),
                });
                let body = self.block(kernel.body);
                Dispatch {
                    kernel: self.builder().grouped_kernel(kernel.name, kernel.thread, group, body),
                    groups,
                }
            }
            Transpose { to, from, count, rows, columns } => {
                let [to, from, count, rows, columns] =
                    [to, from, count, rows, columns].map(|expr| self.expr(expr));
                Transpose { to, from, count, rows, columns }
            }
            CmpSizeLe { result, size, value } => CmpSizeLe { result, size, value: self.expr(value) },
            Barrier(_) | Fence(_) => op,
            Atomic { old, op, memory, index, value } => {
                let (memory, index, value) = (self.var(memory), self.expr(index), self.expr(value));
                let op = match op {
                    AtomicOp::CompareExchange(expected) => AtomicOp::CompareExchange(self.expr(expected)),
                    _ => op,
                };
                Atomic { old, op, memory, index, value }
            }
            AllowReads { memory, count } => AllowReads { memory: self.expr(memory), count: self.expr(count) },
        }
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
