//! Giving memory up to another process or a higher priority.

use std::time::Instant;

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
    for (allowed, left) in [(240, 240), (239, 112), (111, 48), (47, 0)] {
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
