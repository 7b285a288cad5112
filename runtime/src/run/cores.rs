//! Keeping the workers of one launch on different cores.
//!
//! In a virtual machine, Linux takes a core that the host has put to sleep for a busy one, and wakes
//! a helper on its caller's core. The two then take turns there while the other core idles, and as
//! each launch wakes the helper anew, that can last for the life of the process.
#![cfg_attr(target_os = "linux", expect(unsafe_code, reason = "calls the C library"))]

use std::sync::atomic::{AtomicU64, Ordering};

/// The most cores that the C library's sets hold.
const MOST: usize = 1024;

/// The cores that have a worker.
#[derive(Default)]
pub(super) struct Cores([AtomicU64; MOST / 64]);

impl Cores {
    /// Claims this thread's core. If another worker has it, the thread first moves to a free one.
    pub(super) fn settle(&self) {
        let Some(core) = system::current() else { return };
        if !self.claim(core) {
            system::move_to_first(core, |other| self.claim(other));
        }
    }

    /// Whether the core was free.
    fn claim(&self, core: usize) -> bool {
        let bit = 1 << (core % 64);
        self.0.get(core / 64).is_none_or(|word| word.fetch_or(bit, Ordering::Relaxed) & bit == 0)
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::mem;

    use libc::cpu_set_t;

    pub(super) fn current() -> Option<usize> {
        // SAFETY: it takes no argument.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok()
    }

    /// Moves this thread to the first core after `from` that it may use and that `accepts`. It is not
    /// pinned there, so the scheduler can still balance it against other programs.
    pub(super) fn move_to_first(from: usize, accepts: impl Fn(usize) -> bool) {
        let bytes = size_of::<cpu_set_t>();
        // SAFETY: zeros are the empty set, each call is given a set's true size, and every core is below
        // `MOST`, which is what a set holds.
        unsafe {
            let (mut allowed, mut only): (cpu_set_t, cpu_set_t) = mem::zeroed();
            if libc::sched_getaffinity(0, bytes, &mut allowed) != 0 {
                return;
            }
            let mut others = (1..super::MOST).map(|step| (from + step) % super::MOST);
            if let Some(core) = others.find(|&core| libc::CPU_ISSET(core, &allowed) && accepts(core)) {
                libc::CPU_SET(core, &mut only);
                libc::sched_setaffinity(0, bytes, &only);
                libc::sched_setaffinity(0, bytes, &allowed);
            }
        }
    }
}

/// Other systems are left to place their threads.
#[cfg(not(target_os = "linux"))]
mod system {
    pub(super) fn current() -> Option<usize> {
        None
    }

    pub(super) fn move_to_first(_: usize, _: impl Fn(usize) -> bool) {}
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::cell::Cell;
    use std::thread;

    use super::*;

    #[test]
    fn a_thread_that_moves_may_still_use_every_core() {
        let allowed = || {
            let count = Cell::new(0);
            system::move_to_first(MOST - 1, |_| count.replace(count.get() + 1) == MOST);
            count.get()
        };
        let before = allowed();
        assert!(before >= thread::available_parallelism().unwrap().get());
        let cores = Cores::default();
        // Each call takes a core, until none is left.
        (0..=before).for_each(|_| cores.settle());
        let claimed: u32 = cores.0.iter().map(|word| word.load(Ordering::Relaxed).count_ones()).sum();
        assert_eq!((claimed as usize, allowed()), (before, before));
    }
}
