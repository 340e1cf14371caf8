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
    scheme::{ProvingKey, Scheme, SchemeId, Verify},
    witness::{Wires, public_signals, scalars},
};

/// A batch has at most this many proofs, and this many rows in all. By then its launches fill a GPU.
const MAX_BATCH: usize = 64;
const MAX_BATCH_LEN: usize = 1 << 19;

impl<E: Curve> ProvingKey for Key<E> {
    type Resident = Resident<E>;

    fn programs() -> Vec<Program> {
        vec![
            Program::scalars::<E::ScalarField>(),
            Program::msm::<E::G1Config>(),
            Program::msm::<E::G2Config>(),
        ]
    }

    /// A proof adds the witness, the rows' three sides and each MSM's buckets.
    fn needs(&self) -> Needs {
        let (Domains { rows, coset, .. }, wires) = (self.domains, self.wires);
        let (size, needs) = (rows.size(), Needs::new::<E::ScalarField>());
        let needs = match &self.matrices {
            Some([a, b]) => needs
                .vectors(usize::from(!self.keeps_witness_in_cz()), wires)
                .vectors(3, size)
                .matrix_of(a)
                .matrix_of(b),
            // The witness is gone before the sides come.
            None => needs.vectors(1, wires.max(size)).vectors(2, size),
        };
        let needs = self.for_r.iter().fold(needs, |needs, points| needs.msm(&points.b_g1, wires));
        needs
            .transform(rows)
            .transform(coset)
            .msm(&self.a, wires)
            .msm(&self.b_g2, wires)
            .msm(&self.c, wires)
            .msm(&self.h, size)
    }

    fn upload(&self, backend: &impl Backend) -> Result<Resident<E>> {
        Ok(Resident {
            domains: self.domains,
            keeps_witness_in_cz: self.keeps_witness_in_cz(),
            interpolate: backend.transform(self.domains.rows, Direction::Inverse)?,
            evaluate_on_coset: backend.transform(self.domains.coset, Direction::Forward)?,
            matrices: match &self.matrices {
                Some([a, b]) => {
                    Some([backend.matrix("matrix A", a)?, backend.matrix("matrix B", b)?])
                }
                None => None,
            },
            a: backend.bases("A", &self.a)?,
            b_g1: self
                .for_r
                .as_ref()
                .map(|points| backend.bases("B1", &points.b_g1))
                .transpose()?,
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
        Duration::from_micros(35).mul_f64((shape.wires + shape.domain_size) as f64)
    }

    fn read(file: &Zkey<'_>) -> Result<Self> {
        Self::new(file.groth16_key_without_b_g1()?)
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

    fn max_batch(&self) -> usize {
        (MAX_BATCH_LEN / self.wires.max(self.domains.rows.size())).clamp(1, MAX_BATCH)
    }

    fn compute_batch(
        &self,
        backend: &impl Backend,
        resident: &Resident<E>,
        witnesses: &[&Wires],
        blinding: &[E::ScalarField],
    ) -> Result<Vec<Option<Groth16Proof<E>>>> {
        let each = witnesses.iter().zip(blinding.chunks_exact(Self::BLINDING));
        let inputs = each.map(|(witness, blinding)| Inputs {
            witness: scalars(witness),
            sides: [&[]; 2],
            public: &[],
            blinding,
        });
        schedule::prove_batch(backend, self, resident, &Vec::from_iter(inputs))
    }

    fn flaw(raw: &Checked<E>) -> Option<&'static str> {
        (*raw == Checked::Exposed)
            .then_some("its points for A sum to infinity, so the proof wouldn't hide the witness")
    }

    fn verified(&self, raw: &Checked<E>, _: &[E::ScalarField]) -> Option<Groth16Proof<E>> {
        raw.verified()
    }

    /// A key has no C matrix.
    fn failing_row(&self, _: &Wires) -> Result<Option<usize>> {
        Ok(None)
    }
}
