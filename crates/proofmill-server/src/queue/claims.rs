//! Claiming a job, renewing the claim, and releasing it. A claim is a lease with a fencing token.
//!
//! The `claim` column holds the token: it is set only while the job runs, and is new for each attempt. Every
//! update by a worker must match its token, so a worker that was presumed dead can change nothing.

use std::time::Duration;

use proofmill::Priority;
use serde_json::json;

use super::{
    Job, Queue,
    database::Value::{self, Integer, Text},
    text_of,
};
use crate::{
    failure::{Code, Outcome},
    payload::BodyType,
    prover::VerifiedProof,
    system::random_id,
};

/// A warm circuit's job goes ahead of those of its priority that are up to this much older.
const WARM_LEAD: Duration = Duration::from_secs(30);
/// The bounds on a job's retry delay.
const MIN_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(64);

/// Which jobs a worker will take.
pub struct ClaimFilter<'a> {
    pub form: BodyType,
    pub min_priority: Priority,
    /// The circuits that the worker can prove.
    pub circuits: &'a [String],
    pub warm: &'a [String],
    /// How long the claim lasts without a heartbeat.
    pub timeout: Duration,
}

/// Which claims are taken back.
#[derive(Clone, Copy)]
pub(crate) enum Lost {
    /// Every claim, when no worker can be alive.
    All,
    /// The claims whose heartbeat is overdue.
    Lapsed,
    /// The same claims, when this process is the only worker. It is alive, so the database was at fault, and
    /// the attempts aren't counted.
    LapsedOwn,
}

pub struct Claim {
    pub job: Job,
    fence: String,
    timeout: Duration,
}

/// Queues a job again after the delay `$2` with the error `$1`, or fails it after its last attempt.
const REQUEUE_OR_FAIL: &str = "claim = NULL, error = $1, \
    status = CASE WHEN attempts < most_attempts THEN 'queued' ELSE 'failed' END, \
    due = NOW + CASE WHEN attempts < most_attempts THEN $2 ELSE retention END";

/// Queues a job again after the delay `$2`, without counting the attempt.
const REQUEUE_UNCOUNTED: &str = "claim = NULL, error = coalesce($1, error), status = 'queued', \
    attempts = attempts - 1, due = NOW + $2";

/// A JSON array of circuit names, hex-encoded to match `CIRCUIT_HEX`.
fn hex_list(names: &[String]) -> String {
    let hex = |name: &String| String::from_iter(name.bytes().map(|byte| format!("{byte:02x}")));
    json!(Vec::from_iter(names.iter().map(hex))).to_string()
}

impl Claim {
    /// How old the job was when it was claimed.
    fn age(&self) -> Duration {
        Duration::from_millis((self.job.due - self.job.created).max(0) as u64)
            .saturating_sub(self.timeout)
    }
}

/// The jobs of the form `$1` and the priority `$2` or more that may start now.
const READY: &str =
    "FROM proofmill_jobs WHERE status = 'queued' AND form = $1 AND priority >= $2 AND due <= NOW";

impl Queue {
    /// The circuits of the first `limit` jobs that may start, each with its number of those jobs.
    pub(crate) async fn ready(
        &self,
        form: BodyType,
        min_priority: Priority,
        limit: i64,
    ) -> Outcome<Vec<(String, i64)>> {
        let statement = format!(
            "SELECT circuit, count(*) FROM (SELECT circuit {READY} ORDER BY priority DESC, created LIMIT $3) AS head \
             GROUP BY circuit"
        );
        let parameters = [form.media_type().into(), Integer(min_priority as i64), Integer(limit)];
        self.database.rows(&statement, &parameters).await
    }

