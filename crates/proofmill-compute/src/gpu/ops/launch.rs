//! Grids, and splitting them into launches of about 5 ms, between which a job can yield.

use proofmill_driver::{Kernel, Shape};
use proofmill_runtime::Launch;

use super::Card;
use crate::{Gpu, Packed, Program, Result, gpu::context::library};

/// A count as a kernel takes it. Every length is checked on allocation, so it fits.
pub(super) fn narrow(count: usize) -> u32 {
    u32::try_from(count).expect("a kernel's count fits 32 bits")
}

/// A kernel, and all the blocks that an operation needs of it.
pub(super) struct Grid {
    label: &'static str,
    kernel: Kernel,
    pub(super) blocks: usize,
    threads: usize,
}

impl Grid {
    pub(super) fn with_blocks(self, blocks: usize) -> Self {
        Self { blocks, ..self }
    }

    /// Enough blocks for this many threads.
    pub(super) fn with_threads(self, threads: usize) -> Self {
        Self { blocks: threads.div_ceil(self.threads), ..self }
    }

    /// A launch of the whole grid, which must not be empty.
    pub(super) fn whole<'a>(&self) -> Launch<'a> {
        self.part(self.blocks)
    }

    fn part<'a>(&self, blocks: usize) -> Launch<'a> {
        Launch::new(self.label, self.kernel, Shape::new(narrow(blocks), narrow(self.threads)))
    }
}

pub(super) fn packed<T: Packed>(value: &T) -> Vec<u8> {
    let mut bytes = vec![0; T::BYTES];
    value.pack(&mut bytes);
    bytes
}

impl Card<'_> {
    /// A grid of one block. The label names the phase that it belongs to in a profile.
    pub(super) fn grid(
        self,
        label: &'static str,
        program: &Program,
        name: &str,
        threads: usize,
    ) -> Result<Grid> {
        Ok(Grid { label, kernel: library::kernel(self, program, name)?, blocks: 1, threads })
    }

    /// How many of the grid's blocks the GPU runs at once.
    pub(super) fn wave(self, grid: &Grid) -> Result<usize> {
        let device = self.queue.device();
        let resident = device.resident_blocks(grid.kernel, narrow(grid.threads))?.max(1);
        Ok((resident * device.info().multiprocessors) as usize)
    }

    pub(super) fn multiprocessors(self) -> u32 {
        self.queue.device().info().multiprocessors
    }

    /// How many launches this much work is split into.
    pub(super) fn launches(self, products: f64) -> usize {
        self.gpu.tuning().launches(products, self.multiprocessors())
    }

    /// Runs a grid as equal launches, as many as its cost in `products` needs, each in a batch of its
    /// own. The kernel's first parameter is the launch's first block; `arguments` adds the rest.
    ///
    /// # Safety
    /// As for [`Queue::launch`](proofmill_runtime::Queue::launch), with any range of the grid's blocks.
    pub(super) unsafe fn launch_split<'a>(
        self,
        grid: &Grid,
        products: f64,
        arguments: &dyn Fn(Launch<'a>) -> Launch<'a>,
    ) -> Result<()> {
        let Gpu { context, plan, job } = self.gpu;
        let step = grid.blocks.div_ceil(self.launches(products)).max(1);
        let full_size = plan.tuning.launch_size(self.multiprocessors());
        let size = products * step as f64 / grid.blocks as f64 / full_size;
        for first in (0..grid.blocks).step_by(step) {
            let launch = arguments(grid.part(step.min(grid.blocks - first)).u32(narrow(first)));
            job.throttle(context, plan, self.index, size, || {
                // SAFETY: the caller vouches for every range of blocks.
                Ok(unsafe { self.queue.launch(launch) }?)
            })?;
            if step < grid.blocks {
                self.queue.flush()?;
            }
        }
        Ok(())
    }
}
