//! The runtime's tests, which need no GPU.

mod lease;
mod memory;
mod queue;
mod tune;
