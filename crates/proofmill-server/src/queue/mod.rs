//! The durable queue. Every change to a job is one statement, which is the same in both databases.

mod address;
mod claims;
mod database;
mod events;
mod job;
mod pool;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub use address::Address;
pub(crate) use claims::Lost;
pub use claims::{Claim, ClaimFilter};
pub use database::Database;
pub use job::Job;
use proofmill::Priority;

use self::{
    database::Value::{self, Integer, Text},
    events::Events,
    job::{COLUMNS, Fields},
};
use crate::{
    admission::Load,
    failure::{Code, Outcome},
    payload::BodyType,
    settings::JobPolicy,
    system::random_id,
};

/// The index on ended jobs has this very condition.
const ENDED: &str = "status NOT IN ('queued', 'running')";
/// The most results that one statement deletes.
const MAX_PURGED: usize = 1000;
/// A probe's row is larger than a usual result, so that it doesn't fit where that wouldn't.
const PROBE_BYTES: usize = 16 << 10;

pub struct NewJob<'a> {
    pub id: &'a str,
    pub circuit: &'a str,
    pub form: BodyType,
    pub bytes: u64,
    pub digest: &'a str,
    pub idempotency_key: Option<&'a str>,
    pub priority: Priority,
}

pub struct Queue {
    database: Database,
    /// Tells this queue's witnesses from another's in the same store.
    pub(crate) name: String,
    pub(crate) events: Events,
    /// Whether deleted jobs may still be in the database's log.
    has_deleted_jobs_in_log: AtomicBool,
}

/// JSON in ASCII, which a database of any encoding can hold. A message may quote a client's input.
fn text_of(value: &impl serde::Serialize) -> String {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x80) => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    let text = serde_json::json!(value).to_string();
    if text.is_ascii() { text } else { text.encode_utf16().map(escaped).collect() }
}

impl Queue {
    pub async fn open(database: Database) -> Outcome<Self> {
        let (name, events) = (database.migrate().await?, Events::start(&database));
        Ok(Self { database, name, events, has_deleted_jobs_in_log: true.into() })
    }

    /// Writes a row and deletes it. It is one of a job that ended long ago, so it is purged if it is left.
    pub(crate) async fn probe(&self) -> Outcome<()> {
        let (id, filling) = (random_id()?, " ".repeat(PROBE_BYTES));
        let insert = "INSERT INTO proofmill_jobs (id, circuit, form, bytes, digest, priority, most_attempts, \
             deadline, retention, created, due, status) VALUES ($1, '', '', 0, $2, 0, 0, 0, 0, 0, 0, 'cancelled')";
        self.database
            .rows::<(String,)>(insert, &[id.as_str().into(), filling.as_str().into()])
            .await?;
        let delete = "DELETE FROM proofmill_jobs WHERE id = $1";
        self.database.rows::<(String,)>(delete, &[id.as_str().into()]).await.map(drop)
    }

    /// Leaves no trace of deleted jobs. What can't be done now is done by the next call.
    async fn scrub(&self, has_deleted: bool) {
        if (self.has_deleted_jobs_in_log.swap(false, SeqCst) || has_deleted)
            && !self.database.empty_log().await
        {
            self.has_deleted_jobs_in_log.store(true, SeqCst);
        }
    }

