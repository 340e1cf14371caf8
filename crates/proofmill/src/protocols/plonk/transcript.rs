//! snarkjs's Fiat–Shamir challenges, and the combination of polynomials that they lead to.

use ark_ec::AffineRepr;
use ark_ff::{BigInteger, Field, PrimeField};
use proofmill_formats::PlonkVerifyingKey;
use sha3::{Digest, Keccak256};

use crate::curve::Curve;

/// Hashes one challenge's input. Integers are canonical and big-endian, and infinity is (0, 0).
#[derive(Default)]
pub(crate) struct Hash(Keccak256);

impl Hash {
    pub(crate) fn scalars<F: PrimeField>(mut self, scalars: &[F]) -> Self {
        scalars.iter().for_each(|scalar| self.0.update(scalar.into_bigint().to_bytes_be()));
        self
    }

    pub(crate) fn points<P: AffineRepr<BaseField: PrimeField>>(self, points: &[P]) -> Self {
        let coordinates = points.iter().map(|point| <[_; 2]>::from(point.xy().unwrap_or_default()));
        coordinates.fold(self, |hash, xy| hash.scalars(&xy))
    }

    pub(crate) fn challenge<F: PrimeField>(self) -> F {
        F::from_be_bytes_mod_order(&self.0.finalize())
    }
}

/// What the Lagrange basis L_i(ξ) = ω^i·Z_H(ξ)/(n·(ξ − ω^i)) contributes to a verifier's equations, as two
/// fractions with one denominator.
pub(crate) struct Lagrange<F> {
    /// The numerator of L_0/Z_H.
    pub(crate) first: F,
    /// That of Σ w_i·L_i/Z_H, over the public signals.
    pub(crate) statement: F,
    /// Π n·(ξ − ω^i), over the signals' rows or else row 0.
    pub(crate) denominator: F,
}

impl<F: Field> Lagrange<F> {
    pub(crate) fn at(xi: F, (log_n, root): (u32, F), public: &[F]) -> Self {
        let (size, mut point) = (F::from(1u64 << log_n), F::ONE);
        let (mut first, mut statement, mut denominator) =
            (F::ONE, public.first().copied().unwrap_or_default(), size * (xi - point));
        for &signal in public.iter().skip(1) {
            point *= root;
            let below = size * (xi - point);
            statement = statement * below + signal * point * denominator;
            (first, denominator) = (first * below, denominator * below);
        }
        Self { first, statement, denominator }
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
        let xi_n = xi.pow([1 << key.log_n]);

        let lagrange = Lagrange::at(xi, (key.log_n, key.root()), public);
        let scale = (xi_n - one) * lagrange.denominator.inverse().unwrap_or_default();
        let (statement, boundary) =
            (scale * lagrange.statement, alpha.square() * scale * lagrange.first);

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
