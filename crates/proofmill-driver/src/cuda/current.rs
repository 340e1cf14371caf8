//! The context that a thread's driver calls go to.

use std::{marker::PhantomData, ptr};

use cudarc::driver::sys::CUcontext;

use super::{
    entry::status_of,
    status::{self, call},
};
use crate::Result;

/// Makes our context current on this thread. Dropping it restores the previous context, since the
/// calling program may use CUDA too.
#[must_use]
pub(super) struct Current(PhantomData<CUcontext>);

impl Current {
    /// # Safety
    /// The context is retained for as long as the result lives.
    pub(super) unsafe fn enter(context: CUcontext) -> Result<Self> {
        status::healthy()?;
        // SAFETY: the caller vouches for the context.
        unsafe { call!(cuCtxPushCurrent_v2(context)) }.map(|()| Self(PhantomData))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: the pointer is to a local, and this thread pushed what is popped.
        unsafe { status_of!(cuCtxPopCurrent_v2(&mut ptr::null_mut())) };
    }
}
