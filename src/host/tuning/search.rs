//! The search for a setting, which is a value for each named size.
//!
//! It changes one size at a time, and keeps a change that lowers the product of the samples' times.
//! Two facts about thresholds keep it short and out of local minima:
//!
//! - A threshold matters only through how its comparisons come out. So the values that the samples
//!   compare with it give all its candidates, and a sample that takes a known path is not run again.
//! - Versions nest, so changing one threshold reveals others, whose values may be bad. Those are
//!   searched before the change is judged.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kenaz_imp::{SizeClass, SizeSetting};

/// A change must divide the product of the times by this, so that noise alone changes nothing.
const LEAST_GAIN: f64 = 1.03;
/// Times that differ by this factor need no closer look.
const CLEAR_FACTOR: f64 = 2.0;
/// Otherwise two paths are measured in turn this often, which evens out a machine's moods.
const TURNS: usize = 7;
/// The most times that all sizes are gone through.
const ROUNDS: usize = 4;
/// A size that the code reads is tried at its default times 2 to each of these.
const DOUBLINGS: [i32; 9] = [0, -1, 1, -2, 2, -3, 3, -4, 4];

/// A program and its samples.
pub(super) trait Subject {
    type Error;

    /// Runs a sample once, and checks its results.
    fn try_out(&mut self, sample: usize, setting: &[i64]) -> Result<Trial, Self::Error>;
    fn time(&mut self, sample: usize, setting: &[i64]) -> Result<Duration, Self::Error>;
    fn has_time_left(&mut self) -> bool;
}

pub(super) struct Trial {
    pub(super) comparisons: Vec<Comparison>,
    pub(super) is_usable: bool,
}

/// Comparisons with one threshold that came out alike.
pub(super) struct Comparison {
    /// The position of the threshold.
    pub(super) size: usize,
    /// The least and the greatest value.
    pub(super) values: [i64; 2],
}

pub(super) struct Found {
    pub(super) setting: Vec<i64>,
    pub(super) before: Vec<Duration>,
    pub(super) after: Vec<Duration>,
    pub(super) trials: usize,
    pub(super) is_complete: bool,
}

pub(super) fn search<S: Subject>(
    subject: &mut S,
    sizes: &[SizeSetting],
    samples: usize,
) -> Result<Found, S::Error> {
    let mut search = Search { subject, sizes, samples, paths: Vec::new(), ratios: BTreeMap::new() };
    let mut setting: Vec<_> = sizes.iter().map(|size| size.value).collect();
    let first = search.walk_all(&setting)?;
    let defaults: Vec<_> = sizes.iter().map(|size| size.default).collect();
    if !search.are_usable(&first) {
        setting.clone_from(&defaults);
        search.walk_all(&setting)?;
    }
    let is_complete = match search.descend(&mut setting, &defaults) {
        Ok(()) => true,
        Err(Halt::OutOfTime) => false,
        Err(Halt::Failed(error)) => return Err(error),
    };
    let last = search.known_paths(&setting).expect("a setting is kept only once it has run");
    // A default was chosen with all inputs in mind, so it is better wherever the samples cannot tell.
    for (position, size) in sizes.iter().enumerate() {
        let usual = changed(&setting, position, size.default);
        if search.known_paths(&usual).as_ref() == Some(&last) {
            setting = usual;
        }
    }
    let (before, after) = (search.least_times(&first)?, search.least_times(&last)?);
    Ok(Found { setting, before, after, trials: search.paths.len(), is_complete })
}

struct Search<'s, S> {
    subject: &'s mut S,
    sizes: &'s [SizeSetting],
    samples: usize,
    paths: Vec<Path>,
    /// The time of one path divided by that of another, by their positions.
    ratios: BTreeMap<(usize, usize), f64>,
}

/// One way to run one sample.
struct Path {
    sample: usize,
    /// The first setting that took it.
    setting: Vec<i64>,
    trial: Trial,
    least_time: Duration,
    measurements: usize,
}

enum Halt<E> {
    OutOfTime,
    Failed(E),
}

impl<E> From<E> for Halt<E> {
    fn from(error: E) -> Self {
        Self::Failed(error)
    }
}

