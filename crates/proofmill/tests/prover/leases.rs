//! Proofs that give way, and give memory up.

use std::{
    path::Path,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use proofmill::{DeviceChoice, Engine, Error, Job, Options, PreparedKey, Priority, Witness};
use proofmill_driver::{Driver, Emulator, EmulatorOptions};
use proofmill_runtime::lease::{LockFolder, Request, Role, SharedLeases};

use crate::support::{Fixture, any_gpu, emulated, with_chains, without_tables};

fn leasing(device: DeviceChoice, folder: &Path, priority: Priority) -> Options {
    let mut options = Options::from(device);
    (options.lock_folder, options.job.priority) = (Some(folder.into()), priority);
    options
}

fn fixed(key: &PreparedKey, witness: &Witness) -> String {
    let proved = key.prove_with_blinding(witness, 3, 4).unwrap();
    assert!(!proved.retried);
    proved.proof.to_json()
}

/// The most memory that a proof takes when it has all that it wants, but for tables.
fn peak(fixture: &Fixture) -> usize {
    let (engine, emulator) = emulated(any_gpu());
    fixture.key(&without_tables(&engine)).prove(&fixture.witness()).unwrap();
    emulator.counters(0).peak_bytes
}

fn card(bytes: usize) -> Emulator {
    Emulator::new(EmulatorOptions { devices: vec![bytes], ..EmulatorOptions::default() })
}

#[test]
fn a_preempted_proof_pauses_redoes_nothing_and_is_the_same() {
    let (scratch, fixture) = (tempfile::tempdir().unwrap(), Fixture::new("bn128-chain"));
    let (engine, emulator) =
        emulated(leasing(DeviceChoice::Gpu(vec![0]), scratch.path(), Priority::Background));
    let (key, witness) = (fixture.key(&engine), fixture.witness());
    let folder = LockFolder::open(scratch.path()).unwrap();
    assert!(folder.tickets().unwrap().iter().all(|ticket| ticket.role == Role::Keeps));
    let launches = || emulator.counters(0).launches;
    let before = launches();
    let expected = fixed(&key, &witness);
    let undisturbed = launches() - before;

    let mut urgent = Request::new("urgent", [emulator.devices().unwrap()[0].uuid.clone()]);
    urgent.priority = Priority::Urgent;
    let (start, mut pauses) = (launches(), Vec::new());
    let (proof, starts) = interrupted(&key, &witness, scratch.path(), || {
        for _ in 0..5 {
            let lease = folder.acquire(&urgent).unwrap();
            let paused_at = launches();
            thread::sleep(Duration::from_millis(5));
            assert_eq!(launches(), paused_at);
            pauses.push(paused_at - start);
            drop(lease);
            thread::sleep(Duration::from_millis(5));
        }
    });
    assert_eq!((&proof, starts, launches() - start), (&expected, 1, undisturbed));
    assert!((1..undisturbed).contains(&pauses[0]), "{pauses:?}");
    assert_eq!(fixed(&fixture.key(&Engine::new(DeviceChoice::Cpu)), &witness), expected);
}

/// Proves in the background, and has `interrupt` ask for the GPU when that is half done. Returns
/// the proof, and how often it was started.
fn interrupted(
    key: &PreparedKey,
    witness: &Witness,
    folder: &Path,
    interrupt: impl FnOnce() + Send,
) -> (String, usize) {
    let (starts, (tell, told)) = (Arc::new(Mutex::new(0)), mpsc::channel());
    let (folder, counted) = (LockFolder::open(folder).unwrap(), starts.clone());
    let mut job =
        Job::default().on_progress(move |progress| match (progress.stage, progress.done) {
            ("proving", 0.0) => *counted.lock().unwrap() += 1,
            ("proving", 0.7) if tell.send(()).is_ok() => {
                while folder.tickets().unwrap().iter().all(|ticket| ticket.role != Role::Waits) {
                    thread::sleep(Duration::from_millis(1));
                }
                thread::sleep(Duration::from_millis(2));
            }
            _ => {}
        });
    job.priority = Priority::Background;
    let proof = thread::scope(|scope| {
        scope.spawn(move || {
            told.recv().unwrap();
            drop(told);
            interrupt();
        });
        fixed(&key.for_job(job), witness)
    });
    (proof, *starts.lock().unwrap())
}

#[test]
fn a_paused_proof_gives_up_memory_only_if_it_is_needed_and_redoes_nothing() {
    let fixture = Fixture::new("bn128-chain");
    let (witness, peak) = (fixture.witness(), peak(&fixture));
    let expected = fixed(&fixture.key(&Engine::new(DeviceChoice::Cpu)), &witness);
    for (bytes, is_tight) in [(peak * 3 / 4, true), (peak * 8, false)] {
        for in_one_process in [false, true] {
            let (scratch, emulator) = (tempfile::tempdir().unwrap(), card(bytes));
            let engine = |priority| {
                Engine::emulated(leasing(any_gpu(), scratch.path(), priority), emulator.clone())
            };
            let urgent = engine(Priority::Urgent);
            let background =
                if in_one_process { urgent.clone() } else { engine(Priority::Background) };
            let key = fixture.key(&background);
            let (proof, starts) = interrupted(&key, &witness, scratch.path(), || {
                assert_eq!(fixed(&fixture.key(&urgent), &witness), expected);
            });
            assert_eq!((&proof, starts), (&expected, 1), "{bytes} {in_one_process}");
            assert_eq!(background.memory_usage()[0].evictions > 0, is_tight);
        }
    }
}

/// Its tables are in several chunks, and its kernels in several launches, so it is stopped within each.
#[test]
fn a_proof_that_keeps_losing_all_of_its_memory_is_the_same() {
    let (scratch, fixture) = (tempfile::tempdir().unwrap(), Fixture::new("bn128-chain"));
    let witness = fixture.witness();
    let expected = fixed(&fixture.key(&Engine::new(DeviceChoice::Cpu)), &witness);
    let (engine, emulator) =
        emulated(leasing(DeviceChoice::Gpu(vec![0]), scratch.path(), Priority::Background));
    let engine = with_chains(&engine, |tuning| {
        (tuning.min_table_scalars, tuning.table_rows, tuning.max_slice_scalars) = (1, 3, 64);
        tuning.launch_products = 20_000;
    });
    let (key, launches) = (fixture.key(&engine), || emulator.counters(0).launches);
    let mut urgent = Request::new("urgent", [emulator.devices().unwrap()[0].uuid.clone()]);
    urgent.priority = Priority::Urgent;
    let (leases, mut losses) = (SharedLeases::new(LockFolder::open(scratch.path()).unwrap()), 0);
    thread::scope(|scope| {
        let background = scope.spawn(|| fixed(&key, &witness));
        while !background.is_finished() {
            let next = launches() + 1 + losses * 7 % 23;
            while launches() < next && !background.is_finished() {
                thread::sleep(Duration::from_micros(200));
            }
            let turn = leases.join(&urgent).unwrap();
            turn.ask_for_memory(usize::MAX).unwrap();
            assert_eq!(emulator.counters(0).bytes_in_use, 0);
            losses += 1;
            if losses == 40 {
                break;
            }
        }
        assert_eq!(background.join().unwrap(), expected);
    });
    assert!(losses > 5, "{losses}");
}

#[test]
fn an_idle_key_holds_no_lease_and_gives_its_memory_up() {
    let (scratch, fixture) = (tempfile::tempdir().unwrap(), Fixture::new("bn128-chain"));
    let (witness, emulator) = (fixture.witness(), card(peak(&fixture) * 3 / 4));
    let engine =
        || Engine::emulated(leasing(any_gpu(), scratch.path(), Priority::Normal), emulator.clone());
    let engines = [engine(), engine()];
    let keys = engines.each_ref().map(|engine| fixture.key(engine));
    for turn in [0, 1, 0] {
        fixed(&keys[turn], &witness);
        assert_eq!(engines[1 - turn].memory_usage()[0].device.reserved, 0);
    }
}

#[test]
fn a_job_takes_a_free_gpu_or_times_out_to_the_cpu() {
    let (scratch, fixture) = (tempfile::tempdir().unwrap(), Fixture::new("bn128-tiny"));
    let mut options = leasing(DeviceChoice::Auto, scratch.path(), Priority::Normal);
    options.lease_timeout = Some(Duration::ZERO);
    let ((engine, emulator), folder) =
        (emulated(options), LockFolder::open(scratch.path()).unwrap());
    let key = fixture.key(&engine);
    let hold = |ordinal: usize| {
        folder
            .acquire(&Request::new("other", [emulator.devices().unwrap()[ordinal].uuid.clone()]))
            .unwrap()
    };
    let device = || key.prove(&fixture.witness()).unwrap().device.id().to_owned();
    assert_eq!(device(), "emulator:0");
    let held = hold(0);
    assert_eq!(device(), "emulator:1");
    let both = (held, hold(1));
    assert_eq!(device(), "cpu");
    drop(both);
    assert_eq!(device(), "emulator:0");
}

#[test]
fn a_silent_holder_that_fills_the_gpu_leaves_the_cpu() {
    let (scratch, fixture, emulator) =
        (tempfile::tempdir().unwrap(), Fixture::new("bn128-tiny"), card(8 << 20));
    let mut options = leasing(DeviceChoice::Auto, scratch.path(), Priority::Normal);
    options.holder_deadline = Duration::from_millis(100);
    let (device, engine) = (emulator.open(0).unwrap(), Engine::emulated(options, emulator));
    let request = Request::new("silent", [device.info().uuid.clone()]);
    let _silent = LockFolder::open(scratch.path()).unwrap().acquire(&request).unwrap();
    assert_eq!(fixture.key(&engine).device().id(), "emulator:0");
    device.allocate(8 << 20).unwrap();
    assert_eq!(fixture.key(&engine).prove(&fixture.witness()).unwrap().device.id(), "cpu");
}

#[test]
fn a_cancelled_proof_stops_clears_its_witness_and_harms_no_other() {
    let (scratch, fixture) = (tempfile::tempdir().unwrap(), Fixture::new("bn128-chain"));
    for device in [DeviceChoice::Auto, DeviceChoice::Cpu] {
        let (engine, emulator) = emulated(leasing(device, scratch.path(), Priority::Normal));
        let (key, job, stages) =
            (fixture.key(&engine), Job::default(), Arc::new(Mutex::new(Vec::new())));
        let (handle, seen) = (job.cancellation.clone(), stages.clone());
        let job = job.on_progress(move |progress| {
            seen.lock().unwrap().push(progress.stage);
            if progress.done > 0.5 {
                handle.cancel();
            }
        });
        assert_eq!(key.for_job(job).prove(&fixture.witness()).err(), Some(Error::Cancelled));
        assert!(stages.lock().unwrap().iter().all(|&stage| stage == "proving"));
        let file = fixture.bytes("witness.wtns");
        assert!(!emulator.contains(&file[file.len() - 32..]));
        fixed(&key, &fixture.witness());
    }
}

#[test]
fn auto_uses_the_cpu_when_bellperson_s_lock_cannot_be_opened() {
    let (scratch, fixture) = (tempfile::tempdir().unwrap(), Fixture::new("bn128-tiny"));
    std::os::unix::fs::symlink("bellman.gpu.lock", scratch.path().join("bellman.gpu.lock"))
        .unwrap();
    let mut options = Options::from(DeviceChoice::Auto);
    options.lock_folder = Some(scratch.path().into());
    options.bellperson.insert(Default::default()).folder = scratch.path().into();
    assert_eq!(
        fixture.key(&emulated(options).0).prove(&fixture.witness()).unwrap().device.id(),
        "cpu"
    );
}
