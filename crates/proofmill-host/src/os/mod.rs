//! System calls that the standard library lacks.

#![allow(unsafe_code)]

mod children;
mod files;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
mod process;
#[cfg(target_os = "linux")]
mod sockets;

pub use children::*;
pub use files::*;
pub use platform::*;
pub use process::*;
#[cfg(target_os = "linux")]
pub use sockets::*;
