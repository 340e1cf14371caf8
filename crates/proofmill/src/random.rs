//! Secrets from the operating system's generator.

use ark_ff::PrimeField;
use zeroize::Zeroizing;

use crate::{Error, Result};

pub(crate) fn fill(bytes: &mut [u8]) -> Result<()> {
    getrandom::fill(bytes).map_err(|error| Error::Randomness(error.to_string()))
}

/// This many [secret scalars](secret_scalar).
pub(crate) fn secret_scalars<F: PrimeField>(count: usize) -> Result<Zeroizing<Vec<F>>> {
    let mut all = Zeroizing::new(Vec::with_capacity(count));
    for _ in 0..count {
        all.push(*secret_scalar()?);
    }
    Ok(all)
}

/// A secret, non-zero scalar. Reducing 512 bits leaves a bias below 2^−256.
pub(crate) fn secret_scalar<F: PrimeField>() -> Result<Zeroizing<F>> {
    let mut bytes = Zeroizing::new([0; 64]);
    fill(&mut *bytes)?;
    let scalar = Zeroizing::new(F::from_le_bytes_mod_order(&*bytes));
    if scalar.is_zero() { Err(Error::Randomness("it gave zero".into())) } else { Ok(scalar) }
}

/// Scalars of 128 uniform bits, for a random linear combination.
pub(crate) fn weights<F: PrimeField>(count: usize) -> Result<Vec<F>> {
    let mut bytes = vec![[0; 16]; count];
    fill(bytes.as_flattened_mut())?;
    Ok(Vec::from_iter(bytes.into_iter().map(|bytes| u128::from_le_bytes(bytes).into())))
}
