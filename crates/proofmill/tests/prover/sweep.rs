//! Each kind of fault, at each driver call of a small proof.

use std::{path::Path, time::Duration};

use proofmill::{DeviceChoice, Engine, Error, Options, PreparedKey};
use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault, LaunchCache},
};
use proofmill_runtime::lease::{LockFolder, Role};

use crate::support::{Fixture, is_whole_sweep, swept_calls};

fn options(effect: Effect, lock_folder: &Path) -> Options {
    let mut options = Options::from(DeviceChoice::Gpu(vec![0]));
    options.lock_folder = Some(lock_folder.into());
    if effect == Effect::Hang {
        options.hang_deadline = Duration::from_millis(20);
    }
    options
}

/// Strikes the first call of a warm proof, then the second, and so on until a proof has no more.
fn sweep(protocol: &str, effect: Effect) {
    let fixture = Fixture::of(protocol, "bn128-tiny");
    let (witness, verifier, launch_cache) =
        (fixture.witness(), fixture.verifying_key(), LaunchCache::default());
    let scratch = tempfile::tempdir().unwrap();
    let folder = LockFolder::open(scratch.path()).unwrap();
    let options = options(effect, scratch.path());
    let start = || {
        let emulator = Emulator::new(EmulatorOptions {
            launch_cache: Some(launch_cache.clone()),
            ..EmulatorOptions::default()
        });
        (fixture.key(&Engine::emulated(options.clone(), emulator.clone())), emulator)
    };
    let (mut key, mut emulator) = start();
    let prove =
        |key: &PreparedKey| key.prove_with_blinding(&witness, 3, 5).map(|proved| proved.proof);
    let proof = prove(&key).unwrap();
    verifier.verify(&proof).unwrap();
    let mut other_proofs = 0;
    for nth in swept_calls(effect as u64) {
        let struck = emulator.counters(0).faults;
        emulator.inject(Fault::new(effect, Call::Any, nth));
        let outcome = prove(&key).map(|again| {
            assert_eq!(again.public_signals_json(), proof.public_signals_json(), "call {nth}");
            if again.to_json() != proof.to_json() {
                other_proofs += 1;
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
    // PLONK uploads blinding factors for a, b, c, z and t. A flipped bit in one only blinds otherwise.
    let expected = if (protocol, effect) == ("plonk", Effect::Corrupt) { 5 } else { 0 };
    assert!(other_proofs == expected || (other_proofs < expected && !is_whole_sweep()));
    drop(key);
    let counters = emulator.counters(0);
    assert_eq!((counters.bytes_in_use, counters.pinned_bytes_in_use), (0, 0));
    assert_eq!(folder.tickets().unwrap(), []);
}

/// Strikes each call of these kinds, from opening the GPU to dropping the key.
fn cold_sweep(protocol: &str, effect: Effect, calls: &[Call]) {
    let (fixture, launch_cache) = (Fixture::of(protocol, "bn128-tiny"), LaunchCache::default());
    let (witness, verifier) = (fixture.witness(), fixture.verifying_key());
    let scratch = tempfile::tempdir().unwrap();
    let folder = LockFolder::open(scratch.path()).unwrap();
    let spoils = matches!(effect, Effect::Poison | Effect::Hang);
    for &call in calls {
        for nth in swept_calls(effect as u64) {
            let case = format!("{effect:?} {call:?} {nth}");
            let (faults, launch_cache) =
                (vec![Fault::new(effect, call, nth)], Some(launch_cache.clone()));
            let emulator = Emulator::new(EmulatorOptions {
                faults,
                launch_cache,
                ..EmulatorOptions::default()
            });
            let key = PreparedKey::load(
                &Engine::emulated(options(effect, scratch.path()), emulator.clone()),
                fixture.source("circuit.zkey"),
            );
            match key.and_then(|key| key.prove_with_blinding(&witness, 3, 5)) {
                Ok(proved) => assert_eq!(verifier.verify(&proved.proof), Ok(()), "{case}"),
                Err(Error::Poisoned(_)) if spoils => {}
                Err(Error::Device(_)) if !spoils => {}
                Err(error) => panic!("{case}: {error:?}"),
            }
            assert_eq!(folder.tickets().unwrap(), [], "{case}");
            let counters = emulator.counters(0);
            if !spoils {
                assert_eq!((counters.bytes_in_use, counters.pinned_bytes_in_use), (0, 0), "{case}");
            }
            if counters.faults == 0 {
                assert!(nth > 1, "no call was of the kind {call:?}");
                break;
            }
        }
    }
}

/// The kinds of call that a warm proof doesn't make. `Call::Any` here takes several minutes more.
const COLD: &[Call] = &[Call::Open, Call::Load, Call::Allocate, Call::AllocatePinned, Call::Free];

macro_rules! sweeps {
    ($($protocol:ident),+) => {$(
        mod $protocol {
            use super::{COLD, Call, Effect, cold_sweep, sweep};

            #[test]
            fn survives_any_failed_call() {
                sweep(stringify!($protocol), Effect::Fail);
            }

            #[test]
            fn survives_any_failure_to_start() {
                cold_sweep(stringify!($protocol), Effect::Fail, COLD);
            }

            #[test]
            fn survives_any_corrupted_copy_at_the_start() {
                cold_sweep(stringify!($protocol), Effect::Corrupt, &[Call::Any]);
            }

            #[test]
            fn reports_a_sticky_error_at_the_start() {
                cold_sweep(stringify!($protocol), Effect::Poison, COLD);
            }

            #[test]
            fn reports_a_hang_at_the_start() {
                cold_sweep(stringify!($protocol), Effect::Hang, COLD);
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
