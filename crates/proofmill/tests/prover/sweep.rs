//! Each kind of fault, at each driver call of a small proof.

use std::time::Duration;

use proofmill::{DeviceChoice, Engine, Error, Options};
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

/// Strikes the first call of a warm proof, then the second, and so on until a proof has no more.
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
        let tickets = folder.tickets().unwrap();
        assert!(tickets.iter().all(|ticket| ticket.role == Role::Keeps), "call {nth}: {tickets:?}");
        if emulator.counters(0).faults == struck {
            assert!(outcome.is_ok() && nth > 5, "call {nth}: {outcome:?}");
            break;
        }
        match (effect, outcome) {
            // Only the end of its process frees what a spoilt context has.
            (Effect::Poison | Effect::Hang, Ok(()) | Err(Error::Poisoned(_))) => {
                (prove, emulator) = start();
            }
            (_, outcome) => assert_eq!(outcome, Ok(()), "call {nth}"),
        }
    }
    drop(prove);
    let counters = emulator.counters(0);
    assert_eq!((counters.bytes_in_use, counters.pinned_bytes_in_use), (0, 0));
    assert_eq!(folder.tickets().unwrap(), []);
}

macro_rules! sweeps {
    ($($protocol:ident),+) => {$(
        mod $protocol {
            use super::{Effect, sweep};

            #[test]
            fn survives_any_failed_call() {
                sweep(super::$protocol, Effect::Fail);
            }

            #[test]
            fn survives_any_corrupted_copy() {
                sweep(super::$protocol, Effect::Corrupt);
            }

            #[test]
            fn reports_a_sticky_error_at_any_call() {
                sweep(super::$protocol, Effect::Poison);
            }

            #[test]
            fn reports_a_hang_at_any_call() {
                sweep(super::$protocol, Effect::Hang);
            }
        }
    )+};
}

sweeps!(groth16);
