//! Sending work to a server.

use std::time::{Duration, Instant};

use bytes::Bytes;
use proofmill::{Error, Priority, Proof, Protocol, Result, Source, VerifyingKey};
use reqwest::{Method, RequestBuilder, Url, header, redirect::Policy};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    failure::{Code, Failure, Outcome, with_causes},
    payload::BodyType,
    settings::Connection,
    system,
};

/// While a request waits, the server is asked this often whether it lives, and has this long to answer.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// The longest pause before a server with a full queue is asked again.
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// How long a server with a full queue is asked again.
const FULL_QUEUE_TIMEOUT: Duration = Duration::from_secs(600);

/// A server, and the means to be let in.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: Option<String>,
    /// How long the server may be silent.
    timeout: Duration,
}

/// A server's proof, which has been verified here.
pub struct RemoteProof {
    /// The proof and its public signals.
    pub proof: Proof,
    /// What computed it there.
    pub device: String,
}

/// A successful answer.
pub struct Answer {
    pub(crate) body: Bytes,
    pub device: String,
}

#[derive(Deserialize)]
struct Refusal {
    error: Failure,
}

impl Answer {
    fn proof(&self, key: &VerifyingKey) -> Result<Proof> {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let part =
            |name: &str| Source::from_bytes(format!("the server's {name}"), json[name].to_string());
        key.read_proof(part("public"), part("proof"))
    }

    pub fn verified(&self, key: &VerifyingKey) -> Result<Proof> {
        Ok(Self::all_verified(std::slice::from_ref(self), key)?.remove(0))
    }

    /// The answers' proofs, if all are valid.
    pub fn all_verified(answers: &[Self], key: &VerifyingKey) -> Result<Vec<Proof>> {
        let proofs = answers.iter().map(|answer| answer.proof(key)).collect::<Result<Vec<_>>>();
        proofs.and_then(|proofs| key.verify_batch(&proofs).map(|()| proofs)).map_err(|error| {
            let message = format!("the server's answer isn't valid ({error}); its key may have just been replaced, so try again");
            Code::ProverFailed.because(message).into()
        })
    }
}

impl Client {
    /// It makes no connection yet.
    pub fn new(url: &str, connection: &Connection) -> Result<Self> {
        let (token, timeout) = (connection.token.read()?, connection.server_timeout);
        let is_http = |url: &Url| matches!(url.scheme(), "http" | "https");
        let base = Url::parse(url).ok().filter(is_http).ok_or_else(|| {
            Error::Usage("--server is no HTTP URL; give one like http://127.0.0.1:8080".into())
        })?;
        system::prepare_tls();
        // A redirect would send the witness somewhere else.
        let mut builder = reqwest::Client::builder().redirect(Policy::none());
        let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost"
            || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
        {
            builder = builder.no_proxy();
        }
        // Otherwise a machine with no root certificates couldn't even use plain HTTP.
        if base.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let unusable = |error| {
            Code::Unknown.because(format_args!("HTTP can't be used: {}", with_causes(&error)))
        };
        Ok(Self { http: builder.build().map_err(unusable)?, base, token, timeout })
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        let request = self.http.request(method, url);
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Returns once the server has been silent for too long. A proof may take any time, so the server's
    /// life shows in its answers to `/healthz`. A proxy's 5xx is no sign of it.
    async fn watch(&self) -> Failure {
        let (server, heartbeat) =
            (self.base.origin().ascii_serialization(), HEARTBEAT.min(self.timeout / 4));
        let (mut heard, mut has_warned) = (Instant::now(), false);
        while heard.elapsed() < self.timeout {
            sleep(heartbeat).await;
            let answer = self.request(Method::GET, &["healthz"]).timeout(heartbeat).send().await;
            if answer.is_ok_and(|answer| !answer.status().is_server_error()) {
                (heard, has_warned) = (Instant::now(), false);
            } else if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(
                    "{server} isn't answering, and is given up after {:?} of silence",
                    self.timeout
                );
            }
        }
        Code::Unknown.because(format_args!(
            "{server} has been silent for {:?}; check the server, or raise --server-timeout",
            self.timeout
        ))
    }

