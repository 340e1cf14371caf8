//! Loads and starts the driver, or explains why that is impossible.

use std::{env, fs, path::Path};

use libloading::Library;

use super::{
    entry::{LIBRARY, Status, status_of},
    status::{self, call},
};
use crate::{Error, Result, Version, error::loader_message};

/// Every function that this crate calls, all present since CUDA 12.0.
const SYMBOLS: &[&str] = &[
    "cuCtxEnablePeerAccess",
    "cuCtxPopCurrent_v2",
    "cuCtxPushCurrent_v2",
    "cuDeviceCanAccessPeer",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDeviceGetCount",
    "cuDeviceGetName",
    "cuDeviceGetUuid_v2",
    "cuDevicePrimaryCtxRelease_v2",
    "cuDevicePrimaryCtxRetain",
    "cuDeviceTotalMem_v2",
    "cuDriverGetVersion",
    "cuEventCreate",
    "cuEventDestroy_v2",
    "cuEventElapsedTime",
    "cuEventQuery",
    "cuEventRecord",
    "cuFuncSetAttribute",
    "cuGetErrorName",
    "cuGetErrorString",
    "cuGraphAddKernelNode_v2",
    "cuGraphCreate",
    "cuGraphDestroy",
    "cuGraphExecDestroy",
    "cuGraphInstantiateWithFlags",
    "cuGraphLaunch",
    "cuInit",
    "cuLaunchKernel",
    "cuMemAddressFree",
    "cuMemAddressReserve",
    "cuMemAllocManaged",
    "cuMemAlloc_v2",
    "cuMemCreate",
    "cuMemFreeHost",
    "cuMemFree_v2",
    "cuMemGetInfo_v2",
    "cuMemHostAlloc",
    "cuMemHostRegister_v2",
    "cuMemHostUnregister",
    "cuMemMap",
    "cuMemRelease",
    "cuMemSetAccess",
    "cuMemUnmap",
    "cuMemcpyDtoDAsync_v2",
    "cuMemcpyDtoHAsync_v2",
    "cuMemcpyHtoDAsync_v2",
    "cuMemsetD8Async",
    "cuModuleGetFunction",
    "cuModuleLoadData",
    "cuModuleUnload",
    "cuOccupancyMaxActiveBlocksPerMultiprocessor",
    "cuStreamCreate",
    "cuStreamDestroy_v2",
    "cuStreamQuery",
    "cuStreamWaitEvent",
];

const UPDATE: &str = "update the NVIDIA driver to release 525 or later";

/// Initialises the driver, and returns the CUDA release that it implements.
pub(super) fn start() -> Result<Version> {
    status::healthy()?;
    // SAFETY: the driver's initialisers ask nothing of the process.
    let library = unsafe { Library::new("libcuda.so.1") }.map_err(|error| {
        startup_error(
            &format!("the driver's library can't be loaded ({})", loader_message(error)),
            "put the driver's libcuda.so.1 on the loader's path, or start the container with `--gpus all`",
        )
    })?;
    for name in SYMBOLS {
        // SAFETY: the symbol is never used through this type.
        if unsafe { library.get::<*const ()>(*name) }.is_err() {
            return Err(startup_error(&format!("the driver's library has no {name}"), UPDATE));
        }
    }
    LIBRARY.get_or_init(|| library);

    // SAFETY: the flags must be zero, and are.
    match unsafe { status_of!(cuInit(0)) } {
        Status::SUCCESS => {}
        Status::NO_DEVICE => return Err(no_device()),
        Status::STUB_LIBRARY => {
            return Err(startup_error(
                "the driver's library is the CUDA toolkit's stub",
                "take the toolkit's `stubs` folder out of LD_LIBRARY_PATH",
            ));
        }
        status @ (Status::SYSTEM_DRIVER_MISMATCH | Status::COMPAT_NOT_SUPPORTED_ON_DEVICE) => {
            return Err(unusable(
                &format!("cuInit reported {}", status::describe(status)),
                "the driver's library doesn't match its kernel module, so reboot if the driver was \
                 just updated, and take any `compat` folder out of LD_LIBRARY_PATH",
            ));
        }
        status => {
            return Err(startup_error(
                &format!("cuInit reported {}", status::describe(status)),
                "check that `nvidia-smi` works, and that this user may open /dev/nvidia*",
            ));
        }
    }

    let mut number = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuDriverGetVersion(&mut number)) }?;
    let version = Version { major: number as u32 / 1000, minor: number as u32 % 1000 / 10 };
    if version.major < 12 {
        return Err(unusable(&format!("its driver stops at CUDA {version}"), UPDATE));
    }
    Ok(version)
}

/// The error for a working driver that lists nothing.
pub(super) fn no_device() -> Error {
    match env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(list) => Error::NoGpu(format!("CUDA_VISIBLE_DEVICES={} shows none", list.display())),
        None => startup_error(
            "the driver lists no device",
            "check that `nvidia-smi` shows it, or start the container with `--gpus all`",
        ),
    }
}

pub(super) fn unusable(cause: &str, remedy: &str) -> Error {
    Error::Unusable(format!("this machine's NVIDIA GPU can't be used: {cause}; {remedy}"))
}

fn startup_error(cause: &str, remedy: &str) -> Error {
    startup_error_under(Path::new("/"), cause, remedy)
}

/// The error for a driver that can't start: `Unusable` if the file system shows a GPU, and otherwise `NoGpu`.
fn startup_error_under(root: &Path, cause: &str, remedy: &str) -> Error {
    let listed = fs::read_dir(root.join("proc/driver/nvidia/gpus"));
    if listed.is_ok_and(|mut all| all.next().is_some()) || root.join("dev/nvidia0").exists() {
        unusable(cause, remedy)
    } else if root.join("usr/lib/wsl/lib/libcuda.so.1").exists() {
        // WSL2 has no NVIDIA device files. Windows puts this library there if it has an NVIDIA driver.
        unusable(
            cause,
            "under WSL2, update the NVIDIA driver in Windows and run `wsl --shutdown`; remove any \
             Linux driver, and keep /usr/lib/wsl/lib on the loader's path",
        )
    } else {
        Error::NoGpu(cause.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_with(file: &str) -> Error {
        let root = tempfile::tempdir().unwrap();
        let file = root.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
        startup_error_under(root.path(), "it failed", "mend it")
    }

    #[test]
    fn a_failing_driver_is_no_gpu_only_without_a_sign_of_one() {
        // Any vendor's card gives WSL2 this device.
        assert_eq!(error_with("dev/dxg"), Error::NoGpu("it failed".into()));
        for (file, advice) in [
            ("dev/nvidia0", "it failed; mend it"),
            ("proc/driver/nvidia/gpus/0", "it failed; mend it"),
            ("usr/lib/wsl/lib/libcuda.so.1", "it failed; under WSL2"),
        ] {
            assert!(matches!(error_with(file), Error::Unusable(text) if text.contains(advice)));
        }
    }
}
