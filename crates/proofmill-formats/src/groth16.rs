//! Groth16's keys and proofs, whichever file they come from.

use crate::{Curve, Matrix};

/// A Groth16 proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Groth16Proof<E: Curve> {
    /// πA.
    pub a: E::G1Affine,
    /// πB.
    pub b: E::G2Affine,
    /// πC.
    pub c: E::G1Affine,
}

/// What a Groth16 verifier needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Groth16VerifyingKey<E: Curve> {
    /// α in G1.
    pub alpha_g1: E::G1Affine,
    /// β in G2.
    pub beta_g2: E::G2Affine,
    /// γ in G2.
    pub gamma_g2: E::G2Affine,
    /// δ in G2.
    pub delta_g2: E::G2Affine,
    /// A base for the constant wire, then one for each public signal.
    pub ic: Vec<E::G1Affine>,
}

/// A Groth16 proving key, as snarkjs makes it, for a domain of n points.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Groth16Key<E: Curve> {
    /// The part that the verifier needs too.
    pub verifying_key: Groth16VerifyingKey<E>,
    /// β in G1.
    pub beta_g1: E::G1Affine,
    /// δ in G1.
    pub delta_g1: E::G1Affine,
    /// The R1CS matrix A, with n rows and a column per wire. The circuit's rows are followed by one for the
    /// constant wire and one for each public signal.
    pub a_matrix: Matrix<E::ScalarField>,
    /// The R1CS matrix B, with n rows.
    pub b_matrix: Matrix<E::ScalarField>,
    /// Each wire's base in πA.
    pub a: Vec<E::G1Affine>,
    /// Each wire's base in the G1 copy of πB.
    pub b_g1: Vec<E::G1Affine>,
    /// Each wire's base in πB.
    pub b_g2: Vec<E::G2Affine>,
    /// Each private wire's base in πC.
    pub c: Vec<E::G1Affine>,
    /// The n bases in πC for the values of a·b − c at the odd powers of the 2n-th root of unity.
    pub h: Vec<E::G1Affine>,
}
