//! Profiles.

use std::panic;

use kenaz::prelude::*;
use kenaz::profile;

use crate::support::{Outcome, cpu, on_devices, on_native_targets};

const LEN: u64 = 3000;

fn counts_launches_and_bytes_by_line(target: &Target) -> Outcome {
    let first = line!();
    let steps = compile_for(&target.clone().optimise(true), |xs: Arr1<i32>, count: Val<i64>| {
        let grown = for_loop(count, xs, |_, xs| xs.rev().map(|x| x * 3));
        grown.map(|x| x.cast::<u8>())
    })?;
    let xs = vec![1; LEN as usize];
    let (results, profile) = profile(|| [2, 3].map(|count| steps.call(&xs, count).map(|ys| ys[0])));
    assert_eq!(results, [Ok(9), Ok(27)]);

    let kernels = profile.kernels.iter().map(|kernel| (kernel.span.line - first, kernel.calls, kernel.bytes));
    assert_eq!(kernels.collect::<Vec<_>>(), [(2, 5, 5 * 8 * LEN), (3, 2, 2 * 5 * LEN)], "{profile}");
    assert!((8 * LEN..=9 * LEN).contains(&profile.peak_bytes), "{profile}");
    assert_eq!((profile.calls, profile.events.len()), (2, 9));
    assert!(profile.to_string().contains(&format!("{}:{}:", file!(), first + 2)));
    Ok(())
}

#[test]
fn kernels_are_counted_by_line() {
    on_native_targets(counts_launches_and_bytes_by_line);
    on_devices(counts_launches_and_bytes_by_line);
}

#[test]
fn a_gpu_takes_timestamps_where_it_can() {
    on_devices(|target| {
        let total = compile_for(target, |xs: Arr1<i32>| xs.sum())?;
        let (_, profile) = profile(|| total.call(&[1, 2]));
        #[cfg(feature = "gpu")]
        let is_able = target
            .to_wgpu()
            .is_some_and(|(gpu, _)| gpu.features().contains(kenaz::wgpu::Features::TIMESTAMP_QUERY));
        #[cfg(not(feature = "gpu"))]
        let is_able = false;
        assert_eq!(profile.has_timestamps, is_able);
        assert!(!profile.kernels.is_empty());
        Ok(())
    });
}

fn survives_a_failure(target: &Target) -> Outcome {
    let gather = compile_for(target, |xs: Arr1<i32>, is: Arr1<i64>| is.map(|i| xs.at(i)))?;
    let (outcomes, profile) = profile(|| [5, 0].map(|i| gather.call(&[7], &[i]).is_ok()));
    assert_eq!((outcomes, profile.calls, profile.kernels[0].calls), ([false, true], 2, 2));
    Ok(())
}

#[test]
fn a_call_that_fails_is_recorded() {
    on_native_targets(survives_a_failure);
    on_devices(survives_a_failure);
}

#[test]
fn a_profile_has_only_the_calls_of_its_own_closure_and_thread() -> Outcome {
    let double = compile_for(&cpu(), |xs: Arr1<i32>| xs * 2)?;
    let call = || drop(double.call(&[1]));
    let (inner, outer) = profile(|| {
        call();
        std::thread::scope(|scope| _ = scope.spawn(call));
        let panics = || profile(|| panic::resume_unwind(Box::new(())));
        assert!(panic::catch_unwind(panics).is_err());
        let (_, inner) = profile(|| (0..3).for_each(|_| call()));
        call();
        inner
    });
    assert_eq!((inner.calls, outer.calls), (3, 2));
    Ok(())
}
