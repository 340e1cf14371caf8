//! The retry policy: what is tried next when a job fails on a GPU.
//!
//! | Failure | Next | Then |
//! |---|---|---|
//! | Out of memory | A plan for less memory | Another GPU |
//! | Out of pinned memory | The same, with only the pinned memory that copies need | Another GPU |
//! | A proof that doesn't verify | A fresh upload of the key | An equal result blames the input; any other is a fault |
//! | A fault: a failed command, a failed self-test or a wrong result | Another GPU, or with none the same one once more | The GPU is set aside |
//! | A sticky error or a hang | No GPU, until the process ends | |
//!
//! With no GPU left, `auto` goes on with the CPU, and any other choice of device is an error.

use proofmill_compute::{Error as ComputeError, Needs};
use proofmill_driver::Error as DriverError;
use proofmill_runtime::{Error as RuntimeError, Memory};

use super::{DeviceChoice, Engine, Place, Work};
use crate::{Error, Result};

impl Error {
    /// Whether the CPU might do better. A lock folder that can't be used is left out: it is a mistake in
    /// the set-up, which a slow fallback would hide.
    pub(crate) fn blames_device(&self) -> bool {
        matches!(
            self,
            Self::WrongResult(_) | Self::Poisoned(_) | Self::SetAside { .. } | Self::Device(_)
        ) && !matches!(self.runtime(), Some(RuntimeError::LockFolder { .. }))
    }

    /// Whether another GPU might do better.
    fn blames_this_gpu(&self) -> bool {
        self.is_fault()
            || self.may_be_out_of_memory()
            || matches!(self, Self::Device(ComputeError::TooLittleMemory { .. }))
    }

    /// Whether a GPU failed to do what it should have.
    pub(crate) fn is_fault(&self) -> bool {
        matches!(self, Self::WrongResult(_) | Self::Device(ComputeError::SelfTest(_)))
            || matches!(
                self.runtime(),
                Some(RuntimeError::Command { .. } | RuntimeError::Driver(DriverError::Call { .. }))
            )
    }

    /// This includes a GPU that can't be opened, as happens when it is full.
    pub(super) fn may_be_out_of_memory(&self) -> bool {
        use DriverError::{OutOfMemory, Unusable};
        self.is_out_of_memory()
            || matches!(
                self.runtime(),
                Some(
                    RuntimeError::Driver(OutOfMemory { .. } | Unusable(_))
                        | RuntimeError::OutOfPinnedMemory { .. }
                )
            )
    }

    pub(super) fn is_out_of_memory(&self) -> bool {
        matches!(self.runtime(), Some(RuntimeError::OutOfMemory { .. }))
    }
}

impl Engine {
    /// Runs a job, and tries again as the table above says.
    ///
    /// The job holds the lease until it drops its place. Meanwhile it must use rayon only
    /// [within that place](Place::within_memory), or its thread could pick up another job that waits for
    /// this one.
    pub(crate) fn run<T>(
        &self,
        work: &Work<'_>,
        mut job: impl FnMut(Place) -> Result<T>,
    ) -> Result<T> {
        self.job.cancellation.check()?;
        if self.wants_gpu(work) {
            let options = self.options();
            let falls_back = |error: &Error| {
                options.device == DeviceChoice::Auto
                    && error.blames_device()
                    && (options.cpu_when_poisoned || !matches!(error, Error::Poisoned(_)))
            };
            match self.run_on_gpus(work, &mut job) {
                Err(error) if falls_back(&error) && error.is_no_gpu() => {}
                Err(error) if falls_back(&error) => {
                    tracing::warn!("using the CPU, because {error}")
                }
                outcome => return outcome,
            }
        }
        job(self.on_cpu())
    }

