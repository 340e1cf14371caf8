//! What the engine asks of a key: its needs, its upload and its proofs.

use std::{sync::Arc, time::Duration};

use proofmill_compute::{
    Backend, Direction, Needs, Program, Scalars, Secrecy::Public, Toolkit, Transform,
};
use proofmill_formats::{
    PlonkProof, Result as FileResult,
    zkey::{Shape, Zkey},
};

use super::{
    each,
    key::{
        Fixed::{self, *},
        Key, Quarter, Resident,
    },
    prover::{FACTORS, QUOTIENT, Rounds},
    verifier::Verifier,
};
use crate::{
    Result,
    curve::Curve,
    scheme::SchemeId,
    scheme::{ProvingKey, Scheme, Verify},
    witness::Wires,
};

impl<E: Curve> ProvingKey for Key<E> {
    type Resident = Resident<E>;

    fn programs() -> Vec<Program> {
        let formulas =
            [&FACTORS, &QUOTIENT].map(|formula| Program::formula::<E::ScalarField>(formula));
        let others = [
            Program::scalars::<E::ScalarField>(),
            Program::scans::<E::ScalarField>(),
            Program::msm::<E::G1Config>(),
        ];
        [&formulas[..], &others].concat()
    }

    /// The key has 40 vectors. A proof adds 5 of values, 9 blinded polynomials and the quotient.
    fn needs(&self) -> Needs {
        let (size, longest) = (self.rows.size(), self.powers.scalars().end);
        let needs = Needs::new::<E::ScalarField>()
            .vectors(40 + 5, size)
            .vectors(9, longest)
            .vectors(1, 4 * size);
        let needs =
            [self.rows, self.wide].into_iter().chain(self.quarters).fold(needs, Needs::transform);
        self.wiring.add_to(needs).formula(&QUOTIENT).msm(&self.powers, longest).in_batches_of(3)
    }

    fn upload(&self, backend: &impl Backend) -> Result<Resident<E>> {
        let fixed = each(self.fixed.each_ref(), |coefficients| {
            Ok(backend.vector_of("fixed polynomial", Scalars::Elements(coefficients), Public)?)
        })?;
        let values = |on: &Transform<_>, which: Fixed| {
            Ok(backend.values_on("fixed values", on, &fixed[which])?)
        };
        let on_rows = backend.transform(self.rows, Direction::Forward)?;
        let permutation = each([S1, S2, S3], |which| values(&on_rows, which))?;
        drop(on_rows);
        let quarters = each(self.quarters, |coset| {
            let evaluate = backend.transform(coset, Direction::Forward)?;
            Ok(Quarter {
                fixed: each([Qm, Ql, Qr, Qo, S1, S2, S3], |which| values(&evaluate, which))?,
                evaluate,
            })
        })?;
        Ok(Resident {
            wired: self.wiring.upload(backend)?,
            interpolate: backend.transform(self.rows, Direction::Inverse)?,
            interpolate_wide: backend.transform(self.wide, Direction::Inverse)?,
            points: backend.points("points", self.rows)?,
            powers: backend.bases("powers", &self.powers)?,
            fixed,
            permutation,
            quarters,
        })
    }
}

impl<E: Curve> Scheme for Key<E> {
    type Curve = E;
    type Verifier = Verifier<E>;
    type Raw = PlonkProof<E>;

    const ID: SchemeId = SchemeId::Plonk;
    const BLINDING: usize = 11;

    fn shape(file: &Zkey<'_>) -> FileResult<Shape> {
        file.plonk_shape::<E>()
    }

    fn core_time(shape: Shape) -> Duration {
        Duration::from_micros(90).mul_f64(shape.domain_size as f64)
    }

    fn read(file: &Zkey<'_>) -> Result<Self> {
        Self::new(file.plonk_key()?)
    }

    fn wires(&self) -> usize {
        self.wiring.wires
    }

    fn verifier(&self) -> &Arc<Verifier<E>> {
        &self.verifier
    }

    fn compute(
        &self,
        backend: &impl Backend,
        resident: &Resident<E>,
        witness: &Wires,
        blinding: &[E::ScalarField],
        progress: impl Fn(f64),
    ) -> Result<PlonkProof<E>> {
        Rounds { backend, key: self, resident }.prove(witness, blinding, progress)
    }

    fn verified(&self, proof: &PlonkProof<E>, public: &[E::ScalarField]) -> Option<PlonkProof<E>> {
        self.verifier.accepts(proof, public).then_some(*proof)
    }

    fn failing_row(&self, witness: &Wires) -> Result<Option<usize>> {
        self.first_failure(witness)
    }
}
