//! The memory that a job needs under a tiling: the sum of what each of its operations states.

use std::ops::RangeInclusive;

use proofmill_runtime::{STREAM_BUFFERS, footprint};

use crate::{
    Needs,
    gpu::{
        context::self_test,
        ops::{
            msm::{self, Method},
            multiples, ntt, points, reverse, sparse, store, vector,
        },
        plan::{
            Tuning,
            hardware::Hardware,
            tiling::{MAX_PARTS, MIN_PART_LEN, Tiling},
        },
    },
    needs::MsmNeeds,
    windows::{MAX_TABLE_ROWS, Windows},
};

/// How many bits an MSM's window may lose to save memory. Each bit halves the buckets, and adds
/// several percent to the work.
const MAX_BITS_LOST: u32 = 6;
/// A table of multiples is worth its memory only if it cuts an MSM's cost below this fraction.
const MAX_COST_WITH_TABLE: f64 = 0.96;

/// The bytes that a job would keep resident if there were room, over all of its GPUs.
pub(super) struct Data {
    pub(super) vectors: usize,
    pub(super) twiddles: usize,
    pub(super) matrices: usize,
    pub(super) bases: usize,
}

impl Data {
    pub(super) fn total(&self) -> usize {
        self.vectors + self.twiddles + self.matrices + self.bases
    }
}

/// A job on some GPUs.
pub(super) struct Estimate<'a> {
    pub(super) needs: &'a Needs,
    pub(super) tuning: &'a Tuning,
    pub(super) hardware: Hardware,
}

