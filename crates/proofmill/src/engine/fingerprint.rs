//! Comparing two large results without keeping both.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use rayon::prelude::*;

/// A 64-bit hash of a list, computed on all cores.
pub(crate) fn fingerprint<T: Hash + Sync>(items: &[T]) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let parts: Vec<_> = items.par_chunks(1 << 12).map(|part| hasher.hash_one(part)).collect();
    hasher.hash_one(parts)
}
