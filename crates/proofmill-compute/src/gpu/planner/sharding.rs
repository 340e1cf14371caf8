//! Choosing a job's tiling, and each GPU's share of its work.

use proofmill_runtime::Placement;

use super::estimate::Estimate;
use crate::{
    Error, Result,
    gpu::plan::{
        hardware::normalized,
        tiling::{MAX_PARTS, Tiling},
    },
};

/// No GPU should get more than this times its share of the pages. The fewest pages that achieve it
/// are best, since an MSM is less efficient in short slices.
const MAX_IMBALANCE: f64 = 1.13;
/// When memory is tight, each GPU gets at least about this many pages.
const PAGES_PER_GPU: usize = 8;
/// A page with fewer elements than this for each multiprocessor isn't worth sending to another GPU.
const MIN_PAGE_PER_MULTIPROCESSOR: usize = 64;

/// Shares in proportion to speed, except that none exceeds its cap. The caps add up to at least 1.
fn capped(speeds: &[f64], caps: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..speeds.len()).collect();
    order.sort_by(|&a, &b| (caps[a] / speeds[a]).total_cmp(&(caps[b] / speeds[b])));
    let (mut shares, mut left, mut speed_left) = (caps.to_vec(), 1.0, speeds.iter().sum::<f64>());
    for gpu in order {
        shares[gpu] = caps[gpu].min(left * speeds[gpu] / speed_left);
        (left, speed_left) = (left - shares[gpu], speed_left - speeds[gpu]);
    }
    shares
}

/// The largest ratio, over the GPUs, of the whole pages that one gets to its exact share of them.
fn imbalance(shares: &[f64], pages: usize) -> f64 {
    let placement = Placement::sharded(1, shares);
    let owned = |gpu| (0..pages).filter(|&page| placement.owner(page) == gpu).count() as f64;
    let ratios = shares.iter().enumerate().map(|(gpu, share)| owned(gpu) / (share * pages as f64));
    ratios.fold(0.0, f64::max)
}

pub(super) struct Sharding {
    pub(super) tiling: Tiling,
    /// Each GPU's share of the work. They add up to 1.
    pub(super) shares: Vec<f64>,
    /// The smallest budget for each GPU in which the job could run.
    pub(super) minimum: usize,
}

impl Sharding {
    /// Takes the coarsest balanced tiling that keeps all data resident. Failing that, it takes the
    /// first tight tiling whose working memory fits every budget.
    pub(super) fn new(estimate: &Estimate<'_>, speeds: &[f64], budgets: &[usize]) -> Result<Self> {
        let in_pages = |count: usize| {
            let page_len = (estimate.dominant_len().next_power_of_two()
                / count.next_power_of_two())
            .max(estimate.longest().next_power_of_two() / MAX_PARTS)
            .max(MIN_PAGE_PER_MULTIPROCESSOR * estimate.hardware.multiprocessors as usize);
            Tiling::coarsest(estimate.tuning, (budgets.len() > 1).then_some(page_len))
        };
        let tight_tilings = estimate.tight_tilings(in_pages(PAGES_PER_GPU * budgets.len()));
        let minimum = tight_tilings.iter().map(|tiling| estimate.working_bytes(tiling)).min();
        let minimum = minimum.expect("there is a first tiling").next_multiple_of(1 << 10);
        let smallest = budgets.iter().copied().min().expect("there is a GPU");
        if smallest < minimum {
            return Err(Error::TooLittleMemory { minimum, available: smallest });
        }

        // The fraction of the data that each GPU can hold beside the working memory, if that fits.
        let caps = |tiling: &Tiling| -> Option<Vec<f64>> {
            let (working, data) =
                (estimate.working_bytes(tiling), estimate.data(tiling).total().max(1));
            budgets.iter().map(|own| Some(own.checked_sub(working)? as f64 / data as f64)).collect()
        };
        let holds_all = |caps: &[f64]| caps.iter().sum::<f64>() >= 1.0;
        let ample = |count| {
            let tiling = in_pages(count);
            let shares = capped(speeds, &caps(&tiling).filter(|caps| holds_all(caps))?);
            let pages = estimate.dominant_len().div_ceil(tiling.page_len);
            (count == MAX_PARTS || imbalance(&shares, pages) <= MAX_IMBALANCE)
                .then_some((tiling, shares))
        };
        let tight = |&tiling: &Tiling| {
            let caps = caps(&tiling)?;
            let by_budget = || normalized(&Vec::from_iter(budgets.iter().map(|&own| own as f64)));
            Some((tiling, if holds_all(&caps) { capped(speeds, &caps) } else { by_budget() }))
        };
        let (tiling, shares) = (2..=MAX_PARTS.ilog2())
            .find_map(|log_count| ample(1 << log_count))
            .or_else(|| tight_tilings.iter().find_map(tight))
            .expect("the smallest tiling fits");
        // A GPU with no room for data still streams a little of the work.
        let shares = normalized(&Vec::from_iter(shares.iter().map(|share| share.max(0.01))));
        Ok(Self { tiling, shares, minimum })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_follow_speed_as_far_as_memory_allows() {
        assert_eq!(capped(&[1.0, 3.0], &[1.0, 1.0]), [0.25, 0.75]);
        assert_eq!(capped(&[2.0, 1.0, 2.0], &[9.0, 9.0, 0.25]), [0.5, 0.25, 0.25]);
    }
}
