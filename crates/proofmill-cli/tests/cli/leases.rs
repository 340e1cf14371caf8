//! Processes that share the emulator's GPUs.

use std::{
    os::unix::process::ExitStatusExt,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use proofmill::{DeviceChoice, Engine, Options, PreparedKey, Priority, Source, Witness};
use proofmill_driver::{Emulator, EmulatorOptions};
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
    folder.on("emulator:0", &format!("{PROVE} --lease-timeout 0")).fails(3, &[&named]);
    for (device, option) in [("emulator:0", "--no-lease"), ("emulator", ""), ("cpu", "")] {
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

const ENDLESS: &str = "bench msm --log-n 6 --runs 1000000";

#[test]
fn a_proof_that_other_processes_preempt_is_the_same() {
    let folder = Folder::of("groth16-bn128-chain");
    let source = |name| Source::open(folder.path(name)).unwrap();
    let mut options = Options::from(DeviceChoice::Gpu(vec![0]));
    (options.lock_folder, options.job.priority) =
        (Some(folder.locks().into()), Priority::Background);
    let emulator = Emulator::new(EmulatorOptions::default());
    let engine = Engine::emulated(options, emulator.clone());
    let load = || PreparedKey::load(&engine, source("circuit.zkey")).unwrap();
    drop(load());
    let (before, key) = (emulator.counters(0).launches, load());
    let preparation = emulator.counters(0).launches - before;
    let (witness, launches) =
        (Witness::read(source("witness.wtns")).unwrap(), || emulator.counters(0).launches);
    let prove = || {
        let before = launches();
        (key.prove_with_blinding(&witness, 3, 4).unwrap().proof.to_json(), launches() - before)
    };
    let undisturbed = prove();
    let was_paused_midway = |_| {
        let start = launches();
        thread::scope(|scope| {
            let background = scope.spawn(prove);
            let urgent = Running::start(&folder, "lease run --priority urgent --", &["cat"]);
            urgent.until_among(&folder, "holders");
            let paused_at = launches();
            thread::sleep(Duration::from_millis(50));
            assert_eq!(launches(), paused_at);
            drop(urgent);
            // It gave up its memory, so it may make its twiddles and tables again, but no more.
            let (proof, count) = background.join().unwrap();
            assert!(
                proof == undisturbed.0 && count <= undisturbed.1 + preparation,
                "{count} launches"
            );
            (1..undisturbed.1).contains(&(paused_at - start))
        })
    };
    assert!((0..100).any(was_paused_midway));
}

#[test]
fn a_holder_is_preempted_or_if_stopped_is_passed_and_then_waits() {
    let folder = Folder::of(TINY);
    let holder = Running::start(&folder, ENDLESS, &[]);
    holder.until_among(&folder, "kept");
    folder.on("emulator:0", &format!("{PROVE} --priority urgent")).succeeds();
    let patience =
        || folder.on("emulator:0", &format!("{PROVE} --lease-timeout 0")).command.output().unwrap();
    // It may be stopped between two leases.
    while {
        holder.until_among(&folder, "holders");
        holder.signal("STOP");
        patience().status.success()
    } {
        holder.signal("CONT");
    }
    folder.on("emulator:0", &format!("{PROVE} --holder-deadline 1")).succeeds();
    let passer = Running::start(&folder, "lease run --holder-deadline 1 --", &["cat"]);
    passer.until_among(&folder, "holders");
    holder.signal("CONT");
    holder.until_among(&folder, "waiters");
    drop(passer);
    holder.until_among(&folder, "holders");
    drop(holder);
    folder.on("emulator:0", &format!("{PROVE} --lease-timeout 0")).succeeds();
}

#[test]
fn a_signal_ends_a_job_or_a_wait_and_leaves_no_file() {
    let folder = Folder::of(TINY);
    let before = files_in(&folder.path(""));
    let mut busy =
        Running::start(&folder, "bench groth16 --log-n 4 --runs 1000000 --write . --force", &[]);
    while folder.read("circuit.zkey") == fixture_file(TINY, "circuit.zkey") {
        assert_eq!(busy.0.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(10));
    }
    busy.signal("TERM");
    assert_eq!(busy.0.wait().unwrap().signal(), Some(15));

    let _holder = holder(&folder);
    let mut waiter = Running::start(&folder, PROVE, &[]);
    waiter.until_among(&folder, "waiters");
    // A shell makes its background jobs ignore Ctrl-C, and they are right to go on ignoring it.
    ["INT", "TERM"].iter().for_each(|name| waiter.signal(name));
    assert!(matches!(waiter.0.wait().unwrap().signal(), Some(2 | 15)));
    assert!(files_in(&folder.path("")) == before);
}

#[test]
fn bellpersons_variables_are_defaults_beneath_ours() {
    let folder = Folder::of(TINY);
    let device = |run: Run<'_>| run.succeeds().json()["device"].clone();
    let prove = |options: &str| folder.on("emulator", &format!("{PROVE} --json {options}"));
    let visible = || folder.proofmill("lease run -- printenv CUDA_VISIBLE_DEVICES");
    assert_eq!(visible().env("BELLMAN_NO_GPU", "").succeeds().stdout, "\n");
    visible().env("BELLMAN_NO_GPU", "0").exits(3);
    assert_eq!(device(prove("").env("BELLMAN_NO_GPU", "1")), "emulator:0");
    assert_eq!(device(prove("").env("BELLPERSON_GPUS_PER_LOCK", "5")), "emulator:0,1");
    assert_eq!(device(prove("--gpus 1").env("BELLPERSON_GPUS_PER_LOCK", "5")), "emulator:0");

    let theirs = std::fs::File::create(folder.locks().join("bellman.gpu.lock")).unwrap();
    theirs.lock().unwrap();
    prove("--lease-timeout 0").fails(3, &["bellperson"]);
    prove("--lease-timeout 0").env("BELLPERSON_GPUS_PER_LOCK", "0").succeeds();
}

#[test]
fn a_program_gets_an_idle_key_s_memory_and_renumbered_gpus() {
    let (folder, emulator) =
        (Folder::of(TINY), proofmill_driver::Emulator::new(Default::default()));
    let mut options = proofmill::Options::from(proofmill::DeviceChoice::Gpu(vec![1]));
    options.lock_folder = Some(folder.locks().into());
    let engine = proofmill::Engine::emulated(options, emulator.clone());
    let _key =
        PreparedKey::load(&engine, proofmill::Source::open(folder.path("circuit.zkey")).unwrap())
            .unwrap();
    assert!(emulator.counters(1).bytes_in_use > 0);
    let run = folder
        .proofmill("lease run -- printenv PROOFMILL_DEVICE")
        .env("PROOFMILL_DEVICE", "emulator:1");
    assert_eq!((&*run.succeeds().stdout, emulator.counters(1).bytes_in_use), ("emulator:0\n", 0));
}

#[test]
fn a_lock_of_bellperson_s_that_cannot_be_opened_keeps_us_off_the_gpu() {
    let folder = Folder::of(TINY);
    // Root can open any file, but not a link that leads to itself.
    std::os::unix::fs::symlink("bellman.gpu.lock", folder.locks().join("bellman.gpu.lock"))
        .unwrap();
    folder.on("emulator", PROVE).fails(3, &["bellman.gpu.lock can't be used"]);
}
