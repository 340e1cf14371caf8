//! References to OpenCL's objects.

use std::ffi::c_void;

use super::{loader::call, status::healthy};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Buffer,
    Context,
    Event,
    Kernel,
    Program,
    Queue,
}

/// One reference to an object. OpenCL keeps the object for as long as commands or other objects name it, so
/// these can be dropped in any order.
pub(super) struct Object {
    raw: *mut c_void,
    kind: Kind,
}

// SAFETY: any thread may use or release an OpenCL object.
unsafe impl Send for Object {}
// SAFETY: every OpenCL call is thread-safe but those that set a kernel's arguments, which are made under a lock.
unsafe impl Sync for Object {}

impl Object {
    /// # Safety
    /// The caller owns a reference to `raw`, which is of this kind.
    pub unsafe fn new(raw: *mut c_void, kind: Kind) -> Self {
        Self { raw, kind }
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw
    }
}

impl Drop for Object {
    /// A release may wait for a hung kernel, so after a fault all is left for the end of the process.
    fn drop(&mut self) {
        if healthy().is_err() {
            return;
        }
        // SAFETY: this reference is released once, by the function for its kind.
        let _ = unsafe {
            match self.kind {
                Kind::Buffer => call!(clReleaseMemObject(self.raw)),
                Kind::Context => call!(clReleaseContext(self.raw)),
                Kind::Event => call!(clReleaseEvent(self.raw)),
                Kind::Kernel => call!(clReleaseKernel(self.raw)),
                Kind::Program => call!(clReleaseProgram(self.raw)),
                Kind::Queue => call!(clReleaseCommandQueue(self.raw)),
            }
        };
    }
}
