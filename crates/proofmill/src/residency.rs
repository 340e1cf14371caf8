//! Keys that stay resident, and the checks that stand between a computed proof and the caller.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
use proofmill_compute::{Cpu, Program};

use crate::{
    Device, Engine, Error, Proof, Result,
    engine::{Effort, Place, Work, with_backend},
    scheme::ProvingKey,
};

/// A verified proof, and how it was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proved {
    /// The proof and its public signals.
    pub proof: Proof,
    /// What really computed it.
    pub device: Device,
    /// Whether a device failed or gave a wrong result, so that the proof was computed again.
    pub retried: bool,
    /// The time that the host spent verifying it once the device was let go. Groth16 verifies
    /// beside the device, so for that it is next to none.
    pub verification_time: Duration,
}

/// A copy of a key, and the place whose plan it was made with.
struct Uploaded<K: ProvingKey> {
    place: Place,
    resident: K::Resident,
}

type SharedUpload<K> = Arc<Uploaded<K>>;

/// A key, and a copy for each place where it has been used.
pub(crate) struct Residency<K: ProvingKey> {
    pub(crate) key: K,
    effort: Effort,
    programs: Vec<Program>,
    /// The last one used comes first.
    copies: Mutex<Vec<SharedUpload<K>>>,
}

impl<K: ProvingKey> Residency<K> {
    /// Gets a key while a GPU starts. The effort is that of all that the key will be used for.
    pub(crate) fn new(
        engine: &Engine,
        effort: Effort,
        read: impl FnOnce() -> Result<K> + Send,
    ) -> Result<Self> {
        engine.job().cancellation.check()?;
        engine.job().report("reading the key", 0.0);
        let programs = K::programs();
        let read = || read().inspect(|_| engine.job().report("starting the device", 0.0));
        let (key, ()) = rayon::join(read, || engine.warm(&Work::new(effort, &programs)));
        Ok(Self { key: key?, effort, programs, copies: Mutex::default() })
    }

    /// Uploads the key now, rather than with its first proof.
    pub(crate) fn upload(&self, engine: &Engine) -> Result<()> {
        self.run(engine, |place| self.with_shared_copy(engine, &place, |_, _| Ok(())))
    }

    /// Gives back the memory of every copy.
    pub(crate) fn unload(&self) {
        let places = Vec::from_iter(self.copies().drain(..).map(|copy| copy.place.clone()));
        places.iter().for_each(Place::trim);
    }

    /// Where it was last used. With no copy it is on the host.
    pub(crate) fn place(&self) -> Place {
        self.copies().first().map_or_else(|| Place::Cpu(Cpu::new()), |copy| copy.place.clone())
    }

