//! The queue, on the emulator.

#![allow(unsafe_code)]

mod driving;
mod failures;
mod memory;
mod order;
mod rig;
