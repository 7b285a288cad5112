//! The whole hunt for wrong values.

use std::{env, io};

use kenaz_testing::random::Native::*;

use crate::hunt::Mode::*;
use crate::hunt::{Hunt, Mode};

/// Each part has seeds of its own, from a multiple of this.
const SEEDS_APART: u64 = 100_000;

/// The mode of each part, how many programs it runs, and their greatest size.
const HONEST: &[(Mode, u64, usize)] = &[
    (Sim, 20_000, 8),
    (Native(QuickC), 4_700, 5),
    (Native(C), 300, 5),
    (Gpu, 2_000, 5),
    (Native(SanitisedC), 150, 5),
    (Native(Cranelift), 20_000, 8),
];
/// The same for programs that make false promises.
const LYING: &[(Mode, u64, usize)] =
    &[(Native(SanitisedC), 150, 5), (Sim, 1_000, 8), (Native(Cranelift), 1_000, 8)];

/// Runs the first `percent` of each part, and at least one case. It tells whether all passed.
///
/// A part that this machine cannot run is skipped, unless `CI` is set.
pub(crate) fn run(percent: f64) -> io::Result<bool> {
    let parts = HONEST.iter().map(|part| (false, part)).chain(LYING.iter().map(|part| (true, part)));
    let mut all_passed = true;
    for (number, (is_lying, &(mode, count, size))) in (1..).zip(parts) {
        let hunt = Hunt { is_lying, family: None, mode, size };
        let first = number * SEEDS_APART;
        let end = first.saturating_add((count as f64 * percent / 100.0).ceil() as u64);
        eprintln!("{}", hunt.args(&format!("{first}..{end}")).join(" "));
        match crate::survey(hunt, first..end) {
            Err(why) if why.kind() == io::ErrorKind::Unsupported && env::var_os("CI").is_none() => {
                eprintln!("skipped: {why}");
            }
            passed => all_passed &= passed?,
        }
    }
    Ok(all_passed)
}
