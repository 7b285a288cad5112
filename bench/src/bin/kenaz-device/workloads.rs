//! The inputs of each workload, and the bytes that it must move.

use std::ops::Range;

use anyhow::Result;
use kenaz::prelude::*;
use kenaz_bench::programs::{dense, pointwise, rows, stencils, streams};

use crate::{Bench, Timing};

type Workload = fn(&Bench) -> Result<Timing>;

/// The steps of a simulation.
const STEPS: i32 = 10;

pub(crate) const ALL: &[(&str, Workload)] = &[
    ("dot_chain", dot_chain),
    ("black_scholes", black_scholes),
    ("mandelbrot", mandelbrot),
    ("transpose", transpose),
    ("scan", scan),
    ("filter", filter),
    ("mss", mss),
    ("histogram", histogram),
    ("spmv", spmv),
    ("softmax_wide", |b| softmax(b, b.len.isqrt())),
    ("softmax_narrow", |b| softmax(b, 10)),
    ("softmax_tall", |b| softmax(b, b.len / 3)),
    ("matmul", matmul),
    ("nbody", nbody),
    ("kmeans", kmeans),
    ("blur", blur),
    ("harris", harris),
    ("hotspot", hotspot),
    ("life", life),
];

fn dot_chain(b: &Bench) -> Result<Timing> {
    let f = compile_for(&b.target, pointwise::dot_chain)?;
    let (x, y) = (b.uniform(b.len, 0, 0.0..1.0)?, b.uniform(b.len, 1, 0.0..1.0)?);
    Ok((8 * b.len, b.time(|| f.call(1.5, &x, &y))?))
}

fn black_scholes(b: &Bench) -> Result<Timing> {
    let f = compile_for(&b.target, pointwise::black_scholes)?;
    let (spot, strike) = (b.uniform(b.len, 0, 5.0..30.0)?, b.uniform(b.len, 1, 1.0..100.0)?);
    let years = b.uniform(b.len, 2, 0.25..10.0)?;
    let (mut call, mut put) = (DeviceArray::empty(&b.target)?, DeviceArray::empty(&b.target)?);
    Ok((20 * b.len, b.time(|| f.call_into(&spot, &strike, &years, 0.02, 0.3, (&mut call, &mut put)))?))
}

fn mandelbrot(b: &Bench) -> Result<Timing> {
    let (f, side) = (compile_for(&b.target, pointwise::mandelbrot)?, b.len.isqrt());
    let axis =
        |from: f32, width: f32| b.tabulate(side, move |i| from + i.cast::<f32>() * (width / side as f32));
    let (re, im, mut counts) = (axis(-2.0, 3.0)?, axis(-1.5, 3.0)?, DeviceArray::empty(&b.target)?);
    Ok((4 * side * side, b.time(|| f.call_into(&re, &im, 256, &mut counts))?))
}

fn transpose(b: &Bench) -> Result<Timing> {
    let (f, side) = (compile_for(&b.target, streams::transpose)?, b.len.isqrt());
    let (x, mut y) = (b.matrix([side, side], 0)?, DeviceArray::empty(&b.target)?);
    Ok((8 * side * side, b.time(|| f.call_into(&x, &mut y))?))
}

fn scan(b: &Bench) -> Result<Timing> {
    let f = compile_for(&b.target, streams::scan)?;
    let (x, mut sums) = (b.integers(b.len, -50..50)?, DeviceArray::empty(&b.target)?);
    Ok((8 * b.len, b.time(|| f.call_into(&x, &mut sums))?))
}

fn filter(b: &Bench) -> Result<Timing> {
    let f = compile_for(&b.target, streams::filter)?;
    let (x, mut kept) = (b.uniform(b.len, 0, 0.0..1.0)?, DeviceArray::empty(&b.target)?);
    let seconds = b.time(|| f.call_into(&x, &mut kept))?;
    Ok((4 * (b.len + kept.shape()[0] as i64), seconds))
}

