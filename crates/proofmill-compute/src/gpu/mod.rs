//! The back end that records kernels on the queues of one or more GPUs.
//!
//! A [`Gpu`] joins three parts with different lifetimes: a [`Context`] of open devices, the [`Plan`]
//! for one kind of job, and the [`Job`] that is running. [`ops`] implements the operations on them,
//! and [`planner`] makes a plan from what those need.

mod context;
mod job;
mod ops;
mod plan;
mod planner;

use std::sync::Arc;

use proofmill_runtime::{
    Memory, Queue,
    lease::{Cancellation, Keeper, Priority, Turn},
};

pub(crate) use self::ops::tree;
use self::{
    context::{Context, library},
    job::{Job, workers},
    plan::{Plan, Tables},
};
pub use self::{
    context::{Program, kernel_digest, kernel_sources},
    plan::{Accumulator, Tuning},
};
use crate::{Error, Needs, Result};

/// One or more GPUs. Clones share their memory and kernels, and can use each other's handles.
///
/// A new one has no memory plan: it keeps all data whole and resident, and fails if an operation
/// doesn't fit. Call [`planned`](Self::planned) to run a job of any size.
#[derive(Clone)]
pub struct Gpu {
    context: Context,
    plan: Arc<Plan>,
    job: Job,
}

/// One of a back end's GPUs.
#[derive(Clone, Copy)]
pub(crate) struct Card<'a> {
    gpu: &'a Gpu,
    index: usize,
    queue: &'a Queue,
}

impl Gpu {
    /// A back end on these GPUs. Kernels are loaded when they are first needed.
    pub fn new(memory: Memory) -> Self {
        let plan = Arc::new(Plan::for_any_job(&memory, Tuning::default()));
        Self { context: Context::new(memory), plan, job: Job::default() }
    }

    /// The same GPUs with another tuning, and no memory plan.
    pub fn tuned(&self, tuning: Tuning) -> Self {
        let mut gpu = self.with_plan(Plan::for_any_job(self.memory(), tuning));
        gpu.context.choose_tuning = None;
        gpu
    }

    /// The same GPUs, calling `choose` for the tuning of each job that is [`planned`](Self::planned).
    pub fn choosing(&self, choose: impl Fn(&Needs) -> Tuning + Send + Sync + 'static) -> Self {
        let mut gpu = self.clone();
        gpu.context.choose_tuning = Some(Arc::new(choose));
        gpu
    }

    /// The same GPUs, asking other processes for memory through this keeper.
    pub fn kept_by(&self, keeper: Keeper) -> Self {
        let mut gpu = self.clone();
        gpu.context.keeper = Some(Arc::new(keeper));
        gpu
    }

    /// The same GPUs, for one job. Between launches it checks for cancellation, and yields its turn
    /// if asked to. The turn ends when the result and its clones are dropped.
    pub fn for_job(&self, turn: Option<Turn>, cancellation: Cancellation) -> Self {
        Self { job: Job::new(&self.context, turn, cancellation), ..self.clone() }
    }

    /// The tuning in force.
    pub fn tuning(&self) -> &Tuning {
        &self.plan.tuning
    }

    /// How many of the planned jobs there is room for as one batch.
    pub fn max_batch(&self) -> usize {
        self.plan.max_batch
    }

    /// Whether the planned job doesn't fit whole, so that its vectors may be evicted to the host.
    pub fn is_tight(&self) -> bool {
        self.plan.tiling.is_tight
    }

    /// The memory and the queues that all of its work goes through.
    pub fn memory(&self) -> &Memory {
        &self.context.memory
    }

    /// Loads and tests these kernels now, in parallel, rather than one by one on first use.
    pub fn load(&self, programs: &[Program]) -> Result<()> {
        self.cards().try_for_each(|card| library::load(card, programs))
    }

    /// Runs these kernels' known-answer tests again.
    pub fn self_test(&self, programs: &[Program]) -> Result<()> {
        self.cards().try_for_each(|card| library::self_test(card, programs))
    }

    /// Whether these kernels are loaded and tested on every GPU.
    pub fn has_loaded(&self, programs: &[Program]) -> bool {
        self.cards().all(|card| programs.iter().all(|program| library::is_tested(card, program)))
    }

    /// The same GPUs, with a plan that fits such jobs into the memory that is available now. Start
    /// each job with [`run`](Self::run). Below the job's minimum it is [`Error::TooLittleMemory`].
    ///
    /// The data made under one plan is evicted together when another plan needs the room.
    pub fn planned(&self, needs: &Needs) -> Result<Self> {
        self.plan_now(needs, Tables::Allowed)
    }

