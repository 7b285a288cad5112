//! Shows AddressSanitizer where blocks end, in a debug build whose process has it loaded.
//!
//! It knows only the allocator's bounds. Blocks are rounded up, aligned and reused, which would hide
//! most small overruns and every use after free.
#![expect(unsafe_code, reason = "calls the sanitiser's interface")]

use std::ops::Range;
use std::sync::LazyLock;

type Poison = unsafe extern "C" fn(*const u8, usize);

static POISON: LazyLock<Option<Poison>> = LazyLock::new(find_poison);

/// Whether blocks should have their exact size, and never be reused.
#[inline]
pub(super) fn is_watching() -> bool {
    cfg!(debug_assertions) && POISON.is_some()
}

/// Makes any access to these addresses a report, until the allocator hands them out again.
///
/// # Safety
/// They lie in one allocation of the caller's.
pub(super) unsafe fn forbid(range: Range<*const u8>) {
    if let Some(poison) = *POISON {
        // SAFETY: the caller's promise is all that the function asks.
        unsafe { poison(range.start, range.end.addr() - range.start.addr()) };
    }
}

#[cfg(unix)]
fn find_poison() -> Option<Poison> {
    // SAFETY: `sanitizer/asan_interface.h` gives the function this type, and the sanitiser is never
    // unloaded.
    let symbol = unsafe { libloading::os::unix::Library::this().get(b"__asan_poison_memory_region\0") };
    symbol.ok().map(|symbol| *symbol)
}

#[cfg(not(unix))]
fn find_poison() -> Option<Poison> {
    None
}
