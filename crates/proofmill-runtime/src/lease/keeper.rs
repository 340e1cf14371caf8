//! Memory that outlasts a lease, and giving it up to the holder.
//!
//! Whoever keeps memory on a GPU has a ticket that says so, and a thread that watches the folder. A
//! holder that is short posts how much it wants free. Each keeper makes way, and then dates its own
//! ticket anew, which is its answer.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use super::{Lease, LockFolder, Request, Role, Ticket, Turn, folder::Posted, line::POLL};
use crate::{Error, Memory, Result, memory::headroom};

/// How often a keeper looks.
const TICK: Duration = Duration::from_millis(20);
/// Its ticket's figures are brought up to date no more often than this.
const REFRESH: Duration = Duration::from_millis(500);

/// Gives up a [`Memory`] when a holder in another process needs it, or bellperson is at work. It
/// does so whether its jobs are paused or there are none, until it is dropped.
pub struct Keeper {
    memory: Memory,
    /// With the process's number, this tells its ticket from others.
    arrived: SystemTime,
    /// While its own jobs ask, there is no other holder to answer.
    asking: Arc<AtomicUsize>,
    thread: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Watch {
    folder: LockFolder,
    request: Request,
    memory: Memory,
    asking: Arc<AtomicUsize>,
    ticket: Ticket,
    posted: Posted,
    refreshed: Instant,
    /// For how many ticks bellperson has wanted the GPUs.
    bellperson_ticks: u64,
}

fn uuids(memory: &Memory) -> Vec<String> {
    memory.queues().iter().map(|queue| queue.device().info().uuid.clone()).collect()
}

impl Keeper {
    /// Starts to watch. The request gives the job's name, and where bellperson's locks are.
    pub fn start(folder: &LockFolder, request: &Request, memory: &Memory) -> Result<Self> {
        let (arrived, asking) = (SystemTime::now(), Arc::<AtomicUsize>::default());
        let mut ticket =
            Ticket { gpus: uuids(memory), ..Ticket::new(request, Role::Keeps, arrived) };
        let mut watch = Watch {
            folder: folder.clone(),
            request: request.clone(),
            memory: memory.clone(),
            asking: asking.clone(),
            posted: folder.post(&mut ticket)?,
            ticket,
            refreshed: Instant::now(),
            bellperson_ticks: 0,
        };
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("proofmill keeper".into()).spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                // A folder that can't be used fails every job, each with its own error.
                let _ = watch.tick();
            }
        });
        let thread = thread.map_err(|error| Error::Thread(error.to_string()))?;
        Ok(Self { memory: memory.clone(), arrived, asking, thread: Some((stop, thread)) })
    }

    /// Asks the other keepers to make way, until this much is [available](Memory::available) on
    /// each GPU or they have given all that they can.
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

    /// Asks the keepers to leave this many bytes free on each GPU, and waits for their answers. It
    /// is for a process that has no room even to open a device.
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
        let (mut question, mut answered) = (None, 0);
        // A ticket that is being replaced can be missed once.
        while answered < 2 && !is_enough()? {
            // Only a holder may ask.
            self.checkpoint(|| {
                question = None;
                Result::Ok(())
            })?;
            let question = match &question {
                Some(question) => question,
                None => question.insert(Question::post(&self.folder, asked, own)?),
            };
            thread::sleep(POLL);
            let is_open = question.is_open(&self.folder, asked, deadline)?;
            answered = if is_open { 0 } else { answered + 1 };
        }
        Ok(())
    }
}

/// A request for memory, which the asker's own keeper ignores.
struct Question<'a> {
    since: SystemTime,
    posted: Option<Posted>,
    own: Option<&'a Keeper>,
}

