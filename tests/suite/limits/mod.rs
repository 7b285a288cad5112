//! The limits on a program, and programs that come close to them.

mod deep;
mod long;
mod refusals;

use std::{panic, thread};

use kenaz::{Target, Tier, compile_program};
use kenaz_testing::random::Case;

use crate::support::Outcome;

/// Runs a test on a thread with half of Rust's usual stack, which is all that Windows gives a main thread.
fn on_a_small_stack<R: Send>(test: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(1 << 20).spawn_scoped(scope, test).unwrap();
        thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

/// The CPU with a C compiler that does not optimise, which would take most of the time.
fn quick_cpu() -> Target {
    crate::support::quickly_built(crate::support::cpu())
}

fn cranelift() -> Target {
    Target::cpu().tier(Tier::Cranelift)
}

#[track_caller]
fn agrees(target: &Target, case: &Case) -> Outcome {
    let results = compile_program(target, case.program.clone())?.call(&case.inputs)?;
    assert_eq!(results, case.expected()?, "on {target:?}");
    Ok(())
}
