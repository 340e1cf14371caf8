//! Products of a CSR matrix and a vector: the wrappers of `kernels/sparse.cu`, and the chunks that a
//! matrix is kept or streamed in.

use std::{marker::PhantomData, ops::Range, sync::Arc};

use proofmill_runtime::{Held, Launch, Region, Writes};
use rayon::prelude::*;

use super::{
    Card,
    launch::narrow,
    reverse::bit_reverse_raw,
    store::{Piece, Pieces, RawVector, contents, cut, wrap},
};
use crate::{
    Gpu, Matrix, Needs, Order, Packed, Program, Result, Scalar, SparseMatrix, Vector,
    gpu::{
        context::source::{LONG_ROW, SPARSE_THREADS},
        plan::tiling::{Tiling, check_count},
    },
    needs::MatrixNeeds,
};

/// A term's scattered load takes longer than its product.
const PRODUCTS_PER_TERM: f64 = 3.0;

/// An upper bound on the size of a chunk. One byte for each term covers the list of long rows.
fn chunk_bytes(sizes: &MatrixNeeds, rows: usize, terms: usize) -> usize {
    sizes.dictionary_bytes + terms * (sizes.value_bytes + u32::BYTES + 1) + (rows + 1) * u32::BYTES
}

/// The size of a resident matrix, with a sixteenth more for the rounding of its chunks.
pub(crate) fn resident_bytes(matrix: &MatrixNeeds) -> usize {
    let bytes = chunk_bytes(matrix, matrix.rows, matrix.terms);
    bytes + bytes / 16
}

/// The size of the contiguous copy that a product makes of each window of a paged vector.
pub(crate) fn gather_bytes(needs: &Needs, tiling: &Tiling) -> usize {
    let widest = needs.matrices.iter().map(|matrix| matrix.width).max().unwrap_or(0);
    tiling.gather_len.min(widest) * needs.scalar_bytes
}

/// Some whole rows, or a part of one that is too long for a chunk.
struct Chunk {
    rows: Range<usize>,
    terms: Range<usize>,
    /// Whether an earlier chunk has the start of its row.
    continues_row: bool,
    /// The rows with more than `LONG_ROW` terms, counted from the chunk's first.
    long_rows: Vec<u32>,
    long_terms: usize,
    /// The sizes of its values, codes, columns, row starts and long rows, which lie in that order.
    sizes: [usize; 5],
    piece: Piece,
}

/// What a [`Matrix`] holds.
struct Chunks<F> {
    matrix: Arc<SparseMatrix<F>>,
    chunks: Vec<Chunk>,
}

/// The rows and terms of consecutive chunks of about `max_bytes`, none of which spans two pages.
fn chunk_ranges<F: Scalar>(
    matrix: &SparseMatrix<F>,
    sizes: &MatrixNeeds,
    page: usize,
    max_bytes: usize,
) -> Vec<(Range<usize>, Range<usize>)> {
    let terms_of = |rows: &Range<usize>| matrix.row(rows.start).start..matrix.row(rows.end - 1).end;
    let fits =
        |rows: Range<usize>| chunk_bytes(sizes, rows.len(), terms_of(&rows).len()) <= max_bytes;
    let mut ranges = Vec::new();
    for Range { mut start, end } in cut(0..matrix.rows(), page) {
        while start < end {
            let (mut fitting, mut beyond) = (start, end + 1);
            while beyond - fitting > 1 {
                let middle = fitting.midpoint(beyond);
                *if fits(start..middle) { &mut fitting } else { &mut beyond } = middle;
            }
            let rows = start..fitting.max(start + 1);
            if fitting > start {
                ranges.push((rows.clone(), terms_of(&rows)));
            } else {
                let each = chunk_bytes(sizes, 0, 1) - sizes.dictionary_bytes;
                let step = ((max_bytes - sizes.dictionary_bytes) / each).max(1);
                ranges.extend(cut(terms_of(&rows), step).map(|terms| (rows.clone(), terms)));
            }
            start = rows.end;
        }
    }
    ranges
}