impl Lease {
    /// Asks the keepers for all of their memory on its GPUs, and waits for their answers.
    pub(super) fn ask_for_all_memory(&self) -> Result<()> {
        let asking = Ticket::new(&self.again, Role::Asks, SystemTime::now());
        let asked = Ticket { bytes: vec![usize::MAX; asking.gpus.len()], ..asking };
        let (question, mut answered) = (Question::post(&self.folder, &asked, None)?, 0);
        while answered < 2 {
            self.again.cancellation.check()?;
            thread::sleep(POLL);
            let is_open = question.is_open(&self.folder, &asked, self.again.holder_deadline)?;
            answered = if is_open { 0 } else { answered + 1 };
        }
        Ok(())
    }
}

impl<'a> Question<'a> {
    /// Whether a live keeper has yet to answer, and there is still time.
    fn is_open(&self, folder: &LockFolder, asked: &Ticket, deadline: Duration) -> Result<bool> {
        let is_due = |keeper: &Ticket| {
            self.own.is_none_or(|own| (keeper.pid, keeper.arrived) != (asked.pid, own.arrived))
                && asked.gpus.iter().any(|gpu| keeper.names(gpu))
                && keeper.since < self.since
                && keeper.silence < deadline
        };
        let is_late = self.since.elapsed().is_ok_and(|waited| waited > deadline);
        Ok(!is_late && folder.tickets_of(&[Role::Keeps])?.iter().any(is_due))
    }

    fn post(folder: &LockFolder, asked: &Ticket, own: Option<&'a Keeper>) -> Result<Self> {
        own.inspect(|own| _ = own.asking.fetch_add(1, SeqCst));
        let mut question = Self { since: SystemTime::now(), posted: None, own };
        question.posted =
            Some(folder.post(&mut Ticket { since: question.since, ..asked.clone() })?);
        Ok(question)
    }
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        self.posted = None;
        self.own.inspect(|own| _ = own.asking.fetch_sub(1, SeqCst));
    }
}

impl Watch {
    /// A device that can't make way has nothing more to give, which is an answer too.
    fn make_way(&self, free_bytes: impl Fn(&str) -> usize) {
        for (index, gpu) in self.ticket.gpus.iter().enumerate() {
            let _ = self.memory.make_way(index, free_bytes(gpu));
        }
    }

    fn is_bellperson_at_work(&self) -> Result<bool> {
        let Some(locks) = &self.request.bellperson else { return Ok(false) };
        let is_ours = || {
            let tickets = self.folder.tickets_of(&[Role::Holds, Role::Waits])?;
            Result::Ok(tickets.iter().any(|ticket| ticket.raises_flag))
        };
        Ok(locks.is_at_work()? || (locks.is_flag_raised()? && !is_ours()?))
    }

    fn tick(&mut self) -> Result<()> {
        let (mut is_stale, answered) = (!self.posted.beat(), self.ticket.since);
        let was_asking = self.asking.load(SeqCst) > 0;
        let mut questions = self.folder.tickets_of(&[Role::Asks])?;
        questions.retain(|question| {
            question.since > answered && self.ticket.gpus.iter().any(|gpu| question.names(gpu))
        });
        if !was_asking && self.asking.load(SeqCst) == 0 {
            for question in questions {
                self.make_way(|gpu| question.bytes_on(gpu));
                (self.ticket.since, is_stale) = (self.ticket.since.max(question.since), true);
            }
        }
        // An ordinary bellperson raises the flag for an instant before each of its locks.
        self.bellperson_ticks =
            if self.is_bellperson_at_work()? { self.bellperson_ticks + 1 } else { 0 };
        if self.bellperson_ticks == 2 {
            self.make_way(|_| usize::MAX);
        }
        if is_stale || self.refreshed.elapsed() > REFRESH {
            let bytes: Vec<_> =
                self.memory.queues().iter().map(|queue| queue.memory_use().reserved).collect();
            if is_stale || bytes != self.ticket.bytes {
                self.ticket.bytes = bytes;
                self.posted = self.folder.post(&mut self.ticket)?;
            }
            self.refreshed = Instant::now();
        }
        Ok(())
    }
}
