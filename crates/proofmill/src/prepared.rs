//! Proving, once or with a key that stays resident.

use std::{borrow::Borrow, panic, sync::Arc, thread, time::Duration};

use proofmill_formats::zkey::Zkey;

use crate::{
    Cancellation, CurveId, Device, Engine, Error, FileError, FileErrorKind, Job, Proof, Protocol,
    Proved, Result, Source, VerifyingKey, Witness, batch,
    engine::{Effort, Place, with_backend},
    protocols::with_scheme,
    random::secret_scalars,
    residency::Residency,
    scheme::{Scheme, SchemeId, Verify},
    witness::{Wires, public_signals},
};

/// The key is read, the GPU starts and the witness is computed, all at once. Under `auto`, a circuit that
/// the CPU proves before a GPU would have started is left to the CPU.
pub(crate) fn prove_once<W: Borrow<Witness> + Send>(
    engine: &Engine,
    scheme: SchemeId,
    key: Source<'_>,
    known: Option<&Witness>,
    witness: impl FnOnce(&Job) -> Result<W> + Send,
) -> Result<Proved> {
    let file = Zkey::open(key)?;
    let effort = fits(scheme, &file, known)?;
    // The witness has a cancellation of its own, so that a bad key needn't wait for it.
    let mut job = engine.job().clone();
    job.cancellation = Cancellation::default();
    let (key, witness) = thread::scope(|scope| {
        let witness = thread::Builder::new().spawn_scoped(scope, || witness(&job));
        let witness =
            witness.map_err(|error| proofmill_runtime::Error::Thread(error.to_string()))?;
        let key = read(engine, scheme, &file, effort).and_then(|key| {
            while !witness.is_finished() {
                engine.job().cancellation.check()?;
                engine.job().report("waiting for the witness", 0.0);
                thread::sleep(Duration::from_millis(1));
            }
            Ok(key)
        });
        let key = key.inspect_err(|_| job.cancellation.cancel())?;
        Result::Ok((key, witness.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?))
    })?;
    key.prove(engine, witness.borrow(), None)
}

/// Checks a key's header, and any witness against that, and says how long one core would take to prove.
fn fits(scheme: SchemeId, file: &Zkey<'_>, witness: Option<&Witness>) -> Result<Effort> {
    with_scheme!(scheme, file.curve(), S => {
        let shape = S::shape(file)?;
        witness.map(|witness| witness.values_for::<<S as Scheme>::Curve>(file.name(), shape.wires)).transpose()?;
        Ok(Effort::Once(S::core_time(shape)))
    })
}

fn read(
    engine: &Engine,
    scheme: SchemeId,
    file: &Zkey<'_>,
    effort: Effort,
) -> Result<Box<dyn AnyKey>> {
    with_scheme!(scheme, file.curve(), S => Ok(Box::new(LoadedKey::<S>::read(engine, file, effort)?)))
}

/// A proving key that stays on its device between proofs, as far as there is room and until other
/// keys or processes need it. Clones share it, and any number of threads may prove with it at once.
/// The host keeps a copy too.
#[derive(Clone)]
pub struct PreparedKey {
    engine: Engine,
    key: Arc<dyn AnyKey>,
}

impl PreparedKey {
    /// Reads and checks a `.zkey` of any protocol, and makes it resident.
    pub fn load(engine: &Engine, key: Source<'_>) -> Result<Self> {
        let file = Zkey::open(key)?;
        with_scheme!(SchemeId::of(file.protocol()), file.curve(), S => {
            S::shape(&file)?;
            Self::resident(engine, LoadedKey::<S>::read(engine, &file, Effort::Repeated)?)
        })
    }

    pub(crate) fn new<S: Scheme>(
        engine: &Engine,
        name: &str,
        read: impl FnOnce() -> Result<S> + Send,
    ) -> Result<Self> {
        Self::resident(engine, LoadedKey::new(engine, name, Effort::Repeated, read)?)
    }

