//! The machine that code is built for, and the tools that build it.

use std::fmt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread;

use kenaz_codegen_cpu::{CpuTarget, Isa};

use super::compiler::Compiler;
use crate::{BuildError, default_cache_folder, generate};

/// How native code is built and run. The default suits this machine, and reads no `KENAZ_` variable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// What the code is built for. This machine must be able to run it.
    pub cpu: CpuTarget,
    /// The most threads that one call runs on, its caller's included.
    pub threads: usize,
    /// What makes the machine code. With `None` it is the C compiler, unless none is named and none is
    /// found, or no folder can hold its library. A compiler that fails is always an error.
    pub tier: Option<Tier>,
    /// The name or the path of GCC or Clang. With `None` it is the first of `cc`, `gcc` and `clang`
    /// on the `PATH`.
    pub compiler: Option<PathBuf>,
    /// The folder that keeps built code between runs, if any.
    pub cache: Option<PathBuf>,
    /// The most bytes that the cache keeps. The programs that were used longest ago go first.
    pub cache_limit: u64,
}

/// A way to make machine code for the CPU. Both run on all cores, and keep the same promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tier {
    /// GCC or Clang, which makes the fastest code. The cache keeps it between runs.
    C,
    /// Cranelift, which is built in and compiles sooner. Its vectors always have 128 bits.
    Cranelift,
}

impl Tier {
    /// As much of a machine as this tier uses.
    pub fn describe(self, cpu: CpuTarget) -> CpuTarget {
        match self {
            Self::C => cpu,
            Self::Cranelift => cpu.for_cranelift(),
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::C => "C",
            Self::Cranelift => "Cranelift",
        })
    }
}

impl Default for Config {
    fn default() -> Self {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
        let threads = Self::MAX_THREADS.min(*CORES);
        Self {
            cpu: host_cpu(),
            threads,
            tier: None,
            compiler: None,
            cache: default_cache_folder(),
            cache_limit: 256 << 20,
        }
    }
}

impl Config {
    /// The limit of [`threads`](Self::threads).
    pub const MAX_THREADS: usize = 1024;

    /// The path of the C compiler that would run.
    ///
    /// # Errors
    /// If there is none.
    pub fn find_compiler(&self) -> Result<PathBuf, BuildError> {
        Ok(Compiler::find(self)?.path)
    }

    /// The tier that compiling would try first. It runs no program and writes no file, so it cannot foresee
    /// that C will find no folder.
    pub fn expected_tier(&self) -> Tier {
        self.tier.unwrap_or_else(|| match Compiler::find(self) {
            Err(error) if self.falls_back_after(&error) => Tier::Cranelift,
            _ => Tier::C,
        })
    }

    /// Whether Cranelift may stand in for C. It never hides a fault of the compiler or of its name.
    pub(crate) fn falls_back_after(&self, error: &BuildError) -> bool {
        self.tier.is_none()
            && match error {
                BuildError::NoCompiler { .. } => self.compiler.is_none(),
                BuildError::NoFolder(_) => true,
                _ => false,
            }
    }

    pub(crate) fn check(&self) -> Result<(), BuildError> {
        if !host_supports(self.cpu.isa) {
            return Err(BuildError::Isa(self.cpu.isa));
        }
        generate::checked(self.cpu)?;
        if !(1..=Self::MAX_THREADS).contains(&self.threads) {
            return Err(BuildError::Threads(self.threads));
        }
        Ok(())
    }
}

/// This machine, with the best instructions that it has.
pub fn host_cpu() -> CpuTarget {
    let best = [Isa::Avx512, Isa::Avx2, Isa::Neon].into_iter().find(|&isa| host_supports(isa));
    CpuTarget::new(best.unwrap_or(Isa::Portable))
}

/// Whether this machine and its operating system can run a set of instructions.
pub fn host_supports(isa: Isa) -> bool {
    #[cfg(target_arch = "x86_64")]
    macro_rules! has {
        ($($feature:tt)+) => { $(is_x86_feature_detected!($feature))&&+ };
    }
    match isa {
        Isa::Portable => true,
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => has!("avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "popcnt" "sse4.2"),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => {
            host_supports(Isa::Avx2) && has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")
        }
        #[cfg(target_arch = "aarch64")]
        Isa::Neon => std::arch::is_aarch64_feature_detected!("neon"),
        _ => false,
    }
}
