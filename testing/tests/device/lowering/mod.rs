//! The GPU lowering, on the simulator. Programs are in the text format, at the source stage.

mod costs;
mod folds;
mod histograms;
mod host;
mod layout;
mod schedules;
mod shapes;
mod stencils;
mod threads;
mod tiles;

use kenaz_codegen_wgpu::{GpuTarget, Unsupported, lower};
use kenaz_imp::Bump;
use kenaz_imp::device::{DeviceValue, Error, Loaded, OwnedProgram};
use kenaz_imp::sim::{Counters, Limits, Simulator};
use kenaz_ir::text::{parse, parse_named};
use kenaz_ir::{ArrayValue, Failure, Program, Scalar, Value};
use kenaz_passes::fusion::{TargetKind, Version};
use kenaz_passes::{Options, Pass, optimise};
use kenaz_testing::hand_built::Recorder;
use kenaz_testing::random::{Case, agree, check_sim, search};

const SUM: &str = "from (0i32) |%a, %b| { %s = add(%a, %b)  yield %s }";

/// Ranges that join only if one ends where the other starts, so that any element that is swapped,
/// lost or repeated shows. A range that starts at -1 is neutral, and one that starts at -2 is bad.
const JOIN: &str = "from (-1i32, -1i32) |%a, %b, %c, %d| {
    %no_left = eq(%a, -1i32)  %no_right = eq(%c, -1i32)  %meet = eq(%b, %c)
    %joined = select(%meet, %a, -2i32)  %first = select(%no_right, %a, %joined)
    %start = select(%no_left, %c, %first)  %end = select(%no_right, %b, %d)
    yield %start, %end }";

/// A program, lowered for a device with no optional feature unless another is named.
struct Subject {
    source: Program,
    program: OwnedProgram,
    target: GpuTarget,
    sizes: Vec<(&'static str, i64)>,
}

struct Run {
    outcome: Result<Vec<Value>, Failure>,
    /// Without the transfers of arguments and results.
    counters: Counters,
    printed: Recorder,
}

impl Subject {
    fn new(function: &str) -> Self {
        Self::for_target(function, GpuTarget::WEBGPU)
    }

    fn for_target(function: &str, target: GpuTarget) -> Self {
        Self::in_version(function, target, None)
    }

    /// With a version, each nest has only that one.
    fn in_version(function: &str, target: GpuTarget, version: Option<Version>) -> Self {
        let source = parse(&format!("kenaz 1 source\n{function}")).unwrap_or_else(|error| panic!("{error}"));
        let mut options = for_gpu();
        options.fusion.version = version;
        Self::lowered(optimise(source.clone(), &options), source, target)
    }

    /// A program whose text is at the segmented stage, with a schedule in place of each `SCHEDULE`.
    fn scheduled(text: &str, schedule: &str, target: GpuTarget) -> Self {
        let source = parse(&text.replace("SCHEDULE", schedule)).unwrap_or_else(|error| panic!("{error}"));
        Self::lowered(Pass::Memory.run(source.clone(), &for_gpu()), source, target)
    }

    fn lowered(in_memory: Program, source: Program, target: GpuTarget) -> Self {
        let program =
            OwnedProgram::try_new(|arena| lower(arena, in_memory.verify().unwrap(), &target)).unwrap();
        Self { source, program, target, sizes: Vec::new() }
    }

    /// Sets those of the sizes that the program has.
    fn sizes(&mut self, sizes: &[(&'static str, i64)]) -> &Self {
        let known = &self.program.program().sizes;
        self.sizes =
            sizes.iter().copied().filter(|(name, _)| known.iter().any(|size| size.name == *name)).collect();
        self
    }

    /// The kernels' names, without their numbers.
    fn kernels(&self) -> Vec<&str> {
        let names = self.program.program().kernels().into_iter().map(|kernel| kernel.name);
        names.map(|name| name.rsplit_once('_').expect("a name ends with a number or a type").0).collect()
    }

    fn run(&self, args: &[Value]) -> Run {
        let mut limits = Limits::default();
        limits.local_bytes = self.target.max_local_bytes.into();
        let (mut device, mut printed) = (Simulator::with_limits(1, limits), Recorder::default());
        let loaded = Loaded::new(&self.program, &mut device, &self.sizes).unwrap();
        let args: Vec<_> = args.iter().map(|arg| DeviceValue::upload(&mut device, arg).unwrap()).collect();
        device.take_counters();
        let results = loaded.run(&mut device, &args, &mut printed);
        let counters = device.counters();
        let outcome = match results {
            Ok(results) => Ok(results.iter().map(|result| result.download(&mut device).unwrap()).collect()),
            Err(Error::Failed(failure)) => Err(failure),
            Err(error) => panic!("{error}"),
        };
        Run { outcome, counters, printed }
    }

    /// Runs the program, which must give what the interpreter gives, failures included.
    #[track_caller]
    fn check(&self, args: &[Value]) -> Counters {
        let expected = Case { program: self.source.clone(), inputs: args.to_vec() }.expected();
        let Run { outcome, counters, .. } = self.run(args);
        assert_eq!(outcome.as_ref().err(), expected.as_ref().err(), "with {:?}", self.sizes);
        assert_eq!(agree(&expected, &outcome), Ok(()), "with {:?}", self.sizes);
        counters
    }
}

fn for_gpu() -> Options {
    let mut options = Options::default();
    options.fusion.target = TargetKind::Gpu;
    options
}

/// An array of small numbers that follow no pattern.
fn noise(shape: &[usize]) -> Value {
    array(shape, |position| scrambled(position, 199) as i32 - 99)
}

/// An array with a value for each flat position.
fn array<T: Into<Scalar>>(shape: &[usize], value: impl Fn(usize) -> T) -> Value {
    let elements = (0..shape.iter().product()).map(|position| value(position).into());
    Value::Array(ArrayValue::new(value(0).into().prim(), shape.to_vec(), elements))
}

fn scalar(value: impl Into<Scalar>) -> Value {
    Value::Scalar(value.into())
}

/// A number below `limit` that follows no pattern.
fn scrambled(position: usize, limit: usize) -> usize {
    fastrand::Rng::with_seed(position as u64).usize(..limit)
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    for seed in 0..40 {
        if let Some(counterexample) = search([seed], 6, |case| check_sim(case, seed)).next() {
            panic!("\n{counterexample}");
        }
    }
}

#[test]
fn f64_is_refused_at_its_first_line_where_the_device_lacks_it() {
    let text = "kenaz 1 source\nfn main(%x: f32) {\n%y = neg(%x)\n%z = cast<f64>(%y)\nyield %z }";
    let program = optimise(parse_named("wide.kir", text).unwrap(), &Options::default());
    let lowered = |target| lower(&Bump::new(), program.verify().unwrap(), &target).map(drop);
    let refusal: Unsupported = lowered(GpuTarget::WEBGPU).unwrap_err();
    assert_eq!((refusal.span().file, refusal.span().line), ("wide.kir", 4));
    assert!(refusal.to_string().ends_with("this device has no f64"));
    assert_eq!(lowered(GpuTarget::FULL), Ok(()));
}
