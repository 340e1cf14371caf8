//! A synthesized circuit, and the making of its proof.

use std::sync::Arc;

use ark_bls12_381::{Bls12_381, Fr};
use proofmill_compute::Scalars;
use proofmill_formats::ErrorKind;
use proofmill_host::Secrets;
use zeroize::Zeroizing;

use super::{
    Key, Proof,
    prepared::{NamedKey, Prepared},
};
use crate::{
    Engine, Error, Proved, Result,
    engine::{Place, with_backend},
    groth16::{
        key::Resident,
        prover::Inputs,
        schedule::{self, Checked},
    },
    random::secret_scalars,
};

/// A caller's r and s. Without them a proof is rerandomized instead, which saves one of five MSMs.
pub(crate) type Blinding = Option<Zeroizing<[Fr; 2]>>;

/// A circuit that has been [synthesized](super::Parameters::synthesize), and only waits for its
/// proof. Its values are cleared when it is dropped.
pub struct Assignment {
    pub(super) engine: Engine,
    pub(super) name: String,
    pub(super) parameters: Arc<NamedKey>,
    pub(super) prepared: Arc<Prepared>,
    pub(super) witness: Secrets<Fr>,
    /// Az and Bz, unless the matrices are recorded.
    pub(super) sides: [Secrets<Fr>; 2],
}

impl Assignment {
    /// Makes a proof with blinding from the operating system, and verifies it.
    pub fn prove(&self) -> Result<Proof> {
        self.prove_with(&None).map(|proved| Proof::new(&proved))
    }

    pub(crate) fn prove_with(&self, blinding: &Blinding) -> Result<Proved> {
        let Self { engine, prepared, witness, sides: [a, b], .. } = self;
        let (witness, public) = (Scalars::Elements(witness), self.public());
        let (fresh, residency) = (secret_scalars(2)?, prepared.residency(blinding.is_some()));
        let blinding = blinding.as_ref().map_or(&fresh[..], |own| &own[..]);
        let inputs = Inputs { witness, sides: [a, b], public, blinding };
        let progress = |done| engine.job().report("proving", done);
        let compute = |place: &Place, resident: &Resident<Bls12_381>| with_backend!(place, backend => schedule::prove(backend, &residency.key, resident, inputs, progress));
        let finish = |checked: &Checked<Bls12_381>| {
            checked.verified().map(|proof| crate::Proof::new::<Key>(proof, public.to_vec()))
        };
        residency.prove(engine, compute, finish, |_| self.blame())
    }

    fn public(&self) -> &[Fr] {
        &self.witness[1..][..self.parameters.key.shape().inputs - 1]
    }

    #[cfg(feature = "instrument")]
    pub(crate) fn place(&self) -> Result<Place> {
        self.prepared.residency(false).upload(&self.engine)?;
        Ok(self.prepared.place())
    }

    /// What is wrong with the circuit or the parameters, when the device isn't at fault.
    fn blame(&self) -> Error {
        let Assignment { name, parameters, prepared, witness, .. } = self;
        let key = parameters.name.clone();
        if let row @ Some(_) = prepared.failing_row(witness) {
            return Error::Unsatisfied { witness: name.clone(), key, row };
        }
        let message = format!(
            "these parameters don't match {name}, or are damaged: it has their sizes and is satisfied, \
             but its proof doesn't verify; use the parameters that were made for it"
        );
        proofmill_formats::Error::new(ErrorKind::Mismatch, key, message).into()
    }
}