impl Chunk {
    fn arrays<'a>(&self, all: Region<'a>) -> [Region<'a>; 5] {
        let mut end = 0;
        self.sizes.map(|bytes| {
            end += bytes;
            all.part(end - bytes..end)
        })
    }

    fn fetch<F: Scalar>(&self, card: Card<'_>, matrix: &SparseMatrix<F>) -> Result<Held> {
        self.piece.fetch(card, &|all| {
            let [values, codes, columns, row_starts, long_rows] = self.arrays(all);
            match matrix.codes.get(self.terms.clone()) {
                Some(own) if codes.bytes() > 0 => {
                    card.upload(values, &matrix.values)?;
                    card.upload(codes, own)
                }
                Some(own) => card.upload_mapped::<u32, F>(values, own, |&code, out| {
                    matrix.values[code as usize].pack(out)
                }),
                None => {
                    card.upload(values, matrix.values.get(self.terms.clone()).unwrap_or_default())
                }
            }?;
            card.upload(columns, &matrix.columns[self.terms.clone()])?;
            let (first, end) = (narrow(self.terms.start), narrow(self.terms.end));
            let starts = &matrix.row_starts[self.rows.start..=self.rows.end];
            card.upload_mapped::<u32, u32>(row_starts, starts, |&start, out| {
                (start.clamp(first, end) - first).pack(out)
            })?;
            card.upload(long_rows, &self.long_rows)
        })
    }
}

pub(super) fn matrix<F: Scalar>(
    gpu: &Gpu,
    name: &str,
    matrix: &Arc<SparseMatrix<F>>,
) -> Result<Matrix<F>> {
    check_count(name, matrix.rows().max(matrix.terms()))?;
    let (plan, mut each) = (&gpu.plan, MatrixNeeds::of(matrix));
    let mut pieces = Pieces::new(gpu, name, &plan.resident.matrices);
    let max_bytes = if plan.tiling.is_whole() { usize::MAX } else { plan.stream_bytes };
    // Each chunk has its own copy of a dictionary. If that would crowd it, it gets the terms' values instead.
    if each.dictionary_bytes > max_bytes / 16 {
        (each.value_bytes, each.dictionary_bytes) = (F::BYTES, 0);
    }
    let mut chunks = Vec::new();
    for (rows, terms) in chunk_ranges(matrix, &each, plan.tiling.page_len, max_bytes) {
        let (long_rows, long_terms) =
            long_rows(&matrix.row_starts[rows.start..=rows.end], terms.len());
        let (values, codes) = match (each.dictionary_bytes, terms.len() * each.value_bytes) {
            (0, values) | (_, values @ 0) => (values, 0),
            both => both,
        };
        let [columns, starts, long] =
            [terms.len(), rows.len() + 1, long_rows.len()].map(|len| len * u32::BYTES);
        let sizes = [values, codes, columns, starts, long];
        let piece = pieces.next(plan.owner(rows.start), sizes.iter().sum());
        let continues_row = terms.start > matrix.row(rows.start).start;
        let chunk = Chunk { rows, terms, continues_row, long_rows, long_terms, sizes, piece };
        if chunk.piece.replica.is_some() {
            chunk.fetch(gpu.card(chunk.piece.gpu), matrix)?;
        }
        chunks.push(chunk);
    }
    let storage = wrap(gpu, name, Chunks { matrix: matrix.clone(), chunks });
    Ok(Matrix { storage, rows: matrix.rows(), width: matrix.width, field: PhantomData })
}

/// The long rows of a chunk that has this many terms, and how many of the terms are theirs.
fn long_rows(row_starts: &[u32], terms: usize) -> (Vec<u32>, usize) {
    let len = |row: usize| terms.min((row_starts[row + 1] - row_starts[row]) as usize);
    let long = (0..row_starts.len() - 1).into_par_iter().filter(|&row| len(row) > LONG_ROW);
    let long_rows: Vec<u32> = long.map(narrow).collect();
    let long_terms = long_rows.iter().map(|&row| len(row as usize)).sum();
    (long_rows, long_terms)
}

pub(super) fn matrix_product_each<F: Scalar>(
    gpu: &Gpu,
    out: &Vector<F>,
    order: Order,
    matrix: &Matrix<F>,
    vector: &Vector<F>,
    batch: usize,
) -> Result<()> {
    let reversed_bits = matrix.check_product(out, order, vector, batch)?;
    let Chunks { matrix, chunks } = contents::<Chunks<F>>(gpu, &matrix.storage)?;
    let (out, vector) = (RawVector::of(gpu, out)?, RawVector::of(gpu, vector)?);
    let fetch = |card: Card<'_>, chunk: &Chunk| chunk.fetch(card, matrix);
    matrix_product_raw(
        &Program::scalars::<F>(),
        &out,
        reversed_bits,
        chunks,
        &fetch,
        &vector,
        batch,
    )
}

