//! Where and how a program runs, and the environment variables that set the defaults.

use std::env;
use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::sync::LazyLock;

use kenaz_codegen_cpu::{CpuTarget, Isa};
use kenaz_codegen_wgpu::GpuTarget;
use kenaz_imp::sim::{Counters, Simulator};
use kenaz_passes::Options;
use kenaz_runtime::{Config, SharedDevice, Tier};

use super::{Error, ErrorKind, Tuning};

/// What [`compile_for`](crate::compile_for) compiles for.
///
/// A setting that is not made here comes from its `KENAZ_` variable when compiling, or else suits
/// the machine. A bad one is an error then. Other targets have no use for those of the CPU.
///
/// ```
/// use kenaz::prelude::*;
///
/// let target = Target::cpu().threads(2).vector_bits(128);
/// let total = compile_for(&target, |xs: Arr1<i32>| xs.sum())?;
/// assert_eq!(total.call(&[1, 2, 3])?, 6);
/// # Ok::<(), kenaz::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Target {
    pub(crate) backend: Backend,
    pub(super) passes: Options,
    pub(super) sizes: Vec<(String, i64)>,
    pub(super) tuning: Option<Tuning>,
    memory_budget: Option<u64>,
    cancellable: bool,
    threads: Option<usize>,
    tier: Option<Tier>,
    compiler: Option<PathBuf>,
    cache: CacheChoice,
    cache_limit: Option<u64>,
    isa: Option<Isa>,
    vector_bits: Option<u32>,
    streaming_bytes: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) enum Backend {
    Cpu,
    Interpreter,
    Device(SharedDevice),
    Described(GpuTarget),
}

#[derive(Clone, Debug)]
enum CacheChoice {
    Default,
    Folder(PathBuf),
    Off,
}

impl Target {
    /// Native code, on all cores and vector lanes. It uses a C compiler if there is one: see
    /// [`tier`](Self::tier).
    pub fn cpu() -> Self {
        Self {
            backend: Backend::Cpu,
            passes: Options::default(),
            sizes: Vec::new(),
            tuning: None,
            memory_budget: None,
            cancellable: false,
            threads: None,
            tier: None,
            compiler: None,
            cache: CacheChoice::Default,
            cache_limit: None,
            isa: None,
            vector_bits: None,
            streaming_bytes: None,
        }
    }

    /// The reference interpreter, which defines every result. It is slow and needs no tool. It runs
    /// the program as written, unless asked to [`optimise`](Self::optimise).
    pub fn interp() -> Self {
        Self { backend: Backend::Interpreter, ..Self::cpu() }.optimise(false)
    }

    /// The machine's best GPU, or the one that `KENAZ_GPU` names. Every such target shares one device,
    /// until that is lost.
    ///
    /// # Errors
    /// If there is none, if its driver would give wrong results, or if kenaz was built without its feature
    /// `gpu`.
    pub fn gpu() -> Result<Self, Error> {
        cfg_select! {
            feature = "gpu" => { super::with_wgpu::default_gpu() }
            _ => { Err(Error::new(ErrorKind::Device, "found no GPU, since kenaz was built without its feature `gpu`")) }
        }
    }

    /// A simulated GPU, which checks kernels for races and counts their work. It is slow and needs no
    /// driver. Every such target shares one simulator.
    pub fn sim() -> Self {
        static SHARED: LazyLock<SharedDevice> = LazyLock::new(|| Simulator::new(0).into());
        Self::on(SHARED.clone())
    }

    /// A simulator that only clones of this target share.
    ///
    /// ```
    /// use kenaz::{imp::sim::Simulator, prelude::*};
    ///
    /// let target = Target::sim_with(Simulator::new(7));
    /// compile_for(&target, |xs: Arr1<f32>| (xs + 1.0) * 2.0)?.call(&[0.5; 1000])?;
    /// let counters = target.take_counters().unwrap();
    /// assert_eq!((counters.launches, counters.bytes_read), (1, 4000));
    /// # Ok::<(), kenaz::Error>(())
    /// ```
    pub fn sim_with(simulator: Simulator) -> Self {
        Self::on(simulator.into())
    }

    /// A GPU that need not be there. Programs can be [inspected](crate::inspect()) for it, but not compiled.
    pub fn described_gpu(description: GpuTarget) -> Self {
        Self { backend: Backend::Described(description), ..Self::cpu() }
    }

    /// What the simulator has done since this was last asked. `None` on other targets.
    pub fn take_counters(&self) -> Option<Counters> {
        Some(self.device()?.simulator()?.take_counters())
    }

