//! The plan of a job's memory: how finely it is divided, each GPU's share, and what stays resident.

use std::sync::atomic::AtomicU32;

use proofmill_runtime::{Memory, Placement, Reservation};

use super::{
    Tuning,
    division::{Division, Estimate, MOST_PARTS},
    store::check_count,
};
use crate::{Error, Needs, Result, windows::Windows};

/// Several GPUs share a vector in the fewest pages that leave none with more than this times its
/// share, since short slices are summed less efficiently.
const MOST_IMBALANCE: f64 = 1.13;
/// Where memory is short, each GPU gets about this many pages, or more.
const PAGES_EACH: usize = 8;
/// A page is worth another GPU if it has this many elements for each multiprocessor.
const LEAST_PAGE_EACH: usize = 64;
/// More jobs at once than this would only wait for each other's kernels.
const MOST_JOBS: f64 = 4.0;
/// A shortage or a disturbance may have passed. Finding out costs at most one job in this many.
const PROBATION_JOBS: u32 = 32;

/// For each GPU, how much of its share of each kind of data stays resident, from 0 to 1.
pub(super) struct Kept {
    pub(super) twiddles: Vec<f64>,
    pub(super) matrices: Vec<f64>,
    pub(super) bases: Vec<f64>,
}

/// Whether a plan may have tables of multiples at once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tables {
    Allowed,
    Later,
}

/// What a plan was made from.
pub(super) struct Premises {
    pub(super) needs: Needs,
    /// What each GPU had available.
    pub(super) available: Vec<usize>,
    /// What the plan counts on having on each.
    pub(super) taken: Vec<usize>,
    pub(super) minimum: usize,
    /// How many evictions there had been.
    pub(super) evictions: u64,
    /// If it took less than it could have, how many more jobs to run before trying for more.
    pub(super) probation: Option<AtomicU32>,
}

pub(super) struct Plan {
    pub(super) division: Division,
    pub(super) placement: Placement,
    pub(super) largest_share: f64,
    pub(super) kept: Kept,
    /// The windows of every MSM, if bases have tables of multiples.
    pub(super) table: Option<Windows>,
    pub(super) stream_bytes: usize,
    pub(super) claim: Reservation,
    pub(super) premises: Option<Premises>,
}

pub(super) fn evictions(memory: &Memory) -> u64 {
    memory.usage().iter().map(|usage| usage.evictions).sum()
}

fn speeds(memory: &Memory) -> Vec<f64> {
    memory.queues().iter().map(|queue| f64::from(queue.device().info().multiprocessors)).collect()
}

fn normalized(weights: &[f64]) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

/// Shares in proportion to speed, but that none exceeds its cap. The caps add up to at least 1.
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

/// The most that a GPU gets of this many pages, over what its share would be.
fn imbalance(shares: &[f64], pages: usize) -> f64 {
    let placement = Placement::sharded(1, shares);
    let dealt = |gpu| (0..pages).filter(|&page| placement.owner(page) == gpu).count() as f64;
    shares
        .iter()
        .enumerate()
        .map(|(gpu, share)| dealt(gpu) / (share * pages as f64))
        .fold(0.0, f64::max)
}

/// The division of a job that has all the memory that it wants.
fn coarsest(tuning: &Tuning, for_sharing: Option<usize>) -> Division {
    match (tuning.page_elements, for_sharing) {
        (Some(page), _) => {
            let paged = Division::paged(page, tuning);
            Division { gather: (4 * paged.page).min(paged.gather), ..paged }
        }
        (None, Some(page)) => Division::paged(page, tuning),
        (None, None) => Division::WHOLE,
    }
}

impl Plan {
    /// For a back end that hasn't been told its job.
    pub(super) fn for_anything(memory: &Memory, tuning: &Tuning) -> Self {
        let shares = normalized(&speeds(memory));
        Self::resident(coarsest(tuning, (shares.len() > 1).then_some(1 << 20)), tuning, &shares)
    }

    pub(super) fn on_one_gpu(memory: &Memory, tuning: &Tuning, gpu: usize) -> Self {
        let shares: Vec<f64> =
            (0..memory.queues().len()).map(|other| f64::from(other == gpu)).collect();
        Self::resident(coarsest(tuning, None), tuning, &shares)
    }

    /// A plan that keeps everything.
    fn resident(division: Division, tuning: &Tuning, shares: &[f64]) -> Self {
        let all = || vec![tuning.resident_share.clamp(0.0, 1.0); shares.len()];
        Self {
            division,
            placement: Placement::sharded(usize::MAX, shares),
            largest_share: shares.iter().copied().fold(0.0, f64::max),
            kept: Kept { twiddles: all(), matrices: all(), bases: all() },
            table: None,
            stream_bytes: division.stream_bytes(128),
            claim: Reservation::Share { share: 1.0 / MOST_JOBS, bytes: Vec::new() },
            premises: None,
        }
    }

