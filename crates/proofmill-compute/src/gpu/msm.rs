//! The steps of an MSM that see points: the wrappers of `accumulate.cu` and `reduce.cu`.

use std::marker::PhantomData;

use ark_ec::short_weierstrass::{Affine, Projective};
use ark_ff::{AdditiveGroup, Field, Zero};
use proofmill_runtime::Buffer;
use zeroize::Zeroizing;

use super::{
    Gpu, Program,
    launch::{narrow, product_cost},
    sort::{Entries, FULL_ADDITION, MIXED_ADDITION, Windows},
    source::{ACCUMULATE_THREADS, LEAST_SHARE, REDUCE_THREADS},
};
use crate::{
    BaseList, Bases, Buckets, Group, MsmPlan, Packed, Pending, Result, Secrecy, Sorted,
    algebra::unpack_pair, error::require, handles::Slot,
};

/// With fewer entries than this for each thread, another wave's spills cost more than it gains.
const SHARE_WORTH_A_WAVE: usize = 48;

struct ResidentBases {
    points: Buffer,
    map: Option<Buffer>,
}

/// Partial sums that wait to be added to their buckets.
struct Spills {
    points: Buffer,
    keys: Buffer,
    count: usize,
}

fn xyzz_bytes<G: Group>() -> usize {
    2 * Affine::<G>::BYTES
}

/// What a product of the group's coordinates costs, in 256-bit products.
pub(super) fn coordinate_cost<G: Group>() -> f64 {
    product_cost(G::BaseField::BYTES, G::BaseField::extension_degree())
}

/// (x/zz, y/zzz) is the Jacobian point (x·zz, y·zzz, zz), since zz³ = zzz².
fn unpack_xyzz<G: Group>(bytes: &[u8]) -> Projective<G> {
    let (xy, scales) = bytes.split_at(Affine::<G>::BYTES);
    let ((x, y), (zz, zzz)) =
        (unpack_pair::<G::BaseField>(xy), unpack_pair::<G::BaseField>(scales));
    if zz.is_zero() { Projective::ZERO } else { Projective::new_unchecked(x * zz, y * zzz, zz) }
}

/// Σ 2^(cw)·(T_w + Σ 2^j·S_wj) by Horner's rule, from what the `gather` kernel collects.
fn combine<G: Group>(sums: &[Projective<G>], windows: Windows) -> Projective<G> {
    let mut total = Projective::ZERO;
    for window in sums.chunks_exact(windows.bits as usize).rev() {
        total.double_in_place();
        for bit_sum in &window[1..] {
            total.double_in_place();
            total += bit_sum;
        }
        total += window[0];
    }
    total
}

impl Gpu {
    pub(super) fn upload_bases<G: Group>(
        &self,
        name: &str,
        list: &BaseList<G>,
    ) -> Result<Bases<G>> {
        let resident = ResidentBases {
            points: self.resident(name, &list.points, Secrecy::Public)?,
            map: list
                .map
                .as_ref()
                .map(|map| self.resident(name, map, Secrecy::Public))
                .transpose()?,
        };
        Ok(Bases { slot: Slot::new(name, resident), scalars: list.scalars(), group: PhantomData })
    }

    pub(super) fn empty_buckets<G: Group>(
        &self,
        name: &str,
        plan: &MsmPlan<G::ScalarField>,
    ) -> Result<Buckets<G>> {
        let &MsmPlan { window_bits, secrecy, .. } = plan;
        require!(window_bits != 0, "the plan for \"{name}\" belongs to another back end");
        let count = Windows::of::<G::ScalarField>(window_bits).buckets();
        let slot = Slot::new(name, self.allocate_zeroed(name, count, xyzz_bytes::<G>(), secrecy)?);
        Ok(Buckets { slot, window_bits, secrecy, group: PhantomData })
    }

    fn spills<G: Group>(&self, buckets: &Buckets<G>, count: usize) -> Result<Spills> {
        let allocate = |element_bytes| {
            self.allocate(&buckets.slot.name, count, element_bytes, buckets.secrecy)
        };
        Ok(Spills { points: allocate(xyzz_bytes::<G>())?, keys: allocate(4)?, count })
    }

