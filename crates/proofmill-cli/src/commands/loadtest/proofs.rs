//! Many clients, each sending its next request when its last is answered.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt::Write,
    fs,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use clap::{Args, value_parser};
use proofmill::{
    Engine, Error, ErrorKind, PreparedKey, Priority, Result, Source, VerifyingKey, Witness,
};
use proofmill_host::size;
use proofmill_server::{Answer, BodyType, Client, Connection, joined, seconds};
use rayon::prelude::*;
use serde_json::{Map, Value, json};
use tokio::{runtime::Runtime, time::sleep};

use super::{Findings, latencies, wrong};

/// The library's rate is the best with any of these numbers of threads.
const THREADS: [usize; 3] = [1, 4, 8];
const VERIFIED_AT_ONCE: usize = 64;
const MEMORY_SAMPLES: u32 = 12;
const MEMORY: [(&str, &str); 4] = [
    ("service", "proofmill_resident_bytes"),
    ("prover", "proofmill_prover_resident_bytes"),
    ("queue", "proofmill_queue_bytes"),
    ("GPU", "proofmill_gpu_bytes"),
];
const STAGES: [&str; 5] = ["upload", "witness_queue", "witness", "queue", "prove"];

#[derive(Args)]
pub struct Settings {
    /// The key of the server's circuit NAME, which checks the proofs
    #[arg(value_name = "NAME.zkey")]
    key: PathBuf,
    /// What every request sends
    #[arg(value_name = "WITNESS.wtns|INPUT.json")]
    body: PathBuf,
    /// The circuit's name, if it is a folder's and not the key's
    #[arg(long, value_name = "NAME")]
    circuit: Option<String>,
    /// The server
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8080")]
    server: String,
    /// How many requests are in progress at once
    #[arg(long, value_name = "N", default_value = "64", value_parser = value_parser!(u16).range(1..))]
    clients: u16,
    /// How long requests are sent for
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    seconds: Duration,
    #[command(flatten)]
    connection: Connection,
}

/// The server's metrics, by their names and labels.
#[derive(Default)]
struct Scrape(BTreeMap<String, f64>);

impl Scrape {
    async fn of(client: &Client) -> Result<Self> {
        let text = client.get(&["metrics"]).await?;
        let sample = |line: &str| {
            line.rsplit_once(' ').and_then(|(name, value)| Some((name.into(), value.parse().ok()?)))
        };
        Ok(Self(String::from_utf8_lossy(&text).lines().filter_map(sample).collect()))
    }

    fn get(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// A stage's mean milliseconds since an earlier scrape.
    fn stage(&self, earlier: &Self, stage: &str) -> Option<f64> {
        let [sum, count] = ["sum", "count"].map(|part| {
            let name = format!("proofmill_stage_seconds_{part}{{stage=\"{stage}\"}}");
            self.get(&name) - earlier.get(&name)
        });
        (count > 0.0).then(|| 1e3 * sum / count)
    }
}

struct Run {
    answers: Vec<(Duration, Result<Answer>)>,
    /// From the first request to the last answer.
    time: Duration,
    /// The first is from before the load.
    scrapes: Vec<(Duration, Scrape)>,
}

/// Proofs a second with the key resident and the witness in memory, on so many threads, each of which
/// proves whole batches.
fn library_rate(
    key: &PreparedKey,
    witness: &Witness,
    threads: usize,
    time: Duration,
) -> Result<f64> {
    let started = Instant::now();
    let prove_all = || -> Result<u32> {
        let mut proofs = 0;
        while proofs == 0 || started.elapsed() < time {
            for proved in key.prove_batch(&vec![witness; key.max_batch()]) {
                proofs += proved.map(|_| 1)?;
            }
        }
        Ok(proofs)
    };
    let proofs = thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(prove_all)));
        threads
            .into_iter()
            .map(|thread| thread.join().expect("proving doesn't panic"))
            .sum::<Result<u32>>()
    })?;
    Ok(f64::from(proofs) / started.elapsed().as_secs_f64())
}

impl Settings {
    /// Its best rate, and the public signals.
    fn library(&self, engine: &Engine, body: &[u8], found: &mut Findings) -> Result<(f64, String)> {
        let witness = Witness::read(Source::from_bytes(self.body.display().to_string(), body))?;
        let key = PreparedKey::load(engine, Source::open(&self.key)?)?;
        library_rate(&key, &witness, THREADS[2], self.seconds / 60)?;
        let (proved, mut best) = (key.prove(&witness)?, 0.0f64);
        for threads in THREADS {
            let rate = library_rate(&key, &witness, threads, self.seconds / 12)?;
            _ = writeln!(
                found.text,
                "library, {threads} at once: {rate:.2} proofs/s on {}",
                proved.device
            );
            best = best.max(rate);
        }
        found.json["library"] = json!({ "proofs_per_second": best, "device": proved.device.id() });
        Ok((best, proved.proof.public_signals_json()))
    }