fn mss(b: &Bench) -> Result<Timing> {
    let (f, x) = (compile_for(&b.target, streams::mss)?, b.integers(b.len, -50..50)?);
    Ok((4 * b.len, b.time(|| f.call(&x))?))
}

fn histogram(b: &Bench) -> Result<Timing> {
    const BINS: i32 = 1024;
    let f = compile_for(&b.target, streams::histogram)?;
    let (keys, mut counts) = (b.integers(b.len, 0..BINS)?, DeviceArray::empty(&b.target)?);
    Ok((4 * (b.len + i64::from(BINS)), b.time(|| f.call_into(&keys, BINS, &mut counts))?))
}

/// A square matrix whose rows have 16 entries on average.
fn spmv(b: &Bench) -> Result<Timing> {
    let (f, rows) = (compile_for(&b.target, streams::spmv)?, b.len / 16);
    let jitter = |i: Val<i64>| select(i.eq(0) | i.eq(rows), 0, (hash(i, 3) % 16).cast::<i32>());
    let row_start = b.tabulate(rows + 1, |i| 16 * i.cast::<i32>() + jitter(i))?;
    let (columns, values) = (b.integers(16 * rows, 0..rows as i32)?, b.uniform(16 * rows, 1, -1.0..1.0)?);
    let (x, mut y) = (b.uniform(rows, 2, -1.0..1.0)?, DeviceArray::empty(&b.target)?);
    Ok(((8 * 16 + 12) * rows, b.time(|| f.call_into(&row_start, &columns, &values, &x, &mut y))?))
}

fn softmax(b: &Bench, width: i64) -> Result<Timing> {
    let (f, rows) = (compile_for(&b.target, rows::softmax)?, b.len / width);
    let (x, mut y) = (b.matrix([rows, width], 0)?, DeviceArray::empty(&b.target)?);
    Ok((8 * rows * width, b.time(|| f.call_into(&x, &mut y))?))
}

/// Its matrices are smaller than the others' arrays, since its work grows faster than they do.
fn matmul(b: &Bench) -> Result<Timing> {
    let (f, side) = (compile_for(&b.target, dense::matmul)?, b.len.isqrt() / 4);
    let (x, y, mut z) =
        (b.matrix([side, side], 0)?, b.matrix([side, side], 1)?, DeviceArray::empty(&b.target)?);
    Ok((12 * side * side, b.time(|| f.call_into(&x, &y, &mut z))?))
}

fn nbody(b: &Bench) -> Result<Timing> {
    let (f, bodies) = (compile_for(&b.target, dense::nbody)?, 4 * b.len.isqrt());
    let (part, empty) = (|stream| b.uniform(bodies, stream, 0.0..1.0), || DeviceArray::empty(&b.target));
    let (x, y, z, mass) = (part(0)?, part(1)?, part(2)?, part(3)?);
    let (mut ax, mut ay, mut az) = (empty()?, empty()?, empty()?);
    Ok((28 * bodies, b.time(|| f.call_into(&x, &y, &z, &mass, 0.01, (&mut ax, &mut ay, &mut az)))?))
}

fn kmeans(b: &Bench) -> Result<Timing> {
    const DIMENSIONS: i64 = 16;
    let (f, count) = (compile_for(&b.target, dense::kmeans)?, b.len / DIMENSIONS);
    let (points, centroids) = (b.matrix([count, DIMENSIONS], 0)?, b.matrix([32, DIMENSIONS], 1)?);
    let (mut labels, mut moved) = (DeviceArray::empty(&b.target)?, DeviceArray::empty(&b.target)?);
    Ok((
        4 * count * (DIMENSIONS + 1),
        b.time(|| f.call_into(&points, &centroids, (&mut labels, &mut moved)))?,
    ))
}

