//! The catalogue's choices, and proofs under a tune file.

use std::time::{Duration, Instant};

use proofmill::{CurveId, DeviceChoice, Engine, Protocol};
use proofmill_bench::tune::{self, CATALOGUE, Workload, case_of};
use proofmill_driver::Emulator;

use crate::case::{Case, LARGE, on_gpus, sized};

/// Each of a knob's choices runs once, in the first operation that has the knob. The other operations
/// run with their defaults. Every workload checks its output.
fn every_choice(engine: &Engine, log_n: u32) {
    let mut seen = std::collections::HashSet::new();
    for operation in &CATALOGUE {
        // A transform needs more stages than a tile has, to be split.
        let len = if operation.name == "ntt" { 1 << (log_n + 8) } else { 1 << log_n };
        let workload =
            Workload::new(engine, case_of(operation.name, CurveId::Bn254, len).unwrap()).unwrap();
        let defaults = operation.default_choice();
        let new = operation.knobs.iter().filter(|knob| seen.insert(knob.name));
        let choices = new.flat_map(|knob| {
            knob.choices[1..].iter().map(|(name, _)| defaults.with(knob.name, name).unwrap())
        });
        for choice in choices.chain([operation.default_choice()]) {
            let time = workload.time(engine, &choice, 0);
            assert!(matches!(time, Ok(Some(_))), "{}, {choice}: {time:?}", operation.name);
        }
    }
}

#[test]
fn every_choice_is_right_on_the_emulator() {
    every_choice(&crate::support::emulated(on_gpus(vec![0], None)).0, 6);
}

#[test]
#[ignore = "needs a GPU"]
fn every_choice_is_right_on_a_gpu() {
    every_choice(&Engine::new(on_gpus(vec![0], None)), crate::support::gpu_size(16, 6));
}

#[test]
fn size_classes_have_room_around_each_power_of_two() {
    let class = |len| case_of("plonk", CurveId::Bn254, len).unwrap().log_size();
    assert_eq!(
        [0, 700_000, (1 << 20) + 6, (1 << 21) + 6, 3 << 20, 1 << 30].map(class),
        [6, 20, 20, 20, 22, 26]
    );
}

/// A file that gives tables to a small key, whose proofs stay the same and whose memory shows it.
fn tables_from_a_file(protocol: Protocol, devices: usize) {
    let (folder, case) = (
        tempfile::tempdir().unwrap(),
        Case::of(protocol, &Engine::new(DeviceChoice::Cpu), CurveId::Bn254, 6),
    );
    let mut options = on_gpus((0..devices).collect(), None);
    let path = options.tune_file.insert(folder.path().join("tune.json")).clone();
    let engine = || Engine::emulated(options.clone(), Emulator::new(sized(&vec![LARGE; devices])));
    let held = || {
        let engine = engine();
        let key = case.load(&engine).unwrap();
        case.check(&key);
        engine.memory_usage().iter().map(|usage| usage.device.in_use).sum::<usize>()
    };
    let plain = held();

    tune::tune(&engine(), Vec::new(), None, Duration::ZERO, |_| Ok(())).unwrap();
    let mut tunes = tune::in_force(&engine()).unwrap().1.unwrap();
    let row = case_of(protocol.snarkjs_name(), CurveId::Bn254, 64).unwrap().search(
        Instant::now() + Duration::from_secs(3600),
        |choice| {
            Ok::<_, ()>(Some(Duration::from_secs(if choice.to_string() == "table-rows 8" {
                1
            } else {
                2
            })))
        },
    );
    tunes.insert(row.unwrap().unwrap());
    tunes.save(&path).unwrap();
    assert!(held() >= plain + 6 * 64 * 64);
}

#[test]
fn a_files_row_is_applied_to_its_own_work() {
    tables_from_a_file(Protocol::Groth16, 2);
    tables_from_a_file(Protocol::Plonk, 1);
}
