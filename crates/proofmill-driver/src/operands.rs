//! What a device's calls take and return: addresses, handles, and a launch's shape and arguments.

/// An address in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DevicePtr(pub u64);

/// A sequence of commands that run in order. It lasts as long as its [`Device`](crate::Device).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub(crate) usize);

/// A marker in a stream, which can be recorded again. It lasts as long as its [`Device`](crate::Device).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event(pub(crate) usize);

/// A loaded kernel. It lasts as long as its [`Device`](crate::Device).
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

/// The value of one kernel parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    /// Anything that holds no pointer, in the layout that the kernel declares.
    Bytes(&'a [u8]),
    /// An address, or null, in the host's byte order.
    Pointer(&'a [u8; 8]),
}

impl<'a> Argument<'a> {
    pub(crate) fn bytes(self) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Pointer(address) => address,
        }
    }
}