fn blur(b: &Bench) -> Result<Timing> {
    let (f, side) = (compile_for(&b.target, stencils::blur)?, b.len.isqrt());
    let (image, mut blurred) = (b.matrix([side, side], 0)?, DeviceArray::empty(&b.target)?);
    Ok((8 * side * side, b.time(|| f.call_into(&image, &mut blurred))?))
}

fn harris(b: &Bench) -> Result<Timing> {
    let (f, side) = (compile_for(&b.target, stencils::harris)?, b.len.isqrt());
    let (image, mut response) = (b.matrix([side, side], 0)?, DeviceArray::empty(&b.target)?);
    Ok((8 * side * side, b.time(|| f.call_into(&image, 0.04, &mut response))?))
}

/// The bytes of a simulation count each step.
fn hotspot(b: &Bench) -> Result<Timing> {
    let (f, side) = (compile_for(&b.target, stencils::hotspot)?, b.len.isqrt());
    let (temp, power, mut last) =
        (b.matrix([side, side], 0)?, b.matrix([side, side], 1)?, DeviceArray::empty(&b.target)?);
    let seconds = b.time(|| f.call_into(&temp, &power, 0.1, 0.1, 0.01, 0.5, STEPS, &mut last))?;
    Ok((12 * side * side * i64::from(STEPS), seconds))
}

fn life(b: &Bench) -> Result<Timing> {
    let (f, side) = (compile_for(&b.target, stencils::life)?, b.len.isqrt());
    let (cells, mut last) =
        (b.grid([side, side], |i| (hash(i, 0) & 1).cast::<u8>())?, DeviceArray::empty(&b.target)?);
    Ok((2 * side * side * i64::from(STEPS), b.time(|| f.call_into(&cells, STEPS, &mut last))?))
}

impl Bench {
    /// Random numbers, which are unrelated to those of another `stream`.
    pub(crate) fn uniform(&self, len: i64, stream: u32, range: Range<f32>) -> Result<DeviceArray<Arr1<f32>>> {
        self.tabulate(len, |i| range.start + unit(i, stream) * (range.end - range.start))
    }

    fn integers(&self, len: i64, range: Range<i32>) -> Result<DeviceArray<Arr1<i32>>> {
        self.tabulate(len, |i| range.start + (hash(i, 0) % range.len() as u32).cast::<i32>())
    }

    fn matrix(&self, shape: [i64; 2], stream: u32) -> Result<DeviceArray<Arr2<f32>>> {
        self.grid(shape, |i| unit(i, stream))
    }

    /// A matrix with an element for each flat position.
    fn grid<T: Prim>(
        &self,
        [rows, width]: [i64; 2],
        element: impl Fn(Val<i64>) -> Val<T>,
    ) -> Result<DeviceArray<Arr2<T>>> {
        let mut array = DeviceArray::empty(&self.target)?;
        compile_for(&self.target, |n: Val<i64>, m: Val<i64>| generate_2d(n, m, |i, j| element(i * m + j)))?
            .call_into(rows, width, &mut array)?;
        Ok(array)
    }

    fn tabulate<T: Prim>(
        &self,
        len: i64,
        element: impl Fn(Val<i64>) -> Val<T>,
    ) -> Result<DeviceArray<Arr1<T>>> {
        let mut array = DeviceArray::empty(&self.target)?;
        compile_for(&self.target, |len: Val<i64>| generate(len, element))?.call_into(len, &mut array)?;
        Ok(array)
    }
}

/// From 0 up to 1.
fn unit(i: Val<i64>, stream: u32) -> Val<f32> {
    (hash(i, stream) >> 8).cast::<f32>() / 16_777_216.0
}

/// The finaliser of MurmurHash3.
fn hash(i: Val<i64>, stream: u32) -> Val<u32> {
    let x = i.cast::<u32>() + stream.wrapping_mul(0x9e37_79b9);
    let x = (x ^ (x >> 16)) * 0x85eb_ca6b_u32;
    let x = (x ^ (x >> 13)) * 0xc2b2_ae35_u32;
    x ^ (x >> 16)
}
