//! Calls on many threads.

use std::sync::{Arc, Barrier, OnceLock};
use std::thread;

use kenaz::prelude::*;
use rayon::prelude::*;

use crate::support::{Outcome, cpu, on_each_backend, on_every_target, on_native_targets};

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

/// Its chunks take turns, which is where a launch could deadlock.
fn running_total(n: Val<i64>) -> Val<i64> {
    iota(n).map(|i| i / (n - 13)).scan(0, |a, b| a + b).rev().at(0)
}

/// A size that wakes helpers on the CPU, and that the other targets get through soon.
fn large<S>(f: &Compiled<S>) -> i64 {
    if f.origin().is_some() { 300_000 } else { 100 }
}

#[test]
fn one_function_is_called_from_many_threads_and_from_rayon_pools() {
    on_each_backend(|target| {
        let f = compile_for(&target.clone().threads(3), running_total)?;
        // A quarter of the calls divide by zero.
        let check = |k: i64| {
            assert_eq!(f.call(if k % 4 == 0 { 13 } else { large(&f) + k }).ok(), (k % 4 != 0).then_some(13))
        };
        thread::scope(|scope| (0..8).for_each(|k| _ = scope.spawn(move || check(k))));
        for threads in [1, 4] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| (0..8).into_par_iter().for_each(check));
        }
        Ok(())
    });
}

#[test]
fn a_foreign_function_calls_a_function_of_any_target_also_through_rayon() {
    on_each_backend(|target| {
        let inner = compile_for(&target.clone().threads(3), running_total)?;
        let outer = compile_for(&cpu().threads(3), |n: Val<i64>| {
            let twice = move |k: i64| {
                (0..2).into_par_iter().map(|_| inner.call(large(&inner) + k).unwrap()).sum::<i64>()
            };
            let twice = foreign("twice", |_: Val<i64>| val(26i64), twice);
            iota(n).map(|i| cond((i % 5000).eq(0), || twice.call(i / 5000), || 0)).scan(0, |a, b| a + b)
        })?;
        assert_eq!(outer.call(20_000)?.last(), Some(&(4 * 26)));
        let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        assert_eq!(alone.install(|| outer.call(20_000))?.last(), Some(&(4 * 26)));
        Ok(())
    });
}

#[test]
fn a_foreign_function_calls_the_function_that_called_it() {
    on_native_targets(|target| {
        let itself = Arc::new(OnceLock::<Compiled<fn(Val<i64>) -> Val<i64>>>::new());
        let weak = Arc::downgrade(&itself);
        let again = move |depth: i64| weak.upgrade().unwrap().get().unwrap().call(depth).unwrap();
        let leaves = compile_for(&target.clone().threads(3), |depth: Val<i64>| {
            let again = foreign("again", |depth: Val<i64>| depth, again);
            let branch = |i: Val<i64>| cond((i % 10_000).eq(0) & depth.gt(0), || again.call(depth - 1), || 0);
            iota(30_000).map(branch).scan(0, |a, b| a + b).rev().at(0).max(1)
        })?;
        assert_eq!(itself.get_or_init(|| leaves).call(3)?, 27);
        Ok(())
    });
}

#[test]
fn many_threads_compile_at_once_the_same_program_and_different_ones() {
    on_each_backend(|target| {
        let (cache, barrier) = (tempfile::tempdir().unwrap(), Barrier::new(6));
        let target = target.clone().cache_folder(cache.path());
        let compile_and_call = |k: i32| {
            let f = compile_for(&target, |xs: Arr1<i32>| {
                let scaled = xs * (k / 2);
                // Every trace is open at this point.
                barrier.wait();
                scaled + 1
            });
            assert_eq!(f.unwrap().call(&[1, 2]).unwrap(), [k / 2 + 1, k / 2 * 2 + 1]);
        };
        thread::scope(|scope| (0..6).for_each(|k| _ = scope.spawn(move || compile_and_call(k))));
        Ok(())
    });
}
