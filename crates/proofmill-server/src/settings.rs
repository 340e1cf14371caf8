//! The options of `serve` and `worker`.

use std::{fs, path::PathBuf, time::Duration};

use axum::http::HeaderValue;
use clap::{Args, value_parser};
use proofmill::{Error, Result};
use proofmill_host::size;
use reqwest::Url;

use crate::admission::Load;

pub(crate) const ANY_ORIGIN: &str = "*";

pub fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds above zero")
}

/// An origin as a browser sends it: with its host in lower case or Punycode, and no default port or slash.
fn origin(text: &str) -> std::result::Result<HeaderValue, &'static str> {
    let spelled = |url: Url| {
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let origin = format!("{}://{}{port}", url.scheme(), url.host_str()?);
        (url.as_str().trim_end_matches('/') == origin && !origin.contains(ANY_ORIGIN))
            .then_some(origin)
    };
    let origin = if text == ANY_ORIGIN {
        Some(text.into())
    } else {
        Url::parse(text).ok().and_then(spelled)
    };
    origin
        .and_then(|origin| origin.try_into().ok())
        .ok_or("give a scheme, a host and any port, such as https://app.example.com, or else *")
}

/// Where a bearer token comes from.
#[derive(Args, Clone)]
pub(crate) struct Token {
    /// The bearer token; other users can see a command line, so prefer the variable or a file
    #[arg(long, env = "PROOFMILL_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file that holds the bearer token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Token {
    pub(crate) fn read(&self) -> Result<Option<String>> {
        let (origin, text) = match (&self.token_file, &self.token) {
            (Some(path), _) => {
                let unreadable = |error| {
                    Error::Usage(format!("{path:?} can't be read: {error}; check --token-file"))
                };
                (format!("{path:?}"), fs::read_to_string(path).map_err(unreadable)?)
            }
            (None, Some(token)) => ("the token".into(), token.clone()),
            (None, None) => return Ok(None),
        };
        let token = text.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Usage(format!(
                "{origin} is no bearer token; give one word of printable ASCII, as `openssl rand -hex 32` prints"
            )));
        }
        Ok(Some(token.into()))
    }
}

/// How a client talks to a server.
#[derive(Args, Clone)]
pub struct Connection {
    /// How long a server may give no sign of life before it is given up
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub(crate) server_timeout: Duration,
    #[command(flatten)]
    pub(crate) token: Token,
}

/// What `serve` and `worker` share.
#[derive(Args, Clone)]
pub(crate) struct Node {
    /// The folder of circuits. Each is NAME.zkey, with NAME.wasm or NAME_js/NAME.wasm to take inputs, or a folder NAME with one .zkey
    #[arg(long, value_name = "DIR")]
    pub(crate) keys: PathBuf,
    /// The most host memory for resident keys [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    pub(crate) key_memory: Option<usize>,
    /// How many proofs of one priority are in progress at once [default: 6 for each GPU, or batches of small ones; 2 on the CPU]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=64))]
    pub(crate) proofs: Option<u16>,
    /// How many witnesses of one priority are computed at once [default: the cores]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=128))]
    pub(crate) witnesses: Option<u16>,
    /// The time limit for computing a witness
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    pub(crate) witness_timeout: Duration,
    /// The memory limit for a .wasm
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = size::parse)]
    pub(crate) witness_memory: usize,
    /// How long work in progress has to end after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub(crate) drain_timeout: Duration,
    /// How long a client may be silent
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub(crate) client_timeout: Duration,
    /// How long a worker may be silent before its jobs run again
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub(crate) claim_timeout: Duration,
    /// A fleet's queue, as postgres://USER@HOST/NAME
    #[arg(
        long,
        value_name = "URL",
        env = "PROOFMILL_DATABASE",
        hide_env_values = true,
        requires = "store"
    )]
    pub(crate) database: Option<String>,
    /// A fleet's witnesses, as s3://BUCKET/PREFIX; the AWS_ variables give the rest
    #[arg(long, value_name = "URL", env = "PROOFMILL_STORE", requires = "database")]
    pub(crate) store: Option<String>,
    /// Without AWS_ACCESS_KEY_ID, take the store's credentials from this machine's or container's role
    #[arg(long)]
    pub(crate) cloud_role: bool,
    #[command(flatten)]
    pub(crate) token: Token,
}

/// The options of `serve`.
#[derive(Args, Clone)]
pub struct Serve {
    #[command(flatten)]
    pub(crate) node: Node,
    /// Where to listen; any address but loopback needs a token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    pub(crate) listen: String,
    /// Let web applications from these origins call the server, such as `https://app.example.com`
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',', value_parser = origin)]
    pub(crate) allow_origin: Vec<HeaderValue>,
    /// The folder for durable jobs on one machine [default: proofmill in XDG_STATE_HOME or ~/.local/state]
    #[arg(long, value_name = "DIR", conflicts_with = "database")]
    pub(crate) state: Option<PathBuf>,
    /// Prove nothing here: every request becomes a job for the fleet's workers
    #[arg(long, requires = "database")]
    pub(crate) workers_only: bool,
    /// The most requests to hold in memory
    #[arg(long, value_name = "N", default_value = "1024", value_parser = value_parser!(u32).range(1..))]
    queue_jobs: u32,
    /// The most bytes of their bodies and witnesses
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = size::parse)]
    queue_bytes: usize,
    /// The most durable jobs that haven't ended
    #[arg(long, value_name = "N", default_value = "10000", value_parser = value_parser!(u32).range(1..))]
    backlog_jobs: u32,
    /// The most bytes of their bodies
    #[arg(long, value_name = "SIZE", default_value = "64GiB", value_parser = size::parse)]
    backlog_bytes: usize,
    /// The most times that a durable job may crash its generator or lose its worker
    #[arg(long, value_name = "N", default_value = "5", value_parser = value_parser!(u16).range(1..))]
    attempts: u16,
    /// How long a durable job may wait for a worker, its key or the store
    #[arg(long, value_name = "SECONDS", default_value = "86400", value_parser = seconds)]
    job_timeout: Duration,
    /// How long a durable job's result is kept
    #[arg(long, value_name = "SECONDS", default_value = "86400", value_parser = seconds)]
    keep_results: Duration,
}

/// What a server promises of a job. They are stored with it, so workers needn't be told.
#[derive(Clone, Copy)]
pub struct JobPolicy {
    pub attempts: u16,
    pub timeout: Duration,
    pub retention: Duration,
}

impl Serve {
    pub(crate) fn queue_bound(&self) -> Load {
        Load { jobs: self.queue_jobs.into(), bytes: self.queue_bytes as u64 }
    }

    pub(crate) fn backlog_bound(&self) -> Load {
        Load { jobs: self.backlog_jobs.into(), bytes: self.backlog_bytes as u64 }
    }

    pub(crate) fn job_policy(&self) -> JobPolicy {
        JobPolicy {
            attempts: self.attempts,
            timeout: self.job_timeout,
            retention: self.keep_results,
        }
    }
}

/// The options of `worker`.
#[derive(Args, Clone)]
pub struct Work {
    #[command(flatten)]
    pub(crate) node: Node,
    /// Where to serve /healthz, /readyz and /metrics [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) listen: Option<String>,
}
