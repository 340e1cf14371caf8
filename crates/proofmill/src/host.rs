//! What a program needs to size and place its own caches as proofmill does.

pub use proofmill_host::{
    folders::cache as cache_folder, size::parse as parse_size, total_bytes as memory_bytes,
};
