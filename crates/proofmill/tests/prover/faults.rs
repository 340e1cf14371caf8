//! What the prover does to a device, and what it does when the device goes wrong.

use std::time::Duration;

use proofmill::{
    CurveId, DeviceChoice, Engine, Error, ErrorKind, Options, PreparedKey, Protocol, Witness,
    groth16,
};
use proofmill_bench::{Circuit, Shape};
use proofmill_driver::{
    Emulator,
    emulator::{Call, Effect, Fault},
};

use crate::support::{Fixture, any_gpu, emulated, impatient};

/// A key and its witness, on an emulator that has proved with them once.
fn warm(device: DeviceChoice) -> (PreparedKey, Witness, Emulator) {
    let ((engine, emulator), fixture) = (emulated(impatient(device)), Fixture::new("bn128-tiny"));
    let (key, witness) = (fixture.key(&engine), fixture.witness());
    key.prove(&witness).unwrap();
    (key, witness, emulator)
}

#[test]
fn only_the_witness_goes_up_and_only_the_sums_come_down() {
    let (engine, emulator) = emulated(any_gpu());
    let Circuit { key, witness, .. } =
        Circuit::new(&engine, Protocol::Groth16, CurveId::Bn254, 8, Shape::Dense).unwrap();
    let key = key.prepare(&engine).unwrap();
    key.prove(&witness).unwrap();
    let before = emulator.counters(0);
    key.prove(&witness).unwrap();
    let after = emulator.counters(0);
    assert_eq!(after.bytes_uploaded - before.bytes_uploaded, 32 << 8);
    // They are A, B, and C + H.
    assert_eq!(after.downloads - before.downloads, 3);
    assert_eq!(after.allocations, before.allocations);
    drop(key);
    assert_eq!(emulator.counters(0).bytes_in_use, 0);
}

#[test]
fn the_witness_is_sorted_once_and_the_quotient_once() {
    let mut options = Options::from(any_gpu());
    options.trace = true;
    let (engine, fixture) = (emulated(options).0, Fixture::new("bn128-tiny"));
    let key = fixture.key(&engine);
    engine.trace();
    key.prove(&fixture.witness()).unwrap();
    let trace = engine.trace();
    let count = |label| trace.matches(&format!("\"cat\":\"{label}\"")).count();
    assert_eq!((count("digits"), count("accumulate")), (2, 4));
}

#[test]
fn a_passing_fault_costs_a_retry_and_not_the_proof() {
    let (key, witness, emulator) = warm(any_gpu());
    emulator.inject(Fault::new(Effect::Corrupt, Call::Upload, 1));
    let proved = key.prove(&witness).unwrap();
    assert_eq!((proved.device.id(), proved.retried), ("emulator:0", true));
}

#[test]
fn a_key_damaged_on_the_device_is_uploaded_afresh() {
    let ((engine, emulator), fixture) = (emulated(any_gpu()), Fixture::new("bn128-tiny"));
    drop(fixture.key(&engine));
    let before = emulator.counters(0).uploads;
    drop(fixture.key(&engine));
    // The last upload of a key is its H bases.
    emulator.inject(Fault::new(
        Effect::Corrupt,
        Call::Upload,
        emulator.counters(0).uploads - before,
    ));
    let key = fixture.key(&engine);
    let retries = [(); 2].map(|()| key.prove(&fixture.witness()).unwrap().retried);
    assert_eq!(retries, [true, false]);
}

#[test]
fn a_lasting_fault_is_blamed_on_the_device_and_not_the_witness() {
    let faults = [
        Fault::new(Effect::Corrupt, Call::Download, 1).onwards(),
        Fault::new(Effect::Fail, Call::Launch, 9).onwards(),
        Fault::new(Effect::Poison, Call::Launch, 9),
        Fault::new(Effect::Hang, Call::Launch, 9),
    ];
    for (index, fault) in faults.into_iter().enumerate() {
        let (key, witness, emulator) = warm(any_gpu());
        emulator.inject(fault);
        let error = key.prove(&witness).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failure, "{error}");
        assert_eq!(matches!(error, Error::Poisoned(_)), index >= 2, "{error}");

        let (key, witness, emulator) = warm(DeviceChoice::Auto);
        emulator.inject(fault);
        assert_eq!(key.prove(&witness).unwrap().device.id(), "cpu", "{fault:?}");
    }
}

