//! One forward NTT: data on the device, output in bit-reversed order.

use ark_ec::pairing::Pairing;
use proofmill::{
    CurveId, Engine, Result,
    instrument::{Place, planned},
};
use proofmill_compute::{Backend, Direction, Domain, Needs, Program, Scalar, Scalars, Secrecy};
use proofmill_formats::with_curve;
use rayon::prelude::*;

use super::{
    Shape, Timing,
    inputs::scalar,
    measure::{check, measure, on_backend},
};

/// A transform's input.
pub struct NttCase<F> {
    /// Random coefficients.
    pub coefficients: Vec<F>,
    domain: Domain<F>,
}

/// Σ c_i·x^i.
fn evaluate<F: Scalar>(coefficients: &[F], x: F) -> F {
    const CHUNK: usize = 1 << 12;
    let horner = |terms: &[F], x: F| terms.iter().rev().fold(F::ZERO, |sum, &term| sum * x + term);
    let parts: Vec<F> = coefficients.par_chunks(CHUNK).map(|chunk| horner(chunk, x)).collect();
    horner(&parts, x.pow([CHUNK as u64]))
}

impl<F: Scalar> NttCase<F> {
    /// A case of 2^`log_n` coefficients, over arkworks's domain of that size.
    pub fn new(log_n: u32) -> Result<Self> {
        let domain = Domain::new(log_n, F::GENERATOR)?;
        Ok(Self { coefficients: Shape::Dense.scalars(domain.size(), 3)?, domain })
    }

    /// Whether these are the values in bit-reversed order, all of them.
    ///
    /// Values v_i with coefficients c_j satisfy Σ v_i·ω^i/(x − ω^i) = n·f(x)/(x^n − 1) at any x
    /// outside the domain, and any others fail at all but n such points.
    pub fn is_transformed_to(&self, values: &[F]) -> bool {
        const CHUNK: usize = 1 << 12;
        let (n, root, x) = (self.domain.size(), self.domain.root(), scalar::<F>(4));
        if values.len() != n {
            return false;
        }
        let position = |i: usize| {
            i.reverse_bits().checked_shr(usize::BITS - self.domain.log_size()).unwrap_or(0)
        };
        // Sums are kept as fractions, to divide only once.
        let add = |(a, b): (F, F), (c, d): (F, F)| (a * d + c * b, b * d);
        let chunk_sum = |first: usize| {
            let points =
                std::iter::successors(Some(root.pow([first as u64])), |&point| Some(point * root));
            let terms = (first..n.min(first + CHUNK))
                .zip(points)
                .map(|(i, point)| (values[position(i)] * point, x - point));
            terms.fold((F::ZERO, F::ONE), add)
        };
        let (numerator, denominator) =
            (0..n).into_par_iter().step_by(CHUNK).map(chunk_sum).reduce(|| (F::ZERO, F::ONE), add);
        numerator * (x.pow([n as u64]) - F::ONE)
            == evaluate(&self.coefficients, x) * F::from(n as u64) * denominator
    }

    /// Times it. The first transform is checked; the timed ones then run in place on its output,
    /// and as many inverses must bring the coefficients back.
    pub fn time(&self, engine: &Engine, runs: usize) -> Result<Timing> {
        let needs = Needs::new::<F>().vectors(1, self.domain.size());
        planned(
            engine,
            &needs.transform(self.domain).transform(self.domain),
            &[Program::scalars::<F>()],
            |place| on_backend!(place, backend => self.time_on(engine, place, backend, runs)),
        )
    }

    fn time_on(
        &self,
        engine: &Engine,
        place: &Place,
        backend: &impl Backend,
        runs: usize,
    ) -> Result<Timing> {
        let forward = backend.transform(self.domain, Direction::Forward)?;
        let vector = backend.vector("values", self.domain.size(), Secrecy::Public)?;
        backend.write(&vector, Scalars::Elements(&self.coefficients))?;
        backend.ntt(&forward, &vector)?;
        check(place, self.is_transformed_to(&backend.read(&vector)?))?;

        let mut transforms = 1;
        let timing = measure(engine, place, runs, || {
            transforms += 1;
            backend.ntt(&forward, &vector)?;
            if let Place::Gpu(gpu, _) = place {
                gpu.memory().synchronize()?;
            }
            Ok(())
        })?;
        let inverse = backend.transform(self.domain, Direction::Inverse)?;
        (0..transforms).try_for_each(|_| backend.ntt(&inverse, &vector))?;
        check(place, backend.read(&vector)? == self.coefficients)?;
        Ok(timing)
    }
}

/// Times a forward NTT of 2^`log_n` scalars.
pub fn ntt(engine: &Engine, curve: CurveId, log_n: u32, runs: usize) -> Result<Timing> {
    with_curve!(curve, E => NttCase::<<E as Pairing>::ScalarField>::new(log_n)?.time(engine, runs))
}
