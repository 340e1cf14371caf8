//! The wrappers of `kernels/lookup.cu`. Each page of the table is matched with each page of the values.

use proofmill_runtime::Writes;

use super::{
    Card,
    launch::{Grid, narrow, packed},
    store::RawVector,
    vector::vector_grid,
};
use crate::{
    Backend, Gpu, Packed, Program, Result, Scalar, Scan, Toolkit, Vector,
    operands::{check_lookup, not_in_table},
};

/// Each thread makes a few scattered accesses, or one binary search.
const PRODUCTS_PER_ELEMENT: f64 = 16.0;

pub(super) fn sort_by_table<F: Scalar>(
    gpu: &Gpu,
    out: &Vector<F>,
    values: &Vector<F>,
    table: &Vector<F>,
) -> Result<()> {
    check_lookup(out, values, table)?;
    let (program, raw) = (Program::lookups::<F>(), |vector| RawVector::of(gpu, vector));
    let unfound = RawVector::of(gpu, &gpu.resized(values.name(), values, values.len())?)?;
    // The prefix sums of the rows' counts are where the rows start in the output.
    let starts = count_rows(&program, unfound, &raw(table)?)?.typed::<F>();
    let total = packed(&gpu.read(&gpu.scan(&starts, Scan::Sum)?)?[0]);
    if u32::unpack(&total[..u32::BYTES]) as usize != out.len() {
        return Err(not_in_table(values, table));
    }
    repeat_rows(&program, &raw(out)?, &raw(table)?, &RawVector::of(gpu, &starts)?)
}

fn grid(card: Card<'_>, program: &Program, kernel: &str, len: usize) -> Result<(Grid, f64)> {
    Ok((vector_grid(card, "lookup", program, kernel, len)?, len as f64 * PRODUCTS_PER_ELEMENT))
}

/// How many times each row of the table is to be written, followed by a zero. `unfound` is a copy of
/// the values, in which the kernel marks those that it has counted.
fn count_rows<'a>(
    program: &Program,
    unfound: RawVector<'_>,
    table: &RawVector<'a>,
) -> Result<RawVector<'a>> {
    let secrecy = unfound.secrecy.max(table.secrecy);
    let counts =
        RawVector::new(table.gpu, &table.name, table.len + 1, table.element_bytes, secrecy)?;
    for (card, rows) in table.shards() {
        let (held, len) = (table.read_on(card, rows.clone())?, narrow(rows.len()));
        let index = card.allocate(&table.name, 2 * rows.len(), u32::BYTES, secrecy)?;
        card.queue.fill(index.all(), 0xff)?;
        counts.write_on(card, rows.clone(), Writes::All, |counts| {
            let (index_rows, products) = grid(card, program, "index_rows", rows.len())?;
            // SAFETY: there is a count for each row, and the index has two empty slots for each.
            unsafe {
                card.launch_split(&index_rows, products, &|launch| {
                    launch.writes(index.all()).writes(counts).reads(held.region()).u32(len)
                })
            }?;
            unfound.shards().into_iter().try_for_each(|(_, range)| {
                let (grid, products) = grid(card, program, "count_values", range.len())?;
                // SAFETY: the index holds only these rows, and each thread has its own value.
                unfound.write_on(card, range.clone(), Writes::Some, |values| unsafe {
                    card.launch_split(&grid, products, &|launch| {
                        let inputs = launch.writes(counts).writes(values).reads(index.all());
                        inputs.reads(held.region()).u32(len).u32(narrow(range.len()))
                    })
                })
            })
        })?;
    }
    Ok(counts)
}

/// Fills `out` with row j of the table from position `starts[j]` to `starts[j + 1]`.
fn repeat_rows(
    program: &Program,
    out: &RawVector<'_>,
    table: &RawVector<'_>,
    starts: &RawVector<'_>,
) -> Result<()> {
    for (card, range) in out.shards() {
        let (grid, products) = grid(card, program, "repeat_rows", range.len())?;
        out.write_on(card, range.clone(), Writes::All, |to| {
            table.shards().into_iter().try_for_each(|(_, rows)| {
                let held = table.read_on(card, rows.clone())?;
                let starts = starts.read_on(card, rows.start..rows.end + 1)?;
                // SAFETY: there is a start for each row and one more, and an element for each thread.
                unsafe {
                    card.launch_split(&grid, products, &|launch| {
                        let data = launch.writes(to).reads(starts.region()).reads(held.region());
                        data.u32(narrow(rows.len()))
                            .u32(narrow(range.start))
                            .u32(narrow(range.len()))
                    })
                }
            })
        })?;
    }
    Ok(())
}