impl<S: Subject> Search<'_, S> {
    fn descend(&mut self, setting: &mut Vec<i64>, defaults: &[i64]) -> Result<(), Halt<S::Error>> {
        if self.is_better(defaults, setting)? {
            *setting = defaults.into();
        }
        // The choice of version decides the most, so it comes first.
        let mut order: Vec<_> = (0..self.sizes.len()).collect();
        order.sort_by_key(|&size| self.sizes[size].is_read);
        for _ in 0..ROUNDS {
            let earlier = setting.clone();
            self.improve(setting, &order, &[])?;
            if *setting == earlier {
                break;
            }
        }
        // Of many comparisons, some are won by noise. So each change must win once more.
        self.ratios.clear();
        for size in order {
            let usual = changed(setting, size, defaults[size]);
            if !self.is_better(setting, &usual)? {
                *setting = usual;
            }
        }
        Ok(())
    }

    /// Gives each of `sizes` its best value in turn. Those `on_trial` stay as they are.
    fn improve(
        &mut self,
        setting: &mut Vec<i64>,
        sizes: &[usize],
        on_trial: &[usize],
    ) -> Result<(), Halt<S::Error>> {
        for &size in sizes {
            let on_trial = [on_trial, &[size]].concat();
            for value in self.candidates(size) {
                let mut rival = changed(setting, size, value);
                let (present, proposed) = (self.paths_of(setting)?, self.paths_of(&rival)?);
                let revealed = &self.compared(&proposed) - &self.compared(&present);
                let revealed: BTreeSet<_> = revealed.into_iter().map(|(_, size)| size).collect();
                let revealed: Vec<_> = revealed.into_iter().filter(|size| !on_trial.contains(size)).collect();
                self.improve(&mut rival, &revealed, &on_trial)?;
                if self.is_better(&rival, setting)? {
                    *setting = rival;
                }
            }
        }
        Ok(())
    }

    fn candidates(&self, position: usize) -> Vec<i64> {
        let size = &self.sizes[position];
        let mut candidates = Vec::new();
        if size.is_read {
            candidates.extend(DOUBLINGS.map(|power| (size.default as f64 * 2_f64.powi(power)) as i64));
        }
        if size.class == SizeClass::Threshold {
            let comparisons = self.paths.iter().flat_map(|path| &path.trial.comparisons);
            let values = comparisons.filter(|seen| seen.size == position).flat_map(|seen| seen.values);
            candidates.extend(limits_between(&values.collect(), size.default));
        }
        candidates.retain(|value| size.range.contains(value));
        candidates
    }

    /// Each sample, with each threshold that it is compared with.
    fn compared(&self, paths: &[usize]) -> BTreeSet<(usize, usize)> {
        let paths = paths.iter().map(|&path| &self.paths[path]);
        paths.flat_map(|path| path.trial.comparisons.iter().map(|seen| (path.sample, seen.size))).collect()
    }

    fn is_better(&mut self, rival: &[i64], present: &[i64]) -> Result<bool, Halt<S::Error>> {
        let (rival, present) = (self.paths_of(rival)?, self.paths_of(present)?);
        if !(self.are_usable(&rival) && self.are_usable(&present)) {
            return Ok(self.are_usable(&rival));
        }
        let mut gain = 1.0;
        for (rival, present) in rival.into_iter().zip(present).filter(|(rival, present)| rival != present) {
            gain *= if present < rival {
                self.ratio(present, rival)?
            } else {
                self.ratio(rival, present)?.recip()
            };
        }
        Ok(gain > LEAST_GAIN)
    }

    fn ratio(&mut self, a: usize, b: usize) -> Result<f64, Halt<S::Error>> {
        if let Some(&ratio) = self.ratios.get(&(a, b)) {
            return Ok(ratio);
        }
        let divide = |a: Duration, b: Duration| (a.as_nanos() + 1) as f64 / (b.as_nanos() + 1) as f64;
        let (mut of_a, mut of_b) = (Duration::MAX, Duration::MAX);
        for _ in 0..TURNS {
            let (first, second) = (&self.paths[a], &self.paths[b]);
            let ratio = divide(first.least_time, second.least_time);
            if first.measurements.min(second.measurements) >= 2 && ratio.max(ratio.recip()) > CLEAR_FACTOR {
                return Ok(ratio);
            }
            self.require_time()?;
            (of_a, of_b) = (of_a.min(self.measure(a)?), of_b.min(self.measure(b)?));
        }
        self.ratios.insert((a, b), divide(of_a, of_b));
        Ok(divide(of_a, of_b))
    }

    fn measure(&mut self, path: usize) -> Result<Duration, S::Error> {
        let path = &mut self.paths[path];
        let time = self.subject.time(path.sample, &path.setting)?;
        (path.least_time, path.measurements) = (path.least_time.min(time), path.measurements + 1);
        Ok(time)
    }

    fn least_times(&mut self, paths: &[usize]) -> Result<Vec<Duration>, S::Error> {
        let least_time = |&path: &usize| match &self.paths[path] {
            Path { trial: Trial { is_usable: false, .. }, .. } => {
                Ok(self.measure(path).unwrap_or(Duration::MAX))
            }
            Path { measurements: 0, .. } => self.measure(path),
            _ => Ok(self.paths[path].least_time),
        };
        paths.iter().map(least_time).collect()
    }

    /// The path of each sample, which runs if none that is known fits.
    fn paths_of(&mut self, setting: &[i64]) -> Result<Vec<usize>, Halt<S::Error>> {
        let samples = 0..self.samples;
        let path = |sample| match self.known_path(sample, setting) {
            Some(path) => Ok(path),
            None => self.require_time().and_then(|()| Ok(self.walk(sample, setting)?)),
        };
        samples.map(path).collect()
    }

    /// The same, however late it is.
    fn walk_all(&mut self, setting: &[i64]) -> Result<Vec<usize>, S::Error> {
        let samples = 0..self.samples;
        samples
            .map(|sample| self.known_path(sample, setting).map_or_else(|| self.walk(sample, setting), Ok))
            .collect()
    }

    fn are_usable(&self, paths: &[usize]) -> bool {
        paths.iter().all(|&path| self.paths[path].trial.is_usable)
    }

    fn walk(&mut self, sample: usize, setting: &[i64]) -> Result<usize, S::Error> {
        let trial = self.subject.try_out(sample, setting)?;
        self.paths.push(Path {
            sample,
            setting: setting.into(),
            trial,
            least_time: Duration::MAX,
            measurements: 0,
        });
        Ok(self.paths.len() - 1)
    }

    fn known_paths(&self, setting: &[i64]) -> Option<Vec<usize>> {
        (0..self.samples).map(|sample| self.known_path(sample, setting)).collect()
    }

    fn known_path(&self, sample: usize, setting: &[i64]) -> Option<usize> {
        self.paths.iter().position(|path| {
            let reads_alike = |size: usize| !self.sizes[size].is_read || path.setting[size] == setting[size];
            let comes_out_alike = |&Comparison { size, values }: &Comparison| {
                values.iter().all(|&value| (path.setting[size] <= value) == (setting[size] <= value))
            };
            path.sample == sample
                && (0..setting.len()).all(reads_alike)
                && path.trial.comparisons.iter().all(comes_out_alike)
        })
    }

    fn require_time(&mut self) -> Result<(), Halt<S::Error>> {
        if self.subject.has_time_left() { Ok(()) } else { Err(Halt::OutOfTime) }
    }
}

/// One limit for each way to divide `values` into those below it and the rest. Between two values
/// it is the default if that fits, or else their geometric mean. At the ends it is as near to the
/// default as it can be.
fn limits_between(values: &BTreeSet<i64>, default: i64) -> Vec<i64> {
    let (Some(&least), Some(&greatest)) = (values.first(), values.last()) else { return Vec::new() };
    let between = values.iter().zip(values.iter().skip(1)).map(|(&below, &above)| {
        let mean = (below.max(1) as f64 * above as f64).sqrt() as i64;
        if (below + 1..=above).contains(&default) { default } else { mean.clamp(below + 1, above) }
    });
    between.chain([default.min(least), default.max(greatest.saturating_add(1))]).collect()
}

fn changed(setting: &[i64], size: usize, value: i64) -> Vec<i64> {
    let mut setting = setting.to_vec();
    setting[size] = value;
    setting
}

#[cfg(test)]
mod tests;
