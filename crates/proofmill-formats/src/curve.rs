//! The supported curves, as values and as types.

use std::fmt;
use std::str::FromStr;

use ark_ec::pairing::Pairing;
use ark_ec::short_weierstrass::{Affine, Projective, SWCurveConfig};
use ark_ff::{BigInt, BigInteger, PrimeField};

use crate::encoding::Montgomery;
use crate::{Error, ErrorKind, Result};

/// A curve, known at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CurveId {
    /// BN254, which snarkjs calls `bn128`.
    Bn254,
    /// BLS12-381.
    Bls12_381,
}

impl CurveId {
    /// Every supported curve.
    pub const ALL: &[Self] = &[Self::Bn254, Self::Bls12_381];

    /// The name in snarkjs's JSON files and on circom's command line.
    pub fn snarkjs_name(self) -> &'static str {
        match self {
            Self::Bn254 => "bn128",
            Self::Bls12_381 => "bls12381",
        }
    }

    /// The base field's modulus q, little-endian.
    pub(crate) fn base_modulus(self) -> Vec<u8> {
        match self {
            Self::Bn254 => ark_bn254::Fq::MODULUS.to_bytes_le(),
            Self::Bls12_381 => ark_bls12_381::Fq::MODULUS.to_bytes_le(),
        }
    }

    /// The scalar field's modulus r, little-endian.
    pub(crate) fn scalar_modulus(self) -> Vec<u8> {
        match self {
            Self::Bn254 => ark_bn254::Fr::MODULUS.to_bytes_le(),
            Self::Bls12_381 => ark_bls12_381::Fr::MODULUS.to_bytes_le(),
        }
    }

    /// The curve whose scalar field has this little-endian modulus.
    pub fn with_scalar_modulus(modulus: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|curve| curve.scalar_modulus() == modulus)
    }

    /// Refuses `file`, which is for this curve, unless `F` is this curve's scalar field.
    pub fn require_scalar_field<F: PrimeField>(self, file: &str) -> Result<()> {
        let needed = match Self::with_scalar_modulus(&F::MODULUS.to_bytes_le()) {
            Some(curve) if curve == self => return Ok(()),
            Some(curve) => curve.to_string(),
            None => "another curve".to_owned(),
        };
        let message = format!(
            "the file is for the curve {self}, but {needed} is needed; \
             use files that were all made for the same curve"
        );
        Err(Error::new(ErrorKind::Mismatch, file, message))
    }
}

impl fmt::Display for CurveId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bn254 => "BN254",
            Self::Bls12_381 => "BLS12-381",
        })
    }
}

/// A name that isn't that of a supported curve.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the curve {0:?} isn't supported; use bn254 (also called bn128) or bls12-381")]
pub struct UnknownCurve(String);

impl FromStr for CurveId {
    type Err = UnknownCurve;

    /// Takes the usual name or snarkjs's, ignoring case, dashes, underscores and spaces.
    fn from_str(name: &str) -> std::result::Result<Self, UnknownCurve> {
        match name.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
            "bn254" | "bn128" | "altbn128" => Ok(Self::Bn254),
            "bls12381" => Ok(Self::Bls12_381),
            _ => Err(UnknownCurve(name.chars().take(40).collect())),
        }
    }
}

/// A curve, known at compile time: an arkworks pairing whose groups are in short Weierstrass form.
pub trait Curve:
    Pairing<
        BaseField: Montgomery,
        ScalarField: Montgomery + PrimeField<BigInt = BigInt<4>>,
        G1Affine = Affine<<Self as Curve>::G1Config>,
        G2Affine = Affine<<Self as Curve>::G2Config>,
        G1 = Projective<<Self as Curve>::G1Config>,
        G2 = Projective<<Self as Curve>::G2Config>,
    >
{
    /// The same curve as a value.
    const ID: CurveId;
    /// The equation and generator of G1.
    type G1Config: SWCurveConfig<ScalarField = Self::ScalarField, BaseField = Self::BaseField>;
    /// The equation and generator of G2.
    type G2Config: SWCurveConfig<ScalarField = Self::ScalarField, BaseField: Montgomery>;
}

impl Curve for ark_bn254::Bn254 {
    const ID: CurveId = CurveId::Bn254;
    type G1Config = ark_bn254::g1::Config;
    type G2Config = ark_bn254::g2::Config;
}

impl Curve for ark_bls12_381::Bls12_381 {
    const ID: CurveId = CurveId::Bls12_381;
    type G1Config = ark_bls12_381::g1::Config;
    type G2Config = ark_bls12_381::g2::Config;
}

/// Evaluates an expression with `$E` standing for the [`Curve`] that a [`CurveId`] names. The caller
/// must depend on the curves' crates.
#[macro_export]
macro_rules! with_curve {
    ($id:expr, $E:ident => $body:expr) => {
        match $id {
            $crate::CurveId::Bn254 => {
                type $E = ark_bn254::Bn254;
                $body
            }
            $crate::CurveId::Bls12_381 => {
                type $E = ark_bls12_381::Bls12_381;
                $body
            }
            #[allow(unreachable_patterns)]
            other => unreachable!("{other} has no type here"),
        }
    };
}
