//! The parts of permutation and lookup arguments.

use std::sync::Arc;

use ark_std::rand::Rng;
use proofmill_compute::{Domain, Error, Order, Scalar, SparseMatrix, Toolkit};

use crate::{
    backends::{Tested, on_both_fields},
    random::{AWKWARD, bit_reversed, inset, mixed, seeded, uniform, written},
};

on_both_fields!(columns_and_selectors, permutations, sorted_columns, lookup_products);

pub fn columns_and_selectors<F: Scalar>(backend: &impl Tested) {
    for len in AWKWARD {
        let rng = &mut seeded(len as u64);
        let (witness, out) = (uniform::<F>(77, rng), inset(backend, &vec![-F::ONE; len]));
        let wires = Vec::from_iter((0..len - len / 5).map(|_| rng.gen_range(0..77u32)));
        let column = backend
            .matrix("column", &Arc::new(SparseMatrix::selection(wires.clone(), len, 77).unwrap()));
        backend
            .matrix_product(&out, Order::Natural, &column.unwrap(), &written(backend, &witness))
            .unwrap();
        let expected =
            (0..len).map(|row| wires.get(row).map_or(F::ZERO, |&wire| witness[wire as usize]));
        assert!(backend.read(&out).unwrap().into_iter().eq(expected), "{len}");

        let words = Vec::from_iter((0..len.div_ceil(64)).map(|_| rng.r#gen::<u64>()));
        backend.write_bits(&out, &words).unwrap();
        let expected = (0..len).map(|i| F::from(words[i / 64] & 1 << (i % 64) != 0));
        assert!(backend.read(&out).unwrap().into_iter().eq(expected), "{len}");
        assert!(backend.write_bits(&out, &[&words[..], &[0]].concat()).is_err());
    }
}

pub fn permutations<F: Scalar>(backend: &impl Tested) {
    for (log_n, count, wires) in [(0, 1, 1), (3, 2, 100), (7, 4, 60)] {
        let (domain, rng) = (Domain::new(log_n, F::GENERATOR).unwrap(), &mut seeded(log_n.into()));
        let (size, shifts) = (domain.size(), uniform::<F>(count, rng));
        let cells = Vec::from_iter((0..size * count).map(|_| rng.gen_range(0..wires)));
        let columns = Vec::from_iter(
            (0..count).map(|j| Vec::from_iter(cells[j..].iter().step_by(count).copied())),
        );
        let columns = Vec::from_iter(columns.iter().map(Vec::as_slice));
        let polynomials = backend.permutation(domain, &shifts, &columns, wires as usize).unwrap();
        assert_eq!(polynomials.len(), count);
        for (j, polynomial) in polynomials.iter().enumerate() {
            let label = |row: usize| {
                let cell = row * count + j;
                let previous = (cell..cells.len())
                    .chain(0..cell)
                    .rfind(|&other| cells[other] == cells[cell])
                    .unwrap();
                shifts[previous % count] * domain.root().pow([(previous / count) as u64])
            };
            assert_eq!(
                backend.read(polynomial).unwrap(),
                bit_reversed(&Vec::from_iter((0..size).map(label)))
            );
        }
        assert!(backend.permutation(domain, &shifts, &columns, 0).is_err());
    }
}

/// Values from a table that has repeats, and both sorted by that table.
fn lookup<F: Scalar>(values: usize, rows: usize) -> [Vec<F>; 3] {
    let rng = &mut seeded((values + rows) as u64);
    let table = [uniform::<F>(rows / 2, rng), mixed(rows - rows / 2, rng)].concat();
    let first_row = |value| table.iter().position(|&entry| entry == value).unwrap();
    let values = Vec::from_iter((0..values).map(|_| table[rng.gen_range(0..rows)]));
    let mut order = Vec::from_iter(values.iter().map(|&value| first_row(value)).chain(0..rows));
    order.sort();
    let sorted = order.into_iter().map(|row| table[row]).collect();
    [values, table, sorted]
}

pub fn sorted_columns<F: Scalar>(backend: &impl Tested) {
    for (count, rows) in [(0, 0), (0, 3), (40, 1), (1, 130), (255, 256), (700, 90)] {
        let [mut values, table, sorted] = lookup::<F>(count, rows);
        let (out, table) = (inset(backend, &vec![F::ZERO; count + rows]), inset(backend, &table));
        backend.sort_by_table(&out, &inset(backend, &values), &table).unwrap();
        assert!(backend.read(&out).unwrap() == sorted, "{count} in {rows}");
        if let Some(last) = values.last_mut() {
            *last = F::from(12345u64);
            let outcome = backend.sort_by_table(&out, &written(backend, &values), &table);
            assert!(matches!(outcome, Err(Error::NotInTable { .. })), "{outcome:?}");
        }
    }
}

pub fn lookup_products<F: Scalar>(backend: &impl Tested) {
    let [beta, gamma] = [1, 2].map(|seed| F::rand(&mut seeded(seed)));
    for n in [1, 2, 100] {
        let lists = lookup::<F>(n - 1, n);
        let ([f, t, s], [values, table, sorted]) =
            (&lists, lists.each_ref().map(|list| written(backend, list)));
        let pair = |list: &[F], i: usize| gamma * (F::ONE + beta) + list[i] + beta * list[i + 1];
        let mut expected = vec![F::ONE];
        for i in 0..n - 1 {
            expected.push(
                expected[i] * (F::ONE + beta) * (gamma + f[i]) * pair(t, i)
                    / (pair(s, i) * pair(s, n - 1 + i)),
            );
        }
        let z = backend.lookup_product(&values, &table, &sorted, beta, gamma).unwrap();
        assert_eq!((expected[n - 1], backend.read(&z).unwrap()), (F::ONE, expected));
    }
}
