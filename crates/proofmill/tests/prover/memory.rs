//! The same proof in any amount of memory, on any number of devices.

use std::{sync::LazyLock, thread};

use proofmill::{CurveId, DeviceChoice, Engine, Error, ErrorKind, Options, PreparedKey, Protocol};
use proofmill_bench::{Circuit, Shape};
use proofmill_driver::{
    Driver, Emulator, EmulatorOptions,
    emulator::{Call, Counters, Effect, Fault},
};

use crate::case::{Case, LARGE, machine, on_gpus, sized};
use crate::support::{any_gpu, emulated, gpu_size, without_tables};

const LOG_N: u32 = 11;
static CASE: LazyLock<Case> =
    LazyLock::new(|| Case::new(&Engine::new(DeviceChoice::Cpu), CurveId::Bn254, LOG_N));

/// As a multiple of the minimum.
const AMPLE: usize = 100;

fn minimum_on(devices: usize) -> usize {
    CASE.minimum(|budget| machine(sized(&vec![LARGE; devices]), Some(budget)).0)
}

/// How much a counter rises during a proof.
fn during_a_proof(
    key: &PreparedKey,
    emulator: &Emulator,
    count: impl Fn(Counters) -> u64,
) -> Vec<u64> {
    let devices = 0..emulator.devices().unwrap().len();
    let counts = || devices.clone().map(|device| count(emulator.counters(device)));
    let before: Vec<_> = counts().collect();
    CASE.check(key);
    counts().zip(before).map(|(after, before)| after - before).collect()
}

fn from_ample_to_the_minimum(devices: usize, multiples: &[usize], is_basic: bool) {
    let minimum = minimum_on(devices);
    for &multiple in multiples {
        let (seed, budget) = (multiple as u64, multiple * minimum);
        let (engine, emulator) = machine(
            EmulatorOptions { seed, is_basic, ..sized(&vec![LARGE; devices]) },
            Some(budget),
        );
        let wires = CASE.wires();
        wires.iter().for_each(|wire| emulator.watch(wire));
        let key = CASE.load(&engine).unwrap();
        let before = emulator.counters(0);
        CASE.check(&key);
        let after = emulator.counters(0);
        let streams = after.bytes_uploaded - before.bytes_uploaded > 32 << LOG_N;
        // Devices that aren't peers exchange pages through the host.
        assert_eq!(streams, multiple < AMPLE || (is_basic && devices > 1));
        assert!(!wires.iter().any(|wire| emulator.contains(wire)), "{budget}");
        for (device, usage) in engine.memory_usage().iter().enumerate() {
            let peak = emulator.counters(device).peak_bytes;
            assert!(peak <= budget && peak == usage.device.peak, "{peak} of {budget}");
        }
        drop(key);
        assert!((0..devices).all(|device| emulator.counters(device).bytes_in_use == 0));
    }
}

#[test]
fn one_device_proves_alike_in_any_budget() {
    from_ample_to_the_minimum(1, &[AMPLE, 2, 1], false);
}

#[test]
fn two_devices_prove_alike_in_any_budget() {
    from_ample_to_the_minimum(2, &[AMPLE, 1], false);
}

#[test]
fn three_devices_prove_alike_in_any_budget() {
    from_ample_to_the_minimum(3, &[AMPLE, 1], false);
}

#[test]
fn devices_without_the_optional_traits_prove_alike_in_any_budget() {
    from_ample_to_the_minimum(1, &[2, 1], true);
    from_ample_to_the_minimum(2, &[AMPLE, 1], true);
}

#[test]
fn a_key_whose_bases_exceed_one_allocation_proves_alike() {
    // The bases in G2 take 128 bytes each.
    let max_allocation = Some(100 << LOG_N);
    let (engine, _) =
        machine(EmulatorOptions { max_allocation, is_basic: true, ..sized(&[LARGE]) }, None);
    CASE.check(&CASE.load(&engine).unwrap());
}

#[test]
fn a_snarkjs_key_proves_alike_at_its_minimum() {
    let case = Case::of_fixture("bls12381-chain");
    let engine = |budget| machine(sized(&[LARGE]), Some(budget)).0;
    case.check(&case.load(&engine(case.minimum(engine))).unwrap());
}

#[test]
fn a_key_is_made_at_the_minimum_of_its_setup() {
    let engine = |budget| machine(sized(&[LARGE; 2]), Some(budget)).0;
    let Err(Error::Device(proofmill_compute::Error::TooLittleMemory { minimum, .. })) =
        Circuit::new(&engine(0), Protocol::Groth16, CurveId::Bn254, 9, Shape::Dense)
    else {
        panic!("no budget was enough")
    };
    Case::new(&engine(minimum), CurveId::Bn254, 9);
}

