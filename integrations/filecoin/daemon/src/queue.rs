//! The bounds on requests that are held, and their turns to run.
//!
//! Each priority has its own turns, taken in order of arrival. So a job starts at once beside any of lower priority,
//! which yield the GPU to it.

use std::sync::Arc;

use parking_lot::Mutex;
use proofmill::Priority;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

use crate::work::Kind;

/// Memory is counted in units of this many bytes.
const UNIT: usize = 1 << 10;

/// For each kind, how many jobs wait and how many run.
type Counts = [[usize; 2]; Kind::ALL.len()];

pub struct Queue {
    max_jobs: usize,
    max_units: usize,
    memory: Arc<Semaphore>,
    turns: Vec<Arc<Semaphore>>,
    counts: Arc<Mutex<Counts>>,
}

/// A request's share of the memory, from before its body is read.
pub struct Held {
    _units: OwnedSemaphorePermit,
}

/// A job's place in the queue, until it is dropped.
pub struct Place {
    counts: Arc<Mutex<Counts>>,
    kind: Kind,
    turns: Arc<Semaphore>,
    turn: Option<OwnedSemaphorePermit>,
    _held: Held,
}

fn full(option: &str) -> Status {
    Status::resource_exhausted(format!("the queue is full; try again later, or raise {option}"))
}

impl Queue {
    /// `width` jobs of each priority run at once.
    pub fn new(max_jobs: usize, max_bytes: usize, width: usize) -> Self {
        let max_units = (max_bytes / UNIT).min(Semaphore::MAX_PERMITS);
        Self {
            max_jobs,
            max_units,
            memory: Semaphore::new(max_units).into(),
            turns: Priority::ALL.iter().map(|_| Semaphore::new(width).into()).collect(),
            counts: Arc::default(),
        }
    }

    /// Makes room for a message of this size.
    pub fn hold(&self, bytes: u32) -> Result<Held, Status> {
        let units = self.memory.clone().try_acquire_many_owned(bytes.div_ceil(UNIT as u32));
        units.map(|_units| Held { _units }).map_err(|_| full("--queue-memory"))
    }

    /// An eighth of each bound is kept for critical jobs, and another for urgent ones too, so that sealing can't keep
    /// a PoSt out.
    pub fn enter(&self, kind: Kind, priority: Priority, held: Held) -> Result<Place, Status> {
        let higher = [Priority::Urgent, Priority::Critical];
        let eighths = higher.into_iter().filter(|&other| other > priority).count();
        if self.memory.available_permits() < self.max_units / 8 * eighths {
            return Err(full("--queue-memory"));
        }
        let mut counts = self.counts.lock();
        if counts.as_flattened().iter().sum::<usize>()
            >= self.max_jobs - self.max_jobs / 8 * eighths
        {
            return Err(full("--queue"));
        }
        counts[kind as usize - 1][0] += 1;
        let turns = self.turns[priority as usize].clone();
        Ok(Place { counts: self.counts.clone(), kind, turns, turn: None, _held: held })
    }

    /// For each kind, how many jobs wait and how many run.
    pub fn counts(&self) -> impl Iterator<Item = (Kind, [usize; 2])> {
        Kind::ALL.into_iter().zip(*self.counts.lock())
    }

    /// Whether no request is being received, waiting or running. Each holds some memory until it ends.
    pub fn is_empty(&self) -> bool {
        self.bytes() == 0
    }

    /// The size of the requests that are held.
    pub fn bytes(&self) -> usize {
        (self.max_units - self.memory.available_permits()) * UNIT
    }
}

impl Place {
    /// Waits until the job may run.
    pub async fn turn(mut self) -> Self {
        let turn = self.turns.clone().acquire_owned().await.expect("no semaphore is closed");
        let mut counts = self.counts.lock();
        let [waiting, running] = &mut counts[self.kind as usize - 1];
        (*waiting, *running, self.turn) = (*waiting - 1, *running + 1, Some(turn));
        drop(counts);
        self
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.counts.lock()[self.kind as usize - 1][usize::from(self.turn.is_some())] -= 1;
    }
}
