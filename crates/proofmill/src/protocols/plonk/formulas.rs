//! The constraints' terms that PLONK and fflonk share.

use std::sync::LazyLock;

use proofmill_compute::{Formula, Term};

/// Π (value + weight·label + γ) over the three columns.
pub(crate) fn factors<'a>(
    values: [Term<'a>; 3],
    labels: [Term<'a>; 3],
    weights: [Term<'a>; 3],
    gamma: Term<'a>,
) -> Term<'a> {
    let [a, b, c] = [0, 1, 2].map(|j| values[j] + weights[j] * labels[j] + gamma);
    a * b * c
}

/// The gate constraint, without its constant terms.
pub(crate) fn gates<'a>([a, b, c]: [Term<'a>; 3], [q_m, q_l, q_r, q_o]: [Term<'a>; 4]) -> Term<'a> {
    a * (b * q_m + q_l) + b * q_r + c * q_o
}

/// The numerator or the denominator of a step of the grand product.
pub(super) static FACTORS: LazyLock<Formula> = LazyLock::new(|| {
    Formula::new(|terms| {
        factors(terms.inputs(), terms.inputs(), terms.constants(), terms.constants::<1>()[0])
    })
});
