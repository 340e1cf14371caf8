//! Slots by key.

use proofmill_driver::Emulator;
use proofmill_runtime::{Error, Placement, Secrecy::Public, Slots};

use super::rig::{KIB, Rig, bytes_of, machine};

fn keys(slots: &Slots<&'static str>) -> Vec<&'static str> {
    let mut keys: Vec<_> = slots.list().map(|(&key, _)| key).collect();
    keys.sort();
    keys
}

#[test]
fn slots_are_created_renamed_copied_listed_and_freed() {
    let rig = Rig::new(&[16 * KIB]);
    let mut slots = Slots::new(&rig.memory, Placement::on(0));
    assert_eq!(bytes_of(&slots.create("a", 3, Public).unwrap()), [0; 3]);
    slots.get(&"a").unwrap().write(&[1, 2, 3]).unwrap();
    slots.copy(&"a", "b").unwrap().part(1..2).write(&[9]).unwrap();
    slots.rename(&"a", "c").unwrap();
    assert_eq!(keys(&slots), ["b", "c"]);
    assert_eq!(["b", "c"].map(|key| bytes_of(slots.get(&key).unwrap())), [[1, 9, 3], [1, 2, 3]]);
    slots.free(&"b").unwrap();
    assert_eq!((keys(&slots), rig.memory.usage()[0].device.in_use), (vec!["c"], 256));
    slots.free_all();
    assert_eq!((keys(&slots), rig.memory.usage()[0].device.in_use), (vec![], 0));
}

#[test]
fn a_duplicate_or_missing_key_is_an_error_that_changes_nothing() {
    let rig = Rig::new(&[16 * KIB]);
    let mut slots = Slots::new(&rig.memory, Placement::on(0));
    slots.reserve_run(0, vec!["a", "b"], 8, Public).unwrap();
    let duplicates = [
        slots.create("b", 1, Public).err(),
        slots.create_on_host("b", 1, Public).err(),
        slots.rename(&"a", "b").err(),
        slots.copy(&"a", "b").err(),
        slots.reserve_run(0, vec!["c", "b"], 1, Public).err(),
    ];
    assert_eq!(duplicates.to_vec(), vec![Some(Error::DuplicateSlot("\"b\"".into())); 5]);
    assert!(matches!(
        slots.reserve_run(0, vec!["c", "c"], 1, Public),
        Err(Error::DuplicateSlot(_))
    ));
    let missing = [
        slots.get(&"z").err(),
        slots.rename(&"z", "y").err(),
        slots.copy(&"z", "y").err(),
        slots.free(&"z").err(),
    ];
    assert_eq!(missing.to_vec(), vec![Some(Error::MissingSlot("\"z\"".into())); 4]);
    assert_eq!(keys(&slots), ["a", "b"]);
}

#[test]
fn exhaustion_of_either_side_is_an_error_that_loses_nothing() {
    let rig = Rig::on(Emulator::new(machine(1)), &[8 * KIB], Some(9 * KIB));
    let mut slots = Slots::new(&rig.memory, Placement::on(0));
    for bytes in [9 * KIB, usize::MAX] {
        assert!(matches!(slots.create("large", bytes, Public), Err(Error::OutOfMemory { .. })));
    }
    assert!(matches!(
        slots.reserve_run(0, vec!["a", "b"], usize::MAX, Public),
        Err(Error::OutOfMemory { .. })
    ));
    for key in ["a", "b"] {
        slots.create(key, 8 * KIB, Public).unwrap().part(0..1).write(key.as_bytes()).unwrap();
    }
    assert!(matches!(slots.create("c", 8 * KIB, Public), Err(Error::OutOfPinnedMemory { .. })));
    assert!(matches!(
        slots.create_on_host("c", 8 * KIB, Public),
        Err(Error::OutOfPinnedMemory { .. })
    ));
    assert_eq!(keys(&slots), ["a", "b"]);
    assert_eq!(["a", "b"].map(|key| bytes_of(&slots.get(&key).unwrap().part(0..1))), [b"a", b"b"]);
}

#[test]
fn as_many_slots_fit_as_were_counted() {
    let rig = Rig::new(&[20 * KIB, 64 * KIB]);
    let mut slots = Slots::new(&rig.memory, Placement::sharded(KIB, &[1.0, 3.0]));
    assert_eq!([8 * KIB, usize::MAX].map(|bytes| slots.count_free(bytes).unwrap()), [10, 0]);
    for key in 0..10 {
        assert_eq!(slots.count_free(8 * KIB).unwrap(), 10 - key);
        slots.create(key, 8 * KIB, Public).unwrap();
    }
    assert_eq!(rig.held(), [[20, 0], [60, 0]]);
    slots.create(10, 8 * KIB, Public).unwrap();
    assert_eq!(rig.held(), [[20, 2], [64, 2]]);
}

#[test]
fn a_run_is_contiguous_even_after_a_spill() {
    let rig = Rig::new(&[8 * KIB, 8 * KIB]);
    let mut slots = Slots::new(&rig.memory, Placement::sharded(256, &[1.0, 1.0]));
    let run = slots.reserve_run(1, vec![0u8, 1, 2], KIB, Public).unwrap();
    (0..3).for_each(|key| slots.get(&key).unwrap().write(&[key; KIB]).unwrap());
    rig.memory.vacate().unwrap();
    assert_eq!(rig.held(), [[0, 0], [0, 3]]);
    let held = [0, 1, 2].map(|key| slots.get(&key).unwrap().read_on(1).unwrap());
    assert_eq!(
        held.each_ref().map(|one| one.region().ptr().0 - held[0].region().ptr().0),
        [0, 1024, 2048]
    );
    assert_eq!(bytes_of(&run), [[0; KIB], [1; KIB], [2; KIB]].concat());
}

#[test]
fn a_host_slot_takes_no_gpu_memory() {
    let rig = Rig::new(&[KIB]);
    let mut slots = Slots::new(&rig.memory, Placement::on(0));
    let bytes: Vec<u8> = (0..5 << 20).map(|index: u32| (index % 251) as u8).collect();
    slots.create_on_host("h", bytes.len(), Public).unwrap().write(&bytes).unwrap();
    assert!(bytes_of(&slots.copy(&"h", "copy").unwrap()) == bytes);
    assert_eq!(rig.emulator.counters(0).peak_bytes, 0);
}
