//! The test of shaders, on a GPU's driver.

use std::sync::{LazyLock, Mutex, PoisonError};

use fastrand::Rng;
use kenaz_codegen_wgpu::{Unsupported, lower};
use kenaz_imp::device::OwnedProgram;
use kenaz_passes::fusion::TargetKind;
use kenaz_runtime::gpu::{GpuDevice, GpuOptions};

use super::options::options;
use super::sim::{named_sizes, run_on};
use super::{Case, Mismatch, Trial, check_target};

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
    let (mut options, written) = options(&mut rng, case, all_versions, TargetKind::Gpu);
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

/// Why there is no GPU to test, if there is none.
pub fn missing_gpu() -> Option<String> {
    GpuDevice::open(&gpu_options(false)).err().map(|error| error.to_string())
}

fn open(webgpu_defaults: bool) -> Mutex<GpuDevice> {
    Mutex::new(GpuDevice::open(&gpu_options(webgpu_defaults)).unwrap_or_else(|error| panic!("{error}")))
}

fn gpu_options(webgpu_defaults: bool) -> GpuOptions {
    let mut options = GpuOptions::default();
    options.adapter = std::env::var("KENAZ_GPU").ok();
    options.webgpu_defaults = webgpu_defaults;
    options
}
