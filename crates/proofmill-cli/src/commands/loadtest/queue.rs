//! The statements that a job costs its database, with nothing between them.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use clap::{Args, value_parser};
use proofmill::{Priority, Result};
use proofmill_server::{
    BodyType, JobPolicy, VerifiedProof, joined,
    queue::{Address, ClaimFilter, Database, NewJob, Queue},
    random_id,
};
use serde_json::json;

use super::{Findings, latencies, wrong};

const HOUR: Duration = Duration::from_secs(3600);
const POLICY: JobPolicy = JobPolicy { attempts: 1, timeout: HOUR, retention: HOUR };
const CIRCUITS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Args)]
pub struct Settings {
    /// The database, as postgres://USER@HOST/NAME
    #[arg(long, value_name = "URL", env = "PROOFMILL_DATABASE", hide_env_values = true)]
    database: String,
    /// How many jobs pass through
    #[arg(long, value_name = "N", default_value = "20000", value_parser = value_parser!(u32).range(1..))]
    jobs: u32,
    /// How many others wait in the queue meanwhile
    #[arg(long, value_name = "N", default_value = "100")]
    backlog: u32,
    /// How many statements are in progress at once
    #[arg(long, value_name = "N", default_value = "16", value_parser = value_parser!(u16).range(1..))]
    connections: u16,
}

/// What a server does for a new job.
async fn submit(queue: &Queue, number: u32) -> Result<()> {
    let (id, circuit) = (&random_id()?, CIRCUITS[number as usize % CIRCUITS.len()]);
    let (form, priority, digest) = (BodyType::Witness, Priority::Normal, &id.repeat(2));
    queue.keyed(circuit, id).await?;
    queue.backlog().await?;
    let job =
        NewJob { id, circuit, form, bytes: 32 << 20, digest, idempotency_key: Some(id), priority };
    Ok(queue.insert(&job, POLICY).await.map(drop)?)
}

/// What a worker does for a job, and a server to answer its client. It gives the job's id.
async fn complete(queue: &Queue, number: u32) -> Result<String> {
    let (circuits, warm) = (CIRCUITS.map(String::from), number as usize % CIRCUITS.len());
    let (form, min_priority, warm) =
        (BodyType::Witness, Priority::Background, &circuits[warm..=warm]);
    let wanted = ClaimFilter { form, min_priority, circuits: &circuits, warm, timeout: HOUR };
    let claim = loop {
        if let Some(claim) = queue.claim(&wanted).await? {
            break claim;
        }
    };
    let id = &claim.job.id;
    // It is as long as a Groth16 proof.
    let proven =
        VerifiedProof { proof: id.repeat(22).into(), public: json!([id]), device: "none".into() };
    queue.settle(&claim, &Ok(proven)).await?;
    match queue.get(id).await?.and_then(|job| job.result) {
        Some(result) if result.public == json!([id]) => Ok(id.clone()),
        _ => Err(wrong("a job doesn't have the result that it was given")),
    }
}

impl Settings {
    pub(super) async fn run(&self) -> Result<Findings> {
        let schema = format!("proofmill_loadtest_{}", random_id()?);
        let mut address = Address::parse(&self.database)?;
        address.options = address.options.options([("search_path", &schema)]);
        let database = Database::postgres(address, u32::from(self.connections) + 2).await?;
        let execute = async |statement: &str| database.rows::<(String,)>(statement, &[]).await;
        execute(&format!("CREATE SCHEMA {schema}")).await?;
        // A pooler may drop the option, which would leave the benchmark in a fleet's own table.
        let findings = match execute("SELECT current_schema()").await? == [(schema.clone(),)] {
            true => self.measure(database.clone()).await,
            false => Err(proofmill::Error::Usage(
                "the connection ignores its search_path; connect to the database directly".into(),
            )),
        };
        execute(&format!("DROP SCHEMA {schema} CASCADE")).await?;
        findings
    }

    async fn measure(&self, database: Database) -> Result<Findings> {
        let (queue, jobs) = (Arc::new(Queue::open(database).await?), self.jobs);
        for number in 0..self.backlog {
            submit(&queue, number).await?;
        }
        let (next, started) = (Arc::new(AtomicU32::new(0)), Instant::now());
        let lanes = Vec::from_iter((0..self.connections).map(|_| {
            let (queue, next) = (queue.clone(), next.clone());
            tokio::spawn(async move {
                let mut done = Vec::new();
                while let number = next.fetch_add(1, Relaxed)
                    && number < jobs
                {
                    let began = Instant::now();
                    submit(&queue, number).await?;
                    done.push((complete(&queue, number).await?, began.elapsed()));
                }
                Result::Ok(done)
            })
        }));
        let (mut ids, mut times) = (HashSet::new(), Vec::new());
        for lane in lanes {
            for (id, time) in joined(lane).await? {
                ids.insert(id);
                times.push(time);
            }
        }
        let rate = f64::from(jobs) / started.elapsed().as_secs_f64();
        let [queued, running] = queue.backlog().await?.map(|load| load.jobs);
        if (ids.len(), queued, running) != (jobs as usize, self.backlog.into(), 0) {
            return Err(wrong("a job was lost, or claimed twice"));
        }
        let (latency, latency_json) = latencies(times);
        let text = format!(
            "{rate:.0} jobs/s: {jobs} jobs, each claimed once, on {} connections with {} others queued\n\
             a job's six statements: {latency}\n",
            self.connections, self.backlog
        );
        let json = json!({
            "jobs_per_second": rate, "jobs": jobs, "connections": self.connections, "backlog": self.backlog,
            "latency_ms": latency_json,
        });
        Ok(Findings { text, json, failure: None })
    }
}
