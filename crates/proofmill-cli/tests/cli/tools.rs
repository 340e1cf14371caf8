//! snarkjs, circom, solc and solhint, which `scripts/test.sh` installs.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::Mutex,
};

use assert_cmd::Command;

use crate::support::{DEADLINE, Folder, checkout, fixtures, lasting};

pub fn modules(tool: &str) -> PathBuf {
    checkout().join(".tools").join(tool).join("node_modules")
}

/// Runs a tool, which must succeed, and returns what it printed.
#[track_caller]
fn run(program: PathBuf, folder: &Path, line: &str) -> String {
    assert!(
        program.is_file(),
        "{} is missing: run scripts/test.sh, which installs it",
        program.display()
    );
    let mut command = Command::new(std::path::absolute(program).unwrap());
    command.args(line.split_whitespace()).current_dir(folder).timeout(DEADLINE);
    String::from_utf8_lossy(&command.assert().success().get_output().stdout).into_owned()
}

fn snarkjs() -> PathBuf {
    env::var_os("SNARKJS").map_or_else(|| modules("snarkjs").join(".bin/snarkjs"), PathBuf::from)
}

impl Folder {
    #[track_caller]
    pub fn snarkjs(&self, line: &str) -> String {
        run(snarkjs(), &self.path(""), line)
    }

    /// It exits with a failure, even when asked for help.
    pub fn snarkjs_help(&self) -> String {
        String::from_utf8(Command::new(snarkjs()).arg("--help").output().unwrap().stdout).unwrap()
    }

    #[track_caller]
    pub fn solhint(&self, file: &str) {
        self.write(".solhint.json", fs::read(checkout().join(".solhint.json")).unwrap());
        run(
            modules("solhint").join(".bin/solhint"),
            &self.path(""),
            &format!("--disc --noPoster --max-warnings 0 {file}"),
        );
    }

    #[track_caller]
    pub fn solc(&self, line: &str) {
        run(modules("solc").join(".bin/solcjs"), &self.path(""), line);
    }

    /// `circuit.wasm`, `circuit.r1cs` and `circuit.sym` for one of the fixtures' sources. They are kept
    /// between runs, since circom is slow.
    pub fn compiled(name: &str) -> Self {
        static COMPILING: Mutex<()> = Mutex::new(());
        let (source, mut hasher) = (
            fs::read(fixtures().join(format!("circuits/{name}.circom"))).unwrap(),
            DefaultHasher::new(),
        );
        (
            &source,
            ["circom", "circomlib"]
                .map(|tool| fs::read(modules(tool).with_file_name(".installed")).ok()),
        )
            .hash(&mut hasher);
        let kept = lasting().join(format!("{name}-{:x}", hasher.finish()));
        let _alone = COMPILING.lock();
        if !kept.join("circuit.wasm").exists() {
            fs::create_dir_all(&kept).unwrap();
            fs::write(kept.join("circuit.circom"), source).unwrap();
            // circom2 runs in a sandbox that sees little beyond its folder.
            let library = modules("circomlib").join("circomlib");
            Command::new("cp").arg("-r").args([&library, &kept]).assert().success();
            run(
                modules("circom").join(".bin/circom2"),
                &kept,
                "circuit.circom --wasm --r1cs --sym --O1 -l .",
            );
            fs::rename(kept.join("circuit_js/circuit.wasm"), kept.join("circuit.wasm")).unwrap();
        }
        Self::copy_of(&kept)
    }
}
