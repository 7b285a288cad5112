//! Each operation and each bad input of the language, against plain Rust.

mod arrays;
mod control;
mod costs;
mod floats;
mod folds;
mod integers;
mod scatters;
mod segments;
mod tracing;
mod views;

use std::panic::Location;

use kenaz::Error;
use kenaz::prelude::*;
use ndarray::{Array2, Array3};

use crate::support::{Outcome, on_every_target, on_fast_targets};

/// Empty, tiny, and on both sides of a vector's and an unrolled loop's length.
const LENGTHS: [usize; 7] = [0, 1, 2, 7, 33, 64, 131];
const SHAPES: [(usize, usize); 7] = [(0, 0), (0, 3), (3, 0), (1, 1), (2, 5), (17, 3), (5, 37)];

/// Runs `test` with a length that the interpreter is quick on, and with one that threads and groups share.
fn at_two_scales(test: impl Fn(&Target, usize) -> Outcome) {
    on_every_target(|target| test(target, 301));
    on_fast_targets(|target| test(target, 100_003));
}

/// Numbers from -50 to 50 in no order, with repeats.
fn numbers(len: usize) -> Vec<i32> {
    (0..len).map(|i| ((i * i * 7 + i * 31 + 11) % 101) as i32 - 50).collect()
}

fn matrix((rows, cols): (usize, usize)) -> Array2<i32> {
    Array2::from_shape_vec((rows, cols), numbers(rows * cols)).unwrap()
}

fn cube(shape: (usize, usize, usize)) -> Array3<i32> {
    Array3::from_shape_vec(shape, numbers(shape.0 * shape.1 * shape.2)).unwrap()
}

/// `x -> a * x + b`, with `a` in the high half and `b` in the low. Composition is associative and does
/// not commute.
pub(crate) const IDENTITY: i32 = 1 << 16;

pub(crate) fn compose(f: Val<i32>, g: Val<i32>) -> Val<i32> {
    (((f >> 16) * (g >> 16)) << 16) | (((g >> 16) * f + g) & 0xffff)
}

fn compose_on_host(f: i32, g: i32) -> i32 {
    (((f >> 16) * (g >> 16)) << 16) | ((g >> 16).wrapping_mul(f).wrapping_add(g) & 0xffff)
}

/// Odd factors, so that no composition forgets its start.
fn affine_maps(len: usize) -> Vec<i32> {
    numbers(len).iter().zip(1..).map(|(a, b)| ((2 * a + 1) << 16) | (b & 0xffff)).collect()
}

pub(crate) fn composed(maps: &[i32]) -> i32 {
    maps.iter().copied().fold(IDENTITY, compose_on_host)
}

/// The inclusive and the exclusive scan from the left, then those from the right.
pub(crate) fn scans_on_host(maps: &[i32]) -> [Vec<i32>; 4] {
    let each = |fold: &dyn Fn(usize) -> i32| (0..maps.len()).map(fold).collect();
    [
        each(&|i| composed(&maps[..=i])),
        each(&|i| composed(&maps[..i])),
        each(&|i| composed(&maps[i..])),
        each(&|i| composed(&maps[i + 1..])),
    ]
}

/// Asserts that the error says `message`, and points into the caller's file.
#[track_caller]
pub(crate) fn fails<T>(result: Result<T, Error>, message: &str) {
    let Err(error) = result else { panic!("no error, where `{message}` was expected") };
    let error = error.to_string();
    assert!(error.contains(message) && error.contains(Location::caller().file()), "{error}");
}
