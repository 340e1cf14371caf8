//! Planning a job's memory, running it in its turn, and planning it again.

use std::sync::Arc;

use super::{
    Gpu,
    plan::{Plan, Premises},
    workers,
};
use crate::{Error, Needs, Result};

impl Gpu {
    /// The same GPUs, with a plan for jobs like this in the memory that is available now. Such jobs
    /// are to be [`run`](Self::run). Below their minimum it is [`Error::TooLittleMemory`].
    ///
    /// What is made with one plan leaves a GPU together, when other plans need the room.
    pub fn planned(&self, needs: &Needs) -> Result<Self> {
        let available = self.memory.available()?;
        self.planned_within(needs, available.clone(), &available)
    }

    fn planned_within(&self, needs: &Needs, available: Vec<usize>, room: &[usize]) -> Result<Self> {
        let plan = Plan::new(&self.memory, &self.tuning, needs, available, room)?;
        Ok(Self { plan: Arc::new(plan), ..self.clone() })
    }

    /// A plan for the same job that takes less, for when this one has run out of memory. It is
    /// `None` if there is no smaller plan, and an error if even that wouldn't fit any more.
    pub fn planned_with_less(&self) -> Result<Option<Self>> {
        let Some(Premises { needs, taken, minimum, .. }) = &self.plan.premises else {
            return Ok(None);
        };
        let available = self.memory.available()?;
        // A GPU that has lost memory explains the failure. If none has, the plan was too hopeful.
        let explained = available.iter().zip(taken).any(|(now, taken)| now < taken);
        let less = |(&now, &taken): (&usize, &usize)| {
            if explained { now } else { now.min((taken - taken / 4).max(*minimum)) }
        };
        let room: Vec<_> = available.iter().zip(taken).map(less).collect();
        if room.iter().zip(taken).all(|(room, taken)| room >= taken) {
            return Ok(None);
        }
        self.planned_within(needs, available, &room).map(Some)
    }

    /// Whether the job should be planned again, because other processes have taken memory that it
    /// counts on, or have freed much that it lacks.
    pub fn is_outdated(&self) -> Result<bool> {
        let Some(Premises { available: before, taken, .. }) = &self.plan.premises else {
            return Ok(false);
        };
        let now = self.memory.available()?;
        let has_grown = now.iter().zip(before).any(|(&now, &before)| now > before + before / 4);
        Ok(now.iter().zip(taken).any(|(now, taken)| now < taken)
            || (has_grown && self.plan.division.is_short))
    }

    /// Runs a job once it fits beside the others, on threads of its own. Whatever its outcome, the
    /// secrets that it released are then cleared. A job within a job is just run.
    pub fn run<T: Send, E: From<Error> + Send>(
        &self,
        job: impl FnOnce() -> std::result::Result<T, E> + Send,
    ) -> std::result::Result<T, E> {
        if workers::is_isolated() {
            return job();
        }
        let admission =
            self.memory.admit(&self.plan.placement, &self.plan.claim).map_err(Error::from)?;
        let outcome = workers::isolated(rayon::current_num_threads(), job)?;
        let cleared = admission.finish().map_err(Error::from);
        outcome.and_then(|result| Ok(cleared.map(|()| result)?))
    }
}
