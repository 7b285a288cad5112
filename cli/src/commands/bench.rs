//! `kenaz bench`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use kenaz::runtime::{Choice, KernelProfile, readable_time};
use kenaz::{PreparedCall, Profile};
use serde_json::{Value, json};

use super::explain::position;
use super::run::Call;
use crate::error::{Error, Result, counted};
use crate::options::duration;
use crate::output;

/// Time a program, with its arguments already where it runs
#[derive(Args)]
#[command(after_help = "\
Examples:
  kenaz bench sum.kir xs.npy
  kenaz bench sum.kir xs.npy --runs 100 --json
  kenaz bench sum.kir xs.npy --profile --trace trace.json --html sum.html")]
pub(crate) struct Bench {
    /// The number of timed calls, after one that warms up
    #[arg(short = 'n', long, value_name = "COUNT")]
    runs: Option<NonZeroUsize>,
    /// Without `--runs`, how long to go on calling
    #[arg(long, default_value = "1s", value_parser = duration, conflicts_with = "runs")]
    time: Duration,
    /// Profile one more call, and print each kernel's time and the versions taken
    #[arg(long)]
    profile: bool,
    /// Save that profile as a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Save the page of `show --html`, with that profile in it
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON, with times in seconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    call: Call,
}

/// Enough for a median, however long a call takes.
const LEAST_RUNS: usize = 3;

impl Bench {
    pub(super) fn run(self) -> Result {
        let wants_profile = self.profile || self.trace.is_some() || self.html.is_some();
        if wants_profile && self.call.options.is_interpreter()? {
            return Err(Error::usage("the interpreter has no profile; choose another `--target`"));
        }
        if [&self.trace, &self.html].iter().all(|path| path.as_deref().is_some_and(output::is_stdout)) {
            return Err(Error::usage("the trace and the page cannot share standard output"));
        }
        self.trace.iter().chain(&self.html).try_for_each(|path| output::check_writable(path))?;
        let (source, args, program) = self.call.load()?;
        let call = program.prepare(&args)?;
        let times = self.times(&call).map_err(|error| source.blame(error))?;

        let mut profile = Profile::default();
        if wants_profile {
            let outcome;
            (outcome, profile) = kenaz::profile(|| call.time());
            outcome.map_err(|error| source.blame(error))?;
        }
        let mut files = Vec::from_iter(self.trace.as_deref().map(|path| (path, profile.trace())));
        if let Some(path) = &self.html {
            files.push((path, source.inspect(&self.call.options.target()?)?.html_with(&profile)));
        }
        let files: Vec<_> = files.iter().map(|(path, text)| (*path, text.as_bytes())).collect();
        output::save_and_print(&files, &self.report(&times, self.profile.then_some(&profile)))
    }

    /// In increasing order.
    fn times(&self, call: &PreparedCall) -> std::result::Result<Vec<Duration>, kenaz::Error> {
        call.time()?;
        let (start, mut times) = (Instant::now(), Vec::new());
        let goes_on = |done| {
            self.runs.map_or(done < LEAST_RUNS || start.elapsed() < self.time, |runs| done < runs.get())
        };
        while goes_on(times.len()) {
            times.push(call.time()?);
        }
        times.sort_unstable();
        Ok(times)
    }

    fn report(&self, times: &[Duration], profile: Option<&Profile>) -> String {
        let (runs, mean) = (times.len(), times.iter().sum::<Duration>().div_f64(times.len() as f64));
        let figures =
            [("min", times[0]), ("median", times[runs / 2]), ("mean", mean), ("max", times[runs - 1])];
        if self.json {
            let mut json: Value = figures.iter().map(|&(name, time)| (name, time.as_secs_f64())).collect();
            (json["runs"], json["profile"]) = (runs.into(), profile.map(as_json).into());
            return format!("{json}\n");
        }
        let figures = figures.map(|(name, time)| format!("{name} {}", readable_time(time))).join(", ");
        let profile = profile.map_or(String::new(), |profile| format!("\n{profile}"));
        format!("{}: {figures}\n{profile}", counted(runs, "run"))
    }
}

fn as_json(profile: &Profile) -> Value {
    let kernel = |KernelProfile { name, span, calls, time, bytes, .. }: &KernelProfile| json!({ "name": name, "source": position(*span), "calls": calls, "time": time.as_secs_f64(), "bytes": bytes });
    let choice = |Choice { threshold, limit, value, least_value, reached, span, count, .. }: &Choice| {
        json!({
            "threshold": threshold, "source": position(*span), "limit": limit,
            "values": [least_value, value], "reached": reached, "count": count,
        })
    };
    json!({
        "wall": profile.wall.as_secs_f64(),
        "peak_bytes": profile.peak_bytes,
        "timestamps": profile.has_timestamps,
        "kernels": profile.kernels.iter().map(kernel).collect::<Value>(),
        "choices": profile.choices.iter().map(choice).collect::<Value>(),
    })
}
