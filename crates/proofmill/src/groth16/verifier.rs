//! The verifier's equation.

use ark_ec::{
    AffineRepr, VariableBaseMSM,
    pairing::{MillerLoopOutput, PairingOutput},
    short_weierstrass::{Affine, SWCurveConfig},
};
use ark_ff::Zero;
use proofmill_formats::{Groth16Proof, Groth16VerifyingKey};
use rayon::prelude::*;

use crate::curve::Curve;

/// Below this many public signals, setting up an MSM costs more than multiplying each.
const SIGNALS_WORTH_AN_MSM: usize = 32;

/// A verifying key, with the work that doesn't depend on the proof already done.
pub(super) struct Verifier<E: Curve> {
    key: Groth16VerifyingKey<E>,
    alpha_beta: E::TargetField,
    gamma: E::G2Prepared,
    delta: E::G2Prepared,
}

fn in_subgroup<C: SWCurveConfig>(point: &Affine<C>) -> bool {
    point.is_on_curve() && point.is_in_correct_subgroup_assuming_on_curve()
}

impl<E: Curve> Verifier<E> {
    pub(super) fn new(key: Groth16VerifyingKey<E>) -> Self {
        let alpha_beta = E::miller_loop(key.alpha_g1, key.beta_g2).0;
        Self { alpha_beta, gamma: key.gamma_g2.into(), delta: key.delta_g2.into(), key }
    }

    pub(super) fn key(&self) -> &Groth16VerifyingKey<E> {
        &self.key
    }

    pub(super) fn public_signals(&self) -> usize {
        self.key.ic.len() - 1
    }

    /// Whether e(−πA, πB)·e(α, β)·e(IC₀ + Σ w_i·IC_i, γ)·e(πC, δ) = 1, with one signal for each
    /// of the key's and every point in its subgroup.
    pub(super) fn accepts(&self, proof: &Groth16Proof<E>, public: &[E::ScalarField]) -> bool {
        let well_formed =
            || in_subgroup(&proof.a) && in_subgroup(&proof.b) && in_subgroup(&proof.c);
        let proofs_own = || E::miller_loop(-proof.a, proof.b).0;
        let keyed = || {
            E::multi_miller_loop(
                [self.statement(public), proof.c.into_group()],
                [self.gamma.clone(), self.delta.clone()],
            )
            .0
        };
        if public.len() != self.public_signals() {
            return false;
        }
        let (well_formed, (own, keyed)) =
            rayon::join(well_formed, || rayon::join(proofs_own, keyed));
        well_formed
            && E::final_exponentiation(MillerLoopOutput(own * keyed * self.alpha_beta))
                .as_ref()
                .is_some_and(PairingOutput::is_zero)
    }

    fn statement(&self, public: &[E::ScalarField]) -> E::G1 {
        let (constant, bases) = (self.key.ic[0], &self.key.ic[1..]);
        if public.len() < SIGNALS_WORTH_AN_MSM {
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
