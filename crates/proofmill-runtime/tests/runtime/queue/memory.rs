//! Reuse, budgets and secrets.

use std::thread;

use proofmill_runtime::{Error, STAGING_BYTES, Secrecy, Space};

use super::rig::Rig;

const SECRET: &[u8; 16] = b"a witness's limb";

#[test]
fn released_memory_is_reused_then_given_back() {
    let rig = Rig::new(3, None);
    for _ in 0..10 {
        rig.read(&rig.filled("b", &[7; 5000], Secrecy::Secret)).unwrap();
    }
    assert_eq!(rig.emulator.counters(0).allocations, 1);
    let usage = rig.queue.memory_use();
    assert!(usage.in_use == 0 && usage.reserved >= 5000, "{usage:?}");
    rig.queue.trim().unwrap();
    assert_eq!(rig.emulator.counters(0).bytes_in_use, 0);
    let Rig { emulator, queue, .. } = rig;
    drop(queue);
    assert_eq!(emulator.counters(0).pinned_bytes_in_use, 0);
}

#[test]
fn the_budget_holds_and_idle_blocks_make_way() {
    let rig = Rig::new(4, Some(1 << 20));
    let allocate = |name, bytes| rig.queue.allocate(name, bytes, Secrecy::Public);
    let first = allocate("first", 768 << 10).unwrap();
    let refused = allocate("second", 512 << 10).unwrap_err();
    assert_eq!(
        refused,
        Error::OutOfMemory {
            name: "second".into(),
            bytes: 512 << 10,
            in_use: 768 << 10,
            available: 1 << 20
        }
    );
    rig.queue.fill(first.all(), 1).unwrap();
    drop(first);
    allocate("second", 512 << 10).unwrap();
    assert_eq!(rig.queue.memory_use().peak, 768 << 10);
    assert!(matches!(allocate("huge", usize::MAX), Err(Error::OutOfMemory { .. })));
}

#[test]
fn rounding_wastes_little_and_a_refusal_counts_it() {
    let [kib, mib, gib] = [10, 20, 30].map(|shift| 1usize << shift);
    let sizes = [0, 257, mib + 1, 8 * gib + 1, 136 * gib + 1];
    let taken = [256, 512, mib + 64 * kib, 8 * gib + 512 * mib, 136 * gib + 512 * mib];
    assert_eq!(sizes.map(proofmill_runtime::footprint), taken);

    let rig = Rig::new(4, Some(mib + kib));
    let refused = rig.queue.allocate("odd", mib + 1, Secrecy::Public).unwrap_err();
    let (name, bytes, available) = ("odd".into(), taken[2], mib + kib);
    assert_eq!(refused, Error::OutOfMemory { name, bytes, in_use: 0, available });
}

#[test]
fn threads_that_fit_the_budget_together_never_run_out() {
    let rig = Rig::new(8, Some(1 << 20));
    thread::scope(|scope| {
        for thread in 0..4 {
            let queue = &rig.queue;
            scope.spawn(move || {
                for turn in 0..200 {
                    let bytes = (128 + 8 * ((thread + turn) % 16)) << 10;
                    let buffer = queue.allocate("b", bytes, Secrecy::Secret).unwrap();
                    queue.fill(buffer.all(), 1).unwrap();
                }
            });
        }
    });
}

#[test]
fn secrets_leave_no_trace_once_released() {
    for (secrecy, remains) in [(Secrecy::Public, true), (Secrecy::Secret, false)] {
        let rig = Rig::new(5, None);
        let buffer = rig.filled("b", &SECRET.repeat(STAGING_BYTES / 16), secrecy);
        rig.read(&buffer).unwrap();
        drop(rig.queue.download(buffer.all()).unwrap());
        rig.queue.upload(buffer.all().part(0..16), |out| out.copy_from_slice(SECRET)).unwrap();
        drop(buffer);
        rig.queue.synchronize().unwrap();
        assert_eq!(rig.emulator.contains(SECRET), remains);
    }
}

#[test]
fn secrets_in_host_buffers_are_cleared_too() {
    for space in [Space::Pinned, Space::Managed] {
        let rig = Rig::new(11, None);
        let mut buffer = rig.queue.allocate_in(space, "b", 16, Secrecy::Secret).unwrap();
        buffer.on_host().unwrap().copy_from_slice(SECRET);
        assert!(rig.emulator.contains(SECRET));
        drop(buffer);
        rig.queue.synchronize().unwrap();
        assert!(!rig.emulator.contains(SECRET));
    }
}

