//! The wrapper of `kernels/tree.cu`, and how its lanes share the GPUs' memory.

use proofmill_host::write_uncached;
use proofmill_runtime::STAGING_BYTES;

use super::{Card, Gpu, Program, division::power_of_two_within, launch::narrow};
use crate::{
    Error, Result,
    Secrecy::Public,
    checksum::{self, CHECKSUM_BYTES},
    rows::{NODE_BYTES, Rows, SUBTREE_BYTES, SUBTREE_HEIGHT},
};

/// Hashing a node takes as long as this many products.
const PRODUCTS_PER_NODE: f64 = 8.0;
/// A lane has its leaves on the GPU, and as much for their rows and checksums.
const LEAST_LANE_BYTES: usize = 2 * SUBTREE_BYTES;
/// Even on few cores, one lane of a GPU should read while another hashes.
const LEAST_LANES_EACH: usize = 2;
/// This many subtrees are summed and then staged, while they are still in the core's cache.
const STAGED_AT_ONCE: usize = 16;

impl Gpu {
    /// How many lanes there are room for, and the bytes of leaves that each has on a GPU at a time.
    pub(crate) fn tree_lanes(&self, most_lanes: usize) -> Result<(usize, usize)> {
        let gpus = self.cards().count();
        let each = rayon::current_num_threads()
            .div_ceil(gpus)
            .max(LEAST_LANES_EACH)
            .min(most_lanes / gpus)
            .max(1);
        let wanted =
            self.memory.capacity().into_iter().map(|room| room.min(each * 2 * STAGING_BYTES));
        self.ask_for(&Vec::from_iter(wanted))?;
        let available = self.memory.available()?.into_iter().min().expect("there is a GPU");
        if available < LEAST_LANE_BYTES {
            return Err(Error::TooLittleMemory { minimum: LEAST_LANE_BYTES, available });
        }
        let each = each.min(available / LEAST_LANE_BYTES);
        let piece = power_of_two_within(available / (2 * each)).min(STAGING_BYTES);
        Ok((each * gpus, piece))
    }

    pub(crate) fn hash_subtrees(
        &self,
        lane: usize,
        leaves: &[u8],
        piece: usize,
        rows: &mut Rows,
    ) -> Result<bool> {
        self.card(lane % self.cards().count()).subtrees(leaves, piece, rows)
    }

    pub(crate) fn give_way(&self) -> Result<()> {
        self.checkpoint()
    }
}

impl Card<'_> {
    /// Hashes the leaves twice: once for the rows, and once for a checksum of the leaves that the GPU
    /// read and the rows that it computed. The host sums the leaves that it sent and the rows that it
    /// received. So a fault in the upload, in either kernel or in the download makes the two differ, and
    /// the result is then false.
    ///
    /// It uses no rayon, since a lane is a thread of its own.
    pub(super) fn subtrees(self, leaves: &[u8], piece: usize, rows: &mut Rows) -> Result<bool> {
        let (input, output) =
            (self.allocate("leaves", piece, 1, Public)?, self.allocate("rows", piece, 1, Public)?);
        for (start, leaves) in (0..).step_by(piece).zip(leaves.chunks(piece)) {
            self.gpu.checkpoint()?;
            let (len, count, lowest) = (leaves.len(), leaves.len() / SUBTREE_BYTES, rows.lowest);
            // A subtree has one node fewer above its leaves than it has leaves, so its checksum fits too.
            let rows_end = (len >> (lowest - 1)) - (len >> SUBTREE_HEIGHT);
            let end = rows_end + count * CHECKSUM_BYTES;
            let (from, mut expected) = (input.all().part(0..len), vec![0; count]);
            self.queue.upload_over(from, |staging| stage(staging, leaves, &mut expected))?;
            for (kernel, range) in [("subtrees", 0..rows_end), ("checksums", rows_end..end)] {
                let grid = self
                    .grid("hash", &Program::trees(), kernel, 1 << (SUBTREE_HEIGHT - 1))?
                    .with_blocks(count);
                let (to, products) =
                    (output.all().part(range), (len / NODE_BYTES) as f64 * PRODUCTS_PER_NODE);
                // SAFETY: there is a subtree of leaves for each block, and room for each row that is
                // kept or for each checksum.
                unsafe {
                    self.launch_sliced(&grid, products, |launch| {
                        launch.writes(to).reads(from).u32(narrow(count)).u32(lowest)
                    })
                }?;
            }
            let mut agrees = false;
            self.queue.download(output.all().part(0..end))?.wait(|mut bytes| {
                for (height, row) in (lowest..).zip(&mut rows.rows) {
                    let own = bytes.split_off(..len >> height).expect("the download has each row");
                    let row = &mut row[start >> height..][..own.len()];
                    row.copy_from_slice(own);
                    checksum::add_row(&mut expected, height, row);
                }
                agrees = expected.iter().map(|sum| sum.to_le_bytes()).eq(bytes
                    .as_chunks()
                    .0
                    .iter()
                    .copied());
            })?;
            if !agrees {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Copies subtrees' leaves to staging memory, and adds them to their checksums.
fn stage(staging: &mut [u8], leaves: &[u8], checksums: &mut [u64]) {
    const BYTES: usize = STAGED_AT_ONCE * SUBTREE_BYTES;
    let parts = staging.chunks_mut(BYTES).zip(leaves.chunks(BYTES));
    for ((staging, leaves), checksums) in parts.zip(checksums.chunks_mut(STAGED_AT_ONCE)) {
        checksum::add_row(checksums, 0, leaves);
        let copy = |node: &[u8; NODE_BYTES], out: &mut [u8]| out.copy_from_slice(node);
        write_uncached(staging, leaves.as_chunks().0, NODE_BYTES, copy);
    }
}
