//! Turns the driver's status codes into errors, and remembers a sticky one.

use std::{
    ffi::{CStr, c_char},
    ptr,
    sync::OnceLock,
};

use cudarc::driver::sys::CUresult;

use super::entry::{LIBRARY, Status};
use crate::{Error, Result};

/// The first sticky error. It makes every context unusable, so it is process-wide.
static POISON: OnceLock<String> = OnceLock::new();

/// The errors after which CUDA's documentation says to end the process.
const STICKY: [CUresult; 15] = [
    CUresult::CUDA_ERROR_ECC_UNCORRECTABLE,
    CUresult::CUDA_ERROR_NVLINK_UNCORRECTABLE,
    CUresult::CUDA_ERROR_CONTAINED,
    CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
    CUresult::CUDA_ERROR_LAUNCH_TIMEOUT,
    CUresult::CUDA_ERROR_ASSERT,
    CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
    CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
    CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
    CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE,
    CUresult::CUDA_ERROR_INVALID_PC,
    CUresult::CUDA_ERROR_LAUNCH_FAILED,
    CUresult::CUDA_ERROR_TENSOR_MEMORY_LEAK,
    CUresult::CUDA_ERROR_MPS_CLIENT_TERMINATED,
    CUresult::CUDA_ERROR_EXTERNAL_DEVICE,
];

/// Calls a driver function and checks its status.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::status::check(
            stringify!($function),
            $crate::cuda::entry::status_of!($function($($argument),*)),
        )
    };
}
pub(super) use call;

pub(super) fn check(call: &'static str, status: Status) -> Result<()> {
    if status == Status::SUCCESS {
        return Ok(());
    }
    let (call, cause) = (call.trim_end_matches("_v2"), describe(status));
    if STICKY.iter().any(|&sticky| sticky as u32 == status.0) {
        poison(&format!("{call} reported {cause}"));
        return healthy();
    }
    Err(Error::Call { call, cause })
}

/// Like [`check`], for a call that asked for `bytes` of memory.
pub(super) fn check_allocation(call: &'static str, status: Status, bytes: usize) -> Result<()> {
    match status {
        Status::OUT_OF_MEMORY => Err(Error::OutOfMemory { bytes }),
        _ => check(call, status),
    }
}

/// Like [`check`], for a call that asks whether work has finished.
pub(super) fn check_query(call: &'static str, status: Status) -> Result<bool> {
    match status {
        Status::NOT_READY => Ok(false),
        _ => check(call, status).map(|()| true),
    }
}

pub(super) fn poison(cause: &str) {
    POISON.get_or_init(|| cause.into());
}

pub(super) fn healthy() -> Result<()> {
    POISON.get().map_or(Ok(()), |cause| Err(Error::Poisoned(cause.clone())))
}

type Describe = unsafe extern "C" fn(Status, *mut *const c_char) -> Status;

/// The driver's name and description of a status.
pub(super) fn describe(status: Status) -> String {
    let texts = ["cuGetErrorName", "cuGetErrorString"].map(|function| {
        let mut text = ptr::null();
        // SAFETY: this is the type of both, which leave the pointer null or aim it at a static,
        // terminated string.
        unsafe {
            let function = LIBRARY.get()?.get::<Describe>(function).ok()?;
            function(status, &mut text);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        }
    });
    match texts {
        [Some(name), Some(text)] => format!("{name} ({text})"),
        _ => format!("CUDA error {}", status.0),
    }
}
