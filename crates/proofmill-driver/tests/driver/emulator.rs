//! The mistakes that the emulator exposes, and the faults that it injects.

use std::{collections::BTreeSet, env, fmt::Debug, fs, thread};

use proofmill_driver::{
    Argument, DevicePtr, Driver, Emulator, Error, ModuleSource, Result, Shape,
    emulator::{Call, Effect, Fault, POISON},
};

use crate::common::{
    Rig, conformance, emulator, mistakes,
    process::{in_child, is_child, logged},
};

const POISON_WORD: u32 = u32::from_ne_bytes([POISON; 4]);

#[track_caller]
fn assert_poisoned<T: Debug>(result: Result<T>, cause: &str) {
    assert!(matches!(&result, Err(Error::Poisoned(text)) if text.contains(cause)), "{result:?}");
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, why: &str) {
    assert!(matches!(&result, Err(Error::Call { cause, .. }) if cause.contains(why)), "{result:?}");
}

fn run(name: &str, shape: (u32, u32), rest: &[&[u8]]) -> Result<Vec<u32>> {
    let rest = Vec::from_iter(rest.iter().copied().map(Argument::Bytes));
    Rig::new(&emulator(0), 3).run(&mistakes(), name, shape, &rest)
}

#[test]
fn a_missing_dependency_shows_under_some_seeds() {
    let outcome = |seed| {
        let rig = Rig::new(&emulator(seed), 1);
        let other = rig.device.create_stream().unwrap();
        (0..=50).for_each(|value| rig.fill(other, value).unwrap());
        rig.read().unwrap()[0]
    };
    let outcomes: BTreeSet<u32> = (0..16).map(outcome).collect();
    assert!(outcomes.contains(&POISON_WORD) && outcomes.contains(&0x3232_3232), "{outcomes:x?}");
}

#[test]
fn commands_wait_for_a_poll_and_read_host_memory_only_then() {
    let rig = Rig::new(&emulator(0), 1);
    // SAFETY: nothing runs until the poll, so the late write races with nothing.
    unsafe {
        rig.device.upload(rig.stream, rig.buffer, rig.host.as_ptr(), 4).unwrap();
        rig.host.cast::<u32>().write(5);
    }
    assert_eq!(rig.read().unwrap(), [5]);
}

#[test]
fn the_seed_decides_the_order_of_blocks_and_threads() {
    let order = |seed| {
        let rig = Rig::new(&emulator(seed), 241);
        rig.run(&mistakes(), "arrival_order", (30, 8), &[]).unwrap().split_off(1)
    };
    assert_eq!(order(1), order(1));
    let project = |seed, part: fn(u32) -> u32| Vec::from_iter(order(seed).into_iter().map(part));
    assert_ne!(project(1, |thread| thread / 8), project(2, |thread| thread / 8));
    assert_ne!(project(1, |thread| thread % 8), project(2, |thread| thread % 8));
    assert_eq!(BTreeSet::from_iter(order(1)), BTreeSet::from_iter(0..240));
}

#[test]
fn undefined_values_are_poison() {
    assert_eq!(Rig::new(&emulator(0), 3).read().unwrap(), [POISON_WORD; 3]);
    assert_eq!(run("read_fresh_shared", (3, 1), &[]).unwrap(), [POISON_WORD; 3]);
    assert_eq!(run("shuffle_from_absent_lane", (1, 4), &[]).unwrap()[0], POISON_WORD);
}

#[test]
fn kernel_mistakes_are_sticky_errors() {
    let write_at = |index: i32| run("write_at", (1, 1), &[&index.to_ne_bytes()]);
    assert_eq!(write_at(2).unwrap(), [0, 0, 1]);
    assert_poisoned(write_at(3), "write_at wrote past the end of an allocation of 12 bytes");
    assert_poisoned(write_at(-1000), "before the start");
    assert_poisoned(run("trap", (3, 64), &[]), "block 1, thread 6: it trapped");
    assert_poisoned(run("deadlock", (1, 32), &[]), "1 threads at __syncthreads and 31 in warp");
    assert_poisoned(run("mask_without_self", (1, 2), &[]), "leaves out the calling lane");
    assert_eq!(write_at(0).unwrap(), [1, 0, 0], "the module still serves other emulators");
}

#[test]
fn arguments_are_checked_against_the_signature() {
    assert_refused(run("write_at", (1, 1), &[]), "[8, 4] bytes, but was given [8]");
    assert_refused(run("write_at", (1, 1), &[&[0; 8]]), "was given [8, 8]");
    let as_bytes = Rig::new(&emulator(0), 1).run(
        &conformance(),
        "optional_pointer",
        (1, 1),
        &[Argument::Bytes(&[0; 8])],
    );
    assert_refused(as_bytes, "pointers in other places");
}

