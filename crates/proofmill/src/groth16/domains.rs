//! The points at which a key's polynomials are taken. snarkjs and bellperson choose differently.

use ark_ff::{FftField, PrimeField};
use proofmill_compute::Domain;

use crate::Result;

/// What a key's H bases are multiplied by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quotient {
    /// The n values of a·b − c on the coset.
    Values,
    /// The n − 1 coefficients of (a·b − c)/Z, where Z vanishes on the rows.
    #[cfg_attr(not(feature = "bellperson"), expect(dead_code))]
    Coefficients,
}

/// The rows' domain, and the coset on which a·b is evaluated.
#[derive(Clone, Copy)]
pub(crate) struct Domains<F> {
    pub(super) rows: Domain<F>,
    pub(super) coset: Domain<F>,
    pub(super) quotient: Quotient,
}

impl<F: PrimeField> Domains<F> {
    /// snarkjs takes its roots from 5 on every curve. Its coset is the odd powers of the root of
    /// order 2n, or that of 25 where the field has no such root.
    pub(crate) fn snarkjs(size: usize) -> Result<Self> {
        let (log_n, five) = (size.ilog2(), F::from(5u64));
        let rows = Domain::new(log_n, five)?;
        let shift = if log_n == <F as FftField>::TWO_ADICITY {
            five.square()
        } else {
            Domain::new(log_n + 1, five)?.root()
        };
        Ok(Self { rows, coset: rows.coset(shift)?, quotient: Quotient::Values })
    }

    /// bellperson takes both its roots and its coset from 7.
    #[cfg(feature = "bellperson")]
    pub(crate) fn bellperson(size: usize) -> Result<Self> {
        let seven = F::from(7u64);
        let rows = Domain::new(size.ilog2(), seven)?;
        Ok(Self { rows, coset: rows.coset(seven)?, quotient: Quotient::Coefficients })
    }
}
