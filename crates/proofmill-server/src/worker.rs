//! Claiming durable jobs and proving them. A standalone server runs a worker too.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use proofmill::Priority;
use tokio::{sync::watch, time::sleep};

use crate::{
    admission::LoadCounter,
    backoff::{Backoff, Subject},
    catalog::{Catalog, Circuit},
    failure::{Code, Outcome},
    payload::{BodyType, Payload},
    phase::{Lifetime, Phase},
    pipeline::{Pipeline, Request},
    prover::VerifiedProof,
    queue::{Claim, ClaimFilter, Job},
    semaphore::Running,
    state::State,
};

/// How long a worker leaves a new job to workers that already have its key loaded. This also rate-limits idle
/// workers' queries.
const HEAD_START: Duration = Duration::from_millis(50);
/// A worker chooses among the circuits of this many jobs at the head of the queue, unless it can take none of them.
const LOOK_AHEAD: i64 = 256;
const RETRY_EVERY: Duration = Duration::from_millis(250);
/// How long to keep trying to record an outcome while the database is unavailable.
const DELIVERY_TIME: Duration = Duration::from_secs(3600);
/// After this many failures to store an outcome while heartbeats succeed, the failure is stored instead.
const MAX_REFUSALS: u32 = 3;

pub(crate) struct Worker {
    pub(crate) state: Arc<State>,
    pub(crate) catalog: Catalog,
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) lifetime: Lifetime,
    pub(crate) claim_timeout: Duration,
    /// The jobs in progress, which a drain waits for.
    pub(crate) busy: Arc<LoadCounter>,
    pub(crate) backoff: Backoff,
}

impl Worker {
    /// Each body type has its own claim loop, since an input spends most of its time in witness generation.
    pub(crate) fn start(self) {
        let worker = Arc::new(self);
        for form in BodyType::ALL {
            tokio::spawn(worker.clone().claim_all(form));
        }
    }

    async fn claim_all(self: Arc<Self>, form: BodyType) {
        let (held, mut arrivals) =
            (watch::Sender::<Running>::default(), self.state.queue.events.on_arrival(form));
        let (mut freed, mut only_warm, mut is_down) = (held.subscribe(), false, false);
        while self.lifetime.is_serving() {
            let (running, width) = (*freed.borrow_and_update(), self.pipeline.width(form));
            let (_, reservation) = self.busy.add(0);
            let claim = match proofmill::Priority::ALL
                .iter()
                .copied()
                .find(|&rank| running.has_room(rank, width))
            {
                Some(min_priority) => self.claim(form, min_priority, only_warm).await,
                None => Ok(None),
            };
            if let Some(failure) =
                claim.as_ref().err().filter(|_| !is_down && form == BodyType::Witness)
            {
                tracing::warn!("no job can be claimed: {}", failure.message);
            }
            is_down = claim.is_err();
            if let Ok(Some(claim)) = claim {
                let (worker, held, rank) =
                    (self.clone(), held.clone(), claim.job.priority as usize);
                held.send_modify(|running| running.0[rank] += 1);
                tokio::spawn(async move {
                    let _reservation = reservation;
                    let slot = scopeguard::guard((), |()| {
                        held.send_modify(|running| running.0[rank] -= 1)
                    });
                    if worker.attempt(&claim, slot).await {
                        worker.state.store.discard(&claim.job.id).await;
                    }
                });
                only_warm = false;
                continue;
            }
            drop(reservation);
            let is_new = tokio::select! {
                _ = freed.changed() => false,
                () = sleep(HEAD_START), if only_warm => false,
                is_new = arrivals.next(), if !only_warm => is_new,
            };
            only_warm = is_new && !self.state.is_alone();
        }
    }

    /// Skips jobs that this worker can't prove. They wait for another worker, or for their key.
    async fn claim(
        &self,
        form: BodyType,
        min_priority: Priority,
        only_warm: bool,
    ) -> Outcome<Option<Claim>> {
        let (warm, timeout) = (&self.pipeline.prover.status().warm, self.claim_timeout);
        let suits = |circuit: &Circuit| {
            circuit.max_body_bytes(form).is_ok()
                && !self.backoff.is_paused(&circuit.name)
                && (!only_warm || warm.contains(&circuit.name))
        };
        if !self.pipeline.prover.is_running() {
            return Ok(None);
        }
        for limit in [LOOK_AHEAD, i64::MAX] {
            let (names, counts): (_, Vec<i64>) =
                self.state.queue.ready(form, min_priority, limit).await?.into_iter().unzip();
            let suitable = self.catalog.among(names).await.into_iter().filter(suits);
            let circuits = &Vec::from_iter(suitable.map(|circuit| circuit.name));
            let filter = ClaimFilter { form, min_priority, circuits, warm, timeout };
            if !circuits.is_empty()
                && let Some(claim) = self.state.queue.claim(&filter).await?
            {
                return Ok(Some(claim));
            }
            if counts.iter().sum::<i64>() < limit {
                break;
            }
        }
        Ok(None)
    }

