//! A job's memory plan: its tiling, each GPU's share, what stays resident, and when to plan again.

mod estimate;
pub(super) mod hardware;
mod sharding;
pub(super) mod tiling;
pub(super) mod tuning;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use proofmill_runtime::{Memory, Placement, Reservation, lease::Priority};

pub use self::tuning::{Accumulator, Tuning};
use self::{
    estimate::Estimate,
    hardware::Hardware,
    sharding::{Sharding, normalized, speeds},
    tiling::{Tiling, check_count},
};
use crate::{Needs, Result, windows::Windows};

/// More jobs at once than this would only wait for each other's kernels.
const MAX_JOBS: f64 = 4.0;
/// A plan that was held back by a failure or an eviction is made again after this many jobs, in case
/// the cause has passed.
const BACKOFF_JOBS: u32 = 32;

/// For each GPU, the fraction of its share of each kind of data that stays resident.
pub(super) struct ResidentFractions {
    pub(super) twiddles: Vec<f64>,
    pub(super) matrices: Vec<f64>,
    pub(super) bases: Vec<f64>,
}

/// Whether a plan may have tables of multiples.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tables {
    Allowed,
    /// Not until [`BACKOFF_JOBS`] jobs have run.
    Deferred,
}

/// What a plan was made from, kept to decide when and how to plan again.
pub(super) struct PlanInputs {
    pub(super) needs: Needs,
    /// The bytes that were available on each GPU.
    available: Vec<usize>,
    /// The bytes that one job will use on each GPU.
    pub(super) planned: Vec<usize>,
    /// The smallest budget for each GPU in which the job could run.
    minimum: usize,
    /// The memory manager's count of evictions at the time.
    evictions: u64,
    /// Whether a new plan would gain only the tables that this one put off.
    lacks_only_tables: bool,
    /// If the plan uses less than was available, how many more jobs to run before planning again.
    backoff: Option<AtomicU32>,
}

impl PlanInputs {
    /// The budgets to retry with after running out of memory, or `None` if none would be smaller.
    ///
    /// If a GPU now has less than was planned, that explains the failure, and the budgets are what is
    /// available. Otherwise the estimate was too low, and they are a quarter less than was planned.
    pub(super) fn reduced_budgets(&self, available: &[usize]) -> Option<Vec<usize>> {
        let pairs = || available.iter().copied().zip(self.planned.iter().copied());
        let has_lost_memory = pairs().any(|(now, planned)| now < planned);
        let budgets = Vec::from_iter(pairs().map(|(now, planned)| {
            if has_lost_memory { now } else { now.min((planned - planned / 4).max(self.minimum)) }
        }));
        budgets.iter().zip(&self.planned).any(|(new, old)| new < old).then_some(budgets)
    }
}

pub(super) struct Plan {
    pub(super) tuning: Tuning,
    pub(super) hardware: Hardware,
    pub(super) tiling: Tiling,
    pub(super) placement: Placement,
    /// The busiest GPU's share of the work.
    pub(super) largest_share: f64,
    pub(super) resident: ResidentFractions,
    /// The windows of every MSM, if the bases have tables of multiples.
    pub(super) table: Option<Windows>,
    /// The size of a buffer for streamed chunks.
    pub(super) stream_bytes: usize,
    /// How many jobs fit as one batch, while as many others run as are ever admitted.
    pub(super) max_batch: usize,
    /// What each job asks of admission.
    pub(super) reservation: Reservation,
    /// `None` if the plan wasn't made for a particular job.
    pub(super) inputs: Option<PlanInputs>,
}

fn evictions(memory: &Memory) -> u64 {
    memory.usage().iter().map(|usage| usage.evictions).sum()
}

