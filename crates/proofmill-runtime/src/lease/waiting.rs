//! Waiting for GPUs, by priority and then in order of arrival.

use std::{
    thread,
    time::{Duration, Instant, SystemTime},
};

use super::{
    Bellperson, LockFolder, Priority, Request, Role, Ticket,
    bellperson::BellpersonFile,
    folder::{LockAttempt, TicketFile},
    lock_file::LockFile,
};
use crate::{Error, Result};

/// How often a waiter checks the folder. One with no heartbeat for [`WAITER_DEADLINE`] is skipped.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(1);
const WAITER_DEADLINE: Duration = Duration::from_secs(2);
const REPORT_AFTER: Duration = Duration::from_secs(1);

/// Each GPU has this many numbered lock files. A process takes the first that is a regular file and
/// isn't locked by an unresponsive holder. So the processes that bypass such a holder still exclude
/// each other.
const MAX_LOCK_FILES: usize = 64;

/// The locks on some GPUs, and the holder's ticket. Fields drop in order, so the locks are released
/// before the ticket's file is removed.
pub(super) struct Grant {
    pub(super) ticket: Ticket,
    pub(super) bellperson: Vec<BellpersonFile>,
    pub(super) locks: Vec<LockFile>,
    pub(super) ticket_file: TicketFile,
}

/// A snapshot of the other processes that hold or wait for GPUs.
pub(super) struct Contenders {
    holders: Vec<Ticket>,
    waiters: Vec<Ticket>,
    unresponsive_holders: Vec<Ticket>,
    /// Waiters with no heartbeat within the holder deadline. One may have stopped after taking a
    /// lock and before posting its holder's ticket.
    stalled: Vec<Ticket>,
    /// Whether all GPUs must be left to bellperson right now.
    is_bellpersons_turn: bool,
}

