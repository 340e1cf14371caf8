//! From a curve that a file names to the types that the protocols are generic over.

use proofmill_compute::{Glv, Scalar};
use proofmill_formats::ceremony::Stored;
pub(crate) use proofmill_formats::with_curve;

use crate::pairing::{Twinned, TwinnedCurve};

/// A curve whose files can be read and whose arithmetic the back ends can do.
pub(crate) trait Curve:
    TwinnedCurve<ScalarField: Scalar, G1Config: Member, G2Config: Member>
{
}

impl Curve for ark_bn254::Bn254 {}
impl Curve for ark_bls12_381::Bls12_381 {}

/// A group of a supported curve.
pub(crate) trait Member: Glv + Twinned + Stored {
    /// The k of its [`SubgroupTest`](proofmill_compute::SubgroupTest), unless it is the whole curve.
    const EIGENVALUE: Option<u128>;
}

/// The magnitudes of the curves' parameters.
const BN254_X: u128 = 4_965_661_367_192_848_881;
const BLS12_381_X: u128 = 0xd201_0000_0001_0000;

impl Member for ark_bn254::g1::Config {
    const EIGENVALUE: Option<u128> = None;
}

impl Member for ark_bn254::g2::Config {
    const EIGENVALUE: Option<u128> = Some(6 * BN254_X * BN254_X);
}

impl Member for ark_bls12_381::g1::Config {
    const EIGENVALUE: Option<u128> = Some(BLS12_381_X * BLS12_381_X);
}

impl Member for ark_bls12_381::g2::Config {
    const EIGENVALUE: Option<u128> = Some(BLS12_381_X);
}