impl Plan {
    /// The plan of a back end that hasn't been told a job's needs.
    pub(super) fn for_any_job(memory: &Memory, tuning: Tuning) -> Self {
        let shares = normalized(&speeds(memory));
        let tiling = Tiling::coarsest(&tuning, (shares.len() > 1).then_some(1 << 20));
        let has_chains = tuning.batch_affine == Some(true);
        Self::all_resident(memory, Tiling { has_chains, ..tiling }, tuning, &shares)
    }

    pub(super) fn on_one_gpu(memory: &Memory, tuning: Tuning, gpu: usize) -> Self {
        let shares =
            Vec::from_iter((0..memory.queues().len()).map(|other| f64::from(other == gpu)));
        Self::all_resident(memory, Tiling::coarsest(&tuning, None), tuning, &shares)
    }

    fn all_resident(memory: &Memory, tiling: Tiling, tuning: Tuning, shares: &[f64]) -> Self {
        let all = || vec![tuning.resident_share.clamp(0.0, 1.0); shares.len()];
        Self {
            resident: ResidentFractions { twiddles: all(), matrices: all(), bases: all() },
            tuning,
            hardware: Hardware::of(memory),
            tiling,
            placement: Placement::sharded(usize::MAX, shares),
            largest_share: shares.iter().copied().fold(0.0, f64::max),
            table: None,
            stream_bytes: tiling.stream_bytes(128),
            max_batch: 1,
            reservation: Reservation::Share { share: 1.0 / MAX_JOBS, bytes: Vec::new() },
            inputs: None,
        }
    }

    /// The fastest plan that fits each GPU's budget, which is at most what is `available` there.
    pub(super) fn new(
        memory: &Memory,
        tuning: &Tuning,
        needs: &Needs,
        available: Vec<usize>,
        budgets: &[usize],
        tables: Tables,
    ) -> Result<Self> {
        needs.counts().try_for_each(|count| check_count("a part of the job", count))?;
        let estimate = Estimate { needs, tuning, hardware: Hardware::of(memory) };
        let Sharding { tiling, shares, minimum } =
            Sharding::new(&estimate, &speeds(memory), budgets)?;
        let mut plan = Self::all_resident(memory, tiling, tuning.clone(), &shares);
        plan.stream_bytes = estimate.stream_bytes(&tiling);

        // Chains and tables only make a job faster, so they evict nothing. Chains gain more for their
        // size, so they come first. Tables take at most half of what is free.
        let (share, usage) = (plan.largest_share, memory.usage());
        let free = |tiling: &Tiling| {
            let bytes = estimate.working_bytes(tiling)
                + (estimate.data(tiling).total() as f64 * share) as usize;
            let each = budgets.iter().zip(&usage);
            each.map(|(budget, usage)| budget.saturating_sub(usage.device.in_use + bytes))
                .min()
                .unwrap_or(0)
        };
        plan.tiling.has_chains = !tiling.is_tight
            && estimate.gains_by_chains()
            && free(&Tiling { has_chains: true, ..tiling }) > 0;
        plan.table = estimate.table(&plan.tiling, share, free(&plan.tiling) / 2);
        // What is free in an arena is only lent. Tables there would soon push its job's vectors to the host.
        let must_wait = tables == Tables::Deferred || memory.has_arena();
        let defers_table = plan.table.take_if(|_| must_wait).is_some();

        let planned = plan.allot(&estimate, budgets, &shares);
        let backoff = (budgets != available || defers_table).then_some(BACKOFF_JOBS.into());
        let (needs, evictions) = (needs.clone(), evictions(memory));
        let lacks_only_tables = defers_table && budgets == available;
        plan.inputs = Some(PlanInputs {
            needs,
            available,
            planned,
            minimum,
            evictions,
            lacks_only_tables,
            backoff,
        });
        Ok(plan)
    }

