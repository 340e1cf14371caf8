//! A back end that has been chosen, and its name.

use std::{fmt, fs, sync::LazyLock};

use proofmill_compute::{Gpu, Needs};
use proofmill_driver::DeviceInfo;
use proofmill_runtime::lease::{SharedLease, Turn};

use crate::Result;

/// What a job really ran on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    id: String,
    name: String,
}

impl Device {
    pub(super) fn gpus(kind: &str, infos: &[&DeviceInfo]) -> Self {
        let ordinals: Vec<_> = infos.iter().map(|info| info.ordinal.to_string()).collect();
        let names: Vec<_> = infos.iter().map(|info| &*info.name).collect();
        Self { id: format!("{kind}:{}", ordinals.join(",")), name: names.join(" + ") }
    }

    /// `cpu`, or `gpu:` and one or more ordinals: the text that would choose it.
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
    /// One or more GPUs, and the word for their kind in a [`DeviceChoice`](crate::DeviceChoice).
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
            Self::Gpu(gpu, kind) => {
                let infos = gpu.memory().queues().iter().map(|queue| queue.device().info());
                Device::gpus(kind, &infos.collect::<Vec<_>>())
            }
        }
    }

    /// Waits until other processes let a job run here. The job is planned afterwards, when they have
    /// finished with their memory. Nothing but that job may use rayon while the turn is held, or the
    /// thread could pick up another that waits for this turn to end.
    pub(crate) fn turn(&self) -> Result<Option<Turn<'_>>> {
        let Self::Gpu(gpu, _) = self else { return Ok(None) };
        Ok(gpu.lease().map(SharedLease::join).transpose()?)
    }

    /// Waits for a turn, plans a job, runs it, and gives its memory back.
    pub(crate) fn job<T: Send>(
        &self,
        needs: &Needs,
        job: impl FnMut(&Self) -> Result<T> + Send,
    ) -> Result<T> {
        let _turn = self.turn()?;
        let outcome = self.planned(needs)?.within_memory(job);
        self.trim();
        outcome
    }

    /// The same place, with its memory planned for a job.
    pub(crate) fn planned(&self, needs: &Needs) -> Result<Self> {
        Ok(match self {
            Self::Cpu => Self::Cpu,
            Self::Gpu(gpu, kind) => Self::Gpu(gpu.planned(needs)?, kind),
        })
    }

    /// Whether its plan no longer suits the memory that other processes leave.
    pub(crate) fn is_outdated(&self) -> Result<bool> {
        Ok(matches!(self, Self::Gpu(gpu, _) if gpu.is_outdated()?))
    }

    pub(crate) fn shares_plan_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Gpu(ours, _), Self::Gpu(theirs, _)) => ours.shares_plan_with(theirs),
            _ => true,
        }
    }

    /// Runs a planned job in its turn. If it runs out of memory all the same, it is planned again
    /// with less, and started again in the place that has that plan.
    pub(crate) fn within_memory<T: Send>(
        &self,
        mut job: impl FnMut(&Self) -> Result<T> + Send,
    ) -> Result<T> {
        let Self::Gpu(gpu, kind) = self else { return job(self) };
        let mut gpu = gpu.clone();
        loop {
            match gpu.run(|| job(&Self::Gpu(gpu.clone(), kind))) {
                Err(error) if error.is_out_of_memory() => {
                    tracing::debug!("planning again: {error}");
                    gpu = gpu.planned_with_less()?.ok_or(error)?;
                }
                outcome => return outcome,
            }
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
