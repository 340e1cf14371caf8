//! A back end that has been chosen, and its name.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use proofmill_compute::{Cpu, Gpu, Instructions, Needs, Program, Tuning};
use proofmill_driver::DeviceInfo;
use proofmill_runtime::lease::{Cancellation, Priority};

use crate::Result;

pub(super) fn infos(gpu: &Gpu) -> impl Iterator<Item = &DeviceInfo> {
    gpu.memory().queues().iter().map(|queue| queue.device().info())
}

/// What a job really ran on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    id: String,
    name: String,
}

impl Device {
    pub(super) fn gpus<'a>(kind: &str, infos: impl IntoIterator<Item = &'a DeviceInfo>) -> Self {
        let (ordinals, names): (Vec<_>, Vec<_>) =
            infos.into_iter().map(|info| (info.ordinal.to_string(), &*info.name)).unzip();
        Self { id: format!("{kind}:{}", ordinals.join(",")), name: names.join(" + ") }
    }

    /// `cpu`, or `gpu:` or `opencl:` and one or more ordinals: the text that would choose it.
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
pub enum Place {
    /// The host's cores.
    Cpu(Cpu),
    /// One or more GPUs, and the word for their kind in a [`DeviceChoice`](crate::DeviceChoice).
    Gpu(Gpu, &'static str),
}

/// Evaluates an expression with `$backend` standing for a [`Place`]'s back end.
macro_rules! with_backend {
    ($place:expr, $backend:ident => $body:expr) => {
        match $place {
            $crate::engine::Place::Cpu($backend) => $body,
            $crate::engine::Place::Gpu($backend, _) => $body,
        }
    };
}
pub(crate) use with_backend;

static CPU_NAME: LazyLock<String> = LazyLock::new(proofmill_host::os::processor_name);

impl Place {
    /// Its name.
    pub fn device(&self) -> Device {
        match self {
            Self::Cpu(_) => Device {
                id: "cpu".into(),
                name: format!(
                    "{}, {} threads, {}",
                    *CPU_NAME,
                    rayon::current_num_threads(),
                    Instructions::default()
                ),
            },
            Self::Gpu(gpu, kind) => Device::gpus(kind, infos(gpu)),
        }
    }

    /// The UUIDs of its GPUs.
    pub(crate) fn gpus(&self) -> Vec<String> {
        self.gpu().into_iter().flat_map(infos).map(|gpu| gpu.uuid.clone()).collect()
    }

    fn gpu(&self) -> Option<&Gpu> {
        if let Self::Gpu(gpu, _) = self { Some(gpu) } else { None }
    }

    fn changed(&self, change: impl FnOnce(&Gpu) -> Gpu) -> Self {
        match self {
            Self::Cpu(_) => self.clone(),
            Self::Gpu(gpu, kind) => Self::Gpu(change(gpu), kind),
        }
    }

    /// The same place and plan, without the job's lease.
    pub(crate) fn idle(&self) -> Self {
        self.changed(|gpu| gpu.for_job(None, Cancellation::default()))
    }

    /// The same place, with every job tuned in one way if there is one.
    pub(super) fn trying(self, trial: Option<Arc<Tuning>>) -> Self {
        let Some(tuning) = trial else { return self };
        self.changed(|gpu| gpu.choosing(move |_| Tuning::clone(&tuning)))
    }

    /// Whether the two can use each other's handles.
    pub(crate) fn shares_memory_with(&self, other: &Self) -> bool {
        self.gpu().map(Gpu::memory) == other.gpu().map(Gpu::memory)
    }

    /// How many of the planned jobs it does better together, and has room for.
    pub(crate) fn max_batch(&self) -> usize {
        self.gpu().map_or(1, Gpu::max_batch)
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.gpu().is_some_and(|gpu| gpu.memory().queues().iter().any(|queue| queue.is_broken()))
    }

    /// Runs any kernels' known-answer tests again.
    pub(crate) fn self_test(&self, programs: &[Program]) -> Result<()> {
        Ok(self.gpu().map_or(Ok(()), |gpu| gpu.self_test(programs))?)
    }

    /// Plans a job, runs it, and gives its memory back.
    pub(crate) fn job<T: Send>(
        &self,
        needs: &Needs,
        job: impl FnMut(&Self) -> Result<T> + Send,
    ) -> Result<T> {
        let outcome = self.planned(needs)?.within_memory(job);
        self.trim();
        outcome
    }

    /// The same place, with its memory planned for a job.
    pub(crate) fn planned(&self, needs: &Needs) -> Result<Self> {
        Ok(match self {
            Self::Cpu(_) => self.clone(),
            Self::Gpu(gpu, kind) => Self::Gpu(gpu.planned(needs)?, kind),
        })
    }

    /// As [`planned`](Self::planned), in place of the outdated plan of another that shares its memory.
    pub(crate) fn planned_after(
        &self,
        outdated: &Self,
        needs: &Needs,
        priority: Priority,
    ) -> Result<Self> {
        match (self, outdated.gpu()) {
            (Self::Gpu(gpu, kind), Some(old)) => {
                Ok(Self::Gpu(gpu.planned_after(old, needs, priority)?, kind))
            }
            _ => self.planned(needs),
        }
    }

    /// The same place, with the plan of another that shares its memory.
    pub(crate) fn with_plan_of(&self, other: &Self) -> Self {
        self.changed(|gpu| gpu.with_plan_of(other.gpu().expect("they share memory")))
    }

    /// Whether its plan no longer suits the memory that other processes leave.
    pub(crate) fn is_outdated(&self, priority: Priority) -> Result<bool> {
        Ok(matches!(self, Self::Gpu(gpu, _) if gpu.is_outdated(priority)?))
    }

    pub(crate) fn shares_plan_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Gpu(ours, _), Self::Gpu(theirs, _)) => ours.shares_plan_with(theirs),
            _ => true,
        }
    }

    /// Gives back the memory that released slots held. A device that can't is already failing
    /// every job, each with its own error.
    pub(crate) fn trim(&self) {
        if let Self::Gpu(gpu, _) = self {
            let _ = gpu.memory().trim();
        }
    }
}
