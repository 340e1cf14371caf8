//! The scratch memory that a job's MSMs pass from one to the next.
//!
//! Sorting and chaining a long slice takes gibibytes, which hold secrets. Clearing them after every slice
//! would add a twentieth to a proof. So they are cleared when the host next waits for a result, since the GPU
//! then has little to do, and at the latest when the job ends.

use std::{mem, sync::Arc};

use parking_lot::Mutex;
use proofmill_runtime::{Held, Region, Scratch};

use crate::{Result, Secrecy, gpu::Card};

/// What scratch is for. Each has a size of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Digits,
    Entries,
    /// Needed within one operation.
    Temporary,
}

struct Block {
    /// The GPU, and what the block is for.
    class: (usize, Purpose, Secrecy),
    bytes: usize,
    scratch: Scratch,
}

#[derive(Default)]
struct State {
    /// How many calls of [`Workspace::during`] are running. With none, nothing is kept.
    runs: usize,
    idle: Vec<Block>,
}

#[derive(Clone, Default)]
pub(crate) struct Workspace(Arc<Mutex<State>>);

impl Workspace {
    /// Keeps scratch for reuse while `work` runs.
    pub(crate) fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.lock().runs += 1;
        scopeguard::defer! {
            self.0.lock().runs -= 1;
            self.clear();
        }
        work()
    }

    /// Releases the idle scratch, after the commands that are already recorded.
    pub(crate) fn clear(&self) {
        let idle = mem::take(&mut self.0.lock().idle);
        drop(idle);
    }

    /// Arrays of these sizes in bytes. If they take a new block that will be kept, it has at least the
    /// `usual` size, which serves the job's later slices too.
    pub(crate) fn take<const N: usize>(
        &self,
        card: Card<'_>,
        (name, purpose, secrecy): (&str, Purpose, Secrecy),
        sizes: [usize; N],
        usual: impl FnOnce() -> usize,
    ) -> Result<Arrays<N>> {
        let (class, bytes, plan) =
            ((card.index, purpose, secrecy), total_bytes(&sizes), &card.gpu.plan);
        let mut state = self.0.lock();
        // When memory is tight, other things need it between slices.
        let home = (state.runs > 0 && !plan.tiling.is_tight).then(|| self.clone());
        let idle = state.idle.extract_if(.., |block| block.class == class).next();
        drop(state);
        let mut block = idle.filter(|block| block.bytes >= bytes).unwrap_or_else(|| {
            let bytes = if home.is_some() { bytes.max(usual()) } else { bytes };
            Block {
                class,
                bytes,
                scratch: card.gpu.memory().scratch(&plan.placement, card.index, bytes, secrecy),
            }
        });
        Ok(Arrays {
            held: block.scratch.hold(name)?,
            sizes,
            _loan: Loan { block: Some(block), home },
        })
    }
}

/// The size of a block that holds these arrays. Each starts at a multiple of 256 bytes, as a buffer does.
pub(crate) fn total_bytes(sizes: &[usize]) -> usize {
    sizes.iter().map(|size| size.next_multiple_of(256)).sum()
}

/// Returns a block to its workspace when dropped.
struct Loan {
    block: Option<Block>,
    home: Option<Workspace>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(mut state) = self.home.as_ref().map(|home| home.0.lock())
            && state.runs > 0
        {
            state.idle.extend(self.block.take());
        }
    }
}

/// Arrays of arbitrary bytes, in one block of scratch.
pub(crate) struct Arrays<const N: usize> {
    held: Held,
    sizes: [usize; N],
    _loan: Loan,
}

impl<const N: usize> Arrays<N> {
    pub(crate) fn each(&self) -> [Region<'_>; N] {
        split(self.held.region(), self.sizes)
    }
}

/// The arrays of a block of their [total size](total_bytes).
pub(crate) fn split<const N: usize>(block: Region<'_>, sizes: [usize; N]) -> [Region<'_>; N] {
    std::array::from_fn(|index| {
        let start = total_bytes(&sizes[..index]);
        block.part(start..start + sizes[index])
    })
}
