//! The command queue.
//!
//! A command is recorded here, waits in `state` until its batch is closed, is ordered against
//! earlier commands by `hazards`, and goes to the driver in `streams`. `wait` drives those steps.

#![allow(unsafe_code)]

mod allocate;
mod buffer;
mod bulk_copy;
mod closures;
mod command;
mod cross_copy;
mod graphs;
mod hazards;
mod host_visible;
mod inspect;
mod lent;
mod options;
mod pool;
mod receipt;
mod saved;
mod shutdown;
mod staging;
mod state;
mod status;
mod streams;
mod submitter;
mod swap;
mod transfer;
mod wait;
mod watchdog;

use std::sync::{Arc, Weak};

pub use buffer::{Buffer, Region, Secrecy};
pub use command::Launch;
pub(crate) use cross_copy::copy_across;
pub use inspect::{Statistics, Subscription};
pub use lent::Lent;
pub use options::QueueOptions;
use parking_lot::{Mutex, MutexGuard};
pub(crate) use pool::headroom;
pub use pool::{MemoryUse, Space, footprint};
use proofmill_driver::Device;
pub use receipt::{Outcome, Receipt};
pub use staging::STAGING_BYTES;
pub(crate) use status::CommandStatus;
pub use submitter::Submitter;
pub use transfer::Download;

pub(crate) use self::{
    command::{Action, Command},
    hazards::{Access, Fence},
    saved::Saved,
    state::State,
};
use crate::{Profiling, Result, Timeline};

/// A device's command queue, which all work on the device goes through. Clones share the queue.
///
/// Commands are submitted in batches: when a batch is full, on a [`flush`](Self::flush), or when a
/// caller needs a result. Recording fails only if the queue is broken. A command's own failure is
/// reported by its [`Receipt`], and by every command that uses its output. Recording blocks while
/// the queue is full. Every method panics if it is given a region of another queue.
#[derive(Clone)]
pub struct Queue(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    device: Arc<dyn Device>,
    /// Wakes the submitter. It is `None` if the recording threads do the submitting.
    notify: Option<submitter::Notify>,
    state: Mutex<State>,
    /// What [`Queue::lend`] has pinned. It is `None` if nothing may be, as under a pinned budget, which can't
    /// account for such memory.
    loans: Mutex<Option<Vec<Weak<lent::Loan>>>>,
}

impl Queue {
    /// Creates a queue on an open device. Its streams last as long as the device.
    pub fn new(device: Arc<dyn Device>, options: &QueueOptions) -> Result<Self> {
        let state = Mutex::new(State::new(device.clone(), options)?);
        let (notify, woken) = options.submitter.notifier();
        let loans = Mutex::new(options.pinned_budget.is_none().then(Vec::new));
        let queue = Self(Arc::new(Shared { device, notify, state, loans }));
        options.submitter.start(&queue, woken)?;
        Ok(queue)
    }

    /// The device, for loading kernels.
    pub fn device(&self) -> &dyn Device {
        &*self.0.device
    }

    /// Whether this queue allocated the buffer.
    pub fn owns(&self, buffer: &Buffer) -> bool {
        Arc::ptr_eq(&self.0, &buffer.queue.0)
    }

    /// Whether the device's state is unknown after a fault or a hang, so that every command fails.
    pub fn is_broken(&self) -> bool {
        self.0.lock().broken.is_some()
    }

    /// Records a kernel launch.
    ///
    /// # Safety
    /// The kernel is this device's, the arguments match its parameters, and with them it touches
    /// no memory but the regions passed, writing only those passed as written.
    pub unsafe fn launch(&self, launch: Launch<'_>) -> Result<Receipt> {
        launch.buffers().for_each(|buffer| self.assert_owns(buffer));
        self.record(launch.into_command())
    }

    /// Records a command that sets every byte of a region to `value`.
    pub fn fill(&self, to: Region<'_>, value: u8) -> Result<Receipt> {
        self.assert_owns(to.buffer);
        self.record(Command::fill("fill", to, value))
    }

    /// Records a copy between any two kinds of memory.
    ///
    /// # Panics
    /// If the regions differ in size, or overlap.
    pub fn copy(&self, to: Region<'_>, from: Region<'_>) -> Result<Receipt> {
        [to, from].iter().for_each(|region| self.assert_owns(region.buffer));
        self.record(Command::copy(to, from))
    }

    /// Closes the open batch, so that it is submitted.
    pub fn flush(&self) -> Result<()> {
        self.0.flush_batch(self.0.lock())
    }

    /// Waits for every command recorded so far.
    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    /// Waits for every command, returns the timeline so far, and starts another in this mode.
    pub fn profile(&self, profiling: Profiling) -> Result<Timeline> {
        let mut state = self.0.drain()?;
        let timeline = state.streams.restart_timeline(profiling)?;
        state.sample_memory();
        Ok(timeline)
    }

    fn assert_owns(&self, buffer: &Buffer) {
        assert!(self.owns(buffer), "{buffer:?} belongs to another queue");
    }

    fn record(&self, command: Command) -> Result<Receipt> {
        self.record_with(command, |_| ())
    }

    /// Records a command, and passes its status to `on_recorded` before the flush, which may run
    /// user code that panics.
    fn record_with(
        &self,
        command: Command,
        on_recorded: impl FnOnce(&CommandStatus),
    ) -> Result<Receipt> {
        let receipt = Receipt { status: CommandStatus::default(), queue: self.clone() };
        let mut state = self.0.wait_for_capacity()?;
        state.swap_in_for(&command.accesses)?;
        state.push(command, receipt.status.clone());
        on_recorded(&receipt.status);
        if state.open >= state.options.batch_commands {
            // The command is recorded even if the flush fails, and its receipt reports the failure.
            let _ = self.0.flush_batch(state);
        }
        Ok(receipt)
    }
}

impl Shared {
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}
