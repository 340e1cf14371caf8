//! The traits that every driver implements.

use std::{ptr::NonNull, sync::Arc, time::Duration};

use crate::{
    Argument, DeviceInfo, DevicePtr, Event, Graphs, Kernel, ManagedMemory, MemoryInfo,
    ModuleSource, Peers, Pinning, Result, Shape, Stream, VirtualMemory,
};

/// A source of devices.
pub trait Driver: Send + Sync {
    /// The visible devices, by ordinal.
    fn devices(&self) -> Result<Vec<DeviceInfo>>;

    /// The driver's version and its compiler's, as text for display. This may load the compiler.
    fn versions(&self) -> [String; 2];

    /// Opens the device with this ordinal.
    fn open(&self, ordinal: usize) -> Result<Arc<dyn Device>>;
}

/// An open device. Any thread may call any method.
///
/// Copies, fills and launches are asynchronous: they run in their stream's order, and streams are
/// ordered among themselves only by events. So each of those methods has the same contract, called
/// *the access rule* below: until the command has finished, the memory that it touches stays
/// allocated, nothing else writes what it reads, and nothing else touches what it writes.
///
/// # Safety
/// The queue's unsafe code relies on every method doing what it says: allocated memory is valid and
/// unshared until it is freed, and work is reported done only when it is.
pub unsafe trait Device: Send + Sync {
    /// Describes the device.
    fn info(&self) -> &DeviceInfo;

    /// Marks the driver unusable, as after a hung kernel. Every later call on any of its devices
    /// returns [`Error::Poisoned`](crate::Error::Poisoned) with this cause, instead of possibly blocking for ever.
    fn poison(&self, cause: &str);

    /// How much memory is free.
    fn memory(&self) -> Result<MemoryInfo>;

    /// Allocates `bytes` (not zero) of uninitialised device memory, aligned to 256.
    fn allocate(&self, bytes: usize) -> Result<DevicePtr>;

    /// Frees device or managed memory.
    ///
    /// # Safety
    /// `ptr` is such an allocation, is freed once, and no unfinished command uses it.
    unsafe fn free(&self, ptr: DevicePtr) -> Result<()>;

    /// Allocates `bytes` (not zero) of uninitialised, page-locked, cacheable host memory, aligned to 256.
    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>>;

    /// As [`allocate_pinned`](Self::allocate_pinned), but full of zeros.
    fn allocate_pinned_zeroed(&self, bytes: usize) -> Result<NonNull<u8>> {
        // SAFETY: the allocation is new and has this size.
        self.allocate_pinned(bytes).inspect(|ptr| unsafe { ptr.write_bytes(0, bytes) })
    }

    /// Frees pinned memory.
    ///
    /// # Safety
    /// `ptr` came from [`allocate_pinned`](Self::allocate_pinned), is freed once, and nothing uses it.
    unsafe fn free_pinned(&self, ptr: NonNull<u8>) -> Result<()>;

    /// Creates a stream that synchronises with no other.
    fn create_stream(&self) -> Result<Stream>;

    /// Creates an event. Only `timed` ones, which cost more, can be given to [`elapsed`](Self::elapsed).
    fn create_event(&self, timed: bool) -> Result<Event>;

    /// Makes `event` mark the end of everything submitted to `stream` so far.
    fn record(&self, stream: Stream, event: Event) -> Result<()>;

    /// Makes later commands on `stream` wait for the most recent recording of `event`.
    fn wait(&self, stream: Stream, event: Event) -> Result<()>;

    /// Whether the work before `event` has finished. It never blocks, so callers can set deadlines.
    fn is_done(&self, event: Event) -> Result<bool>;

    /// The device's time between two finished, timed events.
    fn elapsed(&self, start: Event, end: Event) -> Result<Duration>;

    /// Copies from pinned host memory, which any of the driver's devices may have allocated.
    ///
    /// # Safety
    /// Both ranges lie within allocations of their kinds, and the access rule holds.
    unsafe fn upload(
        &self,
        stream: Stream,
        to: DevicePtr,
        from: *const u8,
        bytes: usize,
    ) -> Result<()>;

    /// Copies from the device to pinned host memory.
    ///
    /// # Safety
    /// Both ranges lie within allocations of their kinds, and the access rule holds.
    unsafe fn download(
        &self,
        stream: Stream,
        to: *mut u8,
        from: DevicePtr,
        bytes: usize,
    ) -> Result<()>;

    /// Copies within the device, or to it from a [peer](Peers).
    ///
    /// # Safety
    /// The ranges are disjoint and lie within allocations of those devices, and the access rule holds.
    unsafe fn copy(
        &self,
        stream: Stream,
        to: DevicePtr,
        from: DevicePtr,
        bytes: usize,
    ) -> Result<()>;

    /// Sets every byte of a range of any kind of memory.
    ///
    /// # Safety
    /// The range lies within an allocation of this device, and the access rule holds.
    unsafe fn fill(&self, stream: Stream, to: DevicePtr, value: u8, bytes: usize) -> Result<()>;

    /// Loads a module, compiling it unless it is cached, and returns `source.kernels` in order.
    /// Calls from several threads compile in parallel.
    fn load(&self, source: &ModuleSource) -> Result<Vec<Kernel>>;

    /// How many blocks of `threads` threads one multiprocessor runs at once.
    fn resident_blocks(&self, kernel: Kernel, threads: u32) -> Result<u32>;

    /// Launches a kernel. The arguments are copied before this returns.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters, with them and `shape` the kernel stays within
    /// allocations of this device, and the access rule holds.
    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        shape: Shape,
        arguments: &[Argument<'_>],
    ) -> Result<()>;

    /// Its graphs, if it has them.
    fn graphs(&self) -> Option<&dyn Graphs> {
        None
    }

    /// Its virtual memory, if the driver exposes that.
    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        None
    }

    /// Its managed memory, if it has that.
    fn managed_memory(&self) -> Option<&dyn ManagedMemory> {
        None
    }

    /// Its way to pin the caller's memory, if it has one.
    fn pinning(&self) -> Option<&dyn Pinning> {
        None
    }

    /// Its access to other devices, if it can have any.
    fn peers(&self) -> Option<&dyn Peers> {
        None
    }
}
