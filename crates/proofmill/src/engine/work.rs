//! Deciding whether a job is worth a GPU, and getting one ready.

use std::time::Duration;

use proofmill_compute::{Cpu, Program};

use super::{DeviceChoice, Engine, Place};
use crate::Result;

/// What it takes to create a context, load cached kernels and test them.
const GPU_START: Duration = Duration::from_millis(500);

/// How much there is to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// One job, which would take one core this long.
    Once(Duration),
    /// Any number of jobs, which are worth a GPU's start and a key's precomputed tables.
    Repeated,
}

/// What decides where a job runs.
pub(crate) struct Work<'a> {
    pub(crate) effort: Effort,
    /// The kernels that it uses.
    pub(crate) programs: &'a [Program],
    /// The GPUs on which its data is resident.
    pub(crate) near: &'a [String],
}

impl<'a> Work<'a> {
    pub(crate) fn new(effort: Effort, programs: &'a [Program]) -> Self {
        Self { effort, programs, near: &[] }
    }
}

impl Engine {
    pub(super) fn wants_gpu(&self, work: &Work<'_>) -> bool {
        match (&self.options().device, work.effort) {
            (DeviceChoice::Cpu, _) => false,
            (DeviceChoice::Auto, Effort::Once(core_time)) => {
                core_time >= GPU_START * rayon::current_num_threads() as u32
                    || !self.opened().is_empty()
            }
            _ => true,
        }
    }

    pub(super) fn on_cpu(&self) -> Place {
        Place::Cpu(Cpu::for_job(self.job.cancellation.clone()))
    }

    /// Readies the GPUs that a job will probably get. A failure is ignored, since the job will meet it too.
    pub(crate) fn warm(&self, work: &Work<'_>) {
        let warm = || {
            let machine = self.machine()?;
            machine
                .request(&self.job, &[], &[])?
                .map_or(Ok(()), |request| machine.warm(&request, work.programs))
        };
        if self.wants_gpu(work)
            && let Err(error) = warm()
        {
            tracing::debug!("starting a GPU failed: {error}");
        }
    }

    /// Leases again the GPUs that a job has released.
    pub(crate) fn return_to(&self, place: &Place) -> Result<Place> {
        let Place::Gpu(gpu, kind) = place else { return Ok(self.on_cpu()) };
        let mut request = self.options().lease_request(&self.job, place.gpus())?;
        request.count = request.gpus.len();
        let (_, turn) = self.machine()?.take(&request)?;
        Ok(Place::Gpu(gpu.for_job(turn, self.job.cancellation.clone()), kind))
    }
}
