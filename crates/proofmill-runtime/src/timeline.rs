//! When each command ran, by the device's clock.

use std::{sync::Arc, time::Duration};

use serde_json::json;

/// Whether a queue times its commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profiling {
    /// It doesn't.
    #[default]
    Off,
    /// Commands overlap as usual, so a span may include time spent sharing the device.
    Overlapped,
    /// Kernels run one at a time, so their spans can be added up.
    Serial,
}

/// One command's time on the device. It holds no data that the command touched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// What the command does.
    pub label: &'static str,
    /// The name of the buffer that it works on.
    pub subject: Arc<str>,
    /// The stream that it ran on.
    pub stream: usize,
    /// When it started, from the start of profiling.
    pub start: Duration,
    /// How long it ran.
    pub duration: Duration,
}

/// The commands that finished while profiling was on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    /// In no particular order.
    pub spans: Vec<Span>,
}

impl Timeline {
    /// The timeline in the Trace Event format, which Perfetto opens, with a row for each stream.
    pub fn to_trace_json(&self) -> String {
        let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
        let event = |span: &Span| {
            json!({
                "name": format!("{} {}", span.label, span.subject),
                "cat": span.label,
                "ph": "X",
                "pid": 0,
                "tid": span.stream,
                "ts": microseconds(span.start),
                "dur": microseconds(span.duration),
            })
        };
        json!({ "traceEvents": self.spans.iter().map(event).collect::<Vec<_>>() }).to_string()
    }
}
