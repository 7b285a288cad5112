//! Blocks that the whole group runs together. See Note [Reaching every barrier].

use kenaz_imp::{Block, DeviceOp, Instr, Space, Stmt, Type, Var};

use super::expr::Code;
use super::{Printer, name};
use crate::wgsl::repr::value_type;

impl Printer<'_, '_> {
    pub(super) fn group_block(&mut self, mut block: Block) {
        while let [first, rest @ ..] = block {
            self.span = first.span;
            let skippable = block.iter().take_while(|stmt| self.is_skippable(stmt)).count();
            if skippable == 0 {
                self.group_stmt(first);
                block = rest;
            } else {
                self.skippable(&block[..skippable]);
                block = &block[skippable..];
            }
        }
    }

    /// Whether a thread that is idle must skip a statement.
    fn is_skippable(&self, stmt: &Stmt) -> bool {
        match stmt.instr {
            Instr::Let(..) | Instr::Declare(..) | Instr::Scratch(..) => false,
            Instr::Assign(var, _) => self.mask.is_some() && !self.uniformity.is_uniform(var),
            _ => !self.uniformity.effects(stmt).has_barrier,
        }
    }

    /// Whether the thread is not idle, if it may be.
    fn guard(&self) -> Option<Code> {
        let tests = self.effects.reports().then_some("alive").into_iter().chain(self.mask.as_deref());
        tests.map(Code::from).reduce(|both, test| both.infix("&", &test))
    }

    fn guarded(&self, test: Code) -> Code {
        self.guard().map_or_else(|| test.clone(), |guard| guard.infix("&", &test))
    }

    fn skippable(&mut self, run: Block) {
        let Some(guard) = self.guard() else { return self.block(run) };
        for &result in run.iter().flat_map(|stmt| results(&stmt.instr)) {
            let ty = if let Type::Scalar(prim) = result.ty { value_type(prim) } else { "u32" };
            self.line(format_args!("var {} = {ty}();", name(result)));
        }
        let statements = |this: &mut Self| {
            for stmt in run {
                this.is_declared = true;
                this.stmt(stmt);
            }
        };
        if self.uniformity.effects_of(run).stops {
            // It runs once, and is a loop only for a thread that stops to break out of.
            self.braces(format_args!("while {guard}"), |this| {
                statements(this);
                this.line("break;");
            });
        } else {
            self.braces(format_args!("if {guard}"), statements);
        }
    }

    fn group_stmt(&mut self, stmt: &Stmt) {
        match stmt.instr {
            Instr::Device(&DeviceOp::Barrier(space)) => {
                if space == Space::Global {
                    self.line("storageBarrier();");
                }
                self.line("workgroupBarrier();");
            }
            instr if self.uniformity.needs_vote(stmt) => self.voted(instr),
            Instr::If { test, yes, no } => self.branch(test, yes, no, Self::group_block),
            Instr::For { index, start, end, step, body } => {
                self.counted_loop(index, [start, end], step, |this| this.group_block(body));
            }
            Instr::While { state, head, test, body } => {
                self.tested_loop(state, head, test, body, Self::group_block)
            }
            _ => self.stmt(stmt),
        }
    }

    fn voted(&mut self, instr: Instr) {
        match instr {
            Instr::If { test, yes, no } => {
                let test = self.expr(test);
                let test = self.bind("test", test);
                for (side, wants) in [(yes, test.clone()), (no, format!("!{test}"))] {
                    if !side.is_empty() {
                        let mask = self.bind("mask", self.guarded(wants.into()));
                        self.line("ballot++;");
                        self.braces(format_args!("if vote(ballot, {mask})"), |this| {
                            this.masked(mask.clone(), |this| this.group_block(side));
                        });
                    }
                }
            }
            Instr::For { index, start, end, step, body } => {
                self.set("var ", index, start);
                let end = self.expr(end);
                let (goes_on, advance) = self.counting(index, end, step);
                self.voted_loop(
                    |_| goes_on,
                    |this| {
                        this.group_block(body);
                        this.line(format_args!("{advance};"));
                    },
                );
            }
            Instr::While { state, head, test, body } => {
                state.iter().for_each(|&(var, first)| self.set("var ", var, first));
                let test = |this: &mut Self| {
                    this.group_block(head);
                    this.expr(test)
                };
                self.voted_loop(test, |this| this.group_block(body));
            }
            _ => panic!("{instr:?} has no test"),
        }
    }

    fn voted_loop(&mut self, test: impl FnOnce(&mut Self) -> Code, body: impl FnOnce(&mut Self)) {
        let mask = self.fresh("mask");
        self.line(format_args!("var {mask} = {};", self.mask.clone().as_deref().unwrap_or("true")));
        self.masked(mask.clone(), |this| {
            this.braces("loop", |this| {
                let test = test(this);
                this.line(format_args!("{mask} = {};", this.guarded(test)));
                this.line("ballot++;");
                this.line(format_args!("if !vote(ballot, {mask}) {{ break; }}"));
                body(this);
            });
        });
    }

    fn masked(&mut self, mask: String, inside: impl FnOnce(&mut Self)) {
        let outer = self.mask.replace(mask);
        inside(self);
        self.mask = outer;
    }
}

/// What a skippable statement declares for those after it.
fn results<'i>(instr: &'i Instr) -> &'i [Var] {
    match instr {
        Instr::Allocate { memory: var, .. } | Instr::Device(DeviceOp::Atomic { old: var, .. }) => {
            std::slice::from_ref(var)
        }
        Instr::Call { results, .. } => results,
        _ => &[],
    }
}
