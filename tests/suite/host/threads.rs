//! Calls on many threads.

use std::thread;

use kenaz::prelude::*;

use crate::support::{Outcome, cpu, on_every_target, on_native_targets};

#[test]
fn a_float_sum_and_scan_have_the_same_bits_on_any_number_of_threads() {
    // Magnitudes and signs vary, so that any other grouping rounds differently.
    let xs: Vec<f32> = (0..1_000_003).map(|i| (i as f32).sin() * 10f32.powi(i % 7)).collect();
    on_native_targets(|target| {
        let bits = |threads| -> Result<Vec<u32>, kenaz::Error> {
            let f = |xs: Arr1<f32>| (xs.sum(), xs.scan(0.0, |a, b| a + b));
            let (total, partial) = compile_for(&target.clone().threads(threads), f)?.call(&xs)?;
            Ok(partial.iter().chain([&total]).map(|x| x.to_bits()).collect())
        };
        let alone = bits(1)?;
        assert!(alone == bits(2)? && alone == bits(7)?);
        Ok(())
    });
}

#[test]
fn clones_are_called_at_once_and_race_to_compile_the_in_place_variant() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, k: Val<i32>| xs.update(0, k))?;
        let update = |k| {
            let (f, mut state) = (f.clone(), vec![-1; 3]);
            thread::spawn(move || f.call_in_place(&mut state, k).and_then(|()| f.call(&state, state[0] * 2)))
        };
        for (k, caller) in (0..4).map(|k| (k, update(k))).collect::<Vec<_>>() {
            assert_eq!(caller.join().unwrap()?, [2 * k, -1, -1]);
        }
        Ok(())
    });
}

#[test]
fn callers_share_the_workers_and_one_failing_does_not_disturb_the_others() -> Outcome {
    let f = compile_for(&cpu().threads(3), |n: Val<i64>, bad: Val<i64>| {
        iota(n).map(|i| (i - bad) / (i - bad)).scan(0, |a, b| a + b)
    })?;
    thread::scope(|scope| {
        for bad in [-1, 300_000, -1, 0] {
            let f = &f;
            scope.spawn(move || {
                for _ in 0..3 {
                    let counted = f.call(500_000, bad).map(|sums| sums.iter().copied().eq(1..=500_000));
                    assert_eq!(counted.ok(), (bad < 0).then_some(true));
                }
            });
        }
    });
    Ok(())
}
