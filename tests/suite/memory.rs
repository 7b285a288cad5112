//! What native code allocates.

use kenaz::prelude::*;
use kenaz::{MemoryStats, last_call_memory};

use crate::support::{Outcome, cpu, on_native_targets};

fn stats() -> MemoryStats {
    last_call_memory().expect("the call was native")
}

#[test]
fn a_loop_of_updates_copies_its_array_once() {
    on_native_targets(|target| {
        let prefix_sums = compile_for(target, |xs: Arr1<i64>| {
            for_loop(xs.len() - 1, xs, |i, xs| xs.update(i + 1, xs.at(i) + xs.at(i + 1)))
        })?;
        assert_eq!(prefix_sums.call(vec![1; 1000])?, (1..=1000).collect::<Vec<_>>());
        assert_eq!(stats().allocations, 1);
        Ok(())
    });
}

#[test]
fn a_loop_over_fixed_sizes_allocates_nothing_after_its_second_iteration() -> Outcome {
    let smooth = compile_for(&cpu(), |steps: Val<i64>, xs: Arr1<i64>| {
        for_loop(steps, (xs, xs), |_, (xs, ys)| {
            let sums = ys.scan(0, |a, b| a + b);
            let counts = xs.scatter_reduce(ys & 3, sums, 0, |a, b| a + b);
            (sums.rev() + sums.sum(), counts.reduce_segments(iota(xs.len() + 1), 0, |a, b| a + b) - sums)
        })
    })?;
    let mut allocations = Vec::new();
    for steps in [2, 3, 500] {
        smooth.call(steps, &[1, 2, 3])?;
        allocations.push(stats().allocations);
    }
    assert_eq!(allocations, [allocations[0]; 3]);
    Ok(())
}

#[test]
fn a_loop_that_only_reads_its_state_copies_nothing() -> Outcome {
    let swaps = compile_for(&cpu(), |steps: Val<i64>, xs: Arr1<i64>, ys: Arr1<i64>| {
        for_loop(steps, (xs, ys), |_, (xs, ys)| (ys, xs)).0.at(0)
    })?;
    assert_eq!((swaps.call(3, &[1], &[2, 3])?, stats().allocations), (2, 0));
    Ok(())
}

#[test]
fn rows_are_built_in_place_and_temporaries_are_kept_between_them() -> Outcome {
    let reversed_sums = compile_for(&cpu(), |rows: Val<i64>| {
        generate(rows, |row| iota(4).map(|i| i * row).scan(0, |a, b| a + b).rev().update(0, -1))
    })?;
    assert_eq!(reversed_sums.call(2)?, ndarray::array![[-1, 0, 0, 0], [-1, 3, 1, 0]]);
    // So few rows do not run in lanes, which have buffers of their own.
    reversed_sums.call(100)?;
    let few = stats().allocations;
    reversed_sums.call(400)?;
    assert_eq!(stats().allocations, few);
    Ok(())
}

#[test]
fn arrays_in_a_thread_may_differ_in_size() {
    on_native_targets(|target| {
        let sums =
            compile_for(target, |n: Val<i64>| generate(n, |i| iota(i).scan(0, |a, b| a + b).rev().sum()))?;
        assert_eq!(sums.call(300)?, (0..300).map(|i| (i - 1) * i * (i + 1) / 6).collect::<Vec<_>>());
        assert!(stats().peak_bytes < 1 << 20, "{:?}", stats());
        Ok(())
    });
}

#[test]
fn a_chain_of_scans_holds_two_arrays() -> Outcome {
    let chain =
        compile_for(&cpu().threads(2), |xs: Arr1<i64>| (0..6).fold(xs, |xs, _| xs.scan(0, |a, b| a ^ b)))?;
    let xs = vec![0; 1 << 20];
    chain.call(&xs)?;
    assert!(stats().peak_bytes < size_of_val(xs.as_slice()) * 21 / 10, "{:?}", stats());
    Ok(())
}

#[test]
fn arrays_inside_a_kernel_reuse_their_blocks_in_each_launch() -> Outcome {
    let prefix_sums = compile_for(&cpu(), |steps: Val<i64>, m: Arr2<i64>| {
        for_loop(steps, m, |_, m| m.map(|row| row.scan(0, |a, b| a + b).rev()))
    })?;
    prefix_sums.call(500, &ndarray::array![[1, 2], [3, 4]])?;
    assert!(stats().fresh_allocations < 10, "{:?}", stats());
    Ok(())
}

#[test]
fn an_empty_filter_needs_no_room_for_a_row() {
    on_native_targets(|target| {
        let f = compile_for(target, |m: Arr2<u8>| m.filter(|row| row.at(0).gt(0)))?;
        assert_eq!(f.call(ndarray::Array2::zeros((0, 1 << 45)))?.shape(), [0, 1 << 45]);
        Ok(())
    });
}

#[test]
fn a_loop_that_updates_its_state_copies_it_only_if_it_runs() -> Outcome {
    let f = compile_for(&cpu(), |xs: Arr1<i64>, steps: Val<i64>| {
        for_loop(steps, xs, |i, xs| xs.update(i, xs.at(i) + 1)).sum()
    })?;
    let xs = vec![0; 1 << 18];
    for (steps, copies) in [(-1, 0), (0, 0), (5, 1)] {
        assert_eq!(f.call(&xs, steps)?, steps.max(0));
        assert_eq!(stats().peak_bytes / size_of_val(xs.as_slice()), copies, "{:?}", stats());
    }
    Ok(())
}

#[test]
fn a_loop_allocates_nothing_for_state_that_every_step_updates() -> Outcome {
    let may_allocate = |step: fn(Val<i64>, Arr1<i64>) -> Arr1<i64>| {
        let inspection = kenaz::inspect(&cpu(), |xs: Arr1<i64>| for_loop(xs.len(), xs, step))?;
        let code = inspection.stage("imp")?.to_string();
        let from_loop = code.split_once("\n  for ").expect("the loop is in the host's code").1;
        Ok::<_, kenaz::Error>(
            from_loop.lines().take_while(|&line| line != "  }").any(|line| line.contains("allocate")),
        )
    };
    assert!(!may_allocate(|i, xs| xs.update(i, 1))?);
    assert!(may_allocate(|i, xs| cond(xs.at(i).lt(0), || xs.update(i, 1), || xs))?);
    Ok(())
}

#[test]
fn arrays_that_a_loop_updates_may_trade_places() {
    on_native_targets(|target| {
        let f = compile_for(target, |xs: Arr1<i64>| {
            for_loop(3, [xs, xs, xs], |i, [a, b, c]| [b.update(i, 1), a.update(i, 2), c.update(i, 3)])
        })?;
        let [a, b, c] = f.call(&[0; 4])?;
        assert_eq!([&*a, &*b, &*c], [[1, 2, 1, 0], [2, 1, 2, 0], [3, 3, 3, 0]]);
        Ok(())
    });
}
