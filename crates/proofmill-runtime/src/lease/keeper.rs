//! Memory that stays on a GPU after its lease ends, and giving it up to the current holder.
//!
//! A process that keeps memory on a GPU posts a `Keeps` ticket, and runs a thread that watches the
//! folder. A holder that is short of memory posts an `Asks` ticket with the bytes that it wants
//! free. Each keeper frees what it can, and answers by copying the request's `since` to its ticket.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use super::{
    Lease, LockFolder, Request, Role, Ticket, Turn, folder::TicketFile, waiting::POLL_INTERVAL,
};
use crate::{Error, Memory, Result, queue::headroom};

/// How often a keeper checks the folder.
const TICK_INTERVAL: Duration = Duration::from_millis(20);
/// The minimum time between updates of the byte counts in a keeper's ticket.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

/// A background thread that gives up a [`Memory`] when a holder in another process needs it, or
/// when bellperson is running. It acts whether this process's jobs are paused or there are none,
/// and stops when dropped.
pub struct Keeper {
    memory: Memory,
    /// Together with the process ID, this identifies the keeper's ticket.
    arrived: SystemTime,
    /// How many of this process's jobs are requesting memory. While any is, this process is the
    /// holder, and its keeper ignores requests.
    asking: Arc<AtomicUsize>,
    thread: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Watcher {
    folder: LockFolder,
    request: Request,
    memory: Memory,
    asking: Arc<AtomicUsize>,
    ticket: Ticket,
    ticket_file: TicketFile,
    refreshed: Instant,
    /// For how many consecutive ticks bellperson has wanted the GPUs.
    bellperson_ticks: u64,
}

fn uuids(memory: &Memory) -> Vec<String> {
    memory.queues().iter().map(|queue| queue.device().info().uuid.clone()).collect()
}

impl Keeper {
    /// Starts the thread. The request supplies the job's name and the folder of bellperson's locks.
    pub fn start(folder: &LockFolder, request: &Request, memory: &Memory) -> Result<Self> {
        let (arrived, asking) = (SystemTime::now(), Arc::<AtomicUsize>::default());
        let mut ticket =
            Ticket { gpus: uuids(memory), ..Ticket::new(request, Role::Keeps, arrived) };
        let (own, tickets) = ((ticket.pid, arrived), folder.clone());
        memory.count_others(Box::new(move |gpu| {
            let keepers = tickets.tickets_of(&[Role::Keeps]).unwrap_or_default();
            let others = keepers.iter().filter(|keeper| (keeper.pid, keeper.arrived) != own);
            others.fold(0, |sum, keeper| sum.saturating_add(keeper.bytes_on(gpu)))
        }));
        let mut watcher = Watcher {
            folder: folder.clone(),
            request: request.clone(),
            memory: memory.clone(),
            asking: asking.clone(),
            ticket_file: folder.post(&mut ticket)?,
            ticket,
            refreshed: Instant::now(),
            bellperson_ticks: 0,
        };
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("proofmill keeper".into()).spawn(move || {
            while stopped.recv_timeout(TICK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // If the folder can't be used, each job reports that itself.
                let _ = watcher.tick();
            }
        });
        let thread = thread.map_err(|error| Error::Thread(error.to_string()))?;
        Ok(Self { memory: memory.clone(), arrived, asking, thread: Some((stop, thread)) })
    }

