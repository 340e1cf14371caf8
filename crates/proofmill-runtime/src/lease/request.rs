//! What a job asks for.

use std::{sync::Arc, time::Duration};

use super::{Bellperson, Cancellation, Priority};

type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// A request for some of a list of GPUs. They are taken all at once or not at all, so requests
/// can't deadlock.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// The job's description, which other processes see.
    pub job: String,
    /// The UUIDs of the acceptable GPUs, in order of preference.
    pub gpus: Vec<String>,
    /// How many of them it needs. The default is all.
    pub count: usize,
    /// The job's priority.
    pub priority: Priority,
    /// Whether the holder will call [`must_yield`](super::Lease::must_yield) often. A holder that
    /// won't is never considered hung.
    pub preemptible: bool,
    /// How long to wait for the first grant. The default is for ever.
    pub timeout: Option<Duration>,
    /// How long a holder may go without a heartbeat before this request takes its GPUs anyway.
    pub holder_deadline: Duration,
    /// Cancels any wait.
    pub cancellation: Cancellation,
    /// Called after a second of waiting, with a description of the holders and earlier waiters.
    pub on_wait: Option<Listener>,
    /// bellperson's locks, to be held as well. The default is to ignore them.
    pub bellperson: Option<Bellperson>,
}

impl Request {
    /// A request for all of these GPUs, at the normal priority, with a holder deadline of 30 s.
    pub fn new(job: impl Into<String>, gpus: impl IntoIterator<Item = String>) -> Self {
        let mut distinct = Vec::new();
        for gpu in gpus {
            if !distinct.contains(&gpu) {
                distinct.push(gpu);
            }
        }
        Self {
            job: job.into(),
            count: distinct.len(),
            gpus: distinct,
            priority: Priority::default(),
            preemptible: true,
            timeout: None,
            holder_deadline: Duration::from_secs(30),
            cancellation: Cancellation::default(),
            on_wait: None,
            bellperson: None,
        }
    }
}
