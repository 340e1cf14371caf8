//! Sharing one lease among a process's jobs of equal priority.

use std::{
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;

use super::{
    Bellperson, Lease, LockFolder, Request, Role, Ticket,
    waiting::{Contenders, POLL_INTERVAL, Waiter},
};
use crate::{Error, Result};

/// A lease older than this accepts no new job while another of equal or higher priority is waiting.
const MAX_JOIN_AGE: Duration = Duration::from_millis(250);

/// Lets threads pipeline their jobs under shared leases. A lease is held only while it has a job.
/// Jobs of different priorities never share one, and so preempt each other as processes do.
pub struct SharedLeases {
    folder: LockFolder,
    held: Mutex<Vec<(Weak<Tenure>, Arc<Shared>)>>,
}

struct Shared {
    /// `None` while one of the jobs has taken the lease out to yield and wait.
    lease: Mutex<Option<Lease>>,
    taken: Instant,
    /// When the lease last yielded.
    yielded: Mutex<Instant>,
}

/// What a lease's jobs own together. The lease ends with it, whoever else can still see the [`Shared`].
struct Tenure(Arc<Shared>);

impl Drop for Tenure {
    fn drop(&mut self) {
        *self.0.lease.lock() = None;
    }
}

/// One job's share of a lease, which lasts until this and its clones are dropped.
#[derive(Clone)]
#[must_use]
pub struct Turn {
    tenure: Arc<Tenure>,
    pub(super) folder: LockFolder,
    /// The job's request, narrowed to the GPUs that were granted.
    request: Arc<Request>,
}

impl SharedLeases {
    /// Starts with no lease.
    pub fn new(folder: LockFolder) -> Self {
        Self { folder, held: Mutex::default() }
    }

    /// The lock folder.
    pub fn folder(&self) -> &LockFolder {
        &self.folder
    }

    /// Waits until a job may use GPUs. If it has a choice of GPUs, it prefers free ones to sharing
    /// a lease. A thread that already has a turn must not ask for another.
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
                let tenure = Arc::new(Tenure(shared.clone()));
                self.held.lock().push((Arc::downgrade(&tenure), shared));
                return Ok(self.turn(tenure, request, gpus));
            }
            match self.share(request, &waiter.own.name)? {
                Some(turn) => return Ok(turn),
                None => waiter.pause()?,
            }
        }
    }

    /// The GPUs that a request would probably get, so that they can be opened in advance. Returns
    /// `None` if opening them would disturb bellperson or a holder that can't be preempted.
    pub fn likely(&self, request: &Request) -> Result<Option<Vec<String>>> {
        let holders = self.folder.tickets_of(&[Role::Holds])?;
        let mut gpus = request.gpus.clone();
        gpus.retain(|gpu| {
            holders.iter().all(|holder| holder.preemptible || !holder.includes_gpu(gpu))
        });
        gpus.sort_by_key(|gpu| holders.iter().any(|holder| holder.includes_gpu(gpu)));
        let is_allowed = !request.bellperson.as_ref().map_or(Ok(false), Bellperson::is_running)?;
        Ok(gpus.get(..request.count).filter(|_| is_allowed).map(Vec::from))
    }

    fn turn(&self, tenure: Arc<Tenure>, request: &Request, gpus: Vec<String>) -> Turn {
        let request = Arc::new(Request { gpus, timeout: None, ..request.clone() });
        Turn { tenure, folder: self.folder.clone(), request }
    }

    /// Joins the suitable lease that has the fewest jobs. `own` names the job's own waiting ticket.
    ///
    /// Waiting jobs call this all the time, so it must not extend a lease that it doesn't join. It has no
    /// [`Tenure`] until it joins, gives no heartbeat, and reads the folder without the lease's lock.
    fn share(&self, request: &Request, own: &str) -> Result<Option<Turn>> {
        let mut held = self.held.lock();
        held.retain(|(tenure, _)| tenure.strong_count() > 0);
        let mut all = held.clone();
        drop(held);
        all.sort_by_cached_key(|(tenure, _)| tenure.strong_count());
        let suits = |ticket: &&Ticket| {
            (ticket.priority, ticket.count) == (request.priority, request.count)
                && ticket.gpus.iter().all(|gpu| request.gpus.contains(gpu))
        };
        let is_rival = |waiter: &Ticket| waiter.priority >= request.priority && waiter.name != own;
        for (tenure, shared) in all {
            let ticket =
                shared.lease.lock().as_ref().and_then(Lease::ticket).filter(suits).cloned();
            let Some(ticket) = ticket else { continue };
            let admits = shared.taken.elapsed() < MAX_JOIN_AGE
                || !Contenders::read(&self.folder, request, &ticket)?.claim(&ticket, is_rival);
            if admits && let Some(tenure) = tenure.upgrade() {
                return Ok(Some(self.turn(tenure, request, ticket.gpus)));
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

    /// Yields the GPUs if they are needed elsewhere. A job calls this between batches.
    ///
    /// To yield, it calls `finish` to wait for the work already on the GPUs, releases them, and
    /// waits until they are held again. If the job had to wait, it returns the time of the yield.
    pub fn checkpoint<E: From<Error>>(
        &self,
        finish: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<Instant>, E> {
        let (shared, mut has_waited) = (&self.tenure.0, false);
        let mut guard = loop {
            self.request.cancellation.check()?;
            match shared.lease.lock() {
                guard if guard.is_some() => break guard,
                empty => drop(empty),
            }
            has_waited = true;
            thread::sleep(POLL_INTERVAL);
        };
        let lease = guard.as_mut().expect("it was just seen");
        lease.request.cancellation.clone_from(&self.request.cancellation);
        if !lease.must_yield()? {
            return Ok(has_waited.then(|| *shared.yielded.lock()));
        }
        // Put the lease back however the wait ends, so that another job can wait with it.
        let mut lease = scopeguard::guard(guard.take(), |lease| *shared.lease.lock() = lease);
        let yielded = Instant::now();
        *shared.yielded.lock() = yielded;
        drop(guard);
        finish()?;
        lease.as_mut().expect("it was just taken").wait_again()?;
        Ok(Some(yielded))
    }

    /// Runs long host work, such as compiling, on another thread. Meanwhile this thread keeps the
    /// lease alive, and yields it when required.
    pub fn during<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        thread::scope(|scope| {
            let worker = thread::Builder::new().spawn_scoped(scope, work);
            let worker = worker.map_err(|error| Error::Thread(error.to_string()))?;
            while !worker.is_finished() {
                self.checkpoint(|| Result::Ok(()))?;
                thread::sleep(POLL_INTERVAL);
            }
            Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }
}