    async fn select(&self, condition: &str, parameters: &[Value<'_>]) -> Outcome<Option<Job>> {
        let statement = format!("SELECT {COLUMNS} FROM proofmill_jobs WHERE {condition}");
        self.database.rows(&statement, parameters).await?.pop().map(Job::new).transpose()
    }

    /// Runs a statement, and announces the jobs that it has ended or queued.
    async fn change(&self, statement: &str, parameters: &[Value<'_>]) -> Outcome<Vec<Job>> {
        let statement = format!("{statement} RETURNING {COLUMNS}");
        let rows: Vec<Fields> = self.database.rows(&statement, parameters).await?;
        let jobs: Vec<_> = rows.into_iter().map(Job::new).collect::<Outcome<_>>()?;
        for job in jobs.iter().filter(|job| job.status != "running") {
            self.events.announce(if job.has_ended() { &job.id } else { job.form.media_type() });
        }
        Ok(jobs)
    }

    /// The queued jobs, and the running ones.
    pub async fn backlog(&self) -> Outcome<[Load; 2]> {
        let total = |status| {
            format!(
                "SELECT '{status}', count(*), CAST(coalesce(sum(bytes), 0) AS BIGINT) \
                 FROM proofmill_jobs WHERE status = '{status}'"
            )
        };
        let statement = ["queued", "running"].map(total).join(" UNION ALL ");
        let mut loads = [Load::default(); 2];
        for (status, jobs, bytes) in
            self.database.rows::<(String, i64, i64)>(&statement, &[]).await?
        {
            loads[usize::from(status == "running")] =
                Load { jobs: jobs as u64, bytes: bytes as u64 };
        }
        Ok(loads)
    }

    /// Returns `None` if another job of the circuit has its idempotency key.
    pub async fn insert(&self, job: &NewJob<'_>, policy: JobPolicy) -> Outcome<Option<Job>> {
        let statement = "INSERT INTO proofmill_jobs (id, circuit, form, bytes, digest, idempotency_key, \
             priority, most_attempts, deadline, retention, created, due, status) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, NOW + $9, $10, NOW, 0, 'queued') ON CONFLICT DO NOTHING";
        let parameters = [
            job.id.into(),
            job.circuit.into(),
            job.form.media_type().into(),
            Integer(job.bytes as i64),
            job.digest.into(),
            Text(job.idempotency_key),
            Integer(job.priority as i64),
            Integer(policy.attempts.into()),
            policy.timeout.into(),
            policy.retention.into(),
        ];
        Ok(self.change(statement, &parameters).await?.pop())
    }

    pub async fn get(&self, id: &str) -> Outcome<Option<Job>> {
        self.select("id = $1", &[id.into()]).await
    }

    pub async fn keyed(&self, circuit: &str, key: &str) -> Outcome<Option<Job>> {
        self.select("circuit = $1 AND idempotency_key = $2", &[circuit.into(), key.into()]).await
    }

    /// It is `None` unless the job had yet to end.
    pub(crate) async fn cancel(&self, id: &str) -> Outcome<Option<Job>> {
        let statement = format!(
            "UPDATE proofmill_jobs SET status = 'cancelled', claim = NULL, error = NULL, \
             due = NOW + retention WHERE id = $1 AND NOT ({ENDED})"
        );
        Ok(self.change(&statement, &[id.into()]).await?.pop())
    }

    /// Deletes a job, if it has ended.
    pub(crate) async fn erase(&self, id: &str) -> Outcome<Option<Job>> {
        let statement =
            "DELETE FROM proofmill_jobs WHERE id = $1 AND claim IS NULL AND status <> 'queued'";
        let job = self.change(statement, &[id.into()]).await?.pop();
        self.scrub(job.is_some()).await;
        Ok(job)
    }

    /// Fails the queued jobs that have waited too long.
    pub(crate) async fn expire(&self) -> Outcome<Vec<Job>> {
        let failure = Code::Expired.because(
            "the job wasn't proved in time; check that a worker has its circuit, and the log, and send it again",
        );
        let statement = "UPDATE proofmill_jobs SET status = 'failed', error = $1, due = NOW + retention \
             WHERE id IN (SELECT id FROM proofmill_jobs WHERE status = 'queued' AND deadline < NOW LIMIT 1000 UNLESS_TAKEN)";
        self.change(statement, &[text_of(&failure).as_str().into()]).await
    }

    /// Deletes the results whose time is up.
    pub(crate) async fn purge(&self) -> Outcome<()> {
        let statement = format!(
            "DELETE FROM proofmill_jobs WHERE id IN (SELECT id FROM proofmill_jobs \
             WHERE {ENDED} AND due < NOW LIMIT {MAX_PURGED} UNLESS_TAKEN) RETURNING id"
        );
        loop {
            let purged = self.database.rows::<(String,)>(&statement, &[]).await?.len();
            self.scrub(purged > 0).await;
            if purged < MAX_PURGED {
                return Ok(());
            }
        }
    }

    /// Each circuit and form that has queued jobs, and how many.
    pub(crate) async fn waiting(&self) -> Outcome<Vec<(String, String, i64)>> {
        let statement = "SELECT circuit, form, count(*) FROM proofmill_jobs WHERE status = 'queued' GROUP BY circuit, form";
        self.database.rows(statement, &[]).await
    }

    /// Those of these jobs that exist, and whether each has ended.
    pub(crate) async fn endings(&self, ids: &[&str]) -> Outcome<Vec<(String, bool)>> {
        let statement = format!("SELECT id, {ENDED} FROM proofmill_jobs WHERE id AMONG[$1]");
        self.database.rows(&statement, &[serde_json::json!(ids).to_string().as_str().into()]).await
    }
}