    fn copies(&self) -> MutexGuard<'_, Vec<SharedUpload<K>>> {
        self.copies.lock()
    }

    fn run<T>(&self, engine: &Engine, job: impl FnMut(Place) -> Result<T>) -> Result<T> {
        let near = self.place().gpus();
        engine.run(&Work { near: &near, ..Work::new(self.effort, &self.programs) }, job)
    }

    /// Runs a job on a copy of the key, and returns that copy too. It is the one given, unless there
    /// is none or the job has to be planned again.
    fn with_copy<T: Send>(
        &self,
        engine: &Engine,
        place: &Place,
        mut copy: Option<SharedUpload<K>>,
        job: impl Fn(&Place, &K::Resident) -> Result<T> + Sync,
    ) -> Result<(T, SharedUpload<K>)> {
        let priority = engine.job().priority;
        let planned = match &copy {
            Some(copy) if !copy.place.is_outdated(priority)? => place.with_plan_of(&copy.place),
            _ => {
                let (needs, is_reused) = (self.key.needs(), self.effort == Effort::Repeated);
                let needs = if is_reused { needs.reused() } else { needs };
                match copy.take().map(|copy| copy.place.clone()) {
                    Some(outdated) => place.planned_after(&outdated, &needs, priority)?,
                    None => place.planned(&needs)?,
                }
            }
        };
        planned.within_memory(|place| {
            let upload = || -> Result<_> {
                engine.job().report("preparing the key", 0.0);
                let resident = with_backend!(place, backend => self.key.upload(backend))?;
                Ok(Arc::new(Uploaded { place: place.idle(), resident }))
            };
            let copy = copy
                .take()
                .filter(|copy| copy.place.shares_plan_with(place))
                .map_or_else(upload, Ok)?;
            Ok((job(place, &copy.resident)?, copy))
        })
    }

    /// Runs a job on the copy that threads share. The lock isn't held meanwhile: a thread that waits
    /// in rayon may pick up another proof, which would wait for it for ever.
    fn with_shared_copy<T: Send>(
        &self,
        engine: &Engine,
        place: &Place,
        job: impl Fn(&Place, &K::Resident) -> Result<T> + Sync,
    ) -> Result<T> {
        let shared =
            self.copies().iter().find(|copy| copy.place.shares_memory_with(place)).cloned();
        let before = shared.as_ref().map(Arc::downgrade).unwrap_or_default();
        let (result, used) = self.with_copy(engine, place, shared, job).inspect_err(|error| {
            // A command that failed while the key was uploaded would fail every proof after this one.
            if error.is_fault() || place.is_broken() {
                self.share(place, None);
            }
        })?;
        if before.as_ptr() != Arc::as_ptr(&used) {
            self.share(place, Some(used));
        }
        self.copies().sort_by_key(|copy| !copy.place.shares_memory_with(place));
        Ok(result)
    }

    /// Replaces a place's shared copy. Proofs in progress keep the old one until they end.
    fn share(&self, place: &Place, copy: Option<SharedUpload<K>>) {
        let mut copies = self.copies();
        let is_old = |old: &mut SharedUpload<K>| {
            old.place.shares_memory_with(place) || old.place.is_broken()
        };
        let replaced: Vec<_> = copies.extract_if(.., is_old).collect();
        copies.splice(..0, copy);
        drop(copies);
        drop(replaced);
    }

    /// Runs a job on the resident key. Returns its result, which is unchecked, with its device and whether
    /// it had to be run again.
    pub(crate) fn compute<R: Send>(
        &self,
        engine: &Engine,
        job: impl Fn(&Place, &K::Resident) -> Result<R> + Sync,
    ) -> Result<(R, Device, bool)> {
        let mut runs = 0;
        self.run(engine, |place| {
            runs += 1;
            Ok((self.with_shared_copy(engine, &place, &job)?, place.device(), runs > 1))
        })
    }

    /// Makes a proof. `compute` gives the same result whenever nothing disturbs it, `finish` turns that into
    /// a proof if it verifies, and `blame` says what is wrong with the inputs once the device is cleared.
    pub(crate) fn prove<R: PartialEq + Send>(
        &self,
        engine: &Engine,
        compute: impl Fn(&Place, &K::Resident) -> Result<R> + Sync,
        finish: impl Fn(&R) -> Option<Proof>,
        blame: impl Fn(&R) -> Error,
    ) -> Result<Proved> {
        let mut runs = 0;
        self.run(engine, |leased| {
            runs += 1;
            let place = leased.idle();
            let verified = |raw: &R, retried| {
                engine.job().report("verifying", 0.0);
                let (started, proof) = (Instant::now(), finish(raw)?);
                engine.job().report("verifying", 1.0);
                Some(Proved {
                    proof,
                    device: place.device(),
                    retried,
                    verification_time: started.elapsed(),
                })
            };
            let first = self.with_shared_copy(engine, &leased, &compute)?;
            drop(leased);
            if let Some(proved) = verified(&first, runs > 1) {
                return Ok(proved);
            }

            engine.job().report("finding why the proof doesn't verify", 0.0);
            // The usual cause is the witness, so other threads keep the shared copy meanwhile.
            let again = self.with_copy(engine, &engine.return_to(&place)?, None, |place, key| {
                let second = compute(place, key)?;
                place.self_test(&self.programs)?;
                Ok(second)
            });
            let (second, fresh) = again.inspect_err(|_| self.share(&place, None))?;
            let verify = |second: &R| {
                let proved = verified(second, true);
                self.share(&place, proved.is_some().then_some(fresh));
                proved
            };
            place.judge([&first, &second], verify, || blame(&second))
        })
    }
}

impl<K: ProvingKey> Drop for Residency<K> {
    fn drop(&mut self) {
        self.unload();
    }
}
