//! A profile in the Trace Event Format.

use std::fmt;
use std::time::Duration;

use nojson::{JsonObjectFormatter, array, object};

use super::{Event, Profile};

const CALLS: u32 = 1;
const KERNELS: u32 = 2;

impl Profile {
    /// The [`events`](Self::events) as JSON that Perfetto and `chrome://tracing` open. Calls and
    /// kernels have a track each.
    pub fn trace(&self) -> String {
        let events = array(|f| {
            for (track, name) in [(CALLS, "calls"), (KERNELS, "kernels")] {
                f.element(object(|f| {
                    heading(f, "M", "thread_name", track)?;
                    f.member("args", object(|f| f.member("name", name)))
                }))?;
            }
            f.elements(self.events.iter().map(|event| object(move |f| self.slice(f, event))))
        });
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":{events}}}\n")
    }

    fn slice(
        &self,
        f: &mut JsonObjectFormatter,
        &Event { kernel, start, time, bytes }: &Event,
    ) -> fmt::Result {
        if let Some(kernel) = kernel.map(|position| &self.kernels[position]) {
            heading(f, "X", &kernel.name, KERNELS)?;
            f.member(
                "args",
                object(|f| {
                    f.member("source", kernel.span.to_string()).and_then(|()| f.member("bytes", bytes))
                }),
            )?;
        } else {
            heading(f, "X", "call", CALLS)?;
            f.member("args", object(|f| f.member("peak_bytes", bytes)))?;
        }
        let micros = |time: Duration| time.as_nanos() as f64 / 1000.0;
        f.members([("ts", micros(start)), ("dur", micros(time))])
    }
}

fn heading(f: &mut JsonObjectFormatter, phase: &str, name: &str, track: u32) -> fmt::Result {
    f.members([("ph", phase), ("name", name)])?;
    f.members([("pid", 1), ("tid", track)])
}
