//! A `.wasm`, and the tiers that run it: its tapes, the plain tier, and wasmtime.

use std::{
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use parking_lot::{Mutex, RwLock};
use proofmill_host::{cache::Cache, folders};
use sha2::{Digest, Sha256};

use crate::{
    Controls, Error, Input, Pieces, Result, Shape, Wires,
    host::{self, Instance, Stop},
    interpreter::plain::Plain,
    module::{self, Module},
    tape::Tape,
    trace::{self, Lessons},
    watch::Watch,
};

/// Inputs that fail each other's guards get tapes of their own, up to this many.
const MAX_TAPES: usize = 4;

/// A way to run a `.wasm`. Each gives the same witness, errors and logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// A tape, which serves only the inputs that pass its checks and guards.
    Tape,
    /// The interpreter, which serves the modules that circom makes.
    Plain,
    /// wasmtime, which serves any module.
    Wasmtime,
}

/// When to trace next.
struct Learning {
    /// `None` while a tracer has them.
    lessons: Option<Lessons>,
    /// How many witnesses the plain tier has made, and at which count the next is a sample. That doubles, so a
    /// circuit that no tape serves spends little of its time being traced.
    plain_runs: u64,
    next_sample: u64,
}

pub(crate) struct Circuit {
    name: String,
    bytes: Arc<Vec<u8>>,
    /// Files that may have its signals' names.
    symbols: Vec<PathBuf>,
    /// With a cached tape, the module may never need reading. It was validated when the tape was made.
    module: OnceLock<Option<Module>>,
    #[cfg(feature = "wasm")]
    compiled: crate::external::wasm::Compiled,
    /// The newest is first.
    tapes: RwLock<Vec<Arc<Tape>>>,
    learning: Mutex<Learning>,
    /// Ends any tracing in the background.
    pub(crate) is_closed: AtomicBool,
}

fn tape_cache() -> (Option<PathBuf>, Cache) {
    let folder = folders::cache().map(|folder| folder.join("tapes"));
    (folder.clone(), Cache::new(folder, "tape").private())
}

impl Circuit {
    pub(crate) fn new(name: &str, bytes: Vec<u8>, symbols: Vec<PathBuf>) -> Result<Self> {
        let circuit = Self {
            name: name.into(),
            bytes: bytes.into(),
            symbols,
            module: OnceLock::new(),
            #[cfg(feature = "wasm")]
            compiled: Default::default(),
            tapes: RwLock::default(),
            learning: Mutex::new(Learning {
                lessons: Some(Lessons::default()),
                plain_runs: 0,
                next_sample: 2,
            }),
            is_closed: AtomicBool::new(false),
        };
        let (folder, cache) = tape_cache();
        let entry =
            folder.filter(|folder| folder.is_dir()).and_then(|_| cache.read(&circuit.key()));
        if let Some(tape) = entry.and_then(|(words, _)| Tape::from_words(words)) {
            circuit.add(tape);
            return Ok(circuit);
        }
        let (validity, module) =
            rayon::join(|| module::validate(&circuit.bytes), || circuit.module());
        validity.map_err(|cause| host::not_a_calculator(name, cause))?;
        if module.is_none() && !cfg!(feature = "wasm") {
            let cause = "it isn't recognised, and this build lacks the feature `wasm`";
            return Err(host::not_a_calculator(name, cause));
        }
        Ok(circuit)
    }

    fn key(&self) -> String {
        format!("{:x}-{}", Sha256::digest(&*self.bytes), Tape::VERSION)
    }

    fn module(&self) -> Option<&Module> {
        self.module.get_or_init(|| Module::read(&self.bytes)).as_ref()
    }

    pub(crate) fn load_tape(&self, bytes: &[u8]) -> bool {
        Tape::from_bytes(bytes).map(|tape| self.add(tape)).is_some()
    }

    fn add(&self, tape: Tape) -> Arc<Tape> {
        let mut tapes = self.tapes.write();
        tapes.truncate(MAX_TAPES - 1);
        tapes.insert(0, tape.into());
        tapes[0].clone()
    }

    /// Gives `work` an instance of the module, or returns `None` if this tier can't do the work.
    fn on_instance<T: Send>(
        &self,
        tier: Tier,
        watch: &Watch,
        work: impl FnOnce(&mut dyn Instance) -> std::result::Result<T, Stop> + Send,
    ) -> Result<Option<T>> {
        #[cfg(feature = "wasm")]
        if tier == Tier::Wasmtime {
            return self.compiled.run(&self.bytes, watch, work).map(Some);
        }
        let Some(module) = self.module().filter(|_| tier == Tier::Plain) else { return Ok(None) };
        match Plain::new(module, watch).and_then(|mut plain| work(&mut plain)) {
            Err(Stop::Irregular) => Ok(None),
            outcome => outcome.map(Some).map_err(|stop| stop.explain(watch)),
        }
    }

