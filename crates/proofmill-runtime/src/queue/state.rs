//! The state behind a queue's lock, and the submission of pending commands to the device.

use std::{collections::VecDeque, sync::Arc, thread::ThreadId};

use proofmill_driver::Device;

use super::{
    Fence, QueueOptions, Statistics,
    command::{Action, Command, host_pointer},
    graphs::{GraphCache, MIN_CHAIN},
    hazards::Hazards,
    inspect::Errors,
    staging::Staging,
    status::{CommandStatus, SubmitResult},
    streams::{Streams, UPLOAD_STREAM},
    watchdog::{Progress, Watchdog},
};
use crate::{
    Error, Result, Space,
    queue::pool::{BlockId, Pool},
};

/// OpenCL's runtimes for CPUs compile a kernel at its first launch, which can take minutes.
const CPU_DEADLINE_FACTOR: u32 = 20;

/// Submitting pauses while this many commands are in flight. The driver's own queue holds about a
/// thousand, and beyond that its calls block with no deadline.
const MAX_IN_FLIGHT: usize = 448;

pub(crate) struct State {
    pub(crate) device: Arc<dyn Device>,
    pub(crate) options: QueueOptions,
    pub(crate) streams: Streams,
    pub(crate) hazards: Hazards,
    pub(crate) pool: Pool,
    pub(crate) staging: Staging,
    pub(crate) graphs: GraphCache,
    pub(crate) errors: Errors,
    pub(crate) statistics: Statistics,
    /// Commands not yet submitted, in order. The last `open` of them are the open batch.
    pub(crate) pending: VecDeque<(Command, CommandStatus)>,
    pub(crate) open: usize,
    /// How many commands have been recorded.
    pub(crate) recorded: u64,
    /// How many threads are waiting for the queue to empty.
    pub(crate) draining: usize,
    /// How many copies between queues are in progress. No block may be swapped out during one.
    pub(crate) cross_copies: usize,
    /// The thread that runs closures, or `None` if any thread may.
    pub(crate) context_thread: Option<ThreadId>,
    /// The thread that is running a closure. Nothing is submitted meanwhile.
    pub(crate) calling: Option<ThreadId>,
    /// The error that left the device's state unknown. Once it is set, nothing is submitted, and no
    /// memory that the device might still touch is freed.
    pub(crate) broken: Option<Error>,
}

