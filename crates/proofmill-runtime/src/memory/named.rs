//! Slots under the caller's own keys.

use std::{collections::HashMap, fmt::Debug, hash::Hash};

use super::{Memory, Placement, Slot};
use crate::{Error, Result, Secrecy, footprint};

/// Slots by key. A key is whatever tells the caller's data apart, such as a polynomial's name and
/// its form. Errors and timelines show it with `Debug`.
///
/// A new slot holds zeros. Its memory is allocated immediately, so a shortage is reported by the
/// call that creates it. A call that fails changes no key.
pub struct Slots<K> {
    memory: Memory,
    placement: Placement,
    slots: HashMap<K, Slot>,
}

fn shown(key: &impl Debug) -> String {
    format!("{key:?}")
}

impl<K: Eq + Hash + Debug> Slots<K> {
    /// An empty set, whose slots will use this placement.
    pub fn new(memory: &Memory, placement: Placement) -> Self {
        Self { memory: memory.clone(), placement, slots: HashMap::new() }
    }

    /// Makes a slot that belongs on the GPUs.
    pub fn create(&mut self, key: K, bytes: usize, secrecy: Secrecy) -> Result<Slot> {
        let slot = self.memory.slot(&self.placement, &self.vacant(&key)?, bytes, secrecy)?;
        self.insert(key, slot)
    }

    /// Makes a slot that stays on the host.
    pub fn create_on_host(&mut self, key: K, bytes: usize, secrecy: Secrecy) -> Result<Slot> {
        let slot = self.memory.host_slot(&self.vacant(&key)?, bytes, secrecy)?;
        self.insert(key, slot)
    }

    /// Makes a slot for each key, contiguous on one GPU, and returns one slot that spans them all.
    /// They are spilled together, and their memory is released when all have been freed.
    pub fn reserve_run(
        &mut self,
        gpu: usize,
        keys: Vec<K>,
        bytes_each: usize,
        secrecy: Secrecy,
    ) -> Result<Slot> {
        for (index, key) in keys.iter().enumerate() {
            let name = self.vacant(key)?;
            if keys[..index].contains(key) {
                return Err(Error::DuplicateSlot(name));
            }
        }
        let bytes = bytes_each.saturating_mul(keys.len());
        let run = self.memory.slot(&self.placement.only_on(gpu), &shown(&keys), bytes, secrecy)?;
        run.materialize()?;
        let part = |(index, key)| (key, run.part(index * bytes_each..(index + 1) * bytes_each));
        self.slots.extend(keys.into_iter().enumerate().map(part));
        Ok(run)
    }

    /// The slot with this key.
    pub fn get(&self, key: &K) -> Result<&Slot> {
        self.slots.get(key).ok_or_else(|| Error::MissingSlot(shown(key)))
    }

    /// Gives a slot another key, and moves no data.
    pub fn rename(&mut self, from: &K, to: K) -> Result<()> {
        let slot = self.get(from)?.clone();
        self.vacant(&to)?;
        self.slots.remove(from);
        self.slots.insert(to, slot);
        Ok(())
    }

    /// Makes a new slot with the size, kind and contents of another.
    pub fn copy(&mut self, from: &K, to: K) -> Result<Slot> {
        let source = self.get(from)?;
        let slot = source.sibling(&self.vacant(&to)?)?;
        slot.materialize()?;
        self.memory.copy(&slot, source)?;
        self.slots.insert(to, slot.clone());
        Ok(slot)
    }

    /// Forgets a key. The memory is released with the slot's last handle.
    pub fn free(&mut self, key: &K) -> Result<()> {
        self.slots.remove(key).map(drop).ok_or_else(|| Error::MissingSlot(shown(key)))
    }

    /// Forgets every key.
    pub fn free_all(&mut self) {
        self.slots.clear();
    }

    /// Every key and its slot, in no particular order.
    pub fn list(&self) -> impl Iterator<Item = (&K, &Slot)> {
        self.slots.iter()
    }

    /// How many more slots of this size fit on the GPUs without evicting anything.
    pub fn count_free(&self, bytes: usize) -> Result<usize> {
        let (available, page_bytes) = (self.memory.available()?, self.placement.page_bytes);
        let mut each = vec![0usize; available.len()];
        for (page, start) in (0..bytes.max(1)).step_by(page_bytes).enumerate() {
            let gpu = self.placement.owner(page);
            each[gpu] = each[gpu].saturating_add(footprint(page_bytes.min(bytes - start)));
            if each[gpu] > available[gpu] {
                return Ok(0);
            }
        }
        let fit = |(gpu, queue): (usize, &crate::Queue)| {
            available[gpu].saturating_sub(queue.memory_use().in_use).checked_div(each[gpu])
        };
        Ok(self.memory.queues().iter().enumerate().filter_map(fit).min().unwrap_or(0))
    }

    /// The key as text, or an error if a slot already has it.
    fn vacant(&self, key: &K) -> Result<String> {
        if self.slots.contains_key(key) {
            Err(Error::DuplicateSlot(shown(key)))
        } else {
            Ok(shown(key))
        }
    }

    fn insert(&mut self, key: K, slot: Slot) -> Result<Slot> {
        slot.materialize()?;
        self.slots.insert(key, slot.clone());
        Ok(slot)
    }
}