#[test]
fn a_faulty_gpu_is_left_for_another_and_set_aside_but_not_for_a_bad_witness() {
    let (scratch, fixture) = (tempfile::tempdir().unwrap(), Fixture::new("bn128-tiny"));
    let (witness, emulator) = (fixture.witness(), emulated(any_gpu()).1);
    let key = |set_aside_for| {
        let mut options = Options::from(DeviceChoice::Auto);
        (options.lock_folder, options.set_aside_for) = (Some(scratch.path().into()), set_aside_for);
        fixture.key(&Engine::emulated(options, emulator.clone()))
    };
    let prove = |key: &PreparedKey| {
        key.prove(&witness).map(|proved| (proved.device.id().to_owned(), proved.retried)).unwrap()
    };
    let (hour, on) = (Duration::from_secs(3600), |id: &str, retried| (id.to_owned(), retried));
    let first = key(hour);
    assert_eq!(
        first.prove(&fixture.unsatisfying_witness()).unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(prove(&first), on("emulator:0", false));

    emulator.inject(Fault::new(Effect::Fail, Call::Launch, 3).on_device(0));
    assert_eq!(
        [prove(&first), prove(&key(hour))],
        [on("emulator:1", true), on("emulator:1", false)]
    );
    emulator.inject(Fault::new(Effect::Corrupt, Call::Download, 1).onwards().on_device(1));
    assert_eq!([prove(&first), prove(&first)], [on("cpu", true), on("cpu", false)]);
    assert_eq!(prove(&key(Duration::ZERO)), on("emulator:0", false));
}

#[test]
fn auto_starts_no_gpu_for_one_small_proof() {
    let ((engine, emulator), fixture) = (emulated(DeviceChoice::Auto), Fixture::new("bn128-tiny"));
    let proved =
        groth16::prove(&engine, fixture.source("circuit.zkey"), &fixture.witness()).unwrap();
    assert_eq!((proved.device.id(), emulator.counters(0).calls), ("cpu", 0));
    assert_eq!(fixture.key(&engine).device().id(), "emulator:0");
}

#[test]
fn a_key_loads_and_proves_from_within_rayons_pool() {
    let ((engine, _), fixture) = (emulated(any_gpu()), Fixture::new("bn128-tiny"));
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let prove = |_: rayon::BroadcastContext| {
            groth16::prove(&engine, fixture.source("circuit.zkey"), &fixture.witness())
        };
        sender.send(rayon::broadcast(prove))
    });
    let outcomes = receiver.recv_timeout(std::time::Duration::from_secs(600)).expect("a deadlock");
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
}

#[test]
fn a_bad_witness_is_blamed_with_no_room_for_a_second_key() {
    let fixture = Fixture::new("bn128-bits");
    let (engine, emulator) = emulated(any_gpu());
    let key = fixture.key(&engine);
    key.prove(&fixture.witness()).unwrap();
    let mut options = Options::from(any_gpu());
    options.gpu_memory = Some(emulator.counters(0).peak_bytes);
    let (engine, tight) = emulated(options);
    let error = fixture.key(&engine).prove(&fixture.unsatisfying_witness()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
    assert!(tight.counters(0).peak_bytes <= emulator.counters(0).peak_bytes);
}

#[test]
fn a_failed_gpu_leaves_an_empty_trace_and_no_witness_in_pinned_memory() {
    let mut options = impatient(DeviceChoice::Auto);
    options.trace = true;
    let ((engine, emulator), fixture) = (emulated(options), Fixture::new("bn128-chain"));
    let key = fixture.key(&engine);
    emulator.inject(Fault::new(Effect::Hang, Call::Upload, 1));
    assert_eq!(key.prove(&fixture.witness()).unwrap().device.id(), "cpu");
    assert_eq!(engine.trace(), r#"{"traceEvents":[]}"#);
    let file = fixture.bytes("witness.wtns");
    assert!(!emulator.contains(&file[file.len() - 32..]));
}
