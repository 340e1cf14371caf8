//! System calls that the standard library lacks.

#![allow(unsafe_code)]

mod children;
mod files;
mod process;
mod sockets;

pub use children::*;
pub use files::*;
pub use process::*;
pub use sockets::*;
