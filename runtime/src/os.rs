//! What the runtime asks of the operating system beyond the standard library.
#![expect(unsafe_code, reason = "calls the C library")]

use std::ptr::NonNull;

/// The user and the group that the process acts as.
pub(crate) fn user_and_group() -> (u32, u32) {
    // SAFETY: neither function takes an argument or can fail.
    unsafe { (libc::geteuid(), libc::getegid()) }
}

/// The size of the machine's memory, if the system tells.
pub(crate) fn physical_bytes() -> Option<usize> {
    // SAFETY: `sysconf` accepts any name.
    let query = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
    query(libc::_SC_PHYS_PAGES)?.checked_mul(query(libc::_SC_PAGESIZE)?)
}

/// Asks for a range to be backed by huge pages, which makes first touches and TLB misses far
/// cheaper. A refusal only costs time.
pub(crate) fn advise_huge_pages(start: NonNull<u8>, bytes: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: this advice changes neither the contents nor the validity of any memory.
    unsafe {
        libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, bytes);
}