#[test]
fn copies_and_fills_are_checked_against_allocations() {
    let emulator = emulator(0);
    let Rig { device, stream, buffer, host, .. } = Rig::new(&emulator, 4);
    let foreign = emulator.open(1).unwrap().allocate(16).unwrap();
    // SAFETY: the emulator refuses each of these before it touches memory.
    unsafe {
        assert_refused(device.fill(stream, DevicePtr(buffer.0 + 1), 0, 16), "device 0");
        assert_refused(device.download(stream, host.as_ptr().add(1), buffer, 16), "pinned");
        assert_refused(device.upload(stream, buffer, [0; 16].as_ptr(), 16), "pinned");
        assert_refused(device.copy(stream, buffer, foreign, 16), "device 0");
        assert_refused(device.copy(stream, buffer, DevicePtr(buffer.0 + 4), 8), "overlap");
        assert_refused(device.free(DevicePtr(buffer.0 + 4)), "isn't allocated");
    }
}

#[test]
fn freeing_too_early_is_a_sticky_error() {
    let rig = Rig::new(&emulator(0), 1);
    rig.fill(rig.stream, 0).unwrap();
    assert_poisoned(rig.free(), "unfinished command");
}

#[test]
fn a_pointer_argument_must_be_alive_and_on_the_device() {
    for (ordinal, cause) in [(0, "freed memory"), (1, "another device's memory")] {
        let emulator = emulator(0);
        let (rig, owner) = (Rig::new(&emulator, 1), emulator.open(ordinal).unwrap());
        let (kernel, pointer) =
            (rig.device.load(&mistakes()).unwrap()[0], owner.allocate(4).unwrap());
        let arguments = [Argument::Pointer(&pointer.0.to_ne_bytes()), Argument::Bytes(&[0; 4])];
        // SAFETY: the emulator refuses the launch before it touches memory.
        let result = unsafe {
            if ordinal == 0 {
                owner.free(pointer).unwrap();
            }
            rig.device.launch(rig.stream, kernel, Shape::new(1, 1), &arguments)
        };
        assert_poisoned(result, cause);
    }
}

#[test]
fn memory_is_limited_and_counted() {
    let emulator = emulator(0);
    let rig = Rig::new(&emulator, 1 << 18);
    assert_eq!(rig.device.memory().unwrap().free_bytes, 0);
    assert_eq!(rig.device.allocate(1), Err(Error::OutOfMemory { bytes: 1 }));
    rig.write(&vec![0; 1 << 18]).unwrap();
    rig.run(&conformance(), "count_threads", (1, 1), &[]).unwrap();
    rig.read().unwrap();
    let used = emulator.counters(0);
    assert_eq!((used.allocations, used.launches, used.uploads, used.downloads), (1, 1, 1, 2));
    assert_eq!((used.bytes_uploaded, used.bytes_downloaded), (1 << 20, 2 << 20));
    assert_eq!((used.bytes_in_use, used.pinned_bytes_in_use), (1 << 20, 1 << 20));
    rig.free().unwrap();
    let freed = emulator.counters(0);
    assert_eq!((freed.bytes_in_use, freed.pinned_bytes_in_use, freed.peak_bytes), (0, 0, 1 << 20));
    assert_eq!(emulator.counters(1).calls, 0);
}

#[test]
fn secrets_are_found_in_live_and_freed_memory() {
    let secret = 0x5ec2_e75e_u32;
    for cleared in [false, true] {
        let (emulator, pattern) = (emulator(0), secret.to_ne_bytes());
        emulator.watch(&pattern);
        let rig = Rig::new(&emulator, 2);
        assert!(!emulator.contains(&pattern));
        rig.write(&[0, secret]).unwrap();
        rig.fill(rig.stream, 0).and_then(|()| rig.finish()).unwrap();
        assert!(emulator.contains(&pattern), "the pinned copy remains");
        if cleared {
            rig.read().unwrap();
        }
        rig.free().unwrap();
        assert_eq!(emulator.contains(&pattern), !cleared);
    }
}

#[test]
fn a_plain_fault_strikes_the_nth_call_once_or_onwards() {
    let second = Fault::new(Effect::Fail, Call::Allocate, 2);
    for (fault, expected) in [
        (second, [true, false, true]),
        (second.onwards(), [true, false, false]),
        (second.on_device(1), [true; 3]),
        (Fault::new(Effect::Fail, Call::Any, 2), [false, true, true]),
    ] {
        let emulator = emulator(0);
        emulator.inject(fault);
        let device = emulator.open(0).unwrap();
        let results = [(); 3].map(|()| device.allocate(8).map(drop));
        assert_eq!(
            results,
            expected.map(|ok| ok.then_some(()).ok_or(Error::OutOfMemory { bytes: 8 }))
        );
        emulator.clear_faults();
        device.allocate(8).unwrap();
    }
}

