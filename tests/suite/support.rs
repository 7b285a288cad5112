//! Running one test on every target.
//!
//! `KENAZ_TEST_TARGETS` narrows the targets to a list of their names, such as `interp,cpu`. Those in
//! [`ON_REQUEST`] run only if it names them.

use std::env;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::LazyLock;

use kenaz::imp::sim::Simulator;
use kenaz::ir::remark::{self, Remark};
use kenaz::passes::fusion::Version;
use kenaz::{Error, ErrorKind, Target, Tier};

/// What a test returns.
pub(crate) type Outcome = Result<(), Error>;

const INTERPRETERS: &[&str] = &["interp", "interp-optimised"];
const NATIVE: &[&str] = &["cpu", "cpu-clang", "cpu-cranelift", "cpu-unoptimised"];
const WIDTHS: &[&str] = &["cpu-128", "cpu-256", "cpu-512"];
const SIMULATORS: &[&str] = &["sim", "sim-unoptimised"];
const GPUS: &[&str] = &["gpu", "gpu-unoptimised", "gpu-webgpu"];
/// Each stands for a target with each version of the nests forced in turn.
const VERSIONS: &[&str] = &["cpu-versions", "sim-versions", "gpu-versions"];
/// A driver takes long to compile a kernel for each operation.
const ON_REQUEST: &[&str] = &["gpu-unoptimised", "gpu-versions"];
const QUICK_C_COMPILER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/quick-cc");

/// The CPU, with a cache in the build folder.
pub(crate) fn cpu() -> Target {
    Target::cpu().cache_folder(Path::new(env!("CARGO_TARGET_TMPDIR")).join("kenaz-cache"))
}

/// The CPU through Clang, on Linux. Elsewhere that is the usual compiler.
fn clang() -> Option<Target> {
    static CLANG: LazyLock<Option<Target>> = LazyLock::new(|| {
        let clang = cpu().c_compiler("clang");
        let is_found = clang.config().is_ok_and(|config| config.find_compiler().is_ok());
        if !is_found {
            skips("every test with Clang, which is not on the PATH");
        }
        is_found.then_some(clang)
    });
    cfg!(target_os = "linux").then(|| CLANG.clone())?
}

/// Turns the C compiler's optimisation off, which takes a shell.
pub(crate) fn quickly_built(target: Target) -> Target {
    let uses_c = target.config().is_ok_and(|config| config.expected_tier() == Tier::C);
    if cfg!(unix) && uses_c { target.c_compiler(QUICK_C_COMPILER) } else { target }
}

/// The GPU, unless there is none. With `CI` set, a build that can use one must find one.
pub(crate) fn gpu() -> Option<Target> {
    static GPU: LazyLock<Result<Target, Error>> = LazyLock::new(|| {
        Target::gpu().inspect_err(|error| say_skipped(&format!("every test on a GPU: {error}")))
    });
    let is_required = cfg!(feature = "gpu") && env::var_os("CI").is_some();
    GPU.clone().inspect_err(|error| assert!(!is_required, "CI is set, and {error}")).ok()
}

/// The GPU within WebGPU's default limits, with no optional feature.
pub(crate) fn webgpu() -> Option<Target> {
    #[cfg(feature = "gpu")]
    static WEBGPU: LazyLock<Target> = LazyLock::new(|| {
        let mut options = kenaz::GpuOptions::default();
        options.webgpu_defaults = true;
        let target = Target::gpu_with(&options).expect("every GPU has WebGPU's defaults");
        // Metal and DX12 have all that this has, so each of its shaders must translate for them.
        target.device().unwrap().gpu().unwrap().observe_shaders(|source, overrides| {
            kenaz_testing::shaders::translate_source(
                source,
                overrides,
                &kenaz::codegen_wgpu::GpuTarget::WEBGPU,
            );
        });
        target
    });
    cfg_select! {
        feature = "gpu" => { gpu().map(|_| WEBGPU.clone()) }
        _ => { None }
    }
}

/// Whether the target is a GPU, whose driver may take a subnormal number for zero.
pub(crate) fn may_flush(target: &Target) -> bool {
    target.device().is_some_and(|device| device.simulator().is_none())
}

/// Writes past the test harness, which hides the output of a test that passes.
pub(crate) fn say_skipped(what: &str) {
    _ = writeln!(io::stderr(), "skipping {what}");
}

/// Says that something is skipped. With `CI` set, nothing may be.
#[track_caller]
pub(crate) fn skips(what: &str) {
    assert!(env::var_os("CI").is_none(), "CI is set, so this cannot skip {what}");
    say_skipped(what);
}

/// Runs `test` on the interpreter, the CPU, the simulator and the GPU, with optimisation on and off.
/// If it compiles a nest, it also runs with each version forced.
#[track_caller]
pub(crate) fn on_every_target(test: impl Fn(&Target) -> Outcome) {
    run_on(&[INTERPRETERS, NATIVE, SIMULATORS, GPUS, VERSIONS], test);
}