    pub(super) fn add_to_buckets<G: Group>(
        &self,
        buckets: &Buckets<G>,
        sorted: &Sorted<G::ScalarField>,
        bases: &Bases<G>,
    ) -> Result<()> {
        buckets.check_accumulation(sorted)?;
        let slice = &sorted.0.slice;
        let sums = self.buffer(&buckets.slot)?.all();
        let entries = self.contents::<Entries>(&sorted.0.slot, |entries| &entries.entries)?;
        let list = self.contents::<ResidentBases>(&bases.slot, |list| &list.points)?;
        if bases.shared_with(slice).is_none() {
            return Ok(());
        }

        // The number of entries stays on the device, so the grid is sized for the most there can be.
        let most_entries = Windows::of::<G::ScalarField>(buckets.window_bits).count * slice.len();
        let products = most_entries as f64 * MIXED_ADDITION * coordinate_cost::<G>();
        let grid =
            self.grid("accumulate", &Program::msm::<G>(), "accumulate", ACCUMULATE_THREADS)?;
        let (wave, slices) = (self.wave(&grid)?, self.slices(products));
        let waves = (most_entries / (slices * wave * ACCUMULATE_THREADS * SHARE_WORTH_A_WAVE))
            .min(self.tuning.accumulate_waves as usize)
            .max(1);
        let blocks =
            (slices * waves * wave).min(most_entries.div_ceil(LEAST_SHARE * ACCUMULATE_THREADS));

        let spills = self.spills(buckets, blocks * ACCUMULATE_THREADS)?;
        // The list overlaps the slice, so both starts are below 2^31, and a position before the
        // list wraps to beyond it.
        let shift = narrow(slice.start).wrapping_sub(narrow(bases.scalars.start));
        // SAFETY: every thread has a spill, the entries' keys were made for this many buckets, and
        // the kernel checks each position against the list, whose map was checked against its points.
        unsafe {
            self.launch_sliced(&grid.with_blocks(blocks), products, |launch| {
                let launch =
                    launch.writes(sums).writes(spills.points.all()).writes(spills.keys.all());
                let launch = launch
                    .reads(entries.entries.all())
                    .reads(entries.count())
                    .u32(narrow(spills.count));
                launch
                    .reads(list.points.all())
                    .reads(list.map.as_ref().map(Buffer::all))
                    .u32(shift)
                    .u32(narrow(bases.scalars.len()))
            })
        }?;
        self.merge(buckets, spills)
    }

    fn merge<G: Group>(&self, buckets: &Buckets<G>, spills: Spills) -> Result<()> {
        let sums = self.buffer(&buckets.slot)?.all();
        // The levels take turns in two buffers. A level's first block never spills.
        let mut count = spills.count;
        let other = self.spills(buckets, count.div_ceil(REDUCE_THREADS))?;
        let (mut from, mut to) = (&spills, &other);
        while count > 1 {
            let blocks = count.div_ceil(REDUCE_THREADS);
            let grid = self
                .grid("merge", &Program::msm::<G>(), "merge", REDUCE_THREADS)?
                .with_blocks(blocks);
            let launch = grid.whole().writes(sums).writes(to.points.all()).writes(to.keys.all());
            // SAFETY: `from` holds `count` spills with keys of these buckets, and `to` has room for
            // one from each block.
            unsafe {
                self.queue.launch(
                    launch.writes(from.points.all()).reads(from.keys.all()).u32(narrow(count)),
                )
            }?;
            (from, to, count) = (to, from, blocks);
        }
        Ok(self.queue.flush()?)
    }

    pub(super) fn sum_buckets<G: Group>(
        &self,
        buckets: Buckets<G>,
    ) -> Result<Pending<Projective<G>>> {
        let all = self.buffer(&buckets.slot)?.all();
        let windows = Windows::of::<G::ScalarField>(buckets.window_bits);
        let (count, log_buckets) = (narrow(windows.count), windows.log_buckets());
        let program = Program::msm::<G>();
        for step in 0..log_buckets {
            let additions = (windows.buckets() >> (step + 1)) * (step as usize + 1);
            let grid =
                self.grid("reduce", &program, "fold", REDUCE_THREADS)?.with_threads(additions);
            let products = additions as f64 * FULL_ADDITION * coordinate_cost::<G>();
            // SAFETY: each thread adds its own two buckets of one of these windows.
            unsafe {
                self.launch_sliced(&grid, products, |launch| {
                    launch.writes(all).u32(count).u32(log_buckets).u32(step)
                })
            }?;
        }

        let len = windows.count * windows.bits as usize;
        let gathered =
            self.allocate(&buckets.slot.name, len, xyzz_bytes::<G>(), buckets.secrecy)?;
        let grid = self.grid("reduce", &program, "gather", REDUCE_THREADS)?.with_threads(len);
        // SAFETY: the output has log_buckets + 1 points for each window.
        unsafe {
            self.queue
                .launch(grid.whole().writes(gathered.all()).reads(all).u32(count).u32(log_buckets))
        }?;
        let download = self.queue.download(gathered.all(), xyzz_bytes::<G>())?;
        Ok(Pending::new(move || {
            let mut sums = Zeroizing::new(Vec::with_capacity(len));
            download.wait(|_, piece| {
                sums.extend(piece.chunks_exact(xyzz_bytes::<G>()).map(unpack_xyzz::<G>))
            })?;
            // Released any sooner, these would be reused by work that then had to wait for ours.
            drop((gathered, buckets));
            Ok(combine(&sums, windows))
        }))
    }
}
