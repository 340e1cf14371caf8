//! When each command ran, by the device's clock.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::{Value, json};

/// Whether a queue times its commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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
#[non_exhaustive]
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
#[non_exhaustive]
pub struct Timeline {
    /// In no particular order.
    pub spans: Vec<Span>,
    /// The bytes of device memory in use, after each change. Memory is allocated when commands are
    /// recorded, so a change appears before the commands that need it.
    pub memory: Vec<(Duration, usize)>,
}

impl Timeline {
    /// Several queues' timelines in the Trace Event format, which Perfetto opens. Each queue is shown as a
    /// process, with a row for each stream and one for memory.
    pub fn joint_trace_json(timelines: &[Self]) -> String {
        let events = timelines.iter().enumerate().flat_map(|(pid, timeline)| timeline.events(pid));
        json!({ "traceEvents": events.collect::<Vec<_>>() }).to_string()
    }

    fn events(&self, pid: usize) -> Vec<Value> {
        let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
        let event = |span: &Span| {
            json!({
                "name": format!("{} {}", span.label, span.subject),
                "cat": span.label,
                "ph": "X",
                "pid": pid,
                "tid": span.stream,
                "ts": microseconds(span.start),
                "dur": microseconds(span.duration),
            })
        };
        let streams: BTreeSet<_> = self.spans.iter().map(|span| span.stream).collect();
        let row = |stream| {
            let name = if stream == 0 { "uploads".into() } else { format!("stream {stream}") };
            let args = json!({ "name": name });
            json!({ "name": "thread_name", "ph": "M", "pid": pid, "tid": stream, "args": args })
        };
        let sample = |&(time, bytes): &(Duration, usize)| {
            let (time, args) = (microseconds(time), json!({ "bytes": bytes }));
            json!({ "name": "memory in use", "ph": "C", "pid": pid, "ts": time, "args": args })
        };
        let events = self.spans.iter().map(event).chain(streams.into_iter().map(row));
        events.chain(self.memory.iter().map(sample)).collect()
    }
}
