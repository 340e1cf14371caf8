//! The steps of an MSM that see only scalars: recoding them into signed digits, and a two-pass
//! counting sort of those by bucket.

use std::{marker::PhantomData, ops::Range};

use proofmill_runtime::Region;

use super::{
    check_plan,
    entries::{COUNTER_BYTES, DIGIT_BYTES, ENTRY_BYTES, Entries},
    host_share::host_digits,
    scratch,
};
use crate::{
    Digits, Gpu, MsmPlan, Program, Result, Scalar, Secrecy, Sorted, Vector,
    gpu::{
        context::source::{SCAN_THREADS, SORT_SHARE, SORT_THREADS},
        job::workspace::{Arrays, Purpose},
        ops::{
            Card,
            launch::narrow,
            store::{RawVector, contents, wrap},
            vector::vector_grid,
        },
        plan::tiling::check_count,
    },
    handles::Worker,
    windows::Windows,
};

const TILE: usize = SORT_THREADS * SORT_SHARE;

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
) -> Result<Arrays<1>> {
    // A batch's only slice stands for all of its vectors.
    let slice = slice.start..slice.end * windows.batch;
    let len = slice.len();
    let grid = vector_grid(card, "digits", program, "digits", len)?;
    let part = scalars.read_on(card, slice)?;
    check_count(&scalars.name, windows.count * len)?;
    let digits = scratch::take(
        card,
        &scalars.name,
        Purpose::Digits,
        [windows.count * len * DIGIT_BYTES],
        secrecy,
    )?;
    let data = grid.whole().writes(digits.each()[0]).reads(part.region()).u32(narrow(len));
    let launch = data.u32(narrow(windows.count)).u32(windows.bits).u32(narrow(windows.sets));
    // SAFETY: the output has a row of the slice's length for each window.
    unsafe { card.queue.launch(launch.u32(narrow(windows.batch))) }?;
    Ok(digits)
}

pub(crate) fn sort<F: Scalar>(gpu: &Gpu, digits: Digits<F>) -> Result<Sorted<F>> {
    let Worker::Gpu(index) = digits.worker else { return Ok(Sorted(digits)) };
    let Digits { ref storage, ref slice, windows, secrecy, .. } = digits;
    let (program, [all]) = (Program::digits::<F>(), contents::<Arrays<1>>(gpu, storage)?.each());
    let entries =
        sort_raw(gpu.card(index), &program, &storage.name, all, slice.len(), windows, secrecy)?;
    Ok(Sorted(Digits { storage: wrap(gpu, &storage.name, entries), ..digits }))
}

fn sort_raw(
    card: Card<'_>,
    program: &Program,
    name: &str,
    digits: Region<'_>,
    slice_len: usize,
    windows: Windows,
    secrecy: Secrecy,
) -> Result<Entries> {
    let (scalars, set_buckets) = (windows.batch * slice_len, windows.buckets() / windows.sets);
    // Splitting the key evenly gives both passes the longest runs of contiguous writes.
    let fine_bits = set_buckets.ilog2().div_ceil(2).min(windows.log_buckets());
    let (max_entries, coarse_bins) = (windows.count * scalars, windows.buckets() >> fine_bits);
    let rows = [scalars, slice_len, windows.sets, set_buckets >> fine_bits, fine_bits as usize]
        .map(narrow);

    let grid = |kernel, blocks| {
        Result::Ok(card.grid("sort", program, kernel, SORT_THREADS)?.with_blocks(blocks).whole())
    };
    let scan = |blocks| {
        Result::Ok(card.grid("sort", program, "scan", SCAN_THREADS)?.with_blocks(blocks).whole())
    };
    let (coarse_tiles, fine_tiles) =
        (windows.count * scalars.div_ceil(TILE), max_entries.div_ceil(TILE));

    check_count(name, windows.buckets())?;
    let take = |purpose, counters| {
        let arrays = scratch::take(
            card,
            name,
            purpose,
            [max_entries * ENTRY_BYTES, counters * COUNTER_BYTES],
            secrecy,
        )?;
        card.queue.fill(arrays.each()[1], 0)?;
        Result::Ok(arrays)
    };
    let (sorted, between) = (
        Entries(take(Purpose::Entries, coarse_bins)?),
        take(Purpose::Temporary, windows.buckets())?,
    );
    let ([entries, coarse], count, [binned, fine]) =
        (sorted.0.each(), sorted.count(), between.each());
    let launches = [
        grid("count_coarse", coarse_tiles)?.writes(coarse).reads(digits).words(&rows),
        scan(1)?.writes(coarse).reads(None).u32(narrow(coarse_bins)),
        grid("place_coarse", coarse_tiles)?
            .writes(coarse)
            .writes(binned)
            .reads(digits)
            .words(&rows),
        grid("count_fine", fine_tiles)?.writes(fine).reads(binned).reads(count).u32(fine_bits),
        scan(coarse_bins)?.writes(fine).reads(coarse).u32(1 << fine_bits),
        grid("place_fine", fine_tiles)?
            .writes(fine)
            .writes(entries)
            .reads(binned)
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
