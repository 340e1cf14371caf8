//! Opens OpenCL's loader, and calls its functions with the types that opencl-sys declares.
//!
//! The `cl3` and `opencl3` crates can open it too, but call it with Rust's ABI, which is undefined behaviour.

use std::{ffi::c_void, mem::ManuallyDrop, ptr, sync::OnceLock};

use libloading::Library;
use opencl_sys::cl_function_types as types;
use proofmill_host::folders::env_path;

use super::status::Status;
use crate::error::loader_message;

const DEFAULT_PATH: &str = if cfg!(target_os = "macos") {
    "/System/Library/Frameworks/OpenCL.framework/OpenCL"
} else {
    "libOpenCL.so.1"
};

macro_rules! functions {
    ($($name:ident: $type:ident,)+) => {
        /// Every function that this crate calls. An old loader lacks some, and can still list its devices.
        #[allow(non_snake_case)]
        pub(super) struct Functions {
            $(pub $name: types::$type,)+
        }

        impl Functions {
            fn of(library: Library) -> Self {
                let library = ManuallyDrop::new(library);
                // SAFETY: each type is that of its function in the C headers, and the library is never unloaded.
                unsafe {
                    Self { $($name: library.get::<types::$type>(stringify!($name)).ok().and_then(|found| *found),)+ }
                }
            }
        }
    };
}

functions! {
    clBuildProgram: clBuildProgram_t,
    clCreateBuffer: clCreateBuffer_t,
    clCreateCommandQueueWithProperties: clCreateCommandQueueWithProperties_t,
    clCreateContext: clCreateContext_t,
    clCreateKernel: clCreateKernel_t,
    clCreateProgramWithBinary: clCreateProgramWithBinary_t,
    clCreateProgramWithIL: clCreateProgramWithIL_t,
    clEnqueueBarrierWithWaitList: clEnqueueBarrierWithWaitList_t,
    clEnqueueFillBuffer: clEnqueueFillBuffer_t,
    clEnqueueMapBuffer: clEnqueueMapBuffer_t,
    clEnqueueMarkerWithWaitList: clEnqueueMarkerWithWaitList_t,
    clEnqueueNDRangeKernel: clEnqueueNDRangeKernel_t,
    clEnqueueReadBuffer: clEnqueueReadBuffer_t,
    clEnqueueSVMMemFill: clEnqueueSVMMemFill_t,
    clEnqueueSVMMemcpy: clEnqueueSVMMemcpy_t,
    clEnqueueUnmapMemObject: clEnqueueUnmapMemObject_t,
    clFlush: clFlush_t,
    clGetDeviceIDs: clGetDeviceIDs_t,
    clGetDeviceInfo: clGetDeviceInfo_t,
    clGetEventInfo: clGetEventInfo_t,
    clGetEventProfilingInfo: clGetEventProfilingInfo_t,
    clGetExtensionFunctionAddressForPlatform: clGetExtensionFunctionAddressForPlatform_t,
    clGetPlatformIDs: clGetPlatformIDs_t,
    clGetProgramBuildInfo: clGetProgramBuildInfo_t,
    clReleaseCommandQueue: clReleaseCommandQueue_t,
    clReleaseContext: clReleaseContext_t,
    clReleaseEvent: clReleaseEvent_t,
    clReleaseKernel: clReleaseKernel_t,
    clReleaseMemObject: clReleaseMemObject_t,
    clReleaseProgram: clReleaseProgram_t,
    clSVMAlloc: clSVMAlloc_t,
    clSVMFree: clSVMFree_t,
    clSetKernelArg: clSetKernelArg_t,
    clSetKernelArgSVMPointer: clSetKernelArgSVMPointer_t,
    clWaitForEvents: clWaitForEvents_t,
}

/// The loader's functions, or why it can't be loaded.
pub(super) fn load() -> &'static Result<Functions, String> {
    static LOADED: OnceLock<Result<Functions, String>> = OnceLock::new();
    LOADED.get_or_init(|| {
        let path = env_path("OPENCL_DYLIB_PATH").unwrap_or_else(|| DEFAULT_PATH.into());
        // SAFETY: the loader's initialisers ask nothing of the process.
        unsafe { Library::new(&path) }.map(Functions::of).map_err(loader_message)
    })
}

/// One of the [`Functions`], or a failure if it is missing.
macro_rules! function {
    ($name:ident) => {{
        use $crate::opencl::status::{Failure, MISSING};
        let found = $crate::opencl::loader::load().as_ref().ok().and_then(|all| all.$name);
        found.ok_or(Failure { call: stringify!($name), status: MISSING })
    }};
}
pub(super) use function;

/// Calls a function that returns a status.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::opencl::loader::function!($name)
            .and_then(|function| $crate::opencl::status::check(stringify!($name), function($($argument),*)))
    };
}
pub(super) use call;

/// Calls a function that returns a pointer. Its last parameter, for the status, is supplied here.
macro_rules! create {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::opencl::loader::function!($name).and_then(|function| {
            let mut status = 0;
            let created = function($($argument,)* &mut status);
            $crate::opencl::status::check(stringify!($name), status).map(|()| created)
        })
    };
}
pub(super) use create;

/// Reads a property whose size varies. `query` takes the room for it, where to put it, and where to put its size.
pub(super) fn property(
    query: impl Fn(usize, *mut c_void, *mut usize) -> Status<()>,
) -> Status<Vec<u8>> {
    let mut size = 0;
    query(0, ptr::null_mut(), &mut size)?;
    let mut bytes = vec![0u8; size];
    if size > 0 {
        query(size, bytes.as_mut_ptr().cast(), ptr::null_mut())?;
    }
    Ok(bytes)
}

/// The text of a property that is a C string.
pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').trim().into()
}
