//! Source-stage text that verifies compiles and runs without a crash, under limits on time and memory.
//! Where the language leaves a program no freedom, each target also agrees with the interpreter.
#![no_main]

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kenaz::imp::sim::Simulator;
use kenaz::ir::text::parse;
use kenaz::ir::{ArrayValue, Failure, Fault, Prim, Program, Scalar, Stage, Value, interpret};
use kenaz::{CancelToken, CompiledProgram, Error, ErrorKind, Target, Tier, compile_program};
use kenaz_fuzz::is_determined;
use kenaz_testing::random::{Outcome, agree};
use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};

const MEMORY: u64 = 16 << 20;
const STEPS: u64 = 50_000;
/// The time of a call that the interpreter did not finish, and that of one which it did.
const PATIENCE: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(2)];

fuzz_target!(|bytes: &[u8]| -> Corpus {
    let Some(program) = str::from_utf8(bytes).ok().and_then(source) else { return Corpus::Reject };
    let is_determined = is_determined(&program);
    let trials =
        [0, 1, 2].map(|kind| inputs(&program, kind)).map(|inputs| (expected(&program, &inputs), inputs));
    for target in [Target::cpu().tier(Tier::Cranelift).threads(1), Target::sim_with(Simulator::new(0))] {
        let target = target.cancellable(true).memory_budget(MEMORY).optimise(!bytes.len().is_multiple_of(5));
        let compiled =
            compile_program(&target, program.clone()).unwrap_or_else(|error| panic!("{target:?}: {error}"));
        for (expected, inputs) in &trials {
            let actual = match call(&compiled, inputs, PATIENCE[usize::from(expected.is_some())]) {
                Ok(results) => Ok(results),
                Err(error) => match (error.kind(), error.fault()) {
                    (ErrorKind::Cancelled | ErrorKind::Unsupported, _) => continue,
                    (_, Some(Fault::OutOfMemory | Fault::OverBudget)) => continue,
                    (_, Some(fault)) => Err(Failure {
                        fault: fault.clone(),
                        values: Vec::new(),
                        span: error.location().unwrap_or_default(),
                    }),
                    // The simulator reports the races of a false promise.
                    (ErrorKind::Device, _) if !is_determined => continue,
                    _ => panic!("{target:?} on {inputs:?}: {error}"),
                },
            };
            if let Some(expected) = expected.as_ref().filter(|_| is_determined) {
                agree(expected, &actual).unwrap_or_else(|why| panic!("{target:?} on {inputs:?}: {why}"));
            }
        }
    }
    Corpus::Keep
});

fuzz_mutator!(|bytes: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let changed = kenaz_fuzz::mutate(&bytes[..size], seed, |text| source(text).is_some());
    changed
        .and_then(|text| kenaz_fuzz::store(&text, &mut bytes[..max_size]))
        .unwrap_or_else(|| fuzzer_mutate(bytes, size, max_size))
});

fn source(text: &str) -> Option<Program> {
    parse(text).ok().filter(|program| program.stage == Stage::Source && program.verify().is_ok())
}

/// Arguments that fit each other, then ones with empty axes, then longer ones with extreme values.
fn inputs(program: &Program, kind: usize) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(kind as u64);
    let input = |&param| {
        let ty = &program.vars[param];
        let extent = |axis: usize| match kind {
            _ if axis >= 4 => 1,
            0 => 3,
            1 => rng.usize(..2),
            _ => [37, 9, 4, 2][ty.rank().min(4) - 1],
        };
        let shape: Vec<_> = (0..ty.rank()).map(extent).collect();
        let mut scalar = || match (ty.prim, kind == 2 && rng.u8(..4) == 0) {
            (Prim::Bool, _) => rng.bool().into(),
            (prim, true) => Scalar::from_bits(
                prim,
                [u64::MAX, 1 << (prim.bits() - 1), (1 << (prim.bits() - 1)) - 1][rng.usize(..3)],
            ),
            (prim, false) => Scalar::from_int(prim, rng.i128(0..3)),
        };
        match shape.iter().product() {
            _ if shape.is_empty() => Value::Scalar(scalar()),
            count => Value::Array(ArrayValue::new(ty.prim, shape, (0..count).map(|_| scalar()))),
        }
    };
    program.entry().body.params.iter().map(input).collect()
}

/// What the interpreter gives within the limits.
fn expected(program: &Program, inputs: &[Value]) -> Option<Outcome> {
    let (mut options, mut ignore) = (interpret::Options::default(), |_: &str| ());
    (options.steps, options.allowance.memory_budget) = (Some(STEPS), Some(MEMORY));
    options.print = Some(&mut ignore);
    match interpret::run_with(program.verify().expect("it was verified"), inputs, options) {
        Ok(results) => Some(Ok(results)),
        Err(interpret::Error::Failed(Failure { fault: Fault::OutOfMemory | Fault::OverBudget, .. })) => None,
        Err(interpret::Error::Failed(failure)) => Some(Err(failure)),
        Err(interpret::Error::OutOfSteps) => None,
        Err(error) => panic!("the interpreter on {inputs:?}: {error}"),
    }
}

/// A call that is cancelled after a while. One that ignores that runs into the fuzzer's own timeout.
fn call(compiled: &CompiledProgram, inputs: &[Value], patience: Duration) -> Result<Vec<Value>, Error> {
    let (token, (running, ended)) = (&CancelToken::new(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            _ = ended.recv_timeout(patience);
            token.cancel();
        });
        let _running = running;
        compiled.cancelled_by(token).call(inputs)
    })
}
