//! From a curve that a file names to the types that the protocols are generic over.

use ark_ec::{pairing::Pairing, short_weierstrass::Affine};
use proofmill_compute::Scalar;

use crate::{
    ceremony::Member,
    pairing::{self, Twinned},
};

/// A curve whose files can be read and whose arithmetic the back ends can do.
pub(crate) trait Curve:
    proofmill_formats::Curve<ScalarField: Scalar, G1Config: Member, G2Config: Member>
{
    /// The pairing of its groups' [twins](pairing).
    type Twin: Pairing<
            G1Affine = Affine<<Self::G1Config as Twinned>::Twin>,
            G2Affine = Affine<<Self::G2Config as Twinned>::Twin>,
        >;
}

impl Curve for ark_bn254::Bn254 {
    type Twin = pairing::Bn254;
}

impl Curve for ark_bls12_381::Bls12_381 {
    type Twin = Self;
}

pub(crate) use proofmill_formats::with_curve;
