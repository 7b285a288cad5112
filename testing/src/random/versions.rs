//! Running compiled code in each version of its nests.

use fastrand::Rng;
use kenaz_passes::fusion::Version;

use super::{Case, Outcome, agree};

/// What picks the configuration in which a case runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trial {
    /// It picks the options, the features of the target and the named sizes.
    pub seed: u64,
    /// Whether each nest is compiled in every version that it can take, and run in each. Otherwise it
    /// runs in those that the passes keep.
    pub all_versions: bool,
}

impl From<u64> for Trial {
    fn from(seed: u64) -> Self {
        Self { seed, all_versions: false }
    }
}

/// Runs code that has the named sizes `names` with each version of its nests forced in turn, and
/// with a mixture. It gives an outcome that is wrong, if there is one. `run` gets the thresholds to set.
pub(super) fn in_each_version<'n>(
    case: &Case,
    names: impl Iterator<Item = &'n str>,
    rng: &mut Rng,
    mut run: impl FnMut(&[(&'n str, i64)]) -> Outcome,
) -> Outcome {
    let thresholds: Vec<_> = names.filter(|name| name.starts_with("nest")).collect();
    let forcing = |version: &Version| {
        // Distribution may be what uncovers a map that can be tiled.
        let is_needed = |last| last == version.name() || (*version == Version::Tiled && last == "flat");
        let own = thresholds.iter().filter(|name| name.rsplit('.').next().is_some_and(is_needed));
        own.map(|&name| (name, 0)).collect()
    };
    let mut settings: Vec<Vec<_>> = Version::ALL.iter().map(forcing).collect();
    let mixture = |_| thresholds.iter().map(|&name| (name, if rng.bool() { 0 } else { i64::MAX })).collect();
    settings.extend((0..if settings.iter().all(Vec::is_empty) { 3 } else { 1 }).map(mixture));
    settings.dedup();
    settings.retain(|setting| !setting.is_empty());

    let first = run(&[]);
    let mut others: Vec<_> = settings.iter().map(|setting| run(setting)).collect();
    others.retain(|other| *other != first);
    if others.is_empty() {
        return first;
    }
    let expected = case.expected();
    others.into_iter().find(|other| agree(&expected, other).is_err()).unwrap_or(first)
}
