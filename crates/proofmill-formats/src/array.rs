//! Building arrays from steps that may fail. The standard library's functions of these names aren't stable.

use crate::Result;

/// Maps each item, up to the first error.
pub(crate) fn try_map<T, U, const N: usize>(
    items: [T; N],
    change: impl FnMut(T) -> Result<U>,
) -> Result<[U; N]> {
    let mut changed = items.into_iter().map(change).collect::<Result<Vec<_>>>()?.into_iter();
    Ok(std::array::from_fn(|_| changed.next().expect("there are N")))
}

/// Makes the item for each index, up to the first error.
pub(crate) fn try_from_fn<T, const N: usize>(
    make: impl FnMut(usize) -> Result<T>,
) -> Result<[T; N]> {
    try_map(std::array::from_fn(|index| index), make)
}
