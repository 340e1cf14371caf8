//! Checking a witness against its constraints.

use std::collections::BTreeMap;

use ark_ff::PrimeField;
use proofmill_formats::{Matrix, r1cs::R1cs, sym};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::{Witness, element};
use crate::{
    Result, Source,
    curve::{Curve, with_curve},
};

const MAX_VIOLATIONS: usize = 10;
/// A constraint may have thousands of wires.
const MAX_WIRES: usize = 16;

/// What [`Witness::check`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// The number of constraints.
    pub constraints: usize,
    /// How many of them fail.
    pub failing: usize,
    /// The first ten of those.
    pub first: Vec<Violation>,
}

/// A constraint A·B = C that fails. Its values are in decimal, negative where that is shorter, and are
/// as secret as the witness.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Its number, from 0.
    pub constraint: usize,
    /// The values of A, B and C.
    pub sides: [String; 3],
    /// The name and the value of each of its first 16 wires. A wire with no name is `wire 7`.
    pub wires: Vec<(String, String)>,
}

fn signed<F: PrimeField>(value: F) -> String {
    let opposite = (-value).into_bigint();
    let is_small = opposite.as_ref()[2..].iter().all(|&limb| limb == 0) && !value.is_zero();
    if is_small { format!("-{opposite}") } else { value.into_bigint().to_string() }
}

impl Witness {
    /// Evaluates every constraint of an `.r1cs`. A `.sym` gives the wires their names.
    pub fn check(&self, circuit: Source<'_>, symbols: Option<Source<'_>>) -> Result<Check> {
        let file = R1cs::open(circuit)?;
        with_curve!(file.curve(), E => self.check_on::<E>(&file, symbols))
    }

    fn check_on<E: Curve>(&self, file: &R1cs<'_>, symbols: Option<Source<'_>>) -> Result<Check> {
        let [wires, _, constraints] = file.counts();
        let given = self.values_for::<E>(file.name(), wires)?;
        let values: Zeroizing<Vec<_>> = Zeroizing::new(
            (0..wires).into_par_iter().map(|wire| element::<E::ScalarField>(given, wire)).collect(),
        );
        let circuit = file.constraints::<E::ScalarField>()?;
        let matrices = [&circuit.a, &circuit.b, &circuit.c];
        let sides = |row| {
            matrices.map(|side: &Matrix<_>| {
                side.row(row).map(|(wire, k)| values[wire as usize] * k).sum::<E::ScalarField>()
            })
        };
        let fails = |&row: &usize| matches!(sides(row), [a, b, c] if a * b != c);
        let failing: Vec<_> = (0..constraints).into_par_iter().filter(fails).collect();

        let wires_of = |row| {
            let mut wires = Vec::from_iter(
                matrices.iter().flat_map(|side| side.row(row)).map(|(wire, _)| wire),
            );
            wires.sort();
            wires.dedup();
            wires.into_iter().filter(|&wire| wire != 0).take(MAX_WIRES)
        };
        let first = || failing.iter().copied().take(MAX_VIOLATIONS);
        let mut names = BTreeMap::from_iter(first().flat_map(wires_of).map(|wire| (wire, None)));
        if let Some(symbols) = &symbols {
            sym::read(symbols, |wire, name| {
                wire.and_then(|wire| names.get_mut(&wire))
                    .map(|known| known.get_or_insert_with(|| name.to_owned()));
            })?;
        }
        let named = |wire: u32| {
            (
                names[&wire].clone().unwrap_or_else(|| format!("wire {wire}")),
                signed(values[wire as usize]),
            )
        };
        let violation = |row| Violation {
            constraint: row,
            sides: sides(row).map(signed),
            wires: wires_of(row).map(named).collect(),
        };
        Ok(Check { constraints, failing: failing.len(), first: first().map(violation).collect() })
    }
}
