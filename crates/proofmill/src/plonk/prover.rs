//! The prover of Gabizon, Williamson and Ciobotaru's "PlonK" (IACR ePrint 2019/953), as snarkjs has it, for
//! any back end.

use std::sync::LazyLock;

use ark_ff::Field;
use proofmill_compute::{
    Backend, Formula,
    Order::BitReversed,
    Scalars,
    Secrecy::{Public, Secret},
    Term, Toolkit, Vector,
};
use proofmill_formats::PlonkProof;

use super::{
    each,
    key::{Fixed, Key, Resident},
    transcript::{Challenges, Combination},
};
use crate::{
    Result,
    curve::Curve,
    witness::{Wires, public_signals},
};

/// Π (value + weight·label + γ) over the three columns.
fn factors<'a>(
    values: [Term<'a>; 3],
    labels: [Term<'a>; 3],
    weights: [Term<'a>; 3],
    gamma: Term<'a>,
) -> Term<'a> {
    let [a, b, c] = [0, 1, 2].map(|j| values[j] + weights[j] * labels[j] + gamma);
    a * b * c
}

/// The numerator or the denominator of a step of the grand product.
pub(super) static FACTORS: LazyLock<Formula> = LazyLock::new(|| {
    Formula::new(|terms| {
        factors(terms.inputs(), terms.inputs(), terms.constants(), terms.constants::<1>()[0])
    })
});

/// (gate constraint + α·permutation constraint)/Z_H on a coset of H, the rows' domain, where Z_H is constant.
/// There X is the coset's shift times a point of H, and the shift is folded into the weights.
pub(super) static QUOTIENT: LazyLock<Formula> = LazyLock::new(|| {
    Formula::new(|terms| {
        let (wires @ [a, b, c], [z, points], [q_m, q_l, q_r, q_o]) =
            (terms.inputs(), terms.inputs(), terms.inputs());
        let (weights, [beta, gamma, alpha, over_vanishing]) =
            (terms.constants(), terms.constants());
        let gates = a * (b * q_m + q_l) + b * q_r + c * q_o;
        let before = factors(wires, [points; 3], weights, gamma) * z;
        let after = factors(wires, terms.inputs(), [beta; 3], gamma) * z.rotated(1);
        (gates + alpha * (before - after)) * over_vanishing
    })
});

/// Adding up more Lagrange polynomials than this takes longer than a transform.
const MAX_LAGRANGE_TERMS: usize = 3;

type Polynomial<E> = Vector<<E as ark_ec::pairing::Pairing>::ScalarField>;

pub(super) struct Rounds<'a, B, E: Curve> {
    pub(super) backend: &'a B,
    pub(super) key: &'a Key<E>,
    pub(super) resident: &'a Resident<E>,
}

