//! The search, on programs whose times are a formula.

use std::convert::Infallible;

use kenaz_imp::Sizes;

use super::*;

/// Rows and columns.
const SHAPES: [(i64, i64); 3] = [(100_000, 10), (1000, 1000), (2, 500_000)];

/// `if many_rows <= rows { by_row } else if long_row <= columns { split } else { by_group }`, all in
/// tiles. The best versions of the shapes are the first, the last and the second.
struct Model {
    /// The tile that gives wrong results.
    faulty_tile: i64,
    steps_left: usize,
}

impl Model {
    fn version(sample: usize, setting: &[i64]) -> (usize, Vec<Comparison>) {
        let (rows, columns) = SHAPES[sample];
        let mut comparisons = vec![Comparison { size: 0, values: [rows; 2] }];
        if setting[0] <= rows {
            return (0, comparisons);
        }
        comparisons.push(Comparison { size: 1, values: [columns; 2] });
        (if setting[1] <= columns { 1 } else { 2 }, comparisons)
    }
}

impl Subject for Model {
    type Error = Infallible;

    fn try_out(&mut self, sample: usize, setting: &[i64]) -> Result<Trial, Infallible> {
        Ok(Trial { comparisons: Self::version(sample, setting).1, is_usable: setting[2] != self.faulty_tile })
    }

    fn time(&mut self, sample: usize, setting: &[i64]) -> Result<Duration, Infallible> {
        let micros = [[10, 900, 50], [20, 90, 10], [40, 10, 80]][sample][Self::version(sample, setting).0];
        Ok(Duration::from_micros(micros * (10 + setting[2].abs_diff(64))))
    }

    fn has_time_left(&mut self) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        self.steps_left > 0
    }
}

fn run(start: [i64; 2], faulty_tile: i64, steps_left: usize) -> Found {
    let mut sizes =
        Sizes::of_thresholds([("many_rows", start[0]), ("long_row", start[1]), ("tile", 16)]).to_vec();
    sizes[2].value = 8;
    (sizes[2].class, sizes[2].is_read, sizes[2].range) = (SizeClass::Tile, true, 1..=128);
    let Ok(found) = search(&mut Model { faulty_tile, steps_left }, &sizes, SHAPES.len());
    found
}

#[test]
fn every_start_leads_to_the_best_version_of_every_sample() {
    let values = [0, 64, 5000, i64::MAX];
    for start in values.into_iter().flat_map(|first| values.map(|second| [first, second])) {
        let found = run(start, 0, usize::MAX);
        assert_eq!(found.after, [Duration::from_micros(100); 3], "from {start:?}");
        assert!(found.is_complete && found.trials < 50, "{} trials", found.trials);
    }
    assert_eq!(run([0, 0], 0, usize::MAX).setting, [10_000, 22_360, 64]);
}

#[test]
fn a_setting_with_other_results_is_never_chosen() {
    assert_eq!(run([0, 0], 64, usize::MAX).setting[2], 32);
    // Not even the one that the program had, when there is no time to search.
    assert_eq!(run([0, 0], 8, 0).setting[2], 16);
}

#[test]
fn a_search_that_is_cut_short_loses_nothing() {
    for steps in 0..40 {
        let found = run([0, 0], 0, steps);
        let product = |times: &[Duration]| times.iter().map(Duration::as_secs_f64).product::<f64>();
        assert!(!found.is_complete && product(&found.after) <= product(&found.before));
    }
}
