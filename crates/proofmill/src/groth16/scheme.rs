//! What the engine asks of a key: its needs, its upload and its proofs.

use std::{sync::Arc, time::Duration};

use proofmill_compute::{Backend, Direction, Needs, Program};
use proofmill_formats::{
    Groth16Proof, Result as FileResult,
    zkey::{Shape, Zkey},
};

use super::{
    domains::Domains,
    key::{Key, Resident},
    prover::Inputs,
    schedule::{self, Checked},
    verifier::Verifier,
};
use crate::{
    Result,
    curve::Curve,
    scheme::SchemeId,
    scheme::{ProvingKey, Scheme, Verify},
    witness::{Wires, public_signals, scalars},
};

impl<E: Curve> ProvingKey for Key<E> {
    type Resident = Resident<E>;

    fn programs() -> Vec<Program> {
        vec![
            Program::scalars::<E::ScalarField>(),
            Program::msm::<E::G1Config>(),
            Program::msm::<E::G2Config>(),
        ]
    }

    /// A proof adds the witness, the rows' three sides and five sets of buckets.
    fn needs(&self) -> Needs {
        let (Domains { rows, coset, .. }, wires) = (self.domains, self.wires);
        let (size, needs) = (rows.size(), Needs::new::<E::ScalarField>());
        let needs = match &self.matrices {
            Some([a, b]) => needs
                .vectors(1, wires)
                .vectors(3, size)
                .matrix(size, wires, a.terms())
                .matrix(size, wires, b.terms()),
            // The witness is gone before the sides come.
            None => needs.vectors(1, wires.max(size)).vectors(2, size),
        };
        needs
            .transform(rows)
            .transform(coset)
            .msm(&self.a, wires)
            .msm(&self.b_g1, wires)
            .msm(&self.b_g2, wires)
            .msm(&self.c, wires)
            .msm(&self.h, size)
    }

    fn upload(&self, backend: &impl Backend) -> Result<Resident<E>> {
        Ok(Resident {
            domains: self.domains,
            interpolate: backend.transform(self.domains.rows, Direction::Inverse)?,
            evaluate_on_coset: backend.transform(self.domains.coset, Direction::Forward)?,
            matrices: match &self.matrices {
                Some([a, b]) => {
                    Some([backend.matrix("matrix A", a)?, backend.matrix("matrix B", b)?])
                }
                None => None,
            },
            a: backend.bases("A", &self.a)?,
            b_g1: backend.bases("B1", &self.b_g1)?,
            b_g2: backend.bases("B2", &self.b_g2)?,
            c: backend.bases("C", &self.c)?,
            h: backend.bases("H", &self.h)?,
        })
    }
}

impl<E: Curve> Scheme for Key<E> {
    type Curve = E;
    type Verifier = Verifier<E>;
    type Raw = Checked<E>;

    const ID: SchemeId = SchemeId::Groth16;
    const BLINDING: usize = 2;

    fn shape(file: &Zkey<'_>) -> FileResult<Shape> {
        file.groth16_shape::<E>()
    }

    fn core_time(shape: Shape) -> Duration {
        Duration::from_micros(40).mul_f64((shape.wires + shape.domain_size) as f64)
    }

    fn read(file: &Zkey<'_>) -> Result<Self> {
        Self::new(file.groth16_key()?)
    }

    fn wires(&self) -> usize {
        self.wires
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
        progress: impl Fn(f64) + Send,
    ) -> Result<Checked<E>> {
        let public = &public_signals::<E>(witness, self.verifier.public_signals());
        let inputs = Inputs { witness: scalars(witness), sides: [&[]; 2], public, blinding };
        schedule::prove(backend, self, resident, inputs, progress)
    }

    fn verified(&self, raw: &Checked<E>, _: &[E::ScalarField]) -> Option<Groth16Proof<E>> {
        raw.verified()
    }

    /// A key has no C matrix.
    fn failing_row(&self, _: &Wires) -> Result<Option<usize>> {
        Ok(None)
    }
}