impl<B: Backend, E: Curve> Rounds<'_, B, E> {
    pub(super) fn prove(
        &self,
        witness: &Wires,
        blinding: &[E::ScalarField],
        progress: impl Fn(f64),
    ) -> Result<PlonkProof<E>> {
        let Self { backend, key, resident: Resident { wired, fixed, powers, .. } } = *self;
        let (vk, public) =
            (&key.verifier.key, public_signals::<E>(witness, key.verifier.key.public));

        // Round 1: commit to the wire polynomials a, b and c.
        progress(0.0);
        let columns = key.wiring.columns(backend, wired, witness)?;
        let [a, b, c] = each([0, 1, 2], |j| {
            self.blinded(["a", "b", "c"][j], &columns[j], &blinding[2 * j..][..2])
        })?;
        let wires @ [of_a, of_b, of_c] = backend.commit(powers, [&a, &b, &c])?;
        let mut challenges = Challenges::after_wires(vk, &public, &wires);

        // Round 2: commit to the permutation's grand product z.
        progress(0.3);
        let z = self.blinded("z", &self.grand_product(columns, &challenges)?, &blinding[6..9])?;
        let [of_z] = backend.commit(powers, [&z])?;
        challenges.after_product(of_z);

        // Round 3: commit to the quotient t, in three parts.
        progress(0.4);
        let t =
            self.split(self.quotient([&a, &b, &c, &z], &public, &challenges)?, &blinding[9..])?;
        let parts @ [of_t1, of_t2, of_t3] = backend.commit(powers, t.each_ref())?;
        challenges.after_quotient(&parts);

        // Round 4: evaluate at ξ, and z at ξω.
        progress(0.8);
        let (xi, next_xi) = (challenges.xi, challenges.xi * key.rows.root());
        let opened = [
            backend.evaluate(&[&a, &b, &c, &fixed[Fixed::S1], &fixed[Fixed::S2]], xi)?,
            backend.evaluate(&[&z], next_xi)?,
        ];
        let evaluations = opened.concat().try_into().expect("there are six");
        challenges.after_evaluations(&opened.concat());

        // Round 5: commit to the opening proofs W_ξ and W_ξω. The linearisation's constant terms change
        // only the remainders of the divisions, which are dropped, so they are left out.
        let Combination { fixed: of_fixed, committed, .. } =
            challenges.combination(vk, &public, evaluations);
        let polynomials = fixed.iter().chain([&a, &b, &c, &z]).chain(&t);
        let sum = backend.vector("combination", t[2].len(), Secret)?;
        backend.add_multiples(
            &sum,
            &Vec::from_iter(of_fixed.into_iter().chain(committed).zip(polynomials)),
        )?;
        let (at_xi, at_next) =
            (backend.divide_by_linear(&sum, xi)?.0, backend.divide_by_linear(&z, next_xi)?.0);
        let openings = backend.commit(powers, [&at_xi, &at_next])?;
        Ok(PlonkProof {
            commitments: [of_a, of_b, of_c, of_z, of_t1, of_t2, of_t3],
            openings,
            evaluations,
        })
    }

    /// Interpolates values on the rows, and blinds the result with a secret multiple of Z_H.
    fn blinded(
        &self,
        name: &str,
        values: &Polynomial<E>,
        factor: &[E::ScalarField],
    ) -> Result<Polynomial<E>> {
        let polynomial =
            self.backend.interpolate(name, &self.resident.interpolate, values, factor.len())?;
        self.backend.add_vanishing(&polynomial, self.key.rows, factor)?;
        Ok(polynomial)
    }

    /// β·k·`shift` for each column's k: 1, k1 and k2.
    fn weights(&self, beta: E::ScalarField, shift: E::ScalarField) -> [E::ScalarField; 3] {
        let [k1, k2] = self.key.verifier.key.shifts;
        [E::ScalarField::ONE, k1, k2].map(|k| beta * k * shift)
    }

    /// The values of z on the rows.
    fn grand_product(
        &self,
        columns: [Polynomial<E>; 3],
        &Challenges { beta, gamma, .. }: &Challenges<E>,
    ) -> Result<Polynomial<E>> {
        let Self { backend, resident: Resident { points, permutation, .. }, .. } = *self;
        let side = |name, labels: [&Polynomial<E>; 3], [k0, k1, k2]: [_; 3]| -> Result<_> {
            let values = backend.vector(name, points.len(), Secret)?;
            backend.apply(
                &FACTORS,
                &values,
                BitReversed,
                &[columns.each_ref(), labels].concat(),
                &[k0, k1, k2, gamma],
            )?;
            backend.bit_reverse(&values)?;
            Ok(values)
        };
        let z = side("z", [points; 3], self.weights(beta, E::ScalarField::ONE))?;
        backend.grand_product(&z, &side("denominators", permutation.each_ref(), [beta; 3])?)?;
        backend.bit_reverse(&z)?;
        Ok(z)
    }

    /// The coefficients of the quotient t. Only the first 3n + 6 are valid.
    ///
    /// Two terms are cheaper as coefficients than as evaluations. On the coset of size 4n, X^4n is a constant
    /// s, so (qC + PI)/Z_H is (qC + PI)·(1 + X^n + X^2n + X^3n)/(s − 1). And L_0/Z_H is 1/(n·(X − 1)).
    fn quotient(
        &self,
        polynomials: [&Polynomial<E>; 4],
        public: &[E::ScalarField],
        challenges: &Challenges<E>,
    ) -> Result<Polynomial<E>> {
        let (Self { backend, key, resident }, &Challenges { beta, gamma, alpha, .. }) =
            (self, challenges);
        let (size, one) = (key.rows.size(), E::ScalarField::ONE);
        let t = backend.vector("t", 4 * size, Secret)?;
        let quarters = each([0, 1, 2, 3], |j| Ok(t.part(j * size..(j + 1) * size)?))?;
        for (out, quarter) in quarters.iter().zip(&resident.quarters) {
            let values = each(polynomials, |polynomial| {
                Ok(backend.values_on("coset", &quarter.evaluate, polynomial)?)
            })?;
            let inputs =
                Vec::from_iter(values.iter().chain([&resident.points]).chain(&quarter.fixed));
            let coset = quarter.evaluate.domain();
            let constants = [beta, gamma, alpha, one / (coset.shift_power() - one)];
            backend.apply(
                &QUOTIENT,
                out,
                BitReversed,
                &inputs,
                &[&self.weights(beta, coset.shift())[..], &constants].concat(),
            )?;
        }
        backend.ntt(&resident.interpolate_wide, &t)?;

        // This is −PI − qC.
        let constant = self.interpolate_public(public)?;
        backend.add_multiples(&constant, &[(-one, &resident.fixed[Fixed::Qc])])?;
        let factor = one / (one - key.wide.shift_power());
        quarters.iter().try_for_each(|out| backend.add_multiples(out, &[(factor, &constant)]))?;

        let z = polynomials[3];
        let (boundary, _) =
            backend.divide_by_linear(&backend.resized("boundary", z, z.len())?, one)?;
        backend.add_multiples(
            &t,
            &[(alpha.square() / E::ScalarField::from(size as u64), &boundary)],
        )?;
        Ok(t)
    }

    /// The polynomial that has the public signals on the first rows, and zeros on the others.
    fn interpolate_public(&self, public: &[E::ScalarField]) -> Result<Polynomial<E>> {
        let (backend, rows) = (self.backend, self.key.rows);
        let sum = backend.vector("public signals", rows.size(), Public)?;
        if public.len() <= MAX_LAGRANGE_TERMS {
            for (row, &signal) in public.iter().enumerate() {
                backend.add_multiples(
                    &sum,
                    &[(signal, &backend.lagrange("public signals", rows, row)?)],
                )?;
            }
        } else {
            backend.write(&sum.part(0..public.len())?, Scalars::Elements(public))?;
            backend.bit_reverse(&sum)?;
            backend.ntt(&self.resident.interpolate, &sum)?;
        }
        Ok(sum)
    }

    /// Splits t = t1 + X^n·t2 + X^2n·t3, and blinds the parts with secrets that cancel in that sum.
    fn split(&self, t: Polynomial<E>, blinding: &[E::ScalarField]) -> Result<[Polynomial<E>; 3]> {
        let (backend, size, one) = (self.backend, self.key.rows.size(), E::ScalarField::ONE);
        let parts = each(
            [(0, size, size + 1), (size, size, size + 1), (2 * size, size + 6, size + 6)],
            |(start, len, room)| Ok(backend.resized("t", &t.part(start..start + len)?, room)?),
        )?;
        let secrets = backend.vector_of("blinding", Scalars::Elements(blinding), Secret)?;
        for j in 0..2 {
            let secret = secrets.part(j..j + 1)?;
            backend.add_multiples(&parts[j].part(size..size + 1)?, &[(one, &secret)])?;
            backend.add_multiples(&parts[j + 1], &[(-one, &secret)])?;
        }
        Ok(parts)
    }
}
