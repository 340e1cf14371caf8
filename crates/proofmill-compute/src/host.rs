//! Large vectors in host memory.

use rayon::prelude::*;

use crate::{Error, Result};

/// Collects in parallel, since first touching the pages is most of the cost. Too little memory is
/// an error, where `Vec` would abort.
pub(crate) fn collect<T: Send>(
    name: &str,
    items: impl IndexedParallelIterator<Item = T>,
) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let bytes = items.len().saturating_mul(size_of::<T>());
    values
        .try_reserve_exact(items.len())
        .map_err(|_| Error::OutOfHostMemory { name: name.into(), bytes })?;
    values.par_extend(items.with_min_len(1 << 8));
    Ok(values)
}

pub(crate) fn filled<T: Clone + Send>(name: &str, len: usize, value: T) -> Result<Vec<T>> {
    collect(name, rayon::iter::repeat_n(value, len))
}
