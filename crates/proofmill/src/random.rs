//! Secrets from the operating system's generator.

use ark_ff::PrimeField;
use zeroize::Zeroizing;

use crate::{Error, Result};

/// A secret, non-zero scalar. Reducing 512 bits leaves a bias below 2^−256.
pub(crate) fn secret_scalar<F: PrimeField>() -> Result<Zeroizing<F>> {
    let mut bytes = Zeroizing::new([0; 64]);
    getrandom::fill(&mut *bytes).map_err(|error| Error::Randomness(error.to_string()))?;
    let scalar = Zeroizing::new(F::from_le_bytes_mod_order(&*bytes));
    if scalar.is_zero() { Err(Error::Randomness("it gave zero".into())) } else { Ok(scalar) }
}
