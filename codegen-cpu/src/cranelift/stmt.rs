//! Statements. ImpCode is structured, so the variables that a branch or a loop assigns are simply the
//! parameters of the block where its paths meet.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value};
use indexmap::IndexSet;
use kenaz_imp::{Block, DeviceOp, Expr, Instr, Type, Var, VectorOp, for_each_stmt};
use kenaz_ir::{Prim, ScalarOp};

use super::builder::{Emitter, register_type};
use crate::cold::is_cold;

impl<'a> Emitter<'_, 'a> {
    pub(super) fn stmts(&mut self, block: Block<'a>) {
        let outer = self.span;
        for stmt in block {
            self.set_span(stmt.span);
            self.instr(stmt.instr);
        }
        self.set_span(outer);
    }

    fn instr(&mut self, instr: Instr<'a>) {
        match instr {
            Instr::Let(var, value) | Instr::Declare(var, value) | Instr::Assign(var, value) => {
                let value = self.expr(value);
                self.values.insert(var, value);
            }
            Instr::Store { memory, index, value, hint: _ } => self.store(memory, index, value),
            Instr::StoreMasked { memory, index, value, mask } => {
                self.store_masked(memory, index, value, mask)
            }
            // Cranelift has neither prefetches nor streaming stores.
            Instr::Prefetch(..) | Instr::StoreFence => {}
            Instr::Poll => self.poll(),
            Instr::Copy { to, from, count } => self.copy(to, from, count),
            Instr::If { test, yes, no } => self.branch(test, yes, no),
            Instr::For { index, start, end, step, body } => {
                self.counted_loop(index, [start, end], step, body)
            }
            Instr::While { state, head, test, body } => {
                state.iter().for_each(|&(var, first)| self.instr(Instr::Declare(var, first)));
                let goes_on = |emitter: &mut Self| {
                    emitter.stmts(head);
                    emitter.expr(test)
                };
                self.repeat(&self.assigned([head, body]), goes_on, |emitter| emitter.stmts(body));
            }
            Instr::Scratch(memory, count) => {
                let address = self.scratch(count as usize * memory.ty.prim().bytes());
                self.values.insert(memory, address);
            }
            Instr::Allocate { memory, shape, contents, result, site } => {
                self.allocate(memory, shape, contents, result, site);
            }
            Instr::Free(memory) => self.free(memory),
            Instr::Fail(site, values) => self.fail(site, values),
            Instr::Print(site, values) => self.print(site, values),
            Instr::Call { callee, args, results } => self.call(callee, args, results),
            Instr::Launch { kernel, threads, parallel } => self.launch(kernel, threads, parallel),
            Instr::InTurn(body) => self.in_turn(body),
            Instr::Device(&DeviceOp::CmpSizeLe { result, size, value }) => self.reaches(result, size, value),
            Instr::Device(op) => panic!("the CPU does not run {op:?}"),
            Instr::Lanes { .. } | Instr::EachLane(_) | Instr::Compress { .. } => {
                panic!("the vectoriser leaves no statement about lanes")
            }
        }
    }

    fn branch(&mut self, test: Expr, yes: Block<'a>, no: Block<'a>) {
        let seldom = match (test, is_cold(yes), is_cold(no)) {
            (Expr::Vector(VectorOp::Seldom, ..), ..) | (_, true, false) => Some(true),
            (_, false, true) => Some(false),
            _ => None,
        };
        let (test, vars) = (self.expr(test), self.assigned([yes, no]));
        let (before, types) =
            (self.current(&vars), Vec::from_iter(vars.iter().map(|var| register_type(var.ty))));
        let after = self.either(test, seldom, &types, |emitter, holds| {
            emitter.assign(&vars, &before);
            emitter.scope(|emitter| emitter.stmts(if holds { yes } else { no }));
            emitter.current(&vars)
        });
        self.assign(&vars, &after);
    }

    fn counted_loop(&mut self, index: Var, bounds: [Expr; 2], step: i64, body: Block<'a>) {
        let [start, end] = bounds.map(|bound| self.expr(bound));
        let vars = [vec![index], self.assigned([body])].concat();
        self.values.insert(index, start);
        let goes_on = |emitter: &mut Self| {
            emitter.apply(ScalarOp::Lt, index.ty, Type::Scalar(Prim::Bool), &[emitter.values[&index], end])
        };
        self.repeat(&vars, goes_on, |emitter| {
            emitter.stmts(body);
            let (current, step) = (emitter.values[&index], emitter.number(index.ty, step.into()));
            let next = emitter.ins().iadd(current, step);
            emitter.values.insert(index, next);
        });
    }

    /// A loop that carries some variables, and tests before each run of its body.
    fn repeat(
        &mut self,
        vars: &[Var],
        goes_on: impl FnOnce(&mut Self) -> Value,
        body: impl FnOnce(&mut Self),
    ) {
        let (header, carried) = self.block(vars.iter().map(|var| register_type(var.ty)));
        self.jump(header, &self.current(vars));
        self.start(header);
        self.assign(vars, &carried);
        self.scope(|emitter| {
            let test = goes_on(emitter);
            // Cranelift visits the second target first, and hoists nothing from a loop once it has left it.
            let is_done = emitter.ins().icmp_imm_u(IntCC::Equal, test, 0);
            let ([exit, again], last) = (emitter.fork(is_done), emitter.current(vars));
            emitter.start(again);
            body(emitter);
            emitter.jump(header, &emitter.current(vars));
            emitter.start(exit);
            emitter.assign(vars, &last);
        });
    }

    /// The variables from outside some blocks that they assign.
    fn assigned<const N: usize>(&self, blocks: [Block<'a>; N]) -> Vec<Var> {
        let mut vars = IndexSet::new();
        for block in blocks {
            for_each_stmt(block, &mut |stmt| match stmt.instr {
                Instr::Assign(var, _) if self.values.contains_key(&var) => _ = vars.insert(var),
                _ => {}
            });
        }
        vars.into_iter().collect()
    }

    fn current(&self, vars: &[Var]) -> Vec<Value> {
        vars.iter().map(|var| self.values[var]).collect()
    }

    fn assign(&mut self, vars: &[Var], values: &[Value]) {
        self.values.extend(vars.iter().copied().zip(values.iter().copied()));
    }
}
