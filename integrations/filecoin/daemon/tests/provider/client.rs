//! A daemon in a process of its own, and a client that knows only the protocol's field numbers.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use filecoin_proofs_api::RegisteredPoStProof;
use prost::{
    bytes::{Buf, BufMut},
    encoding::{decode_varint, encode_varint},
};
use rustix::process::{Pid, Signal, kill_process};
use tonic::{
    Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    transport::Endpoint,
};

use crate::sector::{FOLDER, POST_KEYS};

pub const ANY_PORT: &str = "--listen 127.0.0.1:0";

/// A message's bytes. Where a field repeats, a reader of one value takes the last.
#[derive(Clone, Debug, Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn with(mut self, field: u64, number: u64) -> Self {
        [field << 3, number].into_iter().for_each(|value| encode_varint(value, &mut self.0));
        self
    }

    pub fn with_bytes(mut self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        let head = [field << 3 | 2, bytes.as_ref().len() as u64];
        head.into_iter().for_each(|value| encode_varint(value, &mut self.0));
        self.0.extend(bytes.as_ref());
        self
    }

    /// Each occurrence of a field: its number or length, and any bytes.
    pub fn all(&self, field: u64) -> Vec<(u64, Self)> {
        let (mut rest, mut found) = (&self.0[..], Vec::new());
        while !rest.is_empty() {
            let [key, value] = [(); 2].map(|()| decode_varint(&mut rest).unwrap());
            let bytes = rest.split_off(..if key & 7 == 2 { value as usize } else { 0 }).unwrap();
            found.extend((key >> 3 == field).then(|| (value, Self(bytes.into()))));
        }
        found
    }

    pub fn number(&self, field: u64) -> u64 {
        self.all(field).pop().unwrap_or_default().0
    }

    pub fn inner(&self, field: u64) -> Self {
        self.all(field).pop().unwrap_or_default().1
    }

    pub fn text(&self, field: u64) -> String {
        String::from_utf8(self.inner(field).0).unwrap()
    }

    /// The proof of a result that says it is complete.
    #[track_caller]
    pub fn proof(&self) -> Vec<u8> {
        assert_eq!((self.number(2), &*self.text(4)), (1, ""));
        self.inner(3).0
    }

    #[track_caller]
    pub fn assert_ended(&self, status: u64, words: &str) {
        let (found, message) = (self.number(2), self.text(4));
        assert!(
            found == status && message.contains(words) && self.inner(3).0.is_empty(),
            "{found}: {message}"
        );
    }
}

struct Raw;

impl Codec for Raw {
    type Encode = Fields;
    type Decode = Fields;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Fields;
    type Error = Status;

    fn encode(&mut self, item: Fields, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put_slice(&item.0);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Fields;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Fields>, Status> {
        Ok(Some(Fields(from.copy_to_bytes(from.remaining()).into())))
    }
}

#[derive(Clone)]
pub struct Client(pub String);

impl Client {
    pub async fn call(
        &self,
        method: &str,
        request: tonic::Request<Fields>,
    ) -> Result<Fields, Status> {
        let scheme = if self.0.starts_with("unix://") { "" } else { "http://" };
        let channel = Endpoint::from_shared(format!("{scheme}{}", self.0)).unwrap().connect_lazy();
        let mut grpc = tonic::client::Grpc::new(channel);
        grpc.ready().await.unwrap();
        let path = format!("/cuzk.v1.ProvingEngine/{method}").parse().unwrap();
        Ok(grpc.unary(request, path, Raw).await?.into_inner())
    }

    pub async fn ask(&self, method: &str) -> Result<Fields, Status> {
        self.call(method, tonic::Request::new(Fields::default())).await
    }

    /// The result of `Prove`.
    pub async fn prove(self, request: Fields) -> Result<Fields, Status> {
        let request = tonic::Request::new(Fields::default().with_bytes(1, request.0));
        Ok(self.call("Prove", request).await?.inner(1))
    }

    /// Waits until the metrics have this line, after their prefix.
    pub async fn until(&self, line: &str) {
        let started = Instant::now();
        loop {
            let page = self.ask("GetMetrics").await.unwrap().text(1);
            if page.contains(&format!("proofmill_cuzk_{line}\n")) {
                return;
            }
            assert!(started.elapsed().as_secs() < 300, "no {line} in {page}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

pub struct Daemon {
    pub process: Child,
    output: BufReader<ChildStdout>,
    pub client: Client,
}

/// A folder with copies of these PoSts' parameter files, which a test may lock or change.
pub fn keys_for(name: &str, kinds: &[RegisteredPoStProof]) -> PathBuf {
    LazyLock::force(&POST_KEYS);
    let folder = FOLDER.join(name);
    fs::create_dir(&folder).unwrap();
    for file in kinds.iter().map(|kind| kind.cache_params_path().unwrap()) {
        fs::copy(&file, folder.join(file.file_name().unwrap())).unwrap();
    }
    folder
}

pub fn command(keys: &Path, options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_proofmill-cuzk"));
    command.args(options.split_whitespace()).env("FIL_PROOFS_PARAMETER_CACHE", keys);
    command
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let mut daemon = Self { process, output, client: Client(String::new()) };
        daemon.client.0 = daemon.next_address();
        daemon
    }

    /// Waits until it says that it is listening.
    pub fn next_address(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim().strip_prefix("listening on ").unwrap().into()
    }

    pub fn prove(&self, request: Fields) -> impl Future<Output = Result<Fields, Status>> + use<> {
        self.client.clone().prove(request)
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
