//! Typed data in device buffers, and moving it there and back.

use std::sync::{Mutex, PoisonError};

use proofmill_runtime::{Buffer, Region, STAGING_BYTES, write_uncached};
use rayon::prelude::*;

use super::Gpu;
use crate::{Error, Packed, Result, Scalar, Secrecy, Vector, handles::Slot};

/// Kernels number elements with 32 bits, and a grid may overshoot its count by a block.
const MOST_ELEMENTS: usize = 1 << 31;

/// One core copies far slower than the bus, so a piece is packed by many, this many elements each.
const SHARE: usize = 4096;

/// How many pieces of a copy are handled at once. With only one, the packing threads would fall
/// asleep during each piece's driver calls, and waking them takes as long as packing.
const LANES: usize = 3;

/// Calls `copy` with each piece of a region and the items that go with it, roughly in order.
fn in_pieces<'a, T: Packed, Items: Send>(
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
    Ok((0..lanes).into_par_iter().try_for_each(|_| {
        std::iter::from_fn(next).try_for_each(|(piece, items)| copy(piece, items))
    })?)
}

fn piece_len<T: Packed>() -> usize {
    STAGING_BYTES / T::BYTES
}

impl Gpu {
    /// Room for `len` elements of `element_bytes` each.
    pub(super) fn allocate(
        &self,
        name: &str,
        len: usize,
        element_bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        if len > MOST_ELEMENTS {
            return Err(Error::Unsupported(format!(
                "\"{name}\" has {len} elements, and the GPU's limit is 2^31"
            )));
        }
        Ok(self.queue.allocate(name, len * element_bytes, secrecy)?)
    }

    pub(super) fn allocate_zeroed(
        &self,
        name: &str,
        len: usize,
        element_bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let buffer = self.allocate(name, len, element_bytes, secrecy)?;
        self.queue.fill(buffer.all(), 0)?;
        Ok(buffer)
    }

    /// A slot's contents, if it is this GPU's. `buffer` picks any one of their buffers.
    pub(super) fn contents<'a, T: 'static>(
        &self,
        slot: &'a Slot,
        buffer: impl Fn(&T) -> &Buffer,
    ) -> Result<&'a T> {
        let contents = slot.contents::<T>()?;
        if self.queue.owns(buffer(contents)) { Ok(contents) } else { Err(slot.foreign()) }
    }

    pub(super) fn buffer<'a>(&self, slot: &'a Slot) -> Result<&'a Buffer> {
        self.contents::<Buffer>(slot, |buffer| buffer)
    }

    pub(super) fn region<'a, F: Scalar>(&self, vector: &'a Vector<F>) -> Result<Region<'a>> {
        Ok(self
            .buffer(&vector.slot)?
            .all()
            .part(vector.range.start * F::BYTES..vector.range.end * F::BYTES))
    }

    /// Fills a region with `items`, which must be exactly its size.
    pub(super) fn upload<T: Packed>(&self, to: Region<'_>, items: &[T]) -> Result<()> {
        assert_eq!(to.bytes(), items.len() * T::BYTES);
        in_pieces::<T, _>(to, items.chunks(piece_len::<T>()), |to, items| {
            self.queue
                .upload(to, |bytes| {
                    let shares =
                        bytes.par_chunks_mut(SHARE * T::BYTES).zip(items.par_chunks(SHARE));
                    shares
                        .for_each(|(bytes, items)| write_uncached(bytes, items, T::BYTES, T::pack));
                })
                .map(drop)
        })
    }

    /// A new buffer that holds `items`.
    pub(super) fn resident<T: Packed>(
        &self,
        name: &str,
        items: &[T],
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let buffer = self.allocate(name, items.len(), T::BYTES, secrecy)?;
        self.upload(buffer.all(), items)?;
        Ok(buffer)
    }

    /// Waits for a region, and copies it to `items`, which must be exactly its size.
    pub(super) fn download<T: Packed>(&self, from: Region<'_>, items: &mut [T]) -> Result<()> {
        assert_eq!(from.bytes(), items.len() * T::BYTES);
        in_pieces::<T, _>(from, items.chunks_mut(piece_len::<T>()), |from, items| {
            self.queue.download(from)?.wait(|bytes| {
                let pairs = bytes.par_chunks_exact(T::BYTES).zip(items);
                pairs.with_min_len(SHARE).for_each(|(bytes, item)| *item = T::unpack(bytes));
            })
        })
    }
}
