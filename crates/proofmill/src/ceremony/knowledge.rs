//! Drawing secrets and points as snarkjs does, and proving that a secret is known.

use ark_ec::{
    AffineRepr, CurveGroup, scalar_mul::double_and_add_affine, short_weierstrass::Affine,
};
use ark_ff::PrimeField;
use chacha20::{
    ChaCha20,
    cipher::{KeyIvInit, StreamCipher},
};
use proofmill_formats::{
    Montgomery,
    ceremony::{Encoding::Uncompressed, Knowledge},
};
use zeroize::Zeroizing;

use super::{Hash, hashes::Hasher};
use crate::{
    curve::{Curve, Member},
    pairing::{in_subgroup, is_one, miller_loops, prepare, times},
};

/// ChaCha20's output, in words. It is cleared when dropped.
pub(super) struct Stream(ChaCha20);

impl Stream {
    /// The seed's words are big-endian.
    pub(super) fn new(seed: &[u8; 32]) -> Self {
        let mut key = Zeroizing::new(*seed);
        key.chunks_mut(4).for_each(<[u8]>::reverse);
        Self(ChaCha20::new((&*key).into(), &Default::default()))
    }

    /// Each component is drawn in Montgomery form, masked to the modulus's bits, until it is below that. A
    /// limb has its high word first.
    pub(super) fn element<F: Montgomery>(&mut self) -> F {
        let mut bytes = Zeroizing::new(vec![0; F::STORED_BYTES]);
        let (len, bits) = (
            F::STORED_BYTES / F::extension_degree() as usize,
            F::BasePrimeField::MODULUS_BIT_SIZE as usize,
        );
        for start in (0..F::STORED_BYTES).step_by(len) {
            loop {
                let component = &mut bytes[start..start + len];
                component.fill(0);
                self.0.apply_keystream(component);
                component.chunks_mut(8).for_each(|limb| limb.rotate_left(4));
                component[len - 1] &= u8::MAX >> (8 * len - bits);
                if F::read_montgomery(&bytes).is_some() {
                    break;
                }
            }
        }
        F::read_montgomery(&bytes).expect("each component is reduced")
    }

    /// It draws x and a word, whose low bit chooses y, until they give a point.
    fn point<G: Member>(&mut self) -> Affine<G> {
        loop {
            let (x, mut word) = (self.element(), [0; 4]);
            self.0.apply_keystream(&mut word);
            if let Some(point) = Affine::<G>::get_point_from_x_unchecked(x, word[0] % 2 == 1) {
                return double_and_add_affine(&point, G::COFACTOR).into_affine();
            }
        }
    }

    /// Proves a secret known, after this `context`. It returns the hash that the proof's point of G2 comes from too.
    pub(super) fn prove<E: Curve>(
        &mut self,
        secret: &E::ScalarField,
        context: &Hasher,
    ) -> (Knowledge<E>, Hash) {
        let s = self.point();
        let mut proof = Knowledge { s, x: times(s, secret).into_affine(), y: AffineRepr::zero() };
        let (hash, base) = base(&proof, context);
        proof.y = times(base, secret).into_affine();
        (proof, hash)
    }
}

/// The hash of a context and a proof's points of G1, and the point of G2 that it gives.
pub(super) fn base<E: Curve>(proof: &Knowledge<E>, context: &Hasher) -> (Hash, E::G2Affine) {
    let hash =
        context.clone().with(&[&Uncompressed.of(&proof.s), &Uncompressed.of(&proof.x)]).finish();
    (hash, Stream::new(hash.0.first_chunk().expect("a hash is longer")).point())
}

/// Whether all four points are finite and in their subgroups, and one factor leads from each first to its second.
pub(super) fn have_same_ratio<E: Curve>(g1: [E::G1Affine; 2], g2: [E::G2Affine; 2]) -> bool {
    g1.iter().all(|point| !point.is_zero() && in_subgroup(point))
        && g2.iter().all(|point| !point.is_zero() && in_subgroup(point))
        && is_one::<E>(miller_loops::<E>([
            (g1[0], prepare::<E>(&g2[1])),
            (-g1[1], prepare::<E>(&g2[0])),
        ]))
}

/// What is wrong with a proof, and with the step that its secret should make in G1.
pub(super) fn flaw<E: Curve>(
    proof: &Knowledge<E>,
    base: E::G2Affine,
    step: [E::G1Affine; 2],
) -> Option<&'static str> {
    if !have_same_ratio::<E>([proof.s, proof.x], [base, proof.y]) {
        Some("doesn't prove that it knew its secret")
    } else if proof.s == proof.x {
        Some("has the secret 1, which adds nothing")
    } else {
        (!have_same_ratio::<E>(step, [base, proof.y]))
            .then_some("doesn't follow from the one before it")
    }
}
