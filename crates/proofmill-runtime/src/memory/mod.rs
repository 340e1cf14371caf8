//! Device and pinned memory.

mod buffer;
mod pool;
mod staging;
mod uncached;

pub(crate) use buffer::BufferId;
pub use buffer::{Buffer, Region, Secrecy};
pub(crate) use pool::{BlockId, Pool, size_class};
pub use pool::{MemoryUse, Space};
pub use staging::STAGING_BYTES;
pub(crate) use staging::{Pinned, Staging, Turn};
pub use uncached::write_uncached;
