//! Waiting for GPUs, in order.

use std::{
    fs::File,
    thread,
    time::{Duration, Instant, SystemTime},
};

use super::{
    LockFolder, Request, Ticket,
    folder::{Attempt, Posted},
};
use crate::{Error, Result};

/// A waiter looks this often. One that is silent for [`WAITER_DEADLINE`] is passed over.
const POLL: Duration = Duration::from_millis(1);
const WAITER_DEADLINE: Duration = Duration::from_secs(2);
const TELL_AFTER: Duration = Duration::from_secs(1);

/// A GPU has a series of lock files. The first that isn't garbage or a silent holder's is the one
/// to take, so that those who go ahead still exclude each other.
const LEVELS: usize = 64;

/// GPUs that are held, and the ticket that says so. The ticket goes first when this is dropped.
pub(super) struct Grant {
    pub(super) ticket: Ticket,
    pub(super) posted: Posted,
    pub(super) locks: Vec<File>,
}

/// The other processes, as one of them sees them.
pub(super) struct Line {
    pub(super) holders: Vec<Ticket>,
    pub(super) waiters: Vec<Ticket>,
    silent_holders: Vec<Ticket>,
}

impl Line {
    pub(super) fn read(folder: &LockFolder, request: &Request, own: &Ticket) -> Result<Self> {
        let others = folder.tickets()?.into_iter().filter(|ticket| ticket.name != own.name);
        let (holders, mut waiters): (Vec<_>, Vec<_>) = others.partition(|ticket| ticket.holds);
        waiters.retain(|waiter| waiter.silence < WAITER_DEADLINE);
        let is_silent =
            |holder: &Ticket| holder.preemptible && holder.silence > request.holder_deadline;
        let (silent_holders, holders) = holders.into_iter().partition(is_silent);
        Ok(Self { holders, waiters, silent_holders })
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
        let describe = |gpu: &String| {
            let Some(first) = self.ahead(own, gpu).next() else {
                let is_tried = self.silent_holders.iter().any(|holder| holder.names(gpu));
                return format!(
                    "{gpu} is {}",
                    if is_tried {
                        "held by a silent process"
                    } else {
                        "free, or locked with no ticket"
                    }
                );
            };
            format!("{gpu} is {} by {first}", if first.holds { "held" } else { "awaited" })
        };
        Vec::from_iter(own.gpus.iter().map(describe)).join("; ")
    }

    fn lock(&self, folder: &LockFolder, gpu: &str) -> Result<Option<(usize, File)>> {
        let is_silent = |level| {
            let mut held = self
                .silent_holders
                .iter()
                .flat_map(|holder| holder.gpus.iter().zip(&holder.levels));
            held.any(|(theirs, &their_level)| theirs == gpu && their_level == level)
        };
        for level in 0..LEVELS {
            match folder.try_lock(gpu, level)? {
                Attempt::Taken(file) => return Ok(Some((level, file))),
                Attempt::Busy if !is_silent(level) => return Ok(None),
                Attempt::Busy | Attempt::Garbage => {}
            }
        }
        Err(folder.unusable(format!("none of the lock files of {gpu} can be used")))
    }

    /// Takes all the GPUs that a waiter needs, or none.
    fn take(&self, folder: &LockFolder, own: &Ticket) -> Result<Option<Grant>> {
        let open: Vec<_> =
            own.gpus.iter().filter(|gpu| self.ahead(own, gpu).next().is_none()).collect();
        if open.len() < own.count {
            return Ok(None);
        }
        let since = SystemTime::now();
        let (mut ticket, mut locks) =
            (Ticket { gpus: Vec::new(), holds: true, since, ..own.clone() }, Vec::new());
        for gpu in open {
            let Some((level, file)) = self.lock(folder, gpu)? else { continue };
            ticket.gpus.push(gpu.clone());
            ticket.levels.push(level);
            locks.push(file);
            if locks.len() == own.count {
                return Ok(Some(Grant { posted: folder.post(&mut ticket)?, ticket, locks }));
            }
        }
        Ok(None)
    }
}

/// Waits for a request's GPUs, in the place of one that `arrived` then. `previous` is given up once
/// that place is taken, so that no later arrival slips in.
pub(super) fn wait(
    folder: &LockFolder,
    request: &Request,
    arrived: SystemTime,
    previous: Option<Grant>,
) -> Result<Grant> {
    let mut own = Ticket {
        pid: std::process::id(),
        job: request.job.clone(),
        priority: request.priority,
        gpus: request.gpus.clone(),
        count: request.count,
        holds: false,
        preemptible: request.preemptible,
        arrived,
        since: SystemTime::now(),
        silence: Duration::ZERO,
        levels: Vec::new(),
        name: String::new(),
    };
    let (started, mut listener) = (Instant::now(), request.on_wait.as_ref());
    let mut posted = folder.post(&mut own)?;
    drop(previous);
    loop {
        if request.cancellation.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let line = Line::read(folder, request, &own)?;
        if let Some(grant) = line.take(folder, &own)? {
            return Ok(grant);
        }
        if let Some(timeout) = request.timeout.filter(|&timeout| started.elapsed() >= timeout) {
            return Err(Error::LeaseTimeout(timeout, line.describe(&own)));
        }
        if let Some(tell) = listener.take_if(|_| started.elapsed() > TELL_AFTER) {
            tell(&line.describe(&own));
        }
        thread::sleep(POLL);
        if !posted.beat() {
            posted = folder.post(&mut own)?;
        }
    }
}
