//! Holding GPUs, and giving way.

use std::{
    mem,
    time::{Duration, Instant, SystemTime},
};

use rustix::io::{FdFlags, fcntl_setfd};

use super::{
    LockFolder, Request, Ticket,
    bellperson::Held,
    line::{Grant, Line, Waiter},
};
use crate::{Error, Result};

/// Asked more often than this, a holder doesn't read the folder again.
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// GPUs that no other process uses. Dropping it frees them.
pub struct Lease {
    pub(super) folder: LockFolder,
    /// What to ask for after yielding: the same GPUs, since the job's memory is there.
    pub(super) again: Request,
    arrived: SystemTime,
    /// It has none after a failed wait.
    grant: Option<Grant>,
    looked: Instant,
}

impl LockFolder {
    /// Waits for GPUs. Waiters are served by priority, and then in order of arrival.
    pub fn acquire(&self, request: &Request) -> Result<Lease> {
        Ok(Lease::new(self, request, Waiter::new(self, request, SystemTime::now())?.wait()?))
    }
}

impl Lease {
    pub(super) fn new(folder: &LockFolder, request: &Request, grant: Grant) -> Self {
        let again = Request { gpus: grant.ticket.gpus.clone(), timeout: None, ..request.clone() };
        let (folder, arrived) = (folder.clone(), grant.ticket.arrived);
        Self { folder, again, arrived, grant: Some(grant), looked: Instant::now() }
    }

    /// The UUIDs of its GPUs.
    pub fn gpus(&self) -> &[String] {
        &self.again.gpus
    }

    /// Whether to stop using the GPUs and [`wait_again`](Self::wait_again): a higher priority or
    /// bellperson needs one, or another process took this one for hung and went ahead. Asking is what
    /// shows that the holder is alive, and is cheap enough to do before every batch.
    pub fn must_yield(&mut self) -> Result<bool> {
        self.again.cancellation.check()?;
        if self.grant.is_some() && self.looked.elapsed() < LOOK_EVERY {
            return Ok(false);
        }
        let ours = self.again.priority;
        self.is_wanted(|waiter| waiter.priority > ours)
    }

    /// Whether the GPUs are lost, or needed by a waiter that `counts`.
    pub(super) fn is_wanted(&mut self, counts: impl Fn(&Ticket) -> bool) -> Result<bool> {
        let Some(Grant { ticket, posted, bellperson, .. }) = &mut self.grant else {
            return Ok(true);
        };
        let is_seen = posted.beat();
        let line = Line::read(&self.folder, &self.again, ticket)?;
        let is_wanted = line.waiters.iter().filter(|waiter| counts(waiter)).any(|waiter| {
            let free = waiter.gpus.iter().filter(|gpu| !ticket.names(gpu) && !line.is_held(gpu));
            free.count() < waiter.count && ticket.gpus.iter().any(|gpu| waiter.names(gpu))
        });
        let must_go = !is_seen
            || is_wanted
            || line.is_bellpersons_turn
            || bellperson.iter().any(Held::is_superseded)
            || ticket.gpus.iter().any(|gpu| line.is_held(gpu));
        if !must_go {
            self.looked = Instant::now();
        }
        Ok(must_go)
    }

    /// Frees the GPUs, and waits for the same ones, in its old place in the line and with no timeout.
    pub fn wait_again(&mut self) -> Result<()> {
        let waiter = Waiter::new(&self.folder, &self.again, self.arrived)?;
        // Only now, so that no later arrival slips in.
        self.grant = None;
        self.grant = Some(waiter.wait()?);
        Ok(())
    }

    /// Leaves the GPUs to the programs that this process becomes or starts, until the last of them
    /// ends. Those can't ask for memory, so all that others keep is asked for first. The request should
    /// not have been preemptible.
    pub fn bequeath(mut self) -> Result<()> {
        self.ask_for_all_memory()?;
        let grant = self.grant.take().ok_or(Error::Cancelled)?;
        let theirs = grant.bellperson.iter().flat_map(|held| &held.file);
        for file in grant.locks.iter().chain(theirs).map(|lock| &lock.0).chain([&grant.posted.file])
        {
            fcntl_setfd(file, FdFlags::empty()).map_err(|error| self.folder.unusable(error))?;
        }
        mem::forget(grant);
        Ok(())
    }
}