/// Runs `test` on the targets with these names, for a program that is too large to compile for all.
#[track_caller]
pub(crate) fn on_targets(names: &[&str], test: impl Fn(&Target) -> Outcome) {
    run_on(&[names], test);
}

/// Runs `test` once for each way in which a program runs, with the default settings.
#[track_caller]
pub(crate) fn on_each_backend(test: impl Fn(&Target) -> Outcome) {
    run_on(&[&["interp", "cpu", "cpu-cranelift", "sim", "gpu"]], test);
}

/// Runs `test` only with each version of its nests forced in turn.
#[track_caller]
pub(crate) fn on_every_version(test: impl Fn(&Target) -> Outcome) {
    run_on(&[VERSIONS], test);
}

/// Runs `test` on every target, and on the CPU at each width of vector.
#[track_caller]
pub(crate) fn on_every_width(test: impl Fn(&Target) -> Outcome) {
    run_on(&[INTERPRETERS, NATIVE, WIDTHS, SIMULATORS, GPUS], test);
}

/// Runs `test` on the CPU, with optimisation on and off.
#[track_caller]
pub(crate) fn on_native_targets(test: impl Fn(&Target) -> Outcome) {
    run_on(&[NATIVE], test);
}

/// Runs `test` on the CPU and the GPU, which are quick on large arrays.
#[track_caller]
pub(crate) fn on_fast_targets(test: impl Fn(&Target) -> Outcome) {
    run_on(&[NATIVE, GPUS], test);
}

/// Runs `test` on the simulator and the GPU.
#[track_caller]
pub(crate) fn on_devices(test: impl Fn(&Target) -> Outcome) {
    run_on(&[SIMULATORS, GPUS], test);
}

/// Runs `test` on the GPU, with all that it has and within WebGPU's defaults.
#[track_caller]
pub(crate) fn on_gpus(test: impl Fn(&Target) -> Outcome) {
    run_on(&[GPUS], test);
}

fn target(name: &str) -> Option<Target> {
    let (machine, variant) = name.split_once('-').unwrap_or((name, ""));
    let target = match machine {
        "interp" => Target::interp(),
        "cpu" => cpu(),
        "sim" => Target::sim_with(Simulator::new(0)),
        _ => gpu()?,
    };
    Some(match variant {
        "" => target,
        "optimised" => target.optimise(true),
        "clang" => clang()?,
        // These have many kernels, which a C compiler would take long over.
        "unoptimised" => target.optimise(false).tier(Tier::Cranelift),
        "versions" => target.tier(Tier::Cranelift),
        "cranelift" => target.tier(Tier::Cranelift),
        "webgpu" => webgpu()?,
        bits => quickly_built(target).vector_bits(bits.parse().expect("a width of vector")),
    })
}

#[track_caller]
fn run_on(groups: &[&[&str]], test: impl Fn(&Target) -> Outcome) {
    let mut has_nests = None;
    for name in groups.concat().into_iter().filter(|name| is_wanted(name)) {
        let Some(target) = target(name) else { continue };
        if ["cpu", "sim", "gpu"].contains(&name) {
            let ((), remarks) = remark::collect(|| run(name, &target, &test));
            let is_nest =
                |remark: &Remark| matches!(remark.cause_name(), Some("one_version" | "sizes_unknown"));
            has_nests = Some(remarks.iter().any(is_nest));
        } else if !VERSIONS.contains(&name) {
            run(name, &target, &test);
        } else if has_nests != Some(false) {
            for &version in Version::ALL {
                let target = target.clone().passes(|options| options.fusion.version = Some(version));
                run(&format!("{name}, as {}", version.name()), &target, &test);
            }
        }
    }
}

#[track_caller]
fn run(name: &str, target: &Target, test: impl Fn(&Target) -> Outcome) {
    match panic::catch_unwind(AssertUnwindSafe(|| test(target))) {
        Ok(Ok(())) => {}
        Ok(Err(error)) if is_for_lack_of_f64(target, &error) => {}
        Ok(Err(error)) => panic!("on the target `{name}`: {error}"),
        Err(payload) => {
            eprintln!("that was on the target `{name}`");
            panic::resume_unwind(payload);
        }
    }
}

/// Whether this is the documented error of a device that has no `f64`.
fn is_for_lack_of_f64(target: &Target, error: &Error) -> bool {
    target.device().is_some_and(|device| !device.target().has_f64)
        && error.kind() == ErrorKind::Unsupported
        && error.to_string().contains("f64")
}

/// Whether tests are to run on the target with this name.
pub(crate) fn is_wanted(name: &str) -> bool {
    let Some(list) = env::var("KENAZ_TEST_TARGETS").ok().filter(|list| !list.is_empty()) else {
        return !ON_REQUEST.contains(&name);
    };
    let known = [INTERPRETERS, NATIVE, WIDTHS, SIMULATORS, GPUS, VERSIONS].concat();
    assert!(
        list.split(',').all(|name| known.contains(&name)),
        "KENAZ_TEST_TARGETS takes names from {known:?}"
    );
    list.split(',').any(|wanted| wanted == name)
}
