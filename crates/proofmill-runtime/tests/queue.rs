//! The queue's ordering, memory and failures, on the emulator.

#![allow(unsafe_code)]

use std::{ops::Range, thread, time::Duration};

use proofmill_driver::{
    Driver, Emulator, EmulatorOptions, Kernel, ModuleSource, Shape,
    emulator::{Call, Effect, Fault},
};
use proofmill_runtime::{
    Buffer, Error, Launch, Profiling, Queue, QueueOptions, Region, Result, STAGING_BYTES, Secrecy,
};
use proptest::{
    collection::vec,
    prelude::any,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

const SECRET: &[u8; 16] = b"a witness's limb";

struct Rig {
    emulator: Emulator,
    queue: Queue,
    mix: Kernel,
}

impl Rig {
    fn new(seed: u64, budget: Option<usize>) -> Self {
        let emulator =
            Emulator::new(EmulatorOptions { seed, devices: vec![4 << 20], ..Default::default() });
        let mut options = QueueOptions::default();
        (options.budget, options.hang_deadline) = (budget, Duration::from_millis(200));
        let queue = Queue::new(emulator.open(0).unwrap(), &options).unwrap();
        let source = ModuleSource {
            name: "mix".into(),
            text: include_str!("mix.cu").into(),
            headers: vec![],
            kernels: vec!["mix"],
        };
        let mix = queue.device().load(&source).unwrap()[0];
        Self { emulator, queue, mix }
    }

    fn filled(&self, name: &str, bytes: &[u8], secrecy: Secrecy) -> Buffer {
        let buffer = self.queue.allocate(name, bytes.len(), secrecy).unwrap();
        self.queue.upload(buffer.all(), |out| out.copy_from_slice(bytes)).unwrap();
        buffer
    }

    /// to = 3·to + from, bytewise.
    fn mix(&self, to: Region<'_>, from: Region<'_>) {
        assert_eq!(to.bytes(), from.bytes());
        let launch = Launch::new("mix", self.mix, Shape { blocks: 1, threads: 1 });
        // SAFETY: the kernel touches that many bytes of each region.
        unsafe { self.queue.launch(launch.writes(to).reads(from).u32(to.bytes() as u32)) }.unwrap();
    }

    fn read(&self, from: &Buffer) -> Result<Vec<u8>> {
        self.queue.download(from.all())?.wait(<[u8]>::to_vec)
    }
}

#[test]
fn random_commands_agree_with_a_sequential_model() {
    let step = (0..6u8, 0..4usize, 1..4usize, 0..48usize, 0..48usize, 1..17usize, any::<u8>());
    let config = Config { cases: 200, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&(any::<u64>(), vec(step, 0..120)), |(seed, steps)| {
        let rig = Rig::new(seed, None);
        let mut model = [[0u8; 64]; 4];
        let mut buffers = model.map(|bytes| rig.filled("b", &bytes, Secrecy::Secret));
        for (kind, target, distance, start, from_start, len, value) in steps {
            let (source, range, from_range): (_, Range<usize>, _) =
                ((target + distance) % 4, start..start + len, from_start..from_start + len);
            let to = buffers[target].all().part(range.clone());
            match kind {
                0 => {
                    rig.queue.fill(to, value).unwrap();
                    model[target][range].fill(value);
                }
                1 => {
                    rig.queue.upload(to, |out| out.fill(value)).unwrap();
                    model[target][range].fill(value);
                }
                // The block that this releases is the next one to be handed out.
                2 => {
                    model[target] = [value; 64];
                    buffers[target] = rig.filled("b", &model[target], Secrecy::Secret);
                }
                _ => {
                    rig.mix(to, buffers[source].all().part(from_range.clone()));
                    let from = model[source];
                    for (to, from) in model[target][range].iter_mut().zip(&from[from_range]) {
                        *to = to.wrapping_mul(3).wrapping_add(*from);
                    }
                }
            }
        }
        assert_eq!(
            buffers.each_ref().map(|buffer| rig.read(buffer).unwrap()),
            model.map(Vec::from)
        );
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn threads_share_a_queue_that_pushes_back() {
    let rig = Rig::new(1, None);
    let ones = rig.filled("ones", &[1], Secrecy::Public);
    let expected = (0..1000).fold(0u8, |value, _| value.wrapping_mul(3).wrapping_add(1));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let own = rig.filled("own", &[0], Secrecy::Public);
                (0..1000).for_each(|_| rig.mix(own.all(), ones.all()));
                assert_eq!(rig.read(&own).unwrap(), [expected]);
            });
        }
    });
}

#[test]
fn independent_commands_take_different_streams() {
    let rig = Rig::new(2, None);
    let [a, b, c] = ["a", "b", "c"].map(|name| rig.filled(name, &[1], Secrecy::Public));
    for (profiling, overlapped) in [(Profiling::Overlapped, true), (Profiling::Serial, false)] {
        rig.queue.profile(profiling).unwrap();
        rig.mix(a.all(), c.all());
        rig.mix(b.all(), c.all());
        let spans = rig.queue.profile(Profiling::Off).unwrap().spans;
        assert_eq!(spans.iter().map(|span| span.label).collect::<Vec<_>>(), ["mix", "mix"]);
        assert_eq!(spans[0].stream != spans[1].stream, overlapped);
    }
}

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
fn a_failure_reaches_only_what_depends_on_it() {
    let rig = Rig::new(6, None);
    let [a, b, c] = ["a", "b", "c"].map(|name| rig.filled(name, &[1], Secrecy::Secret));
    rig.emulator.inject(Fault::new(Effect::Fail, Call::Launch, 1));
    rig.mix(a.all(), c.all());
    rig.mix(b.all(), a.all());
    for failed in [&a, &b] {
        assert!(
            matches!(rig.read(failed), Err(Error::Command { command, .. }) if command == "mix a")
        );
    }
    assert_eq!(rig.read(&c).unwrap(), [1]);
    drop((a, b));
    assert_eq!(rig.read(&rig.filled("reused", &[9], Secrecy::Public)).unwrap(), [9]);
}

#[test]
fn sticky_errors_and_hangs_end_in_an_error() {
    for effect in [Effect::Poison, Effect::Hang] {
        let rig = Rig::new(7, None);
        let [a, b] = ["a", "b"].map(|name| rig.filled(name, &[1], Secrecy::Secret));
        rig.emulator.inject(Fault::new(effect, Call::Launch, 1));
        rig.mix(a.all(), b.all());
        assert!(rig.read(&a).unwrap_err().is_poisoned());
        assert!(rig.queue.allocate("later", 1, Secrecy::Public).unwrap_err().is_poisoned());
    }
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
