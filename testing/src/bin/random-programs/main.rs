//! Tests the passes, native code or GPU kernels with random programs, and prints those that fail as
//! small pass-test files.

mod campaign;
mod hunt;
mod worker;

use std::ops::Range;
use std::process::ExitCode;
use std::{env, io};

use kenaz_testing::random::{Case, Counterexample, Mismatch, shrink};

use hunt::Hunt;
use worker::Worker;

const USAGE: &str = "\
usage: random-programs [KIND] MODE FIRST..END [SIZE]          shrink and print the first three cases that fail
       random-programs survey [KIND] MODE FIRST..END [SIZE]   list every seed that fails
       random-programs replay [KIND] MODE SEED < FILE         test a printed case, configured by a seed
       random-programs [KIND] show SEED [SIZE]                print one case
       random-programs campaign [PERCENT]                     survey the whole campaign, or a part of it

MODE is one of
  passes      interpret after each pass
  cranelift   run as native code, through Cranelift
  cpu         run as native code, through C
  quick-c     the same, without the C compiler's optimiser
  sanitised   the same, under AddressSanitizer and UndefinedBehaviorSanitizer
  sim         run on the GPU simulator
  gpu         run on the GPU

KIND is `stencils`, `nests`, or `mixed` for all kinds at sizes up to SIZE. With `lying` before it, the
programs make false promises, and may give any values. SIZE is about the number of array operations
in a program, and 8 by default.";

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    match run(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        Some(Ok(true)) => return ExitCode::SUCCESS,
        Some(Ok(false)) => return ExitCode::FAILURE,
        Some(Err(error)) => eprintln!("{error}"),
        None => eprintln!("{USAGE}"),
    }
    ExitCode::from(2)
}

/// Tells whether every case passed. It gives `None` if the arguments cannot be read.
fn run(args: &[&str]) -> Option<io::Result<bool>> {
    Some(match args {
        ["campaign"] => campaign::run(100.0),
        ["campaign", percent] => campaign::run(percent.parse().ok().filter(|&percent| percent > 0.0)?),
        ["survey", rest @ ..] => {
            let (hunt, seeds) = Hunt::read(rest)?;
            survey(hunt, range(seeds)?)
        }
        ["replay", rest @ ..] => {
            let (hunt, seed) = Hunt::read(rest)?;
            replay(hunt, seed.parse().ok()?)
        }
        [worker::COMMAND, rest @ ..] => worker::serve(Hunt::read(rest)?.0).map(|()| true),
        _ if args.contains(&"show") => {
            // Every mode has the same cases.
            let args: Vec<_> = args.iter().map(|&arg| if arg == "show" { "passes" } else { arg }).collect();
            let (hunt, seed) = Hunt::read(&args)?;
            print!("{}", hunt.case(seed.parse().ok()?).to_file("// passes: all"));
            Ok(true)
        }
        _ => {
            let (hunt, seeds) = Hunt::read(args)?;
            search(hunt, range(seeds)?)
        }
    })
}

fn range(text: &str) -> Option<Range<u64>> {
    let (first, end) = text.split_once("..")?;
    Some(first.parse().ok()?..end.parse().ok()?)
}

fn search(hunt: Hunt, seeds: Range<u64>) -> io::Result<bool> {
    try_seeds(hunt, seeds, 3, |worker, seed, mut mismatch| {
        // Shrinking may take minutes, so the failure is announced first.
        eprintln!("seed {seed}: {}", mismatch.culprit);
        let mut case = hunt.case(seed);
        if mismatch.culprit != worker::HANG {
            case = shrink(case, |smaller| {
                let found = worker.check(seed, Some(smaller)).expect("this command can run itself").err();
                let alike = found.filter(|found| found.culprit == mismatch.culprit);
                alike.map(|found| mismatch = found).is_some()
            });
        }
        println!("{}", Counterexample { seed, case, mismatch });
    })
}

/// Prints, for each case that fails, the arguments that shrink it.
fn survey(hunt: Hunt, seeds: Range<u64>) -> io::Result<bool> {
    try_seeds(hunt, seeds, usize::MAX, |_, seed, Mismatch { culprit, detail, .. }| {
        let args = hunt.args(&format!("{seed}..{}", seed + 1)).join(" ");
        println!("{args}: {culprit}: {}", detail.lines().next().unwrap_or_default());
    })
}

/// Tests seeds until `most` have failed, and tells whether none did.
fn try_seeds(
    hunt: Hunt,
    seeds: Range<u64>,
    most: usize,
    mut report: impl FnMut(&mut Worker, u64, Mismatch),
) -> io::Result<bool> {
    let (mut worker, mut tested, mut failed) = (Worker::new(hunt)?, 0, 0);
    for seed in seeds {
        tested += 1;
        if let Err(mismatch) = worker.check(seed, None)? {
            report(&mut worker, seed, mismatch);
            failed += 1;
        }
        if failed == most {
            break;
        }
    }
    eprintln!("{failed} of {tested} seeds failed");
    Ok(failed == 0)
}

fn replay(hunt: Hunt, seed: u64) -> io::Result<bool> {
    let case = Case::from_file(&io::read_to_string(io::stdin())?)
        .map_err(|why| io::Error::other(format!("cannot read the case: {why}")))?;
    let outcome = Worker::new(hunt)?.check(seed, Some(&case))?;
    Ok(outcome.inspect_err(|mismatch| println!("{mismatch}\n{}", mismatch.directives)).is_ok())
}
