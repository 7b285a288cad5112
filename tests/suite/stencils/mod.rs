//! Stencils, against SciPy and against plain Rust.

mod boundaries;
mod structure;
mod windows;

use kenaz::prelude::*;
use ndarray::{Array, IntoDimension};

/// Clamp, mirror and wrap.
fn edges<E>() -> [Boundary<E>; 3] {
    [Boundary::Clamp, Boundary::Mirror, Boundary::Wrap]
}

/// The same rules, as the index that stands for `index` along an axis of `len` elements.
const EDGES_ON_HOST: [fn(i128, usize) -> usize; 3] = [clamp, mirror, wrap];

fn clamp(index: i128, len: usize) -> usize {
    index.clamp(0, len as i128 - 1) as usize
}

fn mirror(index: i128, len: usize) -> usize {
    let period = (2 * len - 2).max(1);
    let phase = wrap(index, period);
    phase.min(period - phase)
}

fn wrap(index: i128, len: usize) -> usize {
    index.rem_euclid(len as i128) as usize
}

/// Numbers below 100, in no order.
fn noise<D: IntoDimension>(shape: D) -> Array<i32, D::Dim> {
    let mut random = fastrand::Rng::with_seed(1);
    Array::from_shape_simple_fn(shape.into_dimension(), || random.i32(0..100))
}
