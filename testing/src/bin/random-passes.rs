//! Runs random programs through each pass, and prints those that a pass breaks as small pass-test
//! files.

use std::process::ExitCode;
use std::{env, panic};

use kenaz_testing::random::{Case, check_passes, search};

const USAGE: &str = "\
usage: random-passes FIRST..END [SIZE]   test these seeds, and stop at the third that fails
       random-passes SEED [SIZE]         print the case of one seed

SIZE is about the number of array operations in a program. The default is 8.";

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    run(&args).unwrap_or_else(|| {
        eprintln!("{USAGE}");
        ExitCode::from(2)
    })
}

/// Gives `None` if the arguments cannot be read.
fn run(args: &[String]) -> Option<ExitCode> {
    let (seeds, size) = match args {
        [seeds] => (seeds, 8),
        [seeds, size] => (seeds, size.parse().ok()?),
        _ => return None,
    };
    let Some((first, end)) = seeds.split_once("..") else {
        print!("{}", Case::generate(seeds.parse().ok()?, size).to_file("// passes: all"));
        return Some(ExitCode::SUCCESS);
    };
    let seeds = first.parse::<u64>().ok()?..end.parse().ok()?;
    let mut tested = 0;
    let found = search(seeds.inspect(|_| tested += 1), size, |case| quietly(|| check_passes(case)));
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
