//! Holding a call to its memory budget.

use std::sync::atomic::{AtomicU64, Ordering};

/// Reads a number of bytes, perhaps with a binary unit: `65536`, `512M` or `2 GiB`.
#[doc(hidden)]
pub fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = [["", "B"], ["K", "KiB"], ["M", "MiB"], ["G", "GiB"], ["T", "TiB"]];
    let power = units.iter().position(|names| names.contains(&unit.trim_start()))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

/// What the workers of one call have spent. Without a limit nothing is counted, so they share no write.
pub(crate) struct Budget {
    limit: Option<u64>,
    held: AtomicU64,
}

/// Why there is no memory for an array.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    /// The system has none.
    Exhausted,
    /// The budget has too little left.
    OverBudget { held: u64, limit: u64 },
}

impl Budget {
    #[inline]
    pub(crate) fn new(limit: Option<u64>) -> Self {
        Self { limit, held: AtomicU64::new(0) }
    }

    /// Counts `bytes`, and then runs `allocate`. If that gives nothing, they do not count.
    #[inline]
    pub(crate) fn spend<T>(&self, bytes: usize, allocate: impl FnOnce() -> Option<T>) -> Result<T, Refusal> {
        if let Some(limit) = self.limit {
            let add = |held: u64| held.checked_add(bytes as u64).filter(|&total| total <= limit);
            let outcome = self.held.try_update(Ordering::Relaxed, Ordering::Relaxed, add);
            outcome.map_err(|held| Refusal::OverBudget { held, limit })?;
        }
        allocate().ok_or(Refusal::Exhausted).inspect_err(|_| self.refund(bytes))
    }

    #[inline]
    pub(crate) fn refund(&self, bytes: usize) {
        if self.limit.is_some() {
            self.held.fetch_sub(bytes as u64, Ordering::Relaxed);
        }
    }
}
