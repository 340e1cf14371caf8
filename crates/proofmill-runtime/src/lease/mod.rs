//! Sharing GPUs between processes, with no daemon.
//!
//! A process holds a GPU by locking a file named after its UUID, so a holder that dies releases the
//! GPU at once. File locks aren't fair, so every waiter and holder also keeps a [`Ticket`] file
//! locked, and a waiter tries to lock a GPU only when no ticket is ahead of its own.
//!
//! Threads share leases through [`SharedLeases`]. Memory can stay on a GPU after a lease ends, and
//! a [`Keeper`] gives it up when the next holder asks.
//!
//! ```
//! use proofmill_runtime::lease::{LockFolder, Request};
//!
//! # let scratch = tempfile::tempdir().unwrap();
//! # let path = scratch.path();
//! let folder = LockFolder::open(path)?;
//! let mut lease = folder.acquire(&Request::new("my job", ["GPU-1234".into()]))?;
//! for batch in 0..10 {
//!     if lease.must_yield()? {
//!         lease.wait_again()?;
//!     }
//!     // A few milliseconds of work.
//! }
//! # Ok::<(), proofmill_runtime::Error>(())
//! ```

mod bellperson;
mod faults;
mod folder;
mod holding;
mod keeper;
mod lock_file;
mod request;
mod shared;
mod ticket;
mod waiting;

pub use bellperson::Bellperson;
pub use folder::LockFolder;
pub use holding::Lease;
pub use keeper::Keeper;
pub use request::Request;
pub use shared::{SharedLeases, Turn};
pub use ticket::{Role, Ticket};

pub use crate::{cancellation::Cancellation, priority::Priority};
