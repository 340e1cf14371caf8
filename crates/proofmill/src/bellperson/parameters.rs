//! A circuit's parameters, which stay prepared between proofs.

use std::{
    io::{self, Write},
    path::Path,
    sync::{Arc, LazyLock},
};

use ark_bls12_381::Fr;
use bellpepper_core::Circuit;
use blstrs::Scalar;
use parking_lot::{Mutex, MutexGuard};
use proofmill_formats::dev_mark::write_marked;

use super::{
    Assignment, Key, Proof,
    assignment::{Blinding, Wires},
    batch,
    prepared::{NamedKey, Prepared},
    rows::{Values, WitnessOnly},
    system::{Rows, System},
    terms::{Matrices, Terms},
};
use crate::{Device, Engine, Error, Job, Options, Result, Source, scheme::ProvingKey};

const CIRCUIT: &str = "the circuit";

/// The contents of a `.params` file.
///
/// Which wire a base belongs to is known only from the circuit, so the bases go to the device with
/// the first proof. They stay there, as far as there is room. Clones share them, and any number of
/// threads may prove at once.
#[derive(Clone)]
pub struct Parameters {
    pub(super) engine: Engine,
    named: Arc<NamedKey>,
    prepared: Arc<Mutex<Option<Arc<Prepared>>>>,
    host_memory: Option<usize>,
    is_for_development: bool,
}

/// The matrices of a circuit that needs no values.
pub(super) fn blank_matrices(engine: &Engine, circuit: impl Circuit<Scalar>) -> Result<Matrices> {
    let (job, terms) = (engine.job(), Terms::<false>::default());
    job.report("recording the circuit", 0.0);
    let System { wires, rows, .. } = System::of(CIRCUIT, circuit, None, terms, &job.cancellation)?;
    rows.complete(wires.counts())
}

impl Parameters {
    fn new(engine: &Engine, named: NamedKey) -> Self {
        Self {
            engine: engine.clone(),
            named: named.into(),
            prepared: Arc::default(),
            host_memory: None,
            is_for_development: false,
        }
    }

    /// Reads and checks a `.params` file, while a GPU starts.
    pub fn load(engine: &Engine, source: Source<'_>) -> Result<Self> {
        Ok(Self::new(engine, NamedKey::read(engine, source, &Key::programs(), |file| file.key())?))
    }