    async fn load(&self, client: &Client, circuit: &str, body: &Bytes) -> Result<Run> {
        let mut scrapes = vec![(Duration::ZERO, Scrape::of(client).await?)];
        let (started, seconds) = (Instant::now(), self.seconds);
        let clients = Vec::from_iter((0..self.clients).map(|_| {
            let (client, circuit, body) = (client.clone(), circuit.to_owned(), body.clone());
            tokio::spawn(async move {
                let mut answers = Vec::new();
                while answers.is_empty() || started.elapsed() < seconds {
                    let sent = Instant::now();
                    let answer = client.post(&circuit, body.clone(), Priority::Normal).await;
                    let has_failed = answer.is_err();
                    answers.push((sent.elapsed(), answer.map_err(Error::from)));
                    if has_failed {
                        sleep(Duration::from_secs(1)).await;
                    }
                }
                answers
            })
        }));
        for sample in 1..=MEMORY_SAMPLES {
            sleep((seconds * sample / MEMORY_SAMPLES).saturating_sub(started.elapsed())).await;
            scrapes.push((started.elapsed(), Scrape::of(client).await?));
        }
        let mut answers = Vec::new();
        for client in clients {
            answers.extend(joined(client).await);
        }
        let time = started.elapsed();
        scrapes.push((time, Scrape::of(client).await?));
        Ok(Run { answers, time, scrapes })
    }

    pub(super) fn run(&self, engine: &Engine, runtime: &Runtime) -> Result<Findings> {
        let client = Client::new(&self.server, &self.connection)?;
        let key = VerifyingKey::from_zkey(Source::open(&self.key)?)?;
        let stem = self.key.file_stem().unwrap_or_default().to_string_lossy();
        let circuit = self.circuit.as_ref().map_or(stem, Into::into);
        let unreadable =
            |error| Error::Usage(format!("{:?} can't be read: {error}; check the path", self.body));
        let body = Bytes::from(fs::read(&self.body).map_err(unreadable)?);
        let first = runtime.block_on(client.post(&circuit, body.clone(), Priority::Normal))?;
        let public = first.verified(&key)?.public_signals_json();
        let mut found = Findings { text: String::new(), json: json!({}), failure: None };
        let library = (BodyType::of(&body) == BodyType::Witness)
            .then(|| self.library(engine, &body, &mut found))
            .transpose()?;
        if library.as_ref().is_some_and(|(_, expected)| *expected != public) {
            return Err(wrong("the server's public signals aren't the library's"));
        }
        let Run { answers, time, scrapes } =
            runtime.block_on(self.load(&client, &circuit, &body))?;

        let mut failures = Vec::new();
        let answered = |(latency, answer): (_, Result<_>)| {
            Some((latency, answer.map_err(|failure| failures.push(failure)).ok()?))
        };
        let (times, answers): (Vec<_>, Vec<_>) = answers.into_iter().filter_map(answered).unzip();
        let batches =
            answers.par_chunks(VERIFIED_AT_ONCE).map(|batch| Answer::all_verified(batch, &key));
        let mut proofs = HashSet::new();
        for proof in batches.collect::<Result<Vec<_>>>()?.iter().flatten() {
            if proof.public_signals_json() != public || !proofs.insert(proof.to_json()) {
                return Err(wrong("a proof was of other signals, or came twice"));
            }
        }
        let devices = BTreeSet::from_iter(answers.into_iter().map(|answer| answer.device));
        let (rate, (latency, latency_json)) =
            (proofs.len() as f64 / time.as_secs_f64(), latencies(times));
        let (share, device) =
            (library.map(|(library, _)| rate / library), Vec::from_iter(devices).join(" and "));
        _ = writeln!(
            found.text,
            "service, {} clients: {rate:.2} proofs/s on {device}{}\n{} proofs in {time:.1?}, all verified, and {} failures\nlatency: {latency}",
            self.clients,
            share
                .map(|share| format!(", {:.1}% of the library's best", 100.0 * share))
                .unwrap_or_default(),
            proofs.len(),
            failures.len(),
        );
        found.json["service"] = json!({
            "clients": self.clients, "seconds": time.as_secs_f64(), "proofs": proofs.len(), "failures": failures.len(),
            "proofs_per_second": rate, "share_of_library": share, "latency_ms": latency_json, "device": device,
        });
        describe_server(&scrapes, &mut found);
        found.failure = failures.first().map(|first| {
            let message = format!("{} requests failed, the first with: {first}", failures.len());
            Error::other(ErrorKind::Failure, message)
        });
        Ok(found)
    }
}

fn describe_server(scrapes: &[(Duration, Scrape)], Findings { text, json, .. }: &mut Findings) {
    let (before, after) = (&scrapes[0].1, &scrapes[scrapes.len() - 1].1);
    for stage in STAGES {
        if let Some(mean) = after.stage(before, stage) {
            _ = writeln!(text, "  mean of {stage:<14} {mean:>10.1} ms");
            json["stages_ms"][stage] = mean.into();
        }
    }
    let mut samples = Vec::new();
    for (time, scrape) in scrapes {
        let mut sample = Map::from_iter([("seconds".into(), time.as_secs_f64().into())]);
        _ = write!(text, "memory at {:>5.1} s:", time.as_secs_f64());
        for (part, metric) in MEMORY {
            _ = write!(text, "  {part} {:>10}", size::show(scrape.get(metric) as u64));
            sample.insert(part.to_lowercase(), (scrape.get(metric) as u64).into());
        }
        text.push('\n');
        samples.push(Value::Object(sample));
    }
    json["memory_bytes"] = samples.into();
}