    /// The GPU or the simulator, if the target is one.
    pub fn device(&self) -> Option<&SharedDevice> {
        match &self.backend {
            Backend::Device(device) => Some(device),
            Backend::Cpu | Backend::Interpreter | Backend::Described(_) => None,
        }
    }

    pub(super) fn on(device: SharedDevice) -> Self {
        Self { backend: Backend::Device(device), ..Self::cpu() }
    }

    /// The target that `KENAZ_TARGET` names, by default the CPU, with the tuning in the file that
    /// `KENAZ_TUNING` names, if it is set.
    ///
    /// # Errors
    /// If the variable names no target, if it names a [GPU](Self::gpu) and there is none, or if the tuning
    /// cannot be read.
    pub fn from_env() -> Result<Self, Error> {
        let tuning = variable("KENAZ_TUNING").map(Tuning::load).transpose()?;
        Ok(Self { tuning, ..Self::named_by_env()? })
    }

    fn named_by_env() -> Result<Self, Error> {
        let Some(name) = variable("KENAZ_TARGET") else { return Ok(Self::cpu()) };
        match name.to_str() {
            Some("cpu") => Ok(Self::cpu()),
            Some("gpu") => Self::gpu(),
            Some("sim") => Ok(Self::sim()),
            Some("interp") => Ok(Self::interp()),
            _ => Err(bad_variable("KENAZ_TARGET", &name, "`cpu`, `gpu`, `sim` or `interp`")),
        }
    }

    /// The most bytes that the arrays which one call makes may take at a time. A call that needs more fails
    /// with [`Fault::OverBudget`](crate::ir::Fault::OverBudget), before it uses the memory. Arguments do not
    /// count. It overrides `KENAZ_MEMORY_BUDGET`.
    ///
    /// ```
    /// use kenaz::{ir::Fault, prelude::*};
    ///
    /// let count = compile_for(&Target::cpu().memory_budget(1 << 20), |n: Val<i64>| iota(n))?;
    /// assert_eq!(count.call(1_000_000).unwrap_err().fault(), Some(&Fault::OverBudget));
    /// assert_eq!(count.call(3)?, [0, 1, 2]);
    /// # Ok::<(), kenaz::Error>(())
    /// ```
    pub fn memory_budget(self, bytes: u64) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// Builds native code that can be cancelled from the start, so that
    /// [`cancelled_by`](crate::Compiled::cancelled_by) has nothing to compile. Calls without a token then run
    /// that code too, which is a little slower in short loops.
    pub fn cancellable(self, on: bool) -> Self {
        Self { cancellable: on, ..self }
    }

    /// The most threads that one call runs on, its caller's included. It overrides `KENAZ_THREADS`.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// What makes the machine code. Unless it is set, that is the C compiler. It is Cranelift where no
    /// compiler is named and none is found, where no folder can hold a library, and with `KENAZ_CC=none`.
    ///
    /// ```
    /// use kenaz::{Tier, prelude::*};
    ///
    /// let total = compile_for(&Target::cpu().tier(Tier::Cranelift), |xs: Arr1<i32>| xs.sum())?;
    /// assert_eq!((total.call(&[1, 2, 3])?, total.tier()), (6, Some(Tier::Cranelift)));
    /// # Ok::<(), kenaz::Error>(())
    /// ```
    pub fn tier(self, tier: Tier) -> Self {
        Self { tier: Some(tier), ..self }
    }

    /// The name or the path of GCC or Clang, or `none`. It overrides `KENAZ_CC`.
    pub fn c_compiler(self, program: impl Into<PathBuf>) -> Self {
        Self { compiler: Some(program.into()), ..self }
    }

