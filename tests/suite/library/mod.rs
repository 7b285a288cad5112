//! The standard library, against independent answers.

mod batches;
mod complex;
mod convolution;
mod fft;
mod linear;
mod random;
mod sort;
mod statistics;

use std::fs;

use kenaz::Error;

/// Numbers from -1 to 1 that an `f32` holds exactly.
fn noise(len: usize, seed: u64) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| f64::from(2.0 * random.f32() - 1.0)).collect()
}

/// Asserts that two lists agree to within `tolerance` of the greater of 1 and each wanted value. What is not
/// finite must be the same.
#[track_caller]
fn assert_close(got: &[impl Into<f64> + Copy], want: &[f64], tolerance: f64) {
    let got: Vec<f64> = got.iter().map(|&x| x.into()).collect();
    let agree = |(&got, &want): (&f64, &f64)| match want.is_finite() {
        true => (got - want).abs() <= tolerance * want.abs().max(1.0),
        false => got == want || (got.is_nan() && want.is_nan()),
    };
    assert!(got.len() == want.len() && got.iter().zip(want).all(agree), "got {got:?}, and not {want:?}");
}

/// Asserts that the error says `message`, and points at a test's call of `routine`.
#[track_caller]
fn fails_in<T>(result: Result<T, Error>, routine: &str, message: &str) {
    let Err(error) = result else { panic!("no error, where `{message}` was expected") };
    let place = error.location().expect("the error has a place");
    let source = fs::read_to_string(place.file).expect("the place is in a file");
    let line = source.lines().nth(place.line as usize - 1).expect("the file has the line");
    let is_the_call =
        place.file.starts_with("tests") && line[place.column as usize - 1..].starts_with(routine);
    assert!(is_the_call && error.to_string().ends_with(message), "{error}");
}
