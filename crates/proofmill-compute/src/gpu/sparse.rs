//! The wrappers of `kernels/sparse.cu`.

use std::marker::PhantomData;

use proofmill_runtime::{Buffer, Launch};
use rayon::prelude::*;

use super::{
    Gpu, Program,
    launch::narrow,
    source::{LONG_ROW, SPARSE_THREADS},
};
use crate::{Matrix, Order, Result, Scalar, Secrecy, SparseMatrix, Vector, handles::Slot};

/// A term's scattered load takes longer than its product.
const PRODUCTS_PER_TERM: f64 = 3.0;

struct Resident {
    row_starts: Buffer,
    columns: Buffer,
    values: Buffer,
    long_rows: Buffer,
    long_row_count: usize,
    short_terms: usize,
    long_terms: usize,
}

impl Gpu {
    pub(super) fn upload_matrix<F: Scalar>(
        &self,
        name: &str,
        matrix: &SparseMatrix<F>,
    ) -> Result<Matrix<F>> {
        let row_starts = self.resident(name, &matrix.row_starts, Secrecy::Public)?;
        let long_rows: Vec<u32> = (0..matrix.rows())
            .into_par_iter()
            .filter(|&row| matrix.row(row).len() > LONG_ROW)
            .map(narrow)
            .collect();
        let long_terms = long_rows.iter().map(|&row| matrix.row(row as usize).len()).sum();
        let resident = Resident {
            row_starts,
            columns: self.resident(name, &matrix.columns, Secrecy::Public)?,
            values: self.resident(name, &matrix.values, Secrecy::Public)?,
            long_rows: self.resident(name, &long_rows, Secrecy::Public)?,
            long_row_count: long_rows.len(),
            short_terms: matrix.columns.len() - long_terms,
            long_terms,
        };
        Ok(Matrix {
            slot: Slot::new(name, resident),
            rows: matrix.rows(),
            width: matrix.width,
            field: PhantomData,
        })
    }

    pub(super) fn sparse_product<'a, F: Scalar>(
        &self,
        out: &'a Vector<F>,
        order: Order,
        matrix: &'a Matrix<F>,
        vector: &'a Vector<F>,
    ) -> Result<()> {
        let reversed_bits = matrix.check_product(out, order, vector)?;
        let resident = self.contents::<Resident>(&matrix.slot, |resident| &resident.values)?;
        let (to, from) = (self.region(out)?, self.region(vector)?);
        let common = |launch: Launch<'a>| {
            launch
                .writes(to)
                .reads(resident.row_starts.all())
                .reads(resident.columns.all())
                .reads(resident.values.all())
                .reads(from)
                .u32(reversed_bits)
        };
        let grid =
            |name| self.grid("sparse product", &Program::scalars::<F>(), name, SPARSE_THREADS);
        let (short, long) = (
            grid("short_rows")?.with_threads(matrix.rows),
            grid("long_rows")?.with_blocks(resident.long_row_count),
        );
        // SAFETY: a `SparseMatrix`'s indices are in range, the vectors have its height and width,
        // and the list of long rows has one for each block.
        unsafe {
            self.launch_sliced(
                &short,
                resident.short_terms as f64 * PRODUCTS_PER_TERM,
                |launch| common(launch).u32(narrow(matrix.rows)),
            )?;
            self.launch_sliced(&long, resident.long_terms as f64 * PRODUCTS_PER_TERM, |launch| {
                common(launch).reads(resident.long_rows.all())
            })
        }
    }
}
