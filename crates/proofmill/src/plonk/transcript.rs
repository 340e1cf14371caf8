//! snarkjs's Fiat–Shamir challenges, and the combination of polynomials that they lead to.

use std::iter::successors;

use ark_ec::AffineRepr;
use ark_ff::{BigInteger, Field, PrimeField, batch_inversion};
use proofmill_formats::PlonkVerifyingKey;
use sha3::{Digest, Keccak256};

use crate::curve::Curve;

/// Hashes one challenge's input. Integers are canonical and big-endian, and infinity is (0, 0).
#[derive(Default)]
pub(super) struct Hash(Keccak256);

impl Hash {
    pub(super) fn scalars<F: PrimeField>(mut self, scalars: &[F]) -> Self {
        scalars.iter().for_each(|scalar| self.0.update(scalar.into_bigint().to_bytes_be()));
        self
    }

    pub(super) fn points<P: AffineRepr<BaseField: PrimeField>>(self, points: &[P]) -> Self {
        let coordinates = points.iter().map(|point| <[_; 2]>::from(point.xy().unwrap_or_default()));
        coordinates.fold(self, |hash, xy| hash.scalars(&xy))
    }

    pub(super) fn challenge<F: PrimeField>(self) -> F {
        F::from_be_bytes_mod_order(&self.0.finalize())
    }
}

/// The challenges so far. Each round's method absorbs the prover's messages and derives the next challenge.
pub(super) struct Challenges<E: Curve> {
    pub(super) beta: E::ScalarField,
    pub(super) gamma: E::ScalarField,
    pub(super) alpha: E::ScalarField,
    pub(super) xi: E::ScalarField,
    v: E::ScalarField,
}

/// A linear combination of polynomials, and its value at ξ in an honest proof.
pub(super) struct Combination<F> {
    /// The coefficients of qM, qL, qR, qO, qC, s1, s2 and s3.
    pub(super) fixed: [F; 8],
    /// The coefficients of a, b, c, z, t1, t2 and t3.
    pub(super) committed: [F; 7],
    pub(super) value: F,
}

impl<E: Curve> Challenges<E> {
    pub(super) fn after_wires(
        key: &PlonkVerifyingKey<E>,
        public: &[E::ScalarField],
        wires: &[E::G1Affine],
    ) -> Self {
        let beta = Hash::default().points(&key.fixed).scalars(public).points(wires).challenge();
        let (gamma, [alpha, xi, v]) =
            (Hash::default().scalars(&[beta]).challenge(), Default::default());
        Self { beta, gamma, alpha, xi, v }
    }

    pub(super) fn after_product(&mut self, z: E::G1Affine) {
        self.alpha = Hash::default().scalars(&[self.beta, self.gamma]).points(&[z]).challenge();
    }

    pub(super) fn after_quotient(&mut self, parts: &[E::G1Affine]) {
        self.xi = Hash::default().scalars(&[self.alpha]).points(parts).challenge();
    }

    pub(super) fn after_evaluations(&mut self, evaluations: &[E::ScalarField]) {
        self.v = Hash::default().scalars(&[self.xi]).scalars(evaluations).challenge();
    }

    /// The linearisation polynomial, plus a, b, c, s1 and s2 times v, v², …, v⁵: the batch opened at ξ.
    pub(super) fn combination(
        &self,
        key: &PlonkVerifyingKey<E>,
        public: &[E::ScalarField],
        evaluations: [E::ScalarField; 6],
    ) -> Combination<E::ScalarField> {
        let (&Self { beta, gamma, alpha, xi, v }, [k1, k2]) = (self, key.shifts);
        let ([a, b, c, s1, s2, next_z], one) = (evaluations, E::ScalarField::ONE);
        let (size, root) = (E::ScalarField::from(1u64 << key.log_n), key.root());
        let xi_n = xi.pow([1 << key.log_n]);

        // The Lagrange basis at ξ: L_i(ξ) = ω^i·(ξ^n − 1)/(n·(ξ − ω^i)).
        let points =
            || successors(Some(one), |&point| Some(point * root)).take(public.len().max(1));
        let mut lagrange = Vec::from_iter(points().map(|point| size * (xi - point)));
        batch_inversion(&mut lagrange);
        lagrange.iter_mut().zip(points()).for_each(|(value, point)| *value *= point * (xi_n - one));
        let statement: E::ScalarField =
            public.iter().zip(&lagrange).map(|(&signal, value)| signal * value).sum();
        let boundary = alpha.square() * lagrange[0];

        let factor = |value, label| value + beta * label + gamma;
        let of_z = alpha * factor(a, xi) * factor(b, k1 * xi) * factor(c, k2 * xi) + boundary;
        let permuted = alpha * factor(a, s1) * factor(b, s2) * next_z;
        let v = [1, 2, 3, 4, 5].map(|power| v.pow([power]));
        let opened: E::ScalarField =
            v.iter().zip(evaluations).map(|(&weight, value)| weight * value).sum();
        let of_t = one - xi_n;
        Combination {
            fixed: [a * b, a, b, c, one, v[3], v[4], -permuted * beta],
            committed: [v[0], v[1], v[2], of_z, of_t, of_t * xi_n, of_t * xi_n.square()],
            value: statement + boundary + permuted * (c + gamma) + opened,
        }
    }
}
