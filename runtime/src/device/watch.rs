//! Profiling a call on a device.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kenaz_imp::SizeSetting;
use kenaz_imp::device::{Launched, Watcher};
use kenaz_ir::Span;

use super::Driver;
use crate::profile::Recording;

/// The profile of one call.
pub(super) struct Watch {
    recording: Recording,
    /// The launches of each kernel, which wait for their times if the device takes those.
    queued: Option<HashMap<String, Vec<Launched>>>,
}

/// One run of a kernel, as the device timed it.
#[derive(Debug)]
pub(crate) struct Timing {
    pub(crate) kernel: String,
    /// From the start of the first.
    pub(crate) start: Duration,
    pub(crate) time: Duration,
}

impl Watch {
    /// Starts on a call, if this thread is being profiled.
    pub(super) fn begin(driver: &mut impl Driver) -> Option<Self> {
        let recording = Recording::begin()?;
        Some(Self { recording, queued: driver.start_timestamps().then(HashMap::new) })
    }

    /// Ends a call. Unless the device `is_sound`, its times are not asked for.
    pub(super) fn end(mut self, driver: &mut impl Driver, is_sound: bool) {
        self.recording.stop_clock();
        let times = if is_sound { driver.take_timestamps() } else { None };
        driver.stop_timestamps();
        let Some((queued, times)) = self.queued.zip(times) else { return };
        // When the arena grows, kernels run again without host code's knowing.
        let mut launches: HashMap<_, _> =
            queued.iter().map(|(name, launches)| (name, launches.iter())).collect();
        let launch_of = |Timing { kernel, .. }: &Timing| {
            let next = launches.get_mut(kernel).and_then(Iterator::next);
            *next.or(queued[kernel].last()).expect("host code launched the kernel")
        };
        let launches: Vec<_> = times.iter().map(launch_of).collect();
        // The device has a clock of its own. No kernel started before it was queued.
        let origins = launches
            .iter()
            .zip(&times)
            .filter_map(|(launched, timing)| launched.start.checked_sub(timing.start));
        let origin = origins.max().unwrap_or_else(Instant::now);
        for (Launched { span, bytes, .. }, Timing { kernel, start, time }) in launches.into_iter().zip(times)
        {
            self.recording.launched(&kernel, span, origin + start, time, bytes);
        }
        self.recording.used_timestamps();
    }
}

impl Watcher for Watch {
    fn waits_for_launches(&self) -> bool {
        self.queued.is_none()
    }

    fn launched(&mut self, kernel: &str, launched: Launched) {
        let Launched { span, start, bytes, .. } = launched;
        match &mut self.queued {
            Some(queued) => queued.entry(kernel.into()).or_default().push(launched),
            None => self.recording.launched(kernel, span, start, start.elapsed(), bytes),
        }
    }

    fn compared(&mut self, threshold: &SizeSetting, value: i64, span: Span) {
        self.recording.compared(threshold, value, span);
    }

    fn holds(&mut self, bytes: u64) {
        self.recording.held(bytes);
    }
}
