//! Workloads that fold or scan along one axis of a matrix.

use kenaz::prelude::*;

/// The softmax of each row. It uses `exp_fast`.
pub fn softmax(x: Arr2<f32>) -> Arr2<f32> {
    x.map(|row| {
        let top = row.maximum();
        let weights = row.map(|x| (x - top).exp_fast());
        weights / weights.sum()
    })
}

/// The sum of each row.
pub fn row_sums(x: Arr2<f32>) -> Arr1<f32> {
    x.map(|row| row.sum())
}

/// The sum of each column.
pub fn column_sums(x: Arr2<f32>) -> Arr1<f32> {
    x.t().map(|column| column.sum())
}

/// The prefix sums of each row.
pub fn row_scans(x: Arr2<f32>) -> Arr2<f32> {
    x.map(|row| row.scan(0.0, |a, b| a + b))
}