impl Contenders {
    pub(super) fn read(folder: &LockFolder, request: &Request, own: &Ticket) -> Result<Self> {
        let mut others = folder.tickets_of(&[Role::Holds, Role::Waits])?;
        // Ignore the flag if a proofmill job may have raised it, since tickets order those jobs.
        let is_bellpersons_turn = match &request.bellperson {
            Some(locks) => {
                (!others.iter().any(|ticket| ticket.raises_flag) && locks.is_flag_raised()?)
                    || (request.priority < Priority::Urgent && locks.is_gap())
            }
            None => false,
        };
        others.retain(|ticket| ticket.name != own.name);
        let (holders, mut waiters): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|ticket| ticket.role == Role::Holds);
        let is_stalled = |waiter: &mut Ticket| waiter.silence > request.holder_deadline;
        let stalled = waiters.extract_if(.., is_stalled).collect();
        waiters.retain(|waiter| waiter.silence < WAITER_DEADLINE);
        let is_unresponsive =
            |holder: &Ticket| holder.preemptible && holder.silence > request.holder_deadline;
        let (unresponsive_holders, holders) = holders.into_iter().partition(is_unresponsive);
        Ok(Self { holders, waiters, unresponsive_holders, stalled, is_bellpersons_turn })
    }

    fn has_unresponsive_holder(&self, gpu: &str) -> bool {
        self.unresponsive_holders.iter().chain(&self.stalled).any(|holder| holder.includes_gpu(gpu))
    }

    fn is_held(&self, gpu: &str) -> bool {
        self.holders.iter().any(|holder| holder.includes_gpu(gpu))
    }

    /// Whether a holder's GPUs have been taken over, are bellperson's now, or are needed by a waiter for which
    /// `counts` is true.
    pub(super) fn claim(&self, holder: &Ticket, counts: impl Fn(&Ticket) -> bool) -> bool {
        let needs_them = |waiter: &Ticket| {
            let free =
                waiter.gpus.iter().filter(|gpu| !holder.includes_gpu(gpu) && !self.is_held(gpu));
            free.count() < waiter.count && holder.gpus.iter().any(|gpu| waiter.includes_gpu(gpu))
        };
        self.is_bellpersons_turn
            || holder.gpus.iter().any(|gpu| self.is_held(gpu))
            || self.waiters.iter().any(|waiter| counts(waiter) && needs_them(waiter))
    }

    /// This GPU's holders, and the waiters that will be served before `own`.
    fn ahead<'a>(&'a self, own: &'a Ticket, gpu: &'a str) -> impl Iterator<Item = &'a Ticket> {
        let earlier = self.waiters.iter().filter(|waiter| waiter.rank() < own.rank());
        self.holders.iter().chain(earlier).filter(move |ticket| ticket.includes_gpu(gpu))
    }

    /// Whether nobody has a better claim to this GPU than `own`.
    fn is_open(&self, own: &Ticket, gpu: &str) -> bool {
        !self.is_bellpersons_turn && self.ahead(own, gpu).next().is_none()
    }

    fn describe(&self, own: &Ticket) -> String {
        let describe = |gpu: &String| match self.ahead(own, gpu).next() {
            Some(first) if first.role == Role::Holds => format!("{gpu} is held by {first}"),
            Some(first) => format!("{gpu} is awaited by {first}"),
            None if self.is_bellpersons_turn => format!("{gpu} is wanted by bellperson"),
            None if self.has_unresponsive_holder(gpu) => {
                format!("{gpu} is held by an unresponsive process")
            }
            None => {
                format!("{gpu} is free, or held by bellperson or another process with no ticket")
            }
        };
        Vec::from_iter(own.gpus.iter().map(describe)).join("; ")
    }

    fn lock(&self, folder: &LockFolder, gpu: &str) -> Result<Option<(usize, LockFile)>> {
        let is_unresponsive = |level| {
            let mut held = self
                .unresponsive_holders
                .iter()
                .flat_map(|holder| holder.gpus.iter().zip(&holder.levels));
            held.any(|(theirs, &their_level)| theirs == gpu && their_level == level)
        };
        let mut stalled = self.stalled.iter().filter(|waiter| waiter.includes_gpu(gpu));
        for level in 0..MAX_LOCK_FILES {
            match folder.try_lock(gpu, level)? {
                LockAttempt::Locked(file) => return Ok(Some((level, file))),
                LockAttempt::Busy if !is_unresponsive(level) && stalled.next().is_none() => {
                    return Ok(None);
                }
                LockAttempt::Busy | LockAttempt::NotAFile => {}
            }
        }
        Err(folder.unusable(format!("none of the lock files of {gpu} can be used")))
    }

    /// Takes all the GPUs that a waiter needs, or none.
    fn take(&self, folder: &LockFolder, request: &Request, own: &Ticket) -> Result<Option<Grant>> {
        let open: Vec<_> = own.gpus.iter().filter(|gpu| self.is_open(own, gpu)).collect();
        if open.len() < own.count {
            return Ok(None);
        }
        let (since, mut locks, mut bellperson) = (SystemTime::now(), Vec::new(), Vec::new());
        let mut ticket = Ticket { gpus: Vec::new(), role: Role::Holds, since, ..own.clone() };
        for gpu in open {
            let Some((level, file)) = self.lock(folder, gpu)? else { continue };
            let lock_theirs =
                |locks: &Bellperson| locks.lock(gpu, self.has_unresponsive_holder(gpu));
            let Some(theirs) =
                request.bellperson.as_ref().map_or(Ok(Some(Vec::new())), lock_theirs)?
            else {
                continue;
            };
            ticket.gpus.push(gpu.clone());
            ticket.levels.push(level);
            locks.push(file);
            bellperson.extend(theirs);
            if ticket.gpus.len() == own.count {
                // The last holder may have yielded to a waiter that came after this snapshot. Its ticket was posted
                // before the locks were released, so a snapshot that is taken under the locks has it.
                let now = Self::read(folder, request, own)?;
                if !ticket.gpus.iter().all(|gpu| now.is_open(own, gpu)) {
                    break;
                }
                let ticket_file = folder.post(&mut ticket)?;
                return Ok(Some(Grant { ticket, bellperson, locks, ticket_file }));
            }
        }
        Ok(None)
    }
}

