//! The wrapper of `kernels/formula.cu`.
//!
//! The output is computed in pieces, chosen so that each reads one contiguous piece of each input,
//! whatever its rotation. In natural order, the output is cut wherever a rotation wraps around. In
//! bit-reversed order, a page holds the rows that agree in their low bits, and rotating those rows
//! gives the rows of another page.

use std::ops::Range;

use proofmill_runtime::{Buffer, Writes};

use super::{Card, launch::narrow, store::RawVector};
use crate::{
    Formula, Gpu, Order, Program, Result, Scalar, Vector, domain::reverse_bits,
    gpu::context::source::FORMULA_THREADS,
};

/// For a piece of the output, the piece of an input of `len` that it reads under a rotation by `rows`,
/// and the rotation that remains within that piece.
fn source(order: Order, len: usize, piece: &Range<usize>, rows: usize) -> (Range<usize>, usize) {
    let (start, rotation) = match order {
        Order::Natural => ((piece.start + rows) % len, 0),
        Order::BitReversed => {
            let (pieces, size) = (len / piece.len(), piece.len());
            let row = (reverse_bits(piece.start / size, pieces.ilog2()) + rows) % len;
            (reverse_bits(row % pieces, pieces.ilog2()) * size, row / pieces)
        }
    };
    (start..start + piece.len(), rotation)
}

pub(super) fn apply<F: Scalar>(
    gpu: &Gpu,
    formula: &Formula,
    out: &Vector<F>,
    order: Order,
    inputs: &[&Vector<F>],
    constants: &[F],
) -> Result<()> {
    formula.check(out, order, inputs, constants)?;
    let out = RawVector::of(gpu, out)?;
    let load = |(input, rotation): (usize, isize)| {
        let rows = rotation.rem_euclid(out.len.max(1) as isize) as usize;
        Ok((RawVector::of(gpu, inputs[input])?, rows))
    };
    let loads = formula.loads().map(load).collect::<Result<Vec<_>>>()?;
    let upload_constants = |card: Card<'_>| card.buffer_of(&out.name, constants, out.secrecy);
    apply_raw(&Program::formula::<F>(formula), formula, &out, order, &loads, &upload_constants)
}

/// Each load is an input, and its rotation as a number of rows forward.
fn apply_raw(
    program: &Program,
    formula: &Formula,
    out: &RawVector<'_>,
    order: Order,
    loads: &[(RawVector<'_>, usize)],
    upload_constants: &dyn Fn(Card<'_>) -> Result<Buffer>,
) -> Result<()> {
    let on_piece = |card: Card<'_>, piece: Range<usize>| {
        let len = piece.len();
        let grid = card.grid("formula", program, "formula", FORMULA_THREADS)?.with_threads(len);
        let hold = |(input, rows): &(RawVector<'_>, usize)| {
            let (range, rotation) = source(order, out.len, &piece, *rows);
            Ok((input.read_on(card, range)?, narrow(rotation)))
        };
        // Inputs are held first, so a page that is both read and overwritten is still fetched.
        let held = loads.iter().map(hold).collect::<Result<Vec<_>>>()?;
        let constants = upload_constants(card)?;
        let products = (len * (formula.products() + held.len())) as f64;
        // SAFETY: every region has the piece's length, which is a power of two if any rotation isn't
        // zero. The formula has been checked against the constants and the overlaps.
        out.write_on(card, piece.clone(), Writes::All, |to| unsafe {
            card.launch_split(&grid, products, &|launch| {
                let launch = launch.writes(to).reads(constants.all()).u32(narrow(len));
                held.iter().fold(launch.u32(len.ilog2()), |launch, (input, rotation)| {
                    launch.reads(input.region()).u32(*rotation)
                })
            })
        })
    };
    for (card, Range { mut start, end }) in out.aligned_shards(1) {
        while start < end {
            let wraps = loads.iter().map(|(_, rows)| out.len - rows);
            let next =
                wraps.filter(|&at| order == Order::Natural && at > start).fold(end, usize::min);
            on_piece(card, start..next)?;
            start = next;
        }
    }
    Ok(())
}