impl State {
    pub(crate) fn new(device: Arc<dyn Device>, options: &QueueOptions) -> Result<Self> {
        let total = device.info().total_bytes;
        Ok(Self {
            streams: Streams::new(device.clone())?,
            device,
            options: QueueOptions {
                batch_commands: options.batch_commands.clamp(1, 256),
                ..options.clone()
            },
            hazards: Hazards::default(),
            pool: Pool::new(
                options.budget.map_or(total, |budget| budget.min(total)),
                options.pinned_budget.unwrap_or(usize::MAX),
            ),
            staging: Staging::default(),
            graphs: GraphCache::default(),
            errors: Errors::default(),
            statistics: Statistics::default(),
            pending: VecDeque::new(),
            open: 0,
            recorded: 0,
            draining: 0,
            cross_copies: 0,
            context_thread: None,
            calling: None,
            broken: None,
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.broken.clone().map_or(Ok(()), Err)
    }

    /// Breaks the queue, and returns the first error that broke it.
    pub(crate) fn mark_broken(&mut self, error: impl Into<Error>) -> Error {
        if let Some(first) = &self.broken {
            return first.clone();
        }
        let error = error.into();
        self.errors.report(&error);
        self.broken = Some(error.clone());
        self.pool
            .idle_blocks(Space::Pinned)
            .into_iter()
            .for_each(|block| self.clear_if_broken(block));
        error
    }

    /// Zeroes an idle pinned block from the host, since a broken queue may never run the command
    /// that clears it.
    pub(crate) fn clear_if_broken(&self, block: BlockId) {
        if block.space == Space::Pinned && self.broken.is_some() {
            let (ptr, size) = self.pool.extent(block);
            // SAFETY: the block is the host's, has no owner, and is never freed or lent again.
            unsafe { host_pointer(ptr.0 as usize).write_bytes(0, size) };
        }
    }

    pub(crate) fn is_over(&self, status: &CommandStatus) -> bool {
        status.is_over(|fence| self.streams.is_finished(fence))
    }

    /// Whether the first `count` commands ever recorded have left the queue.
    pub(crate) fn has_passed(&self, count: u64) -> bool {
        self.recorded - (self.pending.len() + usize::from(self.calling.is_some())) as u64 >= count
    }

    pub(crate) fn push(&mut self, command: Command, status: CommandStatus) {
        self.pending.push_back((command, status));
        self.open += 1;
        self.recorded += 1;
    }

    /// Closes the open batch, and returns whether it had any commands.
    pub(crate) fn close_batch(&mut self) -> bool {
        let size = std::mem::take(&mut self.open);
        if size > 0 {
            *self.statistics.batch_sizes.entry(size).or_default() += 1;
        }
        size > 0
    }

    /// The commands of closed batches.
    fn due(&self) -> impl Iterator<Item = &Command> {
        self.pending.range(..self.pending.len() - self.open).map(|(command, _)| command)
    }

    pub(crate) fn call_is_next(&self) -> bool {
        self.calling.is_none()
            && self.due().next().is_some_and(|command| matches!(command.action, Action::Call(_)))
    }

    /// Submits closed batches, stopping at a closure or at [`MAX_IN_FLIGHT`] commands.
    pub(crate) fn submit_due(&mut self) {
        let mut in_flight = self.streams.in_flight();
        let mut without_graph = 0;
        while self.due().next().is_some()
            && self.calling.is_none()
            && !self.call_is_next()
            && (in_flight < MAX_IN_FLIGHT || self.broken.is_some())
        {
            if without_graph == 0 {
                let chain = self.chain();
                if self.replay(chain) {
                    in_flight += chain;
                    continue;
                }
                without_graph = chain.max(1);
            }
            let (command, status) = self.pending.pop_front().expect("a command is due");
            status.set(self.dispatch(&command));
            (in_flight, without_graph) = (in_flight + 1, without_graph - 1);
        }
        if self.broken.is_none()
            && let Err(error) = self.streams.close_group()
        {
            self.mark_broken(error);
        }
    }

    /// How many of the next commands are launches that each depend on the one before. They can't
    /// overlap anyway, so running them as a graph loses no concurrency.
    fn chain(&self) -> usize {
        let launches = || {
            self.due()
                .take(self.options.batch_commands)
                .take_while(|command| command.invocation().is_some())
        };
        let links = launches()
            .zip(launches().skip(1))
            .take_while(|(first, second)| second.depends_on(first));
        launches().take(1).count() + links.count()
    }

    /// Submits the next `chain` commands as one graph, if they have one.
    fn replay(&mut self, chain: usize) -> bool {
        let plain = !self.options.graphs || self.options.debug || self.streams.is_profiling();
        if chain < MIN_CHAIN || plain || self.broken.is_some() {
            return false;
        }
        let commands: Vec<_> = self.pending.range(..chain).map(|(command, _)| command).collect();
        if commands.iter().any(|command| self.hazards.failure(&command.accesses).is_some()) {
            return false;
        }
        let invocations: Vec<_> =
            commands.iter().filter_map(|command| command.invocation()).collect();
        let Some(graph) = self.graphs.graph(&*self.device, &invocations) else { return false };
        let result = self.dispatch(&Command::graph(graph, &commands));
        self.pending.drain(..chain).for_each(|(_, status)| status.set(result.clone()));
        self.statistics.graphs = self.graphs.built;
        self.statistics.replayed_launches += chain as u64;
        true
    }

    fn dispatch(&mut self, command: &Command) -> SubmitResult {
        let Action::Release { location, clear } = &command.action else {
            return self
                .attempt(command, |state| state.submit(command).map(SubmitResult::Submitted));
        };
        // The memory's next owner doesn't inherit its failure.
        self.hazards.clear_failure(*location);
        let Some(clear) = clear else { return SubmitResult::Done };
        match self.check().and_then(|()| {
            self.submit(clear).or_else(|_| self.check().and_then(|()| self.submit(clear)))
        }) {
            Ok(fence) => SubmitResult::Submitted(fence),
            // The secret may still be there, so no other job may be given this memory.
            Err(error) => SubmitResult::Failed(self.mark_broken(error)),
        }
    }

    /// The earlier failure that makes the queue skip this command, if there is one.
    pub(crate) fn skip_reason(&self, command: &Command) -> Option<Error> {
        self.broken.clone().or_else(|| self.hazards.failure(&command.accesses))
    }

    /// Runs a command unless it must be skipped. If it fails or is skipped, the buffers that it
    /// writes are marked with the error.
    pub(crate) fn attempt(
        &mut self,
        command: &Command,
        run: impl FnOnce(&mut Self) -> Result<SubmitResult>,
    ) -> SubmitResult {
        if let Some(cause) = self.skip_reason(command) {
            self.hazards.fail(&command.accesses, &cause);
            return SubmitResult::Skipped(cause);
        }
        run(self).unwrap_or_else(|error| {
            self.hazards.fail(&command.accesses, &error);
            if self.broken.is_none() {
                self.errors.report(&error);
            }
            SubmitResult::Failed(error)
        })
    }

    fn submit(&mut self, command: &Command) -> Result<Fence> {
        let after = self.hazards.conflicts(&command.accesses);
        // SAFETY: `after` is every conflict. A pool's block is freed only when nothing is pending
        // or in flight, and a staging block is reused only after its last copy.
        let (fence, issued) = match unsafe { self.streams.submit(command, &after) } {
            Ok(submitted) => submitted,
            Err(cause) => return Err(self.mark_broken(command.error(cause))),
        };
        // Even a graph that failed may have started.
        self.hazards.add(&command.accesses, fence, |old| self.streams.is_finished(old));
        if let Err(cause) = issued {
            let error = command.error(cause);
            return Err(if error.is_poisoned() { self.mark_broken(error) } else { error });
        }
        if self.options.debug {
            self.await_idle(Some(command))?;
        }
        Ok(fence)
    }

    pub(super) fn progress(&self) -> Progress {
        (self.streams.total_finished(), self.recorded - self.pending.len() as u64)
    }

    /// Fails if the queue has made no progress within the hang deadline. If commands are in flight,
    /// the device is hung, and is poisoned.
    pub(super) fn check_progress(
        &mut self,
        watchdog: &mut Watchdog,
        suspect: Option<&Command>,
    ) -> Result<()> {
        let factor = if self.device.info().is_gpu { 1 } else { CPU_DEADLINE_FACTOR };
        let deadline = self.options.hang_deadline.saturating_mul(factor);
        if watchdog.stall(self.progress(), self.calling.is_some()) <= deadline {
            return Ok(());
        }
        if self.streams.in_flight() == 0 {
            return Err(Error::NotDriven(deadline));
        }
        let hung = Error::Hung(deadline);
        self.device.poison(&hung.to_string());
        let named = suspect
            .map(|command| command.error(proofmill_driver::Error::Poisoned(hung.to_string())));
        Err(self.mark_broken(named.unwrap_or(hung)))
    }

    /// Waits, with the lock held, until nothing is in flight. A fault is blamed on `suspect`.
    pub(crate) fn await_idle(&mut self, suspect: Option<&Command>) -> Result<()> {
        self.check()?;
        let mut watchdog = Watchdog::new(self.progress());
        loop {
            if let Err(cause) = self.streams.close_group().and_then(|()| self.streams.poll()) {
                return Err(self.mark_broken(suspect.map_or_else(
                    || cause.clone().into(),
                    |command| command.error(cause.clone()),
                )));
            }
            if self.streams.in_flight() == 0 {
                return Ok(());
            }
            self.check_progress(&mut watchdog, suspect)?;
            watchdog.pause();
        }
    }

    pub(crate) fn poll_uploads(&mut self) -> Result<()> {
        self.check()?;
        self.streams.poll_stream(UPLOAD_STREAM).map_err(|error| self.mark_broken(error))
    }

    pub(crate) fn poll(&mut self) -> Result<()> {
        self.check()?;
        self.streams.poll().map_err(|error| self.mark_broken(error))
    }

    pub(crate) fn sample_memory(&mut self) {
        self.streams.sample_memory(self.pool.usage(Space::Device).in_use);
    }
}
