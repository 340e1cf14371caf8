//! Precomputed tables of the bases' multiples: the wrapper of `kernels/table.cu`.

use proofmill_runtime::Region;

use crate::{
    Result, Secrecy,
    cost::DOUBLING,
    gpu::{
        context::source::MULTIPLES_THREADS,
        ops::{
            Card,
            group::GroupKernels,
            launch::narrow,
            points::{BATCH_LEN, POINTS_PER_THREAD},
            store::cut,
        },
    },
    windows::Windows,
};

/// Computes a table's other rows from its first.
pub(super) fn fill_table(
    card: Card<'_>,
    kernels: &GroupKernels,
    table: Region<'_>,
    windows: Windows,
) -> Result<()> {
    let (size, doublings) = (kernels.point_bytes, windows.sets * windows.bits as usize);
    let len = table.bytes() / size / windows.rows();
    for batch in cut(0..len, BATCH_LEN) {
        let scales = card.allocate("a table's scales", batch.len(), size, Secrecy::Public)?;
        let threads = batch.len().div_ceil(POINTS_PER_THREAD);
        let grid = card.grid("table", &kernels.program, "table_row", MULTIPLES_THREADS)?;
        let grid = grid.with_threads(threads);
        let products = (batch.len() * (doublings + 5)) as f64 * DOUBLING * kernels.coordinate_cost;
        let of_row =
            |row| table.part((row * len + batch.start) * size..(row * len + batch.end) * size);
        for row in 1..windows.rows() {
            // SAFETY: both rows' parts have this many points, and a scale is the size of one.
            unsafe {
                card.launch_split(&grid, products, &|launch| {
                    let data =
                        launch.writes(of_row(row)).writes(scales.all()).reads(of_row(row - 1));
                    data.u32(narrow(batch.len())).u32(narrow(threads)).u32(narrow(doublings))
                })
            }?;
        }
    }
    Ok(card.queue.flush()?)
}
