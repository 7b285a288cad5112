//! Times the workloads on a GPU: `kenaz-device [ELEMENTS [RUNS]]`.
//!
//! Inputs are generated on the device and results stay there. Each workload is reported as the bytes
//! that it must move in the time it takes, and as a share of what a plain copy on the device moves.

mod workloads;

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use kenaz::{Target, wgpu};

const USAGE: &str = "usage: kenaz-device [ELEMENTS [RUNS]]";

/// What every workload is measured with.
struct Bench {
    target: Target,
    /// How many elements its largest array has.
    len: i64,
    runs: usize,
}

/// The bytes that a workload must read and write, and its median time in seconds.
type Timing = (i64, f64);

fn main() -> Result<()> {
    let numbers = std::env::args().skip(1).map(|arg| arg.parse::<u32>().context(USAGE));
    let (len, runs) = match numbers.collect::<Result<Vec<_>>>()?[..] {
        [] => (1 << 25, 11),
        [len] => (len, 11),
        [len, runs] => (len, runs),
        _ => bail!(USAGE),
    };
    ensure!(
        (1024..1 << 31).contains(&len) && runs > 0,
        "ELEMENTS is from 1024 to 2^31, and RUNS is at least 1"
    );
    let bench = Bench { target: Target::gpu()?, len: len.into(), runs: runs as usize };
    let (device, queue) = bench.target.to_wgpu().context("the target is a GPU")?;
    let adapter = device.adapter_info();
    println!(
        "{} ({:?}, {}), {len} elements, median of {runs} runs",
        adapter.name, adapter.backend, adapter.driver_info
    );
    if adapter.device_type == wgpu::DeviceType::Cpu {
        println!("This is a software driver, so these times say nothing about a GPU.");
    }

    let copy = bench.copy(&device, &queue)?;
    let rate = |(bytes, seconds): Timing| bytes as f64 / seconds / 1e9;
    let report = |name, timing: Timing| {
        let share = 100.0 * rate(timing) / rate(copy);
        println!("{name:<14} {:>10.3} {:>10.2} {share:>9.1}%", timing.1 * 1e3, rate(timing));
    };
    println!("{:<14} {:>10} {:>10} {:>10}", "workload", "ms", "GB/s", "of a copy");
    report("copy", copy);
    for (name, workload) in workloads::ALL {
        report(name, workload(&bench).with_context(|| format!("`{name}` failed"))?);
    }
    Ok(())
}

impl Bench {
    /// The driver's own copy, which like a call is submitted and then waited for.
    fn copy(&self, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Timing> {
        let buffer = |stream| {
            Ok::<_, anyhow::Error>(
                self.uniform(self.len, stream, 0.0..1.0)?.to_wgpu().context("it is on a GPU")?.remove(0),
            )
        };
        let (from, to) = (buffer(0)?, buffer(1)?);
        let seconds = self.time(|| {
            let mut encoder = device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(&from, 0, &to, 0, 4 * self.len as u64);
            queue.submit([encoder.finish()]);
            device.poll(wgpu::PollType::wait_indefinitely())
        })?;
        Ok((8 * self.len, seconds))
    }

    /// The median time of the runs that follow two more, which compile pipelines and fill the pool.
    fn time<R, E>(&self, mut run: impl FnMut() -> Result<R, E>) -> Result<f64, E> {
        let timed = |_| {
            let start = Instant::now();
            run().map(|_| start.elapsed().as_secs_f64())
        };
        let mut times = (0..2 + self.runs).map(timed).collect::<Result<Vec<_>, _>>()?.split_off(2);
        times.sort_by(f64::total_cmp);
        Ok(times[self.runs / 2])
    }
}
