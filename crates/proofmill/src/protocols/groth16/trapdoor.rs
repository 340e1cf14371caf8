//! A key's secret scalars, and the points that hide them.

use std::time::Duration;

use ark_ec::{AffineRepr, CurveGroup, short_weierstrass::Affine};
use ark_ff::{Field, Zero};
use proofmill_compute::{
    Backend, Direction, Domain, Group, Needs, Program, Scalar, Scalars, Secrecy::Secret,
    SparseMatrix, Vector,
};
use proofmill_formats::{Groth16Key, Groth16VerifyingKey, Matrix};
use proofmill_host::Secrets;
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::domains::{Domains, Quotient};
use crate::{
    Device, Engine, Error, Result,
    curve::Curve,
    engine::{Effort, Work, fingerprint, with_backend},
    random::secret_scalar,
};

/// About what one core spends on each wire and each row of a small key.
const CORE_TIME_EACH: Duration = Duration::from_micros(40);

pub(crate) fn programs<E: Curve>() -> Vec<Program> {
    vec![
        Program::scalars::<E::ScalarField>(),
        Program::multiples::<E::G1Config>(),
        Program::multiples::<E::G2Config>(),
    ]
}

/// Both halves of a setup are planned for the larger, so that a budget is refused at once or not at all.
fn needs<E: Curve>(rows: Domain<E::ScalarField>, wires: usize) -> Needs {
    Needs::new::<E::ScalarField>()
        .vectors(1, rows.size().max(wires))
        .transform(rows)
        .multiples::<E::G1Config>()
        .multiples::<E::G2Config>()
}

/// All that a key is made from, so that the circuit can be dropped before the points take its room.
pub(crate) struct Trapdoor<E: Curve> {
    /// τ, α, β, γ and δ.
    secrets: Zeroizing<[E::ScalarField; 5]>,
    domains: Domains<E::ScalarField>,
    inputs: usize,
    /// Each wire's polynomial for the A side, at τ.
    a: Secrets<E::ScalarField>,
    b: Secrets<E::ScalarField>,
    /// (β·a + α·b + c)/γ for the public wires, and over δ for the others.
    pub(crate) combined: Secrets<E::ScalarField>,
    effort: Effort,
}

/// k·L_i(x) = Σ_j k·x^j·ω^(−ij)/n, which is the inverse transform of k·x^j.
fn lagrange<F: Scalar>(backend: &impl Backend, rows: Domain<F>, x: F, k: F) -> Result<Vector<F>> {
    let values = backend.vector("Lagrange", rows.size(), Secret)?;
    backend.powers(&values, k, x)?;
    backend.bit_reverse(&values)?;
    backend.ntt(&backend.transform(rows, Direction::Inverse)?, &values)?;
    Ok(values)
}

/// A matrix in compressed rows, wherever it keeps its values.
pub(crate) trait Terms<F>: Sync {
    /// The rows' starts and the terms' columns.
    fn indices(&self) -> [&[u32]; 2];
    fn coefficient(&self, term: usize) -> F;
}

impl<F: Scalar> Terms<F> for Matrix<F> {
    fn indices(&self) -> [&[u32]; 2] {
        [&self.row_starts, &self.columns]
    }

    fn coefficient(&self, term: usize) -> F {
        self.values[term]
    }
}

impl<F: Scalar> Terms<F> for SparseMatrix<F> {
    fn indices(&self) -> [&[u32]; 2] {
        let ([row_starts, columns, _], _) = self.parts();
        [row_starts, columns]
    }

    fn coefficient(&self, term: usize) -> F {
        self.value(term).map_or(F::ONE, |&value| value)
    }
}

/// A wire's polynomial interpolates its column. Each thread sums a range of the columns.
fn columns<F: Scalar>(matrix: &impl Terms<F>, wires: usize, lagrange: &[F]) -> Result<Secrets<F>> {
    let mut sums = Secrets::with_capacity(wires).map_err(Error::host_memory("a key's scalars"))?;
    sums.par_extend(rayon::iter::repeat_n(F::ZERO, wires));
    let (each, [row_starts, columns]) =
        (wires.div_ceil(rayon::current_num_threads()), matrix.indices());
    sums.par_chunks_mut(each).enumerate().for_each(|(part, sums)| {
        for (row, weight) in row_starts.windows(2).zip(lagrange) {
            for (term, &column) in
                (row[0] as usize..).zip(&columns[row[0] as usize..row[1] as usize])
            {
                if let Some(sum) = sums.get_mut((column as usize).wrapping_sub(part * each)) {
                    *sum += matrix.coefficient(term) * weight;
                }
            }
        }
    });
    Ok(sums)
}

fn multiples<G: Group>(
    backend: &impl Backend,
    scalars: &[G::ScalarField],
) -> Result<Vec<Affine<G>>> {
    let vector = backend.vector("a key's scalars", scalars.len(), Secret)?;
    backend.write(&vector, Scalars::Elements(scalars))?;
    Ok(backend.multiples(Affine::generator(), &vector)?)
}

