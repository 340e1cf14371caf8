//! Scratch folders, and running proofmill and snarkjs in them.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    process,
    time::Duration,
};

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

pub const TINY: &str = "groth16-bn128-tiny";
pub const TINY_BLS: &str = "groth16-bls12381-tiny";
pub const BITS: &str = "groth16-bn128-bits";

pub const PROVE: &str = "groth16 prove circuit.zkey witness.wtns proof.json public.json";
pub const VERIFY: &str = "groth16 verify verification_key.json public.json proof.json";
pub const SETUP: &str = "groth16 dev-setup circuit.r1cs circuit.zkey --force";
pub const EXPORT: &str = "zkey export verificationkey circuit.zkey verification_key.json";

/// Long enough to compile every kernel on a busy machine. It turns a hang into a failure.
pub const DEADLINE: Duration = Duration::from_secs(900);

/// Makes a test for each device from a function that takes the device's name.
macro_rules! on_every_device {
    ($case:ident) => {
        mod $case {
            #[test]
            fn cpu() {
                super::$case("cpu");
            }

            #[test]
            fn emulator() {
                super::$case("emulator");
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn gpu() {
                super::$case("gpu");
            }
        }
    };
}

/// One of cargo's paths. On a machine that didn't build the tests, its variable says where that is now.
macro_rules! cargo_path {
    ($name:literal) => {
        PathBuf::from(env::var_os($name).unwrap_or(env!($name).into()))
    };
}

pub fn checkout() -> PathBuf {
    cargo_path!("CARGO_MANIFEST_DIR").ancestors().nth(2).unwrap().into()
}

pub fn binary() -> PathBuf {
    cargo_path!("CARGO_BIN_EXE_proofmill")
}

/// A folder that lasts between runs.
pub fn lasting() -> PathBuf {
    cargo_path!("CARGO_TARGET_TMPDIR")
}

pub fn fixtures() -> PathBuf {
    checkout().join("tests/fixtures/circom")
}

pub fn fixture_file(fixture: &str, name: &str) -> Vec<u8> {
    fs::read(fixtures().join(fixture).join(name)).unwrap()
}

/// A copy of each fixture for a protocol.
pub fn fixtures_for(protocol: &str) -> impl Iterator<Item = Folder> + use<> {
    let names: Vec<_> = (fs::read_dir(fixtures()).unwrap())
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| name.starts_with(protocol))
        .collect();
    assert!(names.len() >= 6, "fixtures are missing: there are only {names:?}");
    names.into_iter().map(|name| Folder::of(&name))
}

pub fn files_in(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    for words in words {
        assert!(text.contains(words), "{words:?} is not in:\n{text}");
    }
}

/// A scratch folder in which commands run, and another for their locks.
pub struct Folder(TempDir, TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap())
    }

    pub fn of(fixture: &str) -> Self {
        println!("fixture {fixture}");
        Self::copy_of(&fixtures().join(fixture))
    }

    pub fn copy_of(original: &Path) -> Self {
        let folder = Self::empty();
        for (path, bytes) in files_in(original) {
            if let Some(bytes) = bytes {
                folder.write(path.file_name().unwrap(), bytes);
            }
        }
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn locks(&self) -> &Path {
        self.1.path()
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(name);
        change(&mut bytes);
        self.write(name, bytes);
    }

    /// Removes a file that a command should then make, and returns what it held.
    pub fn take(&self, name: &str) -> Vec<u8> {
        let bytes = self.read(name);
        fs::remove_file(self.path(name)).unwrap();
        bytes
    }

    /// proofmill, on a machine that seems to have no GPU.
    pub fn proofmill(&self, line: &str) -> Run<'_> {
        self.with_gpus(line).env("CUDA_VISIBLE_DEVICES", "")
    }

    /// proofmill, with `--device`.
    pub fn on(&self, device: &str, line: &str) -> Run<'_> {
        self.with_gpus(&format!("{line} --device {device}"))
    }

    /// A shell script, which stops at the first failure. Its `proofmill` sees no GPU.
    pub fn script(&self, text: &str) -> Run<'_> {
        let mut run =
            self.program("bash".into(), "-euo pipefail -c").env("CUDA_VISIBLE_DEVICES", "");
        run.command.arg(format!("proofmill() {{ \"$0\" \"$@\"; }}\n{text}")).arg(binary());
        run
    }

    fn with_gpus(&self, line: &str) -> Run<'_> {
        self.program(binary(), line)
    }

    /// Of the caller's settings it keeps only the compilers, and the cache, which spares it compiling.
    fn program(&self, program: PathBuf, line: &str) -> Run<'_> {
        let mut command = process::Command::new(program);
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.env("PROOFMILL_CACHE_DIR", lasting().join("kernels"));
        for (name, value) in env::vars_os() {
            match name.to_str() {
                Some("PROOFMILL_NVRTC" | "PROOFMILL_CLANG" | "PROOFMILL_CACHE_DIR")
                    if !value.is_empty() =>
                {
                    command.env(name, std::path::absolute(value).unwrap());
                }
                Some("PROOFMILL_CACHE_DIR") => {}
                Some(ours) if ours.starts_with("PROOFMILL_") => _ = command.env_remove(ours),
                _ => {}
            }
        }
        command.env("PROOFMILL_LOCK_DIR", self.locks()).env("TMPDIR", self.locks());
        command.env_remove("BELLMAN_NO_GPU").env_remove("BELLPERSON_GPUS_PER_LOCK");
        Run { folder: self, command }
    }

    #[track_caller]
    pub fn snarkjs_verifies(&self) {
        assert_says(&self.snarkjs(VERIFY), &["OK!"]);
    }

    #[track_caller]
    pub fn snarkjs_proves_and_verifies(&self) {
        self.snarkjs(PROVE);
        self.snarkjs_verifies();
    }
}

/// A proofmill command that has yet to run.
#[must_use]
pub struct Run<'a> {
    folder: &'a Folder,
    pub command: process::Command,
}

pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("stdout is one JSON value")
    }

    /// Asserts that `--json` names this device, whatever its ordinal.
    #[track_caller]
    pub fn assert_ran_on(&self, device: &str) {
        assert_eq!(self.json()["device"].as_str().unwrap().split(':').next(), Some(device));
    }
}

impl Run<'_> {
    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Printed {
        println!("{:?}", self.command);
        let finished = Command::from_std(self.command).timeout(DEADLINE).assert().code(code);
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let output = finished.get_output();
        Printed { stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn succeeds(self) -> Printed {
        self.exits(0)
    }

    /// Asserts the exit code and the error's words, that stdout is empty, and that no file in the
    /// folder was made, changed or removed.
    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) {
        let folder = self.folder.0.path();
        let before = files_in(folder);
        let Printed { stdout, stderr } = self.exits(code);
        assert_says(&stderr, &["error: "]);
        assert_says(&stderr, words);
        assert_eq!(stdout, "");
        let after = files_in(folder);
        assert!(after == before, "the folder changed, and has {:?}", after.keys());
    }
}
