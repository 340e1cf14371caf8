//! The command queue: recording, submitting and waiting.

#![allow(unsafe_code)]

mod allocate;
mod command;
mod hazards;
mod state;
mod streams;
mod transfer;
mod wait;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use command::Launch;
use proofmill_driver::Device;
pub(crate) use streams::Ticket;
pub use transfer::Download;

use self::{command::Command, state::State, streams::Streams};
use crate::{Buffer, Profiling, Region, Result, Timeline, memory::Pool};

/// A batch is submitted when it has this many commands.
const BATCH_COMMANDS: usize = 32;
/// Recording waits while this many commands are in flight. The driver's own queue holds about a
/// thousand, and beyond that its calls block with no deadline.
const MOST_IN_FLIGHT: usize = 448;

/// How a [`Queue`] is set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueOptions {
    /// The most device memory to take, in bytes. The default is whatever the device can give.
    pub budget: Option<usize>,
    /// How long a wait may see no command finish before the device is taken to be hung.
    pub hang_deadline: Duration,
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self { budget: None, hang_deadline: Duration::from_secs(60) }
    }
}

/// The one way to a device. Clones are the same queue.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    device: Arc<dyn Device>,
    hang_deadline: Duration,
    state: Mutex<State>,
}

impl Queue {
    /// A queue on a device that the caller has opened.
    pub fn new(device: Arc<dyn Device>, options: &QueueOptions) -> Result<Self> {
        let total = device.info().total_bytes;
        let state = State {
            streams: Streams::new(device.clone())?,
            hazards: Default::default(),
            pool: Pool::new(options.budget.map_or(total, |budget| budget.min(total))),
            staging: Default::default(),
            batch: Vec::new(),
            broken: None,
        };
        Ok(Self(Arc::new(Shared {
            device,
            hang_deadline: options.hang_deadline,
            state: Mutex::new(state),
        })))
    }

    /// The device, for loading kernels.
    pub fn device(&self) -> &dyn Device {
        &*self.0.device
    }

    /// Whether this queue allocated the buffer.
    pub fn owns(&self, buffer: &Buffer) -> bool {
        Arc::ptr_eq(&self.0, &buffer.queue.0)
    }

    /// Records a kernel launch. If it fails, so does reading anything computed from its output.
    ///
    /// # Safety
    /// The kernel is this device's, the arguments match its parameters, and with them it touches
    /// no memory but the regions passed, writing only those passed as written.
    ///
    /// # Panics
    /// If a region belongs to another queue.
    pub unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        launch.buffers().for_each(|buffer| self.assert_owns(buffer));
        self.record(launch.into_command())
    }

    /// Records the setting of every byte of a region.
    ///
    /// # Panics
    /// If the region belongs to another queue.
    pub fn fill(&self, to: Region<'_>, value: u8) -> Result<()> {
        self.assert_owns(to.buffer);
        if to.bytes == 0 { Ok(()) } else { self.record(Command::fill("fill", to, value)) }
    }

    /// Submits what has been recorded, without waiting for it.
    pub fn flush(&self) -> Result<()> {
        let mut state = self.0.lock();
        state.flush();
        state.check()
    }

    /// Waits for every command recorded so far.
    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    /// Waits for every command, returns the timeline so far, and starts another in this mode.
    pub fn profile(&self, profiling: Profiling) -> Result<Timeline> {
        Ok(self.0.drain(self.0.lock())?.streams.restart_timeline(profiling)?)
    }

    fn assert_owns(&self, buffer: &Buffer) {
        assert!(self.owns(buffer), "{buffer:?} belongs to another queue");
    }

    fn record(&self, command: Command) -> Result<()> {
        let mut state = self.0.wait_until(|state| state.streams.in_flight() < MOST_IN_FLIGHT)?;
        state.batch.push(command);
        if state.batch.len() >= BATCH_COMMANDS {
            state.flush();
        }
        state.check()
    }
}

impl Shared {
    /// Callers' closures run outside the lock, so only a bug of ours can poison it. Carrying on
    /// then lets buffers be dropped while that panic unwinds.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Buffers and downloads keep the queue alive, so every block is idle by now. A broken
        // queue leaks them: its device may still be writing, and a free could wait for ever.
        if self.synchronize().is_ok() && self.trim(self.lock()).is_ok() {
            for pinned in self.lock().staging.drain() {
                // SAFETY: every command has finished.
                unsafe { pinned.free(&*self.device) };
            }
        }
    }
}
