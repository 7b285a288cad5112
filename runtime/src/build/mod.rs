//! From C source to a loaded library, through the cache where it can be used.
#![expect(unsafe_code, reason = "loads libraries")]

mod cache;
mod compiler;
mod config;
mod jit;

use std::path::Path;
use std::sync::Arc;

use kenaz_codegen_cpu::abi::ENTRY_SYMBOL;
use libloading::os::unix;

use self::cache::{Cache, Key};
pub use self::cache::{CacheUsage, cache_usage, clear_cache, default_cache_folder};
use self::compiler::Compiler;
pub use self::config::{Config, Tier, host_cpu, host_supports};
pub(crate) use self::jit::JitCode;
use crate::BuildError;
use crate::run::EntryFn;

/// Where native code came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The cache held it.
    Cached,
    /// It was built, and the cache holds it now.
    Built,
    /// It was built in a temporary folder, because there is no cache or it cannot be used.
    Temporary,
    /// [Cranelift](Tier::Cranelift) compiled it, which takes no file and keeps none.
    InMemory,
}

/// Builds and loads some C.
///
/// # Safety
/// The source follows [`kenaz_codegen_cpu::abi`], and loading it runs nothing.
pub(crate) unsafe fn build(source: &str, config: &Config) -> Result<Library, BuildError> {
    let _span = tracing::info_span!("build").entered();
    let compiler = Compiler::find(config)?;
    // SAFETY: each path below holds what the compiler made of `source`, in a folder that only this
    // user can write.
    let load = |path: &Path, origin| unsafe { Library::load(path, origin) };

    if let Some(cache) = config.cache.as_deref().map(Cache::open).transpose()?.flatten() {
        let key = Key::new(source, &compiler, &config.cpu);
        if let Some(Ok(library)) = cache.find(&key).map(|path| load(&path, Origin::Cached)) {
            return Ok(library);
        }
        let stored = cache.store(&key, |folder| compiler.compile(source, folder));
        // A full disk, or one that forbids running programs, is a reason to try elsewhere. If the
        // fault is the compiler's, it shows again there.
        if let Ok(library) = stored.and_then(|path| load(&path, Origin::Built)) {
            return Ok(library);
        }
    }
    let folder = cache::private_folder_in(&std::env::temp_dir())?;
    load(&compiler.compile(source, folder.path())?, Origin::Temporary)
}

/// A loaded library and its entry point. It outlives the removal of its file.
#[derive(Clone, Debug)]
pub(crate) struct Library {
    entry: EntryFn,
    origin: Origin,
    _handle: Arc<unix::Library>,
}

impl Library {
    /// # Safety
    /// The file follows [`kenaz_codegen_cpu::abi`], and loading it runs nothing.
    unsafe fn load(path: &Path, origin: Origin) -> Result<Self, BuildError> {
        let explain = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            BuildError::Load(cause.unwrap_or_else(|| error.to_string()))
        };
        // Binding now makes a missing symbol an error here, and not a crash in some call.
        let flags = unix::RTLD_NOW | unix::RTLD_LOCAL;
        // SAFETY: the caller's promise.
        let handle = unsafe { unix::Library::open(Some(path), flags) }.map_err(explain)?;
        // SAFETY: the ABI gives the symbol this type, and we keep the handle beside the pointer.
        let entry = *unsafe { handle.get::<EntryFn>(ENTRY_SYMBOL) }.map_err(explain)?;
        Ok(Self { entry, origin, _handle: Arc::new(handle) })
    }

    pub(crate) fn entry(&self) -> EntryFn {
        self.entry
    }

    pub(crate) fn origin(&self) -> Origin {
        self.origin
    }
}
