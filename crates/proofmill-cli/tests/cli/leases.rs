//! Processes that share the emulator's GPUs.

use std::{
    os::unix::process::ExitStatusExt,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::support::*;

const GPU: [&str; 2] =
    ["EMU-00000000-0000-0000-0000-000000000000", "EMU-00000000-0000-0000-0000-000000000001"];

/// A process that is killed when its test ends.
struct Running(Child);

impl Running {
    fn start(folder: &Folder, options: &str, command: &[&str]) -> Self {
        let mut run = folder.proofmill(&format!("--device emulator:0 {options}"));
        Self(run.command.args(command).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
    }

    fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }

    /// Waits until `devices` lists it among the first GPU's holders or waiters.
    fn until_among(&self, folder: &Folder, list: &str) -> Value {
        let find = |_| {
            thread::sleep(Duration::from_millis(10));
            let devices = folder.on("emulator", "devices --json").succeeds().json();
            devices["gpus"][0][list]
                .as_array()?
                .iter()
                .find(|one| one["pid"] == self.0.id())
                .cloned()
        };
        (0..20_000).find_map(find).expect("it is never listed")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Holds the first GPU until its input is closed.
fn holder(folder: &Folder) -> Running {
    let holder = Running::start(folder, "lease run --priority background --", &["cat"]);
    assert_eq!(holder.until_among(folder, "holders")["job"], "cat");
    holder
}

#[test]
fn a_program_gets_its_gpus_and_gives_its_exit_code() {
    let folder = Folder::empty();
    let visible = |device: &str, options: &str| {
        let line =
            format!("--device {device} lease run {options} -- printenv CUDA_VISIBLE_DEVICES");
        folder.proofmill(&line).succeeds().stdout.trim().to_owned()
    };
    assert_eq!(
        [visible("emulator", "--gpus all"), visible("emulator:0,1", "")],
        [GPU.join(","), GPU.join(",")]
    );
    let mut holder = holder(&folder);
    assert_eq!(
        [visible("emulator", ""), visible("emulator", "--no-lease"), visible("cpu", "")],
        [GPU[1], GPU[0], ""]
    );
    holder.signal("TERM");
    assert_eq!(holder.0.wait().unwrap().signal(), Some(15));
    folder.proofmill("--device emulator lease run -- false").exits(1);
    folder.proofmill("--device emulator lease run -- ./absent").fails(2, &["./absent"]);
    folder.proofmill("--device emulator lease run --gpus 3 -- true").fails(2, &["--gpus 3"]);
}

#[test]
fn a_proof_waits_for_a_holder_until_that_is_killed() {
    let folder = Folder::of(TINY);
    let holder = holder(&folder);
    let named = format!("held by pid {} (\"cat\", background)", holder.0.id());
    assert_says(&folder.on("emulator", "devices").succeeds().stdout, &[&named]);
    folder.on("emulator", &format!("{PROVE} --lease-timeout 0")).fails(3, &[&named]);
    for (device, option) in [("emulator", "--no-lease"), ("emulator:1", ""), ("cpu", "")] {
        folder.on(device, &format!("{PROVE} {option}")).succeeds();
    }
    folder.take("proof.json");
    let mut prover = Running::start(&folder, &format!("{PROVE} --priority urgent"), &[]);
    assert_eq!(prover.until_among(&folder, "waiters")["job"], "groth16 prove");
    drop(holder);
    assert!(prover.0.wait().unwrap().success());
    folder.proofmill(VERIFY).succeeds();
}

#[test]
fn waiters_keep_their_order_past_the_dead_and_the_stopped() {
    let folder = Folder::empty();
    let holder = holder(&folder);
    let names = [
        ("killed", "urgent"),
        ("stopped", "urgent"),
        ("a", "background"),
        ("b", "normal"),
        ("c", "normal"),
        ("d", "urgent"),
    ];
    let mut waiters = names.map(|(name, priority)| {
        let script = format!("echo {name} >> order");
        let waiter = Running::start(
            &folder,
            &format!("lease run --priority {priority} --"),
            &["sh", "-c", &script],
        );
        waiter.until_among(&folder, "waiters");
        waiter
    });
    waiters[0].signal("KILL");
    waiters[1].signal("STOP");
    drop(holder);
    assert!(waiters[2..].iter_mut().all(|waiter| waiter.0.wait().unwrap().success()));
    waiters[1].signal("CONT");
    assert!(waiters[1].0.wait().unwrap().success());
    assert_eq!(folder.read("order"), b"d\nb\nc\na\nstopped\n");
}

#[test]
fn an_unusable_lock_folder_stops_only_gpu_jobs() {
    let folder = Folder::of(TINY);
    let prove = |device| folder.on(device, PROVE).env("PROOFMILL_LOCK_DIR", "/dev/null/locks");
    prove("emulator").fails(3, &["/dev/null/locks", "PROOFMILL_LOCK_DIR"]);
    prove("cpu").succeeds();
}
