//! In-order command queues.

use std::{collections::VecDeque, ffi::c_void};

use opencl_sys::{CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_PROPERTIES};
use parking_lot::Mutex;

use super::{
    command::Command,
    listing::Id,
    loader::{call, create},
    object::{Kind, Object},
    status::Status,
};

pub(super) struct CommandQueue {
    queue: Object,
    /// The commands not yet seen to complete, oldest first. A marker can complete although a command before it
    /// failed, so each one's own status is read.
    unchecked: Mutex<VecDeque<Command>>,
}

impl CommandQueue {
    pub fn new(context: &Object, id: Id) -> Status<Self> {
        let properties = [CL_QUEUE_PROPERTIES.into(), CL_QUEUE_PROFILING_ENABLE, 0];
        // SAFETY: the context has this device, the list ends in zero, and the new queue is ours.
        let queue = unsafe {
            let list = properties.as_ptr();
            let raw = create!(clCreateCommandQueueWithProperties(context.raw(), id.raw(), list))?;
            Object::new(raw, Kind::Queue)
        };
        Ok(Self { queue, unchecked: Mutex::default() })
    }

    pub fn raw(&self) -> *mut c_void {
        self.queue.raw()
    }

    /// Until a flush, a runtime need not start the commands, nor let other queues wait for them.
    pub fn flush(&self) -> Status<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(clFlush(self.raw())) }
    }

    /// Keeps a command that has just been enqueued here for [`check`](Self::check).
    pub fn track(&self, command: Command) {
        self.unchecked.lock().push_back(command);
    }

    /// Fails if a tracked command has failed, and forgets those that have completed.
    pub fn check(&self) -> Status<()> {
        let mut unchecked = self.unchecked.lock();
        while unchecked.front().map_or(Ok(false), Command::is_complete)? {
            unchecked.pop_front();
        }
        Ok(())
    }
}
