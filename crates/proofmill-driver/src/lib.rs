//! A small trait over the CUDA driver.

#![allow(unsafe_code)]

mod device;
mod error;
mod source;

pub use device::{
    Arch, Argument, Device, DeviceInfo, DevicePtr, Driver, Event, Kernel, MemoryInfo, Shape, Stream,
};
pub use error::{Error, Result};
pub use source::ModuleSource;
