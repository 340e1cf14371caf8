//! A synthesized circuit, and the making of its proof.

use std::sync::Arc;

use ark_bls12_381::{Bls12_381, Fr};
use proofmill_compute::{Backend, Scalars};
use proofmill_formats::ErrorKind;
use zeroize::Zeroizing;

use super::{
    Key, Proof,
    prepared::{Named, Prepared},
};
use crate::{
    Engine, Error, Proved, Result,
    groth16::{
        key::Resident,
        prover::Inputs,
        schedule::{self, Checked},
    },
    random::secret_scalar,
    residency::Attempt,
    scheme::Verify,
    secrets::Secrets,
};

/// r and s.
pub(crate) type Blinding = Zeroizing<[Fr; 2]>;

pub(crate) fn fresh_blinding() -> Result<Blinding> {
    Ok(Zeroizing::new([*secret_scalar()?, *secret_scalar()?]))
}

/// A circuit that has been [synthesized](super::Parameters::synthesize), and only waits for its
/// proof. Its values are cleared when it is dropped.
pub struct Assignment {
    pub(super) engine: Engine,
    pub(super) name: String,
    pub(super) parameters: Arc<Named>,
    pub(super) prepared: Arc<Prepared>,
    pub(super) witness: Secrets<Fr>,
    /// Az and Bz, unless the matrices are recorded.
    pub(super) sides: [Secrets<Fr>; 2],
}

impl Assignment {
    /// Makes a proof with blinding from the operating system, and verifies it.
    pub fn prove(&self) -> Result<Proof> {
        self.prove_with(&fresh_blinding()?).map(|proved| Proof::new(&proved))
    }

    pub(crate) fn prove_with(&self, blinding: &Blinding) -> Result<Proved> {
        self.prepared.residency.prove(&self.engine, &Proving(self, blinding))
    }

    fn public(&self) -> &[Fr] {
        &self.witness[1..][..self.prepared.residency.key.verifier.public_signals()]
    }

    #[cfg(feature = "bench")]
    pub(crate) fn place(&self) -> Result<crate::engine::Place> {
        self.prepared.residency.settle(&self.engine)?;
        Ok(self.prepared.residency.place())
    }
}

struct Proving<'a>(&'a Assignment, &'a Blinding);

impl Attempt<Key> for Proving<'_> {
    type Raw = Checked<Bls12_381>;

    fn compute(&self, backend: &impl Backend, key: &Resident<Bls12_381>) -> Result<Self::Raw> {
        let Assignment { engine, prepared, witness, sides: [a, b], .. } = self.0;
        let (witness, public) = (Scalars::Elements(witness), self.0.public());
        let inputs = Inputs { witness, sides: [a, b], public, blinding: &**self.1 };
        let progress = |done| engine.job().report("proving", done);
        schedule::prove(backend, &prepared.residency.key, key, inputs, progress)
    }

    fn finish(&self, raw: &Self::Raw) -> Option<crate::Proof> {
        raw.verified().map(|proof| crate::Proof::new::<Key>(proof, self.0.public().to_vec()))
    }

    fn blame(&self) -> Error {
        let Assignment { name, parameters, prepared, witness, .. } = self.0;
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
