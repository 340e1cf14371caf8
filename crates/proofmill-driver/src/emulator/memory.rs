//! Poisoned, guarded allocations, and the record of which are alive.

use std::{
    alloc::{self, Layout},
    collections::{BTreeMap, VecDeque},
    ptr::NonNull,
    slice,
    sync::Arc,
};

/// What fresh, freed and shared memory is filled with. As a field element it is above both
/// curves' moduli, and as an index it is out of range.
pub const POISON: u8 = 0xdb;

const GUARD_BYTES: usize = 4096;

/// The bytes on each side of an allocation. They differ from [`POISON`], so that an out-of-bounds
/// copy of fresh memory is detected too.
static GUARD: [u8; GUARD_BYTES] = [0xe7; GUARD_BYTES];

/// How much freed memory is quarantined, so that a use after free is detected.
const QUARANTINE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Space {
    Device(usize),
    Pinned,
}

/// An allocation between two guards, or memory that the caller has pinned. A pending command holds
/// a reference to each block that it uses.
pub(super) struct Block {
    pub space: Space,
    pub bytes: usize,
    /// The ordinal of the device that made it.
    pub owner: usize,
    base: NonNull<u8>,
    /// `None` for memory that the caller has pinned, which has no guards either.
    layout: Option<Layout>,
    /// The byte that fills it when it is fresh or freed.
    blank: u8,
}

// SAFETY: a block owns its memory, and the access rule of `Device` orders the uses of it.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    /// Returns `None` if the host has no such memory.
    pub fn new(space: Space, owner: usize, bytes: usize, blank: u8) -> Option<Self> {
        let align = if blank == 0 { GUARD_BYTES } else { 256 };
        let layout = Layout::from_size_align(bytes.checked_add(2 * GUARD_BYTES)?, align).ok()?;
        // SAFETY: the layout isn't empty, and the guards lie within it.
        let block = unsafe {
            let base = NonNull::new(alloc::alloc(layout))?;
            for offset in [0, GUARD_BYTES + bytes] {
                base.add(offset).as_ptr().copy_from_nonoverlapping(GUARD.as_ptr(), GUARD_BYTES);
            }
            Self { space, bytes, owner, base, layout: Some(layout), blank }
        };
        block.fill_blank();
        Some(block)
    }

    pub fn start(&self) -> NonNull<u8> {
        // SAFETY: an allocation with guards is longer than one.
        unsafe { self.base.add(self.layout.map_or(0, |_| GUARD_BYTES)) }
    }

    /// # Safety
    /// Nothing writes to the block while the result is kept.
    pub unsafe fn contents(&self) -> &[u8] {
        // SAFETY: a block is initialised, and the caller vouches for the rest.
        unsafe { slice::from_raw_parts(self.start().as_ptr(), self.bytes) }
    }

    pub fn address(&self) -> usize {
        self.start().as_ptr().expose_provenance()
    }

    /// Says which guard was overwritten, if one was.
    pub fn check_guards(&self) -> Result<(), String> {
        if self.layout.is_none() {
            return Ok(());
        }
        for (offset, side) in [(0, "before the start"), (GUARD_BYTES + self.bytes, "past the end")]
        {
            // SAFETY: the guard is initialised and within the allocation.
            if unsafe { slice::from_raw_parts(self.base.add(offset).as_ptr(), GUARD_BYTES) }
                != GUARD
            {
                return Err(format!("wrote {side} of an allocation of {} bytes", self.bytes));
            }
        }
        Ok(())
    }

    fn size(&self) -> usize {
        self.layout.map_or(0, |layout| layout.size())
    }

    fn spans(&self, address: usize, bytes: usize) -> bool {
        let offset = address.checked_sub(self.address());
        offset.and_then(|offset| offset.checked_add(bytes)).is_some_and(|end| end <= self.bytes)
    }

    fn holds(&self, pattern: &[u8]) -> bool {
        let (start, needle) = (self.start().as_ptr().cast(), pattern.as_ptr().cast());
        // SAFETY: both ranges are initialised, and only read.
        !unsafe { libc::memmem(start, self.bytes, needle, pattern.len()) }.is_null()
    }

    fn fill_blank(&self) {
        if self.layout.is_none() {
            return;
        }
        // SAFETY: the range is the block's own, and it is fresh or freed, so nothing uses it. After
        // `MADV_DONTNEED`, whole pages of the heap read as zeros, and cost nothing until they are
        // used.
        unsafe {
            let given_back = self.blank == 0
                && self.bytes.is_multiple_of(proofmill_host::os::page_size())
                && libc::madvise(self.start().as_ptr().cast(), self.bytes, libc::MADV_DONTNEED)
                    == 0;
            if !given_back {
                self.start().write_bytes(self.blank, self.bytes);
            }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(layout) = self.layout {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.base.as_ptr(), layout) };
        }
    }
}

