//! Commands behave as if they ran in the order recorded.

use std::ops::Range;

use proofmill_runtime::{Buffer, Profiling, Secrecy, Space, Submitter, Timeline};
use proptest::{
    collection::vec,
    prelude::any,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

use super::rig::Rig;

/// Buffers 0 and 1 are the device's, 2 and 3 pinned and 4 managed.
fn filled(rig: &Rig, index: usize, value: u8) -> Buffer {
    let space = [Space::Device, Space::Device, Space::Pinned, Space::Pinned, Space::Managed][index];
    let buffer = rig.queue.allocate_in(space, "b", 64, Secrecy::Secret).unwrap();
    rig.queue.fill(buffer.all(), value).unwrap();
    buffer
}

#[test]
fn random_commands_agree_with_a_sequential_model() {
    let step = (0..12u8, 0..5usize, 1..5usize, 0..48usize, 0..48usize, 0..17usize, any::<u8>());
    let config = Config { cases: 300, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let cases = (any::<u64>(), 1..40usize, any::<bool>(), vec(step, 0..60));
    let outcome = runner.run(&cases, |(seed, batch_commands, own_thread, steps)| {
        let rig = Rig::with(seed, |options| {
            options.batch_commands = batch_commands;
            options.submitter = if own_thread { Submitter::OwnThread } else { Submitter::Recorder };
        });
        let mut model = [[0u8; 64]; 5];
        let mut buffers = [0, 1, 2, 3, 4].map(|index| filled(&rig, index, 0));
        // Going round three times makes chains repeat, and so brings graphs in.
        for &(kind, target, distance, start, from_start, len, value) in steps.repeat(3).iter() {
            let (range, from_range): (Range<usize>, _) =
                (start..start + len, from_start..from_start + len);
            let source = (target + distance) % 5;
            let (to, from) = (
                buffers[target].all().part(range.clone()),
                buffers[source].all().part(from_range.clone()),
            );
            let from_model = model[source][from_range].to_vec();
            match kind {
                0 => {
                    rig.queue.fill(to, value).unwrap();
                    model[target][range].fill(value);
                }
                1 => {
                    if target < 2 {
                        rig.queue.upload(to, |out| out.fill(value)).unwrap();
                    } else {
                        buffers[target].on_host().unwrap()[range.clone()].fill(value);
                    }
                    model[target][range].fill(value);
                }
                // The block that this releases is the next one to be handed out.
                2 => {
                    model[target] = [value; 64];
                    buffers[target] = filled(&rig, target, value);
                }
                3 | 4 => {
                    rig.queue.copy(to, from).unwrap();
                    model[target][range].copy_from_slice(&from_model);
                }
                _ => {
                    for _ in 0..=value % 4 {
                        rig.mix(to, from);
                        for (to, from) in model[target][range.clone()].iter_mut().zip(&from_model) {
                            *to = to.wrapping_mul(3).wrapping_add(*from);
                        }
                    }
                }
            }
        }
        for (index, buffer) in buffers.iter_mut().enumerate() {
            let bytes = if index < 2 {
                rig.read(buffer).unwrap()
            } else {
                buffer.on_host().unwrap().to_vec()
            };
            assert_eq!(bytes, model[index], "buffer {index}");
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_repeated_chain_is_replayed_and_a_changed_one_is_not() {
    for graphs in [true, false] {
        let rig = Rig::with(9, |options| options.graphs = graphs);
        let [a, one, two] = [0, 1, 2].map(|value| rig.filled("b", &[value], Secrecy::Public));
        let mut expected = 0u8;
        for (from, value) in [(&one, 1), (&one, 1), (&one, 1), (&two, 2)] {
            for _ in 0..5 {
                rig.mix(a.all(), from.all());
                expected = expected.wrapping_mul(3).wrapping_add(value);
            }
            assert_eq!(rig.read(&a).unwrap(), [expected]);
        }
        let statistics = rig.queue.statistics();
        assert_eq!(
            (statistics.graphs, statistics.replayed_launches),
            if graphs { (1, 10) } else { (0, 0) }
        );
    }
}

#[test]
fn a_timeline_has_rows_for_streams_and_for_memory() {
    let rig = Rig::new(10, None);
    rig.queue.profile(Profiling::Overlapped).unwrap();
    drop(rig.filled("b", &[1; 1024], Secrecy::Public));
    let timeline = rig.queue.profile(Profiling::Off).unwrap();
    assert_eq!(timeline.memory.iter().map(|sample| sample.1).collect::<Vec<_>>(), [0, 1024, 0]);
    let json = Timeline::joint_trace_json(&[timeline]);
    assert!(
        ["upload b", "uploads", "memory in use"]
            .iter()
            .all(|name| json.contains(&format!("\"name\":\"{name}\""))),
        "{json}"
    );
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
