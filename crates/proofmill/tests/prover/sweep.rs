//! Each kind of fault, at each driver call of a small proof.

use std::{path::Path, time::Duration};

use proofmill::{DeviceChoice, Engine, Error, Options, PreparedKey};
use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault, LaunchCache},
};
use proofmill_runtime::lease::{LockFolder, Role};

use crate::support::{Fixture, is_whole_sweep, swept_calls, with_chains};

fn options(effect: Effect, lock_folder: &Path) -> Options {
    let mut options = Options::from(DeviceChoice::Gpu(vec![0]));
    options.lock_folder = Some(lock_folder.into());
    if effect == Effect::Hang {
        options.hang_deadline = Duration::from_millis(20);
    }
    options
}

/// A protocol's tiny circuit. `chains` is Groth16 by batch-affine accumulation.
fn fixture(work: &str) -> Fixture {
    Fixture::of(if work == "chains" { "groth16" } else { work }, "bn128-tiny")
}

fn engine(work: &str, options: Options, emulator: &Emulator) -> Engine {
    let engine = Engine::emulated(options, emulator.clone());
    if work == "chains" { with_chains(&engine, |_| ()) } else { engine }
}

/// Strikes the first call of a warm proof, then the second, and so on until a proof has no more.
fn sweep(work: &str, effect: Effect) {
    let fixture = fixture(work);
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
        (fixture.key(&engine(work, options.clone(), &emulator)), emulator)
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
            assert!(outcome.is_ok() && nth > 4, "call {nth}: {outcome:?}");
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
    // PLONK uploads blinding factors for a, b, c, z and t, and fflonk for the columns and z. A flipped bit in one
    // only blinds otherwise.
    let expected = match (work, effect) {
        ("plonk", Effect::Corrupt) => 5,
        ("fflonk", Effect::Corrupt) => 2,
        _ => 0,
    };
    assert!(other_proofs == expected || (other_proofs < expected && !is_whole_sweep()));
    drop(key);
    let counters = emulator.counters(0);
    assert_eq!((counters.bytes_in_use, counters.pinned_bytes_in_use), (0, 0));
    assert_eq!(folder.tickets().unwrap(), []);
}

/// Strikes each call of these kinds, from opening the GPU to dropping the key.
fn cold_sweep(work: &str, effect: Effect, calls: &[Call]) {
    let (fixture, launch_cache) = (fixture(work), LaunchCache::default());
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
                &engine(work, options(effect, scratch.path()), &emulator),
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
    ($($work:ident),+) => {$(
        mod $work {
            use super::{COLD, Call, Effect, cold_sweep, sweep};

            #[test]
            fn survives_any_failed_call() {
                sweep(stringify!($work), Effect::Fail);
            }

            #[test]
            fn survives_any_failure_to_start() {
                cold_sweep(stringify!($work), Effect::Fail, COLD);
            }

            #[test]
            fn survives_any_corrupted_copy_at_the_start() {
                cold_sweep(stringify!($work), Effect::Corrupt, &[Call::Any]);
            }

            #[test]
            fn reports_a_sticky_error_at_the_start() {
                cold_sweep(stringify!($work), Effect::Poison, COLD);
            }

            #[test]
            fn reports_a_hang_at_the_start() {
                cold_sweep(stringify!($work), Effect::Hang, COLD);
            }

            #[test]
            fn survives_any_corrupted_copy() {
                sweep(stringify!($work), Effect::Corrupt);
            }

            #[test]
            fn reports_a_sticky_error_at_any_call() {
                sweep(stringify!($work), Effect::Poison);
            }

            #[test]
            fn reports_a_hang_at_any_call() {
                sweep(stringify!($work), Effect::Hang);
            }
        }
    )+};
}

sweeps!(groth16, chains, plonk, fflonk);
