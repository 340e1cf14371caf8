//! Allocations whose size comes from a file, and so may fail.

use rayon::prelude::*;

use crate::{Error, ErrorKind, Result};

/// Below this many elements, waking other threads costs more than it saves.
const PARALLEL_FILL_LEN: usize = 1 << 14;

/// An empty vector with room for `len` elements of `file`.
pub(crate) fn reserved<T>(file: &str, len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| {
        let mebibytes = len.saturating_mul(size_of::<T>()).div_ceil(1 << 20);
        let message = format!(
            "there isn't enough memory to load the file ({mebibytes} MiB more was refused); \
             free some memory or use a larger machine"
        );
        Error::new(ErrorKind::OutOfMemory, file, message)
    })?;
    Ok(vector)
}

/// `len` default values. All threads write them, since first touching a page is what costs.
pub(crate) fn filled<T: Copy + Default + Send>(file: &str, len: usize) -> Result<Vec<T>> {
    let mut vector = reserved(file, len)?;
    vector.par_extend(rayon::iter::repeat_n(T::default(), len).with_min_len(PARALLEL_FILL_LEN));
    Ok(vector)
}
