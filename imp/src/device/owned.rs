//! A program together with its arena.

use std::fmt;
use std::sync::Arc;

use bumpalo::Bump;
use kenaz_ir::stack;
use self_cell::{MutBorrow, self_cell};

use super::transpose::expand_transposes;
use crate::{Machine, Program, VerifyError, verify};

self_cell! {
    struct InArena {
        // An arena cannot be shared between threads. This lends it once, to build the program.
        owner: MutBorrow<Bump>,
        #[covariant]
        dependent: Program,
    }
}

/// A program for a device that borrows nothing. Clones share it, and threads may too.
#[derive(Clone)]
pub struct OwnedProgram {
    cell: Arc<InArena>,
    verdict: Result<(), VerifyError>,
}

impl OwnedProgram {
    /// The program that `build` makes, with each transpose replaced by the launch of a kernel.
    /// It is verified, and one that breaks a rule cannot be [loaded](super::Loaded::new).
    pub fn new(build: impl for<'a> FnOnce(&'a Bump) -> Program<'a>) -> Self {
        let Ok(owned) = Self::try_new::<std::convert::Infallible>(|arena| Ok(build(arena)));
        owned
    }

    /// Like [`new`](Self::new), where building may fail.
    ///
    /// # Errors
    /// That of the building.
    pub fn try_new<E>(build: impl for<'a> FnOnce(&'a Bump) -> Result<Program<'a>, E>) -> Result<Self, E> {
        let mut verdict = Ok(());
        let cell = InArena::try_new(MutBorrow::new(Bump::new()), |owner| {
            let arena = &*owner.borrow_mut();
            let program = build(arena)?;
            verdict = verify(&program, Machine::Device);
            Ok(if verdict.is_ok() { stack::with_room(|| expand_transposes(arena, program)) } else { program })
        })?;
        Ok(Self { cell: Arc::new(cell), verdict })
    }

    /// The program.
    pub fn program(&self) -> &Program<'_> {
        self.cell.borrow_dependent()
    }

    /// What the verifier said.
    ///
    /// # Errors
    /// The first rule that the program breaks.
    pub fn verdict(&self) -> Result<(), VerifyError> {
        self.verdict.clone()
    }
}

impl fmt::Debug for OwnedProgram {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.program().fmt(f)
    }
}