    /// Runs one attempt, and returns whether the job has ended. `slot` counts it among the running jobs.
    async fn attempt(&self, claim: &Claim, slot: impl Send) -> bool {
        let (queue, id) = (&self.state.queue, &claim.job.id);
        let work = async {
            let body = self
                .state
                .store
                .fetch(id)
                .await
                .inspect_err(|_| self.backoff.failed(Subject::Store))?;
            self.backoff.succeeded(&Subject::Store);
            self.prove(&claim.job, body).await
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = self.send_heartbeats(claim) => {
                tracing::info!("the job {id} was cancelled, or has gone to another worker");
                return false;
            }
            () = self.lifetime.reached(Phase::Stopping) => {
                // If this fails, the claim expires by itself.
                let _ = queue.release(claim).await;
                return false;
            }
        };
        let circuit = Subject::Circuit(claim.job.circuit.clone());
        match &outcome {
            Ok(_) => self.backoff.succeeded(&circuit),
            Err(failure) if !failure.code.is_transient() => {}
            Err(failure) if failure.uses_attempt => {
                tracing::warn!(
                    "attempt {} of the job {id} failed: {}",
                    claim.job.attempts,
                    failure.message
                );
            }
            Err(failure) => {
                tracing::warn!("the job {id} has to wait: {}", failure.message);
                if failure.code == Code::ProverFailed {
                    self.backoff.failed(circuit);
                }
            }
        }
        self.deliver(claim, outcome, slot).await
    }

    /// Records an outcome, and returns whether the job has ended. If the database fails, this frees `slot`
    /// for another job and retries.
    async fn deliver(
        &self,
        claim: &Claim,
        mut outcome: Outcome<VerifiedProof>,
        slot: impl Send,
    ) -> bool {
        let (queue, id, started) = (&self.state.queue, &claim.job.id, Instant::now());
        let (mut slot, mut refusals) = (Some(slot), 0);
        while started.elapsed() < DELIVERY_TIME {
            match queue.settle(claim, &outcome).await {
                Ok(Some(job)) => return job.has_ended(),
                Ok(None) => {
                    tracing::info!(
                        "the job {id} is no longer this worker's, so its outcome is dropped"
                    );
                    return false;
                }
                Err(failure) => {
                    if slot.take().is_some() {
                        tracing::warn!(
                            "the outcome of the job {id} isn't stored yet: {}",
                            failure.message
                        );
                    }
                    refusals += u32::from(queue.heartbeat(claim).await.is_ok());
                    if refusals == MAX_REFUSALS {
                        outcome = Err(failure);
                    }
                    sleep(RETRY_EVERY).await;
                }
            }
        }
        tracing::warn!("the outcome of the job {id} is given up, so the job will run again");
        false
    }

    /// Sends heartbeats, and returns once the claim is lost.
    async fn send_heartbeats(&self, claim: &Claim) {
        let (queue, mut pause) = (&self.state.queue, self.claim_timeout / 4);
        let mut ending = queue.events.on_end(&claim.job.id);
        loop {
            tokio::select! {
                () = sleep(pause) => {}
                () = async { while !ending.next().await {} } => {}
            }
            pause = match queue.heartbeat(claim).await {
                Ok(true) => self.claim_timeout / 4,
                Ok(false) => return,
                Err(_) => RETRY_EVERY,
            };
        }
    }

    async fn prove(&self, job: &Job, body: Outcome<Option<Payload>>) -> Outcome<VerifiedProof> {
        let circuit = self.catalog.find(&job.circuit).await?;
        // A changed input could give a valid proof of something else.
        let body = match body? {
            Some(body) if body.digest().await? == job.digest => body,
            _ => {
                return Err(Code::StateUnavailable.because(
                    "the job's body is missing or changed in the store; restore it, or delete the job and send it again",
                ));
            }
        };
        self.pipeline.prove(Request { circuit, form: job.form, priority: job.priority, body }).await
    }
}