    pub(crate) fn shape(&self, watch: &Watch) -> Result<Shape> {
        let mut shapes = [Tier::Plain, Tier::Wasmtime]
            .into_iter()
            .map(|tier| self.on_instance(tier, watch, host::shape));
        shapes.find_map(Result::transpose).unwrap_or_else(|| Err(Stop::Irregular.explain(watch)))
    }

    /// Computes a witness on one tier, or returns `None` if that leaves the input to the next.
    pub(crate) fn calculate_on(
        &self,
        tier: Tier,
        input: &Input,
        watch: &Watch,
    ) -> Result<Option<Wires>> {
        if tier != Tier::Tape {
            return self
                .on_instance(tier, watch, |module| host::calculate(module, input, &self.symbols));
        }
        let tapes = self.tapes.read().clone();
        for tape in tapes {
            match tape.run(input, watch) {
                Ok(Some(mut wires)) => {
                    wires.is_from_tape = true;
                    return Ok(Some(wires));
                }
                Err(Stop::Error(error)) => return Err(*error),
                _ => {}
            }
        }
        Ok(None)
    }

    pub(crate) fn calculate(self: &Arc<Self>, input: &Input, watch: &Watch) -> Result<Wires> {
        for tier in [Tier::Tape, Tier::Plain, Tier::Wasmtime] {
            if let Some(wires) = self.calculate_on(tier, input, watch)? {
                if tier == Tier::Plain {
                    self.learn_from(input, watch);
                }
                return Ok(wires);
            }
        }
        Err(Stop::Irregular.explain(watch))
    }

    /// Counts a good input that no tape served, and perhaps traces it in the background.
    fn learn_from(self: &Arc<Self>, input: &Input, watch: &Watch) {
        let mut learning = self.learning.lock();
        learning.plain_runs += 1;
        if learning.plain_runs < learning.next_sample {
            return;
        }
        let Some(mut lessons) = learning.lessons.take() else { return };
        let (circuit, sample, closed) = (self.clone(), input.clone(), self.clone());
        let is_cancelled = Arc::new(move || closed.is_closed.load(Relaxed));
        let controls = Controls { limits: watch.limits, is_cancelled, ..Controls::default() };
        let work = move || {
            let outcome = circuit.trace_here(&sample, &mut lessons, Pieces::Large, &controls);
            tracing::debug!(
                "{}: tracing gave a tape of {:?} bytes",
                circuit.name,
                outcome.map(|tape| tape.map(|tape| tape.bytes()))
            );
            let mut learning = circuit.learning.lock();
            (learning.lessons, learning.plain_runs) = (Some(lessons), 0);
            learning.next_sample = learning.next_sample.saturating_mul(2);
        };
        // Without the thread there is no tape, and the plain tier goes on.
        let _ = thread::Builder::new().stack_size(trace::STACK_BYTES).spawn(work);
    }

    /// Traces on this thread, which must have a tracer's stack, and keeps the tape.
    fn trace_here(
        &self,
        sample: &Input,
        lessons: &mut Lessons,
        pieces: Pieces,
        controls: &Controls,
    ) -> Result<Option<Arc<Tape>>> {
        let watch =
            Watch::start(&self.name, &Controls { log: Arc::new(|_| {}), ..controls.clone() });
        let Some(module) = self.module() else { return Ok(None) };
        self.tapes.read().iter().for_each(|tape| lessons.widen_to(&tape.inputs));
        match trace::trace(module, (sample, &self.symbols), lessons, pieces, &watch) {
            Ok(tape) => Ok(tape.map(|tape| self.add(tape))),
            Err(Stop::Irregular) => Ok(None),
            Err(stop) => Err(stop.explain(&watch)),
        }
    }

    /// Makes a tape now, and returns its bytes.
    pub(crate) fn trace(
        &self,
        sample: &Input,
        pieces: Pieces,
        controls: &Controls,
    ) -> Result<Option<Vec<u8>>> {
        let work = || self.trace_here(sample, &mut Lessons::default(), pieces, controls);
        let tape = thread::scope(|scope| {
            let tracer =
                thread::Builder::new().stack_size(trace::STACK_BYTES).spawn_scoped(scope, work);
            let tracer =
                tracer.map_err(|error| Watch::start(&self.name, controls).failed(error))?;
            tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        Ok(tape.map(|tape| tape.to_bytes()))
    }

    /// Writes a tape to the cache, and returns its path.
    pub(crate) fn save_tape(&self, bytes: &[u8]) -> Result<PathBuf> {
        let (key, (_, cache)) = (self.key(), tape_cache());
        cache.path(&key).filter(|_| cache.write(&key, bytes, [0, 0])).ok_or_else(|| {
            let message = "its tape can't be stored; set PROOFMILL_CACHE_DIR to a writable folder with free space";
            Error::File(proofmill_formats::Error::new(proofmill_formats::ErrorKind::Io, &self.name, message))
        })
    }
}
