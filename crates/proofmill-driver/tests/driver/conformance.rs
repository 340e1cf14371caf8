//! One suite for all drivers: what passes on the emulator must pass on a GPU.

use proofmill_driver::{Argument, DevicePtr, Driver, Error, GraphStep, Shape};

use crate::common::{Rig, conformance, warps};

macro_rules! suite {
    (everywhere: [$($common:ident),*], beyond_opencl: [$($more:ident),*]) => {
        suite!($($common,)* $($more),*);

        mod opencl {
            use proofmill_driver::{Compiler, OpenCl};
            $(#[test]
            fn $common() {
                super::$common(&OpenCl::new(Compiler::from_env().into()).unwrap());
            })*
        }
    };
    ($($case:ident),*) => {
        #[cfg(feature = "emulator")]
        mod emulator {
            $(#[test]
            fn $case() {
                (0..4).for_each(|seed| super::$case(&crate::common::emulator(seed)));
            })*
        }

        mod cuda {
            use proofmill_driver::{Compiler, Cuda};
            $(#[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn $case() {
                super::$case(&Cuda::new(Compiler::from_env().into()).unwrap());
            })*
        }
    };
}

suite! {
    everywhere: [
        barriers_order_shared_memory,
        every_thread_runs_once,
        bit_operations_agree_with_rust,
        structs_pass_by_value,
        a_pointer_may_be_null,
        copies_and_fills_move_the_right_bytes,
        pinned_memory_is_filled_in_order,
        events_order_streams,
        zeroed_memory_shows_nothing_of_its_past,
        only_timed_events_have_a_time,
        exhaustion_leaves_the_device_usable,
        bad_requests_are_errors
    ],
    beyond_opencl: [
        exited_threads_hold_nobody_up,
        warps_shuffle_and_vote,
        graphs_replay_their_launches,
        the_host_reaches_managed_memory,
        detached_memory_returns_at_the_same_address
    ]
}

