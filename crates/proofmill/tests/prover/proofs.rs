//! One suite for every back end.

use std::{collections::HashSet, thread};

use proofmill::{CurveId, DeviceChoice, Engine, Error, ErrorKind, Protocol, groth16};
use proofmill_bench::{Circuit, Shape};

use crate::support::{FIXTURES, Fixture, any_gpu, on_every_backend};

on_every_backend!(
    fixtures_prove_as_on_the_cpu,
    a_bad_witness_is_blamed_and_the_key_serves_on,
    a_mismatched_witness_is_bad_input,
    development_keys_prove,
    threads_share_a_key
);

fn fixtures_prove_as_on_the_cpu(engine: &Engine, device: &str) {
    for (protocol, name) in
        ["groth16", "plonk"].into_iter().flat_map(|protocol| FIXTURES.map(|name| (protocol, name)))
    {
        let fixture = Fixture::of(protocol, name);
        let prove =
            |engine| fixture.key(engine).prove_with_blinding(&fixture.witness(), 3, 4).unwrap();
        let proved = prove(engine);
        assert_eq!((proved.device.id(), proved.retried), (device, false), "{name}");
        fixture.verifying_key().verify(&proved.proof).unwrap();
        assert_eq!(
            proved.proof.public_signals_json().replace('\n', ""),
            String::from_utf8(fixture.bytes("public.json")).unwrap().replace('\n', ""),
            "{name}"
        );
        assert_eq!(
            proved.proof.to_json(),
            prove(&Engine::new(DeviceChoice::Cpu)).proof.to_json(),
            "{name}"
        );
    }
}

fn a_bad_witness_is_blamed_and_the_key_serves_on(engine: &Engine, device: &str) {
    let fixture = Fixture::new("bn128-tiny");
    let key = fixture.key(engine);
    let error = key.prove(&fixture.unsatisfying_witness()).unwrap_err();
    assert!(
        matches!(&error, Error::Unsatisfied { witness, .. } if witness == "changed.wtns"),
        "{error}"
    );
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_eq!(key.prove(&fixture.witness()).unwrap().device.id(), device);
}

fn a_mismatched_witness_is_bad_input(engine: &Engine, _: &str) {
    let fixture = Fixture::new("bn128-tiny");
    let key = fixture.key(engine);
    for (other, cause) in
        [("bls12381-tiny", "for the curve BLS12-381"), ("bn128-nopublic", "has 3 wires")]
    {
        let witness = Fixture::new(other).witness();
        for error in
            [key.prove(&witness), groth16::prove(engine, fixture.source("circuit.zkey"), &witness)]
                .map(Result::unwrap_err)
        {
            assert!(
                error.kind() == ErrorKind::BadInput && error.to_string().contains(cause),
                "{error}"
            );
        }
    }
}

fn development_keys_prove(engine: &Engine, device: &str) {
    for (protocol, curve, log_n, shape) in [
        (Protocol::Groth16, CurveId::Bn254, 2, Shape::Dense),
        (Protocol::Groth16, CurveId::Bn254, 7, Shape::Bits),
        (Protocol::Groth16, CurveId::Bls12_381, 4, Shape::Dense),
        (Protocol::Plonk, CurveId::Bn254, 7, Shape::Dense),
        (Protocol::Plonk, CurveId::Bls12_381, 3, Shape::Bits),
    ] {
        let make = || Circuit::new(engine, protocol, curve, log_n, shape).unwrap();
        let Circuit { key, witness, .. } = make();
        assert_eq!(key.device().id(), device);
        let verifying_key = key.verifying_key();
        let proof = key.prepare(engine).unwrap().prove(&witness).unwrap().proof;
        verifying_key.verify(&proof).unwrap();
        assert_eq!(make().key.verifying_key().verify(&proof), Err(Error::InvalidProof));
    }
}

/// Proves one circuit's witness, and a second circuit's between times, from several threads.
fn prove_from_threads(engine: &Engine, device: &str, log_n: u32, threads: usize, each: usize) {
    let circuits = [(log_n, Shape::Dense), (log_n - 2, Shape::Bits)].map(|(log_n, shape)| {
        let Circuit { key, witness, .. } =
            Circuit::new(engine, Protocol::Groth16, CurveId::Bn254, log_n, shape).unwrap();
        (key.verifying_key(), key.prepare(engine).unwrap(), witness)
    });
    let prove = |turn: usize| {
        let (verifying_key, key, witness) = &circuits[usize::from(turn % 3 == 2)];
        let proved = key.prove(witness).unwrap();
        assert_eq!((proved.device.id(), proved.retried), (device, false));
        verifying_key.verify(&proved.proof).unwrap();
        proved.proof.to_json()
    };
    let proofs: HashSet<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads)
            .map(|first| scope.spawn(move || (first..first + each).map(prove).collect::<Vec<_>>()))
            .collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert_eq!(proofs.len(), threads * each);
}

fn threads_share_a_key(engine: &Engine, device: &str) {
    prove_from_threads(engine, device, 5, 4, 3);
}

#[test]
#[ignore = "needs a GPU"]
fn a_thousand_proofs_verify_without_a_retry() {
    prove_from_threads(&Engine::new(any_gpu()), "gpu:0", 19, 8, 125);
}

#[test]
fn a_proof_fits_no_other_key() {
    let proof = {
        let fixture = Fixture::new("bn128-tiny");
        fixture
            .verifying_key()
            .read_proof(fixture.source("public.json"), fixture.source("proof.json"))
            .unwrap()
    };
    for name in FIXTURES {
        assert_eq!(
            Fixture::new(name).verifying_key().verify(&proof).is_ok(),
            name == "bn128-tiny",
            "{name}"
        );
    }
}
