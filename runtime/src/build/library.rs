//! Loading a library.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use kenaz_codegen_cpu::abi::ENTRY_SYMBOL;

use super::Origin;
use super::folder::Workshop;
use crate::run::EntryFn;
use crate::{BuildError, os};

/// A loaded library and its entry point. It outlives the removal of its file.
#[derive(Clone, Debug)]
pub(crate) struct Library {
    entry: EntryFn,
    origin: Origin,
    /// In the order of dropping.
    _held: Arc<(libloading::Library, Option<Workshop>)>,
}

impl Library {
    /// Loads a file. If it lies in a `workshop`, that is removed as soon as the system allows.
    ///
    /// # Safety
    /// The file follows [`kenaz_codegen_cpu::abi`], and loading it runs nothing.
    pub(super) unsafe fn load(
        path: &Path,
        origin: Origin,
        workshop: Option<Workshop>,
    ) -> Result<Self, BuildError> {
        let explain = |error: libloading::Error| {
            let message = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            if os::is_refusal_by_policy(&message) {
                BuildError::NoFolder(message)
            } else {
                BuildError::Load(message)
            }
        };
        // SAFETY: the caller's promise.
        let handle = unsafe { os::open_library(path) }.map_err(explain)?;
        // SAFETY: the ABI gives the symbol this type, and we keep the handle beside the pointer.
        let entry = *unsafe { handle.get::<EntryFn>(ENTRY_SYMBOL) }.map_err(explain)?;
        #[cfg(windows)]
        // SAFETY: every library for Windows is built with the prelude.
        unsafe { imports::supply(&handle) }.map_err(explain)?;
        let workshop = workshop.filter(|_| !os::REMOVES_LOADED_FILES);
        Ok(Self { entry, origin, _held: Arc::new((handle, workshop)) })
    }

    pub(crate) fn entry(&self) -> EntryFn {
        self.entry
    }

    pub(crate) fn origin(&self) -> Origin {
        self.origin
    }
}

#[cfg(windows)]
mod imports {
    use std::ffi::{c_int, c_void};
    use std::sync::{Mutex, PoisonError};

    use kenaz_codegen_cpu::IMPORTS_SYMBOL;

    unsafe extern "C" {
        fn memcpy(to: *mut c_void, from: *const c_void, bytes: usize) -> *mut c_void;
        fn memmove(to: *mut c_void, from: *const c_void, bytes: usize) -> *mut c_void;
        fn memset(to: *mut c_void, byte: c_int, bytes: usize) -> *mut c_void;
    }

    /// The addresses of C functions that call these of `libm`.
    macro_rules! in_c {
        ($float:ty: $($name:ident($($param:ident),+)),+) => {
            [$({
                extern "C" fn $name($($param: $float),+) -> $float {
                    libm::$name($($param),+)
                }
                $name as *const ()
            }),+]
        };
    }

    /// Fills a library's table of imports.
    ///
    /// # Safety
    /// The library has the table that [`IMPORTS_SYMBOL`] describes.
    pub(super) unsafe fn supply(library: &libloading::Library) -> Result<(), libloading::Error> {
        // A file that is loaded twice has one table, which running code may be reading.
        static FILLING: Mutex<()> = Mutex::new(());
        let imports = [
            &[memcpy as *const (), memmove as *const (), memset as *const ()][..],
            &in_c!(f32: floorf(a), ceilf(a), truncf(a), rintf(a), sqrtf(a), fmaf(a, b, c)),
            &in_c!(f64: floor(a), ceil(a), trunc(a), rint(a), sqrt(a), fma(a, b, c)),
        ]
        .concat();
        let _filling = FILLING.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the table has this many entries, and no code of the library runs while it is empty.
        unsafe {
            let table = *library.get::<*mut *const ()>(IMPORTS_SYMBOL)?;
            if table.read().is_null() {
                table.copy_from(imports.as_ptr(), imports.len());
            }
        }
        Ok(())
    }
}
