//! Working memory that starts on a cache line and is cleared when dropped, since nearly all of it
//! depends on secret scalars.
#![allow(unsafe_code)]

use std::{
    alloc::{self, Layout},
    fmt,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
};

const LINE: usize = 64;

/// The host has too little memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    /// The size of the request that failed.
    pub bytes: usize,
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "out of host memory: {} bytes were refused", self.bytes)
    }
}

impl std::error::Error for OutOfMemory {}

/// Integers, and aggregates of them.
///
/// # Safety
///
/// All bytes zero must be a valid value, and the alignment at most a cache line.
pub unsafe trait Plain: Copy + Send + Sync {}

macro_rules! plain {
    ($($type:ty),+) => {$(
        // SAFETY: it is made of integers, and aligned to at most 64 bytes.
        unsafe impl Plain for $type {}
    )+};
}

plain!(u8, u16, u32, u64);
#[cfg(target_arch = "x86_64")]
plain!(std::arch::x86_64::__m512i);

// SAFETY: an array is only its elements, with their alignment.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// A slice that starts as zeros, and is cleared when dropped.
pub struct Scratch<T: Plain> {
    allocation: NonNull<u8>,
    layout: Layout,
    first: NonNull<T>,
    len: usize,
}

// SAFETY: it owns its elements as a `Box` would, and they are `Send`.
unsafe impl<T: Plain> Send for Scratch<T> {}
// SAFETY: likewise, they are `Sync`.
unsafe impl<T: Plain> Sync for Scratch<T> {}

impl<T: Plain> Scratch<T> {
    /// The allocation is aligned by hand. Asked for a large alignment, the allocator would write
    /// the zeros itself, on one thread. This way each page is first touched by the thread that uses
    /// it.
    pub fn new(len: usize) -> Result<Self, OutOfMemory> {
        let bytes = len.saturating_mul(size_of::<T>()).saturating_add(LINE);
        let layout = Layout::array::<u8>(bytes).map_err(|_| OutOfMemory { bytes })?;
        // SAFETY: the size is not zero.
        let allocation = unsafe { alloc::alloc_zeroed(layout) };
        let allocation = NonNull::new(allocation).ok_or(OutOfMemory { bytes })?;
        // SAFETY: the offset is less than the line that was added.
        let first = unsafe { allocation.add(allocation.addr().get().wrapping_neg() % LINE) }.cast();
        Ok(Self { allocation, layout, first, len })
    }

    /// Empties the slice so that dropping it clears nothing. The owner must have cleared all that
    /// it wrote.
    pub fn declare_clear(&mut self) {
        self.len = 0;
    }
}

/// Overwrites elements with zeros, in a way that the compiler can't leave out.
pub fn clear<T: Plain>(elements: &mut [T]) {
    // SAFETY: zeros are a valid `T`.
    let zero = unsafe { std::mem::zeroed::<T>() };
    for element in elements {
        // SAFETY: it comes from a reference. The write is volatile so that freeing can't elide it.
        unsafe { std::ptr::write_volatile(element, zero) };
    }
}

impl<T: Plain> Deref for Scratch<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `len` aligned elements follow `first`, and began as zeros, which are valid.
        unsafe { slice::from_raw_parts(self.first.as_ptr(), self.len) }
    }
}

impl<T: Plain> DerefMut for Scratch<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.first.as_ptr(), self.len) }
    }
}

impl<T: Plain> Drop for Scratch<T> {
    fn drop(&mut self) {
        clear(self);
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) };
    }
}

/// Prefetches every cache line of a value.
#[inline(always)]
pub fn prefetch<T>(value: *const T) {
    // The value may start anywhere in a line, so its last byte is asked for too.
    for line in 0..=size_of::<T>().div_ceil(LINE) {
        let address = value.cast::<i8>().wrapping_add((line * LINE).min(size_of::<T>() - 1));
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch reads nothing and can't fault, and every x86-64 processor has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch(address, std::arch::x86_64::_MM_HINT_T1)
        };
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch reads nothing and can't fault.
        unsafe {
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
        };
        let _ = address;
    }
}
