//! The inputs of each workload, and the bytes that it must move.

use std::ops::Range;

use anyhow::Result;
use kenaz::prelude::*;
use kenaz_bench::programs::{pointwise, streams};

use crate::{Bench, Timing};

type Workload = fn(&Bench) -> Result<Timing>;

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
    let (mut x, mut y) = (DeviceArray::empty(&b.target)?, DeviceArray::empty(&b.target)?);
    compile_for(&b.target, |n: Val<i64>| generate_2d(n, n, |i, j| unit(i * n + j, 0)))?
        .call_into(side, &mut x)?;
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

impl Bench {
    /// Random numbers, which are unrelated to those of another `stream`.
    pub(crate) fn uniform(&self, len: i64, stream: u32, range: Range<f32>) -> Result<DeviceArray<Arr1<f32>>> {
        self.tabulate(len, |i| range.start + unit(i, stream) * (range.end - range.start))
    }

    fn integers(&self, len: i64, range: Range<i32>) -> Result<DeviceArray<Arr1<i32>>> {
        self.tabulate(len, |i| range.start + (hash(i, 0) % range.len() as u32).cast::<i32>())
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