impl Estimate<'_> {
    /// The length of the longest vector, transform or MSM.
    pub(super) fn longest(&self) -> usize {
        let Needs { vectors, transforms, msms, points, .. } = self.needs;
        let others = transforms.iter().map(|ntt| ntt.len).chain(msms.iter().map(|msm| msm.scalars));
        let others = others.chain(points.iter().map(|points| points.len));
        vectors.iter().copied().chain(others).max().unwrap_or(0).max(1)
    }

    /// The length that most of the work is on: that of the longest MSM, if there is one.
    pub(super) fn dominant_len(&self) -> usize {
        self.needs.msms.iter().map(|msm| msm.scalars).max().unwrap_or(self.longest()).max(1)
    }

    /// The size of a streamed chunk, which holds a slice of the largest points. A job with no MSM
    /// streams only matrices, and counts four scalars as a point.
    pub(super) fn stream_bytes(&self, tiling: &Tiling) -> usize {
        let point_bytes = self.needs.msms.iter().map(|msm| msm.point_bytes).max();
        tiling.stream_bytes(point_bytes.unwrap_or(4 * self.needs.scalar_bytes))
    }

    fn is_paged(&self, tiling: &Tiling) -> bool {
        tiling.page_len < self.longest()
    }

    fn method<'a>(&'a self, tiling: &'a Tiling) -> Method<'a> {
        Method { tuning: self.tuning, tiling, hardware: self.hardware }
    }

    fn windows(&self, tiling: &Tiling, scalars: usize, max_rows: usize) -> Windows {
        self.method(tiling).windows(self.needs.scalar_bits, scalars, max_rows)
    }

    /// Whether some MSM is long enough for batch-affine accumulation, on this hardware.
    pub(super) fn gains_by_chains(&self) -> bool {
        let tiling = &Tiling { has_chains: true, ..Tiling::WHOLE };
        self.needs.msms.iter().any(|msm| self.chain_bytes(tiling, msm) > 0)
    }

    /// An MSM's memory for chains, with a table or without.
    fn chain_bytes(&self, tiling: &Tiling, msm: &MsmNeeds) -> usize {
        let len = self.method(tiling).longest_slice().min(msm.scalars);
        let rows = [1, if self.needs.is_reused { self.tuning.table_rows } else { 1 }];
        let chains = rows.into_iter().filter_map(|rows| {
            let windows = self.windows(tiling, msm.scalars, rows);
            self.method(tiling).chains(msm.chain_shape?, windows, windows.count * len)
        });
        chains.map(|chains| chains.scratch_bytes()).max().unwrap_or(0)
    }

    /// The data that can be streamed or evicted. Unpaged vectors and twiddles can't be, so they count
    /// as [working memory](Self::working_bytes) instead.
    pub(super) fn data(&self, tiling: &Tiling) -> Data {
        let Needs { vectors, transforms, matrices, msms, scalar_bytes, .. } = self.needs;
        let each = if self.is_paged(tiling) { *scalar_bytes } else { 0 };
        Data {
            vectors: (vectors.iter().sum::<usize>() + reverse::scratch_len(self.longest())) * each
                + self.needs.points.iter().map(|points| points.len * points.bytes).sum::<usize>(),
            twiddles: transforms.iter().map(ntt::paged_twiddle_len).sum::<usize>() * each,
            matrices: matrices.iter().map(sparse::resident_bytes).sum(),
            bases: msms.iter().map(|needs| msm::base_bytes(needs, 1)).sum(),
        }
    }

    /// The working memory that shrinks with the MSMs' windows.
    fn bucket_bytes(&self, tiling: &Tiling) -> usize {
        let msms = self.needs.msms.iter();
        msms.map(|needs| msm::state_bytes(needs, self.windows(tiling, needs.scalars, 1))).sum()
    }

    /// The working memory that shrinks with the slices. Only one sort, one slice's chains or one batch of
    /// multiples runs at a time, but every MSM has its own partial sums.
    fn slice_bytes(&self, tiling: &Tiling) -> usize {
        let (needs, method) = (self.needs, self.method(tiling));
        let slice_len = method.longest_slice();
        let multiples = multiples::scratch_bytes(needs, slice_len.min(self.longest()));
        let (mut sort, mut chains, mut partial_sums) = (0, 0, 0);
        for msm in &needs.msms {
            let (windows, len) = (self.windows(tiling, msm.scalars, 1), slice_len.min(msm.scalars));
            sort = sort.max(msm::scratch::sort_bytes(windows, len));
            chains = chains.max(self.chain_bytes(tiling, msm));
            partial_sums += msm::accumulate::scratch_bytes(msm, windows.count * len, method);
        }
        // Outside an arena, a sort's memory is kept beside a filter's, and the pool keeps separate blocks for
        // each length of batch.
        let scratch = if tiling.is_tight {
            sort.max(multiples)
        } else {
            (2 * sort + chains).max(3 * multiples)
        };
        let packed = if tiling.is_whole() { vector::packed_bytes(self.longest()) } else { 0 };
        scratch
            + points::scratch_bytes(needs, slice_len.min(self.longest()))
            + packed
            + partial_sums
            + STREAM_BUFFERS * self.stream_bytes(tiling)
    }

    /// The pages that one operation holds. Without paging, it is all vectors and twiddles.
    fn page_bytes(&self, tiling: &Tiling) -> usize {
        let Needs { vectors, transforms, scalar_bytes, max_inputs, .. } = self.needs;
        if self.is_paged(tiling) {
            return store::pages_held(*max_inputs) * tiling.page_len * scalar_bytes;
        }
        let lens = vectors.iter().chain(transforms.iter().map(|ntt| &ntt.twiddles));
        lens.map(|len| footprint(len * scalar_bytes)).sum()
    }

    fn gather_bytes(&self, tiling: &Tiling) -> usize {
        if self.is_paged(tiling) { sparse::gather_bytes(self.needs, tiling) } else { 0 }
    }

    /// The bytes that the job can't run without, on each GPU. An eighth is added for rounding and
    /// fragmentation. Unpaged vectors are few and already rounded, so they add only a 32nd.
    pub(super) fn working_bytes(&self, tiling: &Tiling) -> usize {
        let parts =
            self.bucket_bytes(tiling) + self.slice_bytes(tiling) + self.gather_bytes(tiling);
        let pages = self.page_bytes(tiling);
        let slack = parts / 8 + pages / if self.is_paged(tiling) { 8 } else { 32 };
        multiples::table_bytes(self.needs.scalar_bytes, self.needs.multiple_bytes)
            + (parts + pages + slack).max(self_test::max_bytes(self.needs))
    }

    /// The tilings for tight memory, from the fastest to the smallest. Each step halves the largest
    /// part of the working memory, where a part counts for less if halving it is costly in time.
    pub(super) fn tight_tilings(&self, first: Tiling) -> Vec<Tiling> {
        let longest = self.longest().next_power_of_two();
        let min_len = (longest / MAX_PARTS).max(1 << longest.ilog2().div_ceil(2)).max(MIN_PART_LEN);
        let best_bits = self.windows(&first, longest, 1).bits;
        let min_bits = best_bits.saturating_sub(MAX_BITS_LOST).max(4);
        let first = Tiling {
            slice_len: Tiling::paged(first.page_len.min(longest), self.tuning).slice_len,
            gather_len: first.gather_len.min(longest),
            max_window_bits: best_bits,
            is_tight: true,
            ..first
        };
        let next = |&now: &Tiling| {
            let Tiling { page_len, slice_len, gather_len, max_window_bits, .. } = now;
            // Paging adds copies to every transform, so it starts late, and then with eight pages.
            let (next_page_len, page_weight) =
                if self.is_paged(&now) { (page_len / 2, 1.0) } else { (longest / 8, 0.15) };
            // For each step: whether it is possible, the weighted size of its part, and its result.
            let steps = [
                (
                    max_window_bits > min_bits,
                    self.bucket_bytes(&now) as f64,
                    Tiling { max_window_bits: max_window_bits - 1, ..now },
                ),
                (
                    slice_len > min_len,
                    self.slice_bytes(&now) as f64,
                    Tiling { slice_len: slice_len / 2, ..now },
                ),
                (
                    next_page_len >= min_len,
                    page_weight * self.page_bytes(&now) as f64,
                    Tiling {
                        page_len: next_page_len,
                        slice_len: slice_len.min(next_page_len),
                        ..now
                    },
                ),
                (
                    self.is_paged(&now) && gather_len > 4 * min_len,
                    0.5 * self.gather_bytes(&now) as f64,
                    Tiling { gather_len: gather_len / 2, ..now },
                ),
            ];
            let possible = steps.into_iter().filter(|&(possible, ..)| possible);
            possible.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(.., finer)| finer)
        };
        std::iter::successors(Some(first), next).collect()
    }

    /// The bytes that tables of multiples for these windows add, over all GPUs.
    pub(super) fn table_bytes(&self, windows: Windows) -> usize {
        self.needs.msms.iter().map(|needs| msm::table_bytes(needs, windows)).sum()
    }

    /// The fastest windows whose tables fit `budget`, on a GPU that has this share of the work.
    pub(super) fn table(&self, tiling: &Tiling, share: f64, budget: usize) -> Option<Windows> {
        let Self { needs, tuning, .. } = self;
        let scalars = (self.dominant_len() as f64 * share) as usize;
        let is_wanted =
            needs.is_reused && !needs.msms.is_empty() && scalars >= tuning.min_table_scalars;
        if !is_wanted || tiling.is_tight || tuning.resident_share < 1.0 {
            return None;
        }
        let products = |windows| self.method(tiling).products(windows, scalars);
        let max_cost = MAX_COST_WITH_TABLE * products(self.windows(tiling, scalars, 1));
        // A list and its table are one buffer.
        let is_allocable = |windows| {
            let bytes = |list: &MsmNeeds| list.list_bytes + msm::table_bytes(list, windows);
            needs
                .msms
                .iter()
                .all(|list| bytes(list) as f64 * share <= self.hardware.max_allocation_bytes as f64)
        };
        (2..=tuning.table_rows.min(MAX_TABLE_ROWS))
            .map(|rows| self.windows(tiling, scalars, rows))
            .filter(|&windows| products(windows) < max_cost && is_allocable(windows))
            .filter(|&windows| self.table_bytes(windows) as f64 * share <= budget as f64)
            .min_by(|&a, &b| products(a).total_cmp(&products(b)))
    }
}

impl Needs {
    /// About how many bytes of one large GPU the job needs at least, and how many keep all of it
    /// resident.
    pub fn gpu_memory(&self) -> RangeInclusive<usize> {
        let estimate =
            Estimate { needs: self, tuning: &Tuning::default(), hardware: Hardware::LARGE };
        let all = estimate.working_bytes(&Tiling::WHOLE) + estimate.data(&Tiling::WHOLE).total();
        let tilings = estimate.tight_tilings(Tiling::WHOLE);
        tilings.iter().map(|tiling| estimate.working_bytes(tiling)).fold(all, usize::min)..=all
    }
}
