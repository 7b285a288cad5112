//! The test of native code.

use fastrand::Rng;
use kenaz_codegen_cpu::{CpuTarget, Isa};
use kenaz_runtime::{CallError, Config, Executable, host_supports};

use super::versions::in_each_version;
use super::{Case, Mismatch, Trial, check_target};
use crate::file_test::read_options;

/// Tests that native code agrees with the interpreter, under the options, instructions, vector
/// width, compiler and threads that `trial` picks. A fault in that code may end the process.
pub fn check_cpu(case: &Case, trial: impl Into<Trial>) -> Result<(), Mismatch> {
    let Trial { seed, all_versions } = trial.into();
    // The case's own generator starts from `seed`, and these choices should not follow its first ones.
    let mut rng = Rng::with_seed(!seed);
    let (config, written) = (config(&mut rng), options(&mut rng, case, all_versions));
    let options = read_options(&written).expect("the options are well formed");
    // Small tiles make small arrays take the paths that large ones do by default.
    let sizes = vec![
        ("stencil_row_bytes", [1, 1, 1 << 10, 1 << 14][rng.usize(..4)]),
        ("stencil_steps", [1, 2, 3, 32][rng.usize(..4)]),
    ];
    let run = |case: &Case| {
        let program = case.program.verify().expect("a case verifies");
        let code =
            Executable::compile(program, &options, &[], &config).unwrap_or_else(|error| panic!("{error}"));
        let mut sizes = sizes.clone();
        sizes.retain(|&(name, _)| code.sizes().named(name).is_some());
        let code = code.with_sizes(&sizes).expect("the sizes are in range");
        in_each_version(case, code.sizes().iter().map(|size| &*size.name), &mut rng, |thresholds| {
            let code = code.with_sizes(thresholds).expect("the code has these thresholds");
            match code.call_with_values(&case.inputs) {
                Ok((results, _)) => Ok(results),
                Err(CallError::Failure(failure)) => Err(failure),
                Err(error) => panic!("{error}"),
            }
        })
    };
    check_target(case, "the CPU", run).map_err(|mismatch| Mismatch {
        directives: format!("{}\n// options: {written}\n// {config:?}\n// {sizes:?}", mismatch.directives),
        ..mismatch
    })
}

fn config(rng: &mut Rng) -> Config {
    let mut config = Config::default();
    let isa = rng.choice([Isa::Portable, Isa::Avx2, config.cpu.isa, config.cpu.isa, config.cpu.isa]);
    config.cpu = CpuTarget::new(isa.filter(|&isa| host_supports(isa)).unwrap_or(config.cpu.isa));
    config.cpu.vector_bits = [128, 256, 512][rng.usize(..3)];
    if rng.u32(..3) == 0 {
        config.cpu.streaming_bytes = 0;
    }
    config.threads = [1, 2, 7][rng.usize(..3)];
    config.compiler = (rng.u32(..4) == 0 && has_clang()).then(|| "clang".into());
    config.cache = None;
    // Without a cache, each block of a tiled map is one tile.
    config.cpu.cache_bytes *= rng.u32(..2);
    if rng.u32(..5) == 0 {
        config.cpu.function_nodes = [100, 600][rng.usize(..2)];
    }
    config
}

fn has_clang() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join("clang").is_file())
}

/// As a pass-test file writes them.
pub(super) fn options(rng: &mut Rng, case: &Case, all_versions: bool) -> String {
    let plan = match rng.u32(..10) {
        0 | 1 if !all_versions => "optimise=false".to_owned(),
        2..5 => format!("seed={}", rng.u32(..1000)),
        _ => "optimise=true".to_owned(),
    };
    let donated = if rng.u32(..4) == 0 { case.inputs.len() } else { 0 };
    format!("{plan} donated={donated} all_versions={all_versions}")
}