    /// The oldest job of the highest priority, unless a warm circuit has one that is nearly as old.
    pub async fn claim(&self, wanted: &ClaimFilter<'_>) -> Outcome<Option<Claim>> {
        let ready = format!("{READY} AND CIRCUIT_HEX AMONG[$3]");
        let first = "ORDER BY priority DESC, created LIMIT 1";
        let statement = format!(
            "WITH head AS (SELECT priority, created {ready} {first}) \
             UPDATE proofmill_jobs SET status = 'running', attempts = attempts + 1, claim = $6, due = NOW + $7 \
             WHERE id = coalesce(\
                 (SELECT id {ready} AND priority = (SELECT priority FROM head) \
                  AND created <= (SELECT created FROM head) + $5 AND CIRCUIT_HEX AMONG[$4] {first} UNLESS_TAKEN), \
                 (SELECT id {ready} {first} UNLESS_TAKEN))"
        );
        let [circuits, warm] = [wanted.circuits, wanted.warm].map(hex_list);
        let (fence, timeout) = (random_id()?, wanted.timeout);
        let parameters = [
            wanted.form.media_type().into(),
            Integer(wanted.min_priority as i64),
            circuits.as_str().into(),
            warm.as_str().into(),
            WARM_LEAD.into(),
            fence.as_str().into(),
            timeout.into(),
        ];
        let job = self.change(&statement, &parameters).await?.pop();
        Ok(job.map(|job| Claim { job, fence, timeout }))
    }

    /// Updates the job if the fencing token still matches. Returns `None` if the claim has been lost.
    async fn fenced(
        &self,
        claim: &Claim,
        changes: &str,
        parameters: &[Value<'_>],
    ) -> Outcome<Option<Job>> {
        let (id, fence) = (parameters.len() + 1, parameters.len() + 2);
        let statement =
            format!("UPDATE proofmill_jobs SET {changes} WHERE id = ${id} AND claim = ${fence}");
        let parameters =
            [parameters, &[claim.job.id.as_str().into(), claim.fence.as_str().into()]].concat();
        Ok(self.change(&statement, &parameters).await?.pop())
    }

    /// Renews the claim, and returns whether it still holds.
    pub(crate) async fn heartbeat(&self, claim: &Claim) -> Outcome<bool> {
        Ok(self.fenced(claim, "due = NOW + $1", &[claim.timeout.into()]).await?.is_some())
    }

    /// Records an attempt's outcome, unless the claim has been lost.
    pub async fn settle(
        &self,
        claim: &Claim,
        outcome: &Outcome<VerifiedProof>,
    ) -> Outcome<Option<Job>> {
        let (result, error) =
            (outcome.as_ref().ok().map(text_of), outcome.as_ref().err().map(text_of));
        if let Some(failure) = outcome.as_ref().err().filter(|failure| failure.code.is_transient())
        {
            // Both backoffs are exponential: for uncounted attempts, the delay grows with the job's age.
            let (changes, delay) = match failure.uses_attempt {
                true => (REQUEUE_OR_FAIL, MIN_DELAY * (1 << (claim.job.attempts - 1).clamp(0, 16))),
                false => (REQUEUE_UNCOUNTED, claim.age() / 2),
            };
            let delay = delay.clamp(MIN_DELAY, MAX_DELAY);
            return self.fenced(claim, changes, &[Text(error.as_deref()), delay.into()]).await;
        }
        let status = if outcome.is_ok() { "succeeded" } else { "failed" };
        let changes = "status = $1, result = $2, error = $3, claim = NULL, due = NOW + retention";
        self.fenced(
            claim,
            changes,
            &[status.into(), Text(result.as_deref()), Text(error.as_deref())],
        )
        .await
    }

    /// Gives a job back for any worker to take at once, with the attempt uncounted.
    pub(crate) async fn release(&self, claim: &Claim) -> Outcome<Option<Job>> {
        self.fenced(claim, REQUEUE_UNCOUNTED, &[Text(None), Integer(0)]).await
    }

    /// Takes back the claims of workers that have died. That counts as an attempt, since a job may be
    /// what kills them.
    pub(crate) async fn reclaim(&self, which: Lost) -> Outcome<Vec<Job>> {
        let failure = Code::WorkerLost
            .because("the worker died or fell silent during the job; check its log and its memory");
        let (changes, condition) = match which {
            Lost::All => (REQUEUE_OR_FAIL, ""),
            Lost::Lapsed => (REQUEUE_OR_FAIL, "AND due < NOW"),
            Lost::LapsedOwn => (REQUEUE_UNCOUNTED, "AND due < NOW"),
        };
        let statement = format!(
            "UPDATE proofmill_jobs SET {changes} WHERE id IN \
             (SELECT id FROM proofmill_jobs WHERE status = 'running' {condition} UNLESS_TAKEN)"
        );
        self.change(&statement, &[text_of(&failure).as_str().into(), Integer(0)]).await
    }
}
