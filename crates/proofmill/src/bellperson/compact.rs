//! Parameters for very large circuits, which learn their matrices from the first that they prove.

use std::{
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::Arc,
};

use ark_bls12_381::Bls12_381;
use bellpepper_core::Circuit;
use blstrs::Scalar;
use parking_lot::Mutex;

use super::{
    Assignment, Proof,
    assignment::Wires,
    batch,
    cache::MatrixCache,
    packed::PackedSystem,
    prepared::{NamedKey, Prepared},
    system::System,
    terms::{Matrices, Terms},
};
use crate::{Engine, Error, ErrorKind, Job, Result, Source, kernels};

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// From the cache, and yet to give a valid proof.
    Cached,
    /// From a circuit, and yet to give a valid proof.
    New,
    /// They have given a valid proof, whose witness took this many bytes when packed.
    Proven(usize),
}

#[derive(Clone)]
struct Recording {
    prepared: Arc<Prepared>,
    standing: Standing,
}

/// A `.params` file, for the fastest synthesis in the least memory.
///
/// The first circuit is synthesized in full, and its matrices are recorded and cached on disk. Later ones
/// only compute their wires, of which 0 and 1 are packed, and `is_witness_generator` is true.
///
/// Those circuits get one and the same `Variable` for every wire, so they must compute from their own values,
/// as bellpepper's, neptune's and Filecoin's gadgets do. One that looks a wire up in its system gets an
/// error. Like a wrong cache, it can't get a wrong proof, since each is verified.
///
/// The list `b_g1` isn't read, so there are no proofs with a caller's r and s. Clones share everything.
#[derive(Clone)]
pub struct CompactParameters {
    engine: Engine,
    named: Arc<NamedKey>,
    cache: Option<Arc<MatrixCache>>,
    recording: Arc<Mutex<Option<Recording>>>,
}

/// Filecoin's circuits assert the shapes of their inputs, so a panic is no more than a bad input.
fn catching<T>(name: &str, synthesize: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(synthesize)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::Synthesis(format!(
            "{name} panicked in its synthesis: {cause}; check the values that it was given"
        )))
    })
}

impl CompactParameters {
    /// Reads and checks a `.params` file, and any matrices that the folder `cache` has for it. Those
    /// take 8 bytes a term and 12 a row, in memory and on disk.
    pub fn load(engine: &Engine, source: Source<'_>, cache: Option<&Path>) -> Result<Self> {
        // A kernel that was compiled amid a proof would keep a critical job from the GPU for seconds.
        let programs = kernels::of_resident_groth16::<Bls12_381>();
        let named = NamedKey::read(engine, source, &programs, |file| file.key_without_b_g1())?;
        Ok(Self::new(engine, named.into(), cache))
    }

    fn new(engine: &Engine, named: Arc<NamedKey>, cache: Option<&Path>) -> Self {
        let cache = cache.map(|folder| Arc::new(MatrixCache::new(folder, &named.key)));
        let new = Self { engine: engine.clone(), named, cache, recording: Arc::default() };
        if let Some(matrices) = new.cache.as_ref().and_then(|cache| cache.read()) {
            // Matrices that don't fit the key are recorded again.
            let _ = new.adopt("the cache", matrices, Standing::Cached);
        }
        new
    }

    /// The same parameters, whose proofs count as this job.
    pub fn for_job(&self, job: Job) -> Self {
        Self { engine: self.engine.for_job(job), ..self.clone() }
    }

    /// Makes the key resident now rather than with its next proof, if its matrices are known.
    pub fn upload(&self) -> Result<()> {
        let known = self.recording.lock().clone();
        known.map_or(Ok(()), |known| known.prepared.residency(false).upload(&self.engine))
    }

    /// Proves each circuit with blinding from the operating system, while other threads synthesize those that
    /// come next, as many as fit half of the available memory. The proofs are in the circuits' order.
    pub fn prove_batch<C: Circuit<Scalar> + Send>(&self, circuits: Vec<C>) -> Result<Vec<Proof>> {
        let (mut circuits, mut proofs) = (circuits.into_iter().enumerate(), Vec::new());
        let (prepared, bytes) = loop {
            let known = self.recording.lock().clone();
            if let Some(Recording { prepared, standing: Standing::Proven(bytes) }) = known {
                break (prepared, bytes);
            }
            let Some((index, circuit)) = circuits.next() else { return Ok(proofs) };
            proofs.push(self.prove_first(batch::name(index), circuit, known)?);
        };
        let synthesize = |name, circuit| self.pack(name, circuit, &prepared);
        // A circuit that works in parts has everything twice.
        let room = batch::Room { budget: None, each: 2 * bytes };
        proofs.extend(batch::prove(circuits.collect(), room, &|_| &None, &synthesize)?);
        Ok(proofs)
    }

