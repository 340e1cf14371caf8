//! The back ends under test, and the macros that run a case on each.

use std::sync::LazyLock;

use proofmill_compute::{Backend, Cpu, Gpu, Tuning};
use proofmill_driver::{Driver, Emulator, EmulatorOptions, Target, gpu_driver};
use proofmill_runtime::{Memory, Queue, QueueOptions};

/// What a case needs to know of a back end.
pub trait Tested: Backend + Sized {
    /// The logarithm of the largest size that it handles in a second or so.
    fn log_reach(&self) -> u32;

    /// The most inputs and rotations that a formula may read.
    fn max_loads(&self) -> usize {
        240
    }

    /// The back end with other tuning, if it has any.
    fn with(&self, change: impl FnOnce(&mut Tuning)) -> Self;

    /// The back end with slices so short that small jobs have many.
    fn finely_sliced(&self) -> Self {
        self.with(|tuning| {
            tuning.launch_products = 2000;
            tuning.first_slice_scalars = 7;
            tuning.max_slice_scalars = 100;
            tuning.min_filtered_entries = 2000;
        })
    }
}

impl Tested for Cpu {
    fn log_reach(&self) -> u32 {
        13
    }

    fn with(&self, _: impl FnOnce(&mut Tuning)) -> Self {
        self.clone()
    }
}

impl Tested for Gpu {
    fn max_loads(&self) -> usize {
        let target = self.memory().queues()[0].device().info().target;
        if target == Target::Spirv { 125 } else { 240 }
    }

    fn log_reach(&self) -> u32 {
        let info = self.memory().queues()[0].device().info();
        let is_real = info.is_gpu && info.multiprocessors > 4;
        let reach = if is_real { 18 } else { 10 };
        self.tuning().page_elements.map_or(reach, |_| reach - 3)
    }

    fn with(&self, change: impl FnOnce(&mut Tuning)) -> Self {
        let mut tuning = self.tuning().clone();
        change(&mut tuning);
        self.tuned(tuning)
    }
}

pub fn open_several(driver: &dyn Driver, ordinals: &[usize]) -> Gpu {
    let options = QueueOptions::default();
    let queue = |&ordinal| Queue::new(driver.open(ordinal).unwrap(), &options).unwrap();
    Gpu::new(Memory::new(ordinals.iter().map(queue).collect()).unwrap())
}

pub fn open(driver: &dyn Driver) -> Gpu {
    open_several(driver, &[0])
}

pub static CPU: LazyLock<Cpu> = LazyLock::new(Cpu::new);
pub static EMULATOR: LazyLock<Gpu> =
    LazyLock::new(|| open(&Emulator::new(EmulatorOptions::default())));
pub static GPU: LazyLock<Gpu> = LazyLock::new(|| open(&*gpu_driver().unwrap()));

/// Makes a test of each case for each back end, with these type arguments.
macro_rules! on_every_backend {
    ($($module:ident: $type:ty),+ => $cases:tt) => {
        $(mod $module { $crate::backends::on_every_backend!(@cases $type, $cases); })+
    };
    (@cases $type:ty, [$($case:ident),+]) => {
        $(mod $case {
            use $crate::backends::{CPU, EMULATOR, GPU};

            #[test]
            fn cpu() {
                super::super::$case::<$type>(&*CPU);
            }

            #[test]
            fn emulator() {
                super::super::$case::<$type>(&*EMULATOR);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn gpu() {
                super::super::$case::<$type>(&*GPU);
            }

            })+
    };
}

macro_rules! on_both_fields {
    ($($case:ident),+) => {
        $crate::backends::on_every_backend!(bn254: ark_bn254::Fr, bls12_381: ark_bls12_381::Fr => [$($case),+]);
    };
}

macro_rules! on_every_group {
    ($($case:ident),+) => {
        $crate::backends::on_every_backend!(
            bn254_g1: ark_bn254::g1::Config,
            bn254_g2: ark_bn254::g2::Config,
            bls12_381_g1: ark_bls12_381::g1::Config,
            bls12_381_g2: ark_bls12_381::g2::Config
            => [$($case),+]
        );
    };
}

pub(crate) use {on_both_fields, on_every_backend, on_every_group};
