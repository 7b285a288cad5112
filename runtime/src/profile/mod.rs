//! Profiles: where the time of some calls went.

mod recording;
mod table;
mod trace;

use std::time::Duration;

use kenaz_ir::Span;

pub(crate) use self::recording::Recording;
pub use self::recording::profile;
pub use self::table::{readable_bytes, readable_time};

/// What some calls did. `Display` gives a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The number of calls.
    pub calls: u64,
    /// The time that they took in all.
    pub wall: Duration,
    /// The most bytes that one of them held at once, apart from its arguments.
    pub peak_bytes: u64,
    /// The kernels that ran, in order of first launch.
    pub kernels: Vec<KernelProfile>,
    /// What the thresholds decided, in order of first occurrence.
    pub choices: Vec<Choice>,
    /// The first [`MAX_EVENTS`](Self::MAX_EVENTS) calls and launches.
    pub events: Vec<Event>,
    /// Whether a GPU timed the kernels itself. Otherwise the host did, and waited for each.
    pub has_timestamps: bool,
}

/// All launches of one kernel from one place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its name in ImpCode.
    pub name: String,
    /// Where the user wrote the operation that it computes.
    pub span: Span,
    /// The number of launches.
    pub calls: u64,
    /// Their time in all.
    pub time: Duration,
    /// The sizes of the distinct arrays that each launch was given, in all. A kernel that reads or
    /// writes each element once moves this much.
    pub bytes: u64,
}

/// Comparisons with a threshold, at one place, that came out alike on values of one magnitude.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The name of the threshold.
    pub threshold: String,
    /// Its value.
    pub limit: i64,
    /// The greatest value that was compared with it.
    pub value: i64,
    /// The least.
    pub least_value: i64,
    /// Whether `limit <= value`, which selects the version that the threshold guards.
    pub reached: bool,
    /// Where the user wrote the operation that has the versions.
    pub span: Span,
    /// The number of comparisons.
    pub count: u64,
}

/// One call or launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// A position in [`Profile::kernels`], or `None` for a call.
    pub kernel: Option<usize>,
    /// When it began, from the start of the profile.
    pub start: Duration,
    /// How long it took.
    pub time: Duration,
    /// As in [`KernelProfile::bytes`], or the peak of a call.
    pub bytes: u64,
}

impl Profile {
    /// The limit of [`events`](Self::events). Later ones still count in the totals.
    pub const MAX_EVENTS: usize = 1 << 17;

    /// The time of all kernels. The rest of [`wall`](Self::wall) went to host code and transfers.
    pub fn kernel_time(&self) -> Duration {
        self.kernels.iter().map(|kernel| kernel.time).sum()
    }
}
