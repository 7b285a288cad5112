//! Norms, moments and softmax, against plain Rust in `f64`.

use kenaz::prelude::*;
use ndarray::Array2;

use super::{assert_close, noise};
use crate::support::on_each_backend;

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn summary<T: Float>(xs: Arr1<T>) -> [Val<T>; 7] {
    [xs.norm(), xs.norm_l1(), xs.norm_max(), xs.mean(), xs.variance(0), xs.std_dev(1), xs.log_sum_exp()]
}

/// The summary and the softmax of two or more finite numbers.
fn on_host(xs: &[f64]) -> ([f64; 7], Vec<f64>) {
    let sum = |term: &dyn Fn(f64) -> f64| xs.iter().map(|&x| term(x)).sum::<f64>();
    let most = |term: fn(f64) -> f64| xs.iter().map(|&x| term(x)).fold(-INFINITY, f64::max);
    let (n, top) = (xs.len() as f64, most(|x| x));
    let mean = sum(&|x| x) / n;
    let (squares, weight) = (sum(&|x| (x - mean).powi(2)), sum(&|x| (x - top).exp()));
    let [l2, l1, max] = [sum(&|x| x * x).sqrt(), sum(&f64::abs), most(f64::abs)];
    let softmax = xs.iter().map(|x| (x - top).exp() / weight).collect();
    ([l2, l1, max, mean, squares / n, (squares / (n - 1.0)).sqrt(), top + weight.ln()], softmax)
}

#[test]
fn rows_are_summarised_however_large_or_strange() {
    on_each_backend(|target| {
        let f = compile_for(target, |m: Arr2<f32>| m.map(|row| (summary(row), row.softmax())).unzip())?;
        let of_rows = |rows: usize, cells: &[f64]| {
            let narrow = cells.iter().map(|&x| x as f32).collect();
            f.call(Array2::from_shape_vec((rows, cells.len() / rows), narrow).unwrap())
        };
        // A mean far above the spread defeats a variance from the sum of squares, and a plain exponential.
        for (rows, len, offset) in [(40, 2, 0.0), (3, 300, 0.0), (2, 70, 1e6), (2, 70, -500.0)] {
            let cells =
                Vec::from_iter(noise(rows * len, 1).iter().map(|x| f64::from((4.0 * x + offset) as f32)));
            let (summaries, softmaxes) = of_rows(rows, &cells)?;
            for ((row, summary), softmax) in
                cells.chunks(len).zip(summaries.iter()).zip(softmaxes.chunks(len))
            {
                assert_close(summary, &on_host(row).0, 1e-5);
                assert_close(softmax, &on_host(row).1, 1e-6);
            }
        }

        for (row, summary, softmax) in [
            (&[][..], [0.0, 0.0, 0.0, NAN, NAN, NAN, -INFINITY], &[][..]),
            (&[-2.0], [2.0, 2.0, 2.0, -2.0, 0.0, NAN, -2.0], &[1.0]),
            (&[0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2f64.ln()], &[0.5, 0.5]),
            (&[1.0, NAN], [NAN; 7], &[NAN; 2]),
            (&[1.0, INFINITY], [INFINITY, INFINITY, INFINITY, INFINITY, NAN, NAN, INFINITY], &[NAN; 2]),
            (&[1.0, -INFINITY], [INFINITY, INFINITY, INFINITY, -INFINITY, NAN, NAN, 1.0], &[1.0, 0.0]),
            (&[-INFINITY; 2], [INFINITY, INFINITY, INFINITY, -INFINITY, NAN, NAN, -INFINITY], &[NAN; 2]),
            (&[3e37, -4e37], [5e37, 7e37, 4e37, -5e36, INFINITY, INFINITY, 3e37], &[1.0, 0.0]),
        ] {
            let got = of_rows(1, row)?;
            assert_close(&got.0[0], &summary, 1e-6);
            assert_close(&got.1, softmax, 1e-6);
        }
        for scale in [1e-19, 1e-22, 1e-37] {
            assert_close(
                &[f64::from(of_rows(1, &[3.0 * scale, 4.0 * scale])?.0[0][0]) / scale],
                &[5.0],
                1e-6,
            );
        }
        assert_eq!(f.call(Array2::zeros((0, 3)))?.1.shape(), [0, 3]);
        Ok(())
    });
}

#[test]
fn a_vector_of_doubles_is_summarised() {
    on_each_backend(|target| {
        let f = compile_for(target, |xs: Arr1<f64>| (summary(xs), xs.softmax()))?;
        let xs = noise(1000, 1);
        let (got, want) = (f.call(&xs)?, on_host(&xs));
        assert_close(&[&got.0[..], &got.1].concat(), &[&want.0[..], &want.1].concat(), 1e-13);
        for scale in [1e-300, 1e-160, 1e160, 1e307] {
            assert_close(&[f.call(&[3.0 * scale, -4.0 * scale])?.0[0] / scale], &[5.0], 1e-15);
        }
        Ok(())
    });
}
