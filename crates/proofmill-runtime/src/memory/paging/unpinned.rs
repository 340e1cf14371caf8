//! Paging with little pinned memory: pages that are on no GPU are [`Saved`] in ordinary memory.

use std::{ops::Range, sync::Arc};

use super::{Kind, Page, PageTable, Slot};
use crate::{Memory, Region, Result, STAGING_BYTES, Space, queue::Saved};

impl PageTable {
    /// Gives up the pinned memory of pages, except for those that are held, invalid or on the host for good.
    pub(in crate::memory) fn spare_pinned(&mut self) {
        self.spares_pinned = true;
        for entry in self.entries.values_mut().filter(|entry| entry.page.kind == Kind::Data) {
            let Some(pinned) = entry.on_host.as_mut().and_then(Arc::get_mut) else { continue };
            if entry.on_gpu.is_some() {
                (entry.on_host, entry.dirty) = (None, true);
            } else if let (Some(mut saved), Ok(bytes)) =
                (Saved::zeros(pinned.bytes), pinned.on_host())
            {
                saved.copy_from_slice(bytes);
                (entry.on_host, entry.saved) = (None, Some(saved));
            }
        }
    }
}

impl Memory {
    /// Copies slots into regions, or the reverse if it `writes`, a staging block's worth at a time.
    pub(super) fn copy_unpinned(
        &self,
        slots: &[Slot],
        regions: &[Region<'_>],
        writes: bool,
    ) -> Result<()> {
        let total = regions.iter().map(Region::bytes).sum::<usize>();
        assert_eq!(
            slots.iter().map(Slot::bytes).sum::<usize>(),
            total,
            "a copy's two sides differ in size"
        );
        let (mut pieces, mut piece) = (slots.iter().flat_map(Slot::in_table), (0, 0..0));
        for mut region in regions.iter().copied() {
            while region.bytes > 0 {
                if piece.1.is_empty() {
                    piece = pieces.next().expect("the sizes agree");
                }
                let (id, Range { start, end }) = piece;
                let bytes = region.bytes.min(end - start).min(STAGING_BYTES);
                self.copy_in_page(id, start..start + bytes, region.part(0..bytes), writes)?;
                (region, piece) = (region.part(bytes..region.bytes), (id, start + bytes..end));
            }
        }
        Ok(())
    }

    /// The table stays locked, so that the page can't move meanwhile.
    fn copy_in_page(
        &self,
        id: usize,
        range: Range<usize>,
        region: Region<'_>,
        writes: bool,
    ) -> Result<()> {
        let copy = |own: Region<'_>| match writes {
            true => self.copy_regions(&[own], &[region]),
            false => self.copy_regions(&[region], &[own]),
        };
        let mut table = self.pages();
        if let Some(buffer) = table.in_place(id, writes)? {
            return copy(buffer.all().part(range));
        }
        let (entry, queue) = (table.entry(id), region.buffer.queue());
        let Page { ref name, bytes, secrecy, .. } = entry.page;
        entry.saved = entry.saved.take().or_else(|| Saved::zeros(bytes));
        let saved =
            entry.saved.as_mut().ok_or_else(|| queue.exhausted(Space::Pinned, name, bytes))?;
        // The pool reuses a block only for a similar size, so relays of one size take the least memory.
        let mut relay =
            queue.allocate_in(Space::Pinned, name.clone(), bytes.min(STAGING_BYTES), secrecy)?;
        let (saved, used) = (&mut saved[range.clone()], 0..range.len());
        if writes {
            copy(relay.all().part(used.clone()))?;
            saved.copy_from_slice(&relay.on_host()?[used]);
            return Ok(());
        }
        relay.on_host()?[used.clone()].copy_from_slice(saved);
        copy(relay.all().part(used))
    }
}
