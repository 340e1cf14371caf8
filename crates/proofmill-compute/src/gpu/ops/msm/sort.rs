//! The steps of an MSM that see only scalars: recoding them into signed digits, and a two-pass
//! counting sort of those by bucket.

use std::{marker::PhantomData, ops::Range};

use proofmill_runtime::{Buffer, Region};

use super::{check_plan, host_share::host_digits};
use crate::{
    Digits, Gpu, MsmPlan, Program, Result, Scalar, Secrecy, Sorted, Vector,
    gpu::{
        context::source::{SCAN_THREADS, SORT_BINS, SORT_SHARE, SORT_THREADS},
        ops::{
            Card,
            launch::narrow,
            store::{RawVector, contents, wrap},
            vector::vector_grid,
        },
    },
    handles::Worker,
    windows::Windows,
};

const DIGIT_BYTES: usize = 4;
const ENTRY_BYTES: usize = 8;
const COUNTER_BYTES: usize = 4;
const TILE: usize = SORT_THREADS * SORT_SHARE;

/// The memory for sorting a slice of this many scalars. It holds the digits, their entries after each
/// of the two passes, and for each pass at most one counter for each bucket.
pub(crate) fn scratch_bytes(windows: Windows, scalars: usize) -> usize {
    windows.count * scalars * (DIGIT_BYTES + 2 * ENTRY_BYTES)
        + 2 * COUNTER_BYTES * windows.buckets()
}

/// What a [`Sorted`] holds.
pub(super) struct Entries {
    pub(super) entries: Buffer,
    /// Where each coarse bin ends, so the last is the number of entries.
    coarse_ends: Buffer,
}

impl Entries {
    pub(super) fn count(&self) -> Region<'_> {
        let ends = self.coarse_ends.all();
        ends.part(ends.bytes() - COUNTER_BYTES..ends.bytes())
    }
}

pub(crate) fn digits<F: Scalar>(
    gpu: &Gpu,
    plan: &MsmPlan<F>,
    scalars: &Vector<F>,
    slice: Range<usize>,
) -> Result<Digits<F>> {
    let (worker, name) = (plan.check_slice(scalars, &slice)?, scalars.name());
    check_plan(gpu, plan, name)?;
    let &MsmPlan { windows, secrecy, .. } = plan;
    let storage = match worker {
        Worker::Host => wrap(gpu, name, host_digits(gpu, scalars, slice.clone(), secrecy)?),
        Worker::Gpu(index) => {
            let (program, scalars) = (Program::digits::<F>(), RawVector::of(gpu, scalars)?);
            let card = gpu.card(index);
            wrap(gpu, name, digits_raw(card, &program, &scalars, slice.clone(), windows, secrecy)?)
        }
    };
    Ok(Digits { storage, slice, worker, windows, secrecy, field: PhantomData })
}

fn digits_raw(
    card: Card<'_>,
    program: &Program,
    scalars: &RawVector<'_>,
    slice: Range<usize>,
    windows: Windows,
    secrecy: Secrecy,
) -> Result<Buffer> {
    let len = slice.len();
    let grid = vector_grid(card, "digits", program, "digits", len)?;
    let part = scalars.read_on(card, slice)?;
    let digits = card.allocate(&scalars.name, windows.count * len, DIGIT_BYTES, secrecy)?;
    let data = grid.whole().writes(digits.all()).reads(part.region()).u32(narrow(len));
    let launch = data.u32(narrow(windows.count)).u32(windows.bits).u32(narrow(windows.sets));
    // SAFETY: the output has a row of the slice's length for each window.
    unsafe { card.queue.launch(launch) }?;
    Ok(digits)
}

pub(crate) fn sort<F: Scalar>(gpu: &Gpu, digits: Digits<F>) -> Result<Sorted<F>> {
    let Worker::Gpu(index) = digits.worker else { return Ok(Sorted(digits)) };
    let Digits { ref storage, ref slice, windows, secrecy, .. } = digits;
    let (program, all) = (Program::digits::<F>(), contents::<Buffer>(gpu, storage)?.all());
    let entries =
        sort_raw(gpu.card(index), &program, &storage.name, all, slice.len(), windows, secrecy)?;
    Ok(Sorted(Digits { storage: wrap(gpu, &storage.name, entries), ..digits }))
}

fn sort_raw(
    card: Card<'_>,
    program: &Program,
    name: &str,
    digits: Region<'_>,
    scalars: usize,
    windows: Windows,
    secrecy: Secrecy,
) -> Result<Entries> {
    let log_buckets = windows.log_buckets();
    // Splitting the key evenly gives both passes the longest runs of contiguous writes.
    let fine_bits = log_buckets.div_ceil(2);
    assert!(1 << (log_buckets - fine_bits) <= SORT_BINS);
    let (max_entries, coarse_bins) = (windows.count * scalars, windows.buckets() >> fine_bits);

    let grid = |kernel, blocks| {
        Result::Ok(card.grid("sort", program, kernel, SORT_THREADS)?.with_blocks(blocks).whole())
    };
    let scan = |blocks| {
        Result::Ok(card.grid("sort", program, "scan", SCAN_THREADS)?.with_blocks(blocks).whole())
    };
    let (coarse_tiles, fine_tiles) =
        (windows.count * scalars.div_ceil(TILE), max_entries.div_ceil(TILE));

    let sorted = Entries {
        entries: card.allocate(name, max_entries, ENTRY_BYTES, secrecy)?,
        coarse_ends: card.allocate_zeroed(name, coarse_bins, COUNTER_BYTES, secrecy)?,
    };
    let binned = card.allocate(name, max_entries, ENTRY_BYTES, secrecy)?;
    let fine = card.allocate_zeroed(name, windows.buckets(), COUNTER_BYTES, secrecy)?;
    let (coarse, count) = (sorted.coarse_ends.all(), sorted.count());
    let launches = [
        grid("count_coarse", coarse_tiles)?
            .writes(coarse)
            .reads(digits)
            .u32(narrow(scalars))
            .u32(log_buckets)
            .u32(fine_bits)
            .u32(narrow(windows.sets)),
        scan(1)?.writes(coarse).reads(None).u32(narrow(coarse_bins)),
        grid("place_coarse", coarse_tiles)?
            .writes(coarse)
            .writes(binned.all())
            .reads(digits)
            .u32(narrow(scalars))
            .u32(log_buckets)
            .u32(fine_bits)
            .u32(narrow(windows.sets)),
        grid("count_fine", fine_tiles)?
            .writes(fine.all())
            .reads(binned.all())
            .reads(count)
            .u32(fine_bits),
        scan(coarse_bins)?.writes(fine.all()).reads(coarse).u32(1 << fine_bits),
        grid("place_fine", fine_tiles)?
            .writes(fine.all())
            .writes(sorted.entries.all())
            .reads(binned.all())
            .reads(count)
            .u32(fine_bits),
    ];
    for launch in launches {
        // SAFETY: digits hold keys below the number of buckets, and each pass places exactly
        // the entries that it counted, of which there are at most `max_entries`.
        unsafe { card.queue.launch(launch) }?;
    }
    // End the batch here, so that each list's accumulation waits only for the sort.
    card.queue.flush()?;
    Ok(sorted)
}