    /// Asks the other keepers to free memory, until `wanted` bytes are
    /// [available](Memory::available) on each GPU or they have freed all that they can.
    pub fn ask(&self, turn: &Turn, wanted: &[usize]) -> Result<()> {
        let is_enough =
            || Ok(self.memory.available()?.iter().zip(wanted).all(|(has, wants)| has >= wants));
        if is_enough()? {
            return Ok(());
        }
        let lacks = self.memory.queues().iter().zip(wanted).map(|(queue, wanted)| {
            let spare =
                headroom(queue.device().info().total_bytes) / self.memory.sharing(queue).count();
            wanted.saturating_sub(queue.memory_use().reserved) + spare
        });
        let asked = Ticket { gpus: uuids(&self.memory), bytes: lacks.collect(), ..turn.asking() };
        turn.ask(&asked, Some(self), is_enough)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Turn {
    fn asking(&self) -> Ticket {
        Ticket::new(self.request(), Role::Asks, SystemTime::now())
    }

    /// Asks the keepers to leave this many bytes free on each GPU, and waits for their answers. Use
    /// it when there is too little memory even to open a device.
    pub fn ask_for_memory(&self, bytes: usize) -> Result<()> {
        let asked = Ticket { bytes: vec![bytes; self.request().gpus.len()], ..self.asking() };
        self.ask(&asked, None, || Ok(false))
    }

    fn ask(
        &self,
        asked: &Ticket,
        own: Option<&Keeper>,
        is_enough: impl Fn() -> Result<bool>,
    ) -> Result<()> {
        let deadline = self.request().holder_deadline;
        let (mut pending, mut answered) = (None, 0);
        // A scan can miss a ticket that is being replaced, so two scans in a row must agree.
        while answered < 2 && !is_enough()? {
            // Only a holder may ask, so withdraw the request when yielding.
            self.checkpoint(|| {
                pending = None;
                Result::Ok(())
            })?;
            let pending = match &pending {
                Some(pending) => pending,
                None => pending.insert(MemoryRequest::post(&self.folder, asked, own)?),
            };
            thread::sleep(POLL_INTERVAL);
            let is_unanswered = pending.is_unanswered(&self.folder, asked, deadline)?;
            answered = if is_unanswered { 0 } else { answered + 1 };
        }
        Ok(())
    }
}

impl Lease {
    /// Asks the keepers for all of their memory on its GPUs, and waits for their answers.
    pub(super) fn ask_for_all_memory(&self) -> Result<()> {
        let asking = Ticket::new(&self.request, Role::Asks, SystemTime::now());
        let asked = Ticket { bytes: vec![usize::MAX; asking.gpus.len()], ..asking };
        let (pending, mut answered) = (MemoryRequest::post(&self.folder, &asked, None)?, 0);
        while answered < 2 {
            self.request.cancellation.check()?;
            thread::sleep(POLL_INTERVAL);
            let is_unanswered =
                pending.is_unanswered(&self.folder, &asked, self.request.holder_deadline)?;
            answered = if is_unanswered { 0 } else { answered + 1 };
        }
        Ok(())
    }
}

/// A posted request for memory. The requester's own keeper ignores it.
struct MemoryRequest<'a> {
    since: SystemTime,
    ticket_file: Option<TicketFile>,
    own: Option<&'a Keeper>,
}

impl<'a> MemoryRequest<'a> {
    /// Whether a responsive keeper has yet to answer, and the deadline hasn't passed.
    fn is_unanswered(
        &self,
        folder: &LockFolder,
        asked: &Ticket,
        deadline: Duration,
    ) -> Result<bool> {
        let is_due = |keeper: &Ticket| {
            self.own.is_none_or(|own| (keeper.pid, keeper.arrived) != (asked.pid, own.arrived))
                && asked.gpus.iter().any(|gpu| keeper.includes_gpu(gpu))
                && keeper.since < self.since
                && keeper.silence < deadline
        };
        let is_late = self.since.elapsed().is_ok_and(|waited| waited > deadline);
        Ok(!is_late && folder.tickets_of(&[Role::Keeps])?.iter().any(is_due))
    }

    fn post(folder: &LockFolder, asked: &Ticket, own: Option<&'a Keeper>) -> Result<Self> {
        own.inspect(|own| _ = own.asking.fetch_add(1, SeqCst));
        let mut pending = Self { since: SystemTime::now(), ticket_file: None, own };
        pending.ticket_file =
            Some(folder.post(&mut Ticket { since: pending.since, ..asked.clone() })?);
        Ok(pending)
    }
}

impl Drop for MemoryRequest<'_> {
    fn drop(&mut self) {
        self.ticket_file = None;
        self.own.inspect(|own| _ = own.asking.fetch_sub(1, SeqCst));
    }
}

impl Watcher {
    /// Errors are ignored: a device that fails has no more to give, which is also an answer.
    fn reclaim(&self, free_bytes: impl Fn(&str) -> usize) {
        for (index, gpu) in self.ticket.gpus.iter().enumerate() {
            let _ = self.memory.reclaim(index, free_bytes(gpu));
        }
    }

    fn is_bellperson_running(&self) -> Result<bool> {
        let Some(locks) = &self.request.bellperson else { return Ok(false) };
        let is_ours = || {
            let tickets = self.folder.tickets_of(&[Role::Holds, Role::Waits])?;
            Result::Ok(tickets.iter().any(|ticket| ticket.raises_flag))
        };
        Ok(locks.is_running()? || (locks.is_flag_raised()? && !is_ours()?))
    }

    fn tick(&mut self) -> Result<()> {
        let (mut is_stale, answered) = (!self.ticket_file.heartbeat(), self.ticket.since);
        let was_asking = self.asking.load(SeqCst) > 0;
        let mut requests = self.folder.tickets_of(&[Role::Asks])?;
        requests.retain(|asked| {
            asked.since > answered && self.ticket.gpus.iter().any(|gpu| asked.includes_gpu(gpu))
        });
        if !was_asking && self.asking.load(SeqCst) == 0 {
            for asked in requests {
                self.reclaim(|gpu| asked.bytes_on(gpu));
                (self.ticket.since, is_stale) = (self.ticket.since.max(asked.since), true);
            }
        }
        // Wait for a second tick, since even a bellperson without priority raises the flag briefly
        // before each of its locks. A lock that can't be opened may be held.
        self.bellperson_ticks = if self.is_bellperson_running().unwrap_or(true) {
            self.bellperson_ticks + 1
        } else {
            0
        };
        if self.bellperson_ticks == 2 {
            self.reclaim(|_| usize::MAX);
        }
        if is_stale || self.refreshed.elapsed() > REFRESH_INTERVAL {
            let bytes: Vec<_> =
                self.memory.queues().iter().map(|queue| queue.memory_use().reserved).collect();
            if is_stale || bytes != self.ticket.bytes {
                self.ticket.bytes = bytes;
                self.ticket_file = self.folder.post(&mut self.ticket)?;
            }
            self.refreshed = Instant::now();
        }
        Ok(())
    }
}
