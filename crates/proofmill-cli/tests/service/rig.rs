//! A folder of circuits, and the servers and workers that run on it.

use std::{
    env,
    fs::{self, File},
    ops::Deref,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread,
};

use proofmill::{Source, VerifyingKey};
use serde_json::Value;

use crate::{
    http::{Port, until},
    servers::{ACCESS_KEY, BUCKET, POSTGRES, Postgres, S3, SECRET_KEY, free_port},
    support::*,
};

pub const PLONK: &str = "plonk-bls12381-tiny";
pub const PROVE_TINY: &str = "/v1/circuits/tiny/prove";
pub const PROVE_GATED: &str = "/v1/circuits/gated/prove";

/// The generator of the circuit `gated`. For the input `{"tag": N}` it notes N and its own id in `started`,
/// and waits for the file `$GATE-N`. If that isn't empty, it crashes.
const GATED: &str = r#"#!/bin/sh
tag=$(tr -cd 0-9 <"$1")
echo "the secret is $tag"
echo "$tag $$" >>started
until [ -e "${GATE:-open}-$tag" ]; do sleep 0.02; done
[ -s "${GATE:-open}-$tag" ] && exit 7
cat witness.wtns >"$2"
"#;

/// Makes a test for each kind of state from a function that takes a [`Rig`].
macro_rules! on_both_states {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            #[test]
            fn sqlite() {
                super::$case(crate::rig::Rig::alone());
            }

            #[test]
            fn fleet() {
                super::$case(crate::rig::Rig::fleet());
            }
        }
    )+};
}

pub fn tag(number: u32) -> String {
    format!("{{\"tag\": {number}}}")
}

pub fn witness() -> Vec<u8> {
    fixture_file(TINY, "witness.wtns")
}

/// It is well formed.
pub fn wrong_witness() -> Vec<u8> {
    let mut bytes = witness();
    bytes[76 + 32] ^= 1;
    bytes
}

/// Its section 9, of 512 bytes, is read only when the key loads.
pub fn key_with_deep_damage() -> Vec<u8> {
    let mut key = fixture_file(TINY, "circuit.zkey");
    let section = key.windows(12).position(|head| head == b"\x09\0\0\0\0\x02\0\0\0\0\0\0").unwrap();
    key[section + 12] ^= 1;
    key
}

/// Checks a proof with snarkjs's key for a fixture, and returns its signals.
#[track_caller]
pub fn verified(fixture: &str, answer: &Value) -> Value {
    let key = Source::from_bytes("key", fixture_file(fixture, "verification_key.json"));
    let (key, part) = (VerifyingKey::from_json(key).unwrap(), |name| {
        Source::from_bytes(name, answer[name].to_string())
    });
    key.verify(&key.read_proof(part("public"), part("proof")).unwrap()).unwrap();
    answer["public"].clone()
}

/// Asserts that it is a valid proof of a fixture's own witness.
#[track_caller]
pub fn assert_proves(fixture: &str, answer: &Value) {
    let expected: Value = serde_json::from_slice(&fixture_file(fixture, "public.json")).unwrap();
    assert_eq!(verified(fixture, answer), expected);
}

