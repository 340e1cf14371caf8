//! Typed data in device buffers, and moving it there and back.

use proofmill_runtime::{Buffer, Region};
use rayon::prelude::*;

use super::Gpu;
use crate::{Error, Packed, Result, Scalar, Secrecy, Vector, handles::Slot};

/// Kernels number elements with 32 bits, and a grid may overshoot its count by a block.
const MOST_ELEMENTS: usize = 1 << 31;

/// One core copies slower than the bus, so each piece is packed by several, this much at a time.
const PACKING_BYTES: usize = 128 << 10;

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
        let share = PACKING_BYTES / T::BYTES;
        let pack = |(bytes, items): (&mut [u8], &[T])| {
            bytes.chunks_exact_mut(T::BYTES).zip(items).for_each(|(bytes, item)| item.pack(bytes))
        };
        Ok(self.queue.upload(to, T::BYTES, |offset, piece| {
            piece
                .par_chunks_mut(share * T::BYTES)
                .zip(items[offset / T::BYTES..].par_chunks(share))
                .for_each(pack);
        })?)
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

    /// Waits for a region, and appends its elements to `items`.
    pub(super) fn download<T: Packed>(&self, from: Region<'_>, items: &mut Vec<T>) -> Result<()> {
        Ok(self.queue.read(from, T::BYTES, |_, piece| {
            items.par_extend(
                piece
                    .par_chunks_exact(T::BYTES)
                    .with_min_len(PACKING_BYTES / T::BYTES)
                    .map(T::unpack),
            );
        })?)
    }
}
