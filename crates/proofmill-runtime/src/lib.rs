//! The GPU runtime beneath proofmill. It knows no mathematics.
//!
//! A [`Queue`] owns one device. Any thread records commands on it, each naming the [`Region`]s of
//! [`Buffer`]s that it reads and writes. The commands behave as if they ran in the order recorded;
//! the queue spreads those that are independent over several streams. Only reading a result waits.
//!
//! A [`Memory`] manages the memory of one or more queues. Its [`Slot`]s are split into pages, which
//! are spread over the GPUs and spilled to the host when memory is short. [`Slots`] names them.
//!
//! A [`lease`] keeps other processes off a GPU, and [`tune`] finds and stores the fastest of a
//! program's approved settings.
//!
//! `examples/queue.rs` and `examples/memory.rs` are complete programs.
//!
//! # Lock order
//!
//! A thread that holds one of these mutexes takes only those that come after it:
//!
//! 1. A shared lease's `lease`, then its `yielded`. No later lock is taken under either.
//! 2. A [`Memory`]'s page table. It may be held while waiting for a queue.
//! 3. A queue's list of loans, or one loan's `pages`, which may be held while waiting for that queue.
//! 4. One queue's state. Closures and the submitter's callback run without it.
//! 5. An emulated device's `streams`. Under it comes either the emulated machine's `state`, or a
//!    module's list of `copies` and then one copy. OpenCL's driver has `ADDRESSES`, and one lock for each event,
//!    kernel and stream's pattern; only leaves are taken under those.
//!
//! The emulator also adds to `SOURCES` while it holds the cell of the module that it is building.
//! Every other lock is a leaf, under which nothing is locked: the admission gate, the list of shared
//! leases, and the driver's tables of handles, allocations, commands and compilers.

mod cancellation;
mod error;
pub mod lease;
mod memory;
mod priority;
mod queue;
mod timeline;
pub mod tune;

pub use error::{Error, Result};
pub use memory::{
    Admission, Held, Memory, Placement, Replica, Reservation, STREAM_BUFFERS, Scratch, Slot, Slots,
    Usage, Writes,
};
pub use queue::{
    Buffer, Download, Launch, Lent, MemoryUse, Outcome, Queue, QueueOptions, Receipt, Region,
    STAGING_BYTES, Secrecy, Space, Statistics, Submitter, Subscription, footprint,
};
pub use timeline::{Profiling, Span, Timeline};
