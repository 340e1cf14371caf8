//! Keys that stay resident, and the checks that stand between a computed proof and the caller.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use ark_ff::PrimeField;
use proofmill_compute::{Backend, Scalars};
use proofmill_formats::{Groth16Key, zkey::Zkey};
use zeroize::Zeroizing;

use super::{
    Proof, VerifyingKey, Witness,
    key::{Key, Resident},
    prover::{self, Blinding, Sums},
};
use crate::{
    CurveId, Device, Engine, Error, Result, Source,
    curve::{Curve, with_curve},
    engine::{Place, with_backend},
    kernels,
    progress::progress,
};

/// About what one core spends on each wire and each row of a small proof.
const CORE_TIME_EACH: Duration = Duration::from_micros(80);

/// A verified proof, and how it was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proved {
    /// The proof and its public signals.
    pub proof: Proof,
    /// What really computed it.
    pub device: Device,
    /// Whether that device's first result was wrong, and it had to compute the proof again.
    pub retried: bool,
    /// The time that the host spent blinding and verifying.
    pub verification_time: Duration,
}

/// Makes one proof. The key is read while the GPU starts; under `auto`, a circuit that the CPU
/// proves sooner than that is left to the CPU.
pub fn prove(engine: &Engine, key: Source<'_>, witness: &Witness) -> Result<Proved> {
    let file = Zkey::open(key)?;
    with_curve!(file.curve(), E => {
        let shape = file.groth16_shape::<E>()?;
        witness.values_for::<E>(file.name(), shape.wires)?;
        let core_time = CORE_TIME_EACH.mul_f64((shape.wires + shape.domain_size) as f64);
        Prepared::<E>::load(engine, &file, core_time)?.prove(witness, None)
    })
}

/// A proving key that stays on its device between proofs, as far as there is room and until keys
/// that were used later need it. Clones share it, and any number of threads may prove with it at
/// once. The host keeps a copy too.
#[derive(Clone)]
pub struct PreparedKey(Arc<dyn AnyCurve>);

impl PreparedKey {
    /// Reads and checks a `.zkey`, and makes it resident.
    pub fn load(engine: &Engine, key: Source<'_>) -> Result<Self> {
        let file = Zkey::open(key)?;
        with_curve!(file.curve(), E => Ok(Self(Arc::new(Prepared::<E>::load(engine, &file, Duration::MAX)?))))
    }

    pub(super) fn new<E: Curve>(engine: &Engine, name: &str, key: Groth16Key<E>) -> Result<Self> {
        let place = start::<E>(engine, Duration::MAX)?;
        Ok(Self(Arc::new(Prepared::new(engine, &place, Key::new(name, key)?)?)))
    }

    /// Makes a proof with fresh blinding, and verifies it.
    ///
    /// A proof that fails is computed again from a fresh upload. The same result then means
    /// [`Error::Unsatisfied`]; anything else is the device's fault.
    pub fn prove(&self, witness: &Witness) -> Result<Proved> {
        self.0.prove(witness, None)
    }

    /// Like [`prove`](Self::prove), but with these factors r and s, so the proof hides nothing.
    #[cfg(feature = "emulator")]
    pub fn prove_with_blinding(&self, witness: &Witness, r: u128, s: u128) -> Result<Proved> {
        self.0.prove(witness, Some([r, s]))
    }

    /// The key that verifies its proofs.
    pub fn verifying_key(&self) -> VerifyingKey {
        self.0.verifying_key()
    }

    /// The key's curve.
    pub fn curve(&self) -> CurveId {
        self.verifying_key().curve()
    }

    /// Where the key is resident.
    pub fn device(&self) -> Device {
        self.place().device()
    }

    pub(crate) fn place(&self) -> &Place {
        self.0.place()
    }
}

trait AnyCurve: Send + Sync {
    fn prove(&self, witness: &Witness, fixed_blinding: Option<[u128; 2]>) -> Result<Proved>;
    fn verifying_key(&self) -> VerifyingKey;
    fn place(&self) -> &Place;
}

type Shared<E> = Option<Arc<Uploaded<E>>>;

/// A copy of the key, and the place whose plan it was made with.
struct Uploaded<E: Curve> {
    place: Place,
    resident: Resident<E>,
}

struct Prepared<E: Curve> {
    engine: Engine,
    key: Key<E>,
    place: Place,
    on_gpu: Mutex<Shared<E>>,
    on_cpu: Mutex<Shared<E>>,
}

/// Chooses a place, and readies its kernels. If there is no room even for their tests, that is left
/// for the plan to report, since it knows how much is needed.
fn start<E: Curve>(engine: &Engine, core_time: Duration) -> Result<Place> {
    engine.run(&engine.place(core_time)?, |place| {
        match with_backend!(place, backend => backend.load(&kernels::for_proving::<E>()))
            .map_err(Error::from)
        {
            Err(error) if !error.is_out_of_memory() => Err(error),
            _ => Ok(place.clone()),
        }
    })
}

impl<E: Curve> Prepared<E> {
    fn load(engine: &Engine, file: &Zkey<'_>, core_time: Duration) -> Result<Self> {
        file.groth16_shape::<E>()?;
        progress(0, "reading the key");
        let read = || {
            let key = Key::new(file.name(), file.groth16_key::<E>()?);
            progress(50, "starting the device");
            key
        };
        let (place, key) = rayon::join(|| start::<E>(engine, core_time), read);
        let key = key?;
        Self::new(engine, &place?, key)
    }

