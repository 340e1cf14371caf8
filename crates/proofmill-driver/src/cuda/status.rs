//! Turns the driver's status codes into errors, and remembers a sticky one.

use std::{ffi::CStr, ptr, sync::OnceLock};

use cudarc::driver::sys::{self, CUresult};

use crate::{Error, Result};

/// The first sticky error. It spoils every context, so it belongs to the process.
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

/// Calls a driver function and checks its status. The function must be listed in
/// `library::SYMBOLS`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::status::check(
            stringify!($function),
            cudarc::driver::sys::$function($($argument),*),
        )
    };
}
pub(super) use call;

pub(super) fn check(call: &'static str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let (call, cause) = (call.trim_end_matches("_v2"), describe(status));
    if STICKY.contains(&status) {
        poison(&format!("{call} reported {cause}"));
        return healthy();
    }
    Err(Error::Call { call, cause })
}

/// Like [`check`], for a call that asked for `bytes` of memory.
pub(super) fn check_allocation(call: &'static str, status: CUresult, bytes: usize) -> Result<()> {
    match status {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory { bytes }),
        _ => check(call, status),
    }
}

/// Like [`check`], for a call that asks whether work has finished.
pub(super) fn check_query(call: &'static str, status: CUresult) -> Result<bool> {
    match status {
        CUresult::CUDA_ERROR_NOT_READY => Ok(false),
        _ => check(call, status).map(|()| true),
    }
}

pub(super) fn poison(cause: &str) {
    POISON.get_or_init(|| cause.into());
}

pub(super) fn healthy() -> Result<()> {
    POISON.get().map_or(Ok(()), |cause| Err(Error::Poisoned(cause.clone())))
}

/// The driver's name and description of a status.
pub(super) fn describe(status: CUresult) -> String {
    let (mut name, mut text) = (ptr::null(), ptr::null());
    // SAFETY: each function leaves its pointer null or aims it at a static, terminated string.
    unsafe {
        sys::cuGetErrorName(status, &mut name);
        sys::cuGetErrorString(status, &mut text);
        if name.is_null() || text.is_null() {
            return format!("CUDA error {}", status as u32);
        }
        let [name, text] = [name, text].map(|text| CStr::from_ptr(text).to_string_lossy());
        format!("{name} ({text})")
    }
}
