//! The fflonk verifier (IACR ePrint 2021/1167), as snarkjs has it. Unlike snarkjs's, it checks `inv`, as the
//! contract does.

use ark_bn254::{Bn254, Fr, G1Affine};
use ark_ec::AffineRepr;
use ark_ff::{AdditiveGroup, Field};
use proofmill_formats::{
    FflonkProof, Result as FileResult, calldata,
    json::{self, Document},
    zkey::Zkey,
};

use super::transcript::{Challenges, derivatives};
use crate::{
    contract::Contract,
    pairing::in_subgroup,
    protocols::plonk::{self, transcript::Lagrange},
    scheme::Verify,
};

pub(crate) type Verifier = plonk::verifier::Verifier<Bn254, 1>;

impl Verify<Bn254> for Verifier {
    type Proof = FflonkProof<Bn254>;

    fn from_json(file: &Document) -> FileResult<Self> {
        file.plonk_verifying_key().map(Self::new)
    }

    fn from_zkey(file: &Zkey<'_>) -> FileResult<Self> {
        file.plonk_verifying_key().map(Self::new)
    }

    fn to_json(&self) -> String {
        json::plonk_verifying_key(&self.key)
    }

    fn read_proof(file: &Document) -> FileResult<Self::Proof> {
        file.fflonk_proof()
    }

    fn proof_json(proof: &Self::Proof) -> String {
        json::fflonk_proof(proof)
    }

    fn calldata(proof: &Self::Proof, public: &[Fr]) -> String {
        calldata::fflonk(proof, public)
    }

    fn contract(&self) -> Contract {
        Contract::of_gates(&self.key).with_scalar("DERIVATIVES", derivatives(self.key.root()))
    }

    fn public_signals(&self) -> usize {
        self.key.public
    }

    /// Checks e(W2, τ) = e(Σ q_j·(C_j − r_j) − Z0(y)·W1 + y·W2, 1), where q_j is c_j's weight, and r_j is its
    /// remainder by Z_j, at y. The evaluations give those remainders, with the quotients' values at ξ taken
    /// from their constraints.
    fn accepts(&self, proof: &Self::Proof, public: &[Fr]) -> bool {
        let (key, &FflonkProof { commitments: [c1, c2, w1, w2], evaluations, inverse }) =
            (&self.key, proof);
        if public.len() != key.public || !proof.commitments.iter().all(in_subgroup) {
            return false;
        }
        let mut challenges = Challenges::after_c1(key, public, c1);
        challenges.after_c2(c2);
        challenges.after_evaluations(&evaluations);
        challenges.after_w1(w1);
        let (&Challenges { beta, gamma, xi, y, .. }, root, [k1, k2]) =
            (&challenges, key.root(), key.shifts);
        let lagrange = Lagrange::at(xi, (key.log_n, root), public);
        // This also shows that no denominator is zero.
        if inverse * challenges.denominators(key, &lagrange) != Fr::ONE {
            return false;
        }

        let [q_l, q_r, q_m, q_o, q_c, s1, s2, s3, a, b, c, z, next_z, next_t1, next_t2] =
            evaluations;
        let (vanishing, factor) =
            (xi.pow([1 << key.log_n]) - Fr::ONE, |value, label| value + beta * label + gamma);
        let t0 = (a * b * q_m + a * q_l + b * q_r + c * q_o + q_c) / vanishing
            - lagrange.statement / lagrange.denominator;
        let t1 = (z - Fr::ONE) * lagrange.first / lagrange.denominator;
        let before = factor(a, xi) * factor(b, k1 * xi) * factor(c, k2 * xi) * z;
        let t2 = (before - factor(a, s1) * factor(b, s2) * factor(c, s3) * next_z) / vanishing;

        let at_y = |values: &[Fr]| values.iter().rfold(Fr::ZERO, |sum, value| sum * y + value);
        let (cube, next_xi) = (y.pow([3]), xi * root);
        let remainders = [
            at_y(&[q_l, q_r, q_o, q_m, q_c, s1, s2, s3]),
            at_y(&[a, b, c, t0]),
            (at_y(&[z, t1, t2]) * (cube - next_xi)
                - at_y(&[next_z, next_t1, next_t2]) * (cube - xi))
                / (xi - next_xi),
        ];
        let weights @ [q0, q1, q2] = challenges.weights(root);
        self.opens(
            || w2.into_group(),
            &[key.fixed[0], c1, c2, G1Affine::generator(), w1, w2],
            &[
                q0,
                q1,
                q2,
                -Fr::sum_of_products(&weights, &remainders),
                -challenges.vanishing(root)[0],
                y,
            ],
        )
    }
}
