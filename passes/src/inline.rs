//! Inlines calls, as each callee's [`Linkage`] says.
//!
//! Takes a source-stage program. Afterwards the only calls are those of a host function outside
//! every array combinator, and those of a foreign function that the target implements. Each
//! function but the entry point is called.
//!
//! Callers are expanded before their callees, from the bodies as they were written, so the work is
//! in proportion to the output however deep the calls nest.

use std::mem;

use kenaz_ir::{Atom, Body, Function, FunctionId, Linkage, Op, Program, Stmt, Substitution, VarId, Vars};

pub(crate) fn inline(mut program: Program, implemented: &[String]) -> Program {
    let count = program.functions.len();
    let mut called = vec![false; count];
    called[count - 1] = true;
    for position in (0..count).rev() {
        if called[position] {
            let (callees, rest) = program.functions.split_at_mut(position);
            let mut inliner = Inliner { vars: &mut program.vars, callees, implemented, called: &mut called };
            inliner.expand(&mut rest[0].body, Place::Host);
        }
    }
    drop_uncalled(&mut program.functions, &called);
    program
}

struct Inliner<'a> {
    vars: &'a mut Vars,
    callees: &'a [Function],
    implemented: &'a [String],
    /// For each function, whether a call of it has stayed.
    called: &'a mut [bool],
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Host,
    InCombinator,
}

#[expect(clippy::large_enum_variant, reason = "nearly all work is a statement")]
enum Work {
    Stmt(Stmt),
    /// The end of an inlined body, whose `values` replace the call's `results`.
    Return {
        results: Vec<VarId>,
        values: Vec<Atom>,
    },
}

impl Inliner<'_> {
    fn expand(&mut self, body: &mut Body, place: Place) {
        let mut returned = Substitution::default();
        let mut pending: Vec<_> = mem::take(&mut body.stmts).into_iter().rev().map(Work::Stmt).collect();
        while let Some(work) = pending.pop() {
            match work {
                Work::Stmt(mut stmt) => {
                    returned.apply(self.vars, &mut stmt);
                    match stmt.op {
                        Op::Call { function, args } if !self.stays(function, place) => {
                            self.enter_call(function, &args, stmt.results, &mut pending);
                        }
                        _ => body.stmts.push(self.keep(stmt, place)),
                    }
                }
                Work::Return { results, values } => {
                    let values: Vec<_> = values.into_iter().map(|value| returned.atom(value)).collect();
                    returned.bind_all(self.vars, &results, &values);
                }
            }
        }
        body.results.iter_mut().for_each(|result| *result = returned.atom(*result));
    }

    fn stays(&self, function: FunctionId, place: Place) -> bool {
        let callee = &self.callees[function.0];
        match callee.linkage {
            Linkage::Host => place == Place::Host,
            Linkage::Foreign => self.implemented.contains(&callee.name),
            _ => false,
        }
    }

    fn enter_call(
        &mut self,
        function: FunctionId,
        args: &[Atom],
        results: Vec<VarId>,
        pending: &mut Vec<Work>,
    ) {
        let callee = &self.callees[function.0].body;
        let mut renaming = Substitution::default();
        renaming.bind_all(self.vars, &callee.params, args);
        let stmts: Vec<_> = callee.stmts.iter().map(|stmt| renaming.duplicate(self.vars, stmt)).collect();
        let values = callee.results.iter().map(|&result| renaming.atom(result)).collect();
        pending.push(Work::Return { results, values });
        pending.extend(stmts.into_iter().rev().map(Work::Stmt));
    }

    fn keep(&mut self, mut stmt: Stmt, place: Place) -> Stmt {
        if let Op::Call { function, .. } = stmt.op {
            self.called[function.0] = true;
        }
        let is_control_flow = matches!(stmt.op, Op::If { .. } | Op::For { .. } | Op::While { .. });
        let inner = if is_control_flow { place } else { Place::InCombinator };
        stmt.op.for_each_body_mut(|body| self.expand(body, inner));
        stmt
    }
}

fn drop_uncalled(functions: &mut Vec<Function>, called: &[bool]) {
    let mut positions = Vec::new();
    for (mut function, &is_called) in mem::take(functions).into_iter().zip(called) {
        positions.push(FunctionId(functions.len()));
        if is_called {
            renumber_calls(&mut function.body, &positions);
            functions.push(function);
        }
    }
}

fn renumber_calls(body: &mut Body, positions: &[FunctionId]) {
    for stmt in &mut body.stmts {
        if let Op::Call { function, .. } = &mut stmt.op {
            *function = positions[function.0];
        }
        stmt.op.for_each_body_mut(|nested| renumber_calls(nested, positions));
    }
}
