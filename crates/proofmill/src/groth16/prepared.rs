//! Proving, once or with a key that stays resident.

use std::{sync::Arc, time::Duration};

use proofmill_compute::{Backend, Scalars};
use proofmill_formats::{Groth16Key, zkey::Zkey};
use zeroize::Zeroizing;

use super::{
    Proof, VerifyingKey, Witness,
    key::{Key, Resident},
    prover::{self, Blinding, Sums},
};
use crate::{
    CurveId, Device, Engine, Error, Job, Result, Source,
    curve::{Curve, with_curve},
    engine::Place,
    residency::{Attempt, Residency},
    witness::{Integer, public_signals},
};

/// About what one core spends on each wire and each row of a small proof.
const CORE_TIME_EACH: Duration = Duration::from_micros(80);

/// A verified proof, and how it was made.
pub type Proved = crate::Proved<Proof>;

/// Makes one proof. The key is read while the GPU starts; under `auto`, a circuit that the CPU
/// proves sooner than that is left to the CPU.
pub fn prove(engine: &Engine, key: Source<'_>, witness: &Witness) -> Result<Proved> {
    let file = Zkey::open(key)?;
    with_curve!(file.curve(), E => {
        let shape = file.groth16_shape::<E>()?;
        witness.values_for::<E>(file.name(), shape.wires)?;
        let core_time = CORE_TIME_EACH.mul_f64((shape.wires + shape.domain_size) as f64);
        read::<E>(engine, &file, core_time)?.prove_with(engine, witness, None)
    })
}

fn read<E: Curve>(
    engine: &Engine,
    file: &Zkey<'_>,
    core_time: Duration,
) -> Result<Residency<Key<E>>> {
    file.groth16_shape::<E>()?;
    Residency::new(engine, core_time, || Key::new(file.name(), file.groth16_key::<E>()?))
}

/// A proving key that stays on its device between proofs, as far as there is room and until other
/// keys or processes need it. Clones share it, and any number of threads may prove with it at once.
/// The host keeps a copy too.
#[derive(Clone)]
pub struct PreparedKey {
    engine: Engine,
    key: Arc<dyn AnyCurve>,
}

impl PreparedKey {
    /// Reads and checks a `.zkey`, and makes it resident.
    pub fn load(engine: &Engine, key: Source<'_>) -> Result<Self> {
        let file = Zkey::open(key)?;
        with_curve!(file.curve(), E => Self::settled(engine, read::<E>(engine, &file, Duration::MAX)?))
    }

    pub(super) fn new<E: Curve>(engine: &Engine, name: &str, key: Groth16Key<E>) -> Result<Self> {
        Self::settled(engine, Residency::new(engine, Duration::MAX, || Key::new(name, key))?)
    }

    fn settled<E: Curve>(engine: &Engine, key: Residency<Key<E>>) -> Result<Self> {
        Ok(Self { engine: engine.clone(), key: Arc::new(key.settle(engine)?) })
    }

    /// The same key, whose proofs count as this job and not as that of the engine that loaded it.
    pub fn for_job(&self, job: Job) -> Self {
        Self { engine: self.engine.for_job(job), key: self.key.clone() }
    }

    /// Makes a proof with fresh blinding, and verifies it.
    ///
    /// A proof that fails is computed again from a fresh upload. The same result then means
    /// [`Error::Unsatisfied`]; anything else is the device's fault.
    pub fn prove(&self, witness: &Witness) -> Result<Proved> {
        self.key.prove_with(&self.engine, witness, None)
    }

    /// Like [`prove`](Self::prove), but with these factors r and s, so the proof hides nothing.
    #[cfg(feature = "emulator")]
    pub fn prove_with_blinding(&self, witness: &Witness, r: u128, s: u128) -> Result<Proved> {
        self.key.prove_with(&self.engine, witness, Some([r, s]))
    }

    /// The key that verifies its proofs.
    pub fn verifying_key(&self) -> VerifyingKey {
        self.key.verifying_key()
    }

    /// The key's curve.
    pub fn curve(&self) -> CurveId {
        self.verifying_key().curve()
    }

    /// Where the key was last used.
    pub fn device(&self) -> Device {
        self.place().device()
    }

    pub(crate) fn place(&self) -> Place {
        self.key.last_place()
    }
}

trait AnyCurve: Send + Sync {
    fn prove_with(
        &self,
        engine: &Engine,
        witness: &Witness,
        fixed_blinding: Option<[u128; 2]>,
    ) -> Result<Proved>;
    fn verifying_key(&self) -> VerifyingKey;
    fn last_place(&self) -> Place;
}

impl<E: Curve> AnyCurve for Residency<Key<E>> {
    fn prove_with(
        &self,
        engine: &Engine,
        witness: &Witness,
        fixed_blinding: Option<[u128; 2]>,
    ) -> Result<Proved> {
        let blinding = match fixed_blinding
            .map(|factors| factors.map(|factor| Zeroizing::new(factor.into())))
        {
            Some([r, s]) => Blinding { r, s },
            None => Blinding::random()?,
        };
        let (key, values) = (&self.key, witness.values_for::<E>(&self.key.name, self.key.wires)?);
        self.prove(engine, &Proving { job: engine.job(), key, witness, values, blinding })
    }

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new(&self.key.name, self.key.verifier.clone())
    }

    fn last_place(&self) -> Place {
        self.place()
    }
}

struct Proving<'a, E: Curve> {
    job: &'a Job,
    key: &'a Key<E>,
    witness: &'a Witness,
    values: &'a [Integer<E>],
    blinding: Blinding<E>,
}

impl<E: Curve> Attempt<Key<E>> for Proving<'_, E> {
    type Raw = Sums<E>;
    type Proof = Proof;

    fn compute(&self, backend: &impl Backend, key: &Resident<E>) -> Result<Sums<E>> {
        prover::sums(backend, key, Scalars::Integers(self.values), |done| {
            self.job.report("proving", done)
        })
    }

    fn finish(&self, sums: &Sums<E>) -> Option<Proof> {
        let public = public_signals::<E>(self.values, self.key.verifier.public_signals());
        let points = prover::blind(self.key, sums, &self.blinding);
        self.key.verifier.accepts(&points, &public).then(|| Proof::new(points, public))
    }

    fn blame(&self) -> Error {
        Error::Unsatisfied { witness: self.witness.name().into(), key: self.key.name.clone() }
    }
}