/// A row may need any element of the vector, so each GPU reads all of it, one window at a time.
fn matrix_product_raw(
    program: &Program,
    out: &RawVector<'_>,
    reversed_bits: u32,
    chunks: &[Chunk],
    fetch: &dyn Fn(Card<'_>, &Chunk) -> Result<Held>,
    vector: &RawVector<'_>,
    batch: usize,
) -> Result<()> {
    let has_rows = |&gpu: &usize| chunks.iter().any(|chunk| chunk.piece.gpu == gpu);
    let gpus: Vec<_> = out.gpu.cards().map(|card| card.index).filter(has_rows).collect();
    // Rows go straight to their bit-reversed places only if the output is one page on the only GPU.
    let scatters = matches!(out.shards()[..], [(home, _)] if gpus == [home.index]);
    let step = out.gpu.plan.tiling.gather_len;
    if batch > 1 && !(scatters && vector.len <= step) {
        return (0..batch).try_for_each(|index| {
            let [out, vector] = [out, vector].map(|all| all.in_batch(batch, index));
            matrix_product_raw(program, &out, reversed_bits, chunks, fetch, &vector, 1)
        });
    }
    for first in (0..vector.len.max(1)).step_by(step) {
        let window = first..vector.len.min(first + step);
        let copies = vector.broadcast(window.clone(), &gpus)?;
        for chunk in chunks {
            let card = out.gpu.card(chunk.piece.gpu);
            let from = &copies[gpus.partition_point(|&gpu| gpu < card.index)];
            let terms = fetch(card, chunk)?;
            let target = if scatters { 0..out.len } else { chunk.rows.clone() };
            let adds = first > 0 || chunk.continues_row;
            let writes = if !adds && target.len() == batch * chunk.rows.len() {
                Writes::All
            } else {
                Writes::Some
            };
            let product = [
                narrow(first),
                narrow(window.len() / batch),
                narrow(chunk.rows.start - target.start),
                if scatters { reversed_bits } else { 0 },
                adds.into(),
                narrow(chunk.rows.len()),
                narrow(chunk.terms.len()),
                narrow(batch),
                narrow(out.len / batch),
                narrow(chunk.sizes[0] / out.element_bytes),
            ];
            out.write_on(card, target, writes, |to| {
                // SAFETY: `from` is the window, and `to` has every position of these rows.
                unsafe { launch(card, program, to, chunk, terms.region(), from.region(), product) }
            })?;
        }
    }
    if scatters || reversed_bits == 0 { Ok(()) } else { bit_reverse_raw(program, out, 1) }
}

/// # Safety
/// `terms` holds the chunk, and `product` is the kernels' `Product`, true of `to` and `from`.
unsafe fn launch<'a>(
    card: Card<'_>,
    program: &Program,
    to: Region<'a>,
    chunk: &Chunk,
    terms: Region<'a>,
    from: Region<'a>,
    product: [u32; 10],
) -> Result<()> {
    let [values, codes, columns, row_starts, long_rows] = chunk.arrays(terms);
    let [values, codes] = [values, codes].map(|array| (array.bytes() > 0).then_some(array));
    let [.., batch, _, _] = product.map(|word| word as usize);
    let common = |launch: Launch<'a>| {
        let matrix = launch.writes(to).reads(row_starts).reads(columns).reads(codes);
        matrix.reads(values).reads(from).words(&product)
    };
    let grid = |name| card.grid("sparse product", program, name, SPARSE_THREADS);
    let short = grid("short_rows")?.with_blocks(batch * chunk.rows.len().div_ceil(SPARSE_THREADS));
    let long = grid("long_rows")?.with_blocks(batch * chunk.long_rows.len());
    let cost = |terms: usize| (batch * terms) as f64 * PRODUCTS_PER_TERM;
    // SAFETY: the kernels check rows and terms against `product`, the list of long rows has one for
    // each of a vector's blocks, and the caller vouches for the rest.
    unsafe {
        card.launch_split(&short, cost(chunk.terms.len() - chunk.long_terms), &common)?;
        card.launch_split(&long, cost(chunk.long_terms), &|launch| common(launch).reads(long_rows))
    }
}
