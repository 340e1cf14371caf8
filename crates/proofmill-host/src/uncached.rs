//! Non-temporal stores, which fill staging memory without leaving it in the CPU's caches.
//!
//! A GPU reads cache lines that are dirty in a core's cache at less than half the bus's speed.

#![allow(unsafe_code)]

use std::hint::black_box;

/// Small enough to stay in the first-level cache, and a whole number of lines for any element.
const BATCH_ELEMENTS: usize = 64;

/// Fills `out` with one element for each of `items`, for a GPU to read. `pack` writes one element.
///
/// # Panics
/// If `out` isn't the size of that many elements.
pub fn write_uncached<T>(
    out: &mut [u8],
    items: &[T],
    element_bytes: usize,
    pack: impl Fn(&T, &mut [u8]),
) {
    assert_eq!(out.len(), items.len() * element_bytes);
    let mut batch = vec![0; BATCH_ELEMENTS * element_bytes];
    scopeguard::defer!(store_fence());
    for (out, items) in out.chunks_mut(batch.len()).zip(items.chunks(BATCH_ELEMENTS)) {
        batch
            .chunks_exact_mut(element_bytes)
            .zip(items)
            .for_each(|(bytes, item)| pack(item, bytes));
        // SAFETY: `out` is borrowed until this function ends, which runs the fence.
        unsafe { stream(out, &batch[..out.len()]) };
    }
    // The items may be secret.
    batch.fill(0);
    black_box(&batch);
}

/// Fills `out` with zeros. It takes half the time of `fill`, which reads each cache line first.
pub fn clear_uncached(out: &mut [u8]) {
    let zeros = [0; 4096];
    scopeguard::defer!(store_fence());
    for out in out.chunks_mut(zeros.len()) {
        // SAFETY: `out` is borrowed until this function ends, which runs the fence.
        unsafe { stream(out, &zeros[..out.len()]) };
    }
}

/// Orders this thread's non-temporal stores before its later accesses.
fn store_fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Copies between slices of one length.
///
/// # Safety
/// Nothing touches `out` until this thread has called [`store_fence`].
unsafe fn stream(out: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if out.len() == from.len()
        && out.len().is_multiple_of(16)
        && out.as_ptr().addr().is_multiple_of(16)
    {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
        for (out, from) in out.chunks_exact_mut(16).zip(from.chunks_exact(16)) {
            // SAFETY: each chunk has 16 bytes, `out` is aligned, and the caller fences.
            unsafe {
                _mm_stream_si128(out.as_mut_ptr().cast(), _mm_loadu_si128(from.as_ptr().cast()))
            };
        }
        return;
    }
    out.copy_from_slice(from);
}
