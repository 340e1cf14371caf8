//! The Groth16 verifier: e(πA, πB) = e(α, β)·e(IC₀ + Σ w_i·IC_i, γ)·e(πC, δ) (IACR ePrint 2016/260, §3.2).

use ark_ec::{
    AffineRepr, VariableBaseMSM,
    pairing::{MillerLoopOutput, PairingOutput},
};
use ark_ff::Zero;
use proofmill_formats::{
    Groth16Proof, Groth16VerifyingKey, Result as FileResult, calldata,
    json::{self, Document},
    zkey::Zkey,
};
use rayon::prelude::*;

use crate::{
    curve::Curve,
    scheme::{Verify, in_subgroup},
};

/// Below this many public signals, setting up an MSM costs more than multiplying each.
const MIN_SIGNALS_FOR_MSM: usize = 32;

/// A verifying key, with the work that doesn't depend on the proof already done.
pub(crate) struct Verifier<E: Curve> {
    key: Groth16VerifyingKey<E>,
    alpha_beta: E::TargetField,
    gamma: E::G2Prepared,
    delta: E::G2Prepared,
}

impl<E: Curve> Verifier<E> {
    pub(crate) fn new(key: Groth16VerifyingKey<E>) -> Self {
        let alpha_beta = E::miller_loop(key.alpha_g1, key.beta_g2).0;
        Self { alpha_beta, gamma: key.gamma_g2.into(), delta: key.delta_g2.into(), key }
    }

    pub(super) fn key(&self) -> &Groth16VerifyingKey<E> {
        &self.key
    }

    /// The Miller loop of e(−πA, πB), if both are in their subgroups.
    pub(super) fn of_pair(a: &E::G1Affine, b: &E::G2Affine) -> Option<E::TargetField> {
        let (well_formed, part) =
            rayon::join(|| in_subgroup(a) && in_subgroup(b), || E::miller_loop(-*a, *b).0);
        well_formed.then_some(part)
    }

    /// The Miller loop of e(πC, δ), if πC is in its subgroup.
    pub(super) fn of_c(&self, c: &E::G1Affine) -> Option<E::TargetField> {
        let (well_formed, part) =
            rayon::join(|| in_subgroup(c), || E::miller_loop(*c, self.delta.clone()).0);
        well_formed.then_some(part)
    }

    /// The Miller loops of e(α, β)·e(IC₀ + Σ w_i·IC_i, γ), if the number of signals matches the key.
    pub(super) fn of_signals(&self, public: &[E::ScalarField]) -> Option<E::TargetField> {
        let part =
            || E::miller_loop(self.statement(public), self.gamma.clone()).0 * self.alpha_beta;
        (public.len() == self.public_signals()).then(part)
    }

    /// Whether the three parts multiply to 1 after the final exponentiation, which makes the proof valid.
    pub(super) fn cancel(parts: [Option<E::TargetField>; 3]) -> bool {
        let product = parts.into_iter().product::<Option<_>>().map(MillerLoopOutput);
        product.and_then(E::final_exponentiation).as_ref().is_some_and(PairingOutput::is_zero)
    }

    fn statement(&self, public: &[E::ScalarField]) -> E::G1 {
        let (constant, bases) = (self.key.ic[0], &self.key.ic[1..]);
        if public.len() < MIN_SIGNALS_FOR_MSM {
            bases
                .par_iter()
                .zip(public)
                .map(|(base, signal)| base.into_group() * signal)
                .sum::<E::G1>()
                + constant
        } else {
            E::G1::msm_unchecked(bases, public) + constant
        }
    }
}

impl<E: Curve> Verify<E> for Verifier<E> {
    type Proof = Groth16Proof<E>;

    fn from_json(file: &Document) -> FileResult<Self> {
        file.groth16_verifying_key().map(Self::new)
    }

    fn from_zkey(file: &Zkey<'_>) -> FileResult<Self> {
        file.groth16_verifying_key().map(Self::new)
    }

    fn to_json(&self) -> String {
        json::groth16_verifying_key(&self.key)
    }

    fn read_proof(file: &Document) -> FileResult<Self::Proof> {
        file.groth16_proof()
    }

    fn proof_json(proof: &Self::Proof) -> String {
        json::groth16_proof(proof)
    }

    fn calldata(proof: &Self::Proof, public: &[E::ScalarField]) -> String {
        calldata::groth16(proof, public)
    }

    fn public_signals(&self) -> usize {
        self.key.ic.len() - 1
    }

    fn accepts(&self, proof: &Groth16Proof<E>, public: &[E::ScalarField]) -> bool {
        let (pair, (c, signals)) = rayon::join(
            || Self::of_pair(&proof.a, &proof.b),
            || rayon::join(|| self.of_c(&proof.c), || self.of_signals(public)),
        );
        Self::cancel([pair, c, signals])
    }
}
