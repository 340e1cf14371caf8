//! Choosing where a job runs, and falling back when that fails.

mod options;
mod place;

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

pub use options::{DeviceChoice, Options};
pub use place::Device;
pub(crate) use place::{Place, with_backend};
use proofmill_compute::{Gpu, Tuning};
#[cfg(feature = "emulator")]
use proofmill_driver::Emulator;
use proofmill_driver::{Compiler, Cuda, DeviceInfo, Driver};
use proofmill_runtime::{
    Memory, Profiling, Queue, QueueOptions, Timeline, Usage,
    lease::{LockFolder, SharedLease},
};

use crate::{Error, Result};

/// What it takes to create a context, load cached kernels and test them.
const GPU_START: Duration = Duration::from_millis(500);

/// The devices that jobs run on. Clones share them. A GPU is opened when a job first needs it.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    options: Options,
    #[cfg(feature = "emulator")]
    emulator: Option<Emulator>,
    gpu: Mutex<Option<Place>>,
}

impl Engine {
    /// An engine with these options, or with just this [`DeviceChoice`].
    pub fn new(options: impl Into<Options>) -> Self {
        Self(Arc::new(Shared {
            options: options.into(),
            #[cfg(feature = "emulator")]
            emulator: None,
            gpu: Mutex::default(),
        }))
    }

    /// An engine that takes this emulator for the machine's GPUs. No other process has those, so it
    /// takes no locks in the default folder.
    #[cfg(feature = "emulator")]
    pub fn emulated(options: impl Into<Options>, emulator: Emulator) -> Self {
        let mut options = options.into();
        options.lock_folder.take_if(|folder| *folder == LockFolder::default_path());
        Self(Arc::new(Shared { options, emulator: Some(emulator), gpu: Mutex::default() }))
    }

    /// The host's processor.
    pub fn cpu() -> Device {
        Place::Cpu.device()
    }

    /// The machine's GPUs, or those that the options name, without opening any. Having none is an
    /// error that says why.
    pub fn gpus(&self) -> Result<Vec<(Device, DeviceInfo)>> {
        let (driver, kind) = self.driver()?;
        Ok(self
            .chosen(&*driver, kind)?
            .into_iter()
            .map(|gpu| (Device::gpus(kind, &[&gpu]), gpu))
            .collect())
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
        let timelines =
            self.memory().map(|memory| Vec::from_iter(memory.queues().iter().map(timeline)));
        Timeline::joint_trace_json(&timelines.unwrap_or_default())
    }

    /// The memory held for each GPU that has been opened.
    pub fn memory_usage(&self) -> Vec<Usage> {
        self.memory().as_ref().map(Memory::usage).unwrap_or_default()
    }

    fn memory(&self) -> Option<Memory> {
        let Place::Gpu(gpu, _) = self.opened_gpu()? else { return None };
        Some(gpu.memory().clone())
    }

    pub(crate) fn profiling(&self) -> Profiling {
        if self.0.options.trace { Profiling::Overlapped } else { Profiling::Off }
    }

    /// Where to run a job that would take one core this long. A job that will be repeated, and so
    /// is worth any start, gives [`Duration::MAX`].
    pub(crate) fn place(&self, core_time: Duration) -> Result<Place> {
        match self.0.options.device {
            DeviceChoice::Cpu => Ok(Place::Cpu),
            DeviceChoice::Auto if core_time < GPU_START * rayon::current_num_threads() as u32 => {
                Ok(self.opened_gpu().unwrap_or(Place::Cpu))
            }
            _ => self.gpu().or_else(|error| self.fall_back(error)),
        }
    }

    /// Runs a job, and under `auto` runs it again on the CPU if the GPU fails.
    pub(crate) fn run<T>(&self, place: &Place, job: impl Fn(&Place) -> Result<T>) -> Result<T> {
        match (job(place), place) {
            (Err(error), Place::Gpu(..)) if error.blames_device() => {
                place.trim();
                job(&self.fall_back(error)?)
            }
            (outcome, _) => outcome,
        }
    }

    fn fall_back(&self, error: Error) -> Result<Place> {
        if self.0.options.device != DeviceChoice::Auto || !error.blames_device() {
            return Err(error);
        }
        if !error.is_no_gpu() {
            tracing::warn!("using the CPU, because {error}");
        }
        Ok(Place::Cpu)
    }

    fn opened_gpu(&self) -> Option<Place> {
        self.0.gpu.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn gpu(&self) -> Result<Place> {
        let mut opened = self.0.gpu.lock().unwrap_or_else(PoisonError::into_inner);
        match &*opened {
            Some(place) => Ok(place.clone()),
            None => Ok(opened.insert(self.open_gpu()?).clone()),
        }
    }

    fn driver(&self) -> Result<(Box<dyn Driver>, &'static str)> {
        #[cfg(feature = "emulator")]
        if let Some(emulator) = &self.0.emulator {
            return Ok((Box::new(emulator.clone()), "emulator"));
        } else if let DeviceChoice::Emulator(_) = self.0.options.device {
            return Ok((Box::new(Emulator::from_env()?), "emulator"));
        }
        Ok((Box::new(Cuda::new(Arc::new(Compiler::from_env()))?), "gpu"))
    }

    /// The GPUs that the options allow, in order of preference. There is at least one.
    fn chosen(&self, driver: &dyn Driver, kind: &str) -> Result<Vec<DeviceInfo>> {
        let present = driver.devices()?;
        if present.is_empty() {
            return Err(proofmill_driver::Error::NoGpu("the driver lists none".into()).into());
        }
        let ordinals = self.0.options.device.ordinals();
        if ordinals.is_empty() {
            return Ok(present);
        }
        let missing = |ordinal| {
            Error::Usage(format!(
                "there is no {kind}:{ordinal} among this machine's {}; `proofmill devices` lists them",
                present.len()
            ))
        };
        ordinals
            .iter()
            .map(|&ordinal| present.get(ordinal).cloned().ok_or_else(|| missing(ordinal)))
            .collect()
    }

    /// Opens all the GPUs that were named, or else the first that can be opened.
    fn open_gpu(&self) -> Result<Place> {
        let (driver, kind) = self.driver()?;
        let mut options = QueueOptions::default();
        (options.budget, options.hang_deadline) =
            (self.0.options.gpu_memory, self.0.options.hang_deadline);
        let chosen = self.chosen(&*driver, kind)?;
        let folder = self.0.options.lock_folder.clone().map(LockFolder::open).transpose()?;
        let mut tuning = Tuning::default();
        tuning.cpu_share = self.0.options.cpu_share;
        let open = |gpus: &[DeviceInfo]| -> Result<Place> {
            let queue = |gpu: &DeviceInfo| Ok(Queue::new(driver.open(gpu.ordinal)?, &options)?);
            let memory = Memory::new(gpus.iter().map(queue).collect::<Result<_>>()?)?;
            for queue in memory.queues() {
                queue.profile(self.profiling())?;
            }
            let gpu = Gpu::new(memory).tuned(tuning.clone());
            let request = self.0.options.lease_request(gpus.iter().map(|gpu| gpu.uuid.clone()));
            let lease = folder.clone().map(|folder| Arc::new(SharedLease::new(folder, request)));
            Ok(Place::Gpu(lease.map_or_else(|| gpu.clone(), |lease| gpu.leased(lease)), kind))
        };

        if !self.0.options.device.ordinals().is_empty() {
            return open(&chosen);
        }
        open(&chosen[..1])
            .or_else(|error| chosen[1..].chunks(1).find_map(|gpu| open(gpu).ok()).ok_or(error))
    }
}
