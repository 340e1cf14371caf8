//! Sorting values into the order of a table, on the host.

use std::{collections::HashMap, iter::repeat_n};

use zeroize::Zeroizing;

use crate::Scalar;

/// `None` if a value isn't in the table.
pub(super) fn sort_by_table<F: Scalar>(values: &[F], table: &[F]) -> Option<Zeroizing<Vec<F>>> {
    let first_rows: HashMap<&F, usize> =
        table.iter().enumerate().rev().map(|(row, entry)| (entry, row)).collect();
    let mut counts = Zeroizing::new(vec![1; table.len()]);
    for value in values {
        counts[*first_rows.get(value)?] += 1;
    }
    let mut sorted = Zeroizing::new(Vec::with_capacity(values.len() + table.len()));
    sorted.extend(table.iter().zip(&*counts).flat_map(|(&entry, &count)| repeat_n(entry, count)));
    Some(sorted)
}
