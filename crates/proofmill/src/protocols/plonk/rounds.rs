//! The steps that the provers of PLONK and fflonk share, for any back end.

use ark_ff::Field;
use proofmill_compute::{
    Backend,
    Order::BitReversed,
    Scalars,
    Secrecy::{Public, Secret},
    Toolkit, Vector,
};

use super::{
    circuit::{Circuit, Fixed, Resident},
    formulas::FACTORS,
};
use crate::{Result, curve::Curve};

/// Adding up more Lagrange polynomials than this takes longer than a transform.
const MAX_LAGRANGE_TERMS: usize = 3;

pub(crate) type Polynomial<E> = Vector<<E as ark_ec::pairing::Pairing>::ScalarField>;

pub(crate) struct Rounds<'a, B, E: Curve> {
    pub(crate) backend: &'a B,
    pub(crate) circuit: &'a Circuit<E>,
    pub(crate) resident: &'a Resident<E>,
}

impl<B: Backend, E: Curve> Rounds<'_, B, E> {
    /// Interpolates values on the rows, and blinds the result with a secret multiple of Z_H.
    pub(crate) fn blinded(
        &self,
        name: &str,
        values: &Polynomial<E>,
        factor: &[E::ScalarField],
    ) -> Result<Polynomial<E>> {
        let polynomial =
            self.backend.interpolate(name, &self.resident.interpolate, values, factor.len())?;
        self.backend.add_vanishing(&polynomial, self.circuit.rows, factor)?;
        Ok(polynomial)
    }

    /// β·k·`shift` for each column's k: 1, k1 and k2.
    pub(crate) fn weights(
        &self,
        beta: E::ScalarField,
        shift: E::ScalarField,
    ) -> [E::ScalarField; 3] {
        let [k1, k2] = self.circuit.shifts;
        [E::ScalarField::ONE, k1, k2].map(|k| beta * k * shift)
    }

    /// The values of z on the rows.
    pub(crate) fn grand_product(
        &self,
        columns: [Polynomial<E>; 3],
        [beta, gamma]: [E::ScalarField; 2],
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

    /// Adds (qC + PI)/Z_H to a quotient, which was interpolated from a coset of m points where X^m is `power`.
    ///
    /// That is cheaper as coefficients than as evaluations: there 1/Z_H is (1 + X^n + … + X^(m−n))/(power − 1).
    pub(crate) fn add_constants(
        &self,
        quotient: &Polynomial<E>,
        power: E::ScalarField,
        public: &[E::ScalarField],
    ) -> Result<()> {
        let (backend, size, one) = (self.backend, self.circuit.rows.size(), E::ScalarField::ONE);
        // This is −PI − qC.
        let constant = self.interpolate_public(public)?;
        backend.add_multiples(&constant, &[(-one, &self.resident.fixed[Fixed::Qc])])?;
        let term = [(one / (one - power), &constant)];
        (0..quotient.len()).step_by(size).try_for_each(|start| {
            Ok(backend.add_multiples(&quotient.part(start..start + size)?, &term)?)
        })
    }

    /// n·(z − 1)·L_0/Z_H, which is z ÷ (X − 1).
    pub(crate) fn boundary(&self, z: &Polynomial<E>) -> Result<Polynomial<E>> {
        let copy = self.backend.resized("boundary", z, z.len())?;
        Ok(self.backend.divide_by_linear(&copy, E::ScalarField::ONE)?.0)
    }

    /// The polynomial that has the public signals on the first rows, and zeros on the others.
    fn interpolate_public(&self, public: &[E::ScalarField]) -> Result<Polynomial<E>> {
        let (backend, rows) = (self.backend, self.circuit.rows);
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
}