    fn new(engine: &Engine, place: &Place, key: Key<E>) -> Result<Self> {
        progress(60, "preparing the key");
        let mut prepared = Self {
            engine: engine.clone(),
            key,
            place: Place::Cpu,
            on_gpu: Mutex::default(),
            on_cpu: Mutex::default(),
        };
        prepared.place =
            engine.run(place, |place| prepared.with_shared_copy(place, |_| Ok(place.clone())))?;
        Ok(prepared)
    }

    fn shared(&self, place: &Place) -> MutexGuard<'_, Shared<E>> {
        let shared = if matches!(place, Place::Cpu) { &self.on_cpu } else { &self.on_gpu };
        shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a job on a copy of the key, and returns that copy too. It is the one given, unless there
    /// is none or the job has to be planned again.
    fn with_copy<T: Send>(
        &self,
        place: &Place,
        mut copy: Shared<E>,
        job: impl Fn(&Uploaded<E>) -> Result<T> + Sync,
    ) -> Result<(T, Arc<Uploaded<E>>)> {
        let _turn = place.turn()?;
        let planned = match &copy {
            Some(copy) if !copy.place.is_outdated()? => copy.place.clone(),
            _ => {
                copy = None;
                place.planned(&self.key.needs())?
            }
        };
        planned.within_memory(|place| {
            let upload = || -> Result<_> {
                let resident = with_backend!(place, backend => self.key.upload(backend))?;
                Ok(Arc::new(Uploaded { place: place.clone(), resident }))
            };
            let copy = copy
                .take()
                .filter(|copy| copy.place.shares_plan_with(place))
                .map_or_else(upload, Ok)?;
            Ok((job(&copy)?, copy))
        })
    }

    /// Runs a job on the copy that threads share. The lock isn't held meanwhile: a thread that waits
    /// in rayon may pick up another proof, which would wait for it for ever.
    fn with_shared_copy<T: Send>(
        &self,
        place: &Place,
        job: impl Fn(&Uploaded<E>) -> Result<T> + Sync,
    ) -> Result<T> {
        let before = self.shared(place).clone();
        let (result, used) = self.with_copy(place, before.clone(), job).inspect_err(|error| {
            // A command that failed while the key was uploaded would fail every proof after this one.
            if error.is_failed_command() {
                self.share(place, None);
            }
        })?;
        if before.is_none_or(|before| !Arc::ptr_eq(&before, &used)) {
            self.share(place, Some(used));
        }
        Ok(result)
    }

    /// Replaces the shared copy. Proofs in progress keep the old one until they end.
    fn share(&self, place: &Place, copy: Shared<E>) {
        let replaced = std::mem::replace(&mut *self.shared(place), copy);
        drop(replaced);
    }

    fn prove_in(&self, place: &Place, witness: &Witness, blinding: &Blinding<E>) -> Result<Proved> {
        let values = witness.values_for::<E>(&self.key.name, self.key.wires)?;
        let signals = values[1..=self.key.verifier.public_signals()].iter();
        let public: Vec<_> = signals
            .map(|&value| E::ScalarField::from_bigint(value).expect("a witness is reduced"))
            .collect();
        let verified = |sums: &Sums<E>, retried| {
            let started = Instant::now();
            let points = prover::blind(&self.key, sums, blinding);
            self.key.verifier.accepts(&points, &public).then(|| Proved {
                proof: Proof::new(points, public.clone()),
                device: place.device(),
                retried,
                verification_time: started.elapsed(),
            })
        };

        let sums = |Uploaded { place, resident }: &Uploaded<E>| with_backend!(place, backend => prover::sums(backend, resident, Scalars::Integers(values)));

        progress(70, "proving");
        let first = self.with_shared_copy(place, sums)?;
        if let Some(proved) = verified(&first, false) {
            return Ok(proved);
        }

        progress(85, "finding why the proof doesn't verify");
        // The usual cause is the witness, so other threads keep the shared copy meanwhile.
        let (second, fresh) = self.with_copy(place, None, |fresh| {
            let second = sums(fresh)?;
            with_backend!(&fresh.place, backend => backend.self_test(&kernels::for_proving::<E>()))?;
            Ok(second)
        })?;
        if first == second {
            return Err(Error::Unsatisfied {
                witness: witness.name().into(),
                key: self.key.name.clone(),
            });
        }
        let proved = verified(&second, true);
        self.share(place, proved.is_some().then_some(fresh));
        let proved = proved.ok_or_else(|| Error::WrongResult(place.device().to_string()))?;
        tracing::warn!(
            "{} computed a wrong result, and the right one on a second try",
            proved.device
        );
        Ok(proved)
    }
}

impl<E: Curve> AnyCurve for Prepared<E> {
    fn prove(&self, witness: &Witness, fixed_blinding: Option<[u128; 2]>) -> Result<Proved> {
        let blinding = match fixed_blinding
            .map(|factors| factors.map(|factor| Zeroizing::new(factor.into())))
        {
            Some([r, s]) => Blinding { r, s },
            None => Blinding::random()?,
        };
        self.engine.run(&self.place, |place| self.prove_in(place, witness, &blinding))
    }

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new(&self.key.name, self.key.verifier.clone())
    }

    fn place(&self) -> &Place {
        &self.place
    }
}

impl<E: Curve> Drop for Prepared<E> {
    fn drop(&mut self) {
        self.share(&self.place, None);
        self.place.trim();
    }
}
