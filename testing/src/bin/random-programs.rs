//! Tests the passes, native code or GPU kernels with random programs, and prints those that fail as
//! small pass-test files.

use std::io::{self, Read, Seek, Write};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Once;
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use kenaz_testing::random::{
    Case, Mismatch, Trial, check_cpu, check_passes, check_sim, check_versions, search_among,
};

const USAGE: &str = "\
usage: random-programs passes FIRST..END [SIZE]   interpret each case after each pass
       random-programs cpu FIRST..END [SIZE]      run each case as native code, configured by its seed
       random-programs sim FIRST..END [SIZE]      run each case on the GPU simulator, configured by its seed
       random-programs gpu FIRST..END [SIZE]      run each case on the GPU, configured by its seed
       random-programs show SEED [SIZE]           print one case
       random-programs replay SEED < FILE         run a printed case as `cpu` does for that seed

SIZE is about the number of array operations in a program, and 8 by default. A search stops at the
third case that fails. With `stencils` before the mode, each case is one pipeline of stencils, and
with `nests` it is nested maps, folds and loops, and runs in every version that they can take.";

/// A run of native code that takes longer, with its compilation, is taken to be endless.
const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    run(&args).unwrap_or_else(|| {
        eprintln!("{USAGE}");
        ExitCode::from(2)
    })
}

/// Gives `None` if the arguments cannot be read.
fn run(args: &[String]) -> Option<ExitCode> {
    let all_versions = args.first().is_some_and(|family| family == "nests");
    let trial = |seed| Trial { seed, all_versions };
    let (generate, args): (fn(u64, usize) -> Case, _) = match args {
        [family, rest @ ..] if family == "stencils" => (Case::stencil_pipeline, rest),
        [_, rest @ ..] if all_versions => (Case::nested, rest),
        _ => (Case::generate, args),
    };
    let (mode, seeds, size) = match args {
        [mode, seeds] => (mode, seeds, 8),
        [mode, seeds, size] => (mode, seeds, size.parse().ok()?),
        _ => return None,
    };
    let cases = &|seed| generate(seed, size);
    match mode.as_str() {
        "passes" if all_versions => try_seeds(seeds, cases, |case, _| quietly(|| check_versions(case))),
        "passes" => try_seeds(seeds, cases, |case, _| quietly(|| check_passes(case))),
        "cpu" => try_seeds(seeds, cases, |case, seed| {
            check_in_child(case, trial(seed)).expect("this command can run itself")
        }),
        "sim" => try_seeds(seeds, cases, |case, seed| quietly(|| check_sim(case, trial(seed)))),
        #[cfg(feature = "gpu")]
        "gpu" => try_seeds(seeds, cases, |case, seed| {
            quietly(|| kenaz_testing::random::check_gpu(case, trial(seed)))
        }),
        "show" => {
            print!("{}", cases(seeds.parse().ok()?).to_file("// passes: all"));
            Some(ExitCode::SUCCESS)
        }
        "replay" => Some(replay(trial(seeds.parse().ok()?))),
        _ => None,
    }
}

fn try_seeds(
    range: &str,
    cases: &dyn Fn(u64) -> Case,
    test: impl Fn(&Case, u64) -> Result<(), Mismatch> + Copy,
) -> Option<ExitCode> {
    let (first, end) = range.split_once("..")?;
    let seeds = first.parse::<u64>().ok()?..end.parse().ok()?;
    let mut tested = 0;
    let found = seeds.inspect(|_| tested += 1).flat_map(|seed| {
        // Shrinking may take minutes, so the failure is announced first.
        let announcement = Once::new();
        search_among(cases, [seed], move |case| {
            test(case, seed).inspect_err(|found| {
                announcement.call_once(|| eprintln!("seed {seed}: {}; shrinking", found.culprit))
            })
        })
    });
    let failed = found.take(3).inspect(|counterexample| println!("{counterexample}")).count();
    eprintln!("{failed} of {tested} seeds failed");
    Some(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Shrinking repeats a pass's panic many times, and the report already holds its message.
fn quietly<T>(work: impl FnOnce() -> T) -> T {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let result = work();
    panic::set_hook(hook);
    result
}

/// Writes any mismatch as its culprit, its directives and its detail, with blank lines between.
fn replay(trial: Trial) -> ExitCode {
    let text = io::read_to_string(io::stdin()).map_err(|error| error.to_string());
    match text.and_then(|text| Case::from_file(&text)).map(|case| check_cpu(&case, trial)) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(Mismatch { culprit, directives, detail })) => {
            println!("{culprit}\n\n{directives}\n\n{detail}");
            ExitCode::FAILURE
        }
        Err(why) => {
            eprintln!("cannot read the case: {why}");
            ExitCode::from(2)
        }
    }
}

/// Replays a case in a process of its own, so that one which crashes or hangs can be shrunk too.
fn check_in_child(case: &Case, Trial { seed, all_versions }: Trial) -> io::Result<Result<(), Mismatch>> {
    let (mut input, mut output) = (tempfile::tempfile()?, tempfile::tempfile()?);
    input.write_all(case.to_file("").as_bytes())?;
    input.rewind()?;
    let mut command = Command::new(env::current_exe()?);
    command
        .args(all_versions.then_some("nests"))
        .args(["replay", &seed.to_string()])
        .stdin(input)
        .stdout(output.try_clone()?)
        .stderr(Stdio::null());
    let (mut child, start) = (command.spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if start.elapsed() > PATIENCE {
            child.kill()?;
        }
        thread::sleep(Duration::from_millis(5));
    }
    let (status, mut report) = (child.wait()?, String::new());
    output.rewind()?;
    output.read_to_string(&mut report)?;
    let ended = format!("`random-programs replay {seed}` ends with {status}");
    let [culprit, directives, detail] = match report.trim_end().splitn(3, "\n\n").collect::<Vec<_>>()[..] {
        _ if status.success() => return Ok(Ok(())),
        [culprit, directives, detail] => [culprit, directives, detail],
        _ if start.elapsed() > PATIENCE => ["the CPU hangs", "// passes: all", &ended],
        _ => ["the CPU crashes", "// passes: all", &ended],
    }
    .map(str::to_owned);
    Ok(Err(Mismatch { culprit, detail, directives }))
}
