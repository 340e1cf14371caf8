//! The GPU runtime beneath proofmill. It knows no mathematics.
//!
//! A [`Queue`] owns one device. Any thread records commands on it, each naming the [`Region`]s of
//! [`Buffer`]s that it reads and writes. The commands behave as if they ran in the order recorded;
//! the queue spreads those that are independent over several streams. Only reading a result waits.
//!
//! `examples/queue.rs` is a whole program, with a kernel and its safe wrapper.

mod error;
mod memory;
mod queue;
mod timeline;

pub use error::{Error, Result};
pub use memory::{Buffer, MemoryUse, Region, STAGING_BYTES, Secrecy, Space, write_uncached};
pub use queue::{
    Download, Launch, Outcome, Queue, QueueOptions, Receipt, Statistics, Submitter, Subscription,
};
pub use timeline::{Profiling, Span, Timeline};