fn run(
    driver: &dyn Driver,
    name: &str,
    shape: (u32, u32),
    words: u32,
    rest: &[Argument<'_>],
) -> Vec<u32> {
    let rig = Rig::new(driver, words as usize);
    let source = if warps().kernels.contains(&name) { warps() } else { conformance() };
    let result = rig.run(&source, name, shape, rest).unwrap();
    rig.free().unwrap();
    result
}

fn barriers_order_shared_memory(driver: &dyn Driver) {
    for threads in [1, 32, 1024] {
        let sum = |i: u32| (0..threads).map(|j| i / threads * threads + j).sum();
        let expected: Vec<u32> = (0..3 * threads).map(sum).collect();
        assert_eq!(run(driver, "block_sums", (3, threads), 3 * threads, &[]), expected);
    }
}

fn every_thread_runs_once(driver: &dyn Driver) {
    for (blocks, threads) in [(1, 1), (12, 33), (3600, 257)] {
        let count = blocks * threads;
        let sum = (0..count).fold(0, u32::wrapping_add);
        let expected = [count, sum, u32::MAX >> (32 - blocks.min(32)), blocks];
        assert_eq!(run(driver, "count_threads", (blocks, threads), 4, &[]), expected);
    }
}

fn exited_threads_hold_nobody_up(driver: &dyn Driver) {
    let expected: Vec<u32> = (0..40).map(|i| 39 - i + if i < 32 { 3200 } else { 800 }).collect();
    assert_eq!(run(driver, "early_exit", (1, 64), 40, &[]), expected);
}

fn warps_shuffle_and_vote(driver: &dyn Driver) {
    let results = run(driver, "warp_operations", (1, 64), 640, &[]);
    for (i, found) in (0u32..).zip(results.chunks(10)) {
        let expected = [
            i / 32 * 32 + 5,
            i / 8 * 8 + 3,
            if i % 16 >= 3 { i - 3 } else { i },
            if i % 32 < 29 { i + 3 } else { i },
            i ^ 9,
            i & !8,
            0x1111_1111,
            u32::from(i >= 32),
            u32::from(i < 32),
            i / 16 * 16 + 1,
        ];
        assert_eq!(found, expected, "thread {i}");
    }
}

fn bit_operations_agree_with_rust(driver: &dyn Driver) {
    for (x, y) in [(0u32, 1u32), (0x0012_3450, 0xfedc_ba98), (u32::MAX, 7)] {
        let expected = [
            x.reverse_bits(),
            x.leading_zeros(),
            x.count_ones(),
            if x == 0 { 0 } else { x.trailing_zeros() + 1 },
            y << 4 | x >> 28,
            x >> 4 | y << 28,
            ((u64::from(x) * u64::from(y)) >> 32) as u32,
            x.min(y),
            x.max(y),
        ];
        let arguments = [Argument::Bytes(&x.to_ne_bytes()), Argument::Bytes(&y.to_ne_bytes())];
        assert_eq!(run(driver, "bit_operations", (1, 1), 9, &arguments), expected);
    }
}

fn structs_pass_by_value(driver: &dyn Driver) {
    // The struct starts at an odd address, as arguments promise no alignment.
    let bytes: Vec<u8> = [9].into_iter().chain((10u32..18).flat_map(u32::to_le_bytes)).collect();
    assert_eq!(
        run(driver, "parameters", (1, 1), 4, &[&bytes[..1], &bytes[1..]].map(Argument::Bytes)),
        [9, 13, 15, 16]
    );
}

fn a_pointer_may_be_null(driver: &dyn Driver) {
    let (rig, source) = (Rig::new(driver, 1), conformance());
    let index = source.kernels.iter().position(|&name| name == "optional_pointer").unwrap();
    let (kernel, out) = (rig.device.load(&source).unwrap()[index], rig.buffer.0.to_ne_bytes());
    for (other, expected) in [([0; 8], 1), (out, 2), ([0; 8], 1)] {
        let arguments = [&out, &other].map(Argument::Pointer);
        // SAFETY: the kernel writes one word, and only compares its other pointer.
        unsafe { rig.device.launch(rig.stream, kernel, Shape::new(1, 1), &arguments) }.unwrap();
        assert_eq!(rig.read().unwrap(), [expected]);
    }
    rig.free().unwrap();
}

fn copies_and_fills_move_the_right_bytes(driver: &dyn Driver) {
    let rig = Rig::new(driver, 5);
    assert_eq!((rig.buffer.0 % 256, rig.host.addr().get() % 256), (0, 0));
    rig.write(&[1, 2, 3, 4, 5]).unwrap();
    let at = |offset| DevicePtr(rig.buffer.0 + offset);
    // SAFETY: the ranges are disjoint parts of the buffer, used on one stream.
    unsafe {
        rig.device.copy(rig.stream, at(12), at(0), 8).unwrap();
        rig.device.fill(rig.stream, at(1), 0xff, 2).unwrap();
    }
    assert_eq!(rig.read().unwrap(), [0x00ff_ff01, 2, 3, 1, 2]);
    rig.free().unwrap();
}

fn detached_memory_returns_at_the_same_address(driver: &dyn Driver) {
    // On a GPU, only allocations of 2 MiB and more can be detached.
    let bytes = (2 << 20).min(driver.open(0).unwrap().info().total_bytes);
    let words = Vec::from_iter(0..bytes as u32 / 4);
    let rig = Rig::new(driver, words.len());
    let addresses = rig.device.virtual_memory().unwrap();
    assert!(addresses.is_detachable(rig.buffer));
    for _ in 0..2 {
        // SAFETY: the last command has finished, and none is recorded until it is attached.
        unsafe { addresses.detach(rig.buffer) }.unwrap();
        addresses.attach(rig.buffer).unwrap();
        rig.write(&words).unwrap();
        addresses.attach(rig.buffer).unwrap();
        assert!(rig.read().unwrap() == words);
    }
    // SAFETY: as above, and it is only freed afterwards.
    unsafe { addresses.detach(rig.buffer) }.unwrap();
    rig.free().unwrap();
}

fn events_order_streams(driver: &dyn Driver) {
    let rig = Rig::new(driver, 1000);
    let streams = [rig.device.create_stream().unwrap(), rig.device.create_stream().unwrap()];
    assert!(rig.device.is_done(rig.event).unwrap(), "an event starts out finished");
    // Each wait is for the recording before it, though the one event is recorded again.
    for value in 1..=20 {
        let stream = streams[usize::from(value % 2)];
        rig.device.wait(stream, rig.event).unwrap();
        rig.fill(stream, value).unwrap();
        rig.device.record(stream, rig.event).unwrap();
    }
    rig.device.wait(rig.stream, rig.event).unwrap();
    assert_eq!(rig.read().unwrap(), [0x1414_1414; 1000]);
    rig.free().unwrap();
}

fn only_timed_events_have_a_time(driver: &dyn Driver) {
    let rig = Rig::new(driver, 1 << 17);
    let [start, end] = [(); 2].map(|()| rig.device.create_event(true).unwrap());
    assert!(rig.device.elapsed(start, end).is_err());
    rig.device.record(rig.stream, start).unwrap();
    rig.fill(rig.stream, 1).unwrap();
    rig.device.record(rig.stream, end).unwrap();
    rig.finish().unwrap();
    assert!(!rig.device.elapsed(start, end).unwrap().is_zero());
    assert!(rig.device.elapsed(start, rig.event).is_err());
    rig.free().unwrap();
}

fn exhaustion_leaves_the_device_usable(driver: &dyn Driver) {
    let rig = Rig::new(driver, 1);
    let memory = rig.device.memory().unwrap();
    assert!(memory.free_bytes < memory.total_bytes);
    let bytes = 2 * memory.total_bytes;
    assert_eq!(rig.device.allocate(bytes), Err(Error::OutOfMemory { bytes }));
    rig.write(&[7]).unwrap();
    assert_eq!(rig.read().unwrap(), [7]);
    rig.free().unwrap();
}

fn bad_requests_are_errors(driver: &dyn Driver) {
    assert!(matches!(driver.open(driver.devices().unwrap().len()), Err(Error::Invalid(_))));
    let (rig, mut source) = (Rig::new(driver, 4), conformance());
    for shape in [(0, 1), (1, 0), (1, 1025)] {
        let result = rig.run(&source, "count_threads", shape, &[]);
        assert!(matches!(result, Err(Error::Call { .. })), "{shape:?}: {result:?}");
    }
    assert!(rig.device.resident_blocks(rig.device.load(&source).unwrap()[0], 256).unwrap() > 0);
    source.kernels.push("absent");
    let error = rig.device.load(&source).unwrap_err();
    assert!(matches!(&error, Error::Compile { log, .. } if log.contains("absent")), "{error}");
    rig.finish().unwrap();
    rig.free().unwrap();
}

fn graphs_replay_their_launches(driver: &dyn Driver) {
    let (rig, source) = (Rig::new(driver, 4), conformance());
    let index = source.kernels.iter().position(|&name| name == "count_threads").unwrap();
    let (kernel, out) = (rig.device.load(&source).unwrap()[index], rig.buffer.0.to_ne_bytes());
    let steps = [3, 5].map(|threads| {
        GraphStep::new(kernel, Shape::new(1, threads), vec![Argument::Pointer(&out)])
    });
    let graphs = rig.device.graphs().unwrap();
    rig.write(&[0; 4]).unwrap();
    // SAFETY: the kernel takes a pointer to four words, which are used on one stream.
    let graph = unsafe {
        let graph = graphs.create_graph(&steps).unwrap();
        (0..2).for_each(|_| graphs.launch_graph(rig.stream, graph).unwrap());
        graph
    };
    graphs.destroy_graph(graph).unwrap();
    assert_eq!(rig.read().unwrap()[..2], [2 * (3 + 5), 2 * (3 + 10)]);
    assert!(graphs.destroy_graph(graph).is_err());
    rig.free().unwrap();
}

fn zeroed_memory_shows_nothing_of_its_past(driver: &dyn Driver) {
    let rig = Rig::new(driver, 1);
    for bytes in [100, 1 << 16, 4 << 20].repeat(8) {
        let start = rig.device.allocate_pinned_zeroed(bytes).unwrap();
        // SAFETY: the allocation has this size, and is freed once after its last use.
        unsafe {
            let memory = std::slice::from_raw_parts_mut(start.as_ptr(), bytes);
            assert!(memory.iter().all(|&byte| byte == 0));
            memory.fill(7);
            rig.device.free_pinned(start).unwrap();
        }
    }
    rig.free().unwrap();
}

fn pinned_memory_is_filled_in_order(driver: &dyn Driver) {
    let (rig, bytes) = (Rig::new(driver, 1), (5 << 19) + 3);
    let pinned = rig.device.allocate_pinned_zeroed(bytes).unwrap();
    let at = |offset| DevicePtr((pinned.as_ptr().expose_provenance() + offset) as u64);
    // SAFETY: the ranges lie in the allocation, which is read and freed once the stream has finished.
    unsafe {
        rig.device.fill(rig.stream, at(1), 7, bytes - 2).unwrap();
        rig.device.fill(rig.stream, at(2), 9, 1).unwrap();
        rig.finish().unwrap();
        let expected = [&[0, 7, 9], &vec![7; bytes - 4][..], &[0]].concat();
        assert!(std::slice::from_raw_parts(pinned.as_ptr(), bytes) == expected);
        rig.device.free_pinned(pinned).unwrap();
    }
    rig.free().unwrap();
}

fn the_host_reaches_managed_memory(driver: &dyn Driver) {
    let rig = Rig::new(driver, 1);
    let managed = rig.device.managed_memory().unwrap().allocate_managed(4).unwrap();
    // SAFETY: the allocation has four bytes, which are read and freed once the stream has finished.
    unsafe {
        rig.device.fill(rig.stream, managed, 7, 4).unwrap();
        rig.read().unwrap();
        assert_eq!(*std::ptr::with_exposed_provenance::<[u8; 4]>(managed.0 as usize), [7; 4]);
        rig.device.free(managed).unwrap();
    }
    rig.free().unwrap();
}
