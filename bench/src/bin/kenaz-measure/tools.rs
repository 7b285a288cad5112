//! How well profiles account for time, and how well the tuner repairs bad thresholds.

use std::time::Duration;

use anyhow::Result;
use kenaz::ir::{ArrayValue, Prim, Value};
use kenaz::passes::fusion::Version;
use kenaz::prelude::*;
use kenaz::{CompiledProgram, SizeClass, Tuner};
use kenaz_bench::programs::rows::softmax;

/// Narrow, square and tall.
const SHAPES: [[usize; 2]; 3] = [[1 << 18, 10], [1024, 2048], [3, 1 << 20]];

/// The share of a long call that its kernels account for.
pub(crate) fn profile() -> Result<()> {
    let steps = |xs: Arr1<f32>| for_loop(20, xs, |_, xs| (xs / xs.maximum()).map(|x| x.exp()));
    let program = compile(steps)?;
    let call = program.program().prepare(&[matrix(&[1 << 22])])?;
    call.time()?;
    let (wall, profile) = kenaz::profile(|| call.time());
    println!("{profile}");
    println!("  kernels are {:.1}% of the call", 100.0 * profile.kernel_time().div_duration_f64(wall?));
    Ok(())
}

/// Softmax, tuned from two wrong settings, against each version forced.
pub(crate) fn tuning() -> Result<()> {
    let (target, samples) = (Target::from_env()?, SHAPES.map(|shape| vec![matrix(&shape)]));
    let mut programs = Vec::new();
    for version in [Version::Thread, Version::Group, Version::Flat] {
        let forced = target.clone().passes(|options| options.fusion.version = Some(version));
        programs.push((version.name().to_owned(), compile_for(&forced, softmax)?.program().clone()));
    }
    let forced = programs.len();

    let usual = compile_for(&target, softmax)?.program().clone();
    for (name, value) in [("all 0", 0), ("all max", i64::MAX)] {
        let thresholds =
            usual.sizes().iter().filter(|size| size.class == SizeClass::Threshold && !size.is_read);
        let wrong = usual.with_sizes(&thresholds.map(|size| (&*size.name, value)).collect::<Vec<_>>())?;
        let tuned = Tuner::new(Duration::from_secs(20)).tune(&wrong, &samples)?;
        println!("  from {name}, after {} trials: {:?}", tuned.trials, Vec::from_iter(tuned.tuning.sizes()));
        programs.push((format!("tuned from {name}"), wrong.with_tuning(&tuned.tuning)?));
        programs.push((name.to_owned(), wrong));
    }

    for (shape, sample) in SHAPES.iter().zip(&samples) {
        let times = least_ms(programs.iter().map(|(_, program)| program), sample)?;
        let best = times[..forced].iter().copied().fold(f64::INFINITY, f64::min);
        println!("  {shape:?}");
        for ((name, _), time) in programs.iter().zip(times) {
            println!("    {name:20} {time:8.2} ms {:6.2} of the best forced version", time / best);
        }
    }
    Ok(())
}

/// The programs take turns, so that a slow moment falls on all alike.
fn least_ms<'p>(programs: impl Iterator<Item = &'p CompiledProgram>, args: &[Value]) -> Result<Vec<f64>> {
    let calls = programs.map(|program| program.prepare(args)).collect::<Result<Vec<_>, _>>()?;
    let mut least = vec![f64::INFINITY; calls.len()];
    for _ in 0..15 {
        for (call, least) in calls.iter().zip(&mut least) {
            *least = least.min(call.time()?.min(call.time()?).as_secs_f64() * 1e3);
        }
    }
    Ok(least)
}

fn matrix(shape: &[usize]) -> Value {
    let elements = (0..shape.iter().product()).flat_map(|k: usize| ((k % 97) as f32 / 16.0).to_le_bytes());
    Value::Array(ArrayValue::from_bytes(Prim::F32, shape.into(), elements.collect()))
}
