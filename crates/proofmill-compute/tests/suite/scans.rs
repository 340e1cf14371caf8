//! Scans, folds and batch inversion.

use proofmill_compute::{Scalar, Scan, Toolkit};

use crate::{
    backends::{Tested, on_both_fields},
    random::{AWKWARD, inset, mixed, seeded, uniform, value_at},
};

on_both_fields!(prefixes, inverses, division_by_a_linear_factor);

pub fn prefixes<F: Scalar>(backend: &impl Tested) {
    let (long, backend) = ((1 << backend.log_reach()) + 1, &backend.finely_sliced());
    for len in AWKWARD.into_iter().chain([long]) {
        let values = uniform::<F>(len, &mut seeded(len as u64));
        for (scan, mut total) in [(Scan::Sum, F::ZERO), (Scan::Product, F::ONE)] {
            let next = |&value| {
                let after = if scan == Scan::Sum { total + value } else { total * value };
                std::mem::replace(&mut total, after)
            };
            let (expected, vector) =
                (Vec::from_iter(values.iter().map(next)), inset(backend, &values));
            let totals = [backend.fold(&vector, scan), backend.scan(&vector, scan)];
            assert_eq!(
                totals.map(|total| backend.read(&total.unwrap()).unwrap()),
                [[total]; 2],
                "{len}"
            );
            assert!(backend.read(&vector).unwrap() == expected, "{scan:?} of {len}");
        }
    }
}

pub fn inverses<F: Scalar>(backend: &impl Tested) {
    let cases = AWKWARD.map(|len| mixed::<F>(len, &mut seeded(len as u64)));
    for values in cases.into_iter().chain([vec![F::ZERO; 300]]) {
        let vector = inset(backend, &values);
        backend.invert(&vector).unwrap();
        let expected =
            Vec::from_iter(values.iter().map(|value| value.inverse().unwrap_or_default()));
        assert!(backend.read(&vector).unwrap() == expected, "{}", values.len());
    }
}

pub fn division_by_a_linear_factor<F: Scalar>(backend: &impl Tested) {
    let [wide, x] = [1, 2].map(|seed| F::rand(&mut seeded(seed)));
    for (len, z) in AWKWARD.into_iter().flat_map(|len| [(len, wide), (len, F::ZERO)]) {
        let values = mixed::<F>(len, &mut seeded(len as u64));
        let vector = inset(backend, &values);
        let half = vector.part(0..len / 2).unwrap();
        let expected = [value_at(&values, z), value_at(&values[..len / 2], z)];
        assert_eq!(backend.evaluate(&[&vector, &half], z).unwrap(), expected, "{len}");

        let (quotient, remainder) = backend.divide_by_linear(&vector, z).unwrap();
        assert_eq!(backend.read(&remainder).unwrap(), expected[..1]);
        assert_eq!(
            value_at(&backend.read(&quotient).unwrap(), x) * (x - z) + expected[0],
            value_at(&values, x),
            "{len}"
        );
    }
}