impl<E: Curve> Trapdoor<E> {
    /// Draws fresh secrets, for a circuit whose A, B and C have a row for each point of the domain. The
    /// constant counts among its inputs.
    pub(crate) fn new(
        engine: &Engine,
        matrices: [&impl Terms<E::ScalarField>; 3],
        [inputs, wires]: [usize; 2],
        domains: Domains<E::ScalarField>,
    ) -> Result<Self> {
        engine.job().report("computing the key's scalars", 0.0);
        let mut secrets = Zeroizing::new([E::ScalarField::zero(); 5]);
        for secret in secrets.iter_mut() {
            *secret = *secret_scalar()?;
        }
        let ([tau, alpha, beta, gamma, delta], one) = (&*secrets, E::ScalarField::ONE);
        let rows = domains.rows;

        let effort = Effort::Once(CORE_TIME_EACH.mul_f64((wires + rows.size()) as f64));
        let needs = needs::<E>(rows, wires);
        let at_tau = engine.run(&Work::new(effort, &programs::<E>()), |place| {
            place.confirmed_job(&needs, |values: &Secrets<_>| fingerprint(values), |place| {
                with_backend!(place, backend => Ok(backend.read(&lagrange(backend, rows, *tau, one)?)?.into()))
            })
        })?;
        let [a, b, c] = matrices.map(|matrix| columns(matrix, wires, &at_tau));
        let (a, b, mut combined) = (a?, b?, c?);
        let inverses = Zeroizing::new([one / gamma, one / delta]);
        combined.par_iter_mut().enumerate().for_each(|(wire, c)| {
            *c = (a[wire] * beta + b[wire] * alpha + *c) * inverses[usize::from(wire >= inputs)];
        });
        Ok(Self { secrets, domains, inputs, a, b, combined, effort })
    }

    /// Leaves the wires that a side never has out of its lists.
    #[cfg(feature = "bellperson")]
    pub(crate) fn compact(&mut self) {
        let compact = |side: &mut Secrets<E::ScalarField>| side.keep(|value| !value.is_zero());
        rayon::join(|| compact(&mut self.a), || compact(&mut self.b));
    }

    /// The key without its matrices, and what computed it.
    pub(crate) fn key(self, engine: &Engine) -> Result<(Groth16Key<E>, Device)> {
        let needs = needs::<E>(self.domains.rows, self.combined.len());
        engine.run(&Work::new(self.effort, &programs::<E>()), |place| {
            engine.job().report("computing the key's points", 0.0);
            let summary = |key: &Groth16Key<E>| {
                let in_g1 = [&key.verifying_key.ic, &key.a, &key.b_g1, &key.c, &key.h];
                (in_g1.map(|points| fingerprint(points)), fingerprint(&key.b_g2))
            };
            let key = place.confirmed_job(
                &needs,
                summary,
                |place| with_backend!(place, backend => self.points(backend)),
            );
            Ok((key?, place.device()))
        })
    }

    /// The prover needs t(τ)·Z(τ)/δ, for its quotient t.
    fn h(&self, backend: &impl Backend) -> Result<Vec<E::G1Affine>> {
        let ([tau, .., delta], Domains { rows, coset, quotient }) = (&*self.secrets, self.domains);
        let vanishing = |x: E::ScalarField| x.pow([rows.size() as u64]) - E::ScalarField::ONE;
        let (g, factor) = (coset.shift(), Zeroizing::new(vanishing(*tau) / delta));
        let scalars = match quotient {
            // It has the values of t·Z on the coset of g, where Z is the constant Z(g). The coset's
            // Lagrange polynomials are the L_i(X/g).
            Quotient::Values => lagrange(backend, rows, *tau / g, *factor / vanishing(g))?,
            Quotient::Coefficients => {
                let powers = backend.vector("H", rows.size() - 1, Secret)?;
                backend.powers(&powers, *factor, *tau)?;
                powers
            }
        };
        Ok(backend.multiples(E::G1Affine::generator(), &scalars)?)
    }

    fn points(&self, backend: &impl Backend) -> Result<Groth16Key<E>> {
        let [_, alpha, beta, gamma, delta] = &*self.secrets;
        let in_g1 = |k| (E::G1Affine::generator().into_group() * k).into_affine();
        let in_g2 = |k| (E::G2Affine::generator().into_group() * k).into_affine();
        let (public, private) = self.combined.split_at(self.inputs);
        Ok(Groth16Key {
            verifying_key: Groth16VerifyingKey {
                alpha_g1: in_g1(alpha),
                beta_g2: in_g2(beta),
                gamma_g2: in_g2(gamma),
                delta_g2: in_g2(delta),
                ic: multiples(backend, public)?,
            },
            beta_g1: in_g1(beta),
            delta_g1: in_g1(delta),
            a_matrix: Matrix::default(),
            b_matrix: Matrix::default(),
            a: multiples(backend, &self.a)?,
            b_g1: multiples(backend, &self.b)?,
            b_g2: multiples(backend, &self.b)?,
            c: multiples(backend, private)?,
            h: self.h(backend)?,
        })
    }
}
