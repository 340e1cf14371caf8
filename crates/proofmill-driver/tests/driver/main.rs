//! The driver's tests. Those that need a process of their own start one, with `common::process`.

#![allow(unsafe_code)]

mod common;
mod compiler;
mod conformance;
mod cuda;
#[cfg(feature = "emulator")]
mod emulator;
mod opencl;
