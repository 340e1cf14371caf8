//! PLONK's keys and proofs as snarkjs has them, whichever file they come from. fflonk has the same keys, but
//! with one commitment in place of eight.

use ark_ff::PrimeField;

use crate::{Curve, key_layout::GateLayout};

/// The fixed polynomials' names, in the order that keys have them.
const FIXED: [&str; 8] = ["Qm", "Ql", "Qr", "Qo", "Qc", "S1", "S2", "S3"];
pub(crate) const COMMITMENTS: [&str; 7] = ["A", "B", "C", "Z", "T1", "T2", "T3"];
pub(crate) const OPENINGS: [&str; 2] = ["Wxi", "Wxiw"];
pub(crate) const EVALUATIONS: [&str; 6] =
    ["eval_a", "eval_b", "eval_c", "eval_s1", "eval_s2", "eval_zw"];

/// A PLONK proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlonkProof<E: Curve> {
    /// The commitments to a, b, c, z, and the quotient's three parts.
    pub commitments: [E::G1Affine; 7],
    /// The openings at ξ and at ξω.
    pub openings: [E::G1Affine; 2],
    /// a, b, c, s1 and s2 at ξ, and z at ξω.
    pub evaluations: [E::ScalarField; 6],
}

/// What a PLONK verifier needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlonkVerifyingKey<E: Curve, const N: usize = 8> {
    /// The number of public signals, which is at most n.
    pub public: usize,
    /// The logarithm of n. The scalar field has an n-th root of unity.
    pub log_n: u32,
    /// k1 and k2, which shift the labels of the second and third columns.
    pub shifts: [E::ScalarField; 2],
    /// The commitments to qM, qL, qR, qO, qC, s1, s2 and s3, or for fflonk C0.
    pub fixed: [E::G1Affine; N],
    /// τ in G2.
    pub tau_g2: E::G2Affine,
}

impl<E: Curve, const N: usize> PlonkVerifyingKey<E, N> {
    /// That of the protocol whose keys have N commitments.
    pub const LAYOUT: GateLayout = if N == 1 { GateLayout::FFLONK } else { GateLayout::PLONK };

    /// The commitments' names.
    pub(crate) fn names() -> [&'static str; N] {
        std::array::from_fn(|index| if N == 1 { "C0" } else { FIXED[index] })
    }

    /// ω, the root of unity of the rows.
    pub fn root(&self) -> E::ScalarField {
        snarkjs_root(self.log_n)
    }
}

/// snarkjs takes the n-th root of unity to be 5^((r−1)/n).
pub(crate) fn snarkjs_root<F: PrimeField>(log_n: u32) -> F {
    F::from(5u64).pow((-F::ONE).into_bigint() >> log_n)
}

/// A wire that the prover appends to the witness: the sum of two earlier ones, each with a factor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Addition<F> {
    /// The earlier wires.
    pub wires: [u32; 2],
    /// Their factors.
    pub factors: [F; 2],
}

/// The wire in each cell of a PLONK circuit. Wire 0 is read as zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlonkWiring<F> {
    /// The length of a witness.
    pub wires: usize,
    /// The wires that follow the witness's.
    pub additions: Vec<Addition<F>>,
    /// Each row's wire in columns a, b and c. Further rows, up to n, hold zeros.
    pub columns: [Vec<u32>; 3],
}

/// A PLONK proving key for n rows, without the evaluations that a file also has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlonkKey<E: Curve, const N: usize = 8> {
    /// The part that the verifier needs too.
    pub verifying_key: PlonkVerifyingKey<E, N>,
    /// The wiring.
    pub wiring: PlonkWiring<E::ScalarField>,
    /// The n coefficients of each of qM, qL, qR, qO, qC, s1, s2 and s3.
    pub fixed: [Vec<E::ScalarField>; 8],
    /// The first [powers](GateLayout::powers) of τ in G1.
    pub powers: Vec<E::G1Affine>,
}
