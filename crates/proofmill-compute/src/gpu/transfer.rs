//! Moving typed data between the host and a GPU.

use std::sync::{Mutex, PoisonError};

use proofmill_host::write_uncached;
use proofmill_runtime::{Buffer, Region, STAGING_BYTES};
use rayon::prelude::*;

use super::Card;
use crate::{Packed, Result, Secrecy};

/// One core copies far slower than the bus, so a piece is packed by many, this many elements each.
const SHARE: usize = 4096;

/// How many pieces of a copy are handled at once. With only one, the packing threads would fall
/// asleep during each piece's driver calls, and waking them takes as long as packing.
const LANES: usize = 4;

/// Calls `copy` with each piece of a region and the items that go with it, roughly in order.
fn in_pieces<'a, T: Packed, Items: Send>(
    card: Card<'_>,
    region: Region<'a>,
    items: impl Iterator<Item = Items> + Send,
    copy: impl Fn(Region<'a>, Items) -> proofmill_runtime::Result<()> + Sync,
) -> Result<()> {
    let step = piece_len::<T>() * T::BYTES;
    let pieces = (0..region.bytes())
        .step_by(step)
        .map(|start| region.part(start..region.bytes().min(start + step)));
    let lanes = LANES.min(pieces.len());
    let work = Mutex::new(pieces.zip(items));
    let next = || work.lock().unwrap_or_else(PoisonError::into_inner).next();
    (0..lanes).into_par_iter().try_for_each(|_| {
        std::iter::from_fn(next).try_for_each(|(piece, items)| {
            card.gpu.checkpoint().and_then(|()| Ok(copy(piece, items)?))
        })
    })
}

fn piece_len<T: Packed>() -> usize {
    STAGING_BYTES / T::BYTES
}

impl Card<'_> {
    /// Fills a region with `items`, which must be exactly its size.
    pub(super) fn upload<T: Packed>(self, to: Region<'_>, items: &[T]) -> Result<()> {
        self.upload_mapped::<T, T>(to, items, T::pack)
    }

    /// Likewise, with `pack` writing a `T` for each item.
    pub(super) fn upload_mapped<Item: Sync, T: Packed>(
        self,
        to: Region<'_>,
        items: &[Item],
        pack: impl Fn(&Item, &mut [u8]) + Sync,
    ) -> Result<()> {
        assert_eq!(to.bytes(), items.len() * T::BYTES);
        in_pieces::<T, _>(self, to, items.chunks(piece_len::<T>()), |to, items| {
            let produce = |bytes: &mut [u8]| {
                let shares = bytes.par_chunks_mut(SHARE * T::BYTES).zip(items.par_chunks(SHARE));
                shares.for_each(|(bytes, items)| write_uncached(bytes, items, T::BYTES, &pack));
            };
            self.queue.upload_over(to, produce).map(drop)
        })
    }

    /// A new buffer that holds `items`.
    pub(super) fn resident<T: Packed>(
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
        in_pieces::<T, _>(self, from, items.chunks_mut(piece_len::<T>()), |from, items| {
            self.queue.download(from)?.wait(|bytes| {
                let pairs = bytes.par_chunks_exact(T::BYTES).zip(items);
                pairs.with_min_len(SHARE).for_each(|(bytes, item)| *item = T::unpack(bytes));
            })
        })
    }
}
