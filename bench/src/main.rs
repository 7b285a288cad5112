//! Times one workload, for `bench/compare`: `kenaz-bench WORKLOAD IN_DIR OUT_DIR RUNS`.
//!
//! It reads a workload's inputs as `.npy` files, compiles it, times each run, writes the outputs,
//! and prints the times as JSON. It exits with status 3 for a workload that it does not have.

mod examples;
mod job;
mod workloads;

use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use crate::job::Job;

fn main() -> Result<ExitCode> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [name, inputs, outputs, runs] = &args[..] else {
        bail!("usage: kenaz-bench WORKLOAD IN_DIR OUT_DIR RUNS");
    };
    let Some(workload) = workloads::find(name) else {
        eprintln!("there is no workload `{name}`");
        return Ok(ExitCode::from(3));
    };
    let runs = runs.parse().with_context(|| format!("RUNS is `{runs}`, which is not a count"))?;
    workload(&Job::new(inputs.into(), outputs.into(), runs))?;
    Ok(ExitCode::SUCCESS)
}
