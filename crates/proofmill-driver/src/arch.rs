//! What kernels are compiled for: NVIDIA's architectures with their limits, and OpenCL's portable forms.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// The kind of code that a device loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Target {
    /// A cubin, for CUDA.
    Cuda(Arch),
    /// SPIR-V, for OpenCL.
    Spirv,
    /// The same portable code as PTX, since NVIDIA's OpenCL takes no SPIR-V.
    Ptx,
}

impl Target {
    /// The architecture of a cubin.
    pub fn cuda(self) -> Option<Arch> {
        if let Self::Cuda(arch) = self { Some(arch) } else { None }
    }
}

impl From<Arch> for Target {
    fn from(arch: Arch) -> Self {
        Self::Cuda(arch)
    }
}

impl FromStr for Target {
    type Err = Error;

    /// Reads `spirv`, `ptx` or an [`Arch`].
    fn from_str(text: &str) -> Result<Self> {
        match text {
            "spirv" => Ok(Self::Spirv),
            "ptx" => Ok(Self::Ptx),
            _ => text.parse().map(Self::Cuda),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(arch) => arch.fmt(f),
            Self::Spirv => f.write_str("spirv"),
            Self::Ptx => f.write_str("ptx"),
        }
    }
}

/// A compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    /// 9 for `sm_90`, 12 for `sm_120`.
    pub major: u32,
    /// 5 for `sm_75`.
    pub minor: u32,
}

impl Arch {
    /// The oldest capability that the kernels support.
    pub const MINIMUM: Self = Self { major: 7, minor: 5 };

    /// From the table of compute capabilities in CUDA's programming guide. An unknown architecture gets the
    /// least since Ampere.
    fn limits(self) -> Limits {
        let (shared_kib, reserved_kib, threads) = match (self.major, self.minor) {
            (..=7, _) => (64, 0, 1024),
            (8, 0) => (164, 1, 2048),
            (8, 7) => (164, 1, 1536),
            (9 | 10, _) => (228, 1, 2048),
            (11, _) => (228, 1, 1536),
            _ => (100, 1, 1536),
        };
        Limits { shared_bytes: shared_kib << 10, reserved_bytes: reserved_kib << 10, threads }
    }

    /// The most shared memory that one block may have.
    pub fn shared_bytes(self) -> usize {
        self.limits().shared_bytes - self.limits().reserved_bytes
    }

    /// How many such blocks a multiprocessor holds, if their registers allow.
    pub fn resident_blocks(self, threads: usize, shared_bytes: usize) -> usize {
        let limits = self.limits();
        // Shared memory is allocated in units of at most 256 bytes.
        let taken = (shared_bytes + limits.reserved_bytes).max(1).next_multiple_of(256);
        (limits.shared_bytes / taken).min(limits.threads / threads)
    }

    /// The architectures whose code runs on this one, nearest first: itself and its earlier minor versions
    /// (CUDA's programming guide, "Binary Compatibility").
    pub(crate) fn compatible(self) -> impl Iterator<Item = Self> {
        (0..=self.minor).rev().map(move |minor| Self { minor, ..self })
    }
}

/// What one multiprocessor has.
struct Limits {
    shared_bytes: usize,
    /// The shared memory that the driver takes for each block.
    reserved_bytes: usize,
    threads: usize,
}

impl FromStr for Arch {
    type Err = Error;

    /// Reads `sm_90`, `90` or `9.0`, and refuses what is below [`Arch::MINIMUM`].
    fn from_str(text: &str) -> Result<Self> {
        let digits = text.strip_prefix("sm_").unwrap_or(text);
        let arch = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => major.parse().ok().zip(minor.parse().ok()),
            Some(_) => None,
            None => digits.parse::<u32>().ok().map(|number| (number / 10, number % 10)),
        };
        match arch.map(|(major, minor)| Self { major, minor }) {
            Some(arch) if arch >= Self::MINIMUM => Ok(arch),
            Some(arch) => Err(Error::Invalid(format!(
                "{arch} is too old: the kernels need {} or later",
                Self::MINIMUM
            ))),
            None => Err(Error::Invalid(format!(
                "`{text}` is not a GPU architecture: write it as sm_90, 90 or 9.0, or spirv for OpenCL"
            ))),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.major, self.minor)
    }
}
