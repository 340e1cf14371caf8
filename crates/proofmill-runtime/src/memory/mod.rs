//! Device and pinned memory.

mod buffer;
mod pool;
mod staging;

pub use buffer::{Buffer, Region, Secrecy};
pub use pool::MemoryUse;
pub(crate) use pool::{BlockId, Pool, size_class};
pub(crate) use staging::{Pinned, STAGING_BYTES, Staging, Turn};
