//! What a plan needs to know of its GPUs.

use proofmill_driver::DeviceInfo;
use proofmill_runtime::Memory;

/// The 256-bit products that a multiprocessor does in a cycle, as measured on Hopper.
const PRODUCTS_PER_CYCLE: f64 = 0.226;
/// The part of the memory's peak bandwidth that scattered points and long runs together reach.
const USEFUL_BANDWIDTH: f64 = 0.7;

/// The speeds of a GPU. For several, it has the largest size and the slowest memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hardware {
    pub(crate) multiprocessors: u32,
    /// What the memory moves in the time of one 256-bit product.
    pub(crate) bytes_per_product: f64,
    /// Whether the kernels of batch-affine accumulation run on it.
    pub(crate) runs_chains: bool,
    pub(crate) max_allocation_bytes: usize,
}

impl Hardware {
    /// An H100.
    pub(crate) const LARGE: Self = Self {
        multiprocessors: 132,
        bytes_per_product: 40.0,
        runs_chains: true,
        max_allocation_bytes: 80 << 30,
    };

    pub(crate) fn of(memory: &Memory) -> Self {
        let bytes_per_product = |info: &DeviceInfo| {
            let products = f64::from(info.multiprocessors) * info.clock as f64 * PRODUCTS_PER_CYCLE;
            USEFUL_BANDWIDTH * info.bandwidth as f64 / products.max(1.0)
        };
        let infos = || memory.queues().iter().map(|queue| queue.device().info());
        Self {
            multiprocessors: infos().map(|info| info.multiprocessors).fold(1, u32::max),
            bytes_per_product: infos().map(bytes_per_product).fold(f64::INFINITY, f64::min),
            runs_chains: infos().all(|info| info.target.cuda().is_some()),
            max_allocation_bytes: infos()
                .map(|info| info.max_allocation_bytes)
                .fold(usize::MAX, usize::min),
        }
    }
}

/// Each GPU's number of multiprocessors, which stands for its speed.
pub(crate) fn speeds(memory: &Memory) -> Vec<f64> {
    memory.queues().iter().map(|queue| f64::from(queue.device().info().multiprocessors)).collect()
}

pub(crate) fn normalized(weights: &[f64]) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}
