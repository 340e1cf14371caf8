//! Sparse matrix products.

use std::sync::Arc;

use ark_std::rand::Rng;
use proofmill_compute::{Order, Scalar, SparseMatrix};
use proptest::prelude::any;

use crate::{
    backends::{Tested, on_both_fields},
    random::{bit_reversed, for_all, mixed, seeded, uniform, written},
};

on_both_fields!(rows_of_every_length);

pub fn rows_of_every_length<F: Scalar>(backend: &impl Tested) {
    let backend = &backend.finely_sliced();
    for_all(
        backend.log_reach() + 2,
        (0..(3usize << backend.log_reach().min(10)) / 8, any::<bool>(), 1..300usize, any::<u64>()),
        |(rows, reversed, width, seed)| {
            let rng = &mut seeded(seed);
            let rows = if reversed { rows.next_power_of_two() } else { rows };
            let vector = mixed::<F>(width, rng);
            // The longer dictionary is too large for a small chunk.
            let dictionary = uniform::<F>([1, 3, 500][rng.gen_range(0..3)], rng);
            let (mut row_starts, mut columns, mut codes, mut expected) =
                (vec![0], Vec::new(), Vec::new(), Vec::new());
            for _ in 0..rows {
                let terms = [0, 0, 1, 1, 2, 2, 3, 5, 32, 33, 129, 700][rng.gen_range(0..12)];
                let row = Vec::from_iter((0..terms).map(|_| {
                    (rng.gen_range(0..width as u32), rng.gen_range(0..dictionary.len() as u32))
                }));
                let term = |&(column, code): &(u32, u32)| {
                    dictionary[code as usize] * vector[column as usize]
                };
                expected.push(row.iter().map(term).sum::<F>());
                columns.extend(row.iter().map(|term| term.0));
                codes.extend(row.iter().map(|term| term.1));
                row_starts.push(columns.len() as u32);
            }
            let values = codes.iter().map(|&code| dictionary[code as usize]).collect();
            let matrices = [
                SparseMatrix::new(row_starts.clone(), columns.clone(), values, width),
                SparseMatrix::coded(row_starts, columns, codes, dictionary, width),
            ];
            let (order, expected) = if reversed {
                (Order::BitReversed, bit_reversed(&expected))
            } else {
                (Order::Natural, expected)
            };
            for matrix in matrices {
                let matrix = backend.matrix("test", &Arc::new(matrix.unwrap())).unwrap();
                let out = written(backend, &uniform::<F>(rows, rng));
                backend.matrix_product(&out, order, &matrix, &written(backend, &vector)).unwrap();
                assert_eq!(backend.read(&out).unwrap(), expected);
            }
        },
    );
}
