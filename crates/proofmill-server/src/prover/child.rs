//! The process that proves. It runs every order at once, on a thread of its own: the service does the
//! queueing, but for the short wait in which small proofs gather into batches.
//!
//! It ends by killing itself, since an orderly exit would wait for the driver, which may be hung.

use std::{
    collections::HashMap,
    io::{self, Write},
    os::fd::OwnedFd,
    panic,
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use proofmill::{
    Cancellation, DeviceChoice, Engine, Error, ErrorKind, GpuCount, Job, Options, Source, Witness,
};
use proofmill_host::{
    Stamp,
    os::{self, kill_self},
};

use super::{
    keys::{CachedKey, Keys},
    messages::{Order, ProofError, Report, Status, Task, VerifiedProof},
};
use crate::{
    catalog::without_folder,
    failure::{Code, Failure},
    payload::Payload,
    semaphore::Running,
    settings::Node,
    system,
};

/// What errors call a witness.
const WITNESS: &str = "witness.wtns";
const REPORT_EVERY: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

fn report(report: &Report) {
    let mut line = serde_json::to_vec(report).expect("a report is plain data");
    line.push(b'\n');
    if io::stdout().write_all(&line).is_err() {
        kill_self();
    }
}

/// How many jobs the GPUs can take apart from each other.
fn lanes(engine: &Engine, options: &Options) -> Result<usize, Error> {
    let gpus = match options.device {
        DeviceChoice::Cpu => return Ok(0),
        DeviceChoice::Auto => engine.gpus().map_or(0, |gpus| gpus.len()),
        _ => engine.gpus()?.len(),
    };
    Ok(match options.gpus {
        GpuCount::UpTo(each) if options.device.ordinals().is_empty() => gpus.div_ceil(each.get()),
        GpuCount::Exactly(each) => gpus.div_ceil(each.get()),
        _ => gpus.min(1),
    })
}

struct Child {
    engine: Engine,
    /// See [`lanes`].
    lanes: usize,
    job_name: String,
    keys: Keys,
    jobs: Mutex<HashMap<u64, Cancellation>>,
    /// The jobs that have their keys, and so wait for no lower job.
    proving: Arc<Mutex<Running>>,
}

/// Serves the orders on standard input until the service goes.
pub(crate) fn run(node: &Node, mut options: Options) -> ! {
    // It was started as `/proc/self/exe`, so `top` would call it "exe".
    os::set_process_name("proofmill-prove");
    let explain = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        explain(panic);
        kill_self();
    }));
    options.cpu_when_poisoned = false;
    let engine = Engine::new(options.clone());
    let started = lanes(&engine, &options).map_err(|error| match error.kind() {
        ErrorKind::BadInput => Code::BadRequest.because(error),
        _ => Code::ProverFailed.because(error),
    });
    let lanes = *started.as_ref().unwrap_or(&0);
    report(&Report::Started(started));
    let budget =
        node.key_memory.unwrap_or_else(|| proofmill_host::total_bytes().unwrap_or(usize::MAX) / 2)
            as u64;
    let child = &Child::new(engine, lanes, options.job.name, budget);
    thread::scope(|scope| {
        scope.spawn(|| {
            loop {
                child.keys.prune();
                child.report_status();
                thread::sleep(REPORT_EVERY);
            }
        });
        loop {
            match Order::receive(io::stdin()) {
                Ok((Order::Cancel(id), _)) => {
                    child.jobs.lock().get(&id).into_iter().for_each(Cancellation::cancel);
                }
                Ok((Order::Prove(task), Some(file))) => {
                    let cancellation = Cancellation::default();
                    child.jobs.lock().insert(task.id, cancellation.clone());
                    scope.spawn(move || child.answer(&task, file, cancellation));
                }
                _ => kill_self(),
            }
        }
    })
}

impl Child {
    fn new(engine: Engine, lanes: usize, job_name: String, key_budget: u64) -> Self {
        let keys = Keys::new(engine.clone(), key_budget);
        Self { engine, lanes, job_name, keys, jobs: Mutex::default(), proving: Arc::default() }
    }

    fn report_status(&self) {
        static IN_ORDER: Mutex<()> = Mutex::new(());
        let _in_order = IN_ORDER.lock();
        let gpu_bytes =
            self.engine.memory_usage().iter().map(|gpu| gpu.device.reserved as u64).sum();
        let (key_bytes, resident_bytes) = (self.keys.bytes(), system::resident_bytes());
        report(&Report::Status(Status {
            warm: self.keys.warm(),
            key_bytes,
            gpu_bytes,
            resident_bytes,
        }));
    }