    /// Like [`planned`](Self::planned), to replace a plan that [is outdated](Self::is_outdated).
    ///
    /// After an eviction, the tables of multiples are rebuilt only once 32 jobs have run without
    /// another: building them costs as much as many jobs save. A critical job never waits for that.
    pub fn planned_after(
        &self,
        outdated: &Self,
        needs: &Needs,
        priority: Priority,
    ) -> Result<Self> {
        let defers =
            priority == Priority::Critical || outdated.plan.has_seen_eviction(self.memory());
        self.plan_now(needs, if defers { Tables::Deferred } else { Tables::Allowed })
    }

    /// A smaller plan for the same job, after this one has run out of memory. It is `None` if there
    /// is no smaller plan, and an error if the job's minimum is no longer available.
    pub fn planned_with_less(&self) -> Result<Option<Self>> {
        let Some(inputs) = &self.plan.inputs else { return Ok(None) };
        let available = self.memory().available()?;
        let Some(budgets) = inputs.reduced_budgets(&available) else { return Ok(None) };
        self.plan_within(&inputs.needs, available, &budgets, Tables::Allowed).map(Some)
    }

    /// Whether the job should be planned again, because it has lost memory or could have much more.
    pub fn is_outdated(&self, priority: Priority) -> Result<bool> {
        self.plan.is_outdated(self.memory(), priority)
    }

    /// This back end, following the plan of another on the same memory.
    pub fn with_plan_of(&self, other: &Self) -> Self {
        assert!(self.memory() == other.memory(), "a plan is for its own memory");
        Self { plan: other.plan.clone(), ..self.clone() }
    }

    /// Whether both follow the very same plan.
    pub fn shares_plan_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.plan, &other.plan)
    }

    /// Waits until a job fits beside those that are running, and runs it in a thread pool of its own.
    /// The secrets that it released are then cleared, even if it failed. A nested call just runs it.
    pub fn run<T: Send, E: From<Error> + Send>(
        &self,
        job: impl FnOnce() -> std::result::Result<T, E> + Send,
    ) -> std::result::Result<T, E> {
        if workers::is_isolated() {
            return job();
        }
        self.job.request_planned_memory(&self.context, &self.plan)?;
        let (Plan { placement, reservation, .. }, priority) = (&*self.plan, self.job.priority());
        let admission =
            self.memory().admit(placement, reservation, priority, &self.job.cancellation);
        let admission = admission.map_err(Error::from)?;
        self.plan.count_job();
        let outcome =
            self.job.workspace.during(|| workers::isolated(rayon::current_num_threads(), job))?;
        let cleared = admission.finish().map_err(Error::from);
        outcome.and_then(|result| Ok(cleared.map(|()| result)?))
    }

    /// Fails if the job is cancelled, and yields the GPUs if another job wants them. Every long operation does
    /// this by itself, so a job calls it only amid long work on the host.
    pub fn checkpoint(&self) -> Result<()> {
        self.job.checkpoint(&self.context, &self.plan)
    }

    fn plan_now(&self, needs: &Needs, tables: Tables) -> Result<Self> {
        let within = |bytes: Vec<usize>| self.plan_within(needs, bytes.clone(), &bytes, tables);
        let planned = within(self.memory().available()?);
        let is_ample = planned.as_ref().is_ok_and(|gpu| !gpu.plan.tiling.is_tight);
        if self.context.keeper.is_none() || is_ample {
            return planned;
        }
        // Ask other processes for what the job would take on empty GPUs, and plan again.
        let Ok(alone) = within(self.memory().capacity()) else { return planned };
        self.job.request_planned_memory(&self.context, &alone.plan)?;
        within(self.memory().available()?)
    }

    fn plan_within(
        &self,
        needs: &Needs,
        available: Vec<usize>,
        budgets: &[usize],
        tables: Tables,
    ) -> Result<Self> {
        let choose = self.context.choose_tuning.as_ref();
        let tuning = choose.map_or_else(|| self.tuning().clone(), |choose| choose(needs));
        Ok(self.with_plan(Plan::new(self.memory(), &tuning, needs, available, budgets, tables)?))
    }

    fn with_plan(&self, plan: Plan) -> Self {
        Self { plan: Arc::new(plan), ..self.clone() }
    }

    fn card(&self, index: usize) -> Card<'_> {
        Card { gpu: self, index, queue: &self.memory().queues()[index] }
    }

    fn cards(&self) -> impl Iterator<Item = Card<'_>> {
        (0..self.memory().queues().len()).map(|index| self.card(index))
    }
}
