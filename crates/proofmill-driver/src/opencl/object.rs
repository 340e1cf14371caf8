//! OpenCL's objects and status codes, and the fault that ends its use.

use std::{ffi::c_void, sync::OnceLock};

use cl3::error_codes::{self, error_text};

use crate::{Error, Result};

pub(super) type Status<T> = std::result::Result<T, i32>;

/// The first command that failed while it ran. The specification leaves a context undefined after that, and
/// NVIDIA's driver fails every context of the process.
static POISON: OnceLock<String> = OnceLock::new();

pub(super) fn poison(cause: &str) {
    POISON.get_or_init(|| cause.into());
}

pub(super) fn healthy() -> Result<()> {
    POISON.get().map_or(Ok(()), |cause| Err(Error::Poisoned(cause.clone())))
}

pub(super) fn describe(status: i32) -> String {
    format!("{} ({status})", error_text(status))
}

pub(super) fn check<T>(call: &'static str, status: Status<T>) -> Result<T> {
    status.map_err(|status| Error::Call { call, cause: describe(status) })
}

/// Like [`check`], for a call that needed `bytes` of memory.
pub(super) fn check_allocation<T>(
    call: &'static str,
    status: Status<T>,
    bytes: usize,
) -> Result<T> {
    use error_codes::*;
    match status {
        Err(
            CL_MEM_OBJECT_ALLOCATION_FAILURE
            | CL_OUT_OF_RESOURCES
            | CL_OUT_OF_HOST_MEMORY
            | CL_INVALID_BUFFER_SIZE,
        ) => Err(Error::OutOfMemory { bytes }),
        _ => check(call, status),
    }
}

/// One reference to a context, queue, event, buffer or kernel. OpenCL keeps the object for as long as commands
/// or other objects need it, so these can be dropped in any order.
pub(super) struct Object {
    raw: *mut c_void,
    release: unsafe fn(*mut c_void) -> Status<()>,
}

// SAFETY: any thread may use or release an OpenCL object.
unsafe impl Send for Object {}
// SAFETY: every OpenCL call is thread-safe but those that set a kernel's arguments, which are made under a lock.
unsafe impl Sync for Object {}

impl Object {
    /// # Safety
    /// The caller owns a reference to `raw`, and `release` is the function for its kind.
    pub unsafe fn new(raw: *mut c_void, release: unsafe fn(*mut c_void) -> Status<()>) -> Self {
        Self { raw, release }
    }

    /// The event that an enqueued command returned.
    ///
    /// # Safety
    /// The caller owns a reference to it.
    pub unsafe fn event(raw: *mut c_void) -> Self {
        Self { raw, release: cl3::event::release_event }
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw
    }
}

impl Drop for Object {
    /// A release may wait for a hung kernel, so after a fault all is left for the end of the process.
    fn drop(&mut self) {
        if healthy().is_ok() {
            // SAFETY: this reference is released once.
            let _ = unsafe { (self.release)(self.raw) };
        }
    }
}
