//! A proof that gives way.

use std::{thread, time::Duration};

use proofmill::{DeviceChoice, Engine, Options, Priority};
use proofmill_driver::Driver;
use proofmill_runtime::lease::{LockFolder, Request};

use crate::support::{Fixture, any_gpu, emulated};

#[test]
fn a_preempted_proof_pauses_redoes_nothing_and_is_the_same() {
    let (scratch, fixture) = (tempfile::tempdir().unwrap(), Fixture::new("bn128-chain"));
    let mut options = Options::from(any_gpu());
    (options.lock_folder, options.priority) = (Some(scratch.path().into()), Priority::Background);
    let (engine, emulator) = emulated(options);
    let (key, witness) = (fixture.key(&engine), fixture.witness());
    let folder = LockFolder::open(scratch.path()).unwrap();
    assert_eq!(folder.tickets().unwrap(), []);
    let launches = || emulator.counters(0).launches;
    let prove = || {
        let before = launches();
        (key.prove_with_blinding(&witness, 3, 4).unwrap().proof.to_json(), launches() - before)
    };
    let undisturbed = prove();

    let mut urgent = Request::new("urgent", [emulator.devices().unwrap()[0].uuid.clone()]);
    urgent.priority = Priority::Urgent;
    let (start, mut pauses) = (launches(), Vec::new());
    thread::scope(|scope| {
        let background = scope.spawn(prove);
        while !background.is_finished() {
            thread::sleep(Duration::from_millis(5));
            let _lease = folder.acquire(&urgent).unwrap();
            let paused_at = launches();
            thread::sleep(Duration::from_millis(5));
            assert_eq!(launches(), paused_at);
            pauses.push(paused_at - start);
        }
        assert_eq!(background.join().unwrap(), undisturbed);
    });
    assert!(pauses.iter().any(|at| (1..undisturbed.1).contains(at)), "{pauses:?}");
    let on_cpu = fixture.key(&Engine::new(DeviceChoice::Cpu)).prove_with_blinding(&witness, 3, 4);
    assert_eq!(on_cpu.unwrap().proof.to_json(), undisturbed.0);
}
