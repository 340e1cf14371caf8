//! Sparse matrices in host memory.

use std::ops::Range;

use rayon::prelude::*;

use crate::{Result, error::require};

/// A matrix in compressed sparse row (CSR) form, whose indices have been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SparseMatrix<F> {
    pub(crate) row_starts: Vec<u32>,
    pub(crate) columns: Vec<u32>,
    /// If there are any, each term's index in `values`.
    pub(crate) codes: Vec<u32>,
    /// Empty if all are 1.
    pub(crate) values: Vec<F>,
    pub(crate) width: usize,
}

impl<F> SparseMatrix<F> {
    /// Row i has the terms from `row_starts[i]` to `row_starts[i + 1]`. A column may repeat.
    pub fn new(
        row_starts: Vec<u32>,
        columns: Vec<u32>,
        values: Vec<F>,
        width: usize,
    ) -> Result<Self> {
        let terms = columns.len();
        require!(values.len() == terms, "a matrix has {terms} columns for {} values", values.len());
        Self { row_starts, columns, codes: Vec::new(), values, width }.checked()
    }

    /// Like [`new`](Self::new), where term k has the value `dictionary[codes[k]]`. A circuit repeats few
    /// coefficients, so that takes 8 bytes a term instead of 36.
    pub fn coded(
        row_starts: Vec<u32>,
        columns: Vec<u32>,
        codes: Vec<u32>,
        dictionary: Vec<F>,
        width: usize,
    ) -> Result<Self> {
        let (terms, len) = (columns.len(), dictionary.len());
        require!(codes.len() == terms, "a matrix has {terms} columns for {} codes", codes.len());
        require!(
            codes.par_iter().all(|&code| (code as usize) < len),
            "a matrix has a code beyond its dictionary of {len} values"
        );
        let values = if terms == 0 { Vec::new() } else { dictionary };
        Self { row_starts, columns, codes, values, width }.checked()
    }

    /// The row starts, columns and any codes, and then the values or the dictionary.
    pub fn parts(&self) -> ([&[u32]; 3], &[F]) {
        ([&self.row_starts, &self.columns, &self.codes], &self.values)
    }

    /// The matrix whose product with a vector gathers the elements at these indices, followed by
    /// zeros up to `rows`. That is how a column of wires is taken from a witness.
    pub fn selection(indices: Vec<u32>, rows: usize, width: usize) -> Result<Self> {
        let len = indices.len();
        require!(len <= rows && rows < u32::MAX as usize, "{len} indices can't fill {rows} rows");
        let row_starts = (0..=rows).map(|row| row.min(len) as u32).collect();
        Self { row_starts, columns: indices, codes: Vec::new(), values: Vec::new(), width }
            .checked()
    }

    fn checked(self) -> Result<Self> {
        let (Self { row_starts, columns, width, .. }, terms) = (&self, self.terms());
        let spans_terms = row_starts.first() == Some(&0)
            && row_starts.last().map(|&end| end as usize) == Some(terms);
        require!(
            spans_terms && row_starts.is_sorted(),
            "a matrix's row starts must rise from 0 to its {terms} terms"
        );
        require!(
            columns.par_iter().all(|&column| (column as usize) < *width),
            "a matrix has a column beyond its width of {width}"
        );
        Ok(self)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// The number of terms.
    pub fn terms(&self) -> usize {
        self.columns.len()
    }

    /// One element of its product with a vector.
    ///
    /// # Panics
    /// If there is no such row, or the vector is shorter than the matrix is wide.
    pub fn row_product(&self, row: usize, vector: &[F]) -> F
    where
        F: ark_ff::Field,
    {
        let term = |k: usize| {
            let element = vector[self.columns[k] as usize];
            self.value(k).map_or(element, |&value| value * element)
        };
        self.row(row).map(term).sum()
    }

    /// A term's value, unless all are 1.
    pub fn value(&self, term: usize) -> Option<&F> {
        self.values.get(self.codes.get(term).map_or(term, |&code| code as usize))
    }

    pub(crate) fn row(&self, row: usize) -> Range<usize> {
        self.row_starts[row] as usize..self.row_starts[row + 1] as usize
    }
}
