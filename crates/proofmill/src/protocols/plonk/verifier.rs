//! The PLONK verifier (IACR ePrint 2019/953), as snarkjs has it.

use ark_ec::AffineRepr;
use proofmill_formats::{
    PlonkProof, PlonkVerifyingKey, Result as FileResult, calldata,
    json::{self, Document},
    zkey::Zkey,
};
use rayon::prelude::*;

use super::transcript::{Challenges, Combination, Hash};
use crate::{
    contract::Contract,
    curve::Curve,
    pairing::{Prepared, in_subgroup, is_one, miller_loop, prepare, times},
    scheme::Verify,
};

/// A verifying key of PLONK or fflonk, with its points of G2 prepared.
pub(crate) struct Verifier<E: Curve, const N: usize = 8> {
    pub(crate) key: PlonkVerifyingKey<E, N>,
    tau: Prepared<E>,
    one: Prepared<E>,
}

impl<E: Curve, const N: usize> Verifier<E, N> {
    pub(crate) fn new(key: PlonkVerifyingKey<E, N>) -> Self {
        Self { tau: prepare::<E>(&key.tau_g2), one: prepare::<E>(&E::G2Affine::generator()), key }
    }

    /// The equation of a KZG opening: e(`quotient`, τ) = e(Σ weight·point, 1).
    pub(crate) fn opens(
        &self,
        quotient: impl FnOnce() -> E::G1 + Send,
        points: &[E::G1Affine],
        weights: &[E::ScalarField],
    ) -> bool {
        let terms = points.par_iter().zip(weights).map(|(point, weight)| times(*point, weight));
        let (left, right) = rayon::join(
            || miller_loop::<E>(-quotient(), &self.tau),
            || miller_loop::<E>(terms.sum::<E::G1>(), &self.one),
        );
        is_one::<E>(left * right)
    }
}

impl<E: Curve> Verify<E> for Verifier<E> {
    type Proof = PlonkProof<E>;

    fn from_json(file: &Document) -> FileResult<Self> {
        file.plonk_verifying_key().map(Self::new)
    }

    fn from_zkey(file: &Zkey<'_>) -> FileResult<Self> {
        file.plonk_verifying_key().map(Self::new)
    }

    fn to_json(&self) -> String {
        json::plonk_verifying_key(&self.key)
    }

    fn read_proof(file: &Document) -> FileResult<Self::Proof> {
        file.plonk_proof()
    }

    fn proof_json(proof: &Self::Proof) -> String {
        json::plonk_proof(proof)
    }

    fn calldata(proof: &Self::Proof, public: &[E::ScalarField]) -> String {
        calldata::plonk(proof, public)
    }

    fn contract(&self) -> Contract {
        Contract::of_gates(&self.key)
    }

    fn public_signals(&self) -> usize {
        self.key.public
    }

    /// Checks both KZG openings at once: e(W + u·W′, τ) = e(ξ·W + uξω·W′ + F − y + u·(Z − z̄), 1), where F is
    /// the commitment to the [`Combination`] and y its value.
    fn accepts(&self, proof: &PlonkProof<E>, public: &[E::ScalarField]) -> bool {
        let &PlonkProof { commitments, openings, evaluations } = proof;
        if public.len() != self.key.public
            || !commitments.par_iter().chain(&openings).all(in_subgroup)
        {
            return false;
        }
        let mut challenges = Challenges::after_wires(&self.key, public, &commitments[..3]);
        challenges.after_product(commitments[3]);
        challenges.after_quotient(&commitments[4..]);
        challenges.after_evaluations(&evaluations);
        let (u, xi): (E::ScalarField, _) =
            (Hash::default().points(&openings).challenge(), challenges.xi);
        let Combination { fixed, mut committed, value } =
            challenges.combination(&self.key, public, evaluations);
        committed[3] += u;

        let points =
            [&self.key.fixed[..], &commitments, &openings, &[E::G1Affine::generator()]].concat();
        let weights =
            [&fixed[..], &committed, &[xi, u * xi * self.key.root(), -value - u * evaluations[5]]]
                .concat();
        self.opens(|| times(openings[1], &u) + openings[0], &points, &weights)
    }
}
