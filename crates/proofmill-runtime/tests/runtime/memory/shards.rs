//! Slots over several GPUs.

use std::ops::Range;

use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault},
};
use proofmill_runtime::{Placement, Reservation, Secrecy::Secret, Slot, Writes};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::rig::{KIB, Rig, bytes_of, machine};

const SLOTS: usize = 4;
const BYTES: usize = 3000;
const LONGEST: usize = 900;

/// What to do, on which GPU, to which slot and from which, where in each, and for how many bytes.
type Step = (u8, usize, [usize; 2], [usize; 2], usize);

fn apply(
    rig: &Rig,
    slots: &[Slot],
    model: &mut [Vec<u8>],
    (action, gpu, [to, from], starts, len): Step,
    value: u8,
) {
    let [target, source]: [Range<usize>; 2] = starts.map(|start| start..start + len);
    let (part, queue) = (slots[to].part(target.clone()), &rig.memory.queues()[gpu]);
    let (origin, copied) = (slots[from].part(source.clone()), model[from][source].to_vec());
    let expected = &mut model[to][target];
    match action {
        0 => part.write(&vec![value; len]).map(|()| expected.fill(value)),
        1 => part
            .write_on(gpu, Writes::All, |all| queue.fill(all, value))
            .map(|_| expected.fill(value)),
        2 => part
            .write_on(gpu, Writes::Some, |all| queue.fill(all.part(0..len / 2), value))
            .map(|_| expected[..len / 2].fill(value)),
        3 if to != from => {
            rig.memory.copy(&part, &origin).map(|()| expected.copy_from_slice(&copied))
        }
        4 if to != from => origin
            .read_on(gpu)
            .and_then(|held| part.write_on(gpu, Writes::All, |all| queue.copy(all, held.region())))
            .map(|_| expected.copy_from_slice(&copied)),
        5 if value < 40 => rig.memory.vacate(),
        _ => return assert_eq!(bytes_of(&part), expected),
    }
    .unwrap();
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn random_work_under_pressure_agrees_with_plain_vectors(
        (seed, connected, in_arena) in any::<(u64, bool, bool)>(),
        page in 300..1000usize,
        steps in vec(((0..7u8, 0..3usize, [0..SLOTS, 0..SLOTS], [0..BYTES - LONGEST, 0..BYTES - LONGEST], 0..LONGEST), any::<u8>()), 150),
    ) {
        let budgets = [3 * KIB, 5 * KIB, 3 * KIB];
        let rig = Rig::on(Emulator::new(EmulatorOptions { seed, connected, ..machine(3) }), &budgets, None);
        let placement = Placement::sharded(page, &[3.0, 1.0, 2.0]);
        let _admission = in_arena.then(|| rig.admit(&placement, &Reservation::Exclusive(budgets.into())));
        let mut slots = vec![rig.memory.host_slot("h", BYTES, Secret).unwrap()];
        slots.resize_with(SLOTS, || rig.memory.slot(&placement, "s", BYTES, Secret).unwrap());
        let mut model = vec![vec![0; BYTES]; SLOTS];
        for (step, value) in steps {
            apply(&rig, &slots, &mut model, step, value);
        }
        prop_assert!(slots.iter().map(bytes_of).eq(model));
        prop_assert!((0..3).all(|gpu| rig.emulator.counters(gpu).peak_bytes <= budgets[gpu]));
    }
}

#[test]
fn peers_copy_directly_unless_that_is_missing_or_corrupts() {
    for (connected, corrupts) in [(true, false), (false, false), (true, true)] {
        let faults =
            Vec::from_iter(corrupts.then(|| Fault::new(Effect::Corrupt, Call::Copy, 1).onwards()));
        let rig = Rig::on(
            Emulator::new(EmulatorOptions { connected, faults, ..machine(2) }),
            &[8 * KIB; 2],
            None,
        );
        let [from, to] =
            [0, 1].map(|gpu| rig.memory.slot(&Placement::on(gpu), "s", KIB, Secret).unwrap());
        from.write(&[7; KIB]).unwrap();
        let before = rig.emulator.counters(1).bytes_from_peers;
        rig.memory.copy(&to, &from).unwrap();
        assert_eq!(bytes_of(&to), [7; KIB]);
        let direct = rig.emulator.counters(1).bytes_from_peers - before;
        assert_eq!(direct, if connected && !corrupts { 1024 } else { 0 });
    }
}
