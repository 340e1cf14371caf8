//! A small trait over CUDA and OpenCL.
//!
//! [`Driver`] and [`Device`] have three implementations: [`Cuda`], [`OpenCl`], and with the `emulator`
//! feature `Emulator`, which runs the same kernel sources on the CPU. [`Compiler`] turns CUDA C++ into
//! code for a [`Target`], with NVRTC or clang, and caches it. The drivers and compilers are found at run
//! time, so building needs none of them.
//!
//! ```
//! use std::sync::Arc;
//!
//! use proofmill_driver::{Compiler, Cuda, Driver};
//!
//! match Cuda::new(Arc::new(Compiler::from_env())).and_then(|cuda| cuda.devices()) {
//!     Ok(devices) => devices.iter().for_each(|gpu| println!("{} ({})", gpu.name, gpu.arch)),
//!     Err(error) => println!("{error}"),
//! }
//! ```

#![allow(unsafe_code)]

mod arch;
mod compiler;
mod cuda;
mod device;
#[cfg(feature = "emulator")]
pub mod emulator;
mod error;
mod handles;
mod info;
mod opencl;
mod operands;
mod optional;
mod source;

pub use arch::{Arch, Target};
pub use compiler::{Binary, Compiler, CompilerOptions, ToolInfo};
pub use cuda::Cuda;
pub use device::{Device, Driver};
#[cfg(feature = "emulator")]
pub use emulator::{Emulator, EmulatorOptions};
pub use error::{Error, Result};
pub use info::{DeviceInfo, MemoryInfo, Version};
pub use opencl::OpenCl;
pub use operands::{Argument, DevicePtr, Event, Kernel, Shape, Stream};
pub use optional::{Graph, GraphStep, Graphs, ManagedMemory, Peers, Pinning, VirtualMemory};
pub use proofmill_host::cache::CacheStatus;
pub use source::ModuleSource;

/// The driver that `gpu` names: CUDA. With the `emulator` feature, which is for tests, it is OpenCL if
/// `PROOFMILL_TEST_OPENCL` is set, so that the tests that need a GPU can run there.
pub fn gpu_driver() -> Result<Box<dyn Driver>> {
    let compiler = Compiler::from_env().into();
    if cfg!(feature = "emulator") && std::env::var_os("PROOFMILL_TEST_OPENCL").is_some() {
        return Ok(Box::new(OpenCl::new(compiler)?));
    }
    Ok(Box::new(Cuda::new(compiler)?))
}
