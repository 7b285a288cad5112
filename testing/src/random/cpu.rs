//! The test of native code.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use fastrand::Rng;
use kenaz_codegen_cpu::{CpuTarget, Isa};
use kenaz_passes::fusion::TargetKind;
use kenaz_runtime::{Config, Executable, Tier, host_supports};

use super::call::call;
use super::foreign::implementations;
use super::options::options;
use super::versions::in_each_version;
use super::{Case, Mismatch, Trial, check_target};

/// A way of making native code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Native {
    /// Through Cranelift.
    Cranelift,
    /// Through C, as a user's is made.
    C,
    /// Through C without the C compiler's optimiser, which takes most of the time. It needs `sh`.
    QuickC,
    /// Through C with GCC's AddressSanitizer and UndefinedBehaviorSanitizer. It needs `sh`, and a
    /// process that started with `libasan` loaded. A report ends the process.
    SanitisedC,
}

const SANITISERS: &str = "-O0 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all \
    --param asan-instrumentation-with-call-threshold=0";

/// [`check_native`] through C.
pub fn check_cpu(case: &Case, trial: impl Into<Trial>) -> Result<(), Mismatch> {
    check_native(case, trial, Native::C)
}

/// Tests that native code agrees with the interpreter, under the options, instructions, vector
/// width, compiler and threads that `trial` picks. A fault in that code may end the process.
pub fn check_native(case: &Case, trial: impl Into<Trial>, native: Native) -> Result<(), Mismatch> {
    let Trial { seed, all_versions } = trial.into();
    // The case's own generator starts from `seed`, and these choices should not follow its first ones.
    let mut rng = Rng::with_seed(!seed);
    let mut config = config(&mut rng);
    config.tier = Some(if native == Native::Cranelift { Tier::Cranelift } else { Tier::C });
    let (options, written) = options(&mut rng, case, all_versions, TargetKind::Cpu);
    // Small tiles make small arrays take the paths that large ones do by default.
    let sizes = vec![
        ("stencil_row_bytes", [1, 1, 1 << 10, 1 << 14][rng.usize(..4)]),
        ("stencil_steps", [1, 2, 3, 32][rng.usize(..4)]),
    ];
    let foreign = if rng.u32(..4) == 0 { Vec::new() } else { implementations(&case.program) };
    let described = format!("// options: {written}\n// {config:?}\n// {sizes:?}\n// {foreign:?}");

    let script = match native {
        Native::Cranelift | Native::C => None,
        Native::QuickC => Some(compiler_with(config.compiler.as_deref().unwrap_or("cc".as_ref()), "-O0")),
        Native::SanitisedC => Some(compiler_with("gcc".as_ref(), SANITISERS)),
    };
    let script = script.transpose().expect("a temporary folder can be written");
    config.compiler = script.as_ref().map(|(_, path)| path.clone()).or(config.compiler);

    let run = |case: &Case| {
        let program = case.program.verify().expect("a case verifies");
        let code = Executable::compile(program, &options, &foreign, &config)
            .unwrap_or_else(|error| panic!("{error}"));
        let mut sizes = sizes.clone();
        sizes.retain(|&(name, _)| code.sizes().named(name).is_some());
        let code = code.with_sizes(&sizes).expect("the sizes are in range");
        in_each_version(case, code.sizes().iter().map(|size| &*size.name), &mut rng.fork(), |thresholds| {
            call(&code.with_sizes(thresholds).expect("the code has these thresholds"), &case.inputs, &mut rng)
        })
    };
    check_target(case, "the CPU", run).map_err(|mismatch| Mismatch {
        directives: format!("{}\n{described}", mismatch.directives),
        ..mismatch
    })
}

fn config(rng: &mut Rng) -> Config {
    let mut config = Config::default();
    let isa = rng.choice([Isa::Portable, Isa::Avx2, config.cpu.isa, config.cpu.isa, config.cpu.isa]);
    config.cpu = CpuTarget::new(isa.filter(|&isa| host_supports(isa)).unwrap_or(config.cpu.isa));
    // Vectors that are wider than the machine's take the C compiler several times as long.
    let own = config.cpu.vector_bits;
    config.cpu.vector_bits = [128, 128, 256, 512, own, own, own, own][rng.usize(..8)];
    if rng.u32(..3) == 0 {
        config.cpu.streaming_bytes = 0;
    }
    config.threads = [1, 2, 3, 7][rng.usize(..4)];
    config.compiler = (rng.u32(..4) == 0 && has_clang()).then(|| "clang".into());
    config.cache = None;
    // Without a cache, each block of a tiled map is one tile.
    config.cpu.cache_bytes *= rng.u32(..2);
    if rng.u32(..5) == 0 {
        config.cpu.function_nodes = [100, 600][rng.usize(..2)];
    }
    config.cpu.chunk_work = [1, 1 << 8, 1 << 12, config.cpu.chunk_work][rng.usize(..4)];
    config.cpu.polls = rng.bool();
    config
}

fn has_clang() -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join("clang").is_file())
}

/// A script that runs a compiler with some last flags, and the folder that holds it.
fn compiler_with(compiler: &Path, flags: &str) -> io::Result<(tempfile::TempDir, PathBuf)> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(compiler);
    // The sanitiser that this process has loaded would only slow the compiler down.
    fs::write(&path, format!("#!/bin/sh\nunset LD_PRELOAD\nexec {} \"$@\" {flags}\n", compiler.display()))?;
    #[cfg(unix)]
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok((folder, path))
}
