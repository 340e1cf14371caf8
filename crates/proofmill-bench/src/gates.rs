//! A random PLONK circuit.

use ark_ff::PrimeField;
use ark_std::rand::Rng;
use proofmill::{Result, instrument::Gates};
use proofmill_formats::{Addition, PlonkWiring};
use rayon::prelude::*;

use super::{Shape, inputs::generate};

/// A row for each wire of this witness but the last `spare`, with random wiring and full-width selectors. There
/// are half as many additions. Each but the first takes a random earlier addition, and any earlier wire.
pub(super) fn random_gates<F: PrimeField>(mut values: Vec<F>, spare: usize) -> Result<Gates<F>> {
    let (wires, rows) = (values.len(), values.len() - spare);
    let mut additions = generate(wires / 2, 10, |rng| Addition {
        wires: rng.r#gen(),
        factors: [F::rand(rng), F::rand(rng)],
    })?;
    values[0] = F::ZERO;
    for (index, Addition { wires: [earlier, any], factors }) in additions.iter_mut().enumerate() {
        *earlier = earlier.checked_rem(index as u32).map_or(1, |earlier| wires as u32 + earlier);
        *any %= values.len() as u32;
        values.push(factors[0] * values[*earlier as usize] + factors[1] * values[*any as usize]);
    }

    let column = |seed| generate(rows, seed, |rng| rng.gen_range(0..values.len() as u32));
    let selector = |seed| Shape::Dense.scalars::<F>(rows, seed);
    let mut columns = [column(11)?, column(12)?, column(13)?];
    let mut selectors = [selector(14)?, selector(15)?, selector(16)?, selector(17)?, Vec::new()];
    // qC is whatever satisfies the row.
    let rest = |row: usize| {
        let [a, b, c] = columns.each_ref().map(|column| values[column[row] as usize]);
        -[a * b, a, b, c]
            .iter()
            .zip(&selectors)
            .map(|(&term, selector)| term * selector[row])
            .sum::<F>()
    };
    selectors[4] = (0..rows).into_par_iter().map(rest).collect();
    columns[0][0] = 1;
    selectors
        .iter_mut()
        .enumerate()
        .for_each(|(number, selector)| selector[0] = F::from(number == 1));
    Ok(Gates { public: 1, wiring: PlonkWiring { wires, additions, columns }, selectors })
}
