//! What a caller chooses about where jobs run.

use std::{path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use proofmill_runtime::{
    QueueOptions,
    lease::{LockFolder, Priority, Request},
};

use crate::Error;

/// Where jobs may run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// On a GPU if one works and is worth starting, and otherwise on the CPU.
    #[default]
    Auto,
    /// On the CPU.
    Cpu,
    /// On all the GPUs with these ordinals together, or on any one if there are none. An ordinal
    /// that is given twice is two devices on one card. It never falls back.
    Gpu(Vec<usize>),
    /// Likewise, on the emulator.
    #[cfg(feature = "emulator")]
    Emulator(Vec<usize>),
}

impl DeviceChoice {
    /// The ordinals that it names, which may be none.
    pub fn ordinals(&self) -> &[usize] {
        match self {
            Self::Gpu(ordinals) => ordinals,
            #[cfg(feature = "emulator")]
            Self::Emulator(ordinals) => ordinals,
            Self::Auto | Self::Cpu => &[],
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    /// Takes `auto`, `cpu`, `gpu` or `gpu:0,2`, and with that feature `emulator` or `emulator:0,1`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let unknown = || {
            Error::Usage(format!(
                "{text:?} names no device; use auto, cpu, gpu, or gpu with ordinals, as in gpu:0,2"
            ))
        };
        let lower = text.trim().to_ascii_lowercase();
        let (kind, ordinals) = match lower.split_once(':') {
            None => (&*lower, Vec::new()),
            Some((kind, list)) => (
                kind,
                list.split(',')
                    .map(|ordinal| ordinal.trim().parse().map_err(|_| unknown()))
                    .collect::<Result<_, _>>()?,
            ),
        };
        match kind {
            "auto" if ordinals.is_empty() => Ok(Self::Auto),
            "cpu" if ordinals.is_empty() => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu(ordinals)),
            #[cfg(feature = "emulator")]
            "emulator" => Ok(Self::Emulator(ordinals)),
            _ => Err(unknown()),
        }
    }
}

/// How an [`Engine`](crate::Engine) is set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where jobs may run.
    pub device: DeviceChoice,
    /// The most memory to take on each GPU, in bytes. The default is whatever is free.
    pub gpu_memory: Option<usize>,
    /// The part of each MSM, from 0 to 1, that the CPU sums beside the GPUs. The default is none.
    pub cpu_share: f64,
    /// The folder in which jobs lease their GPUs, or `None` to take no locks. The default is
    /// `PROOFMILL_LOCK_DIR`, or else `/tmp/proofmill-locks`.
    pub lock_folder: Option<PathBuf>,
    /// The rank of this engine's jobs among those of other engines and processes.
    pub priority: Priority,
    /// What other processes are told that its jobs are.
    pub job_name: String,
    /// How long a job waits for its GPUs before it fails. The default is for ever.
    pub lease_timeout: Option<Duration>,
    /// How long a GPU may finish nothing before it is taken to be hung.
    pub hang_deadline: Duration,
    /// Whether to time each GPU command, for [`Engine::trace`](crate::Engine::trace).
    pub trace: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            device: DeviceChoice::Auto,
            gpu_memory: None,
            cpu_share: 0.0,
            lock_folder: Some(LockFolder::default_path()),
            priority: Priority::default(),
            job_name: "proofmill".into(),
            lease_timeout: None,
            hang_deadline: QueueOptions::default().hang_deadline,
            trace: false,
        }
    }
}

impl Options {
    /// The request that an engine makes for the GPUs with these UUIDs. A long wait is a note.
    pub fn lease_request(&self, gpus: impl IntoIterator<Item = String>) -> Request {
        let mut request = Request::new(&self.job_name, gpus);
        (request.priority, request.timeout) = (self.priority, self.lease_timeout);
        request.on_wait = Some(Arc::new(|holders| tracing::info!("waiting for a GPU: {holders}")));
        request
    }
}

impl From<DeviceChoice> for Options {
    fn from(device: DeviceChoice) -> Self {
        Self { device, ..Self::default() }
    }
}
