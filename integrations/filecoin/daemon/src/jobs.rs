//! A job's life, from its place in the queue to its result.

use std::{
    future,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use bellperson::stand_in::{self, Prover, Report};
use proofmill::{Cancellation, Error, Job};
use tokio::{task, time};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{
    messages::{
        Ending, GpuStatus, KeyStatus, ProofRequest, ProofResult, QueueStatus, StatusResponse,
    },
    metrics::Metrics,
    queue::{Held, Queue},
    work,
};

/// A cause is cut to this length, since a parser's error may quote the whole request.
const MAX_CAUSE_BYTES: usize = 2000;

/// Why every job is given up.
pub enum Halt {
    /// No GPU works in this process any more.
    Poisoned(String),
    Shutdown,
}

pub struct Daemon {
    pub queue: Queue,
    pub metrics: Metrics,
    /// It fires once there is a reason to halt.
    pub halted: CancellationToken,
    pub halt: OnceLock<Halt>,
    prover: &'static Prover,
    gpus: Vec<GpuStatus>,
    restarts: u64,
    started: Instant,
    /// It starts at the time in microseconds, so that no ID repeats after a restart.
    next_id: AtomicU64,
}

/// Stops a job and counts it, however its request ends. A client that leaves has that dropped.
struct Finish<'a> {
    daemon: &'a Daemon,
    cancellation: Cancellation,
    kind: &'static str,
    title: String,
    ending: Ending,
    cause: String,
}

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.cancellation.cancel();
        self.daemon.metrics.count(self.kind, self.ending);
        match self.ending {
            Ending::Completed => log::info!("{} is proved", self.title),
            _ => log::warn!("{} has no proof: {:?}", self.title, self.cause),
        }
    }
}

fn milliseconds(time: Duration) -> u64 {
    time.as_millis() as u64
}

impl Daemon {
    pub fn new(prover: &'static Prover, gpus: Vec<GpuStatus>, queue: Queue, restarts: u64) -> Self {
        let (metrics, halted, halt) = Default::default();
        let next_id =
            (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64).into();
        Self {
            queue,
            metrics,
            halted,
            halt,
            prover,
            gpus,
            restarts,
            started: Instant::now(),
            next_id,
        }
    }

    /// Ends every job, now and later. The first reason stands.
    pub fn halt(&self, reason: Halt) {
        self.halt.get_or_init(|| reason);
        self.halted.cancel();
    }

    async fn until_halted(&self) -> (Ending, String) {
        self.halted.cancelled().await;
        match self.halt.get() {
            Some(Halt::Poisoned(cause)) => (
                Ending::Failed,
                format!("{cause}; the daemon is restarting, so send the request again"),
            ),
            _ => (Ending::Cancelled, "the daemon is stopping; send the request again".into()),
        }
    }

    /// The result of a request. Only a full queue is an error of gRPC's.
    pub async fn prove(
        self: &Arc<Self>,
        request: ProofRequest,
        held: Held,
        deadline: Option<Instant>,
    ) -> Result<ProofResult, Status> {
        let (arrived, job_id) =
            (Instant::now(), format!("{:x}", self.next_id.fetch_add(1, Relaxed)));
        let admitted = match work::classify(&request) {
            Ok((kind, priority)) => Ok((kind, priority, self.queue.enter(kind, priority, held)?)),
            Err(cause) => Err(cause),
        };
        let (mut job, name) =
            (Job::default(), admitted.as_ref().map_or("unknown", |(kind, ..)| kind.name()));
        let mut finish = Finish {
            daemon: self,
            cancellation: job.cancellation.clone(),
            kind: name,
            title: format!(
                "job {job_id} ({name}, {:?})",
                String::from_iter(request.request_id.chars().take(100))
            ),
            ending: Ending::Cancelled,
            cause: "its client left".into(),
        };
        let (mut waited, mut report, daemon) = (None, Report::default(), self.clone());
        let proving = async {
            let (kind, priority, place) = admitted?;
            let place = place.turn().await;
            (waited, job.name, job.priority) = (Some(arrived.elapsed()), name.into(), priority);
            // The place lasts until the thread has really stopped, so that the bounds hold.
            let thread = task::spawn_blocking(move || {
                let (proof, report) = stand_in::run(job, || work::prove(kind, request));
                drop(place);
                if let Some(Error::Poisoned(cause)) = &report.error {
                    daemon.halt(Halt::Poisoned(cause.clone()));
                }
                (proof, report)
            });
            let proof;
            (proof, report) = thread.await?;
            proof?
        };
        let expiry = async {
            let Some(deadline) = deadline else { return future::pending().await };
            time::sleep_until(deadline.into()).await
        };
        let outcome = tokio::select! {
            biased;
            halted = self.until_halted() => Err(halted),
            () = expiry => Err((Ending::TimedOut, "the request's deadline passed; allow it longer".into())),
            proof = proving => proof.map_err(|error| {
                (Ending::Failed, report.error.as_ref().map_or_else(|| format!("{error:#}"), Error::to_string))
            }),
        };
        let (proof, ending, mut cause) = match outcome {
            Ok(proof) => (proof, Ending::Completed, String::new()),
            Err((ending, cause)) => (Vec::new(), ending, cause),
        };
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        (finish.ending, finish.cause) = (ending, cause.clone());
        let total = arrived.elapsed();
        let times =
            [waited.unwrap_or(total), report.loading, report.synthesis, report.proving, total];
        if ending == Ending::Completed {
            let stages = ["queue", "key", "synthesis", "proving", "total"].into_iter().zip(times);
            stages.for_each(|(stage, time)| self.metrics.time(name, stage, time));
        }
        let [queue_wait_ms, srs_load_ms, synthesis_ms, gpu_compute_ms, total_ms] =
            times.map(milliseconds);
        Ok(ProofResult {
            job_id,
            status: ending as i32,
            proof,
            error_message: cause,
            queue_wait_ms,
            srs_load_ms,
            synthesis_ms,
            gpu_compute_ms,
            total_ms,
        })
    }

    pub fn status(&self) -> StatusResponse {
        let loaded_srs = Vec::from_iter(self.prover.keys().into_iter().map(|key| KeyStatus {
            circuit_id: key.path.file_stem().unwrap_or_default().to_string_lossy().into(),
            size_bytes: key.bytes as u64,
            ref_count: key.users as u32,
        }));
        let queues = self.queue.counts().map(|(kind, [waiting, running])| QueueStatus {
            proof_kind: kind.name().into(),
            pending: waiting as u32,
            in_progress: running as u32,
        });
        let [failed, completed] = self.metrics.totals.each_ref().map(|total| total.load(Relaxed));
        StatusResponse {
            gpus: self.gpus.clone(),
            pinned_memory_bytes: loaded_srs.iter().map(|key| key.size_bytes).sum(),
            pinned_memory_limit_bytes: self.prover.host_memory() as u64,
            loaded_srs,
            queues: queues.collect(),
            total_proofs_completed: completed,
            total_proofs_failed: failed,
            uptime_seconds: self.started.elapsed().as_secs(),
        }
    }

    pub fn metrics_text(&self) -> String {
        let key_bytes = self.prover.keys().iter().map(|key| key.bytes).sum();
        self.metrics.text(&self.queue, key_bytes, self.restarts)
    }
}
