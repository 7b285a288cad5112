//! Why a program was not loaded, or did not finish.

use kenaz_ir::{Failure, Span};

use crate::VerifyError;

/// What a foreign function fails with.
pub type ForeignError = Box<dyn std::error::Error + Send + Sync>;

/// An error of loading or running, on a device whose own errors are `E`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// The program failed, as it would on any target, or the device's memory is exhausted.
    #[error(transparent)]
    Failed(Failure),
    /// The token of the host's [allowance](super::Host::allowance) was cancelled.
    #[error("the call was cancelled")]
    Cancelled,
    /// The device failed.
    #[error(transparent)]
    Device(E),
    /// A foreign function failed.
    #[error(transparent)]
    Foreign(ForeignError),
    /// The arguments, or the results of a foreign function, have the wrong types.
    #[error("{0}")]
    Argument(String),
    /// A named size is unknown, or a size is beyond the device's limits.
    #[error("{0}")]
    Size(String),
    /// The program breaks a rule of ImpCode.
    #[error(transparent)]
    Invalid(VerifyError),
    /// Host code did something that has no meaning, such as reading outside a block. Only a
    /// program that was built wrongly can.
    #[error("{span}: host code {detail}")]
    Undefined {
        /// What it did.
        detail: String,
        /// The position of the statement.
        span: Span,
    },
}

impl<E> Error<E> {
    pub(super) fn out_of_memory(count: i64, span: Span) -> Self {
        Self::Failed(Failure::out_of_memory(count, span))
    }
}
