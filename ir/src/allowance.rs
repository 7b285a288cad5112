//! What a caller may bound: how long a call runs, and how much memory it holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Failure, Fault, Prim, Span};

/// Stops calls from another thread. Clones are the same token.
///
/// A token stops only the calls that were given it. Once cancelled it stays so, which is why it does not
/// matter whether such a call starts just before that or just after.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tells every call with this token to stop, now and from now on. It does not wait for them.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Release);
    }

    /// Whether any clone has been cancelled.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    /// The flag, for generated code to read atomically while the token lives.
    #[doc(hidden)]
    #[inline]
    pub fn as_ptr(&self) -> *const bool {
        self.0.as_ptr()
    }
}

/// What one call is allowed, on any target. The default sets no bound.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Allowance {
    /// Ends the call once it is cancelled.
    pub token: Option<CancelToken>,
    /// The most bytes that the arrays which the call makes may take at one time.
    pub memory_budget: Option<u64>,
}

impl Allowance {
    /// Whether the call must stop.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.token.as_ref().is_some_and(CancelToken::is_cancelled)
    }

    /// The bytes that a call which holds `held` would hold with an array of `count` more elements.
    ///
    /// # Errors
    /// [`Fault::OverBudget`] at `span`, if that is more than the budget.
    pub fn afford(&self, held: u64, prim: Prim, count: i64, span: Span) -> Result<u64, Failure> {
        let bytes = count.cast_unsigned().saturating_mul(prim.bytes() as u64);
        match (held.saturating_add(bytes), self.memory_budget) {
            (total, Some(budget)) if total > budget => {
                Err(Failure::over_budget(count, bytes, held, budget, span))
            }
            (total, _) => Ok(total),
        }
    }
}

impl Failure {
    /// The failure to allocate `count` elements.
    #[cold]
    pub fn out_of_memory(count: i64, span: Span) -> Self {
        Self { fault: Fault::OutOfMemory, values: vec![count.into()], span }
    }

    /// The failure to fit `count` elements, which take `bytes`, into a budget of which `held` bytes are in use.
    #[cold]
    pub fn over_budget(count: i64, bytes: u64, held: u64, budget: u64, span: Span) -> Self {
        let values = vec![count.into(), bytes.into(), held.into(), budget.into()];
        Self { fault: Fault::OverBudget, values, span }
    }
}
