//! Workloads that move or combine the elements of long arrays.

use kenaz::prelude::*;

/// A stored transpose.
pub fn transpose(x: Arr2<f32>) -> Arr2<f32> {
    x.t()
}

/// Prefix sums.
pub fn scan(x: Arr1<i32>) -> Arr1<i32> {
    x.scan(0, |a, b| a + b)
}

/// The elements above one half.
pub fn filter(x: Arr1<f32>) -> Arr1<f32> {
    x.filter(|x| x.gt(0.5))
}

/// The greatest sum of a contiguous segment.
pub fn mss(x: Arr1<i32>) -> Val<i32> {
    let (best, ..) = x.map(|x| (x.max(0), x.max(0), x.max(0), x)).reduce(
        (0, 0, 0, 0),
        |(best_l, prefix_l, suffix_l, sum_l), (best_r, prefix_r, suffix_r, sum_r)| {
            let best = best_l.max(best_r).max(suffix_l + prefix_r);
            (best, prefix_l.max(sum_l + prefix_r), suffix_r.max(suffix_l + sum_r), sum_l + sum_r)
        },
    );
    best
}

/// How many keys equal each index.
pub fn histogram(keys: Arr1<i32>, bins: Val<i32>) -> Arr1<u32> {
    replicate(bins, 0u32).scatter_reduce(keys, keys.map(|_| 1), 0, |a, b| a + b)
}

/// A matrix in compressed sparse rows times a vector.
pub fn spmv(row_start: Arr1<i32>, columns: Arr1<i32>, values: Arr1<f32>, x: Arr1<f32>) -> Arr1<f32> {
    let products = columns.zip(values).map(|(column, value)| value * x.at(column));
    products.reduce_segments(row_start, 0.0, |a, b| a + b)
}
