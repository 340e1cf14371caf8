//! Keys without a ceremony, for development.

use std::{
    io::{self, Write},
    sync::Arc,
};

use ark_ff::Field;
use proofmill_formats::{
    Groth16Key,
    r1cs::{Constraints, R1cs},
    zkey,
};

use crate::{
    DevKey, Engine, PreparedKey, Result, Source, VerifyingKey,
    curve::{Curve, with_curve},
    dev_key::{Contents, NAME},
    groth16::{Key, domains::Domains, trapdoor::Trapdoor, verifier::Verifier},
};

/// Makes a development key for the circuit in an `.r1cs` file.
pub fn dev_setup(engine: &Engine, circuit: Source<'_>) -> Result<DevKey> {
    engine.job().report("reading the circuit", 0.0);
    let file = R1cs::open(circuit)?;
    with_curve!(file.curve(), E => dev_key::<E>(engine, file.constraints()?))
}

/// Adds a row w·0 = 0 for the constant and each public signal, and then empty rows up to a power of
/// two that is at least `min_rows`. The first make the signals' polynomials independent, which soundness
/// needs.
pub(crate) fn complete<F: Field>(circuit: &mut Constraints<F>, min_rows: usize) -> usize {
    for wire in 0..=circuit.public {
        circuit.a.push_row([(wire as u32, F::ONE)]);
    }
    let size = circuit.a.rows().next_power_of_two().max(min_rows);
    for matrix in [&mut circuit.a, &mut circuit.b, &mut circuit.c] {
        (matrix.rows()..size).for_each(|_| matrix.push_row([]));
    }
    size
}

pub(crate) fn dev_key<E: Curve>(
    engine: &Engine,
    mut circuit: Constraints<E::ScalarField>,
) -> Result<DevKey> {
    let domains = Domains::snarkjs(complete(&mut circuit, 2))?;
    let (matrices, counts) =
        ([&circuit.a, &circuit.b, &circuit.c], [circuit.public + 1, circuit.wires]);
    let (mut key, device) = Trapdoor::<E>::new(engine, matrices, counts, domains)?.key(engine)?;
    (key.a_matrix, key.b_matrix) = (circuit.a, circuit.b);
    Ok(DevKey { key: Box::new(key), device })
}

impl<E: Curve> Contents for Groth16Key<E> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        zkey::write_groth16(self, zkey::Order::Numbered, out)
    }

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new::<Key<E>>(NAME, Arc::new(Verifier::new(self.verifying_key.clone())))
    }

    fn prepare(self: Box<Self>, engine: &Engine) -> Result<PreparedKey> {
        PreparedKey::new(engine, NAME, || Key::new(*self))
    }
}
