//! The sizes of the batch-affine kernel in `kernels/chains.cu`, for a group and an architecture.

use ark_ff::Field;
use proofmill_driver::Arch;

use crate::{Group, Packed, algebra::can_be_lazy, cost::coordinate_cost};

/// The shared memory of a block on consumer cards since Ampere.
const COMPACT_SHARED_BYTES: usize = 99 << 10;

/// The size of a block of batch-affine accumulation. A multiprocessor holds one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Block {
    /// As large as the architecture's shared memory and registers allow.
    #[default]
    Largest,
    /// No larger than on a card with 100 KiB of shared memory.
    Compact,
}

/// A group that the kernel takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChainShape {
    /// The size of an element of the prime field.
    pub(crate) field_bytes: usize,
    pub(crate) degree: usize,
    pub(crate) coordinate_cost: f64,
}

impl ChainShape {
    pub(crate) fn of<G: Group>() -> Option<Self> {
        let degree = G::BaseField::extension_degree() as usize;
        let field_bytes = G::BaseField::BYTES / degree;
        let is_lazy = can_be_lazy::<<G::BaseField as Field>::BasePrimeField>();
        let shape = Self { field_bytes, degree, coordinate_cost: coordinate_cost::<G>() };
        (is_lazy && degree <= 2 && matches!(field_bytes, 32 | 48)).then_some(shape)
    }

    pub(crate) fn point_bytes(self) -> usize {
        2 * self.degree * self.field_bytes
    }

    /// Half an addition: two coordinates, and over an extension a norm.
    pub(crate) fn record_bytes(self) -> usize {
        self.point_bytes() + (self.degree - 1) * self.field_bytes
    }

    /// A thread's shared memory: a record, two points and a few words, in an odd number of 16 bytes.
    pub(crate) fn stage_bytes(self) -> usize {
        (self.record_bytes() + 2 * self.point_bytes() + 16) | 16
    }

    pub(crate) fn threads(self, arch: Arch, block: Block) -> usize {
        // With more threads, each would have too few registers for an addition.
        let max_threads = match self.point_bytes() {
            ..=96 => 512,
            97..=128 => 384,
            _ => 256,
        };
        let shared_bytes = match block {
            Block::Largest => arch.shared_bytes(),
            Block::Compact => arch.shared_bytes().min(COMPACT_SHARED_BYTES),
        };
        let fits = |&threads: &usize| {
            threads <= max_threads && threads * self.stage_bytes() <= shared_bytes
        };
        // The block's inversion takes 96 or 128 threads times a power of two.
        [512, 384, 256, 192, 128, 96].into_iter().find(fits).expect("96 stages fit 64 KiB")
    }
}
