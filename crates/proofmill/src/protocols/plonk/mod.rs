//! PLONK's prover, verifier and setup, and what fflonk shares with them.

pub(crate) mod circuit;
pub(crate) mod formulas;
pub(crate) mod gates;
mod prover;
pub(crate) mod rounds;
mod scheme;
pub(crate) mod setup;
pub(crate) mod transcript;
pub(crate) mod verifier;
mod wiring;

pub(crate) use scheme::Key;

use crate::Result;

/// `try_map` for arrays.
pub(crate) fn each<T, U, const N: usize>(
    items: [T; N],
    change: impl FnMut(T) -> Result<U>,
) -> Result<[U; N]> {
    let changed = items.into_iter().map(change).collect::<Result<Vec<_>>>()?;
    Ok(changed.try_into().unwrap_or_else(|_| unreachable!("there are N")))
}