    fn run_on_gpus<T>(
        &self,
        work: &Work<'_>,
        mut job: impl FnMut(Place) -> Result<T>,
    ) -> Result<T> {
        let (machine, near) = (self.machine()?, work.near);
        let mut request = machine.request(&self.job, near, &[])?.expect("none has failed");
        let (mut failed, mut may_repeat) = (Vec::new(), true);
        loop {
            let (gpus, turn) = machine.take(&request)?;
            let outcome = machine.place(&gpus, turn, &self.job, work.programs).and_then(|place| {
                let idle = place.idle();
                job(place.trying(self.trial.clone())).inspect_err(|error| {
                    if error.blames_device() {
                        idle.trim();
                    }
                })
            });
            let error = match outcome {
                Err(error) if error.blames_this_gpu() => error,
                Err(error @ Error::Poisoned(_)) => {
                    // No GPU works in this process any more, but the next process should try another.
                    if let (true, [gpu], Ok(Some(_))) = (
                        machine.is_first_to_be_poisoned(),
                        &*gpus,
                        machine.request(&self.job, near, &gpus),
                    ) {
                        machine.set_aside(gpu, &error);
                    }
                    return Err(error);
                }
                outcome => return outcome,
            };
            failed.extend_from_slice(&gpus);
            let (others, device) =
                (machine.request(&self.job, near, &failed)?, machine.device(&gpus));
            if others.is_none() && error.is_fault() && std::mem::take(&mut may_repeat) {
                tracing::warn!("trying {device} again, because {error}");
                continue;
            }
            // A sharded job can't tell which of its GPUs is at fault.
            if let ([gpu], true) = (&*gpus, error.is_fault()) {
                machine.set_aside(gpu, &error);
            }
            let Some(others) = others else { return Err(error) };
            tracing::warn!("leaving {device} for another GPU, because {error}");
            request = others;
        }
    }
}

/// Runs a job. If the host can pin no more, as happens under WSL2, it runs once more with little pinned memory.
pub(super) fn within_pinned_memory<T>(
    memory: &Memory,
    mut job: impl FnMut() -> Result<T>,
) -> Result<T> {
    match job() {
        Err(error) if matches!(error.runtime(), Some(RuntimeError::OutOfPinnedMemory { .. })) => {
            tracing::info!("going on with less pinned memory, because it is {error}");
            memory.spare_pinned()?;
            job()
        }
        outcome => outcome,
    }
}

impl Place {
    /// Runs a planned job. If it runs out of memory all the same, it is planned again with less, and
    /// started again in the place that has that plan.
    pub(crate) fn within_memory<T: Send>(
        &self,
        mut job: impl FnMut(&Self) -> Result<T> + Send,
    ) -> Result<T> {
        let Self::Gpu(gpu, kind) = self else { return job(self) };
        let mut gpu = gpu.clone();
        loop {
            let run = || gpu.run(|| job(&Self::Gpu(gpu.clone(), kind)));
            match within_pinned_memory(gpu.memory(), run) {
                Err(error) if error.is_out_of_memory() => {
                    tracing::debug!("planning again: {error}");
                    gpu = gpu.planned_with_less()?.ok_or(error)?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Like [`job`](Self::job), but a GPU runs it twice, and the two results must have the same
    /// `summary`. Only that is kept of the first, so the host needs no more memory.
    pub(crate) fn confirmed_job<T: Send, S: PartialEq>(
        &self,
        needs: &Needs,
        summary: impl Fn(&T) -> S + Sync,
        job: impl Fn(&Self) -> Result<T> + Sync,
    ) -> Result<T> {
        self.job(needs, |place| {
            if let Self::Cpu(_) = place {
                return job(place);
            }
            let first = summary(&job(place)?);
            let second = job(place)?;
            let agree = summary(&second) == first;
            agree.then_some(second).ok_or_else(|| Error::WrongResult(place.device().to_string()))
        })
    }

    /// Decides what it means that a proof's `first` result didn't verify, given a `second` from a fresh upload
    /// of the key to a device that has since passed its self-tests. Two equal results clear the device, so
    /// the error is `blame`'s. Otherwise the device failed at least once.
    pub(crate) fn judge<R: PartialEq, T>(
        &self,
        [first, second]: [&R; 2],
        verify: impl FnOnce(&R) -> Option<T>,
        blame: impl FnOnce() -> Error,
    ) -> Result<T> {
        if first == second {
            return Err(blame());
        }
        let proof = verify(second).ok_or_else(|| Error::WrongResult(self.device().to_string()))?;
        tracing::warn!(
            "{} computed a wrong result, and the right one on a second try",
            self.device()
        );
        Ok(proof)
    }
}
