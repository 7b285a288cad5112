//! Keys that are equal for operations that differ only in the names that they bind.

use std::mem::{Discriminant, discriminant};

use kenaz_ir::{
    ArrayValue, Atom, Body, Conflict, Function, FunctionId, Op, Part, ScalarOp, ScanKind, Scatter, Schedule,
    SegKind, Threshold, Type, VarId, Vars,
};
use rustc_hash::FxHashMap;

pub(super) type Key = [Token];

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Token {
    Free(Atom),
    /// A variable that the operation binds, by order of binding.
    Local(usize),
    Number(usize),
    Op(Discriminant<Op>),
    Scalar(ScalarOp),
    Seg(Discriminant<SegKind>),
    Scan(ScanKind),
    Conflict(Discriminant<Conflict>),
    Call(FunctionId),
    Threshold(Box<Threshold>),
    Schedule(Schedule),
    Constant(Box<ArrayValue>),
    End,
}

/// Two `Unspecified` arrays stay apart because each is a destination of its own.
pub(super) fn may_share(op: &Op, functions: &[Function]) -> bool {
    !matches!(op, Op::Unspecified(_)) && !op.is_observable(functions)
}

/// Replaces `key` by that of an operation that [may be shared](may_share).
pub(super) fn write_key(key: &mut Vec<Token>, op: &Op, vars: &Vars) {
    key.clear();
    Writer { vars, locals: FxHashMap::default(), key }.op(op);
}

struct Writer<'v> {
    vars: &'v Vars,
    locals: FxHashMap<VarId, usize>,
    key: &'v mut Vec<Token>,
}

impl Writer<'_> {
    fn op(&mut self, op: &Op) {
        self.key.push(Token::Op(discriminant(op)));
        self.attributes(op);
        op.for_each_part(|part| match part {
            Part::Atom(&atom) => self.atom(atom),
            Part::Array(&array) => self.atom(array.into()),
            Part::Body(body) => self.body(body),
        });
        self.key.push(Token::End);
    }

    /// Writes what the traversal leaves out and the parts do not imply. The bodies' numbers of
    /// parameters and results tell the lists of operands apart. There is no wildcard, because an
    /// attribute that is missed would merge operations that differ.
    fn attributes(&mut self, op: &Op) {
        match op {
            Op::Scalar(op, _) => self.key.push(Token::Scalar(*op)),
            Op::Constant(value) => self.key.push(Token::Constant(Box::new(value.clone()))),
            Op::Unspecified(Type { prim, .. }) => self.key.push(Token::Scalar(ScalarOp::Cast(*prim))),
            Op::Scan { kind, .. } => self.key.push(Token::Scan(*kind)),
            Op::Scatter { target, .. } => self.scatter(target),
            Op::CmpSizeLe { threshold, .. } => self.key.push(Token::Threshold(Box::new(threshold.clone()))),
            Op::Call { function, .. } => self.key.push(Token::Call(*function)),
            Op::Seg(seg) => {
                self.key.push(Token::Seg(discriminant(&seg.kind)));
                match &seg.kind {
                    SegKind::Scan { kind, .. } => self.key.push(Token::Scan(*kind)),
                    SegKind::Hist(target) => self.scatter(target),
                    SegKind::Map(schedule) => self.key.push(Token::Schedule(*schedule)),
                    SegKind::Red(_) | SegKind::RedSegments { .. } | SegKind::Filter => {}
                }
            }
            // If a check fails, the earlier operation reports it, so its words do not matter.
            Op::Check(_)
            | Op::Index { .. }
            | Op::Reshape { .. }
            | Op::Update { .. }
            | Op::UpdateSlice { .. }
            | Op::Map(_)
            | Op::Reduce { .. }
            | Op::ReduceSegments { .. }
            | Op::Filter { .. }
            | Op::If { .. }
            | Op::For { .. }
            | Op::While { .. } => {}
            Op::Print { .. } | Op::Copy(_) | Op::Free(_) | Op::Lend(_) | Op::Own(_) | Op::Adopt(_) => {
                unreachable!("`{}` is never shared", op.name())
            }
        }
    }

    fn scatter(&mut self, Scatter { depth, conflict, dests: _ }: &Scatter) {
        self.key.extend([Token::Number(*depth), Token::Conflict(discriminant(conflict))]);
    }

    fn body(&mut self, body: &Body) {
        self.key.push(Token::Number(body.params.len()));
        self.binders(&body.params);
        for stmt in &body.stmts {
            self.op(&stmt.op);
            self.binders(&stmt.results);
        }
        body.results.iter().for_each(|&result| self.atom(result));
        self.key.push(Token::End);
    }

    fn binders(&mut self, binders: &[VarId]) {
        for &binder in binders {
            for (axis, size) in self.vars.bound_sizes(binder) {
                self.key.push(Token::Number(axis));
                self.locals.insert(size, self.locals.len());
            }
            self.key.push(Token::Local(self.locals.len()));
            self.locals.insert(binder, self.locals.len());
        }
    }

    fn atom(&mut self, atom: Atom) {
        let local = atom.as_var().and_then(|var| self.locals.get(&var));
        self.key.push(local.map_or(Token::Free(atom), |&number| Token::Local(number)));
    }
}
