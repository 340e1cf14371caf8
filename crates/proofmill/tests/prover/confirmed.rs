//! Results that have no verifier, under a GPU that corrupts one call.

use ark_bn254::{Fr, G1Affine};
use ark_ec::AffineRepr;
use proofmill::{
    DeviceChoice, Engine, groth16, plonk,
    toolkit::{Direction, Domain},
};
use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault, LaunchCache},
};

use crate::support::{Fixture, swept_calls};

/// Corrupts each call of one kind in turn, on a GPU that has passed its self-tests.
fn sweep(call: Call, is_right: impl Fn(&Engine) -> bool) {
    let emulator = Emulator::new(EmulatorOptions {
        launch_cache: Some(LaunchCache::default()),
        ..EmulatorOptions::default()
    });
    let engine = Engine::emulated(DeviceChoice::Gpu(vec![0]), emulator.clone());
    assert!(is_right(&engine));
    for (nth, struck) in swept_calls(0).zip(1..) {
        emulator.inject(Fault::new(Effect::Corrupt, call, nth));
        assert!(is_right(&engine), "{call:?} {nth}");
        if emulator.counters(0).faults < struck {
            emulator.clear_faults();
            return assert!(nth > 1);
        }
    }
}

#[test]
fn an_msm_and_an_ntt_are_right() {
    let (scalars, point) = ([1, 2, 3, 4].map(Fr::from), G1Affine::generator());
    let domain = Domain::new(2, Fr::from(5)).unwrap();
    let transform = |engine: &Engine| engine.ntt(domain, Direction::Forward, &scalars).unwrap();
    let values = transform(&Engine::new(DeviceChoice::Cpu));
    for call in [Call::Any, Call::Launch] {
        sweep(call, |engine| transform(engine) == values);
    }
    sweep(Call::Any, |engine| engine.msm(&[point; 4], &scalars).unwrap() == point * Fr::from(10));
}

#[test]
fn a_development_key_proves() {
    let (fixture, cpu) = (Fixture::new("bn128-tiny"), Engine::new(DeviceChoice::Cpu));
    for set_up in [groth16::dev_setup, plonk::dev_setup] {
        sweep(Call::Download, |engine| {
            let key = set_up(engine, fixture.source("circuit.r1cs")).unwrap();
            key.prepare(&cpu).unwrap().prove(&fixture.witness()).is_ok()
        });
    }
}
