//! Which cases are made, and how each is tested.

use std::path::PathBuf;
use std::process::Command;

use fastrand::Rng;
use kenaz_testing::random::{
    Case, Family, Mismatch, Native, Trial, check_native, check_passes, check_sim, check_versions,
};

/// With a seed, it determines a case and its test.
#[derive(Clone, Copy)]
pub(crate) struct Hunt {
    pub(crate) is_lying: bool,
    /// With none, the seed picks the family, and a size up to `size`.
    pub(crate) family: Option<Family>,
    pub(crate) mode: Mode,
    pub(crate) size: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Passes,
    Native(Native),
    Sim,
    Gpu,
}

const FAMILIES: &[(&str, Option<Family>)] = &[
    ("general", Some(Family::General)),
    ("nests", Some(Family::Nests)),
    ("stencils", Some(Family::Stencils)),
    ("mixed", None),
];

const MODES: &[(&str, Mode)] = &[
    ("passes", Mode::Passes),
    ("cranelift", Mode::Native(Native::Cranelift)),
    ("cpu", Mode::Native(Native::C)),
    ("quick-c", Mode::Native(Native::QuickC)),
    ("sanitised", Mode::Native(Native::SanitisedC)),
    ("sim", Mode::Sim),
    ("gpu", Mode::Gpu),
];

impl Hunt {
    /// Reads `[lying] [FAMILY] MODE SEEDS [SIZE]`, and gives the seeds as they are written.
    pub(crate) fn read<'a>(args: &[&'a str]) -> Option<(Self, &'a str)> {
        let (is_lying, args) = args.strip_prefix(&["lying"]).map_or((false, args), |rest| (true, rest));
        let (family, args) = named(FAMILIES, args.first()?)
            .map_or((Some(Family::General), args), |family| (family, &args[1..]));
        let (mode, seeds, size) = match *args {
            [mode, seeds] => (mode, seeds, 8),
            [mode, seeds, size] => (mode, seeds, size.parse().ok()?),
            _ => return None,
        };
        let mode = named(MODES, mode)?;
        Some((Self { is_lying, family, mode, size }, seeds))
    }

    /// What [`read`](Self::read) reads.
    pub(crate) fn args(self, seeds: &str) -> Vec<String> {
        let rest = [name(FAMILIES, self.family), name(MODES, self.mode), seeds, &self.size.to_string()];
        self.is_lying.then_some("lying").into_iter().chain(rest).map(str::to_owned).collect()
    }

    /// One that has too much work gives way to a smaller one.
    pub(crate) fn case(self, seed: u64) -> Case {
        let (family, size) = self.family_and_size(seed);
        let make = if self.is_lying { Family::lying_case } else { Family::case };
        (0..=size)
            .rev()
            .map(|size| make(family, seed, size))
            .find(Case::ends_soon)
            .expect("a small case ends")
    }

    fn family_and_size(self, seed: u64) -> (Family, usize) {
        use Family::*;
        let mut rng = Rng::with_seed(seed.rotate_left(32));
        let mixed = || match [General, General, General, General, Nests, Stencils][rng.usize(..6)] {
            General => (General, rng.usize(self.size.min(2)..=self.size)),
            // A stage or a nest is much more code than another operation is.
            family => (family, rng.usize(1..=self.size.div_ceil(2).max(1))),
        };
        self.family.map_or_else(mixed, |family| (family, self.size))
    }

    /// Tests a case in this process, configured by a seed.
    pub(crate) fn check(self, case: &Case, seed: u64) -> Result<(), Mismatch> {
        let trial = Trial { seed, all_versions: self.family_and_size(seed).0 == Family::Nests };
        let outcome = match self.mode {
            Mode::Passes if trial.all_versions => check_versions(case),
            Mode::Passes => check_passes(case),
            Mode::Native(native) => check_native(case, trial, native),
            Mode::Sim => check_sim(case, trial),
            #[cfg(feature = "gpu")]
            Mode::Gpu => kenaz_testing::random::check_gpu(case, trial),
            #[cfg(not(feature = "gpu"))]
            Mode::Gpu => unreachable!("the mode is known to be missing"),
        };
        outcome.or_else(|found| if self.is_lying && found.may_come_of_a_lie() { Ok(()) } else { Err(found) })
    }
}

impl Mode {
    /// What it needs that this machine or this build lacks.
    pub(crate) fn missing(self) -> Option<String> {
        match self {
            Self::Passes | Self::Sim | Self::Native(Native::Cranelift) => None,
            Self::Native(Native::QuickC) if cfg!(not(unix)) => Some("it needs a Unix shell".into()),
            Self::Native(Native::SanitisedC) if cfg!(not(debug_assertions)) => {
                Some("it needs debug assertions, as the profile `campaign` has".into())
            }
            Self::Native(Native::SanitisedC) if address_sanitiser().is_none() => {
                Some("it needs Linux, and GCC with `libasan`".into())
            }
            Self::Native(_) => {
                kenaz_runtime::Config::default().find_compiler().err().map(|why| why.to_string())
            }
            #[cfg(feature = "gpu")]
            Self::Gpu => kenaz_testing::random::missing_gpu(),
            #[cfg(not(feature = "gpu"))]
            Self::Gpu => Some("it needs the feature `gpu`".into()),
        }
    }
}

/// The library that must be loaded first in a process that runs sanitised code.
pub(crate) fn address_sanitiser() -> Option<PathBuf> {
    let output = Command::new("gcc").arg("-print-file-name=libasan.so").output().ok()?;
    let path = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim());
    (cfg!(target_os = "linux") && path.is_absolute()).then_some(path)
}

fn named<T: Copy>(table: &[(&str, T)], wanted: &str) -> Option<T> {
    table.iter().find(|(name, _)| *name == wanted).map(|&(_, value)| value)
}

fn name<T: PartialEq>(table: &[(&'static str, T)], wanted: T) -> &'static str {
    table.iter().find(|(_, value)| *value == wanted).expect("each has a name").0
}
