//! The provers and verifiers, each written once against `Backend`. The crate's modules of the same names are
//! their public functions.

pub(crate) mod fflonk;
pub(crate) mod groth16;
pub(crate) mod plonk;

/// Evaluates an expression with `$S` standing for the `Scheme` that a `SchemeId` and a curve name. fflonk has
/// only BN254, and its readers refuse the other curve's files.
macro_rules! with_scheme {
    ($scheme:expr, $curve:expr, $S:ident => $body:expr) => {
        match $scheme {
            $crate::scheme::SchemeId::Groth16 => $crate::curve::with_curve!($curve, E => {
                type $S = $crate::protocols::groth16::Key<E>;
                $body
            }),
            $crate::scheme::SchemeId::Plonk => $crate::curve::with_curve!($curve, E => {
                type $S = $crate::protocols::plonk::Key<E>;
                $body
            }),
            $crate::scheme::SchemeId::Fflonk => {
                type $S = $crate::protocols::fflonk::Key;
                $body
            }
        }
    };
}
pub(crate) use with_scheme;
