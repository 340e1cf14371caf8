//! What leaves when room is short, and what it leaves behind.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use proofmill_driver::{
    Emulator,
    emulator::{Call, Effect, Fault},
};
use proofmill_runtime::{
    Error, Placement, Region, Replica, Reservation, STREAM_BUFFERS,
    Secrecy::{Public, Secret},
    Slot, Writes,
};

use super::rig::{KIB, Rig, bytes_of, machine};

fn filled(rig: &Rig, placement: &Placement, value: u8) -> Slot {
    let slot = rig.memory.slot(placement, "s", 4 * KIB, Secret).unwrap();
    slot.write_on(0, Writes::All, |all| rig.memory.queues()[0].fill(all, value)).unwrap();
    slot
}

/// Holds a replica, and says whether it had to be filled.
fn is_filled_again(rig: &Rig, replica: &Replica) -> bool {
    let mut filled = false;
    replica.hold(|all| rig.memory.queues()[0].fill(all, 1).map(|_| filled = true)).unwrap();
    filled
}

#[test]
fn the_slot_used_longest_ago_spills_and_an_unchanged_one_is_copied_once() {
    let (rig, placement) = (Rig::new(&[8 * KIB]), Placement::on(0));
    let [a, b] = [1, 2].map(|value| filled(&rig, &placement, value));
    a.read_on(0).unwrap();
    let c = filled(&rig, &placement, 3);
    let traffic = |slot: &Slot| {
        rig.memory.synchronize().unwrap();
        let before = rig.emulator.counters(0);
        slot.read_on(0).unwrap();
        rig.memory.synchronize().unwrap();
        let after = rig.emulator.counters(0);
        [after.uploads - before.uploads, after.downloads - before.downloads]
    };
    assert_eq!([&a, &b, &c, &a].map(traffic), [[0, 0], [1, 1], [1, 1], [1, 0]]);
    assert_eq!(rig.held(), [[8, 4]]);
    assert_eq!([a, b, c].map(|slot| bytes_of(&slot)), [[1; 4 * KIB], [2; 4 * KIB], [3; 4 * KIB]]);
}

#[test]
fn what_is_held_stays() {
    let (rig, placement) = (Rig::new(&[8 * KIB]), Placement::on(0));
    let slots = [1, 2, 3].map(|value| filled(&rig, &placement, value));
    let held = [&slots[0], &slots[1]].map(|slot| slot.read_on(0).unwrap());
    assert!(matches!(slots[2].read_on(0), Err(Error::OutOfMemory { .. })));
    drop(held);
    slots[2].read_on(0).unwrap();
}

#[test]
fn an_idle_placement_leaves_first_and_replicas_before_slots() {
    let rig = Rig::new(&[12 * KIB]);
    let [idle, busy] = [(); 2].map(|()| Placement::on(0));
    let old = filled(&rig, &busy, 1);
    let _idle = filled(&rig, &idle, 2);
    let replica = rig.memory.replica(&busy, 0, "r", 4 * KIB);
    assert!(is_filled_again(&rig, &replica));
    let _second = filled(&rig, &busy, 3);
    assert!(rig.held() == [[12, 4]] && !is_filled_again(&rig, &replica));
    let _third = filled(&rig, &busy, 4);
    assert_eq!(rig.held(), [[12, 4]]);
    assert!(is_filled_again(&rig, &replica));
    assert_eq!(bytes_of(&old), [1; 4 * KIB]);
}

#[test]
fn streamed_chunks_take_turns_and_one_failure_spoils_no_other() {
    let rig = Rig::new(&[64 * KIB]);
    let queue = &rig.memory.queues()[0];
    rig.emulator.inject(Fault::new(Effect::Fail, Call::Upload, 1));
    let stream = |turn: u8| {
        let upload = |to: Region<'_>| queue.upload(to, |bytes| bytes.fill(turn)).map(drop);
        let held = rig.memory.stream(0, 1 + usize::from(turn), KIB, upload).unwrap();
        let first = queue.download(held.region()).unwrap().wait(|bytes| bytes[0]);
        assert_eq!(first.ok(), (turn > 0).then_some(turn));
        held.region().ptr()
    };
    let places: Vec<_> = (0..9).map(stream).collect();
    assert!(places.windows(2).all(|pair| pair[0] != pair[1]));
    assert_eq!(places[STREAM_BUFFERS..], places[..9 - STREAM_BUFFERS]);
}

#[test]
fn a_spilled_secret_is_cleared_and_a_failed_spill_is_reported() {
    let (rig, placement) = (Rig::new(&[4 * KIB]), Placement::on(0));
    rig.emulator.watch(&[0x5a; 64]);
    let kept = filled(&rig, &placement, 0x5a);
    let lost = filled(&rig, &placement, 0x5a);
    rig.memory.synchronize().unwrap();
    rig.emulator.inject(Fault::new(Effect::Fail, Call::Download, 1));
    kept.read_on(0).unwrap();
    assert!(matches!(lost.read(&mut [0; 4 * KIB]), Err(Error::Command { .. })));
    assert!(bytes_of(&kept) == [0x5a; 4 * KIB] && rig.emulator.contains(&[0x5a; 64]));
    drop((kept, lost));
    rig.memory.trim().unwrap();
    assert!(!rig.emulator.contains(&[0x5a; 64]));
}

