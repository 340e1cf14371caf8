//! The steps of an MSM that see only scalars: the plan, the digits and their sort.

use std::{marker::PhantomData, ops::Range};

use proofmill_runtime::Buffer;

use super::{
    Gpu, Program,
    cost::{FULL_ADDITION, MIXED_ADDITION},
    launch::narrow,
    source::{SCAN_THREADS, SORT_BINS, SORT_SHARE, SORT_THREADS, VECTOR_THREADS},
};
use crate::{Arrival, Digits, MsmPlan, Result, Scalar, Sorted, Vector, handles::Slot};

const ENTRY_BYTES: usize = 8;
const TILE: usize = SORT_THREADS * SORT_SHARE;

/// A window's buckets must fit the sort's two passes, and a slice's entries 32 bits.
const WINDOW_BITS: Range<u32> = 2..22;
const MOST_SLICE_SCALARS: usize = 1 << 23;

/// How a scalar is cut into signed digits.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub(super) bits: u32,
    pub(super) count: usize,
}

impl Windows {
    /// A scalar is below 2^(b−1) once negated if need be, which leaves the last carry its bit.
    pub(super) fn of<F: Scalar>(bits: u32) -> Self {
        Self { bits, count: F::MODULUS_BIT_SIZE.div_ceil(bits) as usize }
    }

    pub(super) fn log_buckets(self) -> u32 {
        self.bits - 1
    }

    /// The buckets of all windows.
    pub(super) fn buckets(self) -> usize {
        self.count << self.log_buckets()
    }

    /// Every digit costs a mixed addition, and every bucket two full ones.
    fn products(self, scalars: usize) -> f64 {
        (self.count * scalars) as f64 * MIXED_ADDITION + self.buckets() as f64 * 2.0 * FULL_ADDITION
    }
}

/// What a [`Sorted`] holds.
pub(super) struct Entries {
    pub(super) entries: Buffer,
    /// Where each coarse bin ends, so the last is the number of entries.
    coarse_ends: Buffer,
}

impl Entries {
    pub(super) fn count(&self) -> proofmill_runtime::Region<'_> {
        let ends = self.coarse_ends.all();
        ends.part(ends.bytes() - 4..ends.bytes())
    }
}

impl Gpu {
    pub(super) fn plan<F: Scalar>(&self, scalars: &Vector<F>, arrival: Arrival) -> MsmPlan<F> {
        let len = scalars.len();
        let cost = |bits| Windows::of::<F>(bits).products(len);
        let cheapest =
            || WINDOW_BITS.min_by(|&a, &b| cost(a).total_cmp(&cost(b))).expect("there are windows");
        let window_bits = self
            .tuning
            .window_bits
            .map_or_else(cheapest, |bits| bits.clamp(WINDOW_BITS.start, WINDOW_BITS.end - 1));

        let most = self.tuning.most_slice_scalars.clamp(1, MOST_SLICE_SCALARS);
        let mut slices: Vec<Range<usize>> = Vec::new();
        let mut start = 0;
        while start < len {
            let wanted = match arrival {
                Arrival::Resident => most,
                Arrival::SliceBySlice => start.max(self.tuning.first_slice_scalars).clamp(1, most),
            };
            // A slice takes a short remainder with it, rather than leave it a sort of its own.
            let end = if len - start <= wanted + wanted / 4 { len } else { start + wanted };
            slices.push(start..end);
            start = end;
        }
        MsmPlan { slices, window_bits, secrecy: scalars.secrecy, field: PhantomData }
    }

    pub(super) fn recode<F: Scalar>(
        &self,
        plan: &MsmPlan<F>,
        scalars: &Vector<F>,
        slice: Range<usize>,
    ) -> Result<Digits<F>> {
        plan.check_slice(scalars, &slice)?;
        if plan.window_bits == 0 {
            return Err(scalars.slot.foreign());
        }
        let &MsmPlan { window_bits, secrecy, .. } = plan;
        let (windows, part) = (Windows::of::<F>(window_bits), scalars.part(slice.clone())?);
        let grid = self
            .grid("digits", &Program::digits::<F>(), "digits", VECTOR_THREADS)?
            .with_threads(part.len());
        let digits = self.allocate(scalars.name(), windows.count * part.len(), 4, secrecy)?;
        let launch = grid
            .whole()
            .writes(digits.all())
            .reads(self.region(&part)?)
            .u32(narrow(part.len()))
            .u32(narrow(windows.count))
            .u32(window_bits);
        // SAFETY: the output has a row of the slice's length for each window.
        unsafe { self.queue.launch(launch) }?;
        Ok(Digits {
            slot: Slot::new(scalars.name(), digits),
            slice,
            window_bits,
            secrecy,
            field: PhantomData,
        })
    }

    pub(super) fn sort_digits<F: Scalar>(&self, digits: Digits<F>) -> Result<Sorted<F>> {
        let (name, secrecy, scalars) = (&*digits.slot.name, digits.secrecy, digits.slice.len());
        let rows = self.buffer(&digits.slot)?.all();
        let windows = Windows::of::<F>(digits.window_bits);
        let log_buckets = windows.log_buckets();
        // Even halves make the longest runs in both passes.
        let fine_bits = log_buckets.div_ceil(2);
        assert!(1 << (log_buckets - fine_bits) <= SORT_BINS);
        let (most_entries, coarse_bins) = (windows.count * scalars, windows.buckets() >> fine_bits);

        let program = Program::digits::<F>();
        let grid = |kernel, blocks| {
            Result::Ok(
                self.grid("sort", &program, kernel, SORT_THREADS)?.with_blocks(blocks).whole(),
            )
        };
        let scan = |blocks| {
            Result::Ok(
                self.grid("sort", &program, "scan", SCAN_THREADS)?.with_blocks(blocks).whole(),
            )
        };
        let (coarse_tiles, fine_tiles) =
            (windows.count * scalars.div_ceil(TILE), most_entries.div_ceil(TILE));

        let sorted = Entries {
            entries: self.allocate(name, most_entries, ENTRY_BYTES, secrecy)?,
            coarse_ends: self.allocate_zeroed(name, coarse_bins, 4, secrecy)?,
        };
        let binned = self.allocate(name, most_entries, ENTRY_BYTES, secrecy)?;
        let fine = self.allocate_zeroed(name, windows.buckets(), 4, secrecy)?;
        let (coarse, count) = (sorted.coarse_ends.all(), sorted.count());
        let launches = [
            grid("count_coarse", coarse_tiles)?
                .writes(coarse)
                .reads(rows)
                .u32(narrow(scalars))
                .u32(log_buckets)
                .u32(fine_bits),
            scan(1)?.writes(coarse).reads(None).u32(narrow(coarse_bins)),
            grid("place_coarse", coarse_tiles)?
                .writes(coarse)
                .writes(binned.all())
                .reads(rows)
                .u32(narrow(scalars))
                .u32(log_buckets)
                .u32(fine_bits),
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
            // the entries that it counted, of which there are at most `most_entries`.
            unsafe { self.queue.launch(launch) }?;
        }
        // Every list's accumulation waits for the sort, and for nothing else in its batch.
        self.queue.flush()?;
        let slot = Slot::new(name, sorted);
        Ok(Sorted(Digits { slot, ..digits }))
    }
}
