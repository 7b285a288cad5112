//! How far the host runs ahead of a device when its call may be cancelled.
//!
//! Launches that are queued cannot be taken back. So the host waits after each run of them, and lengthens
//! the runs only while they are quick.

use std::time::{Duration, Instant};

const QUICK_RUN: Duration = Duration::from_millis(20);
/// Long enough to hide the cost of a wait. It bounds the delay when quick launches give way to slow ones.
const LONGEST_RUN: u32 = 256;

pub(super) struct Pace {
    length: u32,
    launched: u32,
    start: Instant,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { length: 4, launched: 0, start: Instant::now() }
    }

    /// Counts a launch that is about to be queued, and tells whether to wait first.
    pub(super) fn ends_a_run(&mut self) -> bool {
        self.launched += 1;
        self.launched > self.length
    }

    /// Starts the next run, after that wait.
    pub(super) fn next_run(&mut self) {
        let is_quick = self.start.elapsed() < QUICK_RUN;
        let length = if is_quick { self.length * 2 } else { self.length / 4 };
        *self = Self { length: length.clamp(1, LONGEST_RUN), launched: 1, start: Instant::now() };
    }
}
