//! One lease for a process's jobs of one priority.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    thread,
    time::{Duration, Instant, SystemTime},
};

use super::{
    Bellperson, Lease, LockFolder, Request, Role, Ticket,
    line::{POLL, Waiter},
};
use crate::{Error, Result};

/// After this long, a lease takes no more jobs if an equal is waiting.
const TIME_LIMIT: Duration = Duration::from_millis(250);

/// Lets threads pipeline their jobs under shared leases, each of which is held only while it has a
/// job. Jobs of different priorities share none, and so preempt each other as processes do.
pub struct SharedLeases {
    folder: LockFolder,
    held: Mutex<Vec<Weak<Shared>>>,
}

struct Shared {
    /// It is away while one of its jobs waits with it.
    lease: Mutex<Option<Lease>>,
    taken: Instant,
    /// When it was last given up.
    yielded: Mutex<Instant>,
}

/// One job's part in a lease, until it and its clones are dropped.
#[derive(Clone)]
#[must_use]
pub struct Turn {
    shared: Arc<Shared>,
    pub(super) folder: LockFolder,
    /// It names the GPUs that were granted.
    request: Arc<Request>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SharedLeases {
    /// It holds nothing yet.
    pub fn new(folder: LockFolder) -> Self {
        Self { folder, held: Mutex::default() }
    }

    /// Where its locks are.
    pub fn folder(&self) -> &LockFolder {
        &self.folder
    }

    /// Waits until a job may use GPUs. Given a choice, it takes free ones before it shares a lease.
    /// A thread must not ask while it has a turn already.
    pub fn join(&self, request: &Request) -> Result<Turn> {
        if request.count == request.gpus.len()
            && let Some(turn) = self.share(request, "")?
        {
            return Ok(turn);
        }
        let mut waiter = Waiter::new(&self.folder, request, SystemTime::now())?;
        loop {
            if let Some(grant) = waiter.poll()? {
                let lease = Lease::new(&self.folder, request, grant);
                let gpus = lease.gpus().into();
                let (lease, taken) = (Mutex::new(Some(lease)), Instant::now());
                let shared = Arc::new(Shared { lease, taken, yielded: Mutex::new(taken) });
                lock(&self.held).push(Arc::downgrade(&shared));
                return Ok(self.turn(shared, request, gpus));
            }
            match self.share(request, &waiter.own.name)? {
                Some(turn) => return Ok(turn),
                None => waiter.pause()?,
            }
        }
    }

    /// The GPUs that a request would probably get, for opening them ahead of time. It is `None` if
    /// that would disturb bellperson, or a program that was promised them to itself.
    pub fn likely(&self, request: &Request) -> Result<Option<Vec<String>>> {
        let holders = self.folder.tickets_of(&[Role::Holds])?;
        let mut gpus = request.gpus.clone();
        gpus.retain(|gpu| holders.iter().all(|holder| holder.preemptible || !holder.names(gpu)));
        gpus.sort_by_key(|gpu| holders.iter().any(|holder| holder.names(gpu)));
        let is_open = !request.bellperson.as_ref().map_or(Ok(false), Bellperson::is_at_work)?;
        Ok(gpus.get(..request.count).filter(|_| is_open).map(Vec::from))
    }

    fn turn(&self, shared: Arc<Shared>, request: &Request, gpus: Vec<String>) -> Turn {
        let request = Arc::new(Request { gpus, timeout: None, ..request.clone() });
        Turn { shared, folder: self.folder.clone(), request }
    }

    /// A turn in the least busy lease that suits, for a job whose own ticket has this name.
    fn share(&self, request: &Request, own: &str) -> Result<Option<Turn>> {
        let mut held = lock(&self.held);
        held.retain(|shared| shared.strong_count() > 0);
        let mut all: Vec<_> = held.iter().filter_map(Weak::upgrade).collect();
        drop(held);
        all.sort_by_cached_key(Arc::strong_count);
        for shared in all {
            let mut slot = lock(&shared.lease);
            let Some(lease) = slot.as_mut().filter(|lease| {
                (lease.again.priority, lease.again.count) == (request.priority, request.count)
                    && lease.gpus().iter().all(|gpu| request.gpus.contains(gpu))
            }) else {
                continue;
            };
            let is_rival =
                |waiter: &Ticket| waiter.priority >= request.priority && waiter.name != own;
            if shared.taken.elapsed() < TIME_LIMIT || !lease.is_wanted(is_rival)? {
                return Ok(Some(self.turn(shared.clone(), request, lease.gpus().into())));
            }
        }
        Ok(None)
    }
}

impl Turn {
    /// What the job asked for, narrowed to the GPUs that it has.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// For a job to call between batches. If the GPUs must be given up, it calls `finish` to wait
    /// for the work that they have, and returns once they are held again. If it waited, it
    /// says when they were given up.
    pub fn checkpoint<E: From<Error>>(
        &self,
        finish: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<Instant>, E> {
        let mut has_waited = false;
        let mut slot = loop {
            self.request.cancellation.check()?;
            match lock(&self.shared.lease) {
                slot if slot.is_some() => break slot,
                away => drop(away),
            }
            has_waited = true;
            thread::sleep(POLL);
        };
        let lease = slot.as_mut().expect("it was just seen");
        lease.again.cancellation.clone_from(&self.request.cancellation);
        if !lease.must_yield()? {
            return Ok(has_waited.then(|| *lock(&self.shared.yielded)));
        }
        let mut away = Away(&self.shared, slot.take());
        let yielded = Instant::now();
        *lock(&self.shared.yielded) = yielded;
        drop(slot);
        finish()?;
        away.1.as_mut().expect("it was just taken").wait_again()?;
        Ok(Some(yielded))
    }

    /// Runs long work on the host, such as compiling, and meanwhile gives way as often as asked.
    pub fn during<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        thread::scope(|scope| {
            let worker = thread::Builder::new().spawn_scoped(scope, work);
            let worker = worker.map_err(|error| Error::Thread(error.to_string()))?;
            while !worker.is_finished() {
                self.checkpoint(|| Result::Ok(()))?;
                thread::sleep(POLL);
            }
            Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }
}

/// Puts a lease back however its wait ends, for the next job to wait with.
struct Away<'a>(&'a Shared, Option<Lease>);

impl Drop for Away<'_> {
    fn drop(&mut self) {
        *lock(&self.0.lease) = self.1.take();
    }
}
