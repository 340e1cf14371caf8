//! A back end that has been chosen, and its name.

use std::{fmt, fs, sync::LazyLock};

use proofmill_compute::Gpu;
use proofmill_driver::DeviceInfo;

/// What a job really ran on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    id: String,
    name: String,
}

impl Device {
    pub(super) fn gpu(kind: &str, info: &DeviceInfo) -> Self {
        Self { id: format!("{kind}:{}", info.ordinal), name: info.name.clone() }
    }

    /// `cpu`, or `gpu:` and an ordinal: the text that would choose it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The product's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id, self.name)
    }
}

/// Where a job runs.
#[derive(Clone)]
pub(crate) enum Place {
    Cpu,
    /// A GPU, and the word for its kind in a [`DeviceChoice`](crate::DeviceChoice).
    Gpu(Gpu, &'static str),
}

/// Evaluates an expression with `$backend` standing for a [`Place`]'s back end.
macro_rules! with_backend {
    ($place:expr, $backend:ident => $body:expr) => {
        match $place {
            $crate::engine::Place::Cpu => {
                let $backend = &proofmill_compute::Cpu::new();
                $body
            }
            $crate::engine::Place::Gpu($backend, _) => $body,
        }
    };
}
pub(crate) use with_backend;

static CPU_NAME: LazyLock<String> = LazyLock::new(|| {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
});

impl Place {
    pub(crate) fn device(&self) -> Device {
        match self {
            Self::Cpu => Device {
                id: "cpu".into(),
                name: format!("{}, {} threads", *CPU_NAME, rayon::current_num_threads()),
            },
            Self::Gpu(gpu, kind) => Device::gpu(kind, gpu.queue().device().info()),
        }
    }

    /// Gives back the memory that released slots held. A device that can't is already failing
    /// every job, each with its own error.
    pub(crate) fn trim(&self) {
        if let Self::Gpu(gpu, _) = self {
            let _ = gpu.queue().trim();
        }
    }
}
