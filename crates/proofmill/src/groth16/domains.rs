//! The QAP's evaluation domains. snarkjs and bellperson choose different ones.

use ark_ff::{FftField, PrimeField};
use proofmill_compute::Domain;

use crate::Result;

/// The form of the scalars in the MSM over a key's H bases.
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
    pub(crate) rows: Domain<F>,
    pub(crate) coset: Domain<F>,
    pub(super) quotient: Quotient,
}

impl<F: PrimeField> Domains<F> {
    /// snarkjs derives its roots of unity from 5 on every curve. Its coset shift is the root of order 2n, or
    /// 25 if the field has no such root.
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

    /// bellperson derives its roots of unity from 7, which is also its coset shift.
    #[cfg(feature = "bellperson")]
    pub(crate) fn bellperson(size: usize) -> Result<Self> {
        let seven = F::from(7u64);
        let rows = Domain::new(size.ilog2(), seven)?;
        Ok(Self { rows, coset: rows.coset(seven)?, quotient: Quotient::Coefficients })
    }
}
