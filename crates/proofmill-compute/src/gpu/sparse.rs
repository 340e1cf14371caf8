//! The wrappers of `kernels/sparse.cu`, and the chunks that a matrix is kept or streamed in.

use std::{marker::PhantomData, ops::Range, sync::Arc};

use proofmill_runtime::{Held, Launch, Region, Writes};
use rayon::prelude::*;

use super::{
    Card, Gpu, Program,
    launch::narrow,
    source::{LONG_ROW, SPARSE_THREADS},
    store::{Piece, check_count, cut},
};
use crate::{Matrix, Order, Packed, Result, Scalar, SparseMatrix, Vector};

/// A term's scattered load takes longer than its product.
const PRODUCTS_PER_TERM: f64 = 3.0;

/// At least the size of a chunk. A term's last byte pays for the list of long rows.
pub(super) fn matrix_bytes(rows: usize, terms: usize, scalar_bytes: usize) -> usize {
    terms * (scalar_bytes + u32::BYTES + 1) + (rows + 1) * u32::BYTES
}

/// Some whole rows, or a part of one that is too long for a chunk.
struct Chunk {
    rows: Range<usize>,
    terms: Range<usize>,
    /// Counted from the chunk's first row.
    long_rows: Vec<u32>,
    long_terms: usize,
    value_bytes: usize,
    piece: Piece,
}

/// What a [`Matrix`] holds.
struct Chunks<F> {
    matrix: Arc<SparseMatrix<F>>,
    chunks: Vec<Chunk>,
}

/// The rows and terms of consecutive chunks of about `most_bytes`, none of which spans two pages.
fn chunk_ranges<F: Scalar>(
    matrix: &SparseMatrix<F>,
    page: usize,
    most_bytes: usize,
) -> Vec<(Range<usize>, Range<usize>)> {
    let terms_of = |rows: &Range<usize>| matrix.row(rows.start).start..matrix.row(rows.end - 1).end;
    let fits = |rows: Range<usize>| {
        matrix_bytes(rows.len(), terms_of(&rows).len(), matrix.value_bytes()) <= most_bytes
    };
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
                let step = (most_bytes / matrix_bytes(0, 1, matrix.value_bytes())).max(1);
                ranges.extend(cut(terms_of(&rows), step).map(|terms| (rows.clone(), terms)));
            }
            start = rows.end;
        }
    }
    ranges
}

impl Chunk {
    /// The sizes of its values, columns, row starts and long rows, which lie in that order.
    fn sizes(rows: usize, terms: usize, long_rows: usize, value_bytes: usize) -> [usize; 4] {
        [terms * value_bytes, terms * u32::BYTES, (rows + 1) * u32::BYTES, long_rows * u32::BYTES]
    }

