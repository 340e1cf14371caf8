//! Device and pinned memory.

mod buffer;
mod pool;
mod staging;

pub use buffer::{Buffer, Region, Secrecy};
pub use pool::MemoryUse;
pub(crate) use pool::{BlockId, Pool, size_class};
pub use staging::STAGING_BYTES;
pub(crate) use staging::{Pinned, Staging, Turn};
