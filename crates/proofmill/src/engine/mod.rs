//! Choosing where a job runs, and falling back when that fails.

pub(crate) mod catalogue;
mod fingerprint;
mod job;
mod machine;
mod options;
mod place;
mod retry;
mod settings;
pub(crate) mod tune_file;
mod work;

use std::sync::Arc;

pub(crate) use fingerprint::fingerprint;
pub use job::{Job, Progress};
pub use options::{DeviceChoice, GpuCount, Options};
use parking_lot::{Mutex, MutexGuard};
pub(crate) use place::with_backend;
pub use place::{Device, Place};
use proofmill_compute::{Cpu, Gpu, Tuning};
#[cfg(feature = "emulator")]
use proofmill_driver::Emulator;
use proofmill_driver::{Compiler, DeviceInfo, Driver, Error as DriverError, OpenCl, gpu_driver};
use proofmill_runtime::{Profiling, Queue, Timeline, Usage};
pub(crate) use work::{Effort, Work};

use self::machine::{Listing, Machine};
use crate::Result;

/// The devices that jobs run on. Clones share them. A GPU is opened when a job first needs it.
#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
    job: Job,
    /// What the tuner is trying, in place of the tune file's choices.
    trial: Option<Arc<Tuning>>,
}

struct Shared {
    options: Options,
    #[cfg(feature = "emulator")]
    emulator: Option<Emulator>,
    machine: Mutex<Option<Arc<Machine>>>,
}

impl Engine {
    /// An engine with these options, or with just this [`DeviceChoice`].
    pub fn new(options: impl Into<Options>) -> Self {
        Self::sharing(Shared {
            options: options.into(),
            #[cfg(feature = "emulator")]
            emulator: None,
            machine: Mutex::default(),
        })
    }

    /// An engine that takes this emulator for the machine's GPUs. No other process has those, so it
    /// takes no locks in the default folders.
    #[cfg(feature = "emulator")]
    pub fn emulated(options: impl Into<Options>, emulator: Emulator) -> Self {
        let (mut options, defaults) = (options.into(), Options::default());
        options.lock_folder.take_if(|folder| Some(&*folder) == defaults.lock_folder.as_ref());
        options.bellperson.take_if(|locks| Some(&*locks) == defaults.bellperson.as_ref());
        Self::sharing(Shared { options, emulator: Some(emulator), machine: Mutex::default() })
    }

    fn sharing(shared: Shared) -> Self {
        Self { job: shared.options.job.clone(), shared: Arc::new(shared), trial: None }
    }

    /// The same devices, with all that is done through the result counting as this job.
    pub fn for_job(&self, job: Job) -> Self {
        Self { job, ..self.clone() }
    }

    #[cfg(feature = "instrument")]
    pub(crate) fn trying(&self, tuning: Tuning) -> Self {
        Self { trial: Some(tuning.into()), ..self.clone() }
    }

