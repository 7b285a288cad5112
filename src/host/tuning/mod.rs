//! Finding the named sizes that run some sample inputs fastest, and keeping them in a file.

mod agree;
mod file;
mod search;

use std::fmt;
use std::time::{Duration, Instant};

use kenaz_ir::Value;
use kenaz_runtime::{Choice, profile};

pub use self::file::Tuning;
use self::search::{Comparison, Subject, Trial};
use super::{CompiledProgram, Error, ErrorKind, PreparedCall};

/// A search for the best [sizes](crate::Compiled::sizes) of a compiled program.
///
/// ```
/// use std::time::Duration;
/// use kenaz::{Tuner, prelude::*};
///
/// let row_sums = |rows: Arr2<f32>| rows.map(|row| row.sum());
/// let compiled = compile(row_sums)?;
/// let samples = [compiled.sample(&ndarray::Array2::ones((4, 500)))?];
/// let tuned = Tuner::new(Duration::from_millis(50)).tune(compiled.program(), &samples)?;
///
/// let faster = compile_for(&Target::from_env()?.tuning(tuned.tuning), row_sums)?;
/// # Ok::<(), kenaz::Error>(())
/// ```
#[must_use]
pub struct Tuner<'p> {
    budget: Duration,
    tolerance: Option<f64>,
    progress: Box<dyn FnMut(Duration) + 'p>,
}

/// What a [`Tuner`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// The best sizes.
    pub tuning: Tuning,
    /// The least time of each sample at the sizes that the program had, or `Duration::MAX` if it
    /// cannot run with those.
    pub before: Vec<Duration>,
    /// The same at the best sizes.
    pub after: Vec<Duration>,
    /// How many distinct ways to run a sample were tried.
    pub trials: usize,
    /// The settings that were left out because their results differed or they could not run, each
    /// with its reason.
    pub rejected: Vec<String>,
    /// Whether the search ended before the budget did.
    pub is_complete: bool,
}

impl<'p> Tuner<'p> {
    /// A search that tries nothing new after `budget`. A call that has begun is never cut short.
    pub fn new(budget: Duration) -> Self {
        Self { budget, tolerance: None, progress: Box::new(|_| ()) }
    }

    /// How far a float may move, as a share of its own size or of the mean size in its array. By
    /// default it is `1e-3` for `f32` and `1e-9` for `f64`. All other results must be equal.
    pub fn tolerance(self, share: f64) -> Self {
        Self { tolerance: Some(share), ..self }
    }

    /// Calls `report` between measurements, with the time spent so far.
    pub fn on_progress(self, report: impl FnMut(Duration) + 'p) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// Searches from the program's present sizes, or from its defaults if those are better. Each sample
    /// has a value for each parameter, and counts as much as any other, however long it takes. Its
    /// results at the defaults are those that every other setting must give.
    ///
    /// # Errors
    /// If there is no sample, or if the program fails on one.
    pub fn tune(self, program: &CompiledProgram, samples: &[Vec<Value>]) -> Result<Tuned, Error> {
        if samples.is_empty() {
            return Err(Error::new(ErrorKind::Mismatch, "tuning needs at least one sample of the arguments"));
        }
        let start = Instant::now();
        // The present sizes may pick a version that rounds badly, such as one long sequential sum.
        let defaults: Vec<_> =
            program.sizes().iter().map(|size| (size.name.as_str(), size.default)).collect();
        let usual = program.with_sizes(&defaults)?;
        let sample = |args| -> Result<_, Error> {
            Ok(Sample { args, expected: usual.call(args)?, call: program.prepare(args)? })
        };
        let samples: Vec<_> = samples.iter().map(Vec::as_slice).map(sample).collect::<Result<_, _>>()?;
        let count = samples.len();
        let mut trials = Trials { tuner: self, program, samples, start, rejected: Vec::new() };
        let found = search::search(&mut trials, program.sizes(), count)?;
        Ok(Tuned {
            tuning: trials.with(&found.setting)?.tuning(),
            before: found.before,
            after: found.after,
            trials: found.trials,
            rejected: trials.rejected,
            is_complete: found.is_complete,
        })
    }
}

impl fmt::Debug for Tuner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Tuner").field("budget", &self.budget).finish_non_exhaustive()
    }
}

/// One measurement repeats a call for this long, and keeps the least time.
const MEASUREMENT: Duration = Duration::from_millis(2);

struct Trials<'t, 'p> {
    tuner: Tuner<'p>,
    program: &'t CompiledProgram,
    samples: Vec<Sample<'t>>,
    start: Instant,
    rejected: Vec<String>,
}

struct Sample<'t> {
    args: &'t [Value],
    expected: Vec<Value>,
    call: PreparedCall,
}

impl Trials<'_, '_> {
    fn with(&self, setting: &[i64]) -> Result<CompiledProgram, Error> {
        let names = self.program.sizes().iter().map(|size| size.name.as_str());
        self.program.with_sizes(&names.zip(setting.iter().copied()).collect::<Vec<_>>())
    }

    fn changes(&self, setting: &[i64]) -> String {
        let changed =
            self.program.sizes().iter().zip(setting).filter(|&(size, &value)| size.default != value);
        let changes: Vec<_> = changed.map(|(size, value)| format!("{}={value}", size.name)).collect();
        if changes.is_empty() { "the defaults".into() } else { changes.join(" ") }
    }
}

impl Subject for Trials<'_, '_> {
    type Error = Error;

    fn try_out(&mut self, sample: usize, setting: &[i64]) -> Result<Trial, Error> {
        let (program, Sample { args, expected, .. }) = (self.with(setting)?, &self.samples[sample]);
        let (outcome, profile) = profile(|| program.call(args));
        let objection = match outcome {
            Ok(results) => agree::difference(expected, &results, self.tuner.tolerance),
            // Larger groups and other versions may need more memory than there is.
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Failure) => {
                Some(error.to_string())
            }
            Err(error) => return Err(error),
        };
        if let Some(objection) = &objection {
            self.rejected.push(format!(
                "with {}, on sample {} of {}: {objection}",
                self.changes(setting),
                sample + 1,
                self.samples.len()
            ));
        }
        let comparison = |choice: &Choice| Comparison {
            size: program
                .sizes()
                .iter()
                .position(|size| size.name == choice.threshold)
                .expect("it is a size"),
            values: [choice.least_value, choice.value],
        };
        Ok(Trial {
            comparisons: profile.choices.iter().map(comparison).collect(),
            is_usable: objection.is_none(),
        })
    }

    fn time(&mut self, sample: usize, setting: &[i64]) -> Result<Duration, Error> {
        let (program, call, start) = (self.with(setting)?, &self.samples[sample].call, Instant::now());
        let mut least = call.time_of(&program)?;
        while start.elapsed() < MEASUREMENT {
            least = least.min(call.time_of(&program)?);
        }
        Ok(least)
    }

    fn has_time_left(&mut self) -> bool {
        let spent = self.start.elapsed();
        (self.tuner.progress)(spent);
        spent < self.tuner.budget
    }
}
