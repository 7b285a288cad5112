//! What only devices have: arrays that stay there, limits, and drivers.

mod arrays;
#[cfg(feature = "gpu")]
mod driver;
#[cfg(feature = "gpu")]
mod faults;
mod limits;
#[cfg(feature = "gpu")]
mod sharing;

use kenaz::{Error, ErrorKind};

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>, kind: ErrorKind, part: &str) {
    let Err(error) = result else { panic!("no error, where `{part}` was expected") };
    assert!(error.kind() == kind && error.to_string().contains(part), "{error:?}");
}

/// Runs `test` on a GPU of its own, whose counters no other test moves, if the machine has one.
#[cfg(feature = "gpu")]
fn on_own_gpu(
    change: impl FnOnce(&mut kenaz::GpuOptions),
    test: impl FnOnce(&kenaz::Target) -> crate::support::Outcome,
) -> crate::support::Outcome {
    let mut options = kenaz::GpuOptions::default();
    change(&mut options);
    crate::support::gpu().map_or(Ok(()), |_| test(&kenaz::Target::gpu_with(&options)?))
}

#[cfg(feature = "gpu")]
fn counters(target: &kenaz::Target) -> kenaz::runtime::gpu::GpuCounters {
    target.device().unwrap().gpu().unwrap().counters()
}
