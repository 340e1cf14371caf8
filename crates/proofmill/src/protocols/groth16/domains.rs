//! The QAP's rows and evaluation domains. snarkjs and bellperson choose different ones.

use ark_ff::{FftField, Field, PrimeField};
use proofmill_compute::Domain;
use proofmill_formats::r1cs::Constraints;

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

/// Adds a row w·0 = 0 for the constant and each public signal, and then empty rows up to a power of
/// two that is at least `min_rows`. The first make the signals' polynomials independent, which soundness
/// needs.
pub(crate) fn complete<F: Field>(circuit: &mut Constraints<F>, min_rows: usize) -> usize {
    for wire in 0..=circuit.public {
        circuit.a.push_row([(wire as u32, F::ONE)]);
    }
    let size = circuit.a.rows().next_power_of_two().max(min_rows);
    for matrix in [&mut circuit.a, &mut circuit.b, &mut circuit.c] {
        (matrix.rows()..size).for_each(|_| matrix.push_row([]));
    }
    size
}
