//! PostgreSQL and SeaweedFS on loopback, which `scripts/test.sh` installs.

use std::{
    fs::{self, File},
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{self, Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use crate::{
    http::{Port, until},
    support::checkout,
};

pub const ACCESS_KEY: &str = "tests";
pub const SECRET_KEY: &str = "only-for-tests";
pub const BUCKET: &str = "witnesses";
const NOBODY: u32 = 65534;

pub static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::new);
pub static S3: LazyLock<S3> = LazyLock::new(S3::start);

/// It is below those that the kernel hands to clients, so it stays free while a server restarts.
pub fn free_port() -> Port {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 20_000 + ((process::id() * 211 + TAKEN.fetch_add(1, Relaxed)) % 12_000) as u16;
    Port(
        std::iter::repeat_with(next)
            .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
            .unwrap(),
    )
}

fn program(tool: &str, name: &str) -> PathBuf {
    let path = checkout().join(".tools").join(tool).join("bin").join(name);
    let missing =
        |_| panic!("{} is missing: run scripts/test.sh, which installs it", path.display());
    path.canonicalize().unwrap_or_else(missing)
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// A shell that runs a script once its input closes, which it does however the tests end.
struct Janitor(Child);

impl Janitor {
    fn start(mut shell: Command, script: &str, arguments: &[&Path]) -> Self {
        shell
            .args(["-c", &format!("read -r _; {script}"), "janitor"])
            .args(arguments)
            .process_group(0);
        Self(
            shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

pub struct Postgres {
    folder: PathBuf,
    pub port: Port,
    _janitor: Janitor,
}

/// PostgreSQL refuses to run as root.
fn unprivileged(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/").env_clear().env("PATH", "/usr/bin:/bin");
    command
}

fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

impl Postgres {
    pub fn new() -> Self {
        let (initdb, control) = (program("postgresql", "initdb"), program("postgresql", "pg_ctl"));
        let folder = tempfile::tempdir_in("/tmp").unwrap().keep();
        if is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let script = r#""$1" stop -m immediate -D "$2"; rm -rf "$2""#;
        let _janitor = Janitor::start(unprivileged("/bin/sh"), script, &[&control, &folder]);
        output(
            unprivileged(initdb)
                .args(["--no-sync", "--auth=trust", "--username=tests", "--encoding=UTF8"])
                .arg(&folder),
        );
        let postgres = Self { folder, port: free_port(), _janitor };
        postgres.start();
        postgres
    }

    fn control(&self, arguments: &[&str]) {
        let mut command = unprivileged(program("postgresql", "pg_ctl"));
        output(
            command
                .args(arguments)
                .arg("-D")
                .arg(&self.folder)
                .arg("-l")
                .arg(self.folder.join("log")),
        );
    }

    /// The machine stays up, so what it has written is kept without being synced.
    pub fn start(&self) {
        let options = format!("-h 127.0.0.1 -p {} -k '' -c fsync=off", self.port.0);
        self.control(&["start", "--wait", "-o", &options]);
    }

    /// It has to recover from its log afterwards.
    pub fn crash(&self) {
        self.control(&["stop", "--mode=immediate"]);
    }

    /// From now on it refuses plain connections. This returns its self-signed certificate.
    pub fn demand_tls(&self) -> PathBuf {
        // conda-forge's PostgreSQL brings openssl beside it, and Debian's to the system.
        let beside = program("postgresql", "initdb").with_file_name("openssl");
        let mut openssl = unprivileged(if beside.exists() { beside } else { "openssl".into() });
        let line = "req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt -subj /CN=tests \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        output(openssl.args(line.split_whitespace()).current_dir(&self.folder));
        sql(&self.url("postgres"), "ALTER SYSTEM SET ssl = on");
        fs::write(self.folder.join("pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust\n").unwrap();
        self.crash();
        self.start();
        self.folder.join("server.crt")
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://tests@127.0.0.1:{}/{database}", self.port.0)
    }

    /// Makes a database, and returns its URL.
    pub fn create(&self, database: &str) -> String {
        sql(&self.url("postgres"), &format!("CREATE DATABASE {database}"));
        self.url(database)
    }
}

#[track_caller]
pub fn sql(url: &str, statements: &str) -> String {
    output(unprivileged(program("postgresql", "psql")).args(["-XAtq", "-c", statements, url]))
}

pub struct S3 {
    pub port: Port,
    filer: Port,
    _janitor: Janitor,
}

impl S3 {
    /// Anyone may list the bucket, which is how the tests see it. All else needs a signature.
    fn start() -> Self {
        let (mut weed, port) = (Command::new(program("seaweedfs", "weed")), free_port());
        let folder = tempfile::tempdir().unwrap().keep();
        let identities = serde_json::json!({ "identities": [
            { "name": "anonymous", "actions": ["List"] },
            { "name": "tests", "actions": ["Admin"], "credentials": [{ "accessKey": ACCESS_KEY, "secretKey": SECRET_KEY }] },
        ] });
        fs::write(folder.join("s3.json"), identities.to_string()).unwrap();
        let line = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
            -master.volumeSizeLimitMB=64 -volume.max=32 -volume.preStopSeconds=0 -s3 -s3.config=s3.json \
            -s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock";
        weed.args(line.split_whitespace()).arg(format!("-s3.port={}", port.0));
        let filer = free_port();
        weed.arg(format!("-filer.port={}", filer.0));
        for part in [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port.grpc",
            "s3.port.grpc",
        ] {
            weed.arg(format!("-{part}={}", free_port().0));
        }
        let log = File::create(folder.join("log")).unwrap();
        weed.current_dir(&folder)
            .env_clear()
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        let id = PathBuf::from(weed.spawn().unwrap().id().to_string());
        let _janitor = Janitor::start(
            Command::new("sh"),
            r#"kill -KILL "$1"; sleep 1; rm -rf "$2""#,
            &[&id, &folder],
        );
        let answers =
            |port: Port, line: String| port.try_ask(&line).ok().filter(|reply| reply.status < 300);
        until("SeaweedFS makes a bucket", || answers(filer, format!("POST /buckets/{BUCKET}/")));
        until("SeaweedFS lists it", || answers(port, format!("GET /{BUCKET}?list-type=2")));
        Self { port, filer, _janitor }
    }

    /// Stores an object through SeaweedFS's own interface, which needs no signature.
    pub fn put(&self, name: &str, bytes: &[u8]) {
        let sent = self.filer.try_send(&format!("PUT /buckets/{BUCKET}/{name}"), "", bytes);
        assert_eq!(sent.unwrap().reply().status, 201);
    }

    /// The last parts of the names under a prefix.
    pub fn objects(&self, prefix: &str) -> Vec<String> {
        let listing = self.port.ask(&format!("GET /{BUCKET}?list-type=2&prefix={prefix}/"));
        assert_eq!(listing.status, 200, "{listing:?}");
        let keys =
            listing.body.split("<Key>").skip(1).map(|rest| rest.split_once("</Key>").unwrap().0);
        keys.map(|key| key.rsplit_once('/').unwrap().1.to_owned())
            .filter(|name| !name.is_empty())
            .collect()
    }
}
