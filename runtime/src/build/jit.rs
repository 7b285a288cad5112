//! From CLIF to code in this process's memory, with no file and no other program.
#![expect(unsafe_code, reason = "writes code to memory, and makes it executable")]

use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, mem, ptr};

use cranelift_jit::{BranchProtection, JITMemoryKind, JITMemoryProvider, SystemMemoryProvider};
use kenaz_codegen_cpu::cranelift::{Clif, Image, Symbol};

use crate::BuildError;
use crate::run::EntryFn;

/// Loaded code and its entry point. The last clone unmaps it.
#[derive(Clone)]
pub(crate) struct JitCode {
    entry: EntryFn,
    _pages: Arc<Pages>,
}

impl JitCode {
    /// Compiles some CLIF, on at most so many threads, and loads it.
    pub(crate) fn new(clif: Clif, threads: usize) -> Result<Self, BuildError> {
        let _span = tracing::info_span!("build").entered();
        #[cfg(target_arch = "x86_64")]
        if !(is_x86_feature_detected!("sse4.2") && is_x86_feature_detected!("popcnt")) {
            return Err(BuildError::Cranelift("it needs SSE4.2, which this machine lacks".into()));
        }
        let image = clif.compile(threads).map_err(|error| BuildError::Cranelift(error.to_string()))?;
        Self::load(image)
            .map_err(|cause| BuildError::Cranelift(format!("it got no memory for code: {cause}")))
    }

    /// No page is ever both writable and executable.
    fn load(image: Image) -> Result<Self, Box<dyn std::error::Error>> {
        let Image { mut code, data, entry, relocations, .. } = image;
        let mut pages = Pages(Mutex::new(SystemMemoryProvider::new()));
        let memory = pages.memory();
        let mut allocate = |bytes: &[u8], kind| match bytes.len() {
            0 => Ok(ptr::without_provenance_mut(Image::ALIGNMENT)),
            len => memory.allocate(len, Image::ALIGNMENT as u64, kind),
        };
        let code_start = allocate(&code, JITMemoryKind::Executable)?;
        let data_start = allocate(&data, JITMemoryKind::ReadOnly)?;
        for (position, symbol) in relocations {
            let address = match symbol {
                Symbol::Code => code_start.cast_const(),
                Symbol::Data => data_start.cast_const(),
                Symbol::Memmove => memmove as *const u8,
                Symbol::Fmaf => fmaf as *const u8,
                Symbol::Fma => fma as *const u8,
                _ => panic!("the runtime has no {symbol:?}"),
            };
            let word = code[position..].first_chunk_mut().expect("a relocation is inside the code");
            *word = usize::from_le_bytes(*word).wrapping_add(address.expose_provenance()).to_le_bytes();
        }
        for (bytes, start) in [(&code, code_start), (&data, data_start)] {
            // SAFETY: that many bytes were just allocated there, and are still writable.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), start, bytes.len()) };
        }
        memory.finalize(BranchProtection::None)?;
        // SAFETY: the image has a function of this type there, and we keep its pages beside the pointer.
        let entry = unsafe { mem::transmute::<*mut u8, EntryFn>(code_start.add(entry)) };
        Ok(Self { entry, _pages: Arc::new(pages) })
    }

    pub(crate) fn entry(&self) -> EntryFn {
        self.entry
    }
}

impl fmt::Debug for JitCode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("JitCode").field("entry", &self.entry).finish_non_exhaustive()
    }
}

/// Mapped pages, which Cranelift would otherwise leak. The lock is never taken: it makes them `Sync`.
struct Pages(Mutex<SystemMemoryProvider>);

impl Pages {
    fn memory(&mut self) -> &mut SystemMemoryProvider {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: a call borrows an owner of the pages until all of its threads have left the code.
        unsafe { self.memory().free_memory() };
    }
}

/// # Safety
/// As for [`ptr::copy`].
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { ptr::copy(from, to, bytes) };
}

extern "C" fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

extern "C" fn fma(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}
