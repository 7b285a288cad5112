//! Benchmarks of calling, compiling, memory and shapes: `kenaz-measure [NAME...]`, by default all.

mod compiling;
mod running;
mod shapes;
mod tools;

use std::time::Instant;

use anyhow::{Result, bail};

type Benchmark = fn() -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("small-call", running::small_call),
    ("scan-chain", running::scan_chain),
    ("shapes", shapes::sweep),
    ("versions", shapes::versions),
    ("first-call", compiling::first_call),
    ("cranelift", compiling::cranelift),
    ("map-chain", compiling::map_chain),
    ("softmax-chain", compiling::softmax_chain),
    ("sharing", compiling::sharing),
    ("profile", tools::profile),
    ("tuning", tools::tuning),
];

fn main() -> Result<()> {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let names: Vec<_> = BENCHMARKS.iter().map(|&(name, _)| name).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no benchmark `{unknown}`; the benchmarks are {}", names.join(", "));
    }
    for (name, benchmark) in BENCHMARKS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            println!("{name}");
            benchmark()?;
        }
    }
    Ok(())
}

/// The median time of several runs, in milliseconds.
fn median_ms<R>(runs: usize, mut run: impl FnMut() -> Result<R>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        let _result = run()?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[runs / 2])
}
