//! A job's memory plan: its tiling, each GPU's share, what stays resident, and when to plan again.

pub(super) mod hardware;
pub(super) mod tiling;
pub(super) mod tuning;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use proofmill_runtime::{Memory, Placement, Reservation, lease::Priority};

pub use self::tuning::{Accumulator, Tuning};
use self::{
    hardware::{Hardware, normalized, speeds},
    tiling::Tiling,
};
use crate::{Needs, Result, windows::Windows};

/// More jobs at once than this would only wait for each other's kernels.
pub(super) const MAX_JOBS: f64 = 4.0;
/// A plan that was held back by a failure or an eviction is made again after this many jobs, in case
/// the cause has passed.
pub(super) const BACKOFF_JOBS: u32 = 32;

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
    pub(super) available: Vec<usize>,
    /// The bytes that one job will use on each GPU.
    pub(super) planned: Vec<usize>,
    /// The smallest budget for each GPU in which the job could run.
    pub(super) minimum: usize,
    /// The memory manager's count of evictions at the time.
    pub(super) evictions: u64,
    /// Whether a new plan would gain only the tables that this one put off.
    pub(super) lacks_only_tables: bool,
    /// If the plan uses less than was available, how many more jobs to run before planning again.
    pub(super) backoff: Option<AtomicU32>,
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

pub(super) fn evictions(memory: &Memory) -> u64 {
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

    pub(super) fn all_resident(
        memory: &Memory,
        tiling: Tiling,
        tuning: Tuning,
        shares: &[f64],
    ) -> Self {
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
