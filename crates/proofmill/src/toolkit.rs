//! What the provers are written with, for authors of other proof systems.
//!
//! Write a [`Task`] against [`Backend`] and its [`Toolkit`], and give it to [`Engine::compute`].

pub use proofmill_compute::*;

use crate::{
    Engine,
    engine::{Work, with_backend},
};

/// Work for any back end.
pub trait Task: Sync {
    /// What it gives.
    type Output: Send;

    /// All that it has on a back end at once, from which its memory is planned.
    fn needs(&self) -> Needs;

    /// Kernels to compile in parallel beforehand. Others are compiled when they are first used.
    fn programs(&self) -> Vec<Program> {
        Vec::new()
    }

    /// Does the work. It may be called again: with less memory, on another GPU, or on the CPU.
    fn run(&self, backend: &impl Backend) -> Result<Self::Output>;
}

impl Engine {
    /// Runs a task like a proof: under a lease, within the budget, and elsewhere after a fault. Unlike
    /// a proof's, its result isn't checked. Arguments that don't fit are [`Usage`](crate::Error::Usage).
    pub fn compute<T: Task>(&self, task: &T) -> crate::Result<T::Output> {
        let (needs, programs) = (task.needs(), task.programs());
        let blame = |error| match error {
            Error::Mismatch(_) | Error::NotInTable { .. } => crate::Error::Usage(error.to_string()),
            other => other.into(),
        };
        self.run(&Work::new(std::time::Duration::MAX, &programs), |place| {
            place.job(&needs, |place| {
                with_backend!(place, backend => task.run(backend)).map_err(blame)
            })
        })
    }
}
