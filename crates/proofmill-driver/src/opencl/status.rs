//! Turns OpenCL's status codes into errors, and remembers the fault that ends its use.

use std::{fmt, sync::OnceLock};

use opencl_sys as cl;

use crate::{Error, Result};

/// Stands for the status of a function that the loader lacks.
pub(super) const MISSING: i32 = i32::MIN;

/// A call or a command that failed. It is displayed as its status.
#[derive(Clone, Copy, Debug)]
pub(super) struct Failure {
    pub call: &'static str,
    pub status: i32,
}

pub(super) type Status<T> = std::result::Result<T, Failure>;

macro_rules! named {
    ($($name:ident),+ $(,)?) => { &[$((cl::$name, stringify!($name))),+] };
}

/// The statuses that a device, its runtime or a kernel can cause. Any other is shown as a number.
const NAMES: &[(i32, &str)] = named![
    CL_BUILD_PROGRAM_FAILURE,
    CL_COMPILER_NOT_AVAILABLE,
    CL_DEVICE_NOT_AVAILABLE,
    CL_DEVICE_NOT_FOUND,
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
    CL_INVALID_ARG_INDEX,
    CL_INVALID_ARG_SIZE,
    CL_INVALID_ARG_VALUE,
    CL_INVALID_BINARY,
    CL_INVALID_COMMAND_QUEUE,
    CL_INVALID_DEVICE,
    CL_INVALID_GLOBAL_WORK_SIZE,
    CL_INVALID_KERNEL_ARGS,
    CL_INVALID_OPERATION,
    CL_INVALID_VALUE,
    CL_INVALID_WORK_GROUP_SIZE,
    CL_INVALID_WORK_ITEM_SIZE,
    CL_MAP_FAILURE,
    CL_MEM_OBJECT_ALLOCATION_FAILURE,
    CL_OUT_OF_HOST_MEMORY,
    CL_OUT_OF_RESOURCES,
    CL_PROFILING_INFO_NOT_AVAILABLE,
];

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.iter().find(|&&(status, _)| status == self.status) {
            Some((status, name)) => write!(f, "{name} ({status})"),
            None if self.status == MISSING => write!(f, "the loader has no {}", self.call),
            None => write!(f, "OpenCL error {}", self.status),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Call { call: failure.call, cause: failure.to_string() }
    }
}

pub(super) fn check(call: &'static str, status: i32) -> Status<()> {
    if status == cl::CL_SUCCESS { Ok(()) } else { Err(Failure { call, status }) }
}

/// The result of a call that needed `bytes` of memory.
pub(super) fn check_allocation<T>(outcome: Status<T>, bytes: usize) -> Result<T> {
    outcome.map_err(|failure| match failure.status {
        cl::CL_MEM_OBJECT_ALLOCATION_FAILURE
        | cl::CL_OUT_OF_RESOURCES
        | cl::CL_OUT_OF_HOST_MEMORY
        | cl::CL_INVALID_BUFFER_SIZE => Error::OutOfMemory { bytes },
        _ => failure.into(),
    })
}

/// The first command that hung, or failed while it ran. The specification promises nothing of a context after
/// that, and NVIDIA's driver fails every context of the process.
static POISON: OnceLock<String> = OnceLock::new();

/// Records such a fault, and returns the first that there has been.
pub(super) fn poison(cause: &str) -> Error {
    Error::Poisoned(POISON.get_or_init(|| cause.into()).clone())
}

pub(super) fn healthy() -> Result<()> {
    POISON.get().map_or(Ok(()), |cause| Err(Error::Poisoned(cause.clone())))
}