/// A job that is waiting for GPUs.
pub(super) struct Waiter<'a> {
    folder: &'a LockFolder,
    request: &'a Request,
    pub(super) own: Ticket,
    /// bellperson's priority flag. It is dropped before the ticket that marks it as ours.
    flag: Option<LockFile>,
    ticket_file: TicketFile,
    started: Instant,
    has_reported: bool,
}

impl<'a> Waiter<'a> {
    /// Posts a waiter's ticket, ranked as if it had `arrived` at that time.
    pub(super) fn new(
        folder: &'a LockFolder,
        request: &'a Request,
        arrived: SystemTime,
    ) -> Result<Self> {
        let (count, among) = (request.count, request.gpus.len());
        if !(1..=among).contains(&count) {
            return Err(Error::LeaseSize { count, among });
        }
        let mut own = Ticket::new(request, Role::Waits, arrived);
        let ticket_file = folder.post(&mut own)?;
        Ok(Self {
            folder,
            request,
            own,
            flag: None,
            ticket_file,
            started: Instant::now(),
            has_reported: false,
        })
    }

    /// Tries once to take the GPUs.
    pub(super) fn poll(&mut self) -> Result<Option<Grant>> {
        self.request.cancellation.check()?;
        if let Some(locks) =
            self.request.bellperson.as_ref().filter(|_| self.own.raises_flag && self.flag.is_none())
        {
            self.flag = locks.raise_flag()?;
        }
        let contenders = Contenders::read(self.folder, self.request, &self.own)?;
        let mut grant = contenders.take(self.folder, self.request, &self.own)?;
        grant.iter_mut().for_each(|grant| grant.locks.extend(self.flag.take()));
        Ok(grant)
    }

    /// Sleeps until the next poll, or fails if the request has timed out.
    pub(super) fn pause(&mut self) -> Result<()> {
        let (request, waited) = (self.request, self.started.elapsed());
        let obstacles = || {
            Contenders::read(self.folder, request, &self.own)
                .map(|contenders| contenders.describe(&self.own))
        };
        if let Some(timeout) = request.timeout.filter(|&timeout| waited >= timeout) {
            return Err(Error::LeaseTimeout(timeout, obstacles()?));
        }
        if let Some(report) =
            request.on_wait.as_ref().filter(|_| !self.has_reported && waited > REPORT_AFTER)
        {
            report(&obstacles()?);
            self.has_reported = true;
        }
        thread::sleep(POLL_INTERVAL);
        if !self.ticket_file.heartbeat() {
            self.ticket_file = self.folder.post(&mut self.own)?;
        }
        Ok(())
    }

    pub(super) fn wait(mut self) -> Result<Grant> {
        loop {
            match self.poll()? {
                Some(grant) => return Ok(grant),
                None => self.pause()?,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_with_an_old_snapshot_leaves_the_gpu_to_whoever_is_now_ahead() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = LockFolder::open(scratch.path()).unwrap();
        let request = |priority| Request { priority, ..Request::new("job", ["GPU-0".to_owned()]) };
        let (normal, now) = (request(Priority::Normal), SystemTime::now());
        let slow = Waiter::new(&folder, &normal, now).unwrap();
        let snapshot = Contenders::read(&folder, &normal, &slow.own).unwrap();
        let takes = || snapshot.take(&folder, &normal, &slow.own).unwrap().is_some();

        // A higher priority, and then a job that has yielded and keeps its place.
        for (priority, arrived) in
            [(Priority::Critical, now + POLL_INTERVAL), (Priority::Normal, now - POLL_INTERVAL)]
        {
            let request = request(priority);
            let mut ahead = Waiter::new(&folder, &request, arrived).unwrap();
            assert!(!takes(), "{priority:?}");
            assert!(ahead.poll().unwrap().is_some(), "{priority:?}");
        }
        assert!(takes());
    }
}
