//! snarkjs's Fiat–Shamir challenges for fflonk, and what the prover and the verifier both derive from them.
//!
//! c0, c1 and c2 are opened at the roots of Z0 = X⁸ − ξ, Z1 = X⁴ − ξ and Z2 = (X³ − ξ)(X³ − ξω).

use ark_bn254::{Bn254, Fr, G1Affine};
use ark_ff::Field;
use proofmill_formats::FflonkVerifyingKey;

use crate::protocols::plonk::transcript::{Hash, Lagrange};

/// The challenges so far. Each round's method absorbs the prover's messages and derives the next challenge.
#[derive(Default)]
pub(super) struct Challenges {
    pub(super) beta: Fr,
    pub(super) gamma: Fr,
    /// A 24th root of ξ, so that ξ has the roots of every order that is opened.
    seed: Fr,
    pub(super) xi: Fr,
    pub(super) alpha: Fr,
    pub(super) y: Fr,
}

impl Challenges {
    pub(super) fn after_c1(key: &FflonkVerifyingKey<Bn254>, public: &[Fr], c1: G1Affine) -> Self {
        let beta = Hash::default().points(&key.fixed).scalars(public).points(&[c1]).challenge();
        Self { beta, gamma: Hash::default().scalars(&[beta]).challenge(), ..Self::default() }
    }

    pub(super) fn after_c2(&mut self, c2: G1Affine) {
        self.seed = Hash::default().scalars(&[self.gamma]).points(&[c2]).challenge();
        self.xi = self.seed.pow([24]);
    }

    pub(super) fn after_evaluations(&mut self, evaluations: &[Fr]) {
        self.alpha = Hash::default().scalars(&[self.seed]).scalars(evaluations).challenge();
    }

    pub(super) fn after_w1(&mut self, w1: G1Affine) {
        self.y = Hash::default().scalars(&[self.alpha]).points(&[w1]).challenge();
    }

    /// Z0, Z1 and Z2 at y.
    pub(super) fn vanishing(&self, root: Fr) -> [Fr; 3] {
        let [cube, fourth, eighth] = [3, 4, 8].map(|power| self.y.pow([power]));
        [eighth - self.xi, fourth - self.xi, (cube - self.xi) * (cube - self.xi * root)]
    }

    /// The weights of c0, c1 and c2 in the last opening: α^j·Z0(y)/Z_j(y).
    pub(super) fn weights(&self, root: Fr) -> [Fr; 3] {
        let [z0, z1, z2] = self.vanishing(root);
        let over = |value: Fr| z0 * value.inverse().unwrap_or_default();
        [Fr::ONE, self.alpha * over(z1), self.alpha.square() * over(z2)]
    }

    /// The product whose reciprocal a proof carries.
    ///
    /// Its factors are Z_H(ξ), Z1(y), Z2(y), the Lagrange basis's denominators, and Z_j′(x)·(y − x) for each root
    /// x of each Z_j. Over those 18 roots the y − x multiply to Z0(y)·Z1(y)·Z2(y), and the derivatives to a
    /// constant times ξ^20. So the roots themselves are never needed.
    pub(super) fn denominators(
        &self,
        key: &FflonkVerifyingKey<Bn254>,
        lagrange: &Lagrange<Fr>,
    ) -> Fr {
        let ([z0, z1, z2], xi) = (self.vanishing(key.root()), self.xi);
        let of_rows = (xi.pow([1 << key.log_n]) - Fr::ONE) * lagrange.denominator;
        of_rows * z0 * (z1 * z2).square() * derivatives(key.root()) * xi.pow([20])
    }
}

/// That constant. The derivatives of Z0, Z1 and Z2 give −8⁸·ξ⁷, −4⁴·ξ³ and −3⁶·ω²·(1 − ω)⁶·ξ^10.
pub(super) fn derivatives<F: Field>(root: F) -> F {
    -F::from(729u64 << 32) * root.square() * (F::ONE - root).pow([6])
}