    /// Like [`load`](Self::load), with an engine that the whole process shares and that has
    /// [`Options::from_env`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        static ENGINE: LazyLock<Result<Engine>> =
            LazyLock::new(|| Options::from_env().map(Engine::new));
        Self::load(&ENGINE.clone()?, Source::open(path)?)
    }

    /// Makes parameters without a ceremony, from a circuit that needs no values. As with a
    /// [`DevKey`](crate::DevKey), nobody else has reason to trust them.
    pub fn dev(engine: &Engine, circuit: impl Circuit<Scalar>) -> Result<Self> {
        let named = NamedKey::dev(engine, blank_matrices(engine, circuit)?)?;
        Ok(Self { is_for_development: true, ..Self::new(engine, named) })
    }

    /// Writes them as a `.params` file, which begins with the verifying key. Those from
    /// [`dev`](Self::dev) end in the mark of a development key, which bellperson ignores.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let write = |out: &mut dyn Write| self.named.key.write(out);
        if self.is_for_development { write_marked(&mut out, write) } else { write(&mut out) }
    }

    /// Writes their `.vk` file.
    pub fn write_verifying_key(&self, mut out: impl Write) -> io::Result<()> {
        self.named.key.write_verifying_key(&mut out)
    }

    /// The same parameters, whose proofs count as this job.
    pub fn for_job(&self, job: Job) -> Self {
        Self { engine: self.engine.for_job(job), ..self.clone() }
    }

    /// The same parameters, with a budget in bytes for the circuits that a batch holds at once. One is
    /// always allowed. The default is half of the memory that is available when the batch starts.
    pub fn with_host_memory(&self, bytes: usize) -> Self {
        Self { host_memory: Some(bytes), ..self.clone() }
    }

    /// The same parameters with a circuit's matrices, which it needs no values to give.
    ///
    /// Circuits that are proved with the result only compute their witnesses: their constraints aren't
    /// built, and `is_witness_generator` is true. The matrices take 8 bytes a term and 12 a row.
    pub fn record(&self, circuit: impl Circuit<Scalar>) -> Result<Self> {
        let matrices = blank_matrices(&self.engine, circuit)?;
        let prepared = Prepared::recorded(&self.engine, &self.named, CIRCUIT, matrices)?;
        Ok(Self { prepared: Arc::new(Mutex::new(Some(prepared.into()))), ..self.clone() })
    }

    /// Synthesizes and proves a circuit, with blinding from the operating system.
    pub fn prove(&self, circuit: impl Circuit<Scalar>) -> Result<Proof> {
        self.synthesize(circuit)?.prove()
    }

    /// Proves each circuit, while other threads synthesize those that come next, as many as the
    /// [budget](Self::with_host_memory) allows. The proofs are in the circuits' order.
    pub fn prove_batch<C: Circuit<Scalar> + Send>(&self, circuits: Vec<C>) -> Result<Vec<Proof>> {
        self.prove_batch_with(circuits, &|_| &None)
    }

    pub(super) fn prove_batch_with<'a, C: Circuit<Scalar> + Send>(
        &self,
        circuits: Vec<C>,
        blinding: &dyn Fn(usize) -> &'a Blinding,
    ) -> Result<Vec<Proof>> {
        let room = batch::Room { budget: self.host_memory, each: self.synthesis_bytes() };
        let synthesize = |name, circuit| self.synthesize_as(name, circuit);
        batch::prove(circuits.into_iter().enumerate().collect(), room, blinding, &synthesize)
    }

    /// The first half of a proof, which needs no device.
    pub fn synthesize(&self, circuit: impl Circuit<Scalar>) -> Result<Assignment> {
        self.synthesize_as(CIRCUIT.into(), circuit)
    }

    /// Where they were last used.
    pub fn device(&self) -> Device {
        let prepared = self.prepared().clone();
        prepared.map_or_else(Engine::cpu, |prepared| prepared.place().device())
    }

    fn prepared(&self) -> MutexGuard<'_, Option<Arc<Prepared>>> {
        self.prepared.lock()
    }

    fn recorded(&self) -> Option<Arc<Prepared>> {
        self.prepared().clone().filter(|prepared| prepared.matrices.is_some())
    }

    /// The most that one synthesis holds. A circuit that works in parts may have everything twice.
    fn synthesis_bytes(&self) -> usize {
        let shape = self.named.key.shape();
        let rows = if self.recorded().is_some() { 0 } else { shape.domain_size };
        2 * (size_of::<Fr>() + 1) * (shape.inputs + shape.private + 2 * rows)
    }

    fn system<R: Rows>(
        &self,
        name: &str,
        circuit: impl Circuit<Scalar>,
        rows: R,
    ) -> Result<System<R>> {
        let job = self.engine.job();
        job.report("synthesizing", 0.0);
        let system = System::of(name, circuit, Some(self.named.counts()), rows, &job.cancellation)?;
        self.named.check_wires(name, system.wires.counts()).map(|()| system)
    }

    /// The bases for wires with these flags. The lock isn't held while they are matched, since a thread
    /// that waits in rayon may pick up another synthesis.
    fn prepared_for(&self, name: &str, flags: Vec<u8>) -> Result<Arc<Prepared>> {
        let known = self.prepared().clone();
        if let Some(known) = known.filter(|known| known.flags == flags) {
            return Ok(known);
        }
        let new = Arc::new(Prepared::new(&self.engine, &self.named, name, flags, None)?);
        let mut slot = self.prepared();
        let outdated = slot.take_if(|known| known.flags != new.flags);
        let prepared = slot.get_or_insert(new).clone();
        drop(slot);
        drop(outdated);
        Ok(prepared)
    }

    fn synthesize_as(&self, name: String, circuit: impl Circuit<Scalar>) -> Result<Assignment> {
        let (wires, sides, prepared) = if let Some(prepared) = self.recorded() {
            (self.system(&name, circuit, WitnessOnly)?.wires, Default::default(), prepared)
        } else {
            let rows = Values::with_room(self.named.key.shape().domain_size)?;
            let System { wires, mut rows, .. } = self.system(&name, circuit, rows)?;
            let flags = rows.complete(&wires);
            self.named.check_rows(&name, rows.sides[0].len())?;
            let prepared = self.prepared_for(&name, flags)?;
            if let row @ Some(_) = rows.first_failing {
                return Err(Error::Unsatisfied {
                    witness: name,
                    key: self.named.name.clone(),
                    row,
                });
            }
            (wires, rows.sides, prepared)
        };
        let (engine, parameters) = (self.engine.clone(), self.named.clone());
        Ok(Assignment {
            engine,
            name,
            parameters,
            prepared,
            wires: Wires::Whole(wires.into_witness()),
            sides,
        })
    }
}
