//! The time of compiling.

use anyhow::Result;
use kenaz::Tier;
use kenaz::ir::{Op, Program};
use kenaz::passes::{Options, optimise};
use kenaz::prelude::*;
use kenaz_bench::programs::pointwise::black_scholes;
use kenaz_bench::programs::rows::softmax;

use crate::median_ms;

/// From a closure to loaded code, with the C compiler and without.
pub(crate) fn first_call() -> Result<()> {
    let cold = median_ms(5, || Ok(compile_for(&Target::cpu().no_cache(), black_scholes)?))?;
    let folder = tempfile::tempdir()?;
    let target = Target::cpu().cache_folder(folder.path().join("cache"));
    let cached = median_ms(21, || Ok(compile_for(&target, black_scholes)?))?;
    println!("  black_scholes: {cold:.0} ms cold, {cached:.1} ms from the cache");
    Ok(())
}

/// From a closure to loaded code, on the Cranelift tier.
pub(crate) fn cranelift() -> Result<()> {
    let compile = |target: &Target| Ok(compile_for(target, black_scholes)?);
    let target = Target::cpu().tier(Tier::Cranelift);
    let (first, later) = (median_ms(1, || compile(&target))?, median_ms(11, || compile(&target))?);
    let alone = median_ms(11, || compile(&target.clone().threads(1)))?;
    println!("  black_scholes: {first:.1} ms at first, then {later:.1} ms, and {alone:.1} ms on one thread");
    Ok(())
}

/// The passes on a long chain of maps.
pub(crate) fn map_chain() -> Result<()> {
    for len in [1_000, 10_000] {
        let chain = |xs: Arr1<f32>| (0..len).fold(xs, |xs, step| xs.map(|x| x * 0.5 + step as f32));
        let program = kenaz::trace(chain)?;
        let passes = || optimise(program.clone(), &Options::default());
        let ms = median_ms(3, || Ok(passes()))?;
        println!("  {len:>5} maps: {ms:6.1} ms in the passes, kernels: {}", kernels(&passes()));
    }
    Ok(())
}

/// The passes on a chain of nests, whose versions must add up and not multiply.
pub(crate) fn softmax_chain() -> Result<()> {
    for len in [1, 10, 100] {
        let program = kenaz::trace(|m: Arr2<f32>| (0..len).fold(m, |m, _| softmax(m)))?;
        let passes = || optimise(program.clone(), &Options::default());
        let (ms, mut statements) = (median_ms(3, || Ok(passes()))?, 0);
        passes().entry().body.for_each_stmt(&mut |_| statements += 1);
        println!("  {len:>3} softmaxes: {ms:6.1} ms in the passes, statements: {statements}");
    }
    Ok(())
}

/// An expression that doubles in size with each step if it is copied as a tree.
pub(crate) fn sharing() -> Result<()> {
    for steps in [64, 256, 1024, 4096] {
        let unrolled = |x: Val<u32>, table: Arr1<u32>| {
            let x = (0..steps).fold(x, |x, _| x * x + x + 1);
            (x, table.at(x % 10))
        };
        let passes = median_ms(3, || Ok(optimise(kenaz::trace(unrolled)?, &Options::default())))?;
        let all = median_ms(3, || Ok(compile_for(&Target::cpu().no_cache(), unrolled)?))?;
        println!("  {steps:>4} steps: {passes:6.1} ms in the passes, {all:6.0} ms with the C compiler");
    }
    Ok(())
}

fn kernels(program: &Program) -> usize {
    program.entry().body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Seg(_))).count()
}
