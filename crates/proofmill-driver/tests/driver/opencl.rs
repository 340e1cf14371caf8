//! How `OpenCl` meets a runtime that does only what the specification demands, shown with the loader in
//! `mock_opencl.c` and `mock_opencl_commands.c`.

use std::process::Command;

use proofmill_driver::{Compiler, Driver, Error, OpenCl};

use crate::common::{
    Rig,
    process::{in_child, is_child},
};

/// Runs `test` in a process that loads the mock, whose commands of one kind fail.
fn with_mock(failing: &str, test: impl FnOnce(&OpenCl)) {
    if is_child() {
        return test(&OpenCl::new(Compiler::from_env().into()).unwrap());
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let loader = folder.path().join("loader.so");
    let mut build = Command::new("cc");
    build.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests"));
    build.args(["-shared", "-fPIC", "mock_opencl.c", "mock_opencl_commands.c", "-o"]).arg(&loader);
    assert!(build.status().unwrap().success());
    in_child(&[("OPENCL_DYLIB_PATH", &loader), ("MOCK_DEVICES", &"a"), ("MOCK_FAILS", &failing)]);
}

#[test]
fn a_copy_has_arrived_once_its_event_is_done() {
    with_mock("", |driver| {
        let rig = Rig::new(driver, 1);
        rig.write(&[7]).unwrap();
        // SAFETY: the buffer has this size, and no command is using it.
        unsafe { rig.host.write_bytes(0, rig.bytes) };
        assert_eq!(rig.read().unwrap(), [7]);
    });
}

#[test]
fn a_failed_command_is_reported_though_the_marker_after_it_completes() {
    with_mock("copy", |driver| {
        let cause = "clEnqueueSVMMemcpy ended with CL_OUT_OF_RESOURCES (-5)";
        assert_eq!(Rig::new(driver, 1).write(&[7]), Err(Error::Poisoned(cause.into())));
    });
}

#[test]
fn memory_that_fails_at_its_first_use_is_refused() {
    with_mock("fill", |driver| {
        let device = driver.open(0).unwrap();
        assert_eq!(device.allocate(4), Err(Error::OutOfMemory { bytes: 4 }));
        assert!(device.memory().is_ok());
    });
}

#[test]
fn a_device_opens_more_often_than_the_runtime_makes_contexts() {
    with_mock("", |driver| {
        assert_eq!((0..200).find_map(|_| driver.open(0).err()), None);
    });
}

#[test]
fn pinned_memory_that_is_not_freed_outlasts_its_device() {
    with_mock("", |driver| {
        let device = driver.open(0).unwrap();
        let pinned = device.allocate_pinned(1).unwrap();
        // SAFETY: the allocation is never freed.
        unsafe {
            pinned.write(7);
            drop(device);
            assert_eq!(pinned.read(), 7);
        }
    });
}
