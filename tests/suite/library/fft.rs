//! Fourier transforms, against `rustfft` in `f64`.

use kenaz::prelude::*;
use kenaz::{Complex, ComplexVal};
use ndarray::{Array2, Axis};
use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlanner};

use super::noise;
use crate::support::{Outcome, cpu, may_flush, on_each_backend, on_targets};

fn signal(len: usize) -> Vec<Complex64> {
    noise(len, 1).into_iter().zip(noise(len, 2)).map(|(re, im)| Complex64::new(re, im)).collect()
}

fn transformed(signal: &[Complex64], direction: FftDirection) -> Vec<Complex64> {
    let mut spectrum = signal.to_vec();
    FftPlanner::new().plan_fft(signal.len(), direction).process(&mut spectrum);
    let scale = if direction == FftDirection::Inverse { signal.len() as f64 } else { 1.0 };
    spectrum.iter().map(|z| z / scale).collect()
}

/// Asserts that the norm of the error is within so many epsilons of that of the result.
#[track_caller]
fn assert_accurate<T: Float + Into<f64>>(got: &[Complex<T>], want: &[Complex64], epsilons: f64) {
    assert_eq!(got.len(), want.len());
    let error =
        got.iter().zip(want).map(|(z, want)| (Complex64::new(z.re.into(), z.im.into()) - want).norm_sqr());
    let [error, whole] = [error.sum(), want.iter().map(Complex64::norm_sqr).sum()].map(f64::sqrt);
    let unit = T::EPSILON.into() * whole;
    assert!(error <= epsilons * unit, "{} elements are off by {} epsilons", want.len(), error / unit);
}

#[test]
fn any_length_is_transformed_both_ways() {
    on_each_backend(|target| {
        let f = compile_for(target, |zs: Arr<ComplexVal<f32>>| (zs.fft(), zs.ifft()))?;
        // Each radix, primes on both sides of the greatest, and runs that do and do not fill vectors.
        let mut lengths = vec![0, 1, 2, 3, 4, 5, 8, 12, 31, 32, 37, 49, 74, 256, 360];
        if f.tier().is_some() || may_flush(target) {
            lengths.extend((6..70).chain([1000, 1009, 1024, 2048, 29 * 31 * 31, 65_537, 1 << 17]));
        }
        for signal in lengths.into_iter().map(signal) {
            let narrow: Vec<_> = signal.iter().map(|z| Complex::new(z.re as f32, z.im as f32)).collect();
            let (forward, inverse) = f.call(&narrow)?;
            assert_accurate(&forward, &transformed(&signal, FftDirection::Forward), 4.0);
            assert_accurate(&inverse, &transformed(&signal, FftDirection::Inverse), 4.0);
        }
        let spoilt =
            f.call(&[Complex::new(1.0, 0.0), Complex::new(f32::NAN, 0.0), Complex::new(2.0, 0.0)])?;
        assert!(spoilt.0.iter().all(|z| z.re.is_nan() || z.im.is_nan()));
        Ok(())
    });
}

fn transformed_2d(mut matrix: Array2<Complex64>, direction: FftDirection) -> Vec<Complex64> {
    for axis in [0, 1] {
        for mut lane in matrix.lanes_mut(Axis(axis)) {
            let spectrum = transformed(&lane.to_vec(), direction);
            lane.assign(&ndarray::aview1(&spectrum));
        }
    }
    matrix.into_iter().collect()
}

fn matrices(shapes: &[(usize, usize)]) -> impl Iterator<Item = (Array2<Complex64>, Array2<Complex<f64>>)> {
    let matrices =
        shapes.iter().map(|&shape| Array2::from_shape_vec(shape, signal(shape.0 * shape.1)).unwrap());
    matrices.map(|matrix| (matrix.clone(), matrix.mapv(|z| Complex::new(z.re, z.im))))
}

/// This runs `fft` inside a map, and `fft_2d` too. The reference has errors of its own here.
#[test]
fn matrices_are_transformed_back_in_each_version() {
    on_each_backend(|target| {
        let f = compile_for(target, |m: Arr<Arr<ComplexVal<f64>>>| m.ifft_2d())?;
        let names = f.sizes().iter().map(|size| size.name.as_str());
        let for_long_rows: Vec<_> =
            names.filter(|name| name.ends_with("_row")).map(|name| (name, 0)).collect();
        for f in [&f, &f.with_sizes(&for_long_rows)?] {
            for (matrix, given) in matrices(&[(0, 0), (0, 3), (3, 0), (1, 1), (2, 37), (6, 8), (3, 128)]) {
                let got = f.call(&given)?;
                assert_eq!(got.shape(), matrix.shape());
                assert_accurate(&got, &transformed_2d(matrix, FftDirection::Inverse), 6.0);
            }
        }
        Ok(())
    });
}

#[test]
fn a_batch_of_matrices_is_transformed_forwards_without_the_optimiser() {
    on_targets(&["interp", "sim-unoptimised"], |target| {
        let f = compile_for(target, |m: Arr<Arr<ComplexVal<f64>>>| replicate(2, m).map(|m| m.fft_2d()))?;
        for (matrix, given) in matrices(&[(0, 3), (4, 6)]) {
            assert_accurate(&f.call(&given)?, &transformed_2d(matrix, FftDirection::Forward).repeat(2), 6.0);
        }
        Ok(())
    });
}

#[test]
fn a_batch_shares_its_plan_and_sweeps_whole_vectors() -> Outcome {
    let batch = kenaz::inspect(&cpu(), |rows: Arr<Arr<ComplexVal<f32>>>| rows.map(|row| row.fft()))?;
    let listing = batch.stage("segmented")?.to_string();
    let (_, by_rows) = listing.split_once("seg_map group").expect("a row has a core to itself");
    assert!(
        listing.contains("-1.5707964f32") && !by_rows.contains("-1.5707964f32"),
        "a row computes an angle"
    );
    let explanation = batch.explain().to_string();
    assert!(explanation.contains("each lane computes 4 elements"), "{explanation}");
    assert!(explanation.contains("once for each run of equal quotients"), "{explanation}");
    Ok(())
}
