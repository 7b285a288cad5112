//! The test of the GPU lowering, on the simulator.

use fastrand::Rng;
use kenaz_codegen_wgpu::{GpuTarget, lower};
use kenaz_imp::device::{Device, Error, Host, Loaded, OwnedProgram};
use kenaz_imp::sim::{Limits, Simulator};
use kenaz_passes::fusion::TargetKind;

use super::options::options;
use super::versions::in_each_version;
use super::{Case, Mismatch, Outcome, Trial, check_target};

/// The values that a named size may be given. Small ones make small arrays take the paths that
/// large ones do by default.
const SIZES: &[(&str, &[i64])] = &[
    ("group_size", &[1, 2, 3, 4, 7, 32, 64]),
    ("group_count", &[1, 2, 3, 5, 64]),
    ("thread_share", &[0, 1, 1, 8]),
    ("long_segment", &[0, 3, 1024]),
    ("many_tiles", &[0, 0, 8]),
    ("large_array", &[0, 0, 4096]),
    ("bin_share", &[0, 0, 4, i64::MAX]),
    ("list_batch", &[1, 5, 1 << 22]),
    ("transpose.group_size", &[1, 7, 64, 256]),
];

/// Tests that a case's kernels agree with the interpreter and that no check of the simulator
/// fires, under the options, features, named sizes and order of threads that `trial` picks.
pub fn check_sim(case: &Case, trial: impl Into<Trial>) -> Result<(), Mismatch> {
    let Trial { seed, all_versions } = trial.into();
    let mut rng = Rng::with_seed(!seed);
    let (options, written) = options(&mut rng, case, all_versions, TargetKind::Gpu);
    let mut target = GpuTarget::FULL;
    target.has_fma = rng.bool();
    target.has_int64 = rng.bool();
    target.has_int64_atomics = target.has_int64 && rng.bool();
    target.max_local_bytes = [1 << 10, 16 << 10, 16 << 10][rng.usize(..3)];
    let sizes = named_sizes(&mut rng);

    let run = |case: &Case| {
        let program = kenaz_passes::optimise(case.program.clone(), &options);
        let program = program.verify().expect("the passes keep the rules");
        let program =
            OwnedProgram::try_new(|arena| lower(arena, program, &target)).expect("the target has f64");
        let mut limits = Limits::default();
        limits.local_bytes = target.max_local_bytes.into();
        run_on(&mut Simulator::with_limits(seed, limits), &program, &sizes, case)
    };
    check_target(case, "the simulator", run).map_err(|mismatch| Mismatch {
        directives: format!("{}\n// options: {written}\n// {target:?}\n// {sizes:?}", mismatch.directives),
        ..mismatch
    })
}

pub(super) fn named_sizes(rng: &mut Rng) -> Vec<(&'static str, i64)> {
    SIZES.iter().map(|&(name, values)| (name, values[rng.usize(..values.len())])).collect()
}

/// Runs the lowered program of a case in each of its versions, with those of the `sizes` that it has.
pub(super) fn run_on<D: Device<Error: std::error::Error>>(
    device: &mut D,
    program: &OwnedProgram,
    sizes: &[(&str, i64)],
    case: &Case,
) -> Outcome {
    let is_known = |name| program.program().sizes.iter().any(|size| size.name == name);
    let sizes: Vec<_> = sizes.iter().copied().filter(|&(name, _)| is_known(name)).collect();
    let loaded = Loaded::new(program, device, &sizes).unwrap_or_else(|error| panic!("{error}"));
    let names = loaded.sizes().iter().map(|size| &*size.name);
    in_each_version(case, names, &mut Rng::with_seed(sizes.len() as u64), |thresholds| {
        let loaded = loaded.with_sizes(thresholds).expect("the code has these thresholds");
        loaded.run_values(device, &case.inputs, &mut Silent).map_err(|error| match error {
            Error::Failed(failure) => failure,
            error => {
                // The next case must not take this one's report for its own.
                _ = device.wait();
                panic!("{error}")
            }
        })
    })
}

struct Silent;

impl Host for Silent {
    fn print(&mut self, _line: &str) {}
}
