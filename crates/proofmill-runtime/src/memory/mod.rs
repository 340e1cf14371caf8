//! Device and pinned memory.

mod arena;
mod buffer;
mod pool;
mod staging;
mod uncached;

pub(crate) use buffer::BufferId;
pub use buffer::{Buffer, Region, Secrecy};
pub(crate) use pool::{BlockId, Contents, Pool, Site, headroom};
pub use pool::{MemoryUse, Space, footprint};
pub use staging::STAGING_BYTES;
pub(crate) use staging::{Pinned, Staging, Turn};
pub use uncached::write_uncached;
