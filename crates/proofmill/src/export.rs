//! Binary files as text: snarkjs's `export json` commands, and its `r1cs print`.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use ark_ec::pairing::Pairing;
use ark_ff::PrimeField;
pub use proofmill_formats::container::Outline;
use proofmill_formats::{
    ceremony::ptau::Ptau,
    json::Printer,
    r1cs::{R1cs, Sum},
    sym,
    wtns::Wtns,
    zkey::Zkey,
};

use crate::{CurveId, Result, Source, ceremony::response_hash, curve::with_curve};

type Print<'a> = dyn Fn(&mut Printer<'_>) -> io::Result<()> + Send + Sync + 'a;

/// A file whose header is sound, and which can be written as JSON.
pub struct Json<'a>(Box<Print<'a>>);

impl<'a> Json<'a> {
    /// A constraint system, with snarkjs's bytes. Unlike snarkjs, it adds up a wire's repeats within a sum.
    pub fn of_r1cs(source: Source<'a>) -> Result<Self> {
        let file = R1cs::open_to_show(source)?;
        Ok(Self(Box::new(move |printer| {
            with_curve!(file.curve(), E => file.print::<<E as Pairing>::ScalarField>(printer))?;
            Ok(file.source().require_unchanged()?)
        })))
    }

    /// A witness, with snarkjs's bytes.
    pub fn of_witness(source: Source<'a>) -> Result<Self> {
        let file = Wtns::open(source)?;
        Ok(Self(Box::new(move |printer| {
            with_curve!(file.curve(), E => file.print::<<E as Pairing>::ScalarField>(printer))?;
            Ok(file.source().require_unchanged()?)
        })))
    }

    /// A Groth16 key, with snarkjs's bytes.
    pub fn of_key(source: Source<'a>) -> Result<Self> {
        let file = Zkey::open(source)?;
        Ok(Self(Box::new(move |printer| {
            with_curve!(file.curve(), E => file.print::<E>(printer))?;
            Ok(file.source().require_unchanged()?)
        })))
    }

    /// Powers of tau. It has snarkjs's names, but whole points and hashes, where snarkjs prints the first 32 bytes
    /// of each as a number.
    pub fn of_ptau(source: Source<'a>) -> Result<Self> {
        let file = Ptau::open(source)?;
        Ok(Self(Box::new(move |printer| {
            with_curve!(file.size().curve, E => file.print::<E>(printer, |record| response_hash(file.size(), record)))?;
            Ok(file.source().require_unchanged()?)
        })))
    }

    /// Reads and writes a block at a time, so `out` should be buffered. Damage that it meets on the way is an
    /// error that holds a [`FileError`](crate::FileError).
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        self.0(&mut Printer::new(&mut out))
    }
}

/// What an `.r1cs` says of its circuit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CircuitHeader {
    /// The curve whose scalar field it is over.
    pub curve: CurveId,
    /// The length of its witnesses.
    pub wires: usize,
    /// The number of constraints.
    pub constraints: usize,
    /// The number of private inputs, with those that were optimised away.
    pub private_inputs: usize,
    /// The number of public inputs.
    pub public_inputs: usize,
    /// The number of signals, with those that were optimised away.
    pub labels: u64,
    /// The number of outputs.
    pub outputs: usize,
}

/// Checks a circuit's header against the sizes of its sections, without reading those.
pub fn circuit_header(source: Source<'_>) -> Result<CircuitHeader> {
    let file = R1cs::open_to_show(source)?;
    let ([wires, _, constraints], signals) = (file.counts(), file.signals());
    Ok(CircuitHeader {
        curve: file.curve(),
        wires,
        constraints,
        private_inputs: signals.private_inputs,
        public_inputs: signals.public_inputs,
        labels: signals.labels,
        outputs: signals.outputs,
    })
}

/// Gives `visit` each constraint as snarkjs prints it, with the names in a `.sym`: `[ A ] * [ B ] - [ C ] = 0`.
pub fn constraints(
    circuit: Source<'_>,
    symbols: Source<'_>,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    /// A term is its coefficient, unless that is 1, and then its wire's name. The constant's name is `1`.
    fn spelled<F: PrimeField>(sum: &Sum<F>, names: &BTreeMap<u32, String>) -> String {
        let term = |(wire, value): (&u32, &F)| {
            let coefficient =
                if value.is_one() { String::new() } else { value.into_bigint().to_string() };
            names.get(wire).map_or_else(
                || format!("{coefficient}wire{wire}"),
                |name| format!("{coefficient}{name}"),
            )
        };
        Vec::from_iter(sum.iter().map(term)).join(" +")
    }
    let (file, mut names) =
        (R1cs::open_to_show(circuit)?, BTreeMap::from([(0, String::from("1"))]));
    sym::read(&symbols, |wire, name| {
        if let Some(wire) = wire {
            names
                .entry(wire)
                .and_modify(|known| known.extend(["|", name]))
                .or_insert_with(|| name.into());
        }
    })?;
    with_curve!(file.curve(), E => file.for_each_constraint(|sums: [Sum<<E as Pairing>::ScalarField>; 3]| {
        let [a, b, c] = sums.map(|sum| spelled(&sum, &names));
        visit(&format!("[ {a} ] * [ {b} ] - [ {c} ] = 0"))
    }))
}
