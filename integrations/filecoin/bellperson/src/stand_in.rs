//! What only the stand-in has: its settings, and jobs around calls that know nothing of them.

use std::{
    cell::RefCell,
    env,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use blstrs::Scalar;
use parking_lot::Mutex;
use proofmill::{
    Engine, Error, ErrorKind, Job, Options, Priority, Result, Source,
    bellperson::{CompactParameters, Proof},
    host,
};
use rayon::{ThreadPool, ThreadPoolBuilder};
use real::Circuit;

use crate::keys::{KeyFile, Keys, Slot};

/// It is logged once, and is in every program that has the stand-in.
const BANNER: &str = "bellperson is proofmill's stand-in";
/// Both kinds of PoSt come in priority. A WinningPoSt's key has 184 MiB, and a WindowPoSt's 57 GiB.
const MAX_CRITICAL_KEY_BYTES: u64 = 1 << 30;

/// What the whole process shares.
pub struct Prover {
    engine: Engine,
    default_job: Job,
    keys: Keys<CompactParameters>,
}

static PROVER: OnceLock<Result<Prover>> = OnceLock::new();

/// A key in host memory.
#[derive(Clone, Debug)]
pub struct LoadedKey {
    /// Its file.
    pub path: PathBuf,
    /// What the budget counts it as.
    pub bytes: usize,
    /// How many calls are using it.
    pub users: usize,
}

fn host_memory_from_env() -> Result<Option<usize>> {
    let text = env::var_os("PROOFMILL_HOST_MEMORY").filter(|text| !text.is_empty());
    let parse = |text: &str| {
        let bad = |way_out| format!("PROOFMILL_HOST_MEMORY: {text:?} is no size; {way_out}");
        host::parse_size(text).map_err(|way_out| Error::Usage(bad(way_out)))
    };
    text.map(|text| parse(&text.to_string_lossy())).transpose()
}

impl Prover {
    fn new(options: Options, host_memory: Option<usize>) -> Result<Self> {
        let budget = host_memory.map_or_else(host_memory_from_env, |given| Ok(Some(given)))?;
        let budget = budget.or_else(|| Some(host::memory_bytes()? / 4 * 3)).unwrap_or(usize::MAX);
        log::info!("{BANNER}, with {} MiB of host memory for keys", budget >> 20);
        let mut default_job = options.job.clone();
        default_job.name = "filecoin".into();
        Ok(Self { engine: Engine::new(options), default_job, keys: Keys::new(budget) })
    }

    /// The process's prover. Unless it was [configured](Self::configure), it follows the `PROOFMILL_` variables.
    pub fn get() -> Result<&'static Self> {
        let prover = PROVER.get_or_init(|| Self::new(Options::from_env()?, None));
        prover.as_ref().map_err(Error::clone)
    }

    /// Sets it up, before its first use. The budget for keys defaults to `PROOFMILL_HOST_MEMORY`, and then to
    /// three quarters of the machine's memory.
    pub fn configure(options: Options, host_memory: Option<usize>) -> Result<&'static Self> {
        let late = |_| Error::Usage("the prover is in use already; configure it first".into());
        PROVER.set(Self::new(options, host_memory)).map_err(late)?;
        Self::get()
    }

    /// The devices that it proves on.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The budget for keys, in bytes.
    pub fn host_memory(&self) -> usize {
        self.keys.budget
    }

    /// The keys that are loaded or being loaded.
    pub fn keys(&self) -> Vec<LoadedKey> {
        let keys = self.keys.list().into_iter();
        keys.map(|(path, bytes, users)| LoadedKey { path, bytes, users }).collect()
    }

    /// Loads a `.params` file and puts it on the GPU now, rather than with the first proof.
    pub fn preload(&self, path: &Path) -> Result<()> {
        let load = || {
            self.key(&KeyFile::at(path)?, &self.default_job)
                .and_then(|(key, _in_use)| key.for_job(self.default_job.clone()).upload())
        };
        run(self.default_job.clone(), load).0?
    }

    /// Replaces the key of a file that has been given one, or gives it its first.
    #[cfg(feature = "bench")]
    pub fn provide(
        &self,
        path: &Path,
        key: impl FnOnce(Option<CompactParameters>) -> Result<CompactParameters>,
    ) -> Result<()> {
        self.keys.replace(&KeyFile::at(path)?, key)
    }

    fn key(
        &self,
        file: &KeyFile,
        job: &Job,
    ) -> Result<(CompactParameters, Arc<Slot<CompactParameters>>)> {
        self.keys.get(file, job, || {
            log::info!("loading {}", file.path.display());
            let (engine, cache) = (self.engine.for_job(job.clone()), host::cache_folder());
            CompactParameters::load(&engine, Source::open(&file.path)?, cache.as_deref())
        })
    }
}

