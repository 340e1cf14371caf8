//! Grids, and splitting them into launches of about 5 ms, between which a job can yield.

use proofmill_driver::{DeviceInfo, Kernel, Shape};
use proofmill_runtime::{Launch, Receipt};

use super::Card;
use crate::{Gpu, Packed, Program, Result, gpu::context::library};

/// A count as a kernel takes it. Every length is checked on allocation, so it fits.
pub(super) fn narrow(count: usize) -> u32 {
    u32::try_from(count).expect("a kernel's count fits 32 bits")
}

/// Adds the other arguments to a launch that has its first ones, and records it.
pub(super) type Record<'a> = dyn Fn(Launch<'static>) -> Result<Receipt> + 'a;

/// A kernel, and all the blocks that an operation needs of it.
pub(super) struct Grid {
    label: &'static str,
    kernel: Kernel,
    pub(super) blocks: usize,
    threads: usize,
    /// A split grid's launches have a multiple of this many blocks.
    granule: usize,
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

impl<'a> Card<'a> {
    pub(crate) fn info(self) -> &'a DeviceInfo {
        self.queue.device().info()
    }

    /// A grid of one block. The label names the phase that it belongs to in a profile.
    pub(super) fn grid(
        self,
        label: &'static str,
        program: &Program,
        name: &str,
        threads: usize,
    ) -> Result<Grid> {
        Ok(Grid {
            label,
            kernel: library::kernel(self, program, name)?,
            blocks: 1,
            threads,
            granule: 1,
        })
    }

    /// How many of the grid's blocks the GPU runs at once.
    pub(super) fn wave(self, grid: &Grid) -> Result<usize> {
        let device = self.queue.device();
        let resident = device.resident_blocks(grid.kernel, narrow(grid.threads))?.max(1);
        Ok((resident * device.info().multiprocessors) as usize)
    }

    /// The same grid, to be split into whole waves. That suits threads that each take much of a launch's time.
    pub(super) fn in_waves(self, grid: Grid) -> Result<Grid> {
        Ok(Grid { granule: self.wave(&grid)?, ..grid })
    }

    pub(crate) fn multiprocessors(self) -> u32 {
        self.info().multiprocessors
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
    pub(super) unsafe fn launch_split<'b>(
        self,
        grid: &Grid,
        products: f64,
        arguments: &dyn Fn(Launch<'b>) -> Launch<'b>,
    ) -> Result<()> {
        self.by_blocks(grid, products, &|launch| {
            // SAFETY: the caller vouches for every range of blocks.
            Ok(unsafe { self.queue.launch(arguments(launch)) }?)
        })
    }

    /// Like [`launch_split`](Self::launch_split), for launches that hold their inputs only while they are
    /// recorded. The job may be paused between two, and another can then have that memory at once.
    pub(super) fn by_blocks(self, grid: &Grid, products: f64, record: &Record<'_>) -> Result<()> {
        let step = grid.blocks.div_ceil(self.launches(products));
        let step = if step < grid.blocks { step / grid.granule * grid.granule } else { step }
            .max(grid.granule);
        self.launch_each(grid.blocks.div_ceil(step), products, &|number| {
            let first = number * step;
            record(grid.part(step.min(grid.blocks - first)).u32(narrow(first)))
        })
    }

    /// Like [`by_blocks`](Self::by_blocks), for a kernel that splits its own work. Each of at most
    /// `max_parts` launches has the whole grid, and is first told its number and how many there are.
    pub(super) fn by_parts(
        self,
        grid: &Grid,
        products: f64,
        max_parts: usize,
        record: &Record<'_>,
    ) -> Result<()> {
        let parts = self.launches(products).min(max_parts);
        self.launch_each(parts, products, &|number| {
            record(grid.whole().u32(narrow(number)).u32(narrow(parts)))
        })
    }

    fn launch_each(
        self,
        parts: usize,
        products: f64,
        part: &dyn Fn(usize) -> Result<Receipt>,
    ) -> Result<()> {
        let Gpu { context, plan, job } = self.gpu;
        let size = products / parts as f64 / plan.tuning.launch_size(self.multiprocessors());
        for number in 0..parts {
            job.throttle(context, plan, self.index, size, || part(number))?;
            if parts > 1 {
                self.queue.flush()?;
            }
        }
        Ok(())
    }
}