#[test]
fn below_the_minimum_nothing_starts_or_under_auto_the_cpu_does() {
    let (minimum, mut options) = (minimum_on(1), Options::from(any_gpu()));
    options.gpu_memory = Some(minimum - 1);
    let (engine, emulator) = emulated(options.clone());
    let error = CASE.load(&engine).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Failure);
    assert!(error.to_string().contains(&format!("needs at least {}KiB", minimum >> 10)), "{error}");
    // Only the kernels' tests have run.
    assert!(emulator.counters(0).bytes_uploaded < 128 << 10);
    options.device = DeviceChoice::Auto;
    assert_eq!(CASE.load(&emulated(options).0).unwrap().device().id(), "cpu");
}

#[test]
fn a_warm_sharded_proof_allocates_nothing() {
    let (engine, emulator) = machine(sized(&[LARGE; 2]), None);
    let key = CASE.load(&engine).unwrap();
    CASE.check(&key);
    assert_eq!(during_a_proof(&key, &emulator, allocations), [0, 0]);
}

fn allocations(counters: Counters) -> u64 {
    counters.allocations + counters.pinned_allocations
}

/// The smallest circuit whose vectors don't fit in its minimum.
#[test]
fn a_spilling_proof_leaves_no_witness_if_it_fails() {
    let case = Case::new(&Engine::new(DeviceChoice::Cpu), CurveId::Bn254, 13);
    let minimum = case.minimum(|budget| machine(sized(&[LARGE]), Some(budget)).0);
    let (engine, emulator) = machine(sized(&[LARGE]), Some(minimum));
    let (key, wires) = (case.load(&engine).unwrap(), case.wires());
    wires.iter().for_each(|wire| emulator.watch(wire));
    let is_clean = || !wires.iter().any(|wire| emulator.contains(wire));

    case.check(&key);
    let before = emulator.counters(0);
    case.check(&key);
    let warm = emulator.counters(0);
    let downloads = warm.downloads - before.downloads;
    assert!(downloads > 3 + 64, "only {downloads} pages and sums came down");
    assert!(warm.peak_bytes <= minimum && is_clean());

    // The last download is of H's sums, so this proof fails at its very end.
    emulator.inject(Fault::new(Effect::Fail, Call::Download, downloads - 1).onwards());
    assert!(matches!(case.proof_with(&key), Err(Error::Device(_))));
    assert!(is_clean());
}

/// The limit leaves less than the vectors need, beside the staging blocks.
#[test]
fn a_spilling_proof_goes_on_when_pinned_memory_runs_out() {
    let case = Case::new(&Engine::new(DeviceChoice::Cpu), CurveId::Bn254, 13);
    let minimum = case.minimum(|budget| machine(sized(&[LARGE]), Some(budget)).0);
    let pinned_limit = Some((36 << 20) + (256 << 10));
    let (engine, emulator) =
        machine(EmulatorOptions { pinned_limit, ..sized(&[LARGE]) }, Some(minimum));
    let (key, wires) = (case.load(&engine).unwrap(), case.wires());
    wires.iter().for_each(|wire| emulator.watch(wire));
    case.check(&key);
    assert!(engine.memory_usage()[0].evictions > 64);
    assert!(!wires.iter().any(|wire| emulator.contains(wire)));
}

/// Each device's part of a total.
fn parts(amounts: impl IntoIterator<Item = u64>) -> Vec<f64> {
    let amounts: Vec<_> = amounts.into_iter().collect();
    amounts.iter().map(|&amount| amount as f64 / amounts.iter().sum::<u64>() as f64).collect()
}

#[test]
fn each_device_does_and_holds_its_share() {
    let minimum = minimum_on(3);
    let equal = (vec![LARGE; 3], true, vec![1.0 / 3.0; 3]);
    // Each needs the minimum to work in, so their room for data is as 1 to 3 to 1.
    let unequal = (vec![2 * minimum, 4 * minimum, 2 * minimum], false, vec![0.2, 0.6, 0.2]);
    for (devices, connected, shares) in [equal, unequal] {
        let (engine, emulator) = machine(EmulatorOptions { connected, ..sized(&devices) }, None);
        let key = CASE.load(&engine).unwrap();
        assert_eq!(key.device().id(), "emulator:0,1,2");
        let work = parts(during_a_proof(&key, &emulator, |counters| counters.launches));
        let peaks = parts(engine.memory_usage().iter().map(|usage| usage.device.peak as u64));
        let resident = parts(engine.memory_usage().iter().map(|usage| usage.device.in_use as u64));
        for measured in [work, resident].iter().chain(connected.then_some(&peaks)) {
            assert!(
                measured.iter().zip(&shares).all(|(a, b)| (0.7..1.15).contains(&(a / b))),
                "{measured:?}"
            );
        }
        assert!(
            (0..3)
                .all(|device| (emulator.counters(device).bytes_from_peers > 32 << LOG_N)
                    == connected)
        );
    }
}

#[test]
fn the_cpu_takes_its_share() {
    let launches = [0.0, 0.5].map(|cpu_share| {
        let mut options = on_gpus(vec![0, 1], None);
        options.cpu_share = cpu_share;
        options.trace = true;
        let engine = emulated(options).0;
        let key = CASE.load(&engine).unwrap();
        engine.trace();
        CASE.check(&key);
        engine.trace().matches("\"cat\":\"digits\"").count()
    });
    assert_eq!(launches[0], 2 * launches[1]);
}

