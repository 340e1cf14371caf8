//! From a curve that a file names to the types that the protocols are generic over.

use proofmill_compute::{Group, Scalar};

/// A curve whose files can be read and whose arithmetic the back ends can do.
pub(crate) trait Curve:
    proofmill_formats::Curve<ScalarField: Scalar, G1Config: Group, G2Config: Group>
{
}

impl Curve for ark_bn254::Bn254 {}
impl Curve for ark_bls12_381::Bls12_381 {}

pub(crate) use proofmill_formats::with_curve;
