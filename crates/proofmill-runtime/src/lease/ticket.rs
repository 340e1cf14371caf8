//! Tickets: what a process tells the others that share its GPUs.

use std::{
    cmp::Reverse,
    fmt,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};

use super::{Priority, Request};

const VERSION: u64 = 1;
/// A longer description is truncated, so that the ticket stays within the size that readers accept.
const MAX_JOB_CHARS: usize = 200;

/// A process's relation to some GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    /// It has their lease.
    Holds,
    /// It waits for their lease.
    Waits,
    /// It keeps memory on them, which it gives up when asked.
    Keeps,
    /// It has their lease, and asks for memory.
    Asks,
}

impl Role {
    pub(super) const ALL: [Self; 4] = [Self::Holds, Self::Waits, Self::Keeps, Self::Asks];

    /// The suffix of this role's ticket files, which lets a reader open only those that it needs.
    pub(super) fn suffix(self) -> &'static str {
        match self {
            Self::Holds => ".holds",
            Self::Waits => ".waits",
            Self::Keeps => ".keeps",
            Self::Asks => ".asks",
        }
    }
}

/// A live process's notice in a [`LockFolder`](super::LockFolder).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ticket {
    /// The process's ID, in its own PID namespace.
    pub pid: u32,
    /// The job's description.
    pub job: String,
    /// The job's priority.
    pub priority: Priority,
    /// The UUIDs of the GPUs that it holds, or would accept.
    pub gpus: Vec<String>,
    /// How many of them it needs.
    pub count: usize,
    /// Its relation to those GPUs.
    pub role: Role,
    /// For each GPU, the bytes that it keeps or asks to have free.
    pub bytes: Vec<usize>,
    /// Whether it yields.
    pub preemptible: bool,
    /// When it first asked for the GPUs. A job that yields keeps this time, and so its place.
    pub arrived: SystemTime,
    /// When it began to hold, wait or ask. For a keeper, the time of the last answered request.
    pub since: SystemTime,
    /// The time since its last heartbeat.
    pub silence: Duration,
    /// For a holder, the number of the lock file that it has for each GPU.
    pub(super) levels: Vec<usize>,
    /// Whether a raised bellperson flag may be its own.
    pub(super) raises_flag: bool,
    /// The unique name of its file.
    pub(super) name: String,
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

impl Ticket {
    pub(super) fn new(request: &Request, role: Role, arrived: SystemTime) -> Self {
        Self {
            pid: std::process::id(),
            job: request.job.clone(),
            priority: request.priority,
            gpus: request.gpus.clone(),
            count: request.count,
            role,
            bytes: Vec::new(),
            preemptible: request.preemptible,
            arrived,
            since: SystemTime::now(),
            silence: Duration::ZERO,
            levels: Vec::new(),
            raises_flag: request.priority >= Priority::Urgent
                && request.bellperson.as_ref().is_some_and(|locks| locks.preempts),
            name: String::new(),
        }
    }

    /// The bytes that it keeps or asks for on this GPU.
    pub fn bytes_on(&self, gpu: &str) -> usize {
        let own = self.gpus.iter().zip(&self.bytes).filter(|(own, _)| *own == gpu);
        own.fold(0, |total, (_, &bytes)| bytes.saturating_add(total))
    }

    /// The sort key of waiters. The smallest is served first.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (Reverse(self.priority), self.arrived, self.name.clone())
    }

    pub(super) fn includes_gpu(&self, gpu: &str) -> bool {
        self.gpus.iter().any(|own| own == gpu)
    }

    pub(super) fn to_json(&self) -> String {
        let job: String = self.job.chars().take(MAX_JOB_CHARS).collect();
        let fields = json!({
            "version": VERSION,
            "pid": self.pid,
            "job": job,
            // Release 0.1.0 ignores a ticket with a priority that it doesn't know, and wouldn't yield.
            "priority": self.priority.min(Priority::Urgent).to_string(),
            "critical": self.priority == Priority::Critical,
            "gpus": self.gpus,
            "count": self.count,
            "bytes": self.bytes,
            "raises_flag": self.raises_flag,
            "preemptible": self.preemptible,
            "arrived_ns": nanoseconds(self.arrived),
            "since_ns": nanoseconds(self.since),
            "levels": self.levels,
        });
        fields.to_string()
    }

    /// `None` for anything but a ticket of this version.
    pub(super) fn from_json(
        name: &str,
        role: Role,
        text: &[u8],
        silence: Duration,
    ) -> Option<Self> {
        let fields: Value = serde_json::from_slice(text).ok()?;
        let number = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let time = |key| UNIX_EPOCH.checked_add(Duration::from_nanos(fields.get(key)?.as_u64()?));
        let list = |key| Some(fields.get(key)?.as_array()?.iter());
        (fields["version"] == VERSION).then_some(())?;
        let named = Priority::named(fields["priority"].as_str()?)?;
        Some(Self {
            pid: fields["pid"].as_u64()?.try_into().ok()?,
            job: fields["job"].as_str()?.into(),
            priority: if fields["critical"] == true { Priority::Critical } else { named },
            gpus: list("gpus")?.map(|gpu| gpu.as_str().map(String::from)).collect::<Option<_>>()?,
            count: number(&fields["count"])?,
            role,
            bytes: list("bytes")?.map(number).collect::<Option<_>>()?,
            raises_flag: fields["raises_flag"].as_bool()?,
            preemptible: fields["preemptible"].as_bool()?,
            arrived: time("arrived_ns")?,
            since: time("since_ns")?,
            silence,
            levels: list("levels")?.map(number).collect::<Option<_>>()?,
            name: name.into(),
        })
    }
}

/// Another process wrote the job's description, so it is quoted and escaped.
impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.since.elapsed().unwrap_or_default().as_secs();
        write!(f, "pid {} ({:?}, {}) for {seconds} s", self.pid, self.job, self.priority)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_critical_ticket_is_urgent_to_release_0_1_0() {
        let read = |fields: &Value| {
            let text = fields.to_string();
            Ticket::from_json("", Role::Waits, text.as_bytes(), Duration::ZERO).unwrap().priority
        };
        for (&priority, name) in
            Priority::ALL.iter().zip(["background", "normal", "urgent", "urgent"])
        {
            let request = Request { priority, ..Request::new("job", ["GPU-0".into()]) };
            let text = Ticket::new(&request, Role::Waits, UNIX_EPOCH).to_json();
            let mut fields: Value = serde_json::from_str(&text).unwrap();
            assert_eq!((&fields["version"], &fields["priority"]), (&json!(1), &json!(name)));
            assert_eq!(read(&fields), priority);
            fields.as_object_mut().unwrap().remove("critical").unwrap();
            assert_eq!(read(&fields).to_string(), name);
        }
    }
}
