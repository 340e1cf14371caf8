//! What a caller chooses about where jobs run.

use std::{env, num::NonZeroUsize, path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use proofmill_runtime::{
    QueueOptions,
    lease::{Bellperson, LockFolder, Request},
};

use super::Job;
use crate::Error;

/// Where jobs may run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// On a GPU if one works and is worth starting, and otherwise on the CPU. It takes an OpenCL GPU only if
    /// CUDA has none.
    #[default]
    Auto,
    /// On the CPU.
    Cpu,
    /// On all of CUDA's GPUs with these ordinals together, or on whichever is free if there are none. An ordinal
    /// that is given twice is two devices on one card. It never falls back.
    Gpu(Vec<usize>),
    /// Likewise, through OpenCL. Without ordinals, it takes other devices than GPUs only if there is no GPU.
    OpenCl(Vec<usize>),
    /// Likewise, on the emulator.
    #[cfg(feature = "emulator")]
    Emulator(Vec<usize>),
}

impl DeviceChoice {
    /// The ordinals that it names, which may be none.
    pub fn ordinals(&self) -> &[usize] {
        match self {
            Self::Gpu(ordinals) | Self::OpenCl(ordinals) => ordinals,
            #[cfg(feature = "emulator")]
            Self::Emulator(ordinals) => ordinals,
            Self::Auto | Self::Cpu => &[],
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    /// Takes `auto`, `cpu`, `gpu` or `opencl`, and with that feature `emulator`. The last three may have ordinals,
    /// as in `gpu:0,2`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let unknown = || {
            Error::Usage(format!(
                "{text:?} names no device; use auto, cpu, gpu, opencl, or one of the last two with ordinals, as in gpu:0,2"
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
            "opencl" => Ok(Self::OpenCl(ordinals)),
            #[cfg(feature = "emulator")]
            "emulator" => Ok(Self::Emulator(ordinals)),
            _ => Err(unknown()),
        }
    }
}

/// How many GPUs a job takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuCount {
    /// All that the [`DeviceChoice`] lists, or else this many if there are as many.
    UpTo(NonZeroUsize),
    /// This many of those that it allows.
    Exactly(NonZeroUsize),
    /// All that it allows.
    All,
}

impl FromStr for GpuCount {
    type Err = Error;

    /// Takes a number or `all`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let bad = |_| {
            Error::Usage(format!("{text:?} is no count of GPUs; give a number from 1 up, or all"))
        };
        if text == "all" { Ok(Self::All) } else { text.parse().map(Self::Exactly).map_err(bad) }
    }
}

/// How an [`Engine`](crate::Engine) is set up.
///
/// The defaults follow two of bellperson's variables. `BELLMAN_NO_GPU`, unless it is 0, chooses the
/// CPU. `BELLPERSON_GPUS_PER_LOCK` is the most GPUs that a job takes, and 0 means no locks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where jobs may run.
    pub device: DeviceChoice,
    /// How many GPUs each takes. The default is one, or all that `device` lists.
    pub gpus: GpuCount,
    /// The most memory to take on each GPU, in bytes. The default is whatever is free.
    pub gpu_memory: Option<usize>,
    /// The part of each MSM, from 0 to 1, that the CPU sums beside the GPUs. The default is none.
    pub cpu_share: f64,
    /// The file that `proofmill tune` wrote. The default is `PROOFMILL_TUNE_FILE`, and `None` is the
    /// GPU's own under the user's configuration folder.
    pub tune_file: Option<PathBuf>,
    /// What its jobs are, unless [`Engine::for_job`](crate::Engine::for_job) says otherwise.
    pub job: Job,
    /// The folder in which jobs lease their GPUs, or `None` to take no locks. The default is
    /// `PROOFMILL_LOCK_DIR`, or else `/tmp/proofmill-locks`.
    pub lock_folder: Option<PathBuf>,
    /// bellperson's locks, which are held with each lease, or `None` to ignore them.
    pub bellperson: Option<Bellperson>,
    /// How long a job waits for its GPUs before it fails. The default is for ever.
    pub lease_timeout: Option<Duration>,
    /// How long another process may be silent before a job goes ahead beside it. The default is 30 s.
    pub holder_deadline: Duration,
    /// How long a GPU may finish nothing before it is taken to be hung.
    pub hang_deadline: Duration,
    /// How long a GPU is avoided after a fault. The default is a minute.
    pub set_aside_for: Duration,
    /// Whether [`DeviceChoice::Auto`] goes on with the CPU after [`Error::Poisoned`], as it does by
    /// default. A program that can start itself again wants the error.
    pub cpu_when_poisoned: bool,
    /// Whether to time each GPU command, for [`Engine::trace`](crate::Engine::trace).
    pub trace: bool,
    /// Whether an output, such as a tree, may replace a key. By default that is an error.
    pub force: bool,
}

impl Default for Options {
    fn default() -> Self {
        let no_gpu = env::var_os("BELLMAN_NO_GPU").is_some_and(|value| value != "0");
        let per_lock = env::var("BELLPERSON_GPUS_PER_LOCK").ok().and_then(|text| text.parse().ok());
        let has_folder = env::var_os("PROOFMILL_LOCK_DIR").is_some_and(|path| !path.is_empty());
        Self {
            device: if no_gpu { DeviceChoice::Cpu } else { DeviceChoice::Auto },
            gpus: GpuCount::UpTo(per_lock.and_then(NonZeroUsize::new).unwrap_or(NonZeroUsize::MIN)),
            gpu_memory: None,
            cpu_share: 0.0,
            tune_file: env::var_os("PROOFMILL_TUNE_FILE")
                .filter(|path| !path.is_empty())
                .map(PathBuf::from),
            job: Job::default(),
            lock_folder: (has_folder || per_lock != Some(0)).then(LockFolder::default_path),
            bellperson: (per_lock != Some(0)).then(Bellperson::default),
            lease_timeout: None,
            holder_deadline: Request::new("", []).holder_deadline,
            hang_deadline: QueueOptions::default().hang_deadline,
            set_aside_for: Duration::from_secs(60),
            cpu_when_poisoned: true,
            trace: false,
            force: false,
        }
    }
}

impl Options {
    /// The request that a job makes among the GPUs with these UUIDs. A long wait is logged.
    pub fn lease_request(
        &self,
        job: &Job,
        gpus: impl IntoIterator<Item = String>,
    ) -> Result<Request, Error> {
        let mut request = Request::new(&job.name, gpus);
        let among = request.gpus.len();
        request.count = match self.gpus {
            GpuCount::UpTo(limit) if self.device.ordinals().is_empty() => among.min(limit.get()),
            GpuCount::UpTo(_) | GpuCount::All => among,
            GpuCount::Exactly(count) if count.get() <= among => count.get(),
            GpuCount::Exactly(count) => {
                return Err(Error::Usage(format!(
                    "--gpus {count} is more than the {among} that `proofmill devices` lists"
                )));
            }
        };
        (request.priority, request.cancellation) = (job.priority, job.cancellation.clone());
        (request.timeout, request.holder_deadline) = (self.lease_timeout, self.holder_deadline);
        request.on_wait = Some(Arc::new(|holders| tracing::info!("waiting for a GPU: {holders}")));
        request.bellperson.clone_from(&self.bellperson);
        Ok(request)
    }
}

impl From<DeviceChoice> for Options {
    fn from(device: DeviceChoice) -> Self {
        Self { device, ..Self::default() }
    }
}