    /// The witness is cleared after the answer has gone, since that takes a while.
    fn answer(&self, task: &Task, file: OwnedFd, cancellation: Cancellation) {
        let read = || {
            let bytes = Payload::sealed(file)?.map()?;
            let witness = match task.is_packed {
                true => Witness::read_packed(WITNESS, &bytes),
                false => Witness::read(Source::from_bytes(WITNESS, bytes)),
            };
            witness
                .map(Arc::new)
                .map_err(|error| Failure::of_input(&error, WITNESS, Code::ProverFailed))
        };
        let (witness, was_warm) = (read(), self.keys.is_warm(&task.circuit));
        let outcome = match &witness {
            Ok(witness) => self.prove(task, witness, cancellation),
            Err(failure) => Err(ProofError::Failed(failure.clone())),
        };
        self.jobs.lock().remove(&task.id);
        if !was_warm {
            self.report_status();
        }
        report(&Report::Done(task.id, outcome));
    }

    /// On a GPU, leases make a job yield, and it reports from a pool's thread. The CPU has no lease, so
    /// there a job waits for higher ones between its operations.
    fn job(&self, task: &Task, cancellation: Cancellation) -> Job {
        let (own, rank, proving) = (thread::current().id(), task.priority, self.proving.clone());
        let handle = cancellation.clone();
        let mut job = Job::default().on_progress(move |progress| {
            while progress.stage == "proving"
                && thread::current().id() == own
                && proving.lock().0[rank + 1..].iter().any(|&higher| higher > 0)
                && !handle.is_cancelled()
            {
                thread::sleep(POLL_INTERVAL);
            }
        });
        job.name.clone_from(&self.job_name);
        (job.priority, job.cancellation) = (proofmill::Priority::ALL[rank], cancellation);
        job
    }

    /// Neither the witness nor the key is blamed unless the key was read after its file had settled, and is
    /// still there. Otherwise the proof is tried again once that can be so.
    fn prove(
        &self,
        task: &Task,
        witness: &Arc<Witness>,
        cancellation: Cancellation,
    ) -> Result<VerifiedProof, ProofError> {
        let (path, job) = (Path::new(&task.key), self.job(task, cancellation));
        let verdict = |settled| {
            let resident = self.keys.get(&task.circuit, path, &job, settled)?;
            let outcome = self.prove_with(&resident, task, witness, job.clone());
            let lays_blame = match &outcome {
                Err(ProofError::BadKey(_)) => true,
                Err(ProofError::Failed(failure)) => !failure.code.is_transient(),
                _ => false,
            };
            (!lays_blame || resident.is_trusted()).then_some(outcome)
        };
        verdict(None)
            .or_else(|| verdict(Some(Stamp::of(path).filter(|stamp| stamp.settles(path))?)))
            .unwrap_or_else(|| Err(ProofError::Failed(Failure::unsettled(path))))
    }

    fn prove_with(
        &self,
        resident: &CachedKey,
        task: &Task,
        witness: &Arc<Witness>,
        job: Job,
    ) -> Result<VerifiedProof, ProofError> {
        let path = Path::new(&task.key);
        let failed = |error: Error| match error {
            Error::Poisoned(cause) => ProofError::Poisoned(cause),
            error => {
                // What is bad and isn't the witness is the key.
                let is_bad = matches!(&error, Error::File(cause) if cause.is_bad_input());
                let otherwise = if is_bad { Code::CircuitUnavailable } else { Code::ProverFailed };
                let Failure { code, message, .. } = Failure::of_input(&error, WITNESS, otherwise);
                ProofError::Failed(code.because(without_folder(message, path)))
            }
        };
        let key = resident.key().map_err(|error| match error.kind() {
            ErrorKind::BadInput => {
                ProofError::BadKey(Code::CircuitUnavailable.because(without_folder(error, path)))
            }
            _ => failed(error),
        })?;
        self.proving.lock().0[task.priority] += 1;
        let _counted = scopeguard::guard((), |()| self.proving.lock().0[task.priority] -= 1);
        let proved = resident.batchers[task.priority]
            .prove(key, job, witness, self.lanes)
            .map_err(failed)?;
        let parsed = |text: String| serde_json::from_str(&text).expect("the library writes JSON");
        Ok(VerifiedProof {
            proof: parsed(proved.proof.to_json()),
            public: parsed(proved.proof.public_signals_json()),
            device: proved.device.id().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_the_cpu_a_proof_waits_for_higher_ones_alone() {
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/cubic");
        let witness = Witness::read(Source::open(example.join("witness.wtns")).unwrap()).unwrap();
        let witness = Arc::new(witness);
        let child = Child::new(Engine::new(DeviceChoice::Cpu), 0, "test".into(), u64::MAX);
        let prove = |priority| {
            let task = Task {
                id: 0,
                circuit: "cubic".into(),
                key: example.join("circuit.zkey").into(),
                priority,
                is_packed: false,
            };
            child.prove(&task, &witness, Cancellation::default()).is_ok()
        };
        child.proving.lock().0[1] += 1;
        thread::scope(|scope| {
            let background = scope.spawn(|| prove(0));
            let others = [1, 2].repeat(10).into_iter().all(prove);
            let has_waited = !background.is_finished();
            child.proving.lock().0[1] -= 1;
            assert_eq!([others, has_waited, background.join().unwrap()], [true; 3]);
        });
    }
}