    async fn send(&self, request: RequestBuilder) -> Outcome<Answer> {
        tokio::select! {
            answer = self.exchange(request) => answer,
            failure = self.watch() => Err(failure),
        }
    }

    async fn exchange(&self, request: RequestBuilder) -> Outcome<Answer> {
        let server = self.base.origin().ascii_serialization();
        let lost = |error: reqwest::Error| {
            let cause = with_causes(&error.without_url());
            Code::Unknown.because(format_args!(
                "{server} didn't answer: {cause}; check the URL, and that the server is running"
            ))
        };
        let response = request.send().await.map_err(lost)?;
        let device = response.headers().get("proofmill-device").and_then(|name| name.to_str().ok());
        let (status, device) = (response.status(), device.unwrap_or_default().to_owned());
        let body = response.bytes().await.map_err(lost)?;
        match serde_json::from_slice(&body) {
            _ if status.is_success() => Ok(Answer { body, device }),
            Ok(Refusal { error }) => {
                Err(error.code.because(format_args!("{server}: {}", error.message)))
            }
            Err(_) => Err(Code::Unknown.because(format_args!(
                "{server} answered {status}, and not as proofmill does; check the URL and any proxy"
            ))),
        }
    }

    pub async fn get(&self, path: &[&str]) -> Outcome<Bytes> {
        Ok(self.send(self.request(Method::GET, path).timeout(2 * self.timeout)).await?.body)
    }

    pub async fn post(&self, circuit: &str, body: Bytes, priority: Priority) -> Outcome<Answer> {
        let mut client = self.clone();
        client.base.set_query(Some(&format!("priority={priority}")));
        let request = client.request(Method::POST, &["v1", "circuits", circuit, "prove"]);
        self.send(request.header(header::CONTENT_TYPE, BodyType::of(&body).media_type()).body(body))
            .await
    }

    /// Proves a file's `.wtns` or input, and verifies the proof with the server's key for the circuit.
    pub fn prove(
        &self,
        protocol: Protocol,
        circuit: &str,
        file: &str,
        body: impl AsRef<[u8]> + Send + 'static,
        priority: Priority,
    ) -> Result<RemoteProof> {
        system::runtime()?.block_on(async {
            let key = self.get(&["v1", "circuits", circuit, "verification_key"]).await?;
            let key =
                VerifyingKey::from_json(Source::from_bytes("the server's verification key", key))?;
            if key.protocol() != protocol {
                return Err(Error::Usage(format!(
                    "the server's circuit {circuit:?} has a {} key; use `proofmill {} prove`",
                    key.protocol(),
                    key.protocol().snarkjs_name()
                )));
            }
            let (body, started, mut pause) =
                (Bytes::from_owner(body), Instant::now(), Duration::from_secs(1));
            loop {
                match self.post(circuit, body.clone(), priority).await {
                    Err(failure)
                        if failure.code == Code::QueueFull
                            && started.elapsed() < FULL_QUEUE_TIMEOUT =>
                    {
                        tracing::info!(
                            "the server's queue is full, so it is asked again in {pause:?}"
                        );
                        sleep(pause).await;
                        pause = MAX_PAUSE.min(2 * pause);
                    }
                    Err(Failure { code, message, .. })
                        if !code.is_transient() || code == Code::TooLarge =>
                    {
                        return Err(code
                            .because(format_args!("{file} was refused by {message}"))
                            .into());
                    }
                    answer => {
                        let answer = answer?;
                        return Ok(RemoteProof {
                            proof: answer.verified(&key)?,
                            device: answer.device,
                        });
                    }
                }
            }
        })
    }
}
