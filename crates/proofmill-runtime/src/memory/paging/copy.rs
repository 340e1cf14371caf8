//! Copies between slots, buffers and the host. They never move a page.

use std::slice;

use super::{Held, Slot};
use crate::{
    Buffer, Error, Memory, Queue, Region, Result, STAGING_BYTES, Secrecy, Space, queue::copy_across,
};

/// Enables peer access, and returns `[to][from]`: whether GPU `to` can copy directly from `from`.
///
/// Some machines report peer access and then deliver garbage, so each pair makes a test copy.
pub(in crate::memory) fn find_peers(queues: &[Queue]) -> Result<Vec<Vec<bool>>> {
    let works = |to: &Queue, from: &Queue| -> Result<bool> {
        let pattern: Vec<u8> = (0..=255).collect();
        let sent = from.allocate_from("peer test", &pattern, Secrecy::Public)?;
        let received = to.allocate_from("peer test", &[0; 256], Secrecy::Public)?;
        copy_across(queues, &[(received.all(), sent.all())])?;
        to.download(received.all())?.wait(|bytes| bytes == pattern)
    };
    let is_peer = |to: &Queue, from: &Queue| {
        let test = || {
            let Some(peers) = to.device().peers() else { return Ok(false) };
            Ok(peers.enable_peer_access(from.device().info().ordinal)? && works(to, from)?)
        };
        test().or_else(|error: Error| if error.is_poisoned() { Err(error) } else { Ok(false) })
    };
    let peers = |to: usize, from: usize| Ok(to == from || is_peer(&queues[to], &queues[from])?);
    let all = || 0..queues.len();
    let found = all().map(|to| all().map(|from| peers(to, from)).collect()).collect();
    queues.iter().try_for_each(Queue::trim).and(found)
}

/// Splits two lists of regions, of the same total size, into pairs of equal size.
fn pair_up<'a>(to: &[Region<'a>], from: &[Region<'a>]) -> Vec<(Region<'a>, Region<'a>)> {
    let total = |regions: &[Region<'_>]| regions.iter().map(Region::bytes).sum::<usize>();
    assert_eq!(total(to), total(from), "a copy's two sides differ in size");
    let (mut pairs, mut sources, mut source) = (Vec::new(), from.iter(), None::<Region<'a>>);
    for mut target in to.iter().copied() {
        while target.bytes > 0 {
            let next = source.or_else(|| sources.next().copied()).expect("the sizes agree");
            let bytes = target.bytes.min(next.bytes);
            pairs.push((target.part(0..bytes), next.part(0..bytes)));
            target = target.part(bytes..target.bytes);
            source = (bytes < next.bytes).then(|| next.part(bytes..next.bytes));
        }
    }
    pairs
}

fn regions(pieces: &[Held]) -> Vec<Region<'_>> {
    pieces.iter().map(Held::region).collect()
}

/// The two sides of each copy are treated as concatenated bytes. They must have the same size,
/// belong to this manager and not overlap, or the method panics. A copy within one GPU is only
/// recorded. A copy between two GPUs is waited for, and goes through the host unless they are
/// peers.
impl Memory {
    /// Copies slots, one after another, into regions.
    pub fn gather(&self, to: &[Region<'_>], from: &[Slot]) -> Result<()> {
        match self.pieces(from, false)? {
            Some(pieces) => self.copy_regions(to, &regions(&pieces)),
            None => self.copy_unpinned(from, to, false),
        }
    }

    /// Copies regions, one after another, into slots.
    pub fn scatter(&self, to: &[Slot], from: &[Region<'_>]) -> Result<()> {
        match self.pieces(to, true)? {
            Some(pieces) => self.copy_regions(&regions(&pieces), from),
            None => self.copy_unpinned(to, from, true),
        }
    }

    /// Copies one slot into another.
    pub fn copy(&self, to: &Slot, from: &Slot) -> Result<()> {
        if let Some(pieces) = self.pieces(slice::from_ref(from), false)? {
            return self.scatter(slice::from_ref(to), &regions(&pieces));
        }
        from.through_host(to.bytes(), |part, relay, start| {
            self.gather(&[relay.all()], &[part])?;
            self.scatter(&[to.part(start..start + relay.bytes)], &[relay.all()])
        })
    }

    fn pieces(&self, slots: &[Slot], writes: bool) -> Result<Option<Vec<Held>>> {
        let held = slots.iter().map(|slot| {
            assert!(slot.memory() == self, "{slot:?} belongs to another memory manager");
            slot.in_place(writes)
        });
        Ok(held.collect::<Result<Option<Vec<_>>>>()?.map(|pieces| pieces.concat()))
    }

    fn gpu_of(&self, Region { buffer, .. }: Region<'_>) -> usize {
        let gpu = self.queues().iter().position(|queue| queue.owns(buffer));
        gpu.unwrap_or_else(|| panic!("{buffer:?} belongs to another memory manager"))
    }

    pub(super) fn copy_regions(&self, to: &[Region<'_>], from: &[Region<'_>]) -> Result<()> {
        let (mut crossing, mut relayed) = (Vec::new(), Vec::new());
        for (to, from) in pair_up(to, from) {
            let (target, source, queue) = (self.gpu_of(to), self.gpu_of(from), from.buffer.queue());
            if target == source {
                queue.copy(to, from)?;
            } else if self.0.peers[target][source]
                || to.buffer.is_pinned()
                || from.buffer.is_pinned()
            {
                crossing.push((to, from));
            } else {
                let Buffer { name, secrecy, .. } = from.buffer;
                let relay = queue.try_allocate(Space::Pinned, name, from.bytes, *secrecy)?;
                let relay =
                    relay.ok_or_else(|| queue.exhausted(Space::Pinned, name, from.bytes))?;
                queue.copy(relay.all(), from)?;
                relayed.push((to, relay));
            }
        }
        crossing.extend(relayed.iter().map(|(to, relay)| (*to, relay.all())));
        if crossing.is_empty() { Ok(()) } else { copy_across(self.queues(), &crossing) }
    }
}

impl Slot {
    /// Copies bytes from the host into the slot.
    ///
    /// # Panics
    /// If `bytes` and the slot differ in size.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.through_host(bytes.len(), |part, mut relay, start| {
            relay.on_host()?.copy_from_slice(&bytes[start..][..part.bytes()]);
            self.memory().scatter(&[part], &[relay.all()])
        })
    }

    /// Waits for the slot's contents, and copies them to the host.
    ///
    /// # Panics
    /// If `out` and the slot differ in size.
    pub fn read(&self, out: &mut [u8]) -> Result<()> {
        self.through_host(out.len(), |part, mut relay, start| {
            self.memory().gather(&[relay.all()], &[part])?;
            relay.on_host().map(|bytes| out[start..][..bytes.len()].copy_from_slice(bytes))
        })
    }

    /// Calls `copy` with each part of the slot, a pinned buffer of its size, and its offset.
    fn through_host(
        &self,
        bytes: usize,
        mut copy: impl FnMut(Self, Buffer, usize) -> Result<()>,
    ) -> Result<()> {
        assert_eq!(bytes, self.bytes(), "the host's bytes aren't the size of {self:?}");
        for (gpu, shard) in self.shards() {
            for start in shard.clone().step_by(STAGING_BYTES) {
                let part = self.part(start..shard.end.min(start + STAGING_BYTES));
                let queue = &self.memory().queues()[gpu];
                let relay =
                    queue.allocate_in(Space::Pinned, self.name(), part.bytes(), self.secrecy())?;
                copy(part, relay, start)?;
            }
        }
        Ok(())
    }
}
