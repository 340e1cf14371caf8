//! Descriptions of devices, and of their software.

use std::fmt;

use crate::{Arch, Error, Result, Target};

/// A release of CUDA or of a compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// 12 for CUDA 12.4.
    pub major: u32,
    /// 4 for CUDA 12.4.
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// What is known of a device without opening it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its position among the driver's visible devices.
    pub ordinal: usize,
    /// The product name.
    pub name: String,
    /// Its identity across processes, and across drivers. For NVIDIA's cards it is as `nvidia-smi -L`
    /// prints it.
    pub uuid: String,
    /// The compute capability, which is 0.0 if the device isn't NVIDIA's.
    pub arch: Arch,
    /// The code that it loads.
    pub target: Target,
    /// Whether it is a GPU. OpenCL also lists processors and accelerators.
    pub is_gpu: bool,
    /// The number of streaming multiprocessors, which OpenCL calls compute units.
    pub multiprocessors: u32,
    /// The size of its memory.
    pub total_bytes: usize,
    /// The most that one allocation may take.
    pub max_allocation_bytes: usize,
    /// The multiprocessors' highest clock rate, in hertz.
    pub clock: u64,
    /// The memory's peak bandwidth, in bytes a second, or 0 if the driver doesn't say.
    pub bandwidth: u64,
    /// What an OpenCL device lacks, and the way out.
    pub(crate) obstacle: Option<String>,
}

impl DeviceInfo {
    /// Fails with the reason if the kernels can't run on it.
    pub fn check_support(&self) -> Result<()> {
        let too_old = || {
            let (arch, least) = (self.arch, Arch::MINIMUM);
            (self.target != Target::Spirv && arch < least).then(|| {
                format!("it is {arch}, and the kernels need {least}; use a Turing or later GPU, or the CPU")
            })
        };
        match self.obstacle.clone().or_else(too_old) {
            Some(why) => Err(Error::Unusable(format!("{} can't be used: {why}", self.name))),
            None => Ok(()),
        }
    }
}

/// A device's memory at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// What can still be allocated.
    pub free_bytes: usize,
    /// The size of the memory.
    pub total_bytes: usize,
    /// Whether `free_bytes` allows for every user of the card. Otherwise the driver has no such figure, and
    /// only what was allocated through this [`Device`](crate::Device) is counted.
    pub counts_others: bool,
}

/// Writes a UUID as `nvidia-smi -L` does. Only its name tells that a device is a MIG instance.
pub(crate) fn format_uuid(name: &str, bytes: [u8; 16]) -> String {
    let kind = if name.contains(" MIG ") { "MIG" } else { "GPU" };
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [kind, &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