#[test]
fn the_least_recently_used_key_leaves_first() {
    let (case, budget) = (Case::new(&Engine::new(DeviceChoice::Cpu), CurveId::Bn254, 8), 8 << 20);
    let (engine, emulator) = emulated(on_gpus(vec![0], Some(budget)));
    let mut keys = vec![case.load(&engine).unwrap()];
    let resident = engine.memory_usage()[0].device.in_use;
    keys.resize_with(budget / resident + 2, || case.load(&engine).unwrap());
    let is_uploaded = |key: usize| {
        let before = emulator.counters(0).bytes_uploaded;
        case.check(&keys[key]);
        emulator.counters(0).bytes_uploaded - before > resident as u64 / 2
    };
    let last = keys.len() - 1;
    assert_eq!([last, 0, 1, 0, last].map(is_uploaded), [false, true, true, false, false]);
    assert!(emulator.counters(0).peak_bytes <= budget);
}

#[test]
fn a_key_is_planned_again_as_another_process_comes_and_goes() {
    let size = 32 << 20;
    let (engine, emulator) = machine(sized(&[size]), None);
    let key = CASE.load(&without_tables(&engine)).unwrap();
    let other = emulator.open(0).unwrap();
    let taken = other.allocate(other.memory().unwrap().free_bytes - (2 << 20)).unwrap();
    let uploads = || during_a_proof(&key, &emulator, |counters| counters.bytes_uploaded)[0];
    assert!(uploads() > 10 * (32 << LOG_N));
    #[allow(unsafe_code)]
    // SAFETY: nothing uses it.
    unsafe { other.free(taken) }.unwrap();
    CASE.check(&key);
    assert_eq!(uploads(), 32 << LOG_N);
}

/// The driver says that there is room and then refuses, until the key has been dropped in vain.
#[test]
fn memory_that_goes_during_a_proof_costs_a_new_plan_and_not_the_proof() {
    let (engine, emulator) = emulated(any_gpu());
    let key = CASE.load(&engine).unwrap();
    (0..22).for_each(|n| emulator.inject(Fault::new(Effect::Fail, Call::Allocate, 6 + n)));
    let allocations = during_a_proof(&key, &emulator, |counters| counters.allocations)[0];
    // Five buffers of the first plan, and the second's one piece.
    assert_eq!((emulator.counters(0).faults, allocations), (22, 6));
}

#[test]
fn a_failed_exchange_leaves_no_witness_on_any_device() {
    let (engine, emulator) = machine(sized(&[LARGE; 2]), None);
    let (key, wires) = (CASE.load(&engine).unwrap(), CASE.wires());
    emulator.inject(Fault::new(Effect::Fail, Call::Copy, 2).onwards());
    assert!(matches!(CASE.proof_with(&key), Err(Error::Device(_))));
    assert!(!wires.iter().any(|wire| emulator.contains(wire)));
}

#[test]
fn a_warm_key_proves_on_when_another_process_fills_the_card() {
    let (case, (engine, emulator)) =
        (Case::of_fixture("bn128-tiny"), machine(sized(&[LARGE]), None));
    let key = case.load(&engine).unwrap();
    case.check(&key);
    let other = emulator.open(0).unwrap();
    other.allocate(other.memory().unwrap().free_bytes).unwrap();
    case.check(&key);
}

#[test]
fn threads_and_rayon_workers_take_turns_in_a_budget_for_one() {
    let case = Case::of_fixture("bn128-tiny");
    let engine = |budget| emulated(on_gpus(vec![0], Some(budget))).0;
    let key = case.load(&engine(case.minimum(engine))).unwrap();
    let prove = || case.check(&key);
    thread::scope(|scope| {
        scope.spawn(prove);
        rayon::scope(|pool| {
            (0..2 * rayon::current_num_threads()).for_each(|_| pool.spawn(|_| prove()))
        });
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_real_gpu_proves_alike_in_any_budget_as_one_two_or_three_devices() {
    let case = Case::new(&Engine::new(any_gpu()), CurveId::Bn254, gpu_size(18, 9));
    for devices in 1..=3 {
        let engine = |budget| Engine::new(on_gpus(vec![0; devices], Some(budget)));
        let minimum = case.minimum(engine);
        for budget in [1, 2, 3, 5, 8, 13, 21, 34, 55, 1000].map(|multiple| multiple * minimum) {
            let engine = engine(budget);
            let key = case.load(&engine).unwrap();
            (0..2).for_each(|_| case.check(&key));
            assert!(engine.memory_usage().iter().all(|usage| usage.device.peak <= budget));
        }
    }
    let mut options = Options::from(any_gpu());
    options.cpu_share = 0.01;
    case.check(&case.load(&Engine::new(options)).unwrap());
}
