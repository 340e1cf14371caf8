//! The traits that the real driver and the emulator implement.

use std::{fmt, ptr::NonNull, sync::Arc, time::Duration};

use crate::{Arch, Error, ModuleSource, Result};

/// A CUDA release, as a driver or a compiler reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// 12 for CUDA 12.4.
    pub major: u32,
    /// 4 for CUDA 12.4.
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// What is known of a device without opening it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its position among the driver's visible devices.
    pub ordinal: usize,
    /// The product name.
    pub name: String,
    /// Its identity across processes, as `nvidia-smi -L` prints it.
    pub uuid: String,
    /// The compute capability.
    pub arch: Arch,
    /// The number of streaming multiprocessors.
    pub multiprocessors: u32,
    /// The size of its memory.
    pub total_bytes: usize,
    /// The multiprocessors' highest clock rate, in hertz.
    pub clock: u64,
    /// The memory's peak bandwidth, in bytes a second.
    pub bandwidth: u64,
}

impl DeviceInfo {
    /// Fails with the reason if the kernels can't run on it.
    pub fn check_support(&self) -> Result<()> {
        if self.arch >= Arch::MINIMUM {
            return Ok(());
        }
        Err(Error::Unusable(format!(
            "{} can't be used: it is {}, and the kernels need {}; use a Turing or later GPU, or the CPU",
            self.name,
            self.arch,
            Arch::MINIMUM
        )))
    }
}

/// A device's memory at one moment, counting every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// What can still be allocated.
    pub free_bytes: usize,
    /// The size of the memory.
    pub total_bytes: usize,
}

/// An address in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DevicePtr(pub u64);

/// A sequence of commands that run in order. It lasts as long as its [`Device`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub(crate) usize);

/// A marker in a stream, which can be recorded again. It lasts as long as its [`Device`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event(pub(crate) usize);

/// A loaded kernel. It lasts as long as its [`Device`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel(pub(crate) usize);

/// A one-dimensional grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Shape {
    /// The number of blocks, at least one.
    pub blocks: u32,
    /// Threads in each block, from 1 to 1024.
    pub threads: u32,
}

impl Shape {
    /// A grid of `blocks` blocks with `threads` threads each.
    pub const fn new(blocks: u32, threads: u32) -> Self {
        Self { blocks, threads }
    }
}

/// The bytes of one kernel parameter, in the layout that the kernel declares.
pub type Argument<'a> = &'a [u8];

/// One step of a [`Graph`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GraphStep<'a> {
    /// What to launch.
    pub kernel: Kernel,
    /// Its grid.
    pub shape: Shape,
    /// Its arguments.
    pub arguments: Vec<Argument<'a>>,
}

impl<'a> GraphStep<'a> {
    /// One launch.
    pub fn new(kernel: Kernel, shape: Shape, arguments: Vec<Argument<'a>>) -> Self {
        Self { kernel, shape, arguments }
    }
}

/// A sequence of launches that is submitted in one call. It lasts until it is destroyed, or as long
/// as its [`Device`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Graph(pub(crate) usize);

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
    /// returns [`Error::Poisoned`] with this cause, instead of possibly blocking for ever.
    fn poison(&self, cause: &str);

    /// How much memory is free.
    fn memory(&self) -> Result<MemoryInfo>;

    /// Allocates `bytes` (not zero) of uninitialised device memory, aligned to 256.
    fn allocate(&self, bytes: usize) -> Result<DevicePtr>;

    /// Like [`allocate`](Self::allocate), for memory that the host can use at the same address. The
    /// driver allows oversubscription, which can hang it, so the caller must stay within the free
    /// memory.
    fn allocate_managed(&self, bytes: usize) -> Result<DevicePtr>;

    /// Frees device or managed memory.
    ///
    /// # Safety
    /// `ptr` is such an allocation, is freed once, and no unfinished command uses it.
    unsafe fn free(&self, ptr: DevicePtr) -> Result<()>;

    /// Whether this allocation can be [detached](Self::detach). Small ones may not be.
    fn is_detachable(&self, ptr: DevicePtr) -> bool;

    /// Frees an allocation's physical memory and loses its contents, but keeps its virtual
    /// addresses. The allocation must still be [freed](Self::free).
    ///
    /// # Safety
    /// `ptr` is a detachable allocation, which no command uses until it is attached again.
    unsafe fn detach(&self, ptr: DevicePtr) -> Result<()>;

    /// Maps uninitialised memory behind a detached allocation. It ignores any other allocation.
    fn attach(&self, ptr: DevicePtr) -> Result<()>;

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

    /// Page-locks the caller's own memory, which this device can then [`upload`](Self::upload) from. It
    /// fails if any of it is locked already.
    ///
    /// # Safety
    /// The range is whole pages, which stay allocated until [`unpin`](Self::unpin) succeeds.
    unsafe fn pin(&self, ptr: NonNull<u8>, bytes: usize) -> Result<()>;

    /// Undoes a [`pin`](Self::pin).
    ///
    /// # Safety
    /// `ptr` starts a range that this device has pinned, and no unfinished command uses it.
    unsafe fn unpin(&self, ptr: NonNull<u8>) -> Result<()>;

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

    /// Lets [`copy`](Self::copy) read the memory of the device with this ordinal. Returns false if
    /// the two aren't connected as peers. A device always has access to its own ordinal.
    fn enable_peer_access(&self, ordinal: usize) -> Result<bool>;

    /// Copies within the device, or to it from a [peer](Self::enable_peer_access).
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

    /// Prepares launches to run one after another. The arguments are copied before this returns.
    ///
    /// # Safety
    /// Each step's arguments match its kernel's parameters.
    unsafe fn create_graph(&self, steps: &[GraphStep<'_>]) -> Result<Graph>;

    /// Submits a graph's launches.
    ///
    /// # Safety
    /// As for a [`launch`](Self::launch) of each step.
    unsafe fn launch_graph(&self, stream: Stream, graph: Graph) -> Result<()>;

    /// Frees a graph. Launches of it that have been submitted still finish.
    fn destroy_graph(&self, graph: Graph) -> Result<()>;
}