    #[cfg(feature = "instrument")]
    pub(crate) fn with_tune_file<T>(
        &self,
        work: impl FnOnce(&Self, &tune_file::TuneFile<'_>) -> Result<T>,
    ) -> Result<T> {
        if self.options().device == DeviceChoice::Cpu {
            return Err(crate::Error::Usage(
                "the CPU has nothing to tune; give --device gpu".into(),
            ));
        }
        let (listing, mut options) = (self.listing()?, self.options().clone());
        let file = listing.tune_file(&listing.gpus[0], &options).ok_or_else(|| {
            crate::Error::Usage(
                "there is no home folder for the tune file; give --tune-file".into(),
            )
        })?;
        let first = vec![listing.gpus[0].ordinal];
        options.device = match options.device {
            #[cfg(feature = "emulator")]
            DeviceChoice::Emulator(_) => DeviceChoice::Emulator(first),
            _ if listing.kind == "opencl" => DeviceChoice::OpenCl(first),
            _ => DeviceChoice::Gpu(first),
        };
        options.gpus = GpuCount::All;
        let shared = Shared {
            options,
            #[cfg(feature = "emulator")]
            emulator: self.shared.emulator.clone(),
            machine: Mutex::default(),
        };
        work(&Self::sharing(shared).for_job(self.job.clone()), &file)
    }

    /// The host's processor.
    pub fn cpu() -> Device {
        Place::Cpu(Cpu::new()).device()
    }

    /// The machine's supported GPUs, or those that the options name, without opening any. Having none is an
    /// error that says why.
    pub fn gpus(&self) -> Result<Vec<(Device, DeviceInfo)>> {
        let Listing { kind, gpus, .. } = self.listing()?;
        Ok(gpus.into_iter().map(|gpu| (Device::gpus(kind, [&gpu]), gpu)).collect())
    }

    /// The cards that [`gpus`](Self::gpus) leaves out, each with the reason. If that fails, there are none.
    pub fn unsupported_gpus(&self) -> Vec<(Device, crate::Error)> {
        let Ok(Listing { kind, unsupported, .. }) = self.listing() else { return Vec::new() };
        let reason =
            |gpu: &DeviceInfo| Some((Device::gpus(kind, [gpu]), gpu.check_support().err()?.into()));
        unsupported.iter().filter_map(reason).collect()
    }

    /// Waits for the GPU, and returns the commands since the last call, in the Trace Event format
    /// that Perfetto opens. There are none unless [`Options::trace`] is set and a GPU was used.
    /// A GPU that has failed gives none either, with a warning.
    pub fn trace(&self) -> String {
        let timeline = |queue: &Queue| {
            let timeline = queue.profile(self.profiling());
            timeline
                .inspect_err(|error| tracing::warn!("the trace is empty: {error}"))
                .unwrap_or_default()
        };
        let opened = self.opened();
        let queues = opened.iter().flat_map(|gpu| gpu.memory().queues());
        Timeline::joint_trace_json(&Vec::from_iter(queues.map(timeline)))
    }

    /// The memory held for each GPU that has been opened.
    pub fn memory_usage(&self) -> Vec<Usage> {
        self.opened().iter().flat_map(|gpu| gpu.memory().usage()).collect()
    }

    pub(crate) fn profiling(&self) -> Profiling {
        machine::profiling(self.options())
    }

    pub(crate) fn job(&self) -> &Job {
        &self.job
    }

    pub(crate) fn options(&self) -> &Options {
        &self.shared.options
    }

    fn known_machine(&self) -> MutexGuard<'_, Option<Arc<Machine>>> {
        self.shared.machine.lock()
    }

    fn opened(&self) -> Vec<Gpu> {
        self.known_machine().as_deref().map(Machine::opened).unwrap_or_default()
    }

    fn machine(&self) -> Result<Arc<Machine>> {
        match &mut *self.known_machine() {
            Some(machine) => Ok(machine.clone()),
            unknown => {
                Ok(unknown.insert(Machine::new(self.listing()?, self.options())?.into()).clone())
            }
        }
    }

    fn listing(&self) -> Result<Listing> {
        let (driver, kind) = self.driver()?;
        Listing::new(driver, kind, self.options().device.ordinals())
    }

    fn driver(&self) -> Result<(Box<dyn Driver>, &'static str)> {
        #[cfg(feature = "emulator")]
        if let Some(emulator) = &self.shared.emulator {
            return Ok((Box::new(emulator.clone()), "emulator"));
        } else if let DeviceChoice::Emulator(_) = self.options().device {
            return Ok((Box::new(Emulator::from_env()?), "emulator"));
        }
        let opencl = || OpenCl::new(Compiler::from_env().into());
        let has_gpu = |opencl: &OpenCl| {
            opencl
                .devices()
                .into_iter()
                .flatten()
                .any(|device| device.is_gpu && device.check_support().is_ok())
        };
        if let DeviceChoice::OpenCl(_) = self.options().device {
            return Ok((Box::new(opencl()?), "opencl"));
        }
        match gpu_driver() {
            Err(error @ (DriverError::NoGpu(_) | DriverError::Unusable(_)))
                if self.options().device == DeviceChoice::Auto =>
            {
                Ok((Box::new(opencl().ok().filter(has_gpu).ok_or(error)?), "opencl"))
            }
            driver => Ok((driver?, "gpu")),
        }
    }
}
