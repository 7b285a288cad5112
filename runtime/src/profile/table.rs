//! A profile as text.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use super::{Choice, KernelProfile, Profile};

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let share =
            |time: Duration| format!("{:.1}%", 100.0 * time.div_duration_f64(self.wall.max(time).max(TICK)));
        let mut kernels: Vec<_> = self.kernels.iter().collect();
        kernels.sort_by_key(|kernel| Reverse(kernel.time));
        let row = |&KernelProfile { ref name, span, calls, time, bytes }| {
            let rate = format!("{:.1}", bytes as f64 / time.max(TICK).as_nanos() as f64);
            let (calls, bytes) = (calls.to_string(), readable_bytes(bytes));
            [span.to_string(), name.clone(), calls, readable_time(time), share(time), bytes, rate]
        };
        let rest = self.wall.saturating_sub(self.kernel_time());
        let mut rows =
            vec![["source", "kernel", "calls", "time", "share", "bytes", "GB/s"].map(String::from)];
        rows.extend(kernels.into_iter().map(row));
        rows.push(["", "(host)", "", &readable_time(rest), &share(rest), "", ""].map(String::from));
        write_table(f, &rows, 2)?;

        if !self.choices.is_empty() {
            let mut rows =
                vec![["source", "threshold", "outcome", "value", "limit", "times"].map(String::from)];
            rows.extend(self.choices.iter().map(choice_row));
            writeln!(f)?;
            write_table(f, &rows, 3)?;
        }
        let (calls, wall, peak) = (self.calls, readable_time(self.wall), readable_bytes(self.peak_bytes));
        writeln!(f, "\n{calls} {} in {wall}, peak memory {peak}", if calls == 1 { "call" } else { "calls" })
    }
}

const TICK: Duration = Duration::from_nanos(1);

fn choice_row(
    &Choice { ref threshold, limit, value, least_value, reached, span, count }: &Choice,
) -> [String; 6] {
    let values = if least_value == value { value.to_string() } else { format!("{least_value} to {value}") };
    let outcome = if reached { "reached" } else { "not reached" };
    [span.to_string(), threshold.clone(), outcome.into(), values, limit.to_string(), count.to_string()]
}

/// The first `words` columns are aligned to the left, and the others to the right.
fn write_table<const N: usize>(f: &mut fmt::Formatter, rows: &[[String; N]], words: usize) -> fmt::Result {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if column < words { format!("{cell:<width$}  ") } else { format!("{cell:>width$}  ") }
        });
        writeln!(f, "{}", cells.collect::<String>().trim_end())
    })
}

/// A time to three digits, such as `1.25 ms`.
pub fn readable_time(time: Duration) -> String {
    in_units(time.as_nanos() as f64, &["ns", "µs", "ms", "s"])
}

/// A size to three digits, such as `16.8 MB`.
pub fn readable_bytes(bytes: u64) -> String {
    in_units(bytes as f64, &["B", "kB", "MB", "GB", "TB"])
}

/// Each unit is a thousand of the one before.
fn in_units(mut amount: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while amount >= 999.5 && unit + 1 < units.len() {
        (amount, unit) = (amount / 1000.0, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(amount < 99.95) + usize::from(amount < 9.995) };
    format!("{amount:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_three_digits() {
        let shown = [0, 999, 1000, 9_996, 99_949, 999_500].map(readable_bytes);
        assert_eq!(shown, ["0 B", "999 B", "1.00 kB", "10.0 kB", "99.9 kB", "1.00 MB"]);
        assert_eq!(readable_time(Duration::from_secs(4000)), "4000 s");
    }
}
