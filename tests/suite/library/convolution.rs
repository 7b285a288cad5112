//! Convolutions, against the sums that define them.

use kenaz::ConvolveMode::{self, Full, Same, Valid};
use kenaz::prelude::*;
use ndarray::{Array2, s};

use super::noise;
use crate::support::on_each_backend;

const MODES: [ConvolveMode; 3] = [Full, Same, Valid];

fn matrix(shape: (usize, usize), seed: u64) -> Array2<i32> {
    Array2::from_shape_vec(shape, noise(shape.0 * shape.1, seed)).unwrap().mapv(|x| (x * 100.0) as i32)
}

fn convolved(m: &Array2<i32>, kernel: &Array2<i32>, mode: ConvolveMode) -> Array2<i32> {
    let mut full = Array2::zeros((m.nrows() + kernel.nrows(), m.ncols() + kernel.ncols()));
    for ((i, j), a) in m.indexed_iter() {
        kernel.indexed_iter().for_each(|((y, x), b)| full[[i + y, j + x]] += a * b);
    }
    let part = |n: usize, m: usize| match mode {
        Same => m.saturating_sub(1) / 2..m.saturating_sub(1) / 2 + n,
        Full if n > 0 && m > 0 => 0..n + m - 1,
        Valid if (1..=n).contains(&m) => m - 1..n,
        _ => 0..0,
    };
    full.slice(s![part(m.nrows(), kernel.nrows()), part(m.ncols(), kernel.ncols())]).to_owned()
}

#[test]
fn each_mode_gives_its_part_for_kernels_of_any_size() {
    on_each_backend(|target| {
        let f = compile_for(target, |m: Arr2<i32>, kernel: Arr2<i32>, weights: Arr1<i32>| {
            let rows = m.map(|row| row.convolve(weights, Same));
            let vectors = [Full, Valid].map(|mode| m.flatten().convolve(weights, mode));
            (MODES.map(|mode| m.convolve_2d(kernel, mode)), rows, vectors)
        })?;
        for shape in [(0, 0), (2, 0), (1, 1), (3, 2), (4, 37)] {
            for kernel_shape in [(0, 0), (1, 1), (2, 3), (5, 4)] {
                let (m, kernel, weights) =
                    (matrix(shape, 1), matrix(kernel_shape, 2), matrix((1, kernel_shape.1), 3));
                let (matrices, rows, vectors) = f.call(&m, &kernel, weights.row(0))?;
                for (got, mode) in matrices.iter().zip(MODES) {
                    assert_eq!(*got, convolved(&m, &kernel, mode), "{shape:?} by {kernel_shape:?}, {mode:?}");
                }
                assert_eq!(rows, convolved(&m, &weights, Same));
                let flat = m.to_shape((1, m.len())).unwrap().to_owned();
                for (got, mode) in vectors.iter().zip([Full, Valid]) {
                    assert_eq!(got.to_vec(), convolved(&flat, &weights, mode).row(0).to_vec(), "{mode:?}");
                }
            }
        }
        Ok(())
    });
}
