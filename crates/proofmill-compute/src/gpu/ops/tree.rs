//! The wrapper of `kernels/tree.cu`, and how its lanes share the GPUs' memory.

use proofmill_host::write_uncached;
use proofmill_runtime::STAGING_BYTES;

use super::launch::narrow;
use crate::{
    Error, Gpu, Program, Result,
    Secrecy::Public,
    checksum::{self, CHECKSUM_BYTES},
    gpu::{Card, context::self_test::under_test, plan::tiling::floor_power_of_two},
    rows::{NODE_BYTES, SUBTREE_BYTES, SUBTREE_HEIGHT, SubtreeRows},
};

/// Hashing a node takes as long as this many products.
const PRODUCTS_PER_NODE: f64 = 8.0;
/// A lane has its leaves on the GPU, and as much for their rows and checksums.
const MIN_LANE_BYTES: usize = 2 * SUBTREE_BYTES;
/// Even on few cores, one lane of a GPU should read while another hashes.
const MIN_LANES_PER_GPU: usize = 2;
/// The leaves of this many subtrees are checksummed and then staged, while they are still in the
/// core's cache.
const STAGED_AT_ONCE: usize = 16;

/// How many lanes there are room for, and the bytes of leaves that each has on a GPU at a time.
pub(crate) fn lanes(gpu: &Gpu, max_lanes: usize) -> Result<(usize, usize)> {
    let gpus = gpu.cards().count();
    let each = rayon::current_num_threads()
        .div_ceil(gpus)
        .max(MIN_LANES_PER_GPU)
        .min(max_lanes / gpus)
        .max(1);
    let wanted = gpu.memory().capacity().into_iter().map(|room| room.min(each * 2 * STAGING_BYTES));
    gpu.job.request_memory(&gpu.context, &Vec::from_iter(wanted))?;
    let available = gpu.memory().available()?.into_iter().min().expect("there is a GPU");
    if available < MIN_LANE_BYTES {
        return Err(Error::TooLittleMemory { minimum: MIN_LANE_BYTES, available });
    }
    let each = each.min(available / MIN_LANE_BYTES);
    let piece = floor_power_of_two(available / (2 * each)).min(STAGING_BYTES);
    Ok((each * gpus, piece))
}

/// Fills `rows`, sending `piece` bytes of leaves at a time, and returns whether they pass their
/// check.
///
/// The GPU hashes the leaves twice: once for the rows, and once for a checksum of the leaves that
/// it read and the rows that it computed. The host computes that checksum from the leaves that it
/// sent and the rows that it received. A fault in the upload, either kernel or the download makes
/// the two differ.
///
/// It uses no rayon, since a lane is a thread of its own.
pub(crate) fn hash(
    gpu: &Gpu,
    lane: usize,
    leaves: &[u8],
    piece: usize,
    rows: &mut SubtreeRows,
) -> Result<bool> {
    let card = gpu.card(lane % gpu.cards().count());
    let (input, output) =
        (card.allocate("leaves", piece, 1, Public)?, card.allocate("rows", piece, 1, Public)?);
    for (start, leaves) in (0..).step_by(piece).zip(leaves.chunks(piece)) {
        gpu.checkpoint()?;
        let (len, count, lowest) = (leaves.len(), leaves.len() / SUBTREE_BYTES, rows.lowest);
        // A subtree's rows have one node fewer than its leaves, which leaves room for its checksum.
        let rows_end = (len >> (lowest - 1)) - (len >> SUBTREE_HEIGHT);
        let end = rows_end + count * CHECKSUM_BYTES;
        let (from, mut expected) = (input.all().part(0..len), vec![0; count]);
        card.queue.upload_over(from, |staging| stage(staging, leaves, &mut expected))?;
        for (kernel, range) in [("subtrees", 0..rows_end), ("checksums", rows_end..end)] {
            let grid = card
                .grid("hash", &program(), kernel, 1 << (SUBTREE_HEIGHT - 1))?
                .with_blocks(count);
            let (to, products) =
                (output.all().part(range), (len / NODE_BYTES) as f64 * PRODUCTS_PER_NODE);
            // SAFETY: there is a subtree of leaves for each block, and room for each row that is
            // kept or for each checksum.
            unsafe {
                card.launch_split(&grid, products, &|launch| {
                    launch.writes(to).reads(from).u32(narrow(count)).u32(lowest)
                })
            }?;
        }
        let mut agrees = false;
        card.queue.download(output.all().part(0..end))?.wait(|mut bytes| {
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

pub(crate) fn program() -> Program {
    Program::trees(|card, _| self_test(card))
}

/// The known-answer test: one subtree, with all of its rows and with only its root.
fn self_test(card: Card<'_>) -> Result<bool> {
    let leaves = Vec::from_iter(
        (0..SUBTREE_BYTES as u32).map(|i| (i.wrapping_mul(0x9e37_79b1) >> 24) as u8),
    );
    let gpu = under_test(card, None);
    for lowest in [1, SUBTREE_HEIGHT] {
        let [mut found, mut expected] = [(); 2].map(|()| SubtreeRows::new(lowest, leaves.len()));
        expected.hash(&leaves);
        if !hash(&gpu, card.index, &leaves, leaves.len(), &mut found)? || found != expected {
            return Ok(false);
        }
    }
    Ok(true)
}