    /// Sets the resident fractions, the largest batch and the reservation, and returns the bytes that a job uses on each GPU.
    fn allot(&mut self, estimate: &Estimate<'_>, budgets: &[usize], shares: &[f64]) -> Vec<usize> {
        let (working, data) = (estimate.working_bytes(&self.tiling), estimate.data(&self.tiling));
        let tables = self.table.map_or(0, |windows| estimate.table_bytes(windows));
        let is_tight = self.tiling.is_tight;
        // `job_fraction` is the part of the memory beside the key that one job takes, on the GPU where
        // that part is largest. Its inverse is how many such jobs can run together.
        let (mut planned, mut job_fraction) = (Vec::new(), 0.0f64);
        for (gpu, (&budget, &share)) in budgets.iter().zip(shares).enumerate() {
            let own = |bytes: usize| bytes as f64 * share;
            // Each job has its own working memory and vectors, while jobs share the key's data.
            let job = working as f64 + own(data.vectors);
            let key = own(data.total() - data.vectors);
            planned.push(if is_tight { budget } else { budget.min((job + key) as usize) });
            job_fraction = job_fraction.max(job / (budget as f64 - key - own(tables)).max(job));
            // Bases get what is left last, since streaming them overlaps the accumulation.
            let ResidentFractions { twiddles, matrices, bases } = &mut self.resident;
            let mut spare = if is_tight { budget as f64 - job } else { f64::INFINITY };
            for (fractions, bytes) in
                [(twiddles, data.twiddles), (matrices, data.matrices), (bases, data.bases)]
            {
                fractions[gpu] = fractions[gpu].min((spare / own(bytes).max(1.0)).max(0.0));
                spare -= own(bytes);
            }
        }
        if self.tiling.is_whole() && !is_tight {
            self.max_batch = ((1.0 / (MAX_JOBS * job_fraction)) as usize).max(1);
        }
        let job_fraction = job_fraction.max(1.0 / MAX_JOBS);
        self.reservation = if is_tight {
            Reservation::Exclusive(planned.clone())
        } else {
            // Bytes to reserve on each GPU, so that all the jobs that fit can run together.
            let bytes = (planned.iter().zip(budgets))
                .map(|(&one_job, &budget)| budget.min((one_job as f64 / job_fraction) as usize));
            Reservation::Share { share: job_fraction, bytes: bytes.collect() }
        };
        planned
    }

    /// The GPU that has the element, scalar or row with this index.
    pub(super) fn owner(&self, index: usize) -> usize {
        self.placement.owner(index / self.tiling.page_len)
    }

    /// Counts a job towards the end of the backoff.
    pub(super) fn count_job(&self) {
        if let Some(PlanInputs { backoff: Some(jobs), .. }) = &self.inputs {
            jobs.store(jobs.load(Relaxed).saturating_sub(1), Relaxed);
        }
    }

    /// Whether anything has been evicted from the GPUs since the plan was made.
    pub(super) fn has_seen_eviction(&self, memory: &Memory) -> bool {
        self.inputs.as_ref().is_some_and(|inputs| inputs.evictions != evictions(memory))
    }

    pub(super) fn is_outdated(&self, memory: &Memory, priority: Priority) -> Result<bool> {
        let Some(inputs) = &self.inputs else { return Ok(false) };
        let is_due = inputs.backoff.as_ref().is_some_and(|jobs| jobs.load(Relaxed) == 0);
        if is_due && !(inputs.lacks_only_tables && priority == Priority::Critical) {
            return Ok(true);
        }
        let on_any_gpu = |then: &[usize], test: fn(usize, usize) -> bool| {
            Ok(memory.available()?.iter().zip(then).any(|(&now, &then)| test(now, then)))
        };
        if self.tiling.is_tight {
            on_any_gpu(&inputs.available, |now, before| now > before + before / 4)
        } else if self.has_seen_eviction(memory) {
            // A plan with tables would rebuild them, and so evict whatever needed the room.
            Ok(self.table.is_some() || on_any_gpu(&inputs.planned, |now, planned| now < planned)?)
        } else {
            Ok(false)
        }
    }
}
