//! The time and memory of calls.

use std::hint::black_box;

use anyhow::{Context, Result};
use kenaz::prelude::*;

use crate::median_ms;

/// The fixed cost of a call.
pub(crate) fn small_call() -> Result<()> {
    const CALLS: usize = 1_000_000;
    let axpy = compile_for(&Target::cpu(), |a: Val<f32>, x: Arr1<f32>, y: Arr1<f32>| a * x + y)?;
    let (x, y, mut out) = ([1.0; 16], [2.0; 16], Vec::new());
    let mut calls =
        || (0..CALLS).try_for_each(|_| axpy.call_into(3.0, black_box(&x), &y, black_box(&mut out)));
    let ms = median_ms(9, || Ok(calls()?))?;
    let mut outcome = Ok(());
    let allocations = allocation_counter::measure(|| outcome = calls()).count_total;
    outcome?;
    println!(
        "  call_into on 16 elements: {:.0} ns, {allocations} allocations in {CALLS} calls",
        ms * 1e6 / CALLS as f64
    );
    Ok(())
}

/// Whether blocks are given up after their last use.
pub(crate) fn scan_chain() -> Result<()> {
    let chain =
        compile_for(&Target::cpu(), |xs: Arr1<i32>| (0..20).fold(xs, |xs, _| xs.scan(0, |a, b| a + b)))?;
    for len in [10_000_000, 30_000_000, 100_000_000] {
        let xs = vec![1; len];
        let ms = median_ms(5, || Ok(chain.call(&xs)?))?;
        let peak = kenaz::last_call_memory().context("the call was native")?.peak_bytes;
        println!(
            "  20 scans of {len:>9}: {ms:6.1} ms, {:.2} ns an element, peak {:.3} arrays beside the input",
            ms * 1e6 / len as f64,
            peak as f64 / size_of_val(xs.as_slice()) as f64
        );
    }
    Ok(())
}