#[test]
fn a_sticky_fault_spoils_every_device_and_leaks_nothing() {
    let emulator = emulator(0);
    let (rig, other) = (Rig::new(&emulator, 1), emulator.open(1).unwrap());
    emulator.inject(Fault::new(Effect::Poison, Call::Fill, 1));
    assert_poisoned(rig.fill(rig.stream, 0), "injected");
    assert_poisoned(other.memory(), "injected");
    assert_poisoned(rig.free(), "injected");
    assert_eq!((emulator.counters(0).bytes_in_use, emulator.counters(0).faults), (0, 1));
}

#[test]
fn a_hung_device_finishes_nothing_until_it_is_given_up() {
    let emulator = emulator(0);
    let rig = Rig::new(&emulator, 1);
    emulator.inject(Fault::new(Effect::Hang, Call::Fill, 1));
    rig.fill(rig.stream, 0).unwrap();
    rig.device.record(rig.stream, rig.event).unwrap();
    assert!((0..100).all(|_| rig.device.is_done(rig.event) == Ok(false)));
    rig.device.poison("it hung");
    assert_poisoned(rig.device.is_done(rig.event), "it hung");
}

#[test]
fn corruption_flips_one_bit() {
    // A corrupted upload changes the device's memory, and a corrupted download doesn't.
    for (fault, expected) in [
        ("corrupt:upload:1", [1, 1, 1]),
        ("corrupt:any:3", [0, 1, 0]),
        ("corrupt:download:2+", [0, 1, 1]),
    ] {
        let emulator = emulator(0);
        emulator.inject(fault.parse().unwrap());
        let rig = Rig::new(&emulator, 100);
        rig.write(&[0; 100]).unwrap();
        let ones = || rig.read().unwrap().into_iter().map(u32::count_ones).sum::<u32>();
        assert_eq!([ones(), ones(), ones()], expected, "{fault}");
    }
}

#[test]
fn malformed_faults_are_refused() {
    for text in ["", "fail", "fail:launch", "fail:launch:0", "fail:launch:1@", "corrupt:fill:1"] {
        assert!(matches!(text.parse::<Fault>(), Err(Error::Invalid(_))), "{text}");
    }
}

#[test]
fn faults_come_from_the_environment() {
    if !is_child() {
        return in_child(&[("PROOFMILL_EMULATOR_FAULT", &"fail:open:1@1, poison:query:1")]);
    }
    let emulator = Emulator::from_env().unwrap();
    let device = emulator.open(0).unwrap();
    assert_refused(emulator.open(1).map(drop), "injected");
    assert_poisoned(device.memory(), "injected");
}

#[test]
fn threads_share_a_module_safely() {
    let run =
        |seed| Rig::new(&emulator(seed), 6400).run(&conformance(), "block_sums", (100, 64), &[]);
    let expected = run(0).unwrap();
    thread::scope(|scope| {
        for seed in 1..5 {
            let expected = &expected;
            scope.spawn(move || assert_eq!(&run(seed).unwrap(), expected));
        }
    });
}

#[test]
fn a_compile_error_names_its_line() {
    let source = ModuleSource::new("mistakes", "\nint x = unknown;", &[]);
    let message = emulator(0).open(0).unwrap().load(&source).unwrap_err().to_string();
    assert!(message.contains("mistakes.module.cu:2"), "{message}");
}

#[test]
fn a_missing_host_compiler_is_named() {
    if !is_child() {
        return in_child(&[("CXX", &"no-such-compiler")]);
    }
    let result = emulator(0).open(0).unwrap().load(&mistakes());
    assert!(matches!(&result, Err(Error::NoCompiler(text)) if text.contains("no-such-compiler")));
}

#[test]
fn the_portable_fiber_switch_works() {
    if !is_child() {
        return in_child(&[("CXX", &"c++ -DPROOFMILL_UCONTEXT")]);
    }
    let rig = Rig::new(&emulator(0), 64);
    assert_eq!(rig.run(&conformance(), "block_sums", (1, 64), &[]).unwrap(), [63 * 32; 64]);
}

#[test]
fn a_built_module_serves_later_processes_unless_it_is_damaged() {
    if is_child() {
        let rig = Rig::new(&Emulator::from_env().unwrap(), 2);
        let log = logged(|| {
            assert_eq!(rig.run(&mistakes(), "arrival_order", (1, 1), &[]).unwrap(), [1, 0]);
        });
        return assert_eq!(
            log.matches("compiling").count().to_string(),
            env::var("BUILDS").unwrap()
        );
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let expect = |builds| in_child(&[("PROOFMILL_CACHE_DIR", &folder.path()), ("BUILDS", &builds)]);
    expect("1");
    expect("0");
    let entry =
        fs::read_dir(folder.path().join("emulator")).unwrap().next().unwrap().unwrap().path();
    fs::write(&entry, &fs::read(&entry).unwrap()[..5000]).unwrap();
    expect("1");
    // Beneath a file nothing can be stored, and the module is loaded from where it was built.
    in_child(&[("PROOFMILL_CACHE_DIR", &entry), ("BUILDS", &"1")]);
}