    fn resident<S: Scheme>(engine: &Engine, key: LoadedKey<S>) -> Result<Self> {
        key.residency.upload(engine)?;
        Ok(Self { engine: engine.clone(), key: Arc::new(key) })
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
        self.key.prove(&self.engine, witness, None)
    }

    /// Proves each witness, with the same results as [`prove`](Self::prove), in the same order.
    ///
    /// Groth16 proofs of up to 2^18 rows share a GPU's launches and are verified together, which is several
    /// times as fast. Each has its own blinding, and a bad witness fails alone.
    pub fn prove_batch<W: Borrow<Witness>>(&self, witnesses: &[W]) -> Vec<Result<Proved>> {
        let each = self.try_batch(witnesses).into_iter().zip(witnesses);
        Vec::from_iter(
            each.map(|(proved, witness)| proved.map_or_else(|| self.prove(witness.borrow()), Ok)),
        )
    }

    /// The first half of [`prove_batch`](Self::prove_batch), for a caller that answers each witness as soon
    /// as it can. A witness that gets `None` is left for [`prove`](Self::prove), which takes longer to say
    /// what is wrong with a bad one.
    pub fn try_batch<W: Borrow<Witness>>(&self, witnesses: &[W]) -> Vec<Option<Proved>> {
        let witnesses = Vec::from_iter(witnesses.iter().map(W::borrow));
        let groups = witnesses.chunks(self.max_batch());
        Vec::from_iter(groups.flat_map(|group| {
            // Each proof alone will meet a lasting failure too, and report it.
            self.key.try_batch(&self.engine, group).unwrap_or_else(|error| {
                tracing::debug!("a batch failed: {error}");
                vec![None; group.len()]
            })
        }))
    }

    /// The most witnesses that a batch takes at once. It is 1 if the key gains nothing by batches.
    pub fn max_batch(&self) -> usize {
        self.key.max_batch()
    }

    /// Like [`prove`](Self::prove), but the blinding is these two and then their sums, so the proof hides
    /// nothing.
    #[cfg(feature = "emulator")]
    pub fn prove_with_blinding(
        &self,
        witness: &Witness,
        first: u128,
        second: u128,
    ) -> Result<Proved> {
        self.key.prove(&self.engine, witness, Some([first, second]))
    }

    /// The key that verifies its proofs.
    pub fn verifying_key(&self) -> VerifyingKey {
        self.key.verifying_key()
    }

    /// The length of its witnesses.
    pub fn wires(&self) -> usize {
        self.key.wires()
    }

    /// The key's protocol.
    pub fn protocol(&self) -> Protocol {
        self.verifying_key().protocol()
    }

    /// The key's curve.
    pub fn curve(&self) -> CurveId {
        self.verifying_key().curve()
    }

    /// Where the key was last used.
    pub fn device(&self) -> Device {
        self.place().device()
    }

    #[cfg(feature = "instrument")]
    pub(crate) fn reloaded(&self, engine: &Engine) -> Result<Self> {
        self.key.reload(engine).map(|()| Self { engine: engine.clone(), key: self.key.clone() })
    }

    pub(crate) fn place(&self) -> Place {
        self.key.last_place()
    }
}

/// A [`LoadedKey`] of whichever protocol and curve.
trait AnyKey: Send + Sync {
    fn prove(
        &self,
        engine: &Engine,
        witness: &Witness,
        fixed_blinding: Option<[u128; 2]>,
    ) -> Result<Proved>;
    fn try_batch(&self, engine: &Engine, witnesses: &[&Witness]) -> Result<Vec<Option<Proved>>>;
    fn max_batch(&self) -> usize;
    fn verifying_key(&self) -> VerifyingKey;
    fn wires(&self) -> usize;
    fn last_place(&self) -> Place;
    #[cfg(feature = "instrument")]
    fn reload(&self, engine: &Engine) -> Result<()>;
}