/// What became of the proofs of one [`run`].
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The time spent waiting for keys and loading them.
    pub loading: Duration,
    /// The time from then until a device had its first circuit.
    pub synthesis: Duration,
    /// The rest, during which later circuits are synthesized too.
    pub proving: Duration,
    /// The last failure. Filecoin's code passes it on only as text.
    pub error: Option<Error>,
}

thread_local!(static RUNNING: RefCell<Option<(Job, Report)>> = const { RefCell::new(None) });

/// Runs `work` as a job, which is that of every proof that its own thread asks for. A panic becomes an error.
///
/// It gets a rayon pool to itself. In a shared one, a WinningPoSt would wait seconds for a WindowPoSt's tasks.
pub fn run<T: Send>(job: Job, work: impl FnOnce() -> T + Send) -> (Result<T>, Report) {
    static IDLE: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());
    let failure = |message| Error::other(ErrorKind::Failure, message);
    let idle = IDLE.lock().pop();
    let pool = match idle.map_or_else(|| ThreadPoolBuilder::new().stack_size(8 << 20).build(), Ok) {
        Ok(pool) => pool,
        Err(cause) => {
            return (Err(failure(format!("no thread can be started: {cause}"))), Report::default());
        }
    };
    let (outcome, report) = pool.install(|| {
        RUNNING.set(Some((job, Report::default())));
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        (outcome, RUNNING.take().unwrap_or_default().1)
    });
    IDLE.lock().push(pool);
    let outcome = outcome.map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        failure(format!("the prover panicked: {cause}; check the vanilla proofs"))
    });
    (outcome, report)
}

fn note(change: impl FnOnce(&mut Report)) {
    RUNNING.with_borrow_mut(|running| running.as_mut().map(|(_, report)| change(report)));
}

/// Proves circuits with the key in a file, as the running job or else as one of its own.
pub(crate) fn prove<C: Circuit<Scalar> + Send>(
    circuits: Vec<C>,
    path: &Path,
    in_priority: bool,
) -> Result<Vec<Proof>> {
    let (prover, file) = (Prover::get()?, KeyFile::at(path)?);
    if let Some(job) = RUNNING.with_borrow(|running| Some(running.as_ref()?.0.clone())) {
        let proofs = prove_as(prover, job, &file, circuits);
        return proofs.inspect_err(|error| note(|report| report.error = Some(error.clone())));
    }
    let mut job = prover.default_job.clone();
    if in_priority {
        let is_small = file.bytes <= MAX_CRITICAL_KEY_BYTES;
        job.priority =
            job.priority.max(if is_small { Priority::Critical } else { Priority::Urgent });
    }
    run(job.clone(), || prove_as(prover, job, &file, circuits)).0?
}

fn prove_as<C: Circuit<Scalar> + Send>(
    prover: &Prover,
    job: Job,
    file: &KeyFile,
    circuits: Vec<C>,
) -> Result<Vec<Proof>> {
    let asked = Instant::now();
    let (key, _in_use) = prover.key(file, &job)?;
    let (loaded, synthesized, priority) = (Instant::now(), Arc::new(OnceLock::new()), job.priority);
    let first = synthesized.clone();
    let job = job.on_progress(move |progress| {
        if ["preparing the key", "proving"].contains(&progress.stage) {
            first.get_or_init(Instant::now);
        }
    });
    let proofs = key.for_job(job).prove_batch(circuits);
    let synthesized = *synthesized.get_or_init(Instant::now);
    note(|report| {
        report.loading += loaded - asked;
        report.synthesis += synthesized - loaded;
        report.proving += synthesized.elapsed();
    });
    proofs.inspect(|proofs| {
        let (count, time) = (proofs.len(), asked.elapsed());
        log::info!("proofmill proved a batch of {count} in {time:.2?}, at the priority {priority}");
    })
}
