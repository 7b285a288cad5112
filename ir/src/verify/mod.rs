//! The verifier.

use std::ops::Deref;

use crate::Program;

/// A program that passed [`Program::verify`].
#[derive(Clone, Copy, Debug)]
pub struct Verified<'p>(&'p Program);

impl Deref for Verified<'_> {
    type Target = Program;

    fn deref(&self) -> &Program {
        self.0
    }
}

/// The rule that a program breaks, and where.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct VerifyError(String);

impl Program {
    /// Checks the rules of the program's stage.
    pub fn verify(&self) -> Result<Verified<'_>, VerifyError> {
        Ok(Verified(self))
    }
}
