//! Looking for a case that fails a test.

use std::fmt;

use kenaz_filetest::catching;
use kenaz_imp::sim::ViolationKind;

use super::{Case, Outcome, agree, shrink};

/// How a case fails a test.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{culprit}: {detail}")]
pub struct Mismatch {
    /// The pass or target at fault, and the kind of fault. Shrinking keeps it the same.
    pub culprit: String,
    /// What went wrong.
    pub detail: String,
    /// The comment lines that make a pass-test file repeat the test.
    pub directives: String,
}

impl Mismatch {
    /// Whether a false promise in the program would explain it: a target gave other values, or the
    /// simulator met a duplicate write or the read of an unspecified element.
    pub fn may_come_of_a_lie(&self) -> bool {
        let undefined = [ViolationKind::Race, ViolationKind::Uninitialised];
        self.culprit.ends_with(DISAGREES)
            || undefined.iter().any(|kind| self.detail.contains(&kind.to_string()))
    }
}

const DISAGREES: &str = "disagrees";

/// A small case that fails a test. It displays as a pass-test file.
#[derive(Clone, Debug)]
pub struct Counterexample {
    /// The seed of the case before it was shrunk.
    pub seed: u64,
    /// The shrunk case.
    pub case: Case,
    /// How it fails.
    pub mismatch: Mismatch,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let story = format!("Seed {}. {}", self.seed, self.mismatch).replace('\n', "\n// | ");
        f.write_str(&self.case.to_file(&format!("// {story}\n{}", self.mismatch.directives)))
    }
}

/// Tests the case of each seed as the iterator advances, and gives those that fail, shrunk.
pub fn search(
    seeds: impl IntoIterator<Item = u64>,
    size: usize,
    test: impl FnMut(&Case) -> Result<(), Mismatch>,
) -> impl Iterator<Item = Counterexample> {
    search_among(move |seed| Case::generate(seed, size), seeds, test)
}

/// [`search`] among the cases of another generator.
pub fn search_among(
    generate: impl Fn(u64) -> Case,
    seeds: impl IntoIterator<Item = u64>,
    mut test: impl FnMut(&Case) -> Result<(), Mismatch>,
) -> impl Iterator<Item = Counterexample> {
    seeds.into_iter().filter_map(move |seed| {
        let case = generate(seed);
        let mut mismatch = test(&case).err()?;
        let case = shrink(case, |smaller| {
            let alike = test(smaller).err().filter(|found| found.culprit == mismatch.culprit);
            alike.map(|found| mismatch = found).is_some()
        });
        Some(Counterexample { seed, case, mismatch })
    })
}

/// Tests that `run`, which stands for the target called `name`, [agrees](agree) with the
/// interpreter and does not panic.
pub fn check_target(case: &Case, name: &str, run: impl FnOnce(&Case) -> Outcome) -> Result<(), Mismatch> {
    let blame = |kind, detail| Mismatch {
        culprit: format!("{name} {kind}"),
        detail,
        directives: "// passes: all".into(),
    };
    let actual = catching(|| run(case)).map_err(|message| blame("panics", message))?;
    agree(&case.expected(), &actual).map_err(|difference| blame(DISAGREES, difference))
}