pub fn signal(name: &str, id: impl ToString) {
    assert!(
        Command::new("sh")
            .args(["-c", r#"kill -s "$0" "$1""#, name, &id.to_string()])
            .status()
            .unwrap()
            .success()
    );
}

#[track_caller]
pub fn until_gone(id: &str) {
    let is_alive =
        || fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    until("a process ends", || (!is_alive()).then_some(()));
}

/// It has the circuits `tiny`, `plonk` and `gated`.
pub struct Rig {
    pub folder: Folder,
    /// The database's URL, and the prefix in the bucket.
    pub fleet: Option<(String, String)>,
}

impl Rig {
    pub fn alone() -> Self {
        let rig = Self { folder: Folder::of(TINY), fleet: None };
        fs::create_dir(rig.folder.path("keys")).unwrap();
        for (name, fixture) in [("tiny", TINY), ("plonk", PLONK), ("gated", TINY)] {
            rig.folder.write(format!("keys/{name}.zkey"), fixture_file(fixture, "circuit.zkey"));
            rig.folder.write(format!("keys/{name}.wasm"), fixture_file(fixture, "circuit.wasm"));
        }
        // Another process copies it, so that no fork of this one has it open for writing when it runs.
        rig.folder.write("script", GATED);
        let paths = ["script", "keys/gated"].map(|name| rig.folder.path(name));
        assert!(Command::new("install").args(paths).status().unwrap().success());
        rig
    }

    pub fn fleet() -> Self {
        Self::fleet_on(&POSTGRES)
    }

    pub fn fleet_on(postgres: &Postgres) -> Self {
        static FLEETS: AtomicU32 = AtomicU32::new(0);
        let name = format!("fleet_{}", FLEETS.fetch_add(1, Relaxed));
        Self { fleet: Some((postgres.create(&name), name)), ..Self::alone() }
    }

    pub fn database(&self) -> &str {
        &self.fleet.as_ref().unwrap().0
    }

    /// proofmill, which knows of no store but the tests' own, and of no proxy.
    pub fn command(&self, line: &str) -> Run<'_> {
        let mut run = self.folder.proofmill(line).env("XDG_STATE_HOME", self.folder.path("home"));
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.starts_with("AWS_") || upper.starts_with("PG") || upper.ends_with("_PROXY") {
                run.command.env_remove(name);
            }
        }
        let Some((database, prefix)) = &self.fleet else { return run };
        run.env("AWS_ACCESS_KEY_ID", ACCESS_KEY)
            .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
            .env("AWS_ENDPOINT_URL", S3.port.url())
            .env("PROOFMILL_DATABASE", database)
            .env("PROOFMILL_STORE", format!("s3://{BUCKET}/{prefix}"))
    }

    pub fn launch(&self, line: &str, variables: &[(&str, &str)]) -> Node {
        self.launch_with(line, |command| _ = command.envs(variables.iter().copied()))
    }

    /// Starts `serve` or `worker`, and waits until it answers.
    pub fn launch_with(&self, line: &str, adjust: impl FnOnce(&mut Command)) -> Node {
        let port = free_port();
        let mut command =
            self.command(&format!("{line} --keys keys --listen 127.0.0.1:{}", port.0)).command;
        let path = self.folder.path(format!("{}.log", port.0));
        let log = File::options().create(true).append(true).open(&path).unwrap();
        adjust(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log));
        let mut node = Node { child: command.spawn().unwrap(), command, port, log: path };
        node.until_up();
        node
    }

    pub fn serve(&self, options: &str) -> Node {
        self.launch(&format!("serve {options}"), &[])
    }

    /// A server that sees the machine's GPUs.
    pub fn serve_on(&self, device: &str) -> Node {
        let devices = env::var("CUDA_VISIBLE_DEVICES").unwrap_or("0".into());
        self.launch(&format!("serve --device {device}"), &[("CUDA_VISIBLE_DEVICES", &devices)])
    }

    /// A server, and in a fleet a worker. Both get the `shared` options.
    pub fn service(&self, shared: &str, server: &str) -> Service {
        let server = self.serve(&format!("{shared} {server}"));
        Service {
            server,
            worker: self.fleet.as_ref().map(|_| self.launch(&format!("worker {shared}"), &[])),
        }
    }

    /// The ids of the jobs whose bodies are stored.
    pub fn bodies(&self) -> Vec<String> {
        if let Some((_, prefix)) = &self.fleet {
            return S3.objects(prefix);
        }
        let files = fs::read_dir(self.folder.path("home/proofmill/bodies-1")).unwrap();
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
    }

    #[track_caller]
    pub fn until_no_bodies(&self) {
        until("every witness is deleted", || self.bodies().is_empty().then_some(()));
    }

    /// Waits until `gated`'s generator has started so many times, and returns their tags and ids.
    #[track_caller]
    pub fn started(&self, count: usize) -> (Vec<u32>, Vec<String>) {
        until("a generator starts", || {
            let text = fs::read_to_string(self.folder.path("started")).ok()?;
            let runs = text.lines().filter_map(|line| line.split_once(' '));
            let runs: (Vec<u32>, Vec<_>) =
                runs.map(|(tag, id)| (tag.parse::<u32>().unwrap(), id.to_owned())).unzip();
            (runs.0.len() >= count).then_some(runs)
        })
    }

    pub fn open(&self, tag: u32) {
        self.folder.write(format!("open-{tag}"), "");
    }
}

/// A process that is killed when its test ends.
pub struct Node {
    child: Child,
    command: Command,
    port: Port,
    log: std::path::PathBuf,
}

impl Node {
    fn until_up(&mut self) {
        until("it listens", || {
            assert_eq!(self.child.try_wait().unwrap(), None);
            self.port.try_ask("GET /healthz").ok()
        });
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn signal(&self, name: &str) {
        signal(name, self.child.id());
    }

    /// Sets the soft limit on the size of its files.
    pub fn limit_file_size(&self, bytes: &str) {
        let arguments = [format!("--pid={}", self.child.id()), format!("--fsize={bytes}:")];
        assert!(Command::new("prlimit").args(arguments).status().unwrap().success());
    }

    /// The id of its prover, which is the child with its own arguments.
    pub fn prover(&self) -> String {
        let arguments = |id: &str| fs::read(format!("/proc/{id}/cmdline")).ok();
        let own = self.child.id().to_string();
        let ids = || {
            fs::read_dir("/proc")
                .unwrap()
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        };
        until("it has a prover", || ids().find(|id| *id != own && arguments(id) == arguments(&own)))
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        until("it exits", || self.child.try_wait().unwrap()).code()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }

    /// Kills it if it is running, and starts it as before.
    pub fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
        self.until_up();
    }
}

impl Deref for Node {
    type Target = Port;

    fn deref(&self) -> &Port {
        &self.port
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("{:?} said:\n{}", self.command.get_args(), self.log());
        }
    }
}

pub struct Service {
    pub server: Node,
    worker: Option<Node>,
}

impl Service {
    /// The process that runs durable jobs.
    pub fn runner(&mut self) -> &mut Node {
        self.worker.as_mut().unwrap_or(&mut self.server)
    }
}

impl Deref for Service {
    type Target = Port;

    fn deref(&self) -> &Port {
        &self.server
    }
}
