//! Sparse matrices in host memory.

use std::ops::Range;

use rayon::prelude::*;

use crate::{Result, error::require};

/// A matrix in compressed rows, whose indices have been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SparseMatrix<F> {
    pub(crate) row_starts: Vec<u32>,
    pub(crate) columns: Vec<u32>,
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
        let spans_terms = row_starts.first() == Some(&0)
            && row_starts.last().map(|&end| end as usize) == Some(terms);
        require!(
            spans_terms && row_starts.is_sorted(),
            "a matrix's row starts must rise from 0 to its {terms} terms"
        );
        require!(
            columns.par_iter().all(|&column| (column as usize) < width),
            "a matrix has a column beyond its width of {width}"
        );
        Ok(Self { row_starts, columns, values, width })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// The number of terms.
    pub fn terms(&self) -> usize {
        self.columns.len()
    }

    pub(crate) fn row(&self, row: usize) -> Range<usize> {
        self.row_starts[row] as usize..self.row_starts[row + 1] as usize
    }
}
