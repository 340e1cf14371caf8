//! Dropping the entries that have no base: the wrapper of `kernels/filter.cu`.
//!
//! In real circuits most wires are absent from B, and many from A. Such an entry takes a whole step of
//! a chain, and leaves the XYZZ kernel's threads uneven shares.

use super::{
    entries::Entries,
    entries::{COUNTER_BYTES, ENTRY_BYTES},
    input::Input,
    scratch,
};
use crate::{
    Program, Result, Secrecy,
    gpu::{
        context::source::{FILTER_SHARE, FILTER_THREADS, SCAN_THREADS},
        job::workspace::Purpose,
        ops::{Card, launch::narrow},
    },
};

/// Filtering takes about as long as an addition for this part of the entries.
pub(super) const MIN_ABSENT_SHARE: f64 = 0.12;

/// The input's entries whose bases are finite. They come from a slice of this many scalars.
pub(super) fn filter(
    card: Card<'_>,
    program: &Program,
    input: &Input<'_>,
    (scalars, point_bytes): (usize, usize),
    name: &str,
    secrecy: Secrecy,
) -> Result<Entries> {
    let grid = |kernel, threads| card.grid("filter", program, kernel, threads);
    // One more tile, which is empty, makes the last start the number of entries that stay.
    let tiles = input.max_entries.div_ceil(FILTER_THREADS * FILTER_SHARE) + 1;
    let present = card.allocate(name, scalars.div_ceil(32), 4, Secrecy::Public)?;
    let sizes = [input.max_entries * ENTRY_BYTES, tiles * COUNTER_BYTES];
    let kept = scratch::take(card, name, Purpose::Entries, sizes, secrecy)?;
    let (present, [entries, starts]) = (present.all(), kept.each());
    let mark = grid("mark_present", FILTER_THREADS)?
        .with_threads(scalars)
        .whole()
        .writes(present)
        .u32(narrow(scalars));
    input.points.lend(|points, map| {
        let launch =
            mark.reads(points).u32(narrow(point_bytes / 16)).reads(map).words(&input.bounds);
        // SAFETY: every scalar has a bit, and positions are checked against the bounds.
        Ok(unsafe { card.queue.launch(launch) }?)
    })?;
    let by_tiles = |kernel| Result::Ok(grid(kernel, FILTER_THREADS)?.with_blocks(tiles).whole());
    let launches = [
        by_tiles("count_present")?
            .writes(starts)
            .reads(input.entries)
            .reads(input.count)
            .reads(present),
        grid("scan", SCAN_THREADS)?.whole().writes(starts).reads(None).u32(narrow(tiles)),
        by_tiles("keep_present")?
            .writes(entries)
            .reads(starts)
            .reads(input.entries)
            .reads(input.count)
            .reads(present),
    ];
    for launch in launches {
        // SAFETY: every entry's scalar has a bit, and every tile a start. The scan is one block, so
        // it reads no `ends`. No more entries are placed than were counted.
        unsafe { card.queue.launch(launch) }?;
    }
    Ok(Entries(kept))
}
