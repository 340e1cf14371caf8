//! What the engine asks of a key: its needs, its upload and its proofs.

use std::{sync::Arc, time::Duration};

use ark_bn254::{Bn254, Fr};
use proofmill_compute::{Backend, Direction, Domain, Needs, Program, Transform};
use proofmill_formats::{
    FflonkKey, FflonkProof, Result as FileResult,
    zkey::{Shape, Zkey},
};

use super::{
    prover::{COPIES, GATES, Prover},
    verifier::Verifier,
};
use crate::{
    Result,
    protocols::plonk::{
        circuit::{Circuit, Resident, subgroup},
        rounds::Rounds,
    },
    scheme::{ProvingKey, Scheme, SchemeId, Verify},
    witness::Wires,
};

pub(crate) struct Key {
    verifier: Arc<Verifier>,
    circuit: Circuit<Bn254>,
    /// The coset of 2n points on which t0 is found.
    half: Domain<Fr>,
}

impl Key {
    pub(crate) fn new(key: FflonkKey<Bn254>) -> Result<Self> {
        let (verifier, circuit) = (Verifier::new(key.verifying_key.clone()), Circuit::new(key)?);
        let half = subgroup(circuit.rows.log_size() + 1)?.coset(circuit.wide.shift())?;
        Ok(Self { verifier: verifier.into(), circuit, half })
    }
}

impl ProvingKey for Key {
    type Resident = (Resident<Bn254>, Transform<Fr>);

    fn programs() -> Vec<Program> {
        Circuit::<Bn254>::programs(&[&GATES, &COPIES])
    }

    /// A proof has a, b, c, z and t1, then t0, the quotient of one part, and one group.
    fn needs(&self) -> Needs {
        let size = self.circuit.rows.size();
        let needs = self.circuit.needs().vectors(5, size + 3).transform(self.half).formula(&COPIES);
        [2, 3, 9].into_iter().fold(needs, |needs, multiple| needs.vectors(1, multiple * size))
    }

    fn upload(&self, backend: &impl Backend) -> Result<Self::Resident> {
        Ok((self.circuit.upload(backend)?, backend.transform(self.half, Direction::Inverse)?))
    }
}

impl Scheme for Key {
    type Curve = Bn254;
    type Verifier = Verifier;
    type Raw = FflonkProof<Bn254>;

    const ID: SchemeId = SchemeId::Fflonk;
    const BLINDING: usize = 9;

    fn shape(file: &Zkey<'_>) -> FileResult<Shape> {
        file.plonk_shape::<Bn254, 1>()
    }

    fn core_time(shape: Shape) -> Duration {
        Duration::from_micros(200).mul_f64(shape.domain_size as f64)
    }

    fn read(file: &Zkey<'_>) -> Result<Self> {
        Self::new(file.plonk_key()?)
    }

    fn wires(&self) -> usize {
        self.circuit.wiring.wires
    }

    fn verifier(&self) -> &Arc<Verifier> {
        &self.verifier
    }

    fn compute(
        &self,
        backend: &impl Backend,
        (resident, interpolate_half): &Self::Resident,
        witness: &Wires,
        blinding: &[Fr],
        progress: impl Fn(f64),
    ) -> Result<Self::Raw> {
        let rounds = Rounds { backend, circuit: &self.circuit, resident };
        Prover { rounds, key: &self.verifier.key, interpolate_half }
            .prove(witness, blinding, progress)
    }

    fn verified(&self, proof: &Self::Raw, public: &[Fr]) -> Option<Self::Raw> {
        self.verifier.accepts(proof, public).then_some(*proof)
    }

    fn failing_row(&self, witness: &Wires) -> Result<Option<usize>> {
        self.circuit.first_failure(witness)
    }
}
