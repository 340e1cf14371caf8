//! The client's operations on durable jobs: submit, follow and delete.

use std::sync::Arc;

use crate::{
    admission::{Load, LoadCounter, Reservation},
    failure::{Code, Failure, Outcome},
    pipeline::Request,
    prover::VerifiedProof,
    queue::{Job, NewJob},
    settings::JobPolicy,
    state::State,
    system::{is_id, joined, random_id},
};

pub(crate) struct Jobs {
    pub(crate) state: Arc<State>,
    bound: Load,
    policy: JobPolicy,
    /// Jobs that are still being stored, which already count against the queue's limit.
    arriving: LoadCounter,
}

fn unknown() -> Failure {
    Code::UnknownJob.because("there is no such job, or its result has been deleted; check the id")
}

impl Jobs {
    pub(crate) fn new(state: Arc<State>, bound: Load, policy: JobPolicy) -> Arc<Self> {
        Arc::new(Self { state, bound, policy, arriving: LoadCounter::default() })
    }

    /// Returns the job, and whether it is new. The work is spawned so that a client's disconnecting can't
    /// leave a body in the store with no job.
    pub(crate) async fn submit(
        self: Arc<Self>,
        request: Request,
        reservation: Reservation,
        key: Option<String>,
    ) -> Outcome<(Job, bool)> {
        joined(tokio::spawn(async move {
            let _reservation = reservation;
            self.store(&request, key.as_deref()).await
        }))
        .await
    }

    async fn store(
        &self,
        request: &Request,
        idempotency_key: Option<&str>,
    ) -> Outcome<(Job, bool)> {
        let (State { queue, store, .. }, &Request { form, priority, ref body, .. }) =
            (&*self.state, request);
        let (id, circuit, digest) = (&random_id()?, &request.circuit.name, &body.digest().await?);
        let job = NewJob { id, circuit, form, bytes: body.len, digest, idempotency_key, priority };
        if let Some(earlier) = self.earlier(&job).await? {
            return Ok((earlier, false));
        }
        let (others, _arriving) = self.arriving.add(body.len);
        let [queued, running] = queue.backlog().await?;
        self.bound.admits(queued + running + others, body.len, priority)?;
        store.put(id, body).await?;
        // If this fails the job may exist all the same, so its body is left to the sweeper.
        if let Some(inserted) = queue.insert(&job, self.policy).await? {
            return Ok((inserted, true));
        }
        store.discard(id).await;
        let vanished = || {
            Code::IdempotencyConflict
                .because("the job with this Idempotency-Key was just deleted; send it again")
        };
        Ok((self.earlier(&job).await?.ok_or_else(vanished)?, false))
    }

    async fn earlier(&self, job: &NewJob<'_>) -> Outcome<Option<Job>> {
        let Some(key) = job.idempotency_key else { return Ok(None) };
        match self.state.queue.keyed(job.circuit, key).await? {
            Some(earlier) if (earlier.form, &*earlier.digest) != (job.form, job.digest) => {
                Err(Code::IdempotencyConflict.because(format_args!(
                    "the job {} has this Idempotency-Key and another body; use a new key for a new job",
                    earlier.id
                )))
            }
            earlier => Ok(earlier),
        }
    }

    /// Returns the job once it has ended, or in its current state when `until` completes.
    pub(crate) async fn follow(&self, id: &str, until: impl Future<Output = ()>) -> Outcome<Job> {
        if !is_id(id) {
            return Err(unknown());
        }
        let (mut ending, mut until) = (self.state.queue.events.on_end(id), std::pin::pin!(until));
        loop {
            let job = self.state.queue.get(id).await?.ok_or_else(unknown)?;
            if job.has_ended() {
                return Ok(job);
            }
            tokio::select! {
                biased;
                _ = ending.next() => {}
                () = &mut until => return Ok(job),
            }
        }
    }

    /// Cancels a job, or deletes one that has ended.
    pub(crate) async fn delete(&self, id: &str) -> Outcome<Job> {
        let State { queue, store, .. } = &*self.state;
        if !is_id(id) {
            return Err(unknown());
        }
        let job = match queue.cancel(id).await? {
            Some(cancelled) => cancelled,
            None => queue.erase(id).await?.ok_or_else(unknown)?,
        };
        store.discard(id).await;
        Ok(job)
    }

    /// Proves a synchronous request on a worker, as a temporary job. Dropping the future cancels the job.
    pub(crate) async fn prove(
        self: Arc<Self>,
        request: Request,
        reservation: Reservation,
    ) -> Outcome<VerifiedProof> {
        let (_waiting, caller_gone) = tokio::sync::oneshot::channel::<()>();
        let task = async move {
            let _reservation = reservation;
            let (Job { id, .. }, _) = self.store(&request, None).await?;
            drop(request);
            let followed = self.follow(&id, async { drop(caller_gone.await) }).await;
            // If this fails, the job runs to its end and its result expires as usual.
            let _ = self.delete(&id).await;
            let Job { result, error, .. } = followed?;
            result.ok_or_else(|| {
                error.unwrap_or_else(|| Code::Cancelled.because("the job was cancelled"))
            })
        };
        joined(tokio::spawn(task)).await
    }
}
