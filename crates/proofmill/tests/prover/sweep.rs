//! Each kind of fault, at each driver call of a small proof.

use std::time::Duration;

use proofmill::{DeviceChoice, Engine, Error, Options, PreparedKey};
use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault, Recall},
};
use proofmill_runtime::lease::{LockFolder, Role};

use crate::support::Fixture;

/// Strikes the first call of a warm proof, then the second, and so on until a proof has no more.
fn sweep(protocol: &str, effect: Effect) {
    let fixture = Fixture::of(protocol, "bn128-tiny");
    let (witness, verifier, recall) =
        (fixture.witness(), fixture.verifying_key(), Recall::default());
    let scratch = tempfile::tempdir().unwrap();
    let folder = LockFolder::open(scratch.path()).unwrap();
    let mut options = Options::from(DeviceChoice::Gpu(vec![0]));
    options.lock_folder = Some(scratch.path().into());
    if effect == Effect::Hang {
        options.hang_deadline = Duration::from_millis(20);
    }
    let start = || {
        let emulator = Emulator::new(EmulatorOptions {
            recall: Some(recall.clone()),
            ..EmulatorOptions::default()
        });
        (fixture.key(&Engine::emulated(options.clone(), emulator.clone())), emulator)
    };
    let (mut key, mut emulator) = start();
    let prove =
        |key: &PreparedKey| key.prove_with_blinding(&witness, 3, 5).map(|proved| proved.proof);
    let proof = prove(&key).unwrap();
    verifier.verify(&proof).unwrap();
    for nth in 1.. {
        let struck = emulator.counters(0).faults;
        emulator.inject(Fault::new(effect, Call::Any, nth));
        let outcome = prove(&key).map(|again| {
            assert_eq!(again.public_signals_json(), proof.public_signals_json(), "call {nth}");
            // A bit that flips in a blinding factor on its way to the GPU makes another valid proof.
            if again.to_json() != proof.to_json() {
                assert_eq!((protocol, effect), ("plonk", Effect::Corrupt), "call {nth}");
                assert_eq!(verifier.verify(&again), Ok(()), "call {nth}");
            }
        });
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
                (key, emulator) = start();
            }
            (_, outcome) => assert_eq!(outcome, Ok(()), "call {nth}"),
        }
    }
    drop(key);
    let counters = emulator.counters(0);
    assert_eq!((counters.bytes_in_use, counters.pinned_bytes_in_use), (0, 0));
    assert_eq!(folder.tickets().unwrap(), []);
}

/// Fails each call of the kinds that a warm proof doesn't make, from opening the GPU to dropping the key.
fn cold_sweep(protocol: &str) {
    let (fixture, recall) = (Fixture::of(protocol, "bn128-tiny"), Recall::default());
    let (witness, verifier) = (fixture.witness(), fixture.verifying_key());
    for call in [Call::Open, Call::Load, Call::Allocate, Call::AllocatePinned, Call::Free] {
        for nth in 1.. {
            let (faults, recall) =
                (vec![Fault::new(Effect::Fail, call, nth)], Some(recall.clone()));
            let emulator =
                Emulator::new(EmulatorOptions { faults, recall, ..EmulatorOptions::default() });
            let key = PreparedKey::load(
                &Engine::emulated(DeviceChoice::Gpu(vec![0]), emulator.clone()),
                fixture.source("circuit.zkey"),
            );
            match key.and_then(|key| key.prove_with_blinding(&witness, 3, 5)) {
                Ok(proved) => verifier.verify(&proved.proof).unwrap(),
                Err(error) => assert!(matches!(error, Error::Device(_)), "{call:?} {nth}: {error}"),
            }
            let counters = emulator.counters(0);
            assert_eq!(
                (counters.bytes_in_use, counters.pinned_bytes_in_use),
                (0, 0),
                "{call:?} {nth}"
            );
            if counters.faults == 0 {
                assert!(nth > 1, "no call was of the kind {call:?}");
                break;
            }
        }
    }
}

macro_rules! sweeps {
    ($($protocol:ident),+) => {$(
        mod $protocol {
            use super::{Effect, sweep};

            #[test]
            fn survives_any_failed_call() {
                sweep(stringify!($protocol), Effect::Fail);
            }

            #[test]
            fn survives_any_failure_to_start() {
                super::cold_sweep(stringify!($protocol));
            }

            #[test]
            fn survives_any_corrupted_copy() {
                sweep(stringify!($protocol), Effect::Corrupt);
            }

            #[test]
            fn reports_a_sticky_error_at_any_call() {
                sweep(stringify!($protocol), Effect::Poison);
            }

            #[test]
            fn reports_a_hang_at_any_call() {
                sweep(stringify!($protocol), Effect::Hang);
            }
        }
    )+};
}

sweeps!(groth16, plonk);
