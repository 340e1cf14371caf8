//! Formulas, against the same arithmetic on the host.

use proofmill_compute::{Error, Formula, Order, Scalar};

use crate::{
    backends::{Tested, on_both_fields},
    random::{AWKWARD, bit_reversed, inset, mixed, seeded, written},
};

on_both_fields!(
    rotations_in_both_orders,
    a_formula_may_be_a_constant,
    the_widest_formula,
    misfits_are_refused
);

fn sample() -> Formula {
    Formula::new(|terms| {
        let ([a, b, _unused, c], [j, k]) = (terms.inputs(), terms.constants());
        let shared = b * j - c.rotated(-1);
        -(a * shared) + shared.rotated(37) * (b.rotated(4) + k)
    })
}

pub fn rotations_in_both_orders<F: Scalar>(backend: &impl Tested) {
    let natural = AWKWARD.map(|len| (len, Order::Natural));
    let reversed = [0, 1, 3, 8, backend.log_reach()].map(|log_n| (1 << log_n, Order::BitReversed));
    let backend = &backend.finely_sliced();
    for (len, order) in natural.into_iter().chain(reversed) {
        let rng = &mut seeded(len as u64);
        let ([a, b, c], [j, k]) =
            ([(); 3].map(|()| mixed::<F>(len, rng)), [(); 2].map(|()| F::rand(rng)));
        let shared = |i: usize| b[i % len] * j - c[(i + len - 1) % len];
        let expected = Vec::from_iter(
            (0..len).map(|i| shared(i + 37) * (b[(i + 4) % len] + k) - a[i] * shared(i)),
        );
        let ordered = |values: &[F]| {
            if order == Order::Natural { values.to_vec() } else { bit_reversed(values) }
        };
        let (a, b, c) = (
            written(backend, &ordered(&a)),
            written(backend, &ordered(&b)),
            inset(backend, &ordered(&c)),
        );
        backend.apply(&sample(), &a, order, &[&a, &b, &a, &c], &[j, k]).unwrap();
        assert!(backend.read(&a).unwrap() == ordered(&expected), "{len} in {order:?}");
    }
}

fn a_formula_may_be_a_constant<F: Scalar>(backend: &impl Tested) {
    let (out, formula) =
        (written(backend, &[F::ONE; 3]), Formula::new(|terms| terms.constants::<2>()[1]));
    backend.apply(&formula, &out, Order::Natural, &[], &[F::ZERO, -F::ONE]).unwrap();
    assert_eq!(backend.read(&out).unwrap(), [-F::ONE; 3]);
}

fn the_widest_formula<F: Scalar>(backend: &impl Tested) {
    let loads = backend.max_loads();
    let formula = Formula::new(|terms| {
        let [a] = terms.inputs();
        (1..loads as _).fold(a, |sum, rows| sum + a.rotated(rows))
    });
    let values = mixed::<F>(loads, &mut seeded(1));
    let (input, out) = (written(backend, &values), written(backend, &values));
    backend.apply(&formula, &out, Order::Natural, &[&input], &[]).unwrap();
    assert!(backend.read(&out).unwrap() == vec![values.iter().sum::<F>(); loads]);
}

fn misfits_are_refused<F: Scalar>(backend: &impl Tested) {
    let [a, b, short] = [3, 3, 2].map(|len| written(backend, &vec![F::ONE; len]));
    let wide = Formula::new(|terms| {
        let ([a, ..], _) = (terms.inputs::<4>(), terms.constants::<2>());
        (1..=240).fold(a, |sum, rows| sum + a.rotated(rows))
    });
    for (formula, order, inputs, words) in [
        (
            sample(),
            Order::Natural,
            &[&b, &b, &b][..],
            "takes 4 inputs and 2 constants, not 3 and 2",
        ),
        (sample(), Order::Natural, &[&b, &b, &b, &short], "has 2 elements where 3"),
        (sample(), Order::Natural, &[&b, &a, &b, &b], "overlaps a shifted part"),
        (sample(), Order::BitReversed, &[&b; 4], "no power of two"),
        (wide, Order::Natural, &[&b; 4], "more than 240"),
    ] {
        let outcome = backend.apply(&formula, &a, order, inputs, &[F::ONE; 2]);
        assert!(
            matches!(&outcome, Err(Error::Mismatch(text)) if text.contains(words)),
            "{outcome:?}"
        );
    }
}
