//! Giving memory up to another process or a higher priority.

use std::{cell::Cell, time::Instant};

use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault},
};
use proofmill_runtime::{
    Buffer, Error, Placement, Reservation, Secrecy,
    lease::{Cancellation, Priority},
};

use super::rig::{KIB, Rig, bytes_of};

const CARD: usize = 4 << 20;

fn filled(rig: &Rig, kibibytes: usize, value: u8) -> Buffer {
    let buffer = rig.memory.allocate(0, "buffer", kibibytes * KIB, Secrecy::Secret).unwrap();
    buffer.queue().fill(buffer.all(), value).unwrap();
    buffer
}

fn holds_only(buffer: &Buffer, value: u8) -> bool {
    let download = buffer.queue().download(buffer.all()).unwrap();
    download.wait(|bytes| bytes.iter().all(|&byte| byte == value)).unwrap()
}

#[test]
fn no_more_is_given_up_than_is_asked_for_and_nothing_is_lost() {
    let rig = Rig::new(&[CARD]);
    let on_card = || rig.emulator.counters(0).bytes_in_use / KIB;
    let slot = rig.memory.slot(&Placement::on(0), "slot", 64 * KIB, Secrecy::Public).unwrap();
    slot.write(&[5; 64 * KIB]).unwrap();
    let (kept, abandoned) = (filled(&rig, 32, 6), filled(&rig, 16, 7));
    drop(filled(&rig, 128, 8));
    rig.emulator.watch(&[7; 64]);
    for (allowed, left) in [(240, 240), (239, 112), (111, 48), (47, 16), (15, 0)] {
        rig.memory.reclaim(0, CARD - allowed * KIB).unwrap();
        assert_eq!(on_card(), left);
    }
    drop(abandoned);
    assert!(holds_only(&kept, 6) && on_card() == 32);
    assert_eq!(bytes_of(&slot), [5; 64 * KIB]);
    drop((kept, slot));
    rig.memory.trim().unwrap();
    assert!(on_card() == 0 && !rig.emulator.contains(&[7; 64]));
}

#[test]
fn a_higher_priority_takes_a_paused_jobs_arena_and_gives_it_back() {
    let (rig, reservation) = (Rig::new(&[64 * KIB]), Reservation::Exclusive(vec![64 * KIB]));
    let admit = |priority, cancellation: &Cancellation| {
        rig.memory.admit(&Placement::on(0), &reservation, priority, cancellation)
    };
    let cancellation = Cancellation::default();
    let _paused = admit(Priority::Background, &cancellation).unwrap();
    let [first, released, last] = [1, 2, 3].map(|value| filled(&rig, 16, value));
    let since = Instant::now();

    let urgent = admit(Priority::Urgent, &cancellation).unwrap();
    assert!(holds_only(&filled(&rig, 64, 4), 4));
    drop((released, urgent));
    rig.memory.restore(since).unwrap();
    assert_eq!(rig.held(), [[32, 0]]);
    assert!(holds_only(&first, 1) && holds_only(&last, 3));
    assert!(!rig.emulator.contains(&[2; 64]));
    assert_eq!(rig.emulator.counters(0).peak_bytes, 64 * KIB);

    cancellation.cancel();
    assert_eq!(admit(Priority::Background, &cancellation).err(), Some(Error::Cancelled));
}

fn large_card() -> Rig {
    Rig::on(
        Emulator::new(EmulatorOptions { devices: vec![4 * CARD], ..EmulatorOptions::default() }),
        &[4 * CARD],
        None,
    )
}

/// Both take several pieces, and so several threads, on their way.
fn large(rig: &Rig) -> (Vec<u8>, proofmill_runtime::Slot, Buffer) {
    let bytes = Vec::from_iter((0..5 << 20 | 300).map(|index: u32| (index % 251) as u8));
    let slot = rig.memory.slot(&Placement::on(0), "slot", bytes.len(), Secrecy::Secret).unwrap();
    slot.write(&bytes).unwrap();
    (bytes, slot, filled(rig, 3 << 10, 9))
}

