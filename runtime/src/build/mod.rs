//! From C source to a loaded library, through the cache where it can be used.
#![expect(unsafe_code, reason = "loads libraries")]

mod cache;
mod compiler;
mod config;
mod folder;
mod jit;
mod library;

use std::path::Path;
use std::sync::Once;
use std::{env, fs};

use self::cache::{Cache, Key};
pub use self::cache::{CacheUsage, cache_usage, clear_cache, default_cache_folder};
use self::compiler::Compiler;
pub use self::config::{Config, Tier, host_cpu, host_supports};
use self::folder::Workshop;
pub(crate) use self::jit::JitCode;
pub(crate) use self::library::Library;
use crate::BuildError;

/// Where native code came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
/// After [`BuildError::NoCompiler`] and [`BuildError::NoFolder`], this machine has no way to.
///
/// # Safety
/// The source follows [`kenaz_codegen_cpu::abi`], and loading it runs nothing.
pub(crate) unsafe fn build(source: &str, config: &Config) -> Result<Library, BuildError> {
    let _span = tracing::info_span!("build").entered();
    loop {
        let job = Job { source, config, compiler: Compiler::find(config)? };
        match job.run() {
            Err(BuildError::Compiler { .. } | BuildError::Load(_))
                if config.compiler.is_none() && job.compiler.set_aside_if_unsuitable() => {}
            built => return built,
        }
    }
}

/// A source that [`build`]'s caller has vouched for, and the means to build it.
struct Job<'a> {
    source: &'a str,
    config: &'a Config,
    compiler: Compiler,
}

impl Job<'_> {
    fn run(&self) -> Result<Library, BuildError> {
        let Some(folder) = &self.config.cache else { return self.in_temporary_folder() };
        let first = match self.through_cache(folder) {
            Err(error) if !matches!(error, BuildError::CacheIsNotAFolder(_)) => error,
            settled => return settled,
        };
        tracing::warn!(error = %first, "the cache is passed over");
        // Even a failure of the compiler may be the folder's doing, as when the compiler is sandboxed.
        self.in_temporary_folder().map_err(|second| match (first, second) {
            (BuildError::NoFolder(first), BuildError::NoFolder(second)) => {
                BuildError::NoFolder(format!("{first}; {second}"))
            }
            (fault, BuildError::NoFolder(_)) | (_, fault) => fault,
        })
    }

    fn through_cache(&self, folder: &Path) -> Result<Library, BuildError> {
        let cache = Cache::open(folder, self.config.cache_limit)?;
        let key = Key::new(self.source, &self.compiler, &self.config.cpu);
        // SAFETY: the entry holds what the compiler made of the source, where only this user can write.
        let load = |path: &Path, origin| unsafe { Library::load(path, origin, None) };
        if let Some(Ok(library)) = cache.find(&key).map(|path| load(&path, Origin::Cached)) {
            return Ok(library);
        }
        let workshop = Workshop::new(cache.folder())?;
        let built = self.compiler.compile(self.source, &self.config.cpu, &workshop)?;
        let library = if cache.admits(&built) {
            let stored = cache.store(&key, &built, &workshop)?;
            load(&stored, Origin::Built)
                .map_err(|error| match stored.exists() {
                    true => error,
                    false => workshop.unusable("another process removed the new entry"),
                })
                .inspect_err(|_| cache.remove(&key))
        } else {
            Self::load_temporary(&built, workshop)
        };
        cache.make_room_after(&key);
        library
    }

    fn in_temporary_folder(&self) -> Result<Library, BuildError> {
        static SWEEP: Once = Once::new();
        let parent = folder::protected(&env::temp_dir())?;
        SWEEP.call_once(|| {
            fs::read_dir(&parent)
                .into_iter()
                .flatten()
                .flatten()
                .for_each(|entry| folder::remove_if_abandoned(&entry));
        });
        let workshop = Workshop::new(&parent)?;
        Self::load_temporary(&self.compiler.compile(self.source, &self.config.cpu, &workshop)?, workshop)
    }

    fn load_temporary(built: &Path, workshop: Workshop) -> Result<Library, BuildError> {
        // SAFETY: the file is what the compiler made of the source, where only this user can write.
        unsafe { Library::load(built, Origin::Temporary, Some(workshop)) }
    }
}
