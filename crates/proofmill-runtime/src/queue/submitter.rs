//! The choice of thread that submits batches.

use std::{
    fmt,
    sync::{Arc, Weak, mpsc},
    thread,
};

use super::{Queue, Shared};
use crate::{Error, Result};

pub(super) type Notify = Arc<dyn Fn() + Send + Sync>;

/// Which thread submits a queue's batches to the device.
///
/// In every mode, a thread that has to wait also submits what it can, so a full queue never
/// deadlocks. Closures run only on the *context's thread*, which each mode defines.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Submitter {
    /// The thread that fills or flushes a batch. Every thread is the context's thread.
    #[default]
    Recorder,
    /// A thread of the queue's own. It may outlive the last handle to finish its work, so
    /// [`synchronize`](crate::Queue::synchronize) before the process ends.
    OwnThread,
    /// The caller, through [`Queue::drive`](crate::Queue::drive). This function is called whenever
    /// work waits, and must not block. The context's thread is the last one to drive, and at first
    /// the one that made the queue.
    Caller(Arc<dyn Fn() + Send + Sync>),
}

impl fmt::Debug for Submitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Recorder => "Recorder",
            Self::OwnThread => "OwnThread",
            Self::Caller(_) => "Caller",
        })
    }
}

impl Submitter {
    /// The function that wakes this submitter, and the channel that a queue's own thread waits on.
    pub(super) fn notifier(&self) -> (Option<Notify>, mpsc::Receiver<()>) {
        let (wake, woken) = mpsc::sync_channel(1);
        let notify = match self {
            Self::Recorder => None,
            // If the channel is full, the thread is about to wake anyway.
            Self::OwnThread => Some(Arc::new(move || _ = wake.try_send(())) as _),
            Self::Caller(notify) => Some(notify.clone()),
        };
        (notify, woken)
    }

    /// Sets a new queue's context thread, starting it if it is the queue's own.
    pub(super) fn start(&self, queue: &Queue, woken: mpsc::Receiver<()>) -> Result<()> {
        queue.0.lock().context_thread = match self {
            Self::Recorder => None,
            Self::OwnThread => Some(spawn_submitter(Arc::downgrade(&queue.0), woken)?),
            Self::Caller(_) => Some(thread::current().id()),
        };
        Ok(())
    }
}

/// The thread ends with the queue, which holds the other end of its channel.
fn spawn_submitter(queue: Weak<Shared>, woken: mpsc::Receiver<()>) -> Result<thread::ThreadId> {
    let submit = move || {
        while let Some(queue) = woken.recv().ok().and_then(|()| queue.upgrade()) {
            // An error breaks the queue, and so reaches its users.
            drop(queue.wait_until(queue.lock(), |state| state.pending.len() == state.open));
        }
    };
    let spawned = thread::Builder::new().name("proofmill queue".into()).spawn(submit);
    Ok(spawned.map_err(|error| Error::Thread(error.to_string()))?.thread().id())
}

impl Queue {
    /// Submits everything recorded so far, and runs its closures, on this thread. It is for
    /// [`Submitter::Caller`], and makes this the context's thread.
    pub fn drive(&self) -> Result<()> {
        let mut state = self.0.lock();
        if matches!(state.options.submitter, Submitter::Caller(_)) {
            state.context_thread = Some(thread::current().id());
        }
        drop(state);
        self.0.submit_all().map(drop)
    }
}