/// A key, and what errors call it.
struct LoadedKey<S: Scheme> {
    name: String,
    /// Whether its file was a mix of two keys, which no witness is to be blamed for.
    is_mixed: bool,
    residency: Residency<S>,
}

impl<S: Scheme> LoadedKey<S> {
    fn new(
        engine: &Engine,
        name: &str,
        effort: Effort,
        read: impl FnOnce() -> Result<S> + Send,
    ) -> Result<Self> {
        let residency = Residency::new(engine, effort, read)?;
        Ok(Self { name: name.into(), is_mixed: false, residency })
    }

    fn read(engine: &Engine, file: &Zkey<'_>, effort: Effort) -> Result<Self> {
        let is_mixed = file.is_mixed::<S::Curve>()?;
        Ok(Self { is_mixed, ..Self::new(engine, file.name(), effort, || S::read(file))? })
    }

    /// What is wrong with a witness or the key, when the device isn't at fault.
    fn blame(&self, witness: &Witness, values: &Wires, raw: &S::Raw) -> Error {
        let damaged = |cause| {
            let message = format_args!(
                "the key is damaged: {cause}; let whatever writes it finish, or fetch it again"
            );
            FileError::new(FileErrorKind::Malformed, &self.name, message).into()
        };
        if self.is_mixed {
            return damaged("it begins with one key and ends with another");
        }
        if let Some(flaw) = S::flaw(raw) {
            return damaged(flaw);
        }
        let row = match self.residency.key.failing_row(values) {
            Ok(None) if S::ID != SchemeId::Groth16 => {
                return damaged(
                    "the witness satisfies all of its gates, and yet the proof is invalid",
                );
            }
            Ok(row) => row,
            Err(error) => return error,
        };
        Error::Unsatisfied { witness: witness.name().into(), key: self.name.clone(), row }
    }
}

impl<S: Scheme> AnyKey for LoadedKey<S> {
    fn prove(
        &self,
        engine: &Engine,
        witness: &Witness,
        fixed_blinding: Option<[u128; 2]>,
    ) -> Result<Proved> {
        let mut blinding = secret_scalars(S::BLINDING)?;
        if let Some(fixed) = fixed_blinding {
            for index in 0..S::BLINDING {
                blinding[index] = fixed
                    .get(index)
                    .map_or_else(|| blinding[..index].iter().sum(), |&own| own.into());
            }
        }
        let values = witness.values_for::<S::Curve>(&self.name, self.residency.key.wires())?;
        let (key, progress) = (&self.residency.key, |done| engine.job().report("proving", done));
        let compute = |place: &Place, resident: &S::Resident| with_backend!(place, backend => key.compute(backend, resident, values, &blinding, progress));
        let finish = |raw: &S::Raw| {
            let public = public_signals::<S::Curve>(values, key.verifier().public_signals());
            key.verified(raw, &public).map(|proof| Proof::new::<S>(proof, public))
        };
        self.residency.prove(engine, compute, finish, |raw| self.blame(witness, values, raw))
    }

    fn try_batch(&self, engine: &Engine, witnesses: &[&Witness]) -> Result<Vec<Option<Proved>>> {
        let wires = self.residency.key.wires();
        let values =
            witnesses.iter().map(|witness| witness.values_for::<S::Curve>(&self.name, wires).ok());
        batch::prove(engine, &self.residency, &Vec::from_iter(values))
    }

    fn max_batch(&self) -> usize {
        self.residency.key.max_batch()
    }

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new::<S>(&self.name, self.residency.key.verifier().clone())
    }

    fn wires(&self) -> usize {
        self.residency.key.wires()
    }

    fn last_place(&self) -> Place {
        self.residency.place()
    }

    #[cfg(feature = "instrument")]
    fn reload(&self, engine: &Engine) -> Result<()> {
        self.residency.unload();
        self.residency.upload(engine)
    }
}