#[test]
fn a_hand_over_pins_nothing_and_leaves_no_secret() {
    let rig = large_card();
    rig.emulator.watch(&[9; 64]);
    let ((bytes, slot, buffer), before) = (large(&rig), rig.emulator.counters(0));
    rig.memory.reclaim(0, usize::MAX).unwrap();
    let after = rig.emulator.counters(0);
    assert_eq!((after.bytes_in_use, after.pinned_allocations), (0, before.pinned_allocations));
    assert_eq!(rig.memory.usage()[0].spilled, bytes.len());
    assert!(!rig.emulator.contains(&[9; 64]));
    assert!(holds_only(&buffer, 9) && bytes_of(&slot) == bytes);
    // What was loaded is saved again, and can be paged in too.
    rig.memory.vacate().unwrap();
    drop(slot.read_on(0).unwrap());
    rig.memory.vacate().unwrap();
    assert!(bytes_of(&slot) == bytes);
}

#[test]
fn a_hand_over_loses_nothing_if_a_copy_fails() {
    for (call, nth) in [Call::Download, Call::Upload]
        .into_iter()
        .flat_map(|call| (1..=5).map(move |nth| (call, nth)))
    {
        let rig = large_card();
        let ((bytes, slot, buffer), since) = (large(&rig), Instant::now());
        rig.memory.synchronize().unwrap();
        rig.emulator.inject(Fault::new(Effect::Fail, call, nth));
        let outcome = rig.memory.reclaim(0, usize::MAX).and_then(|()| rig.memory.restore(since));
        assert!(outcome.and_then(|()| slot.read_on(0)).is_err(), "{call:?} {nth}");
        assert!(holds_only(&buffer, 9) && bytes_of(&slot) == bytes, "{call:?} {nth}");
    }
}

#[test]
fn a_replica_that_is_being_filled_is_dropped_and_filled_again_but_not_for_ever() {
    for (interruptions, expected_fills) in [(0, 1), (1, 2), (9, 3)] {
        let (rig, fills) = (Rig::new(&[CARD]), Cell::new(0));
        let (replica, queue) =
            (rig.memory.replica(&Placement::on(0), 0, "table", 2 * KIB), &rig.memory.queues()[0]);
        let held = replica.hold_restarting(|to| {
            queue.fill(to.part(0..KIB), 1)?;
            if fills.replace(fills.get() + 1) < interruptions {
                rig.memory.reclaim(0, usize::MAX)?;
                assert_eq!(rig.emulator.counters(0).bytes_in_use, 0);
            }
            queue.fill(to.part(KIB..2 * KIB), 1).map(drop)
        });
        assert_eq!(
            (fills.get(), rig.emulator.counters(0).downloads),
            (expected_fills, u64::from(interruptions > 2))
        );
        assert!(
            queue
                .download(held.unwrap().region())
                .unwrap()
                .wait(|bytes| bytes == [1; 2 * KIB])
                .unwrap()
        );
    }
}

#[test]
fn scratch_is_kept_between_uses_and_cleared_rather_than_moved() {
    let rig = Rig::new(&[CARD]);
    let (mut scratch, queue) =
        (rig.memory.scratch(&Placement::on(0), 0, KIB, Secrecy::Secret), &rig.memory.queues()[0]);
    rig.emulator.watch(&[3; 64]);
    queue.fill(scratch.hold("first").unwrap().region(), 3).unwrap();
    let download = queue.download(scratch.hold("second").unwrap().region()).unwrap();
    assert!(download.wait(|bytes| bytes == [3; KIB]).unwrap());
    rig.memory.reclaim(0, usize::MAX).unwrap();
    let counters = rig.emulator.counters(0);
    assert_eq!(
        (counters.bytes_in_use, counters.downloads, rig.memory.usage()[0].evictions),
        (0, 1, 0)
    );
    assert!(!rig.emulator.contains(&[3; 64]));
}
