//! The Groth16 verifier: e(πA, πB) = e(α, β)·e(IC₀ + Σ w_i·IC_i, γ)·e(πC, δ) (IACR ePrint 2016/260, §3.2).

use ark_ec::{CurveGroup, VariableBaseMSM};
use ark_ff::{AdditiveGroup, Field, PrimeField};
use proofmill_formats::{
    Groth16Proof, Groth16VerifyingKey, Result as FileResult, calldata,
    json::{self, Document},
    zkey::Zkey,
};
use rayon::prelude::*;

use crate::{
    Result,
    contract::Contract,
    curve::Curve,
    pairing::{Miller, Prepared, in_subgroup, is_one, miller_loop, miller_loops, prepare, times},
    random::weights,
    scheme::{Claim, Verify},
};

/// Below this many terms, setting up an MSM costs more than multiplying each.
const MIN_TERMS_FOR_MSM: usize = 32;

/// A verifying key, with the work that doesn't depend on the proof already done.
pub(crate) struct Verifier<E: Curve> {
    key: Groth16VerifyingKey<E>,
    alpha_beta: Miller<E>,
    gamma: Prepared<E>,
    delta: Prepared<E>,
}

impl<E: Curve> Verifier<E> {
    pub(crate) fn new(key: Groth16VerifyingKey<E>) -> Self {
        let [beta, gamma, delta] = [&key.beta_g2, &key.gamma_g2, &key.delta_g2].map(prepare::<E>);
        Self { alpha_beta: miller_loop::<E>(key.alpha_g1, &beta), gamma, delta, key }
    }

    pub(super) fn key(&self) -> &Groth16VerifyingKey<E> {
        &self.key
    }

    /// The Miller loop of e(−πA, πB), if both are in their subgroups.
    pub(super) fn of_pair(a: &E::G1Affine, b: &E::G2Affine) -> Option<Miller<E>> {
        let (well_formed, part) = rayon::join(
            || in_subgroup(a) && in_subgroup(b),
            || miller_loop::<E>(-*a, &prepare::<E>(b)),
        );
        well_formed.then_some(part)
    }

    /// The Miller loop of e(πC, δ), if πC is in its subgroup.
    pub(super) fn of_c(&self, c: &E::G1Affine) -> Option<Miller<E>> {
        let (well_formed, part) =
            rayon::join(|| in_subgroup(c), || miller_loop::<E>(*c, &self.delta));
        well_formed.then_some(part)
    }

    /// The Miller loops of e(α, β)·e(IC₀ + Σ w_i·IC_i, γ), if the number of signals matches the key.
    pub(super) fn of_signals(&self, public: &[E::ScalarField]) -> Option<Miller<E>> {
        let statement = || combination::<E>(&self.key.ic[1..], public) + self.key.ic[0];
        let part = || miller_loop::<E>(statement(), &self.gamma) * self.alpha_beta;
        (public.len() == self.public_signals()).then(part)
    }

    /// Whether the three parts multiply to 1 after the final exponentiation, which makes the proof valid.
    pub(super) fn cancel(parts: [Option<Miller<E>>; 3]) -> bool {
        parts.into_iter().product::<Option<_>>().is_some_and(is_one::<E>)
    }

    /// The parts of Π (e(−πA, πB)·e(πC, δ)·e(α, β)·e(IC₀ + Σ w_i·IC_i, γ))^ρ over several proofs, each with its own
    /// weight ρ. For k proofs that takes k + 2 Miller loops.
    fn of_batch(
        &self,
        claims: &[Claim<'_, Self, E>],
        weights: &[E::ScalarField],
    ) -> [Option<Miller<E>>; 3] {
        let of_pairs = |(claims, weights): (&[Claim<'_, Self, E>], &[E::ScalarField])| {
            let proofs = || claims.iter().map(|&(proof, _)| proof);
            let is_sound = |Groth16Proof { a, b, c }: &Groth16Proof<E>| {
                in_subgroup(a) && in_subgroup(b) && in_subgroup(c)
            };
            let weighted = proofs().zip(weights).map(|(proof, weight)| {
                (times(-proof.a, weight).into_affine(), prepare::<E>(&proof.b))
            });
            proofs().all(is_sound).then(|| miller_loops::<E>(weighted))
        };
        // A task's loops share their squarings.
        let task = (claims.len() / rayon::current_num_threads()).clamp(1, 4);
        let pairs =
            || claims.par_chunks(task).zip(weights.par_chunks(task)).map(of_pairs).product();
        let of_c = || {
            let points = Vec::from_iter(claims.iter().map(|(proof, _)| proof.c));
            Some(miller_loop::<E>(combination::<E>(&points, weights), &self.delta))
        };
        let of_signals = || {
            let mut sums = vec![E::ScalarField::ZERO; self.key.ic.len()];
            for (&(_, public), weight) in claims.iter().zip(weights) {
                (public.len() == self.public_signals()).then_some(())?;
                sums[0] += weight;
                sums[1..].iter_mut().zip(public).for_each(|(sum, signal)| *sum += *signal * weight);
            }
            let (statement, constant) = rayon::join(
                || miller_loop::<E>(combination::<E>(&self.key.ic, &sums), &self.gamma),
                || self.alpha_beta.pow(sums[0].into_bigint()),
            );
            Some(statement * constant)
        };
        let ((c, signals), pairs) = rayon::join(|| rayon::join(of_c, of_signals), pairs);
        [pairs, c, signals]
    }
}

/// Σ scalar_i·point_i.
fn combination<E: Curve>(points: &[E::G1Affine], scalars: &[E::ScalarField]) -> E::G1 {
    if points.len() < MIN_TERMS_FOR_MSM {
        points.par_iter().zip(scalars).map(|(point, scalar)| times(*point, scalar)).sum()
    } else {
        E::G1::msm_unchecked(points, scalars)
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

    fn contract(&self) -> Contract {
        Contract::of_groth16(&self.key)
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

    /// This is the small-exponents test of Bellare, Garay and Rabin (1998). The points are in groups of
    /// prime order, and the weights are drawn after the proofs are fixed. So if any proof is invalid, at
    /// most one of its 2^128 weights lets the batch pass.
    fn accepts_all(&self, claims: &[Claim<'_, Self, E>]) -> Result<bool> {
        Ok(match claims {
            [(proof, public)] => self.accepts(proof, public),
            _ => Self::cancel(self.of_batch(claims, &weights(claims.len())?)),
        })
    }
}
