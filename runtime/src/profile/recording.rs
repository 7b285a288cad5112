//! Gathering a profile on the thread that makes the calls.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use kenaz_imp::SizeSetting;
use kenaz_ir::Span;

use super::{Choice, Event, KernelProfile, Profile};

/// Runs `work`, and gives its result with a profile of the calls that it makes on this thread.
///
/// The calls run the same code as any other. Those of the interpreter have no kernels, and are left
/// out, as are those inside a foreign function or an inner `profile`.
pub fn profile<R>(work: impl FnOnce() -> R) -> (R, Profile) {
    struct Restore(Option<Box<Recorder>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            install(self.0.take());
        }
    }

    let recorder = Recorder { profile: Profile::default(), epoch: Instant::now(), at: HashMap::new() };
    let _outer = Restore(install(Some(Box::new(recorder))));
    let result = work();
    (result, install(None).expect("a call puts the recorder back").profile)
}

thread_local! {
    static RECORDER: Cell<Option<Box<Recorder>>> = const { Cell::new(None) };
    /// Whether there is one. This is all that a call reads when there is not.
    static IS_ON: Cell<bool> = const { Cell::new(false) };
}

fn install(recorder: Option<Box<Recorder>>) -> Option<Box<Recorder>> {
    IS_ON.set(recorder.is_some());
    RECORDER.replace(recorder)
}

struct Recorder {
    profile: Profile,
    epoch: Instant,
    at: HashMap<Span, Positions>,
}

/// Where the profile has the entries of one source position.
#[derive(Default)]
struct Positions {
    kernels: Vec<usize>,
    choices: Vec<usize>,
}

/// One call that is being recorded, until this is dropped.
pub(crate) struct Recording {
    recorder: Option<Box<Recorder>>,
    start: Instant,
    end: Option<Instant>,
    peak_bytes: u64,
}

impl Recording {
    /// Starts on a call, if this thread is in [`profile`].
    #[inline(always)]
    pub(crate) fn begin() -> Option<Self> {
        IS_ON.get().then(|| Self { recorder: install(None), start: Instant::now(), end: None, peak_bytes: 0 })
    }

    /// Ends the call's time, though more may be told about it.
    pub(crate) fn stop_clock(&mut self) {
        self.end = Some(Instant::now());
    }

    pub(crate) fn launched(&mut self, name: &str, span: Span, start: Instant, time: Duration, bytes: u64) {
        let recorder = self.recorder();
        let kernels = &mut recorder.profile.kernels;
        let known = &mut recorder.at.entry(span).or_default().kernels;
        let position = find_or_add(
            kernels,
            known,
            |kernel| kernel.name == name,
            || KernelProfile { name: name.into(), span, calls: 0, time: Duration::ZERO, bytes: 0 },
        );
        let kernel = &mut kernels[position];
        kernel.calls += 1;
        kernel.time += time;
        kernel.bytes = kernel.bytes.saturating_add(bytes);
        recorder.event(Some(position), start, time, bytes);
    }

    pub(crate) fn compared(&mut self, threshold: &SizeSetting, value: i64, span: Span) {
        let (recorder, limit) = (self.recorder(), threshold.value);
        let choices = &mut recorder.profile.choices;
        let known = &mut recorder.at.entry(span).or_default().choices;
        let kind = |limit: i64, value: i64| (limit, limit <= value, value.leading_zeros());
        let is_alike = |choice: &Choice| {
            choice.threshold == threshold.name && kind(choice.limit, choice.value) == kind(limit, value)
        };
        let position = find_or_add(choices, known, is_alike, || Choice {
            threshold: threshold.name.clone(),
            limit,
            value,
            least_value: value,
            reached: limit <= value,
            span,
            count: 0,
        });
        let choice = &mut choices[position];
        choice.count += 1;
        (choice.least_value, choice.value) = (choice.least_value.min(value), choice.value.max(value));
    }

    pub(crate) fn held(&mut self, bytes: u64) {
        self.peak_bytes = self.peak_bytes.max(bytes);
    }

    pub(crate) fn used_timestamps(&mut self) {
        self.recorder().profile.has_timestamps = true;
    }

    fn recorder(&mut self) -> &mut Recorder {
        self.recorder.as_mut().expect("a recording has the recorder")
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let (start, peak_bytes) = (self.start, self.peak_bytes);
        let time = self.end.unwrap_or_else(Instant::now) - start;
        let recorder = self.recorder();
        recorder.event(None, start, time, peak_bytes);
        let profile = &mut recorder.profile;
        profile.calls += 1;
        profile.wall += time;
        profile.peak_bytes = profile.peak_bytes.max(peak_bytes);
        install(self.recorder.take());
    }
}

impl Recorder {
    fn event(&mut self, kernel: Option<usize>, start: Instant, time: Duration, bytes: u64) {
        if self.profile.events.len() < Profile::MAX_EVENTS {
            self.profile.events.push(Event { kernel, start: start - self.epoch, time, bytes });
        }
    }
}

/// The position of the entry that fits, among those that are `known`. If none does, one is added.
fn find_or_add<T>(
    entries: &mut Vec<T>,
    known: &mut Vec<usize>,
    fits: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
) -> usize {
    known.iter().copied().find(|&position| fits(&entries[position])).unwrap_or_else(|| {
        known.push(entries.len());
        entries.push(new());
        entries.len() - 1
    })
}
