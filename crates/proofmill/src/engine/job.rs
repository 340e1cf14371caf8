//! What a caller says of one job.

use std::{fmt, sync::Arc};

use proofmill_runtime::lease::{Cancellation, Priority};

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing, for people to read.
    pub stage: &'static str,
    /// How much of that stage is done, from 0 to 1. A retry starts it again.
    pub done: f64,
}

type Listener = Arc<dyn Fn(Progress) + Send + Sync>;

/// A job's name and rank, and the means to watch it and stop it.
///
/// ```
/// # use proofmill::{Engine, Error, Job, Options, PreparedKey, Priority, Source, Witness};
/// # std::env::set_current_dir("../../examples/cubic").unwrap();
/// # let engine = Engine::new(proofmill::DeviceChoice::Cpu);
/// # let key = PreparedKey::load(&engine, Source::open("circuit.zkey")?)?;
/// # let witness = Witness::read(Source::open("witness.wtns")?)?;
/// let mut job = Job::default().on_progress(|progress| println!("{}", progress.stage));
/// job.priority = Priority::Urgent;
/// let handle = job.cancellation.clone();
/// let key = key.for_job(job);
/// key.prove(&witness)?;
/// handle.cancel();
/// assert_eq!(key.prove(&witness).err(), Some(Error::Cancelled));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Job {
    /// What other processes are told that it is.
    pub name: String,
    /// Its rank among the jobs of all threads and processes.
    pub priority: Priority,
    /// Stops it with [`Error::Cancelled`](crate::Error::Cancelled): at once while it waits, within a
    /// slice on a GPU, and between operations on the CPU.
    pub cancellation: Cancellation,
    listener: Option<Listener>,
}

impl Default for Job {
    fn default() -> Self {
        let (priority, cancellation) = Default::default();
        Self { name: "proofmill".into(), priority, cancellation, listener: None }
    }
}

impl Job {
    /// Sets a callback. It runs on the job's threads, perhaps under its lease, so it should be quick.
    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// The same job, for work that runs beside the stage that is reported.
    pub(crate) fn quiet(&self) -> Self {
        Self { listener: None, ..self.clone() }
    }

    pub(crate) fn report(&self, stage: &'static str, done: f64) {
        self.listener.iter().for_each(|listener| listener(Progress { stage, done }));
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Job({:?}, {})", self.name, self.priority)
    }
}
