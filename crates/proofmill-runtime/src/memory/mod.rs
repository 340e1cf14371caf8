//! Device and pinned memory.

mod buffer;
mod pool;
mod staging;
mod uncached;

pub use buffer::{Buffer, Region, Secrecy};
pub use pool::MemoryUse;
pub(crate) use pool::{BlockId, Pool, size_class};
pub use staging::STAGING_BYTES;
pub(crate) use staging::{Pinned, Staging, Turn};
pub use uncached::write_uncached;
