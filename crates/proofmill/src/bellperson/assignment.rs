//! A synthesized circuit, and the making of its proof.

use std::sync::Arc;

use ark_bls12_381::{Bls12_381, Fr};
use ark_ff::{BigInt, Field, Zero};
use proofmill_compute::Scalars;
use proofmill_cpu::{GROUP_LEN, PackedIntegers};
use proofmill_formats::ErrorKind;
use proofmill_host::Secrets;
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::{
    Key, Proof,
    prepared::{NamedKey, Prepared},
};
use crate::{
    Engine, Error, Proved, Result,
    engine::{Place, with_backend},
    protocols::groth16::{
        key::Resident,
        prover::Inputs,
        schedule::{self, Checked},
    },
    random::secret_scalars,
};

/// A caller's r and s. Without them a proof is rerandomized instead, which saves one of five MSMs.
pub(crate) type Blinding = Option<Zeroizing<[Fr; 2]>>;

/// A witness: the inputs, and then the private wires.
pub(super) enum Wires {
    Whole(Secrets<Fr>),
    Packed { all: PackedIntegers, inputs: Vec<Fr> },
}

impl Wires {
    fn scalars(&self) -> Scalars<'_, Fr> {
        match self {
            Self::Whole(all) => Scalars::Elements(all),
            Self::Packed { all, .. } => Scalars::Packed(all.as_slice()),
        }
    }

    /// About what it takes, or would take, when packed.
    pub(super) fn packed_bytes(&self) -> usize {
        let is_wide = |wire: &&Fr| !wire.is_zero() && **wire != Fr::ONE;
        let wide_bytes = match self {
            Self::Whole(all) => size_of::<Fr>() * all.par_iter().filter(is_wide).count(),
            Self::Packed { all, .. } => size_of_val(all.as_slice().parts().1),
        };
        wide_bytes + size_of::<[u64; 3]>() * self.scalars().len().div_ceil(GROUP_LEN)
    }

    fn failing_row(&self, prepared: &Prepared) -> Option<usize> {
        match self {
            Self::Whole(all) => prepared.failing_row(all),
            Self::Packed { all, .. } => {
                let (all, element) = (all.as_slice(), |limbs| Fr::new(BigInt(limbs)));
                let whole = (0..all.len()).into_par_iter().map(|wire| element(all.get(wire)));
                prepared.failing_row(&Secrets::from(proofmill_host::collect(whole).ok()?))
            }
        }
    }
}

/// A circuit that has been [synthesized](super::Parameters::synthesize), and only waits for its
/// proof. Its values are cleared when it is dropped.
pub struct Assignment {
    pub(super) engine: Engine,
    pub(super) name: String,
    pub(super) parameters: Arc<NamedKey>,
    pub(super) prepared: Arc<Prepared>,
    pub(super) wires: Wires,
    /// Az and Bz, unless the matrices are recorded.
    pub(super) sides: [Secrets<Fr>; 2],
}

impl Assignment {
    /// Makes a proof with blinding from the operating system, and verifies it.
    pub fn prove(&self) -> Result<Proof> {
        self.prove_with(&None).map(|proved| Proof::new(&proved))
    }

    pub(crate) fn prove_with(&self, blinding: &Blinding) -> Result<Proved> {
        let Self { engine, prepared, wires, sides: [a, b], .. } = self;
        let (witness, public) = (wires.scalars(), self.public());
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
        match &self.wires {
            Wires::Whole(all) => &all[1..self.parameters.key.shape().inputs],
            Wires::Packed { inputs, .. } => &inputs[1..],
        }
    }

    #[cfg(feature = "instrument")]
    pub(crate) fn place(&self) -> Result<Place> {
        self.prepared.residency(false).upload(&self.engine)?;
        Ok(self.prepared.place())
    }

    /// What is wrong with the circuit or the parameters, when the device isn't at fault.
    fn blame(&self) -> Error {
        let Assignment { name, parameters, prepared, wires, .. } = self;
        let key = parameters.name.clone();
        if let row @ Some(_) = wires.failing_row(prepared) {
            return Error::Unsatisfied { witness: name.clone(), key, row };
        }
        let message = format!(
            "these parameters don't match {name}, or are damaged: it has their sizes and is satisfied, \
             but its proof doesn't verify; use the parameters that were made for it"
        );
        proofmill_formats::Error::new(ErrorKind::Mismatch, key, message).into()
    }
}
