//! What a waiter or a holder tells the others.

use std::{
    cmp::Reverse,
    fmt,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};

use super::Priority;

const VERSION: u64 = 1;
/// A longer description is cut, so that every ticket is read whole.
const MOST_JOB_CHARS: usize = 200;

/// A process that holds GPUs or waits for them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ticket {
    /// Its process, as numbered in that process's own container.
    pub pid: u32,
    /// What it says that it is doing.
    pub job: String,
    /// Its rank.
    pub priority: Priority,
    /// The UUIDs of the GPUs that it holds, or that would do.
    pub gpus: Vec<String>,
    /// How many of them it needs.
    pub count: usize,
    /// Whether it holds them.
    pub holds: bool,
    /// Whether it yields.
    pub preemptible: bool,
    /// When it first asked. A job that yields keeps this, and so its place.
    pub arrived: SystemTime,
    /// When it began to hold, or to wait.
    pub since: SystemTime,
    /// How long it has given no sign of life.
    pub silence: Duration,
    /// For a holder, which of each GPU's lock files it has.
    pub(super) levels: Vec<usize>,
    /// The name of its file, which no other has.
    pub(super) name: String,
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

impl Ticket {
    /// The least is served first.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (Reverse(self.priority), self.arrived, self.name.clone())
    }

    pub(super) fn names(&self, gpu: &str) -> bool {
        self.gpus.iter().any(|own| own == gpu)
    }

    pub(super) fn to_json(&self) -> String {
        let job: String = self.job.chars().take(MOST_JOB_CHARS).collect();
        let fields = json!({
            "version": VERSION,
            "pid": self.pid,
            "job": job,
            "priority": self.priority.to_string(),
            "gpus": self.gpus,
            "count": self.count,
            "holds": self.holds,
            "preemptible": self.preemptible,
            "arrived_ns": nanoseconds(self.arrived),
            "since_ns": nanoseconds(self.since),
            "levels": self.levels,
        });
        fields.to_string()
    }

    /// `None` for anything but a ticket of this version.
    pub(super) fn from_json(name: &str, text: &[u8], silence: Duration) -> Option<Self> {
        let fields: Value = serde_json::from_slice(text).ok()?;
        let number = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let time = |key| UNIX_EPOCH.checked_add(Duration::from_nanos(fields.get(key)?.as_u64()?));
        let list = |key| Some(fields.get(key)?.as_array()?.iter());
        (fields["version"] == VERSION).then_some(())?;
        Some(Self {
            pid: fields["pid"].as_u64()?.try_into().ok()?,
            job: fields["job"].as_str()?.into(),
            priority: Priority::named(fields["priority"].as_str()?)?,
            gpus: list("gpus")?.map(|gpu| gpu.as_str().map(String::from)).collect::<Option<_>>()?,
            count: number(&fields["count"])?,
            holds: fields["holds"].as_bool()?,
            preemptible: fields["preemptible"].as_bool()?,
            arrived: time("arrived_ns")?,
            since: time("since_ns")?,
            silence,
            levels: list("levels")?.map(number).collect::<Option<_>>()?,
            name: name.into(),
        })
    }
}

/// The job's text is another process's, so it is quoted and escaped.
impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.since.elapsed().unwrap_or_default().as_secs();
        write!(f, "pid {} ({:?}, {}) for {seconds} s", self.pid, self.job, self.priority)
    }
}
