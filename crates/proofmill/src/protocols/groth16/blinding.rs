//! From a witness's sums to the points of a proof that hides it.
//!
//! With the sums A, B, C and H of `prover.rs`, and B′ for B's sum taken in G1, a proof is valid for any r,
//! s and t ≠ 0:
//!
//! ```text
//! πA = A₀/t                       where A₀ = α + A + r·δ
//! πB = t·(β + B + s·δ)
//! πC = C + H + s·A₀ + r·(β + B′)
//! ```
//!
//! Groth's prover draws r and s, and has t = 1. Ours draws t and s, and has r = 0, so it needs no B′. That
//! is the rerandomization of Baghery, Kohlweiss, Siim and Volkhov (IACR ePrint 2020/811), applied to a
//! proof with no blinding. `docs/security.md` says why it hides as much. Until they are blinded, the sums
//! would confirm a guess at the witness, so they are cleared.

use ark_ec::CurveGroup;
use ark_ff::{Field, Zero};
use zeroize::Zeroizing;

use super::key::Key;
use crate::{curve::Curve, pairing::times};

/// Two secret factors: r and s if the key has [the points for r](Key::for_r), and otherwise t and s.
#[derive(Clone, Copy)]
pub(super) struct Blinding<'a, E: Curve> {
    key: &'a Key<E>,
    r_or_t: &'a E::ScalarField,
    s: &'a E::ScalarField,
}

impl<'a, E: Curve> Blinding<'a, E> {
    pub(super) fn new(key: &'a Key<E>, factors: &'a [E::ScalarField]) -> Self {
        Self { key, r_or_t: &factors[0], s: &factors[1] }
    }

    /// α + r·δ, which needs no sum.
    pub(super) fn mask_a(self) -> Zeroizing<E::G1> {
        let blinded = self.key.for_r.as_ref().map(|points| times(points.delta_g1, self.r_or_t));
        Zeroizing::new(blinded.unwrap_or_default() + self.key.verifier.key().alpha_g1)
    }

    /// β + s·δ, likewise.
    pub(super) fn mask_b(self) -> Zeroizing<E::G2> {
        let key = self.key.verifier.key();
        Zeroizing::new(times(key.delta_g2, self.s) + key.beta_g2)
    }

    /// It is `None` if neither factor would show in πA and πC, as is so when A₀ is infinite and r = 0.
    pub(super) fn pi_a(self, a0: &E::G1) -> Option<E::G1Affine> {
        if self.key.for_r.is_some() {
            return Some(a0.into_affine());
        }
        let over_t = Zeroizing::new(self.r_or_t.inverse().filter(|_| !a0.is_zero())?);
        Some(times(*a0, &over_t).into_affine())
    }

    pub(super) fn pi_b(self, mask: &E::G2, b: &E::G2) -> E::G2Affine {
        let b0 = Zeroizing::new(*mask + b);
        if self.key.for_r.is_some() {
            return b0.into_affine();
        }
        times(*b0, self.r_or_t).into_affine()
    }

    /// s·A₀ + r·(β + B′), which πC adds to its two sums.
    pub(super) fn mask_c(self, a0: &E::G1, b_g1: Option<&E::G1>) -> Zeroizing<E::G1> {
        let of_r = self
            .key
            .for_r
            .as_ref()
            .zip(b_g1)
            .map(|(points, b)| times(*b + points.beta_g1, self.r_or_t));
        Zeroizing::new(times(*a0, self.s) + of_r.unwrap_or_default())
    }
}
