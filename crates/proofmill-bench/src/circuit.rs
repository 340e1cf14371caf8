//! A warm proof: from a witness in ordinary host memory to the verified proof.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use ark_ec::pairing::Pairing;
use ark_ff::PrimeField;
use ark_std::rand::Rng;
use proofmill::{
    CurveId, DevKey, Device, Engine, Error, PreparedKey, Protocol, Proved, Result, Source, Witness,
    instrument::{self, Setup, place_of},
};
use proofmill_compute::Domain;
use proofmill_formats::{Matrix, r1cs::Constraints, with_curve, zkey::GateLayout};
use rayon::prelude::*;

use super::{
    Shape, Timing,
    gates::random_gates,
    inputs::generate,
    measure::{PREPARATION, measure, median_of, settled},
};

/// A valid key and a witness for a random circuit, with as many wires as rows and one public signal.
pub struct Circuit {
    /// The key.
    pub key: DevKey,
    /// A witness that satisfies it.
    pub witness: Witness,
    /// Where that has been saved, if [`proofs`] is to time proofs from there too.
    pub witness_file: Option<PathBuf>,
}

/// Row i has wire i + 2 and a random one, but for the first two rows, which have wires 0 and 1.
fn side<F: PrimeField>(rows: usize, seed: u32) -> Result<Matrix<F>> {
    let wires = rows as u32 + 2;
    let mut columns = generate(2 * rows, seed, |rng| rng.gen_range(0..wires))?;
    columns
        .par_iter_mut()
        .step_by(2)
        .enumerate()
        .for_each(|(row, column)| *column = row as u32 + 2);
    (columns[1], columns[3]) = (0, 1);
    let values = Shape::Dense.scalars(2 * rows, seed + 1)?;
    Ok(Matrix { row_starts: (0..=rows as u32).map(|row| 2 * row).collect(), columns, values })
}

/// Two terms a row in each of A and B, with full-width coefficients. Every wire is in both, so no point
/// of the key is at infinity. The key adds two rows, for the constant and the signal.
fn random_constraints<F: PrimeField>(z: &[F]) -> Result<Constraints<F>> {
    let rows = z.len() - 2;
    let (a, b) = (side(rows, 6)?, side(rows, 8)?);
    // Each row's C side is the constant that its product happens to be.
    let dot =
        |matrix: &Matrix<F>, row| matrix.row(row).map(|(wire, k)| k * z[wire as usize]).sum::<F>();
    let values = (0..rows).into_par_iter().map(|row| dot(&a, row) * dot(&b, row)).collect();
    let c = Matrix { row_starts: (0..=rows as u32).collect(), columns: vec![0; rows], values };
    Ok(Constraints { wires: z.len(), public: 1, a, b, c })
}

impl Circuit {
    /// A circuit of 2^`log_n` rows.
    pub fn new(
        engine: &Engine,
        protocol: Protocol,
        curve: CurveId,
        log_n: u32,
        shape: Shape,
    ) -> Result<Self> {
        with_curve!(curve, E => Self::in_field::<<E as Pairing>::ScalarField>(engine, protocol, curve, log_n, shape))
    }

    fn in_field<F: Setup>(
        engine: &Engine,
        protocol: Protocol,
        curve: CurveId,
        log_n: u32,
        shape: Shape,
    ) -> Result<Self> {
        let (min_log_n, spare) = if protocol == Protocol::Groth16 { (2, 0) } else { (3, 2) };
        if log_n < min_log_n {
            return Err(Error::Usage(format!(
                "the benchmark's circuit needs at least 2^{min_log_n} rows"
            )));
        }
        let wires = Domain::new(log_n + spare, F::from(5u64))?.size() >> spare;
        let mut z = shape.scalars::<F>(wires, 5)?;
        z[0] = F::ONE;
        let integers = z.par_iter().map(|value| value.into_bigint()).collect();
        let key = match protocol {
            Protocol::Plonk => F::plonk_key(engine, &random_gates(z, 0)?)?,
            Protocol::Fflonk => {
                F::fflonk_key(engine, &random_gates(z, GateLayout::FFLONK.spare_rows)?)?
            }
            _ => F::groth16_key(engine, random_constraints(&z)?)?,
        };
        Ok(Self {
            key,
            witness: instrument::witness("the benchmark's witness", curve, integers),
            witness_file: None,
        })
    }
}

/// Proves a witness that is known to be good. Anything but a proof at the first try, on the kind of
/// device that holds the key, is that device's fault.
pub fn prove_cleanly(key: &PreparedKey, witness: &Witness) -> Result<Proved> {
    cleanly(&key.device(), key.prove(witness))
}

pub(super) fn cleanly(device: &Device, outcome: Result<Proved>) -> Result<Proved> {
    let is_cpu = |device: &Device| *device == Engine::cpu();
    match outcome {
        Ok(proved) if !proved.retried && is_cpu(&proved.device) == is_cpu(device) => Ok(proved),
        Ok(_) | Err(Error::Unsatisfied { .. }) => Err(Error::WrongResult(device.to_string())),
        Err(error) => Err(error),
    }
}

/// Times warm proofs.
pub fn proofs(
    engine: &Engine,
    Circuit { key, witness, witness_file }: Circuit,
    runs: usize,
) -> Result<Timing> {
    let started = Instant::now();
    let key = key.prepare(engine)?;
    let (preparation, mut verification) = (settled(&place_of(&key), started)?, Duration::ZERO);
    let mut timing = measure(engine, &place_of(&key), runs, || {
        verification = prove_cleanly(&key, &witness)?.verification_time;
        Ok(())
    })?;
    if timing.phases.is_empty() {
        timing.phases.push(("compute".into(), timing.median.saturating_sub(verification)));
    }
    timing.phases.extend([("verify".into(), verification), (PREPARATION.into(), preparation)]);
    if let Some(path) = witness_file {
        let run = || prove_cleanly(&key, &Witness::read(Source::open(&path)?)?).map(drop);
        timing.phases.push(("all, from the file".into(), median_of(runs, run)?));
    }
    Ok(timing)
}
