//! The options that several commands share.

use std::cell::OnceCell;
use std::env;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use kenaz::{GpuTarget, Isa, Target, Tier, Tuning};

use crate::error::{Error, Result};
use crate::source::{Source, is_standard};

/// What the code is made for.
#[derive(Args)]
#[command(next_help_heading = "Target")]
pub(crate) struct TargetOptions {
    /// The kind of machine [default: $KENAZ_TARGET, or else cpu]
    #[arg(short, long)]
    target: Option<Machine>,
    /// What makes the CPU's code [default: c if there is a C compiler and $KENAZ_CC is not `none`]
    #[arg(long)]
    tier: Option<Compiler>,
    /// The CPU's instructions [default: this machine's]
    #[arg(long)]
    isa: Option<Instructions>,
    /// The width of the CPU's vectors: 128, 256 or 512
    #[arg(long, value_name = "BITS")]
    vector_bits: Option<u32>,
    /// Store every array, and simplify nothing
    #[arg(long)]
    no_optimise: bool,
}

/// How the code runs.
#[derive(Args)]
#[command(next_help_heading = "Target")]
pub(crate) struct RunOptions {
    #[command(flatten)]
    target: TargetOptions,
    /// The most CPU threads [default: $KENAZ_THREADS, or else all cores]
    #[arg(long, value_name = "COUNT")]
    threads: Option<usize>,
    /// The most memory for the arrays of a call, such as 512M or 2G [default: $KENAZ_MEMORY_BUDGET]
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    memory_budget: Option<u64>,
    /// Take the named sizes from a file that `tune` wrote [default: $KENAZ_TUNING]
    #[arg(long, value_name = "FILE")]
    tuning: Option<PathBuf>,
    /// Set a named size; `sizes` lists them
    #[arg(long, value_name = "NAME=VALUE", value_parser = named_size)]
    size: Vec<(String, i64)>,
    /// Kept, since standard input is read once.
    #[arg(skip)]
    made: OnceCell<Target>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Machine {
    /// Native code
    Cpu,
    /// A GPU with all of its features
    Gpu,
    /// A GPU within WebGPU's default limits
    Webgpu,
    /// The simulated GPU
    Sim,
    /// The reference interpreter
    Interp,
}

#[derive(Clone, Copy, ValueEnum)]
enum Compiler {
    /// GCC or Clang, for the fastest code
    C,
    /// Built in, and quicker to compile
    Cranelift,
}

#[derive(Clone, Copy, ValueEnum)]
enum Instructions {
    Portable,
    Avx2,
    Avx512,
    Neon,
}

impl TargetOptions {
    /// A target to look at code for, which needs no device.
    pub(crate) fn described(&self) -> Result<Target> {
        self.with_gpu(|is_webgpu| {
            Ok(Target::described_gpu(if is_webgpu { GpuTarget::WEBGPU } else { GpuTarget::FULL }))
        })
    }

    fn with_gpu(&self, gpu: impl FnOnce(bool) -> Result<Target>) -> Result<Target> {
        let mut target = match self.machine()? {
            Machine::Cpu => Target::cpu(),
            Machine::Gpu => gpu(false)?,
            Machine::Webgpu => gpu(true)?,
            Machine::Sim => Target::sim(),
            Machine::Interp => Target::interp(),
        };
        if let Some(compiler) = self.tier {
            target = target.tier(match compiler {
                Compiler::C => Tier::C,
                Compiler::Cranelift => Tier::Cranelift,
            });
        }
        if let Some(instructions) = self.isa {
            target = target.isa(match instructions {
                Instructions::Portable => Isa::Portable,
                Instructions::Avx2 => Isa::Avx2,
                Instructions::Avx512 => Isa::Avx512,
                Instructions::Neon => Isa::Neon,
            });
        }
        target = self.vector_bits.into_iter().fold(target, Target::vector_bits);
        Ok(if self.no_optimise { target.optimise(false) } else { target })
    }

    fn machine(&self) -> Result<Machine> {
        match (self.target, variable("KENAZ_TARGET")) {
            (Some(machine), _) => Ok(machine),
            (None, None) => Ok(Machine::Cpu),
            // The library reads this variable too, so it takes only the library's names.
            (None, Some(name)) => match Machine::from_str(&name.to_string_lossy(), false) {
                Ok(Machine::Webgpu) | Err(_) => Err(Error::new(format!(
                    "KENAZ_TARGET is {name:?}; set it to `cpu`, `gpu`, `sim` or `interp`, or unset it"
                ))),
                Ok(machine) => Ok(machine),
            },
        }
    }
}

impl RunOptions {
    pub(crate) fn is_interpreter(&self) -> Result<bool> {
        Ok(matches!(self.target.machine()?, Machine::Interp))
    }

    /// A target to run code on, which opens a GPU if it is one.
    pub(crate) fn target(&self) -> Result<Target> {
        if let Some(target) = self.made.get() {
            return Ok(target.clone());
        }
        let tuning = match &self.tuning {
            Some(path) if is_standard(path) => Some(Source::read(path)?.text.parse::<Tuning>()?),
            named => named.clone().or_else(|| variable("KENAZ_TUNING")).map(Tuning::load).transpose()?,
        };
        let target = self.target.with_gpu(open_gpu)?;
        let target = self.threads.into_iter().fold(target, Target::threads);
        let target = self.memory_budget.into_iter().fold(target, Target::memory_budget);
        let target = tuning.into_iter().fold(target, Target::tuning);
        let target = self.size.iter().fold(target, |target, (name, value)| target.size(name, *value));
        Ok(self.made.get_or_init(|| target).clone())
    }
}

#[cfg(feature = "gpu")]
fn open_gpu(is_webgpu: bool) -> Result<Target> {
    let mut options = kenaz::GpuOptions::default();
    options.webgpu_defaults = is_webgpu;
    Ok(Target::gpu_with(&options)?)
}

#[cfg(not(feature = "gpu"))]
fn open_gpu(_is_webgpu: bool) -> Result<Target> {
    Ok(Target::gpu()?)
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn named_size(text: &str) -> std::result::Result<(String, i64), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    let value = if value == "max" {
        i64::MAX
    } else {
        value.parse().map_err(|_| "expected a whole number or `max` after `=`")?
    };
    Ok((name.into(), value))
}

fn bytes(text: &str) -> std::result::Result<u64, &'static str> {
    kenaz::runtime::parse_bytes(text).ok_or("expected a number of bytes, such as 65536, 512M or 2G")
}

/// Reads a time such as `500ms`, `10s` or `2m`. A bare number is in seconds.
pub(crate) fn duration(text: &str) -> std::result::Result<Duration, &'static str> {
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds =
        units.iter().find_map(|&(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale));
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a time such as 500ms, 10s or 2m")
}
