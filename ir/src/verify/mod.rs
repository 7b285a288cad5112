//! The verifier. A program verifies when it keeps these rules:
//!
//! - **functions**: there is at least one, their names differ, and each array parameter binds all
//!   of its sizes.
//! - **nesting**: no body lies deeper than [`MAX_NESTING`], where a call counts as a level.
//! - **rank**: no array has more axes than [`MAX_RANK`].
//! - **statements**: with its calls inlined, the program has at most [`MAX_STATEMENTS`]. These three
//!   limits are those of the source stage. Later stages leave room for what the passes add.
//! - **stage**: combinators appear only before the segmented stage, segmented operations only from
//!   it on, and copies and frees only at the memory stage.
//! - **scope**: every operand, and every size in a type, is bound earlier in an enclosing body.
//! - **single binding**: no variable is bound twice.
//! - **call order**: a function calls only earlier ones.
//! - **arity**: operands, parameters and results are as many as the operation needs.
//! - **operand type**: operands, and the parameters and results of nested bodies, have the scalar
//!   type and rank that the operation needs. Every size is an `i64`.
//! - **result type**: a statement's results have the scalar type and rank that its operation gives.
//! - **sizes**, at the source stage only: see Note [Sizes in types are true].
//! - **ownership**, at the memory stage only: see Note [Holders and views] at
//!   [`Op::Copy`](crate::Op::Copy).
//!
//! Note [Sizes in types are true]
//!
//! Bounds checks compare an index with the size in the array's type, so memory safety needs that
//! size to be the real extent. At the source stage a type therefore names exactly the size that
//! the operation gives, or binds one, which only a branch, a loop or a call may do. Where an
//! operation tests a shape itself, as a map does with its rows, sizes may differ. Where it does not,
//! as with a loop's state and an operator's parameters, they are the same atom. Later stages drop
//! the rule, because passes substitute sizes that a check has shown to be equal.
//!
//! The verifier takes time linear in the program, and no input makes it panic.

mod error;
mod limits;
mod operands;
mod ownership;
mod walk;

use std::ops::Deref;

pub(crate) use error::Verdict;
pub use error::{Rule, VerifyError};
pub(crate) use limits::Limits;
pub use limits::{MAX_NESTING, MAX_RANK, MAX_STATEMENTS};
pub(crate) use operands::Operands;

use crate::text::Names;
use crate::{Program, Stage, stack};

/// A program that passed [`Program::verify`].
#[derive(Clone, Copy, Debug)]
pub struct Verified<'p> {
    program: &'p Program,
    nesting: usize,
}

impl Verified<'_> {
    /// The most operations and calls that lie around a statement.
    pub fn nesting(self) -> usize {
        self.nesting
    }
}

impl Deref for Verified<'_> {
    type Target = Program;

    fn deref(&self) -> &Program {
        self.program
    }
}

impl Program {
    /// Checks the [rules](Rule) of the program's stage, and reports the first that is broken.
    ///
    /// # Errors
    /// That rule, with the position of the statement that breaks it.
    pub fn verify(&self) -> Result<Verified<'_>, VerifyError> {
        self.verify_with(None)
    }

    /// The same, with other names for the variables in an error.
    pub(crate) fn verify_with(&self, names: Option<&Names>) -> Result<Verified<'_>, VerifyError> {
        walk::verify(self, names)?;
        let nesting = limits::verify(self, names)?;
        if self.stage == Stage::Memory {
            stack::for_nesting(nesting, || ownership::verify(self, names))?;
        }
        Ok(Verified { program: self, nesting })
    }
}
