//! What the simulator reports.

use std::fmt;

use kenaz_ir::Span;

/// Something that a program did which has no meaning on a device, or which cannot be simulated.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which check fired.
    pub kind: ViolationKind,
    /// What happened.
    pub detail: String,
    /// The kernel's name, or none for the host.
    pub kernel: Option<String>,
    /// The position of the statement, or [`Span::UNKNOWN`].
    pub span: Span,
}

/// A check of the simulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ViolationKind {
    /// Two threads access an element with nothing to order them.
    Race,
    /// The threads of a group do not all reach the same barrier.
    DivergentBarrier,
    /// An access is outside its block.
    OutOfRange,
    /// An access is through an address that is null, or whose block is gone. Or a thread frees a
    /// block that it does not own.
    UseAfterFree,
    /// An element is read before it is written. Copying it, by a `Copy` or by a store whose value
    /// is just a load, does not count, and leaves the copy unwritten too.
    Uninitialised,
    /// An integer is divided by zero.
    DivisionByZero,
    /// The program is beyond the simulator's [`Limits`](super::Limits), or a kernel calls a foreign
    /// function.
    Unsupported,
}

impl Violation {
    pub(super) fn new(kind: ViolationKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), kernel: None, span: Span::UNKNOWN }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.span != Span::UNKNOWN {
            write!(f, "{}: ", self.span)?;
        }
        match &self.kernel {
            Some(name) => write!(f, "{} in kernel `{name}`: {}", self.kind, self.detail),
            None => write!(f, "{} on the host: {}", self.kind, self.detail),
        }
    }
}

impl fmt::Display for ViolationKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Race => "data race",
            Self::DivergentBarrier => "divergent barrier",
            Self::OutOfRange => "access out of range",
            Self::UseAfterFree => "use after free",
            Self::Uninitialised => "uninitialised read",
            Self::DivisionByZero => "division by zero",
            Self::Unsupported => "simulation refused",
        })
    }
}

impl std::error::Error for Violation {}