    /// The fastest plan that takes at most `room` of what is `available` on each GPU.
    pub(super) fn new(
        memory: &Memory,
        tuning: &Tuning,
        needs: &Needs,
        available: Vec<usize>,
        room: &[usize],
        tables: Tables,
    ) -> Result<Self> {
        needs.counts().try_for_each(|count| check_count("a part of the job", count))?;
        let speeds = speeds(memory);
        let multiprocessors = speeds.iter().copied().fold(1.0, f64::max) as u32;
        let estimate = Estimate { needs, tuning, multiprocessors };
        let in_pages = |count: usize| {
            let page = (estimate.busiest().next_power_of_two() / count.next_power_of_two())
                .max(estimate.longest().next_power_of_two() / MOST_PARTS);
            coarsest(
                tuning,
                (room.len() > 1).then_some(page.max(LEAST_PAGE_EACH * multiprocessors as usize)),
            )
        };
        let finer = estimate.finer(in_pages(PAGES_EACH * room.len()));
        let least = finer.iter().map(|division| estimate.working(division)).min();
        let minimum = least.expect("there is a first division").next_multiple_of(1 << 10);
        let smallest = room.iter().copied().min().expect("there is a GPU");
        if smallest < minimum {
            return Err(Error::TooLittleMemory { minimum, available: smallest });
        }

        // What each GPU has left for data, as a part of all the data.
        let caps = |division: &Division| -> Option<Vec<f64>> {
            let (working, data) =
                (estimate.working(division), estimate.data(division).total().max(1));
            room.iter().map(|room| Some(room.checked_sub(working)? as f64 / data as f64)).collect()
        };
        let holds_all = |caps: &[f64]| caps.iter().sum::<f64>() >= 1.0;
        let ample = |count| {
            let division = in_pages(count);
            let shares = capped(&speeds, &caps(&division).filter(|caps| holds_all(caps))?);
            let pages = estimate.busiest().div_ceil(division.page);
            (count == MOST_PARTS || imbalance(&shares, pages) <= MOST_IMBALANCE)
                .then_some((division, shares))
        };
        let short = |&division: &Division| {
            let caps = caps(&division)?;
            let by_room = || normalized(&Vec::from_iter(room.iter().map(|&room| room as f64)));
            Some((division, if holds_all(&caps) { capped(&speeds, &caps) } else { by_room() }))
        };
        let (division, shares) = (2..=MOST_PARTS.ilog2())
            .find_map(|log_count| ample(1 << log_count))
            .or_else(|| finer.iter().find_map(short))
            .expect("the least division fits");
        // A GPU with no room for data still streams a little of the work.
        let shares = normalized(&Vec::from_iter(shares.iter().map(|share| share.max(0.01))));

        let mut plan = Self::resident(division, tuning, &shares);
        plan.stream_bytes = division.stream_bytes(estimate.point_bytes());
        let (working, data) = (estimate.working(&division), estimate.data(&division));
        // Tables only make a job faster, so they displace nothing, and leave half of what is free.
        let free = room.iter().zip(memory.usage()).map(|(room, usage)| {
            let own = working + (data.total() as f64 * plan.largest_share) as usize;
            room.saturating_sub(usage.device.in_use + own)
        });
        plan.table = estimate.table(&division, plan.largest_share, free.min().unwrap_or(0) / 2);
        let is_withheld = plan.table.take_if(|_| tables == Tables::Later).is_some();
        let tables = plan.table.map_or(0, |windows| estimate.table_bytes(windows));
        let (mut taken, mut share_of_room) = (Vec::new(), 1.0 / MOST_JOBS);
        for (gpu, (&room, &share)) in room.iter().zip(&shares).enumerate() {
            let own = |bytes: usize| bytes as f64 * share;
            let job = working as f64 + own(data.vectors);
            let key = own(data.total() - data.vectors);
            taken.push(if division.is_short { room } else { room.min((job + key) as usize) });
            share_of_room = share_of_room.max(job / (room as f64 - key - own(tables)).max(job));
            // Bases come last, since their uploads hide behind the accumulation.
            let Kept { twiddles, matrices, bases } = &mut plan.kept;
            let mut spare = if division.is_short { room as f64 - job } else { f64::INFINITY };
            for (parts, bytes) in
                [(twiddles, data.twiddles), (matrices, data.matrices), (bases, data.bases)]
            {
                parts[gpu] = parts[gpu].min((spare / own(bytes).max(1.0)).max(0.0));
                spare -= own(bytes);
            }
        }
        plan.claim = match division.is_short {
            true => Reservation::Exclusive(taken.clone()),
            false => {
                let together = |(&taken, &room): (&usize, &usize)| {
                    room.min((taken as f64 / share_of_room) as usize)
                };
                Reservation::Share {
                    share: share_of_room,
                    bytes: taken.iter().zip(room).map(together).collect(),
                }
            }
        };
        let probation =
            (room != available || is_withheld).then_some(AtomicU32::new(PROBATION_JOBS));
        let (needs, evictions) = (needs.clone(), evictions(memory));
        plan.premises = Some(Premises { needs, available, taken, minimum, evictions, probation });
        Ok(plan)
    }

    /// The GPU that has the element, scalar or row with this index.
    pub(super) fn owner(&self, index: usize) -> usize {
        self.placement.owner(index / self.division.page)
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
