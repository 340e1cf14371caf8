//! Waiting for GPUs, in order.

use std::{
    thread,
    time::{Duration, Instant, SystemTime},
};

use super::{
    Bellperson, LockFolder, Priority, Request, Role, Ticket,
    bellperson::Held,
    folder::{Attempt, Posted},
    lock_file::LockFile,
};
use crate::{Error, Result};

/// A waiter looks this often. One that is silent for [`WAITER_DEADLINE`] is passed over.
pub(super) const POLL: Duration = Duration::from_millis(1);
const WAITER_DEADLINE: Duration = Duration::from_secs(2);
const TELL_AFTER: Duration = Duration::from_secs(1);

/// A GPU has a series of lock files. The first that isn't garbage or a silent holder's is the one
/// to take, so that those who go ahead still exclude each other.
const LEVELS: usize = 64;

/// GPUs that are held, and the ticket that says so. The locks go first when this is dropped.
pub(super) struct Grant {
    pub(super) ticket: Ticket,
    pub(super) bellperson: Vec<Held>,
    pub(super) locks: Vec<LockFile>,
    pub(super) posted: Posted,
}

/// The other processes, as one of them sees them.
pub(super) struct Line {
    pub(super) holders: Vec<Ticket>,
    pub(super) waiters: Vec<Ticket>,
    silent_holders: Vec<Ticket>,
    /// Waiters that are as silent. One may have stopped between taking a lock and saying so.
    stalled: Vec<Ticket>,
    /// Whether every GPU must be left to bellperson just now.
    pub(super) is_bellpersons_turn: bool,
}

impl Line {
    pub(super) fn read(folder: &LockFolder, request: &Request, own: &Ticket) -> Result<Self> {
        let mut others = folder.tickets_of(&[Role::Holds, Role::Waits])?;
        // A flag of ours is for bellperson. Among ourselves the tickets decide.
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
        let is_silent =
            |holder: &Ticket| holder.preemptible && holder.silence > request.holder_deadline;
        let (silent_holders, holders) = holders.into_iter().partition(is_silent);
        Ok(Self { holders, waiters, silent_holders, stalled, is_bellpersons_turn })
    }

    fn has_silent_holder(&self, gpu: &str) -> bool {
        self.silent_holders.iter().chain(&self.stalled).any(|holder| holder.names(gpu))
    }

    pub(super) fn is_held(&self, gpu: &str) -> bool {
        self.holders.iter().any(|holder| holder.names(gpu))
    }

    /// Those who hold this GPU, or are to have it first.
    fn ahead<'a>(&'a self, own: &'a Ticket, gpu: &'a str) -> impl Iterator<Item = &'a Ticket> {
        let earlier = self.waiters.iter().filter(|waiter| waiter.rank() < own.rank());
        self.holders.iter().chain(earlier).filter(move |ticket| ticket.names(gpu))
    }

    fn describe(&self, own: &Ticket) -> String {
        let describe = |gpu: &String| match self.ahead(own, gpu).next() {
            Some(first) if first.role == Role::Holds => format!("{gpu} is held by {first}"),
            Some(first) => format!("{gpu} is awaited by {first}"),
            None if self.is_bellpersons_turn => format!("{gpu} is wanted by bellperson"),
            None if self.has_silent_holder(gpu) => format!("{gpu} is held by a silent process"),
            None => {
                format!("{gpu} is free, or held by bellperson or another process with no ticket")
            }
        };
        Vec::from_iter(own.gpus.iter().map(describe)).join("; ")
    }

    fn lock(&self, folder: &LockFolder, gpu: &str) -> Result<Option<(usize, LockFile)>> {
        let is_silent = |level| {
            let mut held = self
                .silent_holders
                .iter()
                .flat_map(|holder| holder.gpus.iter().zip(&holder.levels));
            held.any(|(theirs, &their_level)| theirs == gpu && their_level == level)
        };
        let mut stalled = self.stalled.iter().filter(|waiter| waiter.names(gpu));
        for level in 0..LEVELS {
            match folder.try_lock(gpu, level)? {
                Attempt::Taken(file) => return Ok(Some((level, file))),
                Attempt::Busy if !is_silent(level) && stalled.next().is_none() => return Ok(None),
                Attempt::Busy | Attempt::Garbage => {}
            }
        }
        Err(folder.unusable(format!("none of the lock files of {gpu} can be used")))
    }

    /// Takes all the GPUs that a waiter needs, or none.
    fn take(&self, folder: &LockFolder, request: &Request, own: &Ticket) -> Result<Option<Grant>> {
        let open: Vec<_> =
            own.gpus.iter().filter(|gpu| self.ahead(own, gpu).next().is_none()).collect();
        if open.len() < own.count || self.is_bellpersons_turn {
            return Ok(None);
        }
        let (since, mut locks, mut bellperson) = (SystemTime::now(), Vec::new(), Vec::new());
        let mut ticket = Ticket { gpus: Vec::new(), role: Role::Holds, since, ..own.clone() };
        for gpu in open {
            let Some((level, file)) = self.lock(folder, gpu)? else { continue };
            let lock_theirs = |locks: &Bellperson| locks.lock(gpu, self.has_silent_holder(gpu));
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
                return Ok(Some(Grant {
                    posted: folder.post(&mut ticket)?,
                    ticket,
                    bellperson,
                    locks,
                }));
            }
        }
        Ok(None)
    }
}

/// A place in the line.
pub(super) struct Waiter<'a> {
    folder: &'a LockFolder,
    request: &'a Request,
    pub(super) own: Ticket,
    /// It is lowered before the ticket that explains it goes.
    flag: Option<LockFile>,
    posted: Posted,
    started: Instant,
    has_told: bool,
}

impl<'a> Waiter<'a> {
    /// Takes the place of one that `arrived` then.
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
        let posted = folder.post(&mut own)?;
        Ok(Self {
            folder,
            request,
            own,
            flag: None,
            posted,
            started: Instant::now(),
            has_told: false,
        })
    }

    /// Looks once.
    pub(super) fn poll(&mut self) -> Result<Option<Grant>> {
        self.request.cancellation.check()?;
        if let Some(locks) =
            self.request.bellperson.as_ref().filter(|_| self.own.raises_flag && self.flag.is_none())
        {
            self.flag = locks.raise_flag()?;
        }
        let line = Line::read(self.folder, self.request, &self.own)?;
        let mut grant = line.take(self.folder, self.request, &self.own)?;
        grant.iter_mut().for_each(|grant| grant.locks.extend(self.flag.take()));
        Ok(grant)
    }

    /// Waits until it is time to look again, unless the time is up.
    pub(super) fn pause(&mut self) -> Result<()> {
        let (request, waited) = (self.request, self.started.elapsed());
        let obstacles =
            || Line::read(self.folder, request, &self.own).map(|line| line.describe(&self.own));
        if let Some(timeout) = request.timeout.filter(|&timeout| waited >= timeout) {
            return Err(Error::LeaseTimeout(timeout, obstacles()?));
        }
        if let Some(tell) =
            request.on_wait.as_ref().filter(|_| !self.has_told && waited > TELL_AFTER)
        {
            tell(&obstacles()?);
            self.has_told = true;
        }
        thread::sleep(POLL);
        if !self.posted.beat() {
            self.posted = self.folder.post(&mut self.own)?;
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
