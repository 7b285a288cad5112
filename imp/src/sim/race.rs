//! Finding races, with one word of history for each element.
//!
//! An *epoch* is the time between two barriers of a group that cover a space. Each epoch takes a
//! run of *stamps* from a counter: one for each thread, and one more that stands for "several
//! threads". Groups run one after another, so comparing a stamp with the first of the group and the
//! first of the epoch tells whether a barrier orders that access before the present one.
//!
//! A word holds the stamp of a read and the stamp and kind of a write. Of two accesses it keeps
//! the one that more later accesses would race with, so no race is missed.

/// How an element is accessed.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum Access {
    Write,
    Atomic,
    Colliding,
    Read,
}

/// Stamps are below this. The rest of the upper half of a word is the write's kind and `MIXED`.
pub(super) const STAMPS: u64 = 1 << 29;
const KIND_SHIFT: u32 = 61;
/// The writing group also wrote in another way, so every other group's access is a race.
const MIXED: u64 = 1 << 63;
const WRITE: u64 = Access::Write as u64;

/// The present, for one space. Stamp 0 stands for no access.
#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    /// The first stamp that concerns this memory: of the launch, or for local memory of the group.
    pub(super) start: u64,
    pub(super) group: u64,
    pub(super) epoch: u64,
    pub(super) several: u64,
    pub(super) now: u64,
}

/// The earlier access of a race.
pub(super) struct Rival {
    pub(super) wrote: bool,
    pub(super) in_other_group: bool,
}

impl Clock {
    /// Adds an access to an element's history.
    #[inline(always)]
    pub(super) fn record(&self, history: &mut u64, access: Access) -> Result<(), Rival> {
        let (read, write) = (*history & (STAMPS - 1), *history >> 32 & (STAMPS - 1));
        if let Access::Read = access {
            if self.is_unordered(write) {
                return Err(self.rival(write, true));
            }
            *history = *history ^ read | self.merged(read);
            return Ok(());
        }
        if self.is_unordered(read) {
            return Err(self.rival(read, false));
        }
        let mut kind = access as u64;
        let is_alike = kind != WRITE && kind == *history >> KIND_SHIFT & 3;
        let mut mixed = if write >= self.start { *history & MIXED } else { 0 };
        if self.is_unordered(write) {
            if !is_alike || (write < self.group && mixed != 0) {
                return Err(self.rival(write, true));
            }
        } else if write == self.now && !is_alike {
            kind = WRITE;
        } else if write >= self.start && !is_alike {
            mixed = MIXED;
        }
        *history = mixed | kind << KIND_SHIFT | self.merged(write) << 32 | read;
        Ok(())
    }

    #[inline(always)]
    fn is_unordered(&self, stamp: u64) -> bool {
        if stamp >= self.epoch { stamp != self.now } else { stamp >= self.start && stamp < self.group }
    }

    /// The stamp that stands for both an earlier access and the present one.
    #[inline(always)]
    fn merged(&self, stamp: u64) -> u64 {
        if !self.is_unordered(stamp) {
            self.now
        } else if stamp < self.group {
            stamp
        } else {
            self.several
        }
    }

    #[cold]
    fn rival(&self, stamp: u64, wrote: bool) -> Rival {
        Rival { wrote, in_other_group: stamp < self.group }
    }
}