#[test]
fn a_host_buffer_outlives_its_handle_while_commands_need_it() {
    let rig = Rig::new(12, Some(256));
    let on_device = rig.queue.allocate_from("b", &[1, 2, 3], Secrecy::Public).unwrap();
    let mut pinned = rig.queue.allocate_in(Space::Pinned, "h", 2, Secrecy::Public).unwrap();
    pinned.on_host().unwrap().copy_from_slice(&[8, 9]);
    rig.queue.copy(on_device.all().part(1..3), pinned.all()).unwrap();
    drop(pinned);
    rig.queue.trim().unwrap();
    assert_eq!(rig.read(&on_device).unwrap(), [1, 8, 9]);
}

#[test]
fn managed_memory_stays_within_what_the_card_has_free() {
    let rig = Rig::new(13, None);
    let theirs = rig.queue.device().allocate(3 << 20).unwrap();
    let before = rig.emulator.counters(0).calls;
    let managed = |bytes| rig.queue.allocate_in(Space::Managed, "m", bytes, Secrecy::Public);
    assert!(matches!(managed(2 << 20), Err(Error::OutOfMemory { .. })));
    // The driver was only asked what is free: twice, and once for the message.
    assert_eq!(rig.emulator.counters(0).calls - before, 3);
    // SAFETY: nothing uses it.
    unsafe { rig.queue.device().free(theirs) }.unwrap();
    managed(2 << 20).unwrap();
}

#[test]
fn a_broken_queue_still_clears_a_pinned_secret() {
    let rig = Rig::new(27, None);
    let mut buffer = rig.queue.allocate_in(Space::Pinned, "b", 16, Secrecy::Secret).unwrap();
    buffer.on_host().unwrap().copy_from_slice(SECRET);
    rig.queue.device().poison("on purpose");
    rig.queue.fill(buffer.all().part(0..1), 1).unwrap().wait().unwrap_err();
    drop(buffer);
    assert!(!rig.emulator.contains(SECRET));
}

#[test]
fn a_secret_released_in_a_closure_reaches_no_other_buffer() {
    let rig = Rig::new(28, None);
    let queue = rig.queue.clone();
    rig.queue
        .call("secret", &[], move |_| queue.allocate_from("s", SECRET, Secrecy::Secret).map(drop))
        .unwrap()
        .wait()
        .unwrap();
    let next = rig.queue.allocate("next", 16, Secrecy::Public).unwrap();
    rig.queue.fill(next.all(), 1).unwrap().wait().unwrap();
    rig.queue.upload(next.all(), |lent| assert_ne!(lent, SECRET)).unwrap();
    rig.queue.synchronize().unwrap();
    assert!(!rig.emulator.contains(SECRET));
}

#[test]
fn lent_bytes_are_uploaded_in_place_and_given_back() {
    use proofmill_driver::{Driver, Emulator};
    use proofmill_runtime::{Queue, Secrecy};
    let emulator = Emulator::new(Default::default());
    let queue = Queue::new(emulator.open(0).unwrap(), &Default::default()).unwrap();
    let bytes = std::sync::Arc::new(Vec::from_iter((0..20_001u32).map(|i| (i % 251) as u8)));
    let (lent, buffer) = (
        queue.lend(bytes.clone()).unwrap(),
        queue.allocate("to", bytes.len(), Secrecy::Public).unwrap(),
    );
    assert!(
        queue.lend(bytes.clone()).is_none() && queue.lend(std::sync::Arc::new([0; 4095])).is_none()
    );
    lent.upload(buffer.all()).unwrap();
    drop(lent);
    assert_eq!(std::sync::Arc::strong_count(&bytes), 1);
    assert!(queue.download(buffer.all()).unwrap().wait(|found| found == *bytes).unwrap());
    assert!(queue.lend(bytes).is_some());
}

#[test]
fn uploading_over_a_secret_leaves_none_of_it() {
    use proofmill_driver::{Driver, Emulator};
    use proofmill_runtime::{Queue, Secrecy};
    let emulator = Emulator::new(Default::default());
    let queue = Queue::new(emulator.open(0).unwrap(), &Default::default()).unwrap();
    let [secret, public] = [(4096, Secrecy::Secret), (256, Secrecy::Public)]
        .map(|(len, secrecy)| queue.allocate("to", len, secrecy).unwrap());
    queue.upload(secret.all(), |bytes| bytes.fill(0x5a)).unwrap().wait().unwrap();
    queue.upload_over(public.all(), |bytes| bytes.fill(1)).unwrap().wait().unwrap();
    assert!(emulator.contains(&[0x5a; 32]));
    drop(secret);
    queue.synchronize().unwrap();
    assert!(!emulator.contains(&[0x5a; 32]));
}
