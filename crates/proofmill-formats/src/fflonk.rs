//! fflonk's keys and proofs as snarkjs has them, whichever file they come from.

use ark_ff::Field;
use num_bigint::BigUint;

use crate::plonk::snarkjs_root;
use crate::{Curve, CurveId, Error, ErrorKind, PlonkKey, PlonkVerifyingKey, Result};

pub(crate) const COMMITMENTS: [&str; 4] = ["C1", "C2", "W1", "W2"];
pub(crate) const EVALUATIONS: [&str; 15] =
    ["ql", "qr", "qm", "qo", "qc", "s1", "s2", "s3", "a", "b", "c", "z", "zw", "t1w", "t2w"];

/// The polynomials that c0 interleaves, by their places in a [key](PlonkKey::fixed): qL, qR, qO, qM, qC, s1, s2
/// and s3.
pub const PARTS_OF_C0: [usize; 8] = [1, 2, 3, 0, 4, 5, 6, 7];

/// snarkjs's cube root of 1, and its cube root of the 2^28-th root of unity.
const W3: &str = "21888242871839275217838484774961031246154997185409878258781734729429964517155";
const KAPPA: &str = "467799165886069610036046866799264026481344299079011762026774533774345988080";

/// An fflonk proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FflonkProof<E: Curve> {
    /// C1, C2, W1 and W2.
    pub commitments: [E::G1Affine; 4],
    /// qL, qR, qM, qO, qC, s1, s2, s3, a, b, c and z at ξ, and then z, t1 and t2 at ξω.
    pub evaluations: [E::ScalarField; 15],
    /// The reciprocal of the product of a contract's denominators.
    pub inverse: E::ScalarField,
}

/// What an fflonk verifier needs.
pub type FflonkVerifyingKey<E> = PlonkVerifyingKey<E, 1>;

/// An fflonk proving key.
pub type FflonkKey<E> = PlonkKey<E, 1>;

/// The roots that a key's files list, with their names. They follow from n.
pub(crate) fn roots<E: Curve>(log_n: u32) -> [(&'static str, E::ScalarField); 4] {
    let constant = |digits: &str| digits.parse::<BigUint>().expect("they are decimal").into();
    let [w3, kappa]: [E::ScalarField; 2] = [W3, KAPPA].map(constant);
    let wr = kappa.pow([(1 << 28) >> log_n]);
    [("w3", w3), ("w4", snarkjs_root(2)), ("w8", snarkjs_root(3)), ("wr", wr)]
}

/// Refuses a file of another curve than BN254, where snarkjs's constants are wrong.
pub fn require_bn254(curve: CurveId, file: &str) -> Result<()> {
    if curve == CurveId::Bn254 {
        return Ok(());
    }
    let message = format_args!(
        "the file is for the curve {curve}, but fflonk works only on BN254; \
         compile the circuit with `--prime bn128`, or use Groth16 or PLONK"
    );
    Err(Error::new(ErrorKind::Mismatch, file, message))
}
