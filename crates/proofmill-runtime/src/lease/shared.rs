//! One lease for a process's jobs of one priority.

use std::{
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::{Lease, LockFolder, Priority, Request};
use crate::{Error, Result};

/// After this long, a lease takes no more jobs if an equal is waiting.
const TIME_LIMIT: Duration = Duration::from_millis(250);

/// Lets threads pipeline their jobs under one lease, which is held only while there is a job.
pub struct SharedLease {
    folder: LockFolder,
    request: Request,
    held: Mutex<Option<Held>>,
    released: Condvar,
}

struct Held {
    lease: Lease,
    taken: Instant,
    jobs: usize,
}

/// One job's part in a [`SharedLease`], until it is dropped.
#[must_use]
pub struct Turn<'a>(&'a SharedLease);

impl SharedLease {
    /// It holds nothing yet.
    pub fn new(folder: LockFolder, request: Request) -> Self {
        Self { folder, request, held: Mutex::default(), released: Condvar::new() }
    }

    /// The priority of its jobs.
    pub fn priority(&self) -> Priority {
        self.request.priority
    }

    /// Whoever waits for the GPUs does so with this lock, which stops the other jobs too.
    fn held(&self) -> MutexGuard<'_, Option<Held>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until a job may use the GPUs. A thread must not ask while it has a turn already.
    pub fn join(&self) -> Result<Turn<'_>> {
        let mut held = self.held();
        while let Some(current) = &mut *held {
            let is_over = current.taken.elapsed() > TIME_LIMIT
                && current.lease.is_wanted(|theirs| theirs >= self.priority())?;
            if !is_over {
                current.jobs += 1;
                return Ok(Turn(self));
            }
            held = self.released.wait(held).unwrap_or_else(PoisonError::into_inner);
        }
        *held = Some(Held {
            lease: self.folder.acquire(&self.request)?,
            taken: Instant::now(),
            jobs: 1,
        });
        Ok(Turn(self))
    }

    /// For a job to call between batches. If the GPUs must be given up, it calls `finish` to wait
    /// for the work that they have, and returns once they are held again.
    pub fn checkpoint<E: From<Error>>(
        &self,
        finish: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        if let Some(Held { lease, .. }) = &mut *self.held()
            && lease.must_yield()?
        {
            finish()?;
            lease.wait_again()?;
        }
        Ok(())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let is_last = |held: &mut Held| {
            held.jobs -= 1;
            held.jobs == 0
        };
        drop(self.0.held().take_if(is_last));
        self.0.released.notify_all();
    }
}