#[test]
fn an_exclusive_job_calls_the_driver_once_whatever_its_sizes() {
    let rig = Rig::new(&[64 * KIB]);
    for _ in 0..2 {
        let admission = rig.admit(&Placement::on(0), &Reservation::Exclusive(vec![64 * KIB]));
        for count in [1, 16, 2, 64, 4] {
            let buffers = (0..count).map(|_| rig.memory.allocate(0, "b", 64 * KIB / count, Secret));
            buffers.collect::<Result<Vec<_>, _>>().unwrap();
        }
        admission.finish().unwrap();
    }
    assert_eq!(rig.emulator.counters(0).allocations, 1);
    rig.memory.trim().unwrap();
    assert_eq!(rig.emulator.counters(0).bytes_in_use, 0);
}

#[test]
fn admitted_jobs_never_want_more_than_there_is() {
    let (rig, running) = (Rig::new(&[64 * KIB]), AtomicUsize::new(0));
    let job = |quarters: usize| {
        let reservation = Reservation::Share { share: quarters as f64 / 4.0, bytes: vec![] };
        let _admission = rig.admit(&Placement::on(0), &reservation);
        assert!(running.fetch_add(quarters, Ordering::SeqCst) + quarters <= 4);
        let buffer = rig.memory.allocate(0, "b", quarters * 16 * KIB, Public).unwrap();
        buffer.queue().fill(buffer.all(), 1).unwrap().wait().unwrap();
        running.fetch_sub(quarters, Ordering::SeqCst);
    };
    thread::scope(|scope| {
        for quarters in [1, 1, 2, 3, 4] {
            scope.spawn(move || (0..50).for_each(|_| job(quarters)));
        }
    });
}

#[test]
fn a_page_that_is_rewritten_recovers_from_a_failed_spill() {
    let rig = Rig::new(&[4 * KIB]);
    let slot = filled(&rig, &Placement::on(0), 1);
    rig.emulator.inject(Fault::new(Effect::Fail, Call::Download, 1));
    drop(rig.memory.allocate(0, "crowd", 4 * KIB, Secret).unwrap());
    slot.write_on(0, Writes::All, |all| rig.memory.queues()[0].fill(all, 2)).unwrap();
    rig.memory.vacate().unwrap();
    assert_eq!(bytes_of(&slot), [2; 4 * KIB]);
}

#[test]
fn a_spilled_secret_is_cleared_even_if_the_device_never_runs_that() {
    let rig = Rig::new(&[4 * KIB]);
    let slot = rig.memory.host_slot("s", 64, Secret).unwrap();
    slot.write(&[0x5a; 64]).unwrap();
    rig.memory.synchronize().unwrap();
    drop(slot);
    assert!(rig.emulator.contains(&[0x5a; 64]));
    rig.memory.queues()[0].device().poison("on purpose");
    rig.memory.synchronize().unwrap_err();
    assert!(!rig.emulator.contains(&[0x5a; 64]));
}

#[test]
fn with_the_host_full_a_newer_replica_makes_way() {
    let rig = Rig::on(Emulator::new(machine(1)), &[8 * KIB], Some(0));
    let _old = filled(&rig, &Placement::on(0), 1);
    let replica = rig.memory.replica(&Placement::on(0), 0, "r", 4 * KIB);
    assert!(is_filled_again(&rig, &replica));
    drop(rig.memory.allocate(0, "b", 4 * KIB, Public).unwrap());
    assert!(is_filled_again(&rig, &replica));
}

#[test]
fn threads_write_their_own_parts_of_a_page_that_comes_and_goes() {
    let rig = Rig::new(&[8 * KIB]);
    let page = filled(&rig, &Placement::on(0), 0);
    let (ours, theirs) = (page.part(0..8), page.part(8..16));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for value in (0..=255).cycle().take(2000) {
                ours.write(&[value; 8]).unwrap();
                assert_eq!(bytes_of(&ours), [value; 8]);
            }
        });
        while !writer.is_finished() {
            theirs.read_on(0).unwrap();
            rig.memory.allocate(0, "pressure", 6 * KIB, Public).ok();
        }
    });
}

#[test]
fn an_arena_neither_confines_later_jobs_nor_stays_for_a_crumb() {
    let (rig, placement) = (Rig::new(&[64 * KIB]), Placement::on(0));
    let admit = |reservation| rig.admit(&placement, &reservation).finish().unwrap();
    admit(Reservation::Exclusive(vec![32 * KIB]));
    let crumb = filled(&rig, &placement, 1);
    rig.memory.trim().unwrap();
    assert_eq!(rig.emulator.counters(0).bytes_in_use, 0);

    admit(Reservation::Exclusive(vec![32 * KIB]));
    crumb.read_on(0).unwrap();
    admit(Reservation::Share { share: 0.5, bytes: vec![48 * KIB] });
    rig.memory.allocate(0, "b", 48 * KIB, Public).unwrap();
}
