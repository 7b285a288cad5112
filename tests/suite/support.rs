//! Running one test on every target.
//!
//! `KENAZ_TEST_TARGETS` narrows the targets to a list of their names, such as `interp,cpu`.

use std::env;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use kenaz::{Error, Target};

/// What a test returns.
pub(crate) type Outcome = Result<(), Error>;

/// The CPU, with a cache in the build folder.
pub(crate) fn cpu() -> Target {
    Target::cpu().cache_folder(Path::new(env!("CARGO_TARGET_TMPDIR")).join("kenaz-cache"))
}

/// Runs `test` on the interpreter and on the CPU, each with optimisation on and off.
#[track_caller]
pub(crate) fn on_every_target(test: impl Fn(&Target) -> Outcome) {
    run_on(&["interp", "interp-optimised", "cpu", "cpu-unoptimised"], test);
}

/// Runs `test` on every target, and on the CPU at each width of vector.
#[track_caller]
pub(crate) fn on_every_width(test: impl Fn(&Target) -> Outcome) {
    run_on(&targets().map(|(name, _)| name), test);
}

/// Runs `test` on the CPU, with optimisation on and off.
#[track_caller]
pub(crate) fn on_native_targets(test: impl Fn(&Target) -> Outcome) {
    run_on(&["cpu", "cpu-unoptimised"], test);
}

fn targets() -> [(&'static str, Target); 7] {
    [
        ("interp", Target::interp()),
        ("interp-optimised", Target::interp().optimise(true)),
        ("cpu", cpu()),
        ("cpu-unoptimised", cpu().optimise(false)),
        ("cpu-128", cpu().vector_bits(128)),
        ("cpu-256", cpu().vector_bits(256)),
        ("cpu-512", cpu().vector_bits(512)),
    ]
}

#[track_caller]
fn run_on(names: &[&str], test: impl Fn(&Target) -> Outcome) {
    for (name, target) in targets() {
        if !names.contains(&name) || !is_wanted(name) {
            continue;
        }
        match panic::catch_unwind(AssertUnwindSafe(|| test(&target))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => panic!("on the target `{name}`: {error}"),
            Err(payload) => {
                eprintln!("that was on the target `{name}`");
                panic::resume_unwind(payload);
            }
        }
    }
}

fn is_wanted(name: &str) -> bool {
    let Some(list) = env::var("KENAZ_TEST_TARGETS").ok().filter(|list| !list.is_empty()) else { return true };
    let known = targets().map(|(name, _)| name);
    assert!(
        list.split(',').all(|name| known.contains(&name)),
        "KENAZ_TEST_TARGETS takes names from {known:?}"
    );
    list.split(',').any(|wanted| wanted == name)
}
