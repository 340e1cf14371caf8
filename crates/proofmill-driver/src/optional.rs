//! What only some devices can do. The runtime is slower or needs more memory without these, and still right.

use std::ptr::NonNull;

use crate::{Argument, DevicePtr, Kernel, Result, Shape, Stream};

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
/// as its [`Device`](crate::Device).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Graph(pub(crate) usize);

/// Submitting many launches in one call.
///
/// # Safety
/// As for [`Device`](crate::Device).
pub unsafe trait Graphs {
    /// Prepares launches to run one after another. The arguments are copied before this returns.
    ///
    /// # Safety
    /// Each step's arguments match its kernel's parameters.
    unsafe fn create_graph(&self, steps: &[GraphStep<'_>]) -> Result<Graph>;

    /// Submits a graph's launches.
    ///
    /// # Safety
    /// As for a [`launch`](crate::Device::launch) of each step.
    unsafe fn launch_graph(&self, stream: Stream, graph: Graph) -> Result<()>;

    /// Frees a graph. Launches of it that have been submitted still finish.
    fn destroy_graph(&self, graph: Graph) -> Result<()>;
}

/// Freeing the memory behind addresses that stay valid.
///
/// # Safety
/// As for [`Device`](crate::Device).
pub unsafe trait VirtualMemory {
    /// Whether this allocation can be [detached](Self::detach). Small ones may not be.
    fn is_detachable(&self, ptr: DevicePtr) -> bool;

    /// Frees an allocation's physical memory and loses its contents, but keeps its virtual
    /// addresses. The allocation must still be [freed](crate::Device::free).
    ///
    /// # Safety
    /// `ptr` is a detachable allocation, which no command uses until it is attached again.
    unsafe fn detach(&self, ptr: DevicePtr) -> Result<()>;

    /// Maps uninitialised memory behind a detached allocation. It ignores any other allocation.
    fn attach(&self, ptr: DevicePtr) -> Result<()>;
}

/// Memory that the driver moves between the host and the device.
///
/// # Safety
/// As for [`Device`](crate::Device).
pub unsafe trait ManagedMemory {
    /// Like [`allocate`](crate::Device::allocate), for memory that the host can use at the same address. The
    /// driver allows oversubscription, which can hang it, so the caller must stay within the free
    /// memory.
    fn allocate_managed(&self, bytes: usize) -> Result<DevicePtr>;
}

/// Uploading from memory that the driver did not allocate.
///
/// # Safety
/// As for [`Device`](crate::Device).
pub unsafe trait Pinning {
    /// Page-locks the caller's own memory, which this device can then [`upload`](crate::Device::upload) from. It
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
}

/// Copying directly between devices.
///
/// # Safety
/// As for [`Device`](crate::Device).
pub unsafe trait Peers {
    /// Lets [`copy`](crate::Device::copy) read the memory of the device with this ordinal. Returns false if
    /// the two aren't connected as peers. A device always has access to its own ordinal.
    fn enable_peer_access(&self, ordinal: usize) -> Result<bool>;
}
