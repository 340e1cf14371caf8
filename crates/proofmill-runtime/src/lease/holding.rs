//! Holding GPUs, and yielding them.

use std::{
    mem,
    time::{Duration, Instant, SystemTime},
};

use proofmill_host::os::inherit_across_exec;

use super::{
    LockFolder, Request, Ticket,
    bellperson::BellpersonFile,
    waiting::{Contenders, Grant, Waiter},
};
use crate::{Error, Result};

/// `must_yield` reads the folder at most this often.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Exclusive use of some GPUs. Dropping it releases them.
pub struct Lease {
    pub(super) folder: LockFolder,
    /// The request to repeat after yielding. It names the granted GPUs, which have the job's
    /// memory.
    pub(super) request: Request,
    arrived: SystemTime,
    /// `None` after a failed `wait_again`.
    grant: Option<Grant>,
    last_poll: Instant,
}

impl LockFolder {
    /// Waits for GPUs. Waiters are served by priority, and then in order of arrival.
    pub fn acquire(&self, request: &Request) -> Result<Lease> {
        Ok(Lease::new(self, request, Waiter::new(self, request, SystemTime::now())?.wait()?))
    }
}

impl Lease {
    pub(super) fn new(folder: &LockFolder, request: &Request, grant: Grant) -> Self {
        let request = Request { gpus: grant.ticket.gpus.clone(), timeout: None, ..request.clone() };
        let (folder, arrived) = (folder.clone(), grant.ticket.arrived);
        Self { folder, request, arrived, grant: Some(grant), last_poll: Instant::now() }
    }

    /// The UUIDs of its GPUs.
    pub fn gpus(&self) -> &[String] {
        &self.request.gpus
    }

    /// Its ticket, or `None` after a failed `wait_again`.
    pub(super) fn ticket(&self) -> Option<&Ticket> {
        self.grant.as_ref().map(|grant| &grant.ticket)
    }

    /// Whether to stop using the GPUs and call [`wait_again`](Self::wait_again). That is so if a
    /// higher priority or bellperson needs one of them, or if another process considered this one
    /// hung and took over. This call is also the holder's heartbeat, and is cheap enough to make
    /// before every batch.
    pub fn must_yield(&mut self) -> Result<bool> {
        self.request.cancellation.check()?;
        if self.grant.is_some() && self.last_poll.elapsed() < MIN_POLL_INTERVAL {
            return Ok(false);
        }
        let Some(Grant { ticket, ticket_file, bellperson, .. }) = &mut self.grant else {
            return Ok(true);
        };
        let is_seen = ticket_file.heartbeat();
        let contenders = Contenders::read(&self.folder, &self.request, ticket)?;
        let must_go = !is_seen
            || contenders.claim(ticket, |waiter| waiter.priority > ticket.priority)
            || bellperson.iter().any(BellpersonFile::is_superseded);
        if !must_go {
            self.last_poll = Instant::now();
        }
        Ok(must_go)
    }

    /// Releases the GPUs and waits for the same ones, with no timeout. The job keeps its time of
    /// arrival, and so its place among the waiters.
    pub fn wait_again(&mut self) -> Result<()> {
        let waiter = Waiter::new(&self.folder, &self.request, self.arrived)?;
        // Release only after the waiter's ticket is posted, so that no later arrival gets in first.
        self.grant = None;
        self.grant = Some(waiter.wait()?);
        Ok(())
    }

    /// Passes the lease to the programs that this process executes or spawns, until the last of
    /// them exits. Those programs can't request memory, so all that other processes keep is
    /// requested first. The lease should not be preemptible.
    pub fn keep_across_exec(mut self) -> Result<()> {
        self.ask_for_all_memory()?;
        let grant = self.grant.take().ok_or(Error::Cancelled)?;
        let theirs = grant.bellperson.iter().flat_map(|held| &held.file);
        for file in
            grant.locks.iter().chain(theirs).map(|lock| &lock.0).chain([&grant.ticket_file.file])
        {
            inherit_across_exec(file).map_err(|error| self.folder.unusable(error))?;
        }
        mem::forget(grant);
        Ok(())
    }
}
