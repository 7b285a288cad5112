//! Finds the operands after which an array is dead. The interpreter moves the array out of its
//! environment there, so that an update finds it unshared and need not copy it. No result depends
//! on this analysis: a shared block is always copied before it is written.

use std::ptr;

use crate::{Atom, Body, Op, Part, Program, VarId, Vars};

pub(super) struct LastUses<'p> {
    vars: &'p Vars,
    arrays: Vec<Uses<'p>>,
    /// The arrays that the backward walk has found live, in order.
    found: Vec<VarId>,
}

#[derive(Clone, Default)]
struct Uses<'p> {
    /// How many repeated bodies are around the binder. A use under more may run again.
    depth: usize,
    live: bool,
    /// One operand for each path through the branches, known by its address.
    last: Vec<&'p VarId>,
}

impl<'p> LastUses<'p> {
    pub(super) fn of(program: &'p Program) -> Self {
        let arrays = vec![Uses::default(); program.vars.len()];
        let mut uses = Self { vars: &program.vars, arrays, found: Vec::new() };
        program.functions.iter().for_each(|function| uses.walk(&function.body, 0));
        uses
    }

    pub(super) fn is_used(&self, array: VarId) -> bool {
        self.arrays[array.index()].live
    }

    pub(super) fn is_last(&self, operand: &VarId) -> bool {
        self.arrays[operand.index()].last.iter().any(|&last| ptr::eq(last, operand))
    }

    fn walk(&mut self, body: &'p Body, depth: usize) {
        for binder in body.params.iter().chain(body.stmts.iter().flat_map(|stmt| &stmt.results)) {
            self.arrays[binder.index()].depth = depth;
        }
        self.mention(body.results.iter().filter_map(variable).collect(), depth);
        for stmt in body.stmts.iter().rev() {
            if let Op::If { yes, no, .. } = &stmt.op {
                self.walk_branches(yes, no, depth);
                continue;
            }
            let mut operands = Vec::new();
            stmt.op.for_each_part(|part| match part {
                Part::Atom(atom) => operands.extend(variable(atom)),
                Part::Array(array) => operands.push(array),
                Part::Body(repeated) => self.walk(repeated, depth + 1),
            });
            self.mention(operands, depth);
        }
    }

    fn walk_branches(&mut self, yes: &'p Body, no: &'p Body, depth: usize) {
        let before = self.found.len();
        self.walk(no, depth);
        let live_in_no = self.found.split_off(before);
        live_in_no.iter().for_each(|array| self.arrays[array.index()].live = false);
        self.walk(yes, depth);
        live_in_no.into_iter().for_each(|array| self.make_live(array));
    }

    /// Records the operands of one operation, which may be read in any order.
    fn mention(&mut self, mut operands: Vec<&'p VarId>, depth: usize) {
        operands.retain(|&&operand| self.vars[operand].is_array());
        operands.sort();
        for alike in operands.chunk_by(|a, b| a == b) {
            let uses = &mut self.arrays[alike[0].index()];
            if !uses.live && uses.depth == depth && alike.len() == 1 {
                uses.last.push(alike[0]);
            }
            self.make_live(*alike[0]);
        }
    }

    fn make_live(&mut self, array: VarId) {
        if !std::mem::replace(&mut self.arrays[array.index()].live, true) {
            self.found.push(array);
        }
    }
}

fn variable(atom: &Atom) -> Option<&VarId> {
    if let Atom::Var(var) = atom { Some(var) } else { None }
}
