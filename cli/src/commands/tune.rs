//! `kenaz tune`.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use kenaz::runtime::readable_time;
use kenaz::{CompiledProgram, Tuned, Tuner};
use serde_json::{Value, json};

use super::run::Call;
use super::sizes;
use crate::error::{Result, counted};
use crate::options::duration;
use crate::source::Source;
use crate::{arguments, output};

/// Search for the named sizes that run some samples fastest, and save them
#[derive(Args)]
#[command(after_help = "\
Examples:
  kenaz tune softmax.kir rows.npy -o softmax.json
  kenaz tune softmax.kir --sample tall.npy --sample wide.npy --budget 1m -o softmax.json
  kenaz run softmax.kir rows.npy --tuning softmax.json")]
pub(crate) struct Tune {
    #[command(flatten)]
    samples: Samples,
    /// Where the sizes go
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The time after which nothing new is tried
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    budget: Duration,
    /// How far floats may differ between settings [default: 1e-3 for f32, 1e-9 for f64]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    tolerance: Option<f64>,
    /// Print JSON, with times in seconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    call: Call,
}

impl Tune {
    pub(super) fn run(self) -> Result {
        output::check_writable(&self.output)?;
        let source = Source::read(&self.call.file)?;
        let mut samples = self.samples.0.clone();
        if samples.is_empty() || !self.call.args.is_empty() {
            samples.insert(0, self.call.args.clone());
        }
        let parsed = source.compilable()?;
        let samples: Vec<_> =
            samples.iter().map(|words| arguments::read(&parsed, words)).collect::<Result<_>>()?;
        let program = source.compile(&self.call.options.target()?)?;

        // It shows only on a terminal.
        let style = ProgressStyle::with_template("tuning {wide_bar} {elapsed} of at most {msg}");
        let bar =
            ProgressBar::new(millis(self.budget)).with_style(style.expect("the template is well formed"));
        bar.set_message(readable_time(self.budget));
        let tuner = Tuner::new(self.budget).on_progress(|spent| bar.set_position(millis(spent)));
        let tuned = self.tolerance.into_iter().fold(tuner, Tuner::tolerance).tune(&program, &samples);
        bar.finish_and_clear();
        let tuned = tuned.map_err(|error| source.blame(error))?;

        for rejected in &tuned.rejected {
            _ = writeln!(anstream::stderr(), "warning: left out a setting: {rejected}");
        }
        let report = if self.json {
            format!("{}\n", as_json(&tuned))
        } else {
            report(&tuned, &program.with_tuning(&tuned.tuning)?)
        };
        output::save_and_print(&[(&self.output, tuned.tuning.to_string().as_bytes())], &report)
    }
}

fn report(tuned: &Tuned, program: &CompiledProgram) -> String {
    let mut rows = vec![["sample", "before", "after", "speed-up"].map(String::from)];
    for (position, (&before, &after)) in tuned.before.iter().zip(&tuned.after).enumerate() {
        let (before, speed_up) = match measured(before) {
            Some(before) => (readable_time(before), format!("{:.2}", before.div_duration_f64(after))),
            None => ("cannot run".into(), "-".into()),
        };
        rows.push([(position + 1).to_string(), before, readable_time(after), speed_up]);
    }
    let ending = if tuned.is_complete {
        "the search is complete"
    } else {
        "the budget ran out, so a longer one may do better"
    };
    let (sizes, times, trials) =
        (sizes::table(program.sizes()), output::table(&rows), counted(tuned.trials, "trial"));
    format!("{sizes}\n{times}\n{trials}; {ending}\n")
}

/// A time of [`Tuned::before`], unless the sample could not run.
fn measured(time: Duration) -> Option<Duration> {
    (time != Duration::MAX).then_some(time)
}

fn as_json(tuned: &Tuned) -> Value {
    let seconds = |times: &[Duration]| {
        times.iter().map(|&time| measured(time).map(|time| time.as_secs_f64())).collect::<Value>()
    };
    json!({
        "sizes": tuned.tuning.sizes().collect::<Value>(),
        "before": seconds(&tuned.before),
        "after": seconds(&tuned.after),
        "trials": tuned.trials,
        "rejected": tuned.rejected,
        "complete": tuned.is_complete,
    })
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

fn share(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|&share| share >= 0.0).ok_or("expected a number that is not negative")
}

/// The words after each `--sample`, which clap's derive would run together.
struct Samples(Vec<Vec<OsString>>);

impl Args for Samples {
    fn augment_args(command: clap::Command) -> clap::Command {
        let sample =
            Arg::new("sample").long("sample").value_name("ARGS").value_parser(value_parser!(OsString));
        command.arg(sample.num_args(1..).action(ArgAction::Append).help("The arguments of one more sample"))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Samples {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let samples = matches.get_occurrences::<OsString>("sample").into_iter().flatten();
        Ok(Self(samples.map(|words| words.cloned().collect()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|samples| *self = samples)
    }
}
