//! What is particular to PLONK and fflonk.

use ark_bn254::{Bn254, Fr};
use ark_ff::Field;
use proofmill::{CurveId, DeviceChoice, Engine, Error, Protocol, Source, fflonk, plonk};
use proofmill_driver::EmulatorOptions;
use proofmill_formats::{
    Addition, Curve, PlonkKey,
    zkey::{Order, Zkey, write_plonk},
};

use crate::{
    case::{Case, LARGE, machine, on_gpus, sized},
    support::{Fixture, any_gpu, emulated},
};

fn cpu() -> Engine {
    Engine::new(DeviceChoice::Cpu)
}

fn parsed<E: Curve>(file: Vec<u8>) -> PlonkKey<E> {
    Zkey::open(Source::from_bytes("key", file)).unwrap().plonk_key().unwrap()
}

#[test]
fn any_budget_and_any_number_of_devices_prove_alike_and_leave_no_witness() {
    proves_alike_anywhere(&Case::of(Protocol::Plonk, &cpu(), CurveId::Bn254, 10));
}

#[test]
fn so_do_they_for_fflonk() {
    proves_alike_anywhere(&Case::of(Protocol::Fflonk, &cpu(), CurveId::Bn254, 9));
}

fn proves_alike_anywhere(case: &Case) {
    for (devices, multiple) in [(1, 1), (2, 100), (3, 1)] {
        let options = || EmulatorOptions { seed: multiple as u64, ..sized(&vec![LARGE; devices]) };
        let budget = multiple * case.minimum(|budget| machine(options(), Some(budget)).0);
        let ((engine, emulator), wires) = (machine(options(), Some(budget)), case.wires());
        wires.iter().for_each(|wire| emulator.watch(wire));
        let key = case.load(&engine).unwrap();
        case.check(&key);
        assert!(!wires.iter().any(|wire| emulator.contains(wire)));
        assert!((0..devices).all(|device| emulator.counters(device).peak_bytes <= budget));
        assert!(devices > 1 || engine.memory_usage()[0].spilled > 0);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_real_gpu_proves_alike_in_any_budget_as_one_two_or_three_devices() {
    let cases = [(Protocol::Plonk, 16), (Protocol::Fflonk, 14)].map(|(protocol, log_n)| {
        Case::of(
            protocol,
            &Engine::new(any_gpu()),
            CurveId::Bn254,
            crate::support::gpu_size(log_n, 6),
        )
    });
    for (case, devices) in cases.iter().flat_map(|case| (1..=3).map(move |devices| (case, devices)))
    {
        let engine = |budget| Engine::new(on_gpus(vec![0; devices], Some(budget)));
        let minimum = case.minimum(engine);
        [1, 3, 1000]
            .iter()
            .for_each(|multiple| case.check(&case.load(&engine(multiple * minimum)).unwrap()));
    }
}

#[test]
fn only_the_witness_grows_what_crosses_the_bus() {
    let [small, large] = [5, 8].map(|log_n| {
        let (case, (engine, emulator)) =
            (Case::of(Protocol::Plonk, &cpu(), CurveId::Bn254, log_n), emulated(any_gpu()));
        let key = case.load(&engine).unwrap();
        case.check(&key);
        let before = emulator.counters(0);
        case.check(&key);
        let after = emulator.counters(0);
        assert_eq!(after.allocations, before.allocations);
        (
            // The public signal's Lagrange polynomial is made from 2·log n powers.
            after.bytes_uploaded - before.bytes_uploaded - (32 << log_n) - 64 * u64::from(log_n),
            after.downloads - before.downloads,
        )
    });
    assert!(small == large && small.0 < 2000 && small.1 == 9 + 2, "{small:?} and {large:?}");
}

#[test]
fn additions_too_deep_for_levels_give_the_same_proof() {
    let fixture = Fixture::of("plonk", "bn128-bits");
    let mut case = Case::of_files(fixture.bytes("circuit.zkey"), fixture.bytes("witness.wtns"));
    // A chain that copies the public signal 300 times, with wire 0 as a zero, ends in its row.
    let mut key = parsed::<Bn254>(case.key);
    let wiring = &mut key.wiring;
    for _ in 0..300 {
        let end = (wiring.wires + wiring.additions.len()) as u32;
        wiring.additions.push(Addition {
            wires: [std::mem::replace(&mut wiring.columns[0][0], end), 0],
            factors: [Fr::ONE; 2],
        });
    }
    case.key = Vec::new();
    write_plonk(&key, Order::Numbered, |coefficients| Ok(coefficients.repeat(4)), &mut case.key)
        .unwrap();
    for engine in [cpu(), emulated(any_gpu()).0] {
        case.check(&case.load(&engine).unwrap());
    }
}

fn has_snarkjs_s_circuit<E: Curve>(constraints: Fixture, name: &str) {
    let mut ours = Vec::new();
    plonk::dev_setup(&cpu(), constraints.source("circuit.r1cs")).unwrap().write(&mut ours).unwrap();
    let theirs = Fixture::of("plonk", name).bytes("circuit.zkey");
    // Ours ends in the mark of a development key.
    assert_eq!(ours.len(), theirs.len() + 64);
    let [ours, theirs] = [ours, theirs].map(parsed::<E>);
    assert_eq!((ours.wiring, ours.fixed), (theirs.wiring, theirs.fixed));
}

#[test]
fn a_development_key_has_snarkjs_s_gates_and_permutation() {
    has_snarkjs_s_circuit::<Bn254>(Fixture::new("bn128-tiny"), "bn128-tiny");
    has_snarkjs_s_circuit::<ark_bls12_381::Bls12_381>(
        Fixture::of("plonk", "bls12381-tiny"),
        "bls12381-tiny",
    );
}

#[test]
fn a_bad_witness_fails_in_the_first_row_that_uses_the_changed_wire() {
    let fixture = Fixture::of("plonk", "bn128-chain");
    let key = parsed::<Bn254>(fixture.bytes("circuit.zkey"));
    let (wiring, changed) = (key.wiring, fixture.unsatisfying_witness());
    // A row that defines an addition holds whatever the witness, and passes the change on.
    let (mut spoilt, mut additions) =
        (vec![wiring.wires as u32 - 1], (wiring.wires as u32..).zip(&wiring.additions).peekable());
    let fails = |&row: &usize| {
        let cells = wiring.columns.each_ref().map(|column| column[row]);
        let is_spoilt = cells.iter().any(|wire| spoilt.contains(wire));
        let defined = additions
            .next_if(|(wire, addition)| cells == [addition.wires[0], addition.wires[1], *wire]);
        spoilt.extend(defined.filter(|_| is_spoilt).map(|(wire, _)| wire));
        is_spoilt && defined.is_none()
    };
    let expected = (0..wiring.columns[0].len()).find(fails).unwrap();
    let error = fixture.key(&cpu()).prove(&changed).unwrap_err();
    assert!(
        matches!(error, Error::Unsatisfied { row: Some(row), .. } if row == expected),
        "{error}"
    );
    assert!(error.to_string().contains(&format!("row {expected} is the first")), "{error}");
}

/// A few public signals are interpolated one by one, and more by a transform.
#[test]
fn any_number_of_public_signals_proves() {
    let (engine, fixture) = (Engine::new(DeviceChoice::Cpu), Fixture::new("bn128-tiny"));
    let mut r1cs = fixture.bytes("circuit.r1cs");
    // The header, of 64 bytes, has the field, and then the numbers of wires, outputs and inputs.
    let header = r1cs.windows(12).position(|head| head == b"\x01\0\0\0\x40\0\0\0\0\0\0\0").unwrap();
    for (public, setup) in
        (0..6).flat_map(|public| [plonk::dev_setup, fflonk::dev_setup].map(|setup| (public, setup)))
    {
        r1cs[header + 52..][..12]
            .copy_from_slice([public, 0, 0].map(u32::to_le_bytes).as_flattened());
        let key = setup(&engine, Source::from_bytes("public.r1cs", r1cs.clone())).unwrap();
        let proof = key.prepare(&engine).unwrap().prove(&fixture.witness()).unwrap().proof;
        let signals: Vec<String> = serde_json::from_str(&proof.public_signals_json()).unwrap();
        assert_eq!(signals.len(), public as usize);
    }
}

#[test]
fn a_key_with_wrong_powers_is_blamed_and_the_witness_is_not() {
    for (protocol, section) in [("plonk", 14), ("fflonk", 16)] {
        let fixture = Fixture::of(protocol, "bn128-tiny");
        // Each section begins with its number and its length, in 12 bytes.
        let (mut key, mut at) = (fixture.bytes("circuit.zkey"), 12);
        while key[at] != section {
            at += 12 + u64::from_le_bytes(*key[at + 4..].first_chunk().unwrap()) as usize;
        }
        key[at + 12..].as_chunks_mut::<64>().0.swap(1, 2);
        let key = proofmill::PreparedKey::load(&cpu(), Source::from_bytes("key", key)).unwrap();
        let error = key.prove(&fixture.witness()).unwrap_err().to_string();
        assert!(error.starts_with("key: the key is damaged"), "{error}");
    }
}