    /// The folder that keeps native code between runs. It overrides `KENAZ_CACHE`.
    pub fn cache_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: CacheChoice::Folder(folder.into()), ..self }
    }

    /// The most bytes that the cache keeps. It overrides `KENAZ_CACHE_LIMIT`.
    pub fn cache_limit(self, bytes: u64) -> Self {
        Self { cache_limit: Some(bytes), ..self }
    }

    /// Keeps no native code between runs.
    pub fn no_cache(self) -> Self {
        Self { cache: CacheChoice::Off, ..self }
    }

    /// Whether to simplify and fuse. Without that, every array of the program is stored.
    pub fn optimise(mut self, on: bool) -> Self {
        self.passes.optimise = on;
        self
    }

    /// Gives a value to a [named size](crate::Compiled::sizes). Compiling a program that has no such
    /// size is an error.
    pub fn size(mut self, name: impl Into<String>, value: i64) -> Self {
        self.sizes.push((name.into(), value));
        self
    }

    /// Takes the named sizes from a tuning, but for those that are [set](Self::size). Compiling
    /// another program than it is for, or for another device, is an error.
    pub fn tuning(self, tuning: Tuning) -> Self {
        Self { tuning: Some(tuning), ..self }
    }

    /// The instructions that the code may use. To run it, this machine must have them.
    pub fn isa(self, isa: Isa) -> Self {
        Self { isa: Some(isa), ..self }
    }

    /// The width of a vector: 128, 256 or 512. One wider than the machine's works, slowly. Cranelift
    /// always uses 128.
    pub fn vector_bits(self, bits: u32) -> Self {
        Self { vector_bits: Some(bits), ..self }
    }

    /// The size from which outputs are written past the cache.
    #[doc(hidden)]
    pub fn streaming_bytes(self, bytes: u64) -> Self {
        Self { streaming_bytes: Some(bytes), ..self }
    }

    /// Changes the options of the passes. kenaz itself sets `implemented` and `donated`, and,
    /// except for the interpreter, `has_fma`.
    pub fn passes(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.passes);
        self
    }

    /// The memory budget, if the target or the environment sets one.
    pub(super) fn budget(&self) -> Result<Option<u64>, Error> {
        self.memory_budget.map(Ok).or_else(|| bytes_from_env("KENAZ_MEMORY_BUDGET")).transpose()
    }

    /// The options of the passes, before those that kenaz itself sets.
    pub(crate) fn options(&self) -> Options {
        let mut options = self.passes.clone();
        (options.donated, options.implemented) = (0, Vec::new());
        options
    }

    /// The settings, with the environment's and the machine's filled in.
    ///
    /// # Errors
    /// If a `KENAZ_` variable has a bad value.
    pub fn config(&self) -> Result<Config, Error> {
        // A variant for `call_in_place` is compiled later, perhaps in another working directory.
        let anchored = |path: PathBuf| path::absolute(&path).unwrap_or(path);
        let mut config = Config::default();
        if let Some(count) = self.threads.map(Ok).or_else(threads_from_env) {
            config.threads = count?;
        }
        let compiler = self.compiler.clone().or_else(|| variable("KENAZ_CC").map(PathBuf::from));
        let wants_none = compiler.as_ref().is_some_and(|name| name.as_os_str() == "none");
        config.tier = self.tier.or(wants_none.then_some(Tier::Cranelift));
        config.compiler = compiler
            .filter(|_| !wants_none)
            .map(|name| if name.components().count() > 1 { anchored(name) } else { name });
        let cache = match &self.cache {
            CacheChoice::Default => variable("KENAZ_CACHE").map(PathBuf::from).or(config.cache),
            CacheChoice::Folder(folder) => Some(folder.clone()),
            CacheChoice::Off => None,
        };
        config.cache = cache.map(anchored);
        if let Some(bytes) = self.cache_limit.map(Ok).or_else(|| bytes_from_env("KENAZ_CACHE_LIMIT")) {
            config.cache_limit = bytes?;
        }
        config.cpu = self.isa.map_or(config.cpu, CpuTarget::new);
        config.cpu.polls = self.cancellable;
        config.cpu.vector_bits = self.vector_bits.unwrap_or(config.cpu.vector_bits);
        config.cpu.streaming_bytes = self.streaming_bytes.unwrap_or(config.cpu.streaming_bytes);
        Ok(config)
    }
}

/// An empty variable counts as unset.
pub(super) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn threads_from_env() -> Option<Result<usize, Error>> {
    let value = variable("KENAZ_THREADS")?;
    let count = value.to_str().and_then(|digits| digits.trim().parse().ok());
    let expected = || format!("a whole number from 1 to {}", Config::MAX_THREADS);
    let count = count.filter(|count| (1..=Config::MAX_THREADS).contains(count));
    Some(count.ok_or_else(|| bad_variable("KENAZ_THREADS", &value, &expected())))
}

/// A number of bytes, perhaps with a binary unit.
fn bytes_from_env(name: &str) -> Option<Result<u64, Error>> {
    let value = variable(name)?;
    let bytes = value.to_str().and_then(kenaz_runtime::parse_bytes);
    Some(bytes.ok_or_else(|| bad_variable(name, &value, "a number of bytes, such as 65536, 512M or 2G")))
}

fn bad_variable(name: &str, value: &OsString, expected: &str) -> Error {
    Error::new(ErrorKind::Settings, format!("{name} is {value:?}; set it to {expected}, or unset it"))
}
