//! Each kind of fault, at each driver call of a small proof.

use std::time::Duration;

use proofmill::{DeviceChoice, Engine, Error, ErrorKind, Options};
use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault},
};
use proofmill_runtime::lease::{LockFolder, Role};

use crate::support::Fixture;

/// Makes a proof with a resident key, and checks it with snarkjs's verification key.
type Prover = Box<dyn Fn() -> Result<(), Error>>;

fn groth16(engine: &Engine) -> Prover {
    let fixture = Fixture::new("bn128-tiny");
    let (key, witness, verifier) =
        (fixture.key(engine), fixture.witness(), fixture.verifying_key());
    Box::new(move || verifier.verify(&key.prove(&witness)?.proof))
}

fn sweep(load: fn(&Engine) -> Prover, effect: Effect) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = LockFolder::open(scratch.path()).unwrap();
    let mut options = Options::from(DeviceChoice::Gpu(vec![0]));
    options.lock_folder = Some(scratch.path().into());
    if effect == Effect::Hang {
        options.hang_deadline = Duration::from_millis(20);
    }
    let start = || {
        let emulator = Emulator::new(EmulatorOptions::default());
        (load(&Engine::emulated(options.clone(), emulator.clone())), emulator)
    };
    let (mut prove, mut emulator) = start();
    for nth in 1.. {
        let struck = emulator.counters(0).faults;
        emulator.inject(Fault::new(effect, Call::Any, nth));
        let outcome = prove();
        emulator.clear_faults();
        assert!(
            folder.tickets().unwrap().iter().all(|ticket| ticket.role == Role::Keeps),
            "call {nth}"
        );
        if emulator.counters(0).faults == struck {
            assert!(outcome.is_ok() && nth > 5, "call {nth}: {outcome:?}");
            println!("{nth} calls");
            break;
        }
        match (effect, outcome) {
            (Effect::Poison | Effect::Hang, Ok(()) | Err(Error::Poisoned(_))) => {
                (prove, emulator) = start()
            }
            (_, Ok(())) => {}
            (_, Err(error)) => {
                panic!("call {nth}: {error} ({:?})", error.kind() == ErrorKind::Failure)
            }
        }
    }
    drop(prove);
    let counters = emulator.counters(0);
    assert_eq!(
        (counters.bytes_in_use, counters.pinned_bytes_in_use, folder.tickets().unwrap().len()),
        (0, 0, 0)
    );
}

#[test]
fn groth16_fail() {
    sweep(groth16, Effect::Fail)
}
#[test]
fn groth16_corrupt() {
    sweep(groth16, Effect::Corrupt)
}
#[test]
fn groth16_poison() {
    sweep(groth16, Effect::Poison)
}
#[test]
fn groth16_hang() {
    sweep(groth16, Effect::Hang)
}
