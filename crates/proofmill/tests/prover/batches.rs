//! Several witnesses of one key, proved and verified together.

use ark_bn254::G1Affine;
use ark_ec::{AffineRepr, CurveGroup};
use proofmill::{
    CurveId, DeviceChoice, Engine, Error, ErrorKind, Proof, Source, Witness,
    witness::{Calculator, Input},
};
use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault, LaunchCache},
};
use serde_json::{Value, json};

use crate::{
    case::{Case, LARGE, machine, sized},
    support::{Fixture, any_gpu, emulated, g1, on_every_backend, swept_calls},
};

on_every_backend!(each_witness_gets_its_own_proof, a_bad_witness_fails_alone);

/// Witnesses of `bn128-tiny` whose public signals all differ.
fn witnesses(count: usize) -> Vec<Witness> {
    let fixture = Fixture::new("bn128-tiny");
    let calculator = Calculator::from_wasm(fixture.source("circuit.wasm")).unwrap();
    let mut input: Value = serde_json::from_slice(&fixture.bytes("input.json")).unwrap();
    Vec::from_iter((0..count).map(|index| {
        input["x"] = (index + 100).into();
        let input = Input::read(Source::from_bytes("input.json", input.to_string())).unwrap();
        calculator.calculate(&input, &Default::default()).unwrap()
    }))
}

fn each_witness_gets_its_own_proof(engine: &Engine, device: &str) {
    for (protocol, name, count) in [("groth16", "bn128-tiny", 5), ("plonk", "bn128-tiny", 2)] {
        let fixture = Fixture::of(protocol, name);
        let (key, witnesses) = (fixture.key(engine), witnesses(count));
        let on_cpu = fixture.key(&Engine::new(DeviceChoice::Cpu));
        let proved = key.prove_batch(&witnesses);
        assert_eq!(proved.len(), count);
        for (proved, witness) in proved.into_iter().map(Result::unwrap).zip(&witnesses) {
            assert_eq!((proved.device.id(), proved.retried), (device, false));
            assert_eq!(
                proved.proof.public_signals_json(),
                on_cpu.prove(witness).unwrap().proof.public_signals_json()
            );
            fixture.verifying_key().verify(&proved.proof).unwrap();
        }
        assert!(
            key.try_batch(&witnesses)
                .iter()
                .all(|proved| proved.is_some() == (protocol == "groth16"))
        );
        assert!(key.prove_batch(&witnesses[..0]).is_empty());
    }
}

fn a_bad_witness_fails_alone(engine: &Engine, _: &str) {
    let fixture = Fixture::new("bn128-tiny");
    let (key, good) = (fixture.key(engine), fixture.witness());
    let all =
        [&good, &fixture.unsatisfying_witness(), &Fixture::new("bls12381-tiny").witness(), &good];
    assert_eq!(
        Vec::from_iter(key.try_batch(&all).iter().map(Option::is_some)),
        [true, false, false, true]
    );
    let kinds =
        key.prove_batch(&all).into_iter().map(|outcome| outcome.err().as_ref().map(Error::kind));
    assert_eq!(
        Vec::from_iter(kinds),
        [None, Some(ErrorKind::Invalid), Some(ErrorKind::BadInput), None]
    );
}

#[test]
fn a_batch_shares_its_launches() {
    let ((engine, emulator), fixture) = (emulated(any_gpu()), Fixture::new("bn128-tiny"));
    let (key, witness) = (fixture.key(&engine), fixture.witness());
    let launches = |count| {
        let before = emulator.counters(0).launches;
        assert!(key.prove_batch(&vec![&witness; count]).iter().all(Result::is_ok));
        emulator.counters(0).launches - before
    };
    let (one, eight) = (launches(1), launches(8));
    assert!(eight < 2 * one, "{eight} against {one}");
}

#[test]
fn a_batch_is_proved_in_any_memory_and_leaves_no_witness() {
    let case = Case::new(&Engine::new(DeviceChoice::Cpu), CurveId::Bn254, 7);
    let witness = Witness::read(Source::from_bytes("case.wtns", case.witness.clone())).unwrap();
    let minimum = case.minimum(|budget| machine(sized(&[LARGE]), Some(budget)).0);
    for (devices, budget) in [(1, Some(minimum)), (1, None), (2, None)] {
        let ((engine, emulator), wires) =
            (machine(sized(&vec![LARGE; devices]), budget), case.wires());
        wires.iter().for_each(|wire| emulator.watch(wire));
        let key = case.load(&engine).unwrap();
        assert!(key.try_batch(&[&witness; 3]).iter().all(Option::is_some), "{devices} {budget:?}");
        assert!(!wires.iter().any(|wire| emulator.contains(wire)), "{devices} {budget:?}");
    }
}

#[test]
fn a_batch_survives_any_failed_call_or_corrupted_copy() {
    let fixture = Fixture::new("bn128-tiny");
    let (witnesses, verifier) = (witnesses(2), fixture.verifying_key());
    let emulator = Emulator::new(EmulatorOptions {
        launch_cache: Some(LaunchCache::default()),
        ..EmulatorOptions::default()
    });
    let key = fixture.key(&Engine::emulated(DeviceChoice::Gpu(vec![0]), emulator.clone()));
    for effect in [Effect::Fail, Effect::Corrupt] {
        for nth in swept_calls(effect as u64) {
            let struck = emulator.counters(0).faults;
            emulator.inject(Fault::new(effect, Call::Any, nth));
            for proved in key.prove_batch(&witnesses) {
                assert_eq!(
                    proved.and_then(|proved| verifier.verify(&proved.proof)),
                    Ok(()),
                    "{effect:?} {nth}"
                );
            }
            emulator.clear_faults();
            if emulator.counters(0).faults == struck {
                assert!(nth > 1);
                break;
            }
        }
    }
}

/// Adding P to one πC and taking it from another leaves the plain product of the two equations true.
#[test]
fn two_wrong_proofs_whose_errors_cancel_are_refused() {
    let fixture = Fixture::new("bn128-tiny");
    let (key, verifier) = (fixture.key(&Engine::new(DeviceChoice::Cpu)), fixture.verifying_key());
    let proofs = Vec::from_iter(
        key.prove_batch(&witnesses(3)).into_iter().map(|proved| proved.unwrap().proof),
    );
    let read = |signals: &Proof, json: String| {
        let public = Source::from_bytes("public.json", signals.public_signals_json());
        verifier.read_proof(public, Source::from_bytes("proof.json", json)).unwrap()
    };
    let shifted = |proof: &Proof, by: G1Affine| {
        let mut json: Value = serde_json::from_str(&proof.to_json()).unwrap();
        let c = (g1(&json["pi_c"]) + by).into_affine();
        json["pi_c"] = json!([c.x.to_string(), c.y.to_string(), "1"]);
        read(proof, json.to_string())
    };
    let ([first, second, third], error) =
        ([0, 1, 2].map(|index| &proofs[index]), G1Affine::generator());
    assert_eq!(
        verifier.verify_batch(&[shifted(first, G1Affine::zero()), second.clone(), third.clone()]),
        Ok(())
    );
    for wrong in [
        [shifted(first, error), shifted(second, -error), third.clone()],
        // So does an exchange of two proofs' signals.
        [read(second, first.to_json()), read(first, second.to_json()), third.clone()],
    ] {
        assert_eq!(verifier.verify_batch(&wrong), Err(Error::InvalidProof));
    }
}
