//! A small trait over the CUDA driver.
//!
//! [`Driver`] and [`Device`] have two implementations: [`Cuda`], and with the `emulator` feature
//! `Emulator`, which runs the same kernel sources on the CPU. [`Compiler`] turns CUDA C++ into
//! cubins with NVRTC, and caches them. The driver and NVRTC are loaded at run time, so building
//! needs neither.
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
mod source;

pub use arch::Arch;
pub use compiler::{Compiler, CompilerOptions, Cubin, NvrtcInfo};
pub use cuda::Cuda;
pub use device::{
    Argument, Device, DeviceInfo, DevicePtr, Driver, Event, Graph, GraphStep, Kernel, MemoryInfo,
    Shape, Stream, Version,
};
#[cfg(feature = "emulator")]
pub use emulator::{Emulator, EmulatorOptions};
pub use error::{Error, Result};
pub use proofmill_host::cache::CacheStatus;
pub use source::ModuleSource;
