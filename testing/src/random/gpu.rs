//! The test of shaders, on a GPU's driver.

use std::sync::{LazyLock, Mutex, PoisonError};

use fastrand::Rng;
use kenaz_codegen_wgpu::{Unsupported, lower};
use kenaz_imp::device::OwnedProgram;
use kenaz_runtime::gpu::{GpuDevice, GpuOptions};

use super::cpu::options;
use super::sim::{named_sizes, run_on};
use super::{Case, Mismatch, Trial, check_target};
use crate::file_test::read_options;

static FULL: LazyLock<Mutex<GpuDevice>> = LazyLock::new(|| open(false));
static WEBGPU: LazyLock<Mutex<GpuDevice>> = LazyLock::new(|| open(true));

/// Tests that a case agrees with the interpreter on the machine's GPU, under the options, limits and
/// named sizes that `trial` picks. A case with `f64` passes without running if the GPU lacks that.
///
/// # Panics
/// If there is no GPU.
pub fn check_gpu(case: &Case, trial: impl Into<Trial>) -> Result<(), Mismatch> {
    let Trial { seed, all_versions } = trial.into();
    let mut rng = Rng::with_seed(!seed);
    let written = options(&mut rng, case, all_versions) + " target=gpu";
    let mut options = read_options(&written).expect("the options are well formed");
    let devices =
        [&WEBGPU, &FULL].into_iter().skip(rng.usize(..2)).map(|device| &**device).collect::<Vec<_>>();
    let sizes = if rng.u32(..4) == 0 { Vec::new() } else { named_sizes(&mut rng) };
    let mut used = None;
    let run = |case: &Case| {
        for device in devices {
            let mut device = device.lock().unwrap_or_else(PoisonError::into_inner);
            let target = *used.insert(device.target());
            options.has_fma = target.has_fma;
            let program = kenaz_passes::optimise(case.program.clone(), &options);
            let program = program.verify().expect("the passes keep the rules");
            match OwnedProgram::try_new(|arena| lower(arena, program, &target)) {
                Ok(program) => return run_on(&mut *device, &program, &sizes, case),
                Err(Unsupported::F64(_)) => {}
                Err(error) => panic!("{error}"),
            }
        }
        case.expected()
    };
    check_target(case, "the GPU", run).map_err(|mismatch| Mismatch {
        directives: format!("{}\n// options: {written}\n// {used:?}\n// {sizes:?}", mismatch.directives),
        ..mismatch
    })
}

fn open(webgpu_defaults: bool) -> Mutex<GpuDevice> {
    let mut options = GpuOptions::default();
    options.adapter = std::env::var("KENAZ_GPU").ok();
    options.webgpu_defaults = webgpu_defaults;
    Mutex::new(GpuDevice::open(&options).unwrap_or_else(|error| panic!("{error}")))
}
