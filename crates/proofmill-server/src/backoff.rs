//! Exponential backoff on claiming jobs, after failures caused by the machine and not by the job. Without it,
//! a worker with a broken GPU would take every job away from healthy workers, only to give it back.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(32);

/// The component that failed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    /// The store of request bodies, which every job needs.
    Store,
    /// The prover, on this circuit. Other circuits may be small enough to succeed.
    Circuit(String),
}

#[derive(Clone, Copy)]
struct Pause {
    began: Instant,
    length: Duration,
}

impl Pause {
    fn is_over(self) -> bool {
        self.began.elapsed() >= self.length
    }
}

#[derive(Default)]
pub(crate) struct Backoff(Mutex<HashMap<Subject, Pause>>);

impl Backoff {
    /// Whether the worker is backing off from this circuit's jobs.
    pub(crate) fn is_paused(&self, circuit: &str) -> bool {
        let pauses = self.0.lock();
        let is_paused = |subject| pauses.get(subject).is_some_and(|pause: &Pause| !pause.is_over());
        [Subject::Store, Subject::Circuit(circuit.into())].iter().any(is_paused)
    }

    pub(crate) fn succeeded(&self, subject: &Subject) {
        self.0.lock().remove(subject);
    }

    /// The pause doubles until there is a success. Jobs that fail during one pause count once.
    pub(crate) fn failed(&self, subject: Subject) {
        let mut pauses = self.0.lock();
        let length = match pauses.get(&subject) {
            None => MIN_PAUSE,
            Some(last) if last.is_over() => MAX_PAUSE.min(2 * last.length),
            Some(_) => return,
        };
        let whose = match &subject {
            Subject::Store => String::new(),
            Subject::Circuit(name) => format!(" of {name:?}"),
        };
        tracing::warn!("after that failure, no job{whose} is claimed for {length:?}");
        pauses.insert(subject, Pause { began: Instant::now(), length });
    }
}
