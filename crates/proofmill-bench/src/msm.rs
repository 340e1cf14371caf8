//! One MSM: bases resident, scalars in ordinary host memory, the result on the host.

use std::{sync::Arc, time::Instant};

use ark_ec::short_weierstrass::{Affine, Projective};
use proofmill::{CurveId, Engine, Result, instrument::planned};
use proofmill_compute::{Backend, BaseList, Group, Needs, Program, Scalars, Secrecy};
use proofmill_formats::{Curve, with_curve};
use rayon::prelude::*;

use super::{
    Shape, Timing,
    measure::{PREPARATION, check, measure, on_backend, settled},
};

/// An MSM's inputs, and its answer.
pub struct MsmCase<G: Group> {
    /// Random points of the subgroup.
    pub bases: Arc<Vec<Affine<G>>>,
    /// One for each base.
    pub scalars: Vec<G::ScalarField>,
    /// The bases are known multiples of the generator, so this comes from field arithmetic alone.
    pub expected: Projective<G>,
}

impl<G: Group> MsmCase<G> {
    /// A case of 2^`log_n` terms.
    pub fn new(engine: &Engine, log_n: u32, shape: Shape) -> Result<Self> {
        let logarithms = Shape::Dense.scalars::<G::ScalarField>(1 << log_n, 1)?;
        let scalars = shape.scalars::<G::ScalarField>(1 << log_n, 2)?;
        let expected = G::GENERATOR
            * logarithms.par_iter().zip(&scalars).map(|(&k, s)| k * s).sum::<G::ScalarField>();
        let needs = Needs::new::<G::ScalarField>().vectors(1, logarithms.len()).multiples::<G>();
        let bases = planned(engine, &needs, &[Program::multiples::<G>()], |place| {
            on_backend!(place, backend => {
                let vector = backend.vector("logarithms", logarithms.len(), Secrecy::Public)?;
                backend.write(&vector, Scalars::Elements(&logarithms))?;
                Ok(backend.multiples(G::GENERATOR, &vector)?)
            })
        })?;
        Ok(Self { bases: Arc::new(bases), scalars, expected })
    }

    /// Times it, checking every run. Bases that are `reused` may get a table.
    pub fn time(&self, engine: &Engine, is_reused: bool, runs: usize) -> Result<Timing> {
        let (list, len) = (BaseList::new(self.bases.clone()), self.scalars.len());
        let needs = Needs::new::<G::ScalarField>().vectors(1, len).msm(&list, len);
        let (needs, programs) = match is_reused {
            true => (needs.reused(), vec![Program::msm::<G>(), Program::tables::<G>()]),
            false => (needs, vec![Program::msm::<G>()]),
        };
        planned(engine, &needs, &programs, |place| {
            on_backend!(place, backend => {
                let started = Instant::now();
                let bases = backend.bases("bases", &list)?;
                let preparation = (PREPARATION.into(), settled(place, started)?);
                let mut timing = measure(engine, place, runs, || {
                    let sum = backend.msm_from_host(&bases, Scalars::Elements(&self.scalars), Secrecy::Public)?;
                    check(place, sum.wait()? == self.expected)
                })?;
                timing.phases.extend(is_reused.then_some(preparation));
                Ok(timing)
            })
        })
    }
}

/// Times an MSM of 2^`log_n` terms in G1, or in G2.
pub fn msm(
    engine: &Engine,
    curve: CurveId,
    in_g2: bool,
    log_n: u32,
    shape: Shape,
    is_reused: bool,
    runs: usize,
) -> Result<Timing> {
    with_curve!(curve, E => if in_g2 {
        MsmCase::<<E as Curve>::G2Config>::new(engine, log_n, shape)?.time(engine, is_reused, runs)
    } else {
        MsmCase::<<E as Curve>::G1Config>::new(engine, log_n, shape)?.time(engine, is_reused, runs)
    })
}
