//! Moving typed data between the host and a GPU, in pieces that each fill one staging buffer.

use std::ops::Range;

use parking_lot::Mutex;
use proofmill_cpu::PackedSlice;
use proofmill_host::write_uncached;
use proofmill_runtime::{Buffer, Region, STAGING_BYTES};
use rayon::prelude::*;

use super::{Card, store::cut};
use crate::{Packed, Result, Secrecy};

/// One core copies far slower than the bus, so a piece is packed in tasks of this many elements.
const TASK_LEN: usize = 4096;

/// How many pieces are in progress at once. With only one, the packing threads would fall asleep
/// during each piece's driver calls, and waking them takes as long as packing.
const LANES: usize = 4;

type CopyPiece<'a> = dyn Fn(Region<'_>, Range<usize>) -> proofmill_runtime::Result<()> + Sync + 'a;
type PackRange<'a> = dyn Fn(Range<usize>, &mut [u8]) + Sync + 'a;

/// Calls `copy` with each piece of a region and the range of elements in it, roughly in order.
fn in_pieces(card: Card<'_>, region: Region<'_>, size: usize, copy: &CopyPiece<'_>) -> Result<()> {
    let (len, piece_len) = (region.bytes() / size, STAGING_BYTES / size);
    let pieces = Mutex::new(cut(0..len, piece_len));
    (0..LANES.min(len.div_ceil(piece_len))).into_par_iter().try_for_each(|_| {
        std::iter::from_fn(|| pieces.lock().next()).try_for_each(|range| {
            card.gpu.checkpoint()?;
            Ok(copy(region.part(range.start * size..range.end * size), range)?)
        })
    })
}

/// Fills a region with elements of this size. `pack` writes the bytes of a range of them.
fn upload_packed(card: Card<'_>, to: Region<'_>, size: usize, pack: &PackRange<'_>) -> Result<()> {
    in_pieces(card, to, size, &|to, piece| {
        let produce = |bytes: &mut [u8]| {
            bytes.par_chunks_mut(TASK_LEN * size).enumerate().for_each(|(task, bytes)| {
                let start = piece.start + task * TASK_LEN;
                pack(start..piece.end.min(start + TASK_LEN), bytes);
            });
        };
        card.queue.upload_over(to, produce).map(drop)
    })
}

impl Card<'_> {
    /// Fills a region with `items`, which must be exactly its size.
    pub(super) fn upload<T: Packed>(self, to: Region<'_>, items: &[T]) -> Result<()> {
        self.upload_mapped::<T, T>(to, items, T::pack)
    }

    /// Like [`upload`](Self::upload), with `pack` writing a `T` for each item.
    pub(super) fn upload_mapped<Item: Sync, T: Packed>(
        self,
        to: Region<'_>,
        items: &[Item],
        pack: impl Fn(&Item, &mut [u8]) + Sync,
    ) -> Result<()> {
        assert_eq!(to.bytes(), items.len() * T::BYTES);
        upload_packed(self, to, T::BYTES, &|range, bytes| {
            write_uncached(bytes, &items[range], T::BYTES, &pack)
        })
    }

    /// Fills a region with 32 bytes for each integer.
    pub(super) fn upload_expanded(self, to: Region<'_>, integers: PackedSlice<'_>) -> Result<()> {
        assert_eq!(to.bytes(), 32 * integers.len());
        upload_packed(self, to, 32, &|range, bytes| {
            for (index, bytes) in range.zip(bytes.chunks_exact_mut(32)) {
                bytes.copy_from_slice(integers.get(index).map(u64::to_le_bytes).as_flattened());
            }
        })
    }

    /// A new buffer that holds `items`.
    pub(super) fn buffer_of<T: Packed>(
        self,
        name: &str,
        items: &[T],
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let buffer = self.allocate(name, items.len(), T::BYTES, secrecy)?;
        self.upload(buffer.all(), items)?;
        Ok(buffer)
    }

    /// Waits for a region, and copies it to `items`, which must be exactly its size.
    pub(super) fn download<T: Packed>(self, from: Region<'_>, items: &mut [T]) -> Result<()> {
        assert_eq!(from.bytes(), items.len() * T::BYTES);
        // Each lane takes its pieces out of this list.
        let piece_len = STAGING_BYTES / T::BYTES;
        let pieces = Mutex::new(Vec::from_iter(items.chunks_mut(piece_len)));
        in_pieces(self, from, T::BYTES, &|from, range| {
            let items = std::mem::take(&mut pieces.lock()[range.start / piece_len]);
            self.queue.download(from)?.wait(|bytes| {
                let pairs = bytes.par_chunks_exact(T::BYTES).zip(items);
                pairs.with_min_len(TASK_LEN).for_each(|(bytes, item)| *item = T::unpack(bytes));
            })
        })
    }
}
