//! MSMs by batch-affine accumulation, which small jobs get only on demand.

use ark_bn254::{Fr, g1::Config as G1};
use ark_ff::Field;
use proofmill_compute::{Backend, BaseList, Block, Gpu, Group, Needs, Program, Secrecy};
use proofmill_driver::{Emulator, EmulatorOptions};
use proofmill_runtime::Profiling;

use crate::{
    backends::{EMULATOR, GPU, Tested, open},
    msm::{self, check},
    random::{points, seeded, uniform},
    tables,
};

/// The same GPUs, with chains for any number of entries. A smaller scale makes longer ones.
pub fn chained(gpu: &Gpu, scale: f64) -> Gpu {
    gpu.with(|tuning| {
        (tuning.batch_affine, tuning.min_chained_entries) = (Some(true), Some(1));
        tuning.chain_scale = scale;
    })
}

fn cases<G: Group>(gpu: &Gpu) {
    // Threads own several chains, and the passes take several launches.
    let short = &chained(gpu, 720.0).with(|tuning| tuning.launch_products = 40_000);
    msm::awkward_lengths::<G>(short);
    msm::skewed_scalars::<G>(short);
    // Narrow windows give long runs of one bucket, in which the exceptional sums arise.
    let long = &chained(gpu, 24.0).with(|tuning| tuning.window_bits = Some(3));
    msm::exceptional_points::<G>(long);
    msm::one_sort_serves_several_lists::<G>(short);
}

/// The longest chains, in the blocks of each kind of card.
fn largest_blocks<G: Group>(gpu: &Gpu) {
    let rng = &mut seeded(1);
    for block in [Block::Largest, Block::Compact] {
        let gpu = &chained(gpu, 0.0).with(|tuning| tuning.block = block);
        check::<G>(gpu, &points(60, rng), &uniform(60, rng), &format!("{block:?}"));
    }
}

fn hopper() -> Gpu {
    open(&Emulator::new(EmulatorOptions { arch: "sm_90".parse().unwrap(), ..Default::default() }))
}

macro_rules! on_every_group {
    ($($name:ident: $group:ty),+) => {
        $(mod $name {
            use super::*;

            #[test]
            fn emulator() {
                cases::<$group>(&EMULATOR);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn gpu() {
                cases::<$group>(&GPU);
                largest_blocks::<$group>(&GPU);
                msm::more_digits_than_a_tile::<$group>(&chained(&GPU, 720.0));
            }
        })+
    };
}

on_every_group!(
    bn254_g1: G1,
    bn254_g2: ark_bn254::g2::Config,
    bls12_381_g1: ark_bls12_381::g1::Config,
    bls12_381_g2: ark_bls12_381::g2::Config
);

#[test]
fn blocks_of_other_architectures_on_the_emulator() {
    largest_blocks::<G1>(&hopper());
}

#[test]
fn with_tables_and_filters_on_the_emulator() {
    tables::sums::<G1>(&chained(&open(&Emulator::new(EmulatorOptions::default())), 720.0));
    msm::absent_bases_are_dropped::<G1>(&chained(&EMULATOR, 720.0));
}

/// The host has chains ready in both cases, and the device finds too few digits in the second.
#[test]
fn the_device_decides_by_the_digits_that_are_not_zero() {
    let gpu = &chained(&EMULATOR, 720.0).with(|tuning| tuning.min_chained_entries = Some(1000));
    let rng = &mut seeded(2);
    let bases = points::<G1>(300, rng);
    check(gpu, &bases, &uniform(300, rng), "dense");
    check(gpu, &bases, &[Fr::ONE; 300], "ones");
}

#[test]
fn a_plan_has_chains_only_where_size_memory_and_bandwidth_allow() {
    let has_chains = |len: usize, bytes, batch_affine| {
        let options = EmulatorOptions { devices: vec![bytes], ..EmulatorOptions::default() };
        let gpu = open(&Emulator::new(options)).with(|tuning| {
            (tuning.batch_affine, tuning.chain_scale) = (batch_affine, 100.0);
        });
        gpu.load(&[Program::msm::<G1>()]).unwrap();
        let list = BaseList::new(points::<G1>(len, &mut seeded(3)));
        let gpu = gpu.planned(&Needs::new::<Fr>().vectors(1, len).msm(&list, len)).unwrap();
        let queue = &gpu.memory().queues()[0];
        queue.profile(Profiling::Serial).unwrap();
        let sum = gpu.run(|| {
            let zeros = gpu.vector("zeros", len, Secrecy::Public)?;
            gpu.msm(&gpu.bases("bases", &list)?, &zeros)?.wait()
        });
        assert_eq!(sum.unwrap(), ark_bn254::G1Projective::default());
        queue.profile(Profiling::Off).unwrap().spans.iter().any(|span| span.label == "arrange")
    };
    assert!(has_chains(4000, 256 << 20, Some(true)));
    assert!(!has_chains(20, 256 << 20, Some(true)));
    assert!(!has_chains(4000, 4 << 20, Some(true)));
    // The emulator reports the slow memory of a consumer card.
    assert!(!has_chains(4000, 256 << 20, None));
}
