//! What a running program tells a profiler.

use std::time::Instant;

use kenaz_ir::Span;

use crate::SizeSetting;

/// Told what host code does, if the [`Host`](super::Host) has one.
pub trait Watcher {
    /// Whether the device is to be idle before and after each launch, so that the host can time it.
    fn waits_for_launches(&self) -> bool;

    /// The kernel of this name has been queued, or has finished if the watcher waits.
    fn launched(&mut self, kernel: &str, launched: Launched);

    /// Host code has tested whether a value reaches a threshold.
    fn compared(&mut self, threshold: &SizeSetting, value: i64, span: Span);

    /// The call has allocated, and now holds this many bytes in all.
    fn holds(&mut self, bytes: u64);
}

/// One launch by host code.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Launched {
    /// The position of the statement.
    pub span: Span,
    /// When it was queued.
    pub start: Instant,
    /// The sizes of the distinct blocks that it was given.
    pub bytes: u64,
}
