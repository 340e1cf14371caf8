//! Whole jobs on OpenCL's first device. `PROOFMILL_TEST_OPENCL` sends all tests that need a GPU there.

use proofmill::{
    DeviceChoice, Engine,
    filecoin::{Data, commp},
};

use crate::{support::Fixture, trees::noise};

fn on_both<T>(job: impl Fn(&Engine) -> T) -> [T; 2] {
    [DeviceChoice::OpenCl(Vec::new()), DeviceChoice::Cpu].map(|device| job(&Engine::new(device)))
}

#[test]
fn a_snarkjs_key_proves_as_on_the_cpu() {
    let fixture = Fixture::new("bn128-chain");
    let [ours, expected] = on_both(|engine| {
        fixture.key(engine).prove_with_blinding(&fixture.witness(), 3, 4).unwrap()
    });
    assert_eq!((ours.device.id(), ours.retried), ("opencl:0", false));
    assert_eq!(ours.proof.to_json(), expected.proof.to_json());
    fixture.verifying_key().verify(&ours.proof).unwrap();
}

#[test]
fn a_tree_has_the_root_that_it_has_on_the_cpu() {
    let data = noise(300_000);
    let [ours, expected] =
        on_both(|engine| commp(engine, Data::from_reader("piece", &data[..]), None).unwrap());
    assert_eq!((ours.root, ours.device.id()), (expected.root, "opencl:0"));
}