    fn arrays<'a>(&self, all: Region<'a>) -> [Region<'a>; 4] {
        let mut end = 0;
        Self::sizes(self.rows.len(), self.terms.len(), self.long_rows.len(), self.value_bytes).map(
            |bytes| {
                end += bytes;
                all.part(end - bytes..end)
            },
        )
    }

    fn fetch<F: Scalar>(&self, card: Card<'_>, matrix: &SparseMatrix<F>) -> Result<Held> {
        card.fetch(&self.piece, |all| {
            let [values, columns, row_starts, long_rows] = self.arrays(all);
            card.upload(values, matrix.values.get(self.terms.clone()).unwrap_or_default())?;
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

impl Gpu {
    pub(super) fn upload_matrix<F: Scalar>(
        &self,
        name: &str,
        matrix: &Arc<SparseMatrix<F>>,
    ) -> Result<Matrix<F>> {
        check_count(name, matrix.rows().max(matrix.terms()))?;
        let mut pieces = self.pieces(name, &self.plan.kept.matrices);
        let most_bytes =
            if self.plan.division.is_whole() { usize::MAX } else { self.plan.stream_bytes };
        let mut chunks = Vec::new();
        for (rows, terms) in chunk_ranges(matrix, self.plan.division.page, most_bytes) {
            let len = |row: usize| matrix.row(rows.start + row).len().min(terms.len());
            let long = (0..rows.len()).into_par_iter().filter(|&row| len(row) > LONG_ROW);
            let long_rows: Vec<u32> = long.map(narrow).collect();
            let long_terms = long_rows.iter().map(|&row| len(row as usize)).sum();
            let value_bytes = matrix.value_bytes();
            let bytes =
                Chunk::sizes(rows.len(), terms.len(), long_rows.len(), value_bytes).iter().sum();
            let piece = pieces.next(self.plan.owner(rows.start), bytes);
            let chunk = Chunk { rows, terms, long_rows, long_terms, value_bytes, piece };
            if chunk.piece.replica.is_some() {
                chunk.fetch(self.card(chunk.piece.gpu), matrix)?;
            }
            chunks.push(chunk);
        }
        let slot = self.slot(name, Chunks { matrix: matrix.clone(), chunks });
        Ok(Matrix { slot, rows: matrix.rows(), width: matrix.width, field: PhantomData })
    }

    /// A row may need any element, so each GPU sees all of the vector, one window at a time.
    pub(super) fn sparse_product<F: Scalar>(
        &self,
        out: &Vector<F>,
        order: Order,
        matrix: &Matrix<F>,
        vector: &Vector<F>,
    ) -> Result<()> {
        let reversed_bits = matrix.check_product(out, order, vector)?;
        let Chunks { matrix, chunks } = self.contents::<Chunks<F>>(&matrix.slot)?;
        let has_rows = |&gpu: &usize| chunks.iter().any(|chunk| chunk.piece.gpu == gpu);
        let gpus: Vec<_> = self.cards().map(|card| card.index).filter(has_rows).collect();
        // Rows can go straight to their reversed places only if all of those are at hand.
        let scatters = matches!(self.shards(out)?[..], [(home, _)] if gpus == [home.index]);
        let step = self.plan.division.gather;
        for first in (0..vector.len().max(1)).step_by(step) {
            let window = first..vector.len().min(first + step);
            let copies = self.broadcast(vector, window.clone(), &gpus)?;
            for chunk in chunks {
                let card = self.card(chunk.piece.gpu);
                let from = &copies[gpus.partition_point(|&gpu| gpu < card.index)];
                let terms = chunk.fetch(card, matrix)?;
                let target = if scatters { 0..out.len() } else { chunk.rows.clone() };
                let adds = first > 0 || chunk.terms.start > matrix.row(chunk.rows.start).start;
                let writes = if !adds && target == chunk.rows { Writes::All } else { Writes::Some };
                let product = [
                    narrow(first),
                    narrow(window.len()),
                    narrow(chunk.rows.start - target.start),
                    if scatters { reversed_bits } else { 0 },
                    adds.into(),
                    narrow(chunk.rows.len()),
                    narrow(chunk.terms.len()),
                ];
                card.writing(out, target, writes, |to| {
                    // SAFETY: `from` is the window, and `to` has every position of these rows.
                    unsafe {
                        card.multiply_rows::<F>(to, chunk, terms.region(), from.region(), product)
                    }
                })?;
            }
        }
        if scatters || reversed_bits == 0 { Ok(()) } else { self.reverse(out) }
    }
}

impl Card<'_> {
    /// # Safety
    /// `terms` holds the chunk, and `product` is the kernels' `Product`, true of `to` and `from`.
    unsafe fn multiply_rows<'a, F: Scalar>(
        self,
        to: Region<'a>,
        chunk: &Chunk,
        terms: Region<'a>,
        from: Region<'a>,
        product: [u32; 7],
    ) -> Result<()> {
        let [values, columns, row_starts, long_rows] = chunk.arrays(terms);
        let values = (chunk.value_bytes > 0).then_some(values);
        let product = product.map(u32::to_le_bytes);
        let common = |launch: Launch<'a>| {
            let matrix = launch.writes(to).reads(row_starts).reads(columns).reads(values);
            matrix.reads(from).bytes(product.as_flattened())
        };
        let grid =
            |name| self.grid("sparse product", &Program::scalars::<F>(), name, SPARSE_THREADS);
        let short = grid("short_rows")?.with_threads(chunk.rows.len());
        let long = grid("long_rows")?.with_blocks(chunk.long_rows.len());
        let cost = |terms: usize| terms as f64 * PRODUCTS_PER_TERM;
        // SAFETY: the kernels check rows and terms against `product`, the list of long rows has one
        // for each block, and the caller vouches for the rest.
        unsafe {
            self.launch_sliced(&short, cost(chunk.terms.len() - chunk.long_terms), common)?;
            self.launch_sliced(&long, cost(chunk.long_terms), |launch| {
                common(launch).reads(long_rows)
            })
        }
    }
}
