//! Memory stays flat over many proofs. This has a process to itself, since it measures that.

use std::fs;

use proofmill::{CurveId, DeviceChoice, Engine, Options};
use proofmill_bench::{Circuit, Shape};
use proofmill_driver::gpu_driver;

/// The process's resident memory, in kibibytes.
fn resident() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn memory_stays_flat_over_ten_thousand_proofs() {
    let card = gpu_driver().unwrap().open(0).unwrap();
    for (ordinals, budget, proofs) in [(vec![0], None, 10_000), (vec![0, 0], Some(4 << 20), 1000)] {
        let mut options = Options::from(DeviceChoice::Gpu(ordinals));
        options.gpu_memory = budget;
        let engine = Engine::new(options);
        let Circuit { key, witness, .. } =
            Circuit::new(&engine, proofmill::Protocol::Groth16, CurveId::Bn254, 10, Shape::Dense)
                .unwrap();
        let key = key.prepare(&engine).unwrap();
        let after = |proofs| {
            (0..proofs).for_each(|_| assert!(!key.prove(&witness).unwrap().retried));
            (resident(), engine.memory_usage(), card.memory().unwrap().free_bytes)
        };
        let (host, pools, free) = after(200);
        let (host_later, pools_later, free_later) = after(proofs);
        println!(
            "{proofs} proofs: {host} to {host_later} KiB resident, {free} to {free_later} bytes free on the card"
        );
        assert_eq!((pools, free), (pools_later, free_later));
        // The allocator's own slack is within this, and a leak of 400 bytes a proof isn't.
        assert!(host_later <= host + 4096);
    }
}
