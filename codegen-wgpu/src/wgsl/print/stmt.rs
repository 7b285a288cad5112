//! Statements that hold no barrier.

use kenaz_imp::{AtomicOp, Block, Callee, DeviceOp, Expr, Instr, Stmt, StoreHint, Var};
use kenaz_ir::{Scalar, ScalarOp};

use super::expr::Code;
use super::{Printer, name, scalar};
use crate::wgsl::access::Access;
use crate::wgsl::repr::long_bits_of;

impl Printer<'_, '_> {
    pub(super) fn block(&mut self, block: Block) {
        block.iter().for_each(|stmt| self.stmt(stmt));
    }

    pub(super) fn stmt(&mut self, stmt: &Stmt) {
        self.span = stmt.span;
        let is_declared = std::mem::take(&mut self.is_declared);
        let define = |var| format!("{}{} =", if is_declared { "" } else { "let " }, name(var));
        match stmt.instr {
            Instr::Let(var, value) => self.set("let ", var, value),
            Instr::Declare(var, value) => self.set("var ", var, value),
            Instr::Assign(var, value) => self.set("", var, value),
            Instr::Scratch(memory, _) => self.line(format_args!("let {} = 0u;", name(memory))),
            Instr::Store { memory, index, value, hint } => {
                let access =
                    if hint == StoreHint::Colliding { Access::StoreColliding } else { Access::Store };
                let (index, value) = (self.index(index), self.expr(value));
                let call = self.access(access, memory.into(), index, &[value]);
                self.line(format_args!("{call};"));
            }
            Instr::If { test, yes, no } => self.branch(test, yes, no, Self::block),
            Instr::For { index, start, end, step, body } => {
                self.counted_loop(index, [start, end], step, |this| this.block(body));
                self.leave_if_stopped(stmt);
            }
            Instr::While { state, head, test, body } => {
                self.tested_loop(state, head, test, body, Self::block);
                self.leave_if_stopped(stmt);
            }
            Instr::Allocate { memory, shape, site, .. } => {
                self.allocate(&define(memory), memory, shape, site)
            }
            Instr::Free(address) => self.free(address),
            Instr::Fail(site, values) => self.fail(site, values),
            Instr::Print(site, values) => self.print(site, values),
            Instr::Call { callee: Callee::Foreign(position), args, results } => {
                for (&result, value) in results.iter().zip(self.call_foreign(position, args, results)) {
                    self.line(format_args!("{} {value};", define(result)));
                }
            }
            Instr::Device(&DeviceOp::Atomic { old, op, memory, index, value }) => {
                self.atomic(&define(old), old, op, memory, [index, value]);
            }
            // WGSL has no fence that is not a barrier. Instead, later atomics depend on the results
            // of earlier ones, which hardware cannot have before those have taken effect.
            Instr::Device(DeviceOp::Fence(_)) => self.line("after_fence = atomics_seen & uses.zero;"),
            instr => panic!("{instr:?} is not in a legalised kernel"),
        }
    }

    pub(super) fn set(&mut self, keyword: &str, var: Var, value: Expr) {
        let value = self.value_for(var, value);
        self.line(format_args!("{keyword}{} = {value};", name(var)));
    }

    pub(super) fn branch(&mut self, test: Expr, yes: Block, no: Block, print: fn(&mut Self, Block)) {
        if let Some(test) = test.as_int() {
            return self.braces("", |this| print(this, if test != 0 { yes } else { no }));
        }
        let test = self.expr(test);
        self.line(format_args!("if {test} {{"));
        self.indented(|this| print(this, yes));
        if !no.is_empty() {
            self.line("} else {");
            self.indented(|this| print(this, no));
        }
        self.line("}");
    }

    pub(super) fn counted_loop(
        &mut self,
        index: Var,
        bounds: [Expr; 2],
        step: i64,
        body: impl FnOnce(&mut Self),
    ) {
        let [start, end] = bounds.map(|bound| self.expr(bound));
        let (goes_on, advance) = self.counting(index, end, step);
        self.braces(format_args!("for (var {} = {start}; {goes_on}; {advance})", name(index)), body);
    }

    /// The test of a counted loop, and the statement that moves it on. Its index may be narrowed.
    pub(super) fn counting(&mut self, index: Var, end: Code, step: i64) -> (Code, String) {
        let (prim, counter) = (index.ty.prim(), Code::from(name(index)));
        let (end, step) =
            (self.bind("end", end).into(), scalar::constant(Scalar::from_int(prim, step.into())));
        let next = scalar::operation(ScalarOp::Add, prim, &[counter.clone(), step]);
        (scalar::operation(ScalarOp::Lt, prim, &[counter, end]), format!("{} = {next}", name(index)))
    }

    pub(super) fn tested_loop(
        &mut self,
        state: &[(Var, Expr)],
        head: Block,
        test: Expr,
        body: Block,
        print: fn(&mut Self, Block),
    ) {
        state.iter().for_each(|&(var, first)| self.set("var ", var, first));
        self.braces("loop", |this| {
            print(this, head);
            let test = this.expr(test).operand();
            this.line(format_args!("if !{test} {{ break; }}"));
            print(this, body);
        });
    }

    /// A thread that stops in a kernel with barriers breaks out of one loop after another.
    fn leave_if_stopped(&mut self, stmt: &Stmt) {
        if self.effects.has_barrier && self.uniformity.effects(stmt).stops {
            self.line("if !alive { break; }");
        }
    }

    fn atomic(&mut self, definition: &str, old: Var, op: AtomicOp, memory: Var, [index, value]: [Expr; 2]) {
        let mut index = self.index(index);
        let mut operands = vec![self.expr(value)];
        if let AtomicOp::CompareExchange(expected) = op {
            operands.push(self.expr(expected));
        }
        if self.effects.has_fence {
            index = index.infix("+", &"after_fence".into());
        }
        let call = self.access(Access::atomic(op), memory.into(), index, &operands);
        self.line(format_args!("{definition} {call};"));
        if self.effects.has_fence {
            self.line(format_args!("atomics_seen |= low({});", long_bits_of(old.ty.prim(), &name(old))));
        }
    }
}
