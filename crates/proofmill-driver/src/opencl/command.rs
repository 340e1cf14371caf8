//! Enqueued commands, and how they end.

use std::{ffi::c_void, ptr};

use opencl_sys::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_COMMAND_END};

use super::{
    loader::call,
    object::{Kind, Object},
    status::{Failure, Status},
};

pub(super) struct Command {
    /// The function that enqueued it.
    call: &'static str,
    event: Object,
}

/// Calls a function that enqueues a [`Command`]. Its last three parameters, for an empty wait list and the
/// command's event, are supplied here.
macro_rules! enqueue {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let mut event = std::ptr::null_mut();
        $crate::opencl::loader::call!($name($($argument,)* 0, std::ptr::null(), &mut event))
            .map(|()| $crate::opencl::command::Command::new(stringify!($name), event))
    }};
}
pub(super) use enqueue;

impl Command {
    /// # Safety
    /// The caller owns a reference to the event.
    pub unsafe fn new(call: &'static str, event: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        Self { call, event: unsafe { Object::new(event, Kind::Event) } }
    }

    pub fn event(&self) -> *mut c_void {
        self.event.raw()
    }

    /// Whether it has completed, or else its failure if it ended in one. That alone doesn't make its writes
    /// visible to the host.
    pub fn is_complete(&self) -> Status<bool> {
        let (mut status, name) = (0i32, CL_EVENT_COMMAND_EXECUTION_STATUS);
        let (size, out) = (size_of_val(&status), (&raw mut status).cast());
        // SAFETY: the event is alive, and the pointer is to a local of that size.
        unsafe { call!(clGetEventInfo(self.event(), name, size, out, ptr::null_mut())) }?;
        if status < 0 {
            Err(Failure { call: self.call, status })
        } else {
            Ok(status == CL_COMPLETE)
        }
    }

    /// Like [`is_complete`](Self::is_complete), but once it is true the host sees the writes of this command and
    /// of those before it in its queue. Only a wait is a synchronisation point, and this one returns at once.
    pub fn is_done(&self) -> Status<bool> {
        if !self.is_complete()? {
            return Ok(false);
        }
        // SAFETY: the list is one event, which is alive.
        unsafe { call!(clWaitForEvents(1, &self.event())) }.map(|()| true)
    }

    /// The device's clock, in nanoseconds, when it completed.
    pub fn end_time(&self) -> Status<u64> {
        let (mut time, name) = (0u64, CL_PROFILING_COMMAND_END);
        let (size, out) = (size_of_val(&time), (&raw mut time).cast());
        // SAFETY: the event is alive, and the pointer is to a local of that size.
        unsafe { call!(clGetEventProfilingInfo(self.event(), name, size, out, ptr::null_mut())) }?;
        Ok(time)
    }
}
