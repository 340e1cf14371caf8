//! How `Cuda` meets drivers that misbehave, shown with the library in `mock_driver.c`.

use std::{env, ffi::OsStr, fs, process::Command};

use proofmill_driver::{Compiler, Cuda, Driver, Error, Result};

use crate::common::process::{in_child, is_child};

/// Runs `test` in a process that loads the mock, and returns what the mock saw released.
fn with_mock(flags: &[&str], settings: &[(&str, &str)], test: impl FnOnce()) -> Option<String> {
    if is_child() {
        test();
        return None;
    }
    let temporary = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = temporary.path();
    let (library, log) = (folder.join("libcuda.so.1"), folder.join("log"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mock_driver.c");
    let mut build = Command::new("cc");
    build.args(["-shared", "-fPIC", source]).args(flags).arg("-o").arg(&library);
    assert!(build.status().unwrap().success());

    let mut variables: Vec<(&str, &dyn AsRef<OsStr>)> =
        vec![("LD_LIBRARY_PATH", &folder), ("PROOFMILL_CACHE_DIR", &folder), ("MOCK_LOG", &log)];
    variables.extend(settings.iter().map(|(name, value)| (*name, value as &dyn AsRef<OsStr>)));
    in_child(&variables);
    Some(fs::read_to_string(log).unwrap_or_default())
}

fn cuda() -> Result<Cuda> {
    Cuda::new(Compiler::from_env().into())
}

fn assert_unusable(setting: (&str, &str), advice: &str) {
    with_mock(&[], &[setting], || match cuda() {
        Err(Error::Unusable(message)) => assert!(message.contains(advice), "{message}"),
        other => panic!("{other:?}"),
    });
}

/// Whether this is `NoGpu` or `Unusable` depends on the machine that runs the test.
fn assert_refused(cause: &str) {
    let error = cuda().unwrap_err();
    assert!(matches!(&error, Error::NoGpu(text) | Error::Unusable(text) if text.contains(cause)));
}

#[test]
fn a_device_is_described_and_releases_what_it_made() {
    let released = with_mock(&[], &[], || {
        let cuda = cuda().unwrap();
        assert_eq!(cuda.version().to_string(), "13.0");
        let device = cuda.open(0).unwrap();
        let info = device.info();
        assert_eq!((info.name.as_str(), info.arch.to_string()), ("Mock GPU", "sm_90".into()));
        assert_eq!(info.uuid, "GPU-00112233-4455-6677-8899-aabbccddeeff");
        assert_eq!((info.multiprocessors, info.total_bytes), (132, 80 << 30));
        device.create_stream().unwrap();
        device.create_event(true).unwrap();
        // Its attribute for concurrent access is 0.
        assert!(matches!(
            device.managed_memory().unwrap().allocate_managed(1),
            Err(Error::Unusable(_))
        ));
        assert_eq!(device.load(&crate::common::conformance()).unwrap().len(), 5);
    });
    let all = "cuEventDestroy_v2 cuStreamDestroy_v2 cuModuleUnload cuDevicePrimaryCtxRelease_v2 ";
    assert!(released.as_ref().is_none_or(|calls| calls == all), "{released:?}");
}

#[test]
fn an_old_driver_is_unusable() {
    assert_unusable(("MOCK_VERSION", "11080"), "CUDA 11.8; update");
}

#[test]
fn an_old_gpu_is_unusable() {
    assert_unusable(("MOCK_ARCH", "70"), "sm_70");
}

#[test]
fn a_mismatched_kernel_module_is_unusable() {
    assert_unusable(("MOCK_INIT", "803"), "reboot");
}

#[test]
fn a_stub_is_refused() {
    with_mock(&[], &[("MOCK_INIT", "34")], || assert_refused("stub"));
}

#[test]
fn a_missing_symbol_is_an_error_and_not_a_panic() {
    with_mock(&["-DINCOMPLETE"], &[], || assert_refused("cuLaunchKernel"));
}

#[test]
fn hidden_devices_are_no_gpu() {
    with_mock(&[], &[("MOCK_INIT", "100"), ("CUDA_VISIBLE_DEVICES", "")], || {
        assert!(matches!(cuda(), Err(Error::NoGpu(_))));
    });
}

#[test]
fn a_refusal_names_the_size_asked_for_though_mappings_are_rounded_up() {
    with_mock(&[], &[("MOCK_CREATE", "2")], || {
        let (device, bytes) = (cuda().unwrap().open(0).unwrap(), (5 << 20) + 1);
        assert_eq!(device.allocate(bytes), Err(Error::OutOfMemory { bytes }));
    });
}

#[test]
fn a_plain_error_leaves_the_device_usable() {
    with_mock(&[], &[("MOCK_QUERY", "400")], || {
        let device = cuda().unwrap().open(0).unwrap();
        let result = device.is_done(device.create_event(false).unwrap());
        assert!(matches!(result, Err(Error::Call { call: "cuEventQuery", .. })), "{result:?}");
        device.create_stream().unwrap();
    });
}

#[test]
fn a_status_from_a_newer_driver_is_reported_by_its_number() {
    with_mock(&[], &[("MOCK_QUERY", "54321")], || {
        let device = cuda().unwrap().open(0).unwrap();
        let error = device.is_done(device.create_event(false).unwrap()).unwrap_err();
        assert_eq!(error, Error::Call { call: "cuEventQuery", cause: "CUDA error 54321".into() });
    });
}

#[test]
fn a_sticky_error_spoils_the_process_and_nothing_is_released() {
    let released = with_mock(&[], &[("MOCK_QUERY", "700")], || {
        let [first, second] = [(); 2].map(|()| cuda().unwrap().open(0).unwrap());
        let error = first.is_done(first.create_event(false).unwrap()).unwrap_err();
        assert!(matches!(error, Error::Poisoned(_)));
        assert_eq!(second.create_stream(), Err(error.clone()));
        assert_eq!(cuda().unwrap_err(), error);
    });
    assert_eq!(released.unwrap_or_default(), "");
}

#[test]
fn closing_a_hung_device_makes_no_call_that_would_block() {
    let released = with_mock(&[], &[("MOCK_QUERY", "600")], || {
        let device = cuda().unwrap().open(0).unwrap();
        device.create_stream().unwrap();
        assert_eq!(device.is_done(device.create_event(false).unwrap()), Ok(false));
    });
    assert_eq!(released.unwrap_or_default(), "");
}
