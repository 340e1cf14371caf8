//! What the engine asks of a key: its needs, its upload and its proofs.

use std::{sync::Arc, time::Duration};

use proofmill_compute::{Backend, Needs, Program};
use proofmill_formats::{
    PlonkKey, PlonkProof, Result as FileResult,
    zkey::{Shape, Zkey},
};

use super::{
    circuit::{Circuit, Resident},
    prover::{QUOTIENT, prove},
    rounds::Rounds,
    verifier::Verifier,
};
use crate::{
    Result,
    curve::Curve,
    scheme::{ProvingKey, Scheme, SchemeId, Verify},
    witness::Wires,
};

pub(crate) struct Key<E: Curve> {
    verifier: Arc<Verifier<E>>,
    circuit: Circuit<E>,
}

impl<E: Curve> Key<E> {
    pub(crate) fn new(key: PlonkKey<E>) -> Result<Self> {
        Ok(Self {
            verifier: Verifier::new(key.verifying_key.clone()).into(),
            circuit: Circuit::new(key)?,
        })
    }
}

impl<E: Curve> ProvingKey for Key<E> {
    type Resident = Resident<E>;

    fn programs() -> Vec<Program> {
        Circuit::<E>::programs(&[&QUOTIENT])
    }

    /// A proof has 9 blinded polynomials.
    fn needs(&self) -> Needs {
        let longest = self.circuit.powers.scalars().end;
        self.circuit.needs().in_batches_of(3).vectors(9, longest).formula(&QUOTIENT)
    }

    fn upload(&self, backend: &impl Backend) -> Result<Resident<E>> {
        self.circuit.upload(backend)
    }
}

impl<E: Curve> Scheme for Key<E> {
    type Curve = E;
    type Verifier = Verifier<E>;
    type Raw = PlonkProof<E>;

    const ID: SchemeId = SchemeId::Plonk;
    const BLINDING: usize = 11;

    fn shape(file: &Zkey<'_>) -> FileResult<Shape> {
        file.plonk_shape::<E, 8>()
    }

    fn core_time(shape: Shape) -> Duration {
        Duration::from_micros(90).mul_f64(shape.domain_size as f64)
    }

    fn read(file: &Zkey<'_>) -> Result<Self> {
        Self::new(file.plonk_key()?)
    }

    fn wires(&self) -> usize {
        self.circuit.wiring.wires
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
        prove(
            &Rounds { backend, circuit: &self.circuit, resident },
            &self.verifier.key,
            witness,
            blinding,
            progress,
        )
    }

    fn verified(&self, proof: &PlonkProof<E>, public: &[E::ScalarField]) -> Option<PlonkProof<E>> {
        self.verifier.accepts(proof, public).then_some(*proof)
    }

    fn failing_row(&self, witness: &Wires) -> Result<Option<usize>> {
        self.circuit.first_failure(witness)
    }
}