    fn adopt(&self, name: &str, matrices: Matrices, standing: Standing) -> Result<Recording> {
        let prepared = Prepared::recorded(&self.engine, &self.named, name, matrices)?.into();
        let new = Recording { prepared, standing };
        let mut slot = self.recording.lock();
        if slot.is_none() {
            *slot = Some(new.clone());
        }
        Ok(new)
    }

    /// Proves with matrices that are still in doubt, or that are yet to be recorded. They are kept if they
    /// give a valid proof, and dropped if they may be why there is none.
    fn prove_first(
        &self,
        name: String,
        circuit: impl Circuit<Scalar>,
        known: Option<Recording>,
    ) -> Result<Proof> {
        let (assignment, Recording { prepared, standing }) = match known {
            Some(known) => (self.pack(name, circuit, &known.prepared)?, known),
            None => self.record(name, circuit)?,
        };
        match assignment.prove() {
            Ok(proof) => {
                let proven = Standing::Proven(assignment.wires.packed_bytes());
                drop(assignment);
                let kept = Recording { prepared: prepared.clone(), standing: proven };
                let _replaced = self.recording.lock().replace(kept);
                if let (Standing::New, Some(cache), Some(matrices)) =
                    (standing, &self.cache, &prepared.matrices)
                {
                    self.engine.job().report("caching the matrices", 0.0);
                    cache.write(matrices);
                }
                Ok(proof)
            }
            Err(error) if error.kind() == ErrorKind::Failure => Err(error),
            Err(error) => {
                let in_doubt = |own: &mut Recording| !matches!(own.standing, Standing::Proven(_));
                let dropped = self.recording.lock().take_if(in_doubt);
                let (Some(_), Standing::Cached, Some(cache)) = (dropped, standing, &self.cache)
                else {
                    return Err(error);
                };
                cache.remove();
                let doubt =
                    "The cached matrices may be at fault instead, so they were deleted; try again";
                Err(Error::other(error.kind(), format!("{error}. {doubt}")))
            }
        }
    }

    fn record(
        &self,
        name: String,
        circuit: impl Circuit<Scalar>,
    ) -> Result<(Assignment, Recording)> {
        let (job, counts) = (self.engine.job(), Some(self.named.counts()));
        job.report("recording the circuit", 0.0);
        let System { wires, rows, .. } = catching(&name, || {
            System::of(&name, circuit, counts, Terms::<true>::default(), &job.cancellation)
        })?;
        let recording = self.adopt(&name, rows.complete(wires.counts())?, Standing::New)?;
        let wires = Wires::Whole(wires.into_witness());
        Ok((self.assignment(name, wires, &recording.prepared), recording))
    }

    fn pack(
        &self,
        name: String,
        circuit: impl Circuit<Scalar>,
        prepared: &Arc<Prepared>,
    ) -> Result<Assignment> {
        let job = self.engine.job();
        job.report("synthesizing", 0.0);
        let system = catching(&name, || {
            PackedSystem::of(&name, circuit, self.named.counts(), &job.cancellation)
        })?;
        self.named.check_wires(&name, system.counts())?;
        Ok(self.assignment(name, system.into_wires(), prepared))
    }

    fn assignment(&self, name: String, wires: Wires, prepared: &Arc<Prepared>) -> Assignment {
        let (engine, parameters) = (self.engine.clone(), self.named.clone());
        let (prepared, sides) = (prepared.clone(), Default::default());
        Assignment { engine, name, parameters, prepared, wires, sides }
    }
}

/// For benchmarks of keys that are too large to be in a file and in memory at once.
#[cfg(feature = "instrument")]
impl CompactParameters {
    /// Development parameters with their circuit's matrices, and their `.vk` file.
    pub fn dev(engine: &Engine, circuit: impl Circuit<Scalar>) -> Result<(Self, Vec<u8>)> {
        let matrices = super::parameters::blank_matrices(engine, circuit)?;
        let (mut named, mut file) = (NamedKey::dev(engine, matrices.clone())?, Vec::new());
        named.key.b_g1 = Arc::default();
        named.key.write_verifying_key(&mut file).expect("a vector takes any bytes");
        let new = Self::new(engine, named.into(), None);
        new.adopt("the circuit", matrices, Standing::New).map(|_| (new, file))
    }

    /// The same key on another engine. With a cache it starts as if it were just loaded, and without one
    /// it keeps its matrices.
    pub fn reloaded(self, engine: &Engine, cache: Option<&Path>) -> Result<Self> {
        let recording = self.recording.lock().take().filter(|_| cache.is_none());
        let kept = recording.and_then(|own| Some((own.prepared.matrices.clone()?, own.standing)));
        let new = Self::new(engine, self.named, cache);
        kept.map(|(matrices, standing)| new.adopt("the circuit", matrices, standing))
            .transpose()?;
        Ok(new)
    }
}
