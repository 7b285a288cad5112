//! A profile in the Trace Event Format.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Event, Profile};

impl Profile {
    /// The [`events`](Self::events) as JSON that Perfetto and `chrome://tracing` open. Calls and
    /// kernels have a track each.
    pub fn trace(&self) -> String {
        let track = |tid, name| json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": tid, "args": { "name": name } });
        let tracks = [track(CALLS, "calls"), track(KERNELS, "kernels")];
        let events = tracks.into_iter().chain(self.events.iter().map(|event| self.slice(event)));
        let lines: Vec<_> = events.map(|event| event.to_string()).collect();
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", lines.join(",\n"))
    }

    fn slice(&self, &Event { kernel, start, time, bytes }: &Event) -> Value {
        let (tid, name, args) = match kernel.map(|position| &self.kernels[position]) {
            Some(kernel) => {
                (KERNELS, &*kernel.name, json!({ "source": kernel.span.to_string(), "bytes": bytes }))
            }
            None => (CALLS, "call", json!({ "peak_bytes": bytes })),
        };
        let micros = |time: Duration| time.as_nanos() as f64 / 1000.0;
        json!({ "ph": "X", "name": name, "pid": 1, "tid": tid, "ts": micros(start), "dur": micros(time), "args": args })
    }
}

const CALLS: u32 = 1;
const KERNELS: u32 = 2;