/// The allocations of all devices and the host.
#[derive(Default)]
pub(super) struct Memory {
    live: BTreeMap<usize, Arc<Block>>,
    /// Allocations that keep their addresses but count as having no memory.
    pub detached: BTreeMap<usize, Block>,
    quarantine: VecDeque<Block>,
    quarantined_bytes: usize,
    /// Patterns to look for when memory is freed, and whether each has been seen.
    watched: BTreeMap<Vec<u8>, bool>,
}

impl Memory {
    pub fn add(&mut self, block: Block) {
        self.live.insert(block.address(), Arc::new(block));
    }

    /// Registers the caller's memory as pinned, until it is [removed](Self::remove).
    pub fn pin(&mut self, base: NonNull<u8>, bytes: usize, owner: usize) -> Result<(), String> {
        let (start, end) = (base.addr().get(), base.addr().get() + bytes);
        if self
            .live
            .range(..end)
            .next_back()
            .is_some_and(|(first, block)| first + block.bytes > start)
        {
            return Err("some of the range is pinned already".into());
        }
        self.add(Block { space: Space::Pinned, bytes, owner, base, layout: None, blank: 0 });
        Ok(())
    }

    pub fn pinned_bytes(&self) -> usize {
        self.live
            .values()
            .filter(|block| block.space == Space::Pinned)
            .map(|block| block.bytes)
            .sum()
    }

    /// The live allocation that holds a whole range.
    pub fn find(&self, address: usize, bytes: usize) -> Option<&Arc<Block>> {
        let (_, block) = self.live.range(..=address).next_back()?;
        block.spans(address, bytes).then_some(block)
    }

    pub fn was_freed(&self, address: usize) -> bool {
        self.quarantine.iter().chain(self.detached.values()).any(|block| block.spans(address, 1))
    }

    /// Removes the live allocation that starts at `address`. The error describes any misuse of it.
    pub fn remove(&mut self, address: usize) -> Result<Block, String> {
        let block = self.live.remove(&address).expect("the caller found this allocation");
        for (pattern, seen) in &mut self.watched {
            *seen = *seen || block.holds(pattern);
        }
        let block = Arc::try_unwrap(block).map_err(|block| {
            format!("{} bytes were freed while an unfinished command uses them", block.bytes)
        })?;
        block.check_guards().map_err(|what| format!("something {what}"))?;
        block.fill_blank();
        Ok(block)
    }

    /// Quarantines a freed block, releasing the oldest ones beyond the limit.
    pub fn quarantine(&mut self, block: Block) {
        if block.size() <= QUARANTINE_BYTES {
            self.quarantined_bytes += block.size();
            self.quarantine.push_back(block);
        }
        while self.quarantined_bytes > QUARANTINE_BYTES {
            let oldest = self.quarantine.pop_front().expect("the count is of its blocks");
            self.quarantined_bytes -= oldest.size();
        }
    }

    pub fn check_guards(&self, space: Space) -> Result<(), String> {
        let mut blocks = self.live.values().filter(|block| block.space == space);
        blocks.try_for_each(|block| block.check_guards())
    }

    pub fn watch(&mut self, pattern: &[u8]) {
        self.watched.insert(pattern.to_vec(), false);
    }

    pub fn contains(&self, pattern: &[u8]) -> bool {
        self.watched.get(pattern) == Some(&true)
            || self.live.values().any(|block| block.holds(pattern))
    }
}
