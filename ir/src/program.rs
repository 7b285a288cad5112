//! Programs, functions, bodies and statements.

use std::mem;

use crate::{Atom, Op, Span, VarId, Vars, stack};

/// How far a program has come through the pipeline. It decides which operations may appear and
/// what they may assume.
///
/// Note [Checks are ordered]
///
/// At the source stage each operation tests its own preconditions, so any program that verifies is
/// safe to run. From [`Checked`](Self::Checked) on, operations assume them, and [`Op::Check`]
/// statements do the testing. A check is the certificate of all that follows it in its body. So an
/// operation with a precondition (anything but a total scalar operation) never moves above an
/// earlier check, nor out of a branch or a loop, unless it is proved safe in its new place. A check
/// is removed only when it is proved, or together with an unused statement that contains it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Array combinators that check themselves, as a user writes them.
    Source,
    /// Array combinators with explicit checks.
    Checked,
    /// Every combinator has become an [`Op::Seg`].
    Segmented,
    /// Updates and scatters overwrite their destination. Copies and frees are explicit.
    Memory,
}

/// A whole program.
#[derive(Clone, Debug)]
pub struct Program {
    /// Which operations may appear.
    pub stage: Stage,
    /// The types of the variables of all functions.
    pub vars: Vars,
    /// The last is the entry point. A function calls only earlier ones, so none is recursive.
    pub functions: Vec<Function>,
}

impl Program {
    /// The function that a call of the program runs.
    ///
    /// # Panics
    /// If the program has no function, and so does not verify.
    pub fn entry(&self) -> &Function {
        self.functions.last().expect("a program has an entry point")
    }
}

/// A position in [`Program::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub usize);

/// A named body with no free variables. Each array parameter binds all of its sizes.
#[derive(Clone, Debug)]
pub struct Function {
    /// Unique in the program.
    pub name: String,
    /// What becomes of calls.
    pub linkage: Linkage,
    /// The parameters, the statements and the results.
    pub body: Body,
}

/// Takes the bodies apart one by one, since a program that is refused may nest to any depth.
impl Drop for Function {
    fn drop(&mut self) {
        let mut pending = vec![mem::take(&mut self.body.stmts)];
        while let Some(stmts) = pending.pop() {
            for mut stmt in stmts {
                stmt.op.for_each_body_mut(|body| pending.push(mem::take(&mut body.stmts)));
            }
        }
    }
}

/// What becomes of the calls of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Linkage {
    /// They are inlined.
    Inline,
    /// They stay calls on the host, and are inlined inside array combinators.
    Host,
    /// A target may have its own implementation, found by the function's name. The body is the
    /// fallback for targets that have none.
    Foreign,
}

/// A sequence of statements with parameters and results. It sees the variables around it.
#[derive(Debug, Default)]
pub struct Body {
    /// Bound by the enclosing operation or by the caller.
    pub params: Vec<VarId>,
    /// Run in order.
    pub stmts: Vec<Stmt>,
    /// Handed to the enclosing operation or to the caller.
    pub results: Vec<Atom>,
}

impl Clone for Body {
    fn clone(&self) -> Self {
        let Self { params, stmts, results } = self;
        Self { params: params.clone(), stmts: stack::with_room(|| stmts.clone()), results: results.clone() }
    }
}

/// One operation and the names of its results.
#[derive(Clone, Debug)]
pub struct Stmt {
    /// In scope until the end of the body.
    pub results: Vec<VarId>,
    /// What is computed.
    pub op: Op,
    /// Where the user wrote it.
    pub span: Span,
}
