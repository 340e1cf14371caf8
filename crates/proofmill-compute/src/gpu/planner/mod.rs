//! Making a job's [`Plan`], from the memory that its operations state.

mod estimate;
mod sharding;

use proofmill_runtime::{Memory, Reservation};

use self::{estimate::Estimate, sharding::Sharding};
use super::plan::{
    BACKOFF_JOBS, MAX_JOBS, Plan, PlanInputs, ResidentFractions, Tables, Tuning, evictions,
    hardware::{Hardware, speeds},
    tiling::{Tiling, check_count},
};
use crate::{Needs, Result};

impl Plan {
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
}
