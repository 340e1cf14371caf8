//! What all handles to an emulator share: memory, counters and faults.

use std::{ptr::NonNull, sync::Arc};

use super::{
    Call, Effect, Fault,
    memory::{Block, Memory, Space},
    random::Random,
};
use crate::{Error, MemoryInfo, Result};

const INJECTED: &str = "an injected fault";

/// What one emulated device has been asked to do, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Calls of every kind, failed ones included.
    pub calls: u64,
    /// Allocations of device memory.
    pub allocations: u64,
    /// Allocations of pinned memory.
    pub pinned_allocations: u64,
    /// Kernel launches.
    pub launches: u64,
    /// Copies to the device.
    pub uploads: u64,
    /// Copies from the device.
    pub downloads: u64,
    /// The size of all uploads.
    pub bytes_uploaded: u64,
    /// The size of all downloads.
    pub bytes_downloaded: u64,
    /// The size of all copies straight from other devices.
    pub bytes_from_peers: u64,
    /// Device memory allocated and not yet freed.
    pub bytes_in_use: usize,
    /// The highest that `bytes_in_use` has been.
    pub peak_bytes: usize,
    /// Pinned memory allocated through this device and not yet freed.
    pub pinned_bytes_in_use: usize,
    /// Calls that an injected fault has struck.
    pub faults: u64,
}

pub(super) struct DeviceState {
    pub counters: Counters,
    pub hung: bool,
    total_bytes: usize,
}

pub(super) struct State {
    pub devices: Vec<DeviceState>,
    pub memory: Memory,
    pub faults: Vec<Fault>,
    pub random: Random,
    pinned_limit: Option<usize>,
    poison: Option<String>,
}

impl State {
    pub fn new(options: &super::EmulatorOptions) -> Self {
        let device =
            |&total_bytes| DeviceState { counters: Counters::default(), hung: false, total_bytes };
        Self {
            devices: options.devices.iter().map(device).collect(),
            memory: Memory::default(),
            faults: options.faults.clone(),
            random: Random(options.seed),
            pinned_limit: options.pinned_limit,
            poison: None,
        }
    }

    /// How many more bytes can be pinned.
    pub fn pinnable(&self) -> usize {
        self.pinned_limit.map_or(usize::MAX, |limit| limit - self.memory.pinned_bytes())
    }

    pub fn healthy(&self) -> Result<()> {
        self.poison.clone().map_or(Ok(()), |cause| Err(Error::Poisoned(cause)))
    }

    /// Records a sticky error, and returns the first that there has been.
    pub fn poison(&mut self, cause: String) -> Error {
        Error::Poisoned(self.poison.get_or_insert(cause).clone())
    }

    /// Counts a call, and applies any fault that it triggers. Returns whether to corrupt its data.
    pub fn enter(&mut self, ordinal: usize, call: Call) -> Result<bool> {
        self.devices[ordinal].counters.calls += 1;
        self.healthy()?;
        let effects: Vec<_> =
            self.faults.iter_mut().filter_map(|fault| fault.observe(call, ordinal)).collect();
        self.devices[ordinal].counters.faults += u64::from(!effects.is_empty());
        self.devices[ordinal].hung |= effects.contains(&Effect::Hang);
        if effects.contains(&Effect::Poison) {
            return Err(self.poison(call.failed(INJECTED).to_string()));
        }
        if effects.contains(&Effect::Fail) {
            return Err(call.failed(INJECTED));
        }
        Ok(effects.contains(&Effect::Corrupt))
    }

    pub fn memory_info(&self, ordinal: usize) -> MemoryInfo {
        let DeviceState { counters, total_bytes, .. } = self.devices[ordinal];
        MemoryInfo {
            counts_others: true,
            free_bytes: total_bytes - counters.bytes_in_use,
            total_bytes,
        }
    }

    /// Counts an allocation's call, and fails unless there is room for it.
    fn check_allocation(&mut self, ordinal: usize, space: Space, bytes: usize) -> Result<()> {
        let (call, available) = match space {
            Space::Device(_) => (Call::Allocate, self.memory_info(ordinal).free_bytes),
            Space::Pinned => (Call::AllocatePinned, self.pinnable()),
        };
        self.enter(ordinal, call).map_err(|error| match error {
            Error::Call { .. } => Error::OutOfMemory { bytes },
            sticky => sticky,
        })?;
        match bytes {
            0 => Err(call.failed("the size is zero")),
            _ if bytes > available => Err(Error::OutOfMemory { bytes }),
            _ => Ok(()),
        }
    }

    fn add(&mut self, block: Block) {
        let counters = &mut self.devices[block.owner].counters;
        if block.space == Space::Pinned {
            counters.pinned_allocations += 1;
            counters.pinned_bytes_in_use += block.bytes;
        } else {
            counters.allocations += 1;
            counters.bytes_in_use += block.bytes;
            counters.peak_bytes = counters.peak_bytes.max(counters.bytes_in_use);
        }
        self.memory.add(block);
    }

    pub fn allocate(
        &mut self,
        ordinal: usize,
        space: Space,
        bytes: usize,
        blank: u8,
    ) -> Result<NonNull<u8>> {
        self.check_allocation(ordinal, space, bytes)?;
        let block = Block::new(space, ordinal, bytes, blank).ok_or(Error::OutOfMemory { bytes })?;
        let start = block.start();
        self.add(block);
        Ok(start)
    }

    pub fn attach(&mut self, ordinal: usize, address: usize) -> Result<()> {
        let Some(block) = self.memory.detached.get(&address) else { return Ok(()) };
        self.check_allocation(ordinal, block.space, block.bytes)?;
        let block = self.memory.detached.remove(&address).expect("it was just found");
        self.add(block);
        Ok(())
    }

    /// Releases the memory even if a fault fails the call, so that the counters show a leak only
    /// for memory that a caller never tried to free.
    pub fn detach(&mut self, ordinal: usize, space: Space, address: usize) -> Result<()> {
        let entered = self.enter(ordinal, Call::Free).map(drop);
        if self.memory.detached.contains_key(&address) {
            return entered;
        }
        let found = self.memory.find(address, 0);
        let Some(block) = found.filter(|block| block.space == space && block.address() == address)
        else {
            return entered.and(Err(Call::Free.failed(format!("{address:#x} isn't allocated"))));
        };
        let counters = &mut self.devices[block.owner].counters;
        match space {
            Space::Device(_) => counters.bytes_in_use -= block.bytes,
            Space::Pinned => counters.pinned_bytes_in_use -= block.bytes,
        }
        let block = self.memory.remove(address).map_err(|cause| self.poison(cause))?;
        self.memory.detached.insert(address, block);
        entered
    }

    pub fn free(&mut self, ordinal: usize, space: Space, address: usize) -> Result<()> {
        let outcome = self.detach(ordinal, space, address);
        if let Some(block) = self.memory.detached.remove(&address) {
            self.memory.quarantine(block);
        }
        outcome
    }

    /// The allocation that holds a range which `call` is about to use.
    pub fn range(
        &self,
        call: Call,
        space: Space,
        address: usize,
        bytes: usize,
    ) -> Result<Arc<Block>> {
        let block = self.memory.find(address, bytes).filter(|block| block.space == space);
        block.cloned().ok_or_else(|| {
            let place = match space {
                Space::Device(ordinal) => format!("device {ordinal}"),
                Space::Pinned => "pinned memory".into(),
            };
            call.failed(format!("{bytes} bytes at {address:#x} lie in no allocation of {place}"))
        })
    }
}
