//! What proofmill needs from the operating system: memory limits, large and secret vectors, user folders, the
//! disk cache and system calls. It serves proofmill's other crates, and is not a stable API.

pub mod cache;
mod capacity;
pub mod folders;
pub mod os;
pub mod scratch;
mod secrets;
pub mod size;
mod stamp;
mod uncached;
mod vectors;

pub use capacity::{available_bytes, resident_bytes, total_bytes};
pub use secrets::Secrets;
pub use stamp::Stamp;
pub use uncached::{clear_uncached, write_uncached};
pub use vectors::{Refused, collect, fill_in_blocks, filled, for_each_block, reserved, zeroed};
