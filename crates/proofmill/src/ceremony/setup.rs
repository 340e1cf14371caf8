//! A circuit's first key, from prepared powers of tau.
//!
//! With L_i for the Lagrange basis of the rows at τ, and a, b and c for the matrices, Groth16 gives wire w
//!
//! ```text
//! A_w = Σ a_iw·L_i     B_w = Σ b_iw·L_i, in both groups     K_w = Σ (a_iw·β + b_iw·α + c_iw)·L_i
//! ```
//!
//! K is IC for the public wires and C for the others, since γ and δ start as 1. H is the part of the basis of
//! twice as many points that belongs to the rows' coset.

use std::{path::Path, sync::Arc};

use ark_ec::{AffineRepr, short_weierstrass::Affine};
use ark_ff::FftField;
use proofmill_formats::{
    Groth16Key, Groth16VerifyingKey, Matrix, PlonkVerifyingKey,
    ceremony::{
        Draft, Encoding, Header, PointArray,
        ptau::{POWERS, Ptau},
    },
    fflonk::require_bn254,
    output::Role,
    r1cs::{Constraints, R1cs},
    zkey::{self, Order, Shape},
};
use rayon::prelude::*;

use super::{
    Receipt,
    arithmetic::{Arithmetic, Columns, Load},
    checks::warn_if_public,
    circuit_hash::{Differences, circuit_hash},
    files::{Meter, both, write},
};
use crate::{
    Device, Engine, Error, FileError, FileErrorKind, Result, Source,
    curve::{Curve, Member, with_curve},
    pairing::in_subgroup,
    protocols::{
        groth16::domains::complete,
        plonk::{self, gates::Gates, setup::Tau},
    },
};

/// Writes a circuit's initial key, which [needs contributions](crate::ceremony::zkey) before it is used. Its
/// receipt has the `circuit` hash.
///
/// It reads only the part of the `.ptau` that the circuit needs, and checks only that those points are in
/// their subgroups. [`ptau::verify`](crate::ceremony::ptau::verify) does the rest.
pub fn groth16(
    engine: &Engine,
    circuit: Source<'_>,
    ptau: Source<'_>,
    key: impl AsRef<Path>,
) -> Result<Receipt> {
    fn make<E: Curve>(
        engine: &Engine,
        circuit: &R1cs<'_>,
        ptau: &Ptau<'_>,
        draft: &Draft<'_>,
    ) -> Result<Receipt> {
        let size = shape_of(circuit).domain_size;
        require_power(ptau, circuit.name(), size)?;
        ptau.lagrange()?;
        let (differences, (key, device)) = both(
            || Differences::new(engine, &ptau.powers()?[0], size),
            || initial_key::<E>(engine, circuit, ptau),
        )?;
        let hash = || circuit_hash(engine.job(), &key, &differences, Encoding::Uncompressed);
        let ((), hash) = both(
            || Ok(draft.write_whole(|out| zkey::write_groth16(&key, Order::Setup, out))?),
            hash,
        )?;
        draft.set_circuit_hash(&hash)?;
        Ok(Receipt { circuit: Some(hash), ..Receipt::on(device) })
    }
    from_files(
        engine,
        [circuit, ptau],
        key.as_ref(),
        |circuit, ptau, draft| with_curve!(circuit.curve(), E => make::<E>(engine, circuit, ptau, draft)),
    )
}

/// Writes a circuit's key, which needs no further ceremony.
///
/// It reads only the part of the `.ptau` that the circuit needs, and checks only that those points are in
/// their subgroups. [`ptau::verify`](crate::ceremony::ptau::verify) does the rest.
pub fn plonk(
    engine: &Engine,
    circuit: Source<'_>,
    ptau: Source<'_>,
    key: impl AsRef<Path>,
) -> Result<Receipt> {
    from_files(
        engine,
        [circuit, ptau],
        key.as_ref(),
        |circuit, ptau, draft| with_curve!(circuit.curve(), E => of_gates::<E, 8>(engine, circuit, ptau, draft)),
    )
}

/// Writes a circuit's key, which needs no further ceremony. For 2^k rows it takes a `.ptau` of the power k + 3.
///
/// It reads only the part of the `.ptau` that the circuit needs, and checks only that those points are in
/// their subgroups. [`ptau::verify`](crate::ceremony::ptau::verify) does the rest.
pub fn fflonk(
    engine: &Engine,
    circuit: Source<'_>,
    ptau: Source<'_>,
    key: impl AsRef<Path>,
) -> Result<Receipt> {
    from_files(engine, [circuit, ptau], key.as_ref(), |circuit, ptau, draft| {
        require_bn254(circuit.curve(), circuit.name())?;
        of_gates::<ark_bn254::Bn254, 1>(engine, circuit, ptau, draft)
    })
}

/// The key of PLONK or fflonk, whichever has N commitments.
fn of_gates<E: Curve, const N: usize>(
    engine: &Engine,
    circuit: &R1cs<'_>,
    ptau: &Ptau<'_>,
    draft: &Draft<'_>,
) -> Result<Receipt> {
    let layout = PlonkVerifyingKey::<E, N>::LAYOUT;
    ptau.lagrange()?;
    engine.job().report("reading the circuit", 0.0);
    let constraints = circuit.constraints::<E::ScalarField>()?;
    refuse_repeats(circuit, &constraints)?;
    let gates = Gates::new(&constraints, layout);
    drop(constraints);
    // A file of the power p has 2^(p + 1) − 1 powers.
    let count = layout.powers(gates.domain_size(layout));
    require_power(ptau, circuit.name(), (count + 1).next_power_of_two() / 2)?;
    let [in_g1, in_g2, ..] = &ptau.powers()?;
    let (array, tau_g2) = (in_g1.part(0..count), single(in_g2, 1)?);
    let (powers, _) =
        Load::new::<E>(false, count, count).run(engine, |arithmetic| arithmetic.read(&array))?;
    let (key, device) = plonk::setup::key::<E, N>(engine, &gates, &Tau::Hidden(powers, tau_g2))?;
    engine.job().report("writing the key", 0.0);
    draft.write_whole(|out| plonk::setup::write(&key, Order::Setup, out))?;
    Ok(Receipt::on(device))
}

fn from_files(
    engine: &Engine,
    [circuit, ptau]: [Source<'_>; 2],
    key: &Path,
    make: impl FnOnce(&R1cs<'_>, &Ptau<'_>, &Draft<'_>) -> Result<Receipt>,
) -> Result<Receipt> {
    let (circuit, ptau) = (R1cs::open(circuit)?, Ptau::open(ptau)?);
    let notes = with_curve!(circuit.curve(), E => Vec::from_iter(ptau.records::<E>()?.into_iter().map(|record| record.note)));
    let receipt = write(engine, &[circuit.source(), ptau.source()], (key, Role::Zkey), |draft| {
        make(&circuit, &ptau, draft)
    })?;
    warn_if_public(ptau.source(), &notes);
    note_unverified(&ptau);
    Ok(receipt)
}

pub(super) fn note_unverified(ptau: &Ptau<'_>) {
    let name = ptau.source().name().escape_debug();
    tracing::info!(
        "of {name}, only the points that were read were checked, for their curve and subgroup; `powersoftau verify` does the rest"
    );
}

/// snarkjs keeps only the last term of a wire that a sum repeats, and so makes a key for another circuit.
fn refuse_repeats<F: Copy + Sync>(file: &R1cs<'_>, circuit: &Constraints<F>) -> Result<()> {
    let repeat_in = |row: usize| {
        let repeat = |side: &Matrix<F>| {
            let mut wires = Vec::from_iter(side.row(row).map(|(wire, _)| wire));
            wires.sort_unstable();
            wires.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| (row, pair[0]))
        };
        [&circuit.a, &circuit.b, &circuit.c].into_iter().find_map(repeat)
    };
    let Some((row, wire)) = (0..circuit.a.rows()).into_par_iter().find_map_first(repeat_in) else {
        return Ok(());
    };
    let message = format_args!(
        "constraint {row} has wire {wire} twice in one sum, where snarkjs would drop a term; merge the two terms, or use Groth16"
    );
    Err(FileError::new(FileErrorKind::Mismatch, file.name(), message).into())
}

/// The shape of a circuit's Groth16 key.
pub(super) fn shape_of(circuit: &R1cs<'_>) -> Shape {
    let [wires, public, rows] = circuit.counts();
    Shape { wires, public, domain_size: (rows + public + 1).next_power_of_two().max(2) }
}

pub(super) fn require_power(ptau: &Ptau<'_>, circuit: &str, domain_size: usize) -> Result<()> {
    let (has, needs) = (ptau.size().power, domain_size.ilog2());
    let way_out = match needs {
        _ if needs <= has => return Ok(()),
        _ if POWERS.contains(&needs) => format!("use a .ptau of the power {needs} or more"),
        _ => format!("no .ptau goes beyond {}, so make the circuit smaller", POWERS.end()),
    };
    Err(ptau
        .unsuitable(format_args!(
            "the file has the power {has}, but {circuit} needs {needs}; {way_out}"
        ))
        .into())
}

/// One point, which is finite and in its subgroup.
fn single<G: Member>(array: &PointArray, index: usize) -> Result<Affine<G>> {
    match array.get(index)? {
        point if point.is_zero() => Err(array.at_infinity(index).into()),
        point if !in_subgroup(&point) => Err(array.outside_subgroup(index).into()),
        point => Ok(point),
    }
}

/// The points that every initial key from a file begins with.
pub(super) fn initial_header<E: Curve>(ptau: &Ptau<'_>) -> Result<Header<E>> {
    let ([_, _, alpha, beta_g1, beta_g2], one) = (&ptau.powers()?, E::G2Affine::generator());
    Ok(Header {
        alpha_g1: single(alpha, 0)?,
        beta_g1: single(beta_g1, 0)?,
        beta_g2: single(beta_g2, 0)?,
        gamma_g2: one,
        delta_g1: AffineRepr::generator(),
        delta_g2: one,
    })
}

/// The points of the Lagrange forms that a key is made from.
struct Basis<'s, E: Curve> {
    /// The arrays of `plain`, `in_g2`, `alpha`, `beta` and `doubled`.
    arrays: [PointArray<'s>; 5],
    plain: Arc<Vec<E::G1Affine>>,
    in_g2: Arc<Vec<E::G2Affine>>,
    /// β·L, α·L and L, which go with the rows of a, b and c.
    stacked: Arc<Vec<E::G1Affine>>,
    doubled: Vec<E::G1Affine>,
}

impl<'s, E: Curve> Basis<'s, E> {
    fn locate(ptau: &'s Ptau<'_>, size: usize) -> Result<[PointArray<'s>; 5]> {
        let (forms, _) = ptau.lagrange()?;
        if forms[0].len() < 4 * size - 1 {
            return Err(ptau.unsuitable("an early snarkjs prepared the file, so it lacks its top level; run `powersoftau convert` on it").into());
        }
        let [plain, in_g2, alpha, beta] =
            forms.each_ref().map(|form| form.part(size - 1..2 * size - 1));
        Ok([plain, in_g2, alpha, beta, forms[0].part(2 * size - 1..4 * size - 1)])
    }

    fn read(arrays: [PointArray<'s>; 5]) -> Result<Self> {
        let [plain, in_g2, alpha, beta, doubled] = &arrays;
        let (plain, in_g2, doubled) = (plain.read()?, in_g2.read()?.into(), doubled.read()?);
        let stacked = proofmill_host::collect(
            beta.read()?.into_par_iter().chain(alpha.read()?).chain(plain.par_iter().copied()),
        );
        Ok(Self {
            stacked: stacked.map_err(Error::host_memory("the key"))?.into(),
            plain: plain.into(),
            in_g2,
            doubled,
            arrays,
        })
    }

    fn test(&self, arithmetic: &Arithmetic<'_>) -> Result<()> {
        let ([plain, in_g2, alpha, beta, doubled], size) = (&self.arrays, self.plain.len());
        arithmetic.test_subgroup(&self.stacked, |index| {
            [beta, alpha, plain][index / size].outside_subgroup(index % size).into()
        })?;
        arithmetic.test_subgroup(&self.in_g2, |index| in_g2.outside_subgroup(index).into())?;
        arithmetic.test_subgroup(&self.doubled, |index| doubled.outside_subgroup(index).into())
    }

    /// The coset's points alternate with the rows', unless the two don't make up a subgroup.
    fn h(&self) -> Vec<E::G1Affine> {
        let size = self.plain.len();
        let (first, step) =
            if size.ilog2() < E::ScalarField::TWO_ADICITY { (1, 2) } else { (size, 1) };
        self.doubled[first..].par_iter().step_by(step).copied().collect()
    }
}

/// The `.ptau` has the power that the circuit needs.
pub(super) fn initial_key<E: Curve>(
    engine: &Engine,
    circuit: &R1cs<'_>,
    ptau: &Ptau<'_>,
) -> Result<(Groth16Key<E>, Device)> {
    let Shape { wires, public, domain_size } = shape_of(circuit);
    let (arrays, header) = (Basis::<E>::locate(ptau, domain_size)?, initial_header::<E>(ptau)?);
    // K's 3n points of G1 take less than 2n of G2.
    let load = Load::new::<E>(true, wires.max(2 * domain_size), 4 * domain_size).with(|needs| {
        needs
            .in_batches_of(3)
            .vectors(1, 3 * domain_size)
            .point_product::<E::G2Config>(circuit.max_terms())
    });
    engine.job().report("reading the circuit", 0.0);
    let ((), key) = both(
        || load.warm(engine),
        || {
            let mut constraints = circuit.constraints::<E::ScalarField>()?;
            complete(&mut constraints, domain_size);
            let sides = [&constraints.a, &constraints.b, &constraints.c];
            let transpose = || {
                [&sides[..1], &sides[1..2], &sides]
                    .into_par_iter()
                    .map(|sides| Columns::new(sides, wires))
                    .collect::<Result<Vec<_>>>()
            };
            let (columns, basis) = both(transpose, || Basis::<E>::read(arrays))?;
            let (((a, (b_g1, b_g2)), k), device) = load.run(engine, |arithmetic| {
                let meter = Meter::new(arithmetic.job, "computing the key's points", 5);
                basis.test(arithmetic).and_then(|()| meter.add(1))?;
                let in_g1 = |side: usize, points| {
                    arithmetic
                        .column_sums(&columns[side], points)
                        .and_then(|sums| meter.add(1).map(|()| sums))
                };
                let of_b = || {
                    arithmetic.join(
                        || in_g1(1, &basis.plain),
                        || arithmetic.column_sums(&columns[1], &basis.in_g2),
                    )
                };
                arithmetic
                    .join(|| Ok((in_g1(0, &basis.plain)?, of_b()?)), || in_g1(2, &basis.stacked))
            })?;
            drop(columns);
            let (
                Header { alpha_g1, beta_g1, beta_g2, gamma_g2, delta_g1, delta_g2 },
                [a, b_g1, mut c],
            ) = (header, [a, b_g1, k].map(Arc::unwrap_or_clone));
            let verifying_key = Groth16VerifyingKey {
                alpha_g1,
                beta_g2,
                gamma_g2,
                delta_g2,
                ic: c.drain(..=public).collect(),
            };
            let (b_g2, h) = (Arc::unwrap_or_clone(b_g2), basis.h());
            Ok((
                Groth16Key {
                    verifying_key,
                    beta_g1,
                    delta_g1,
                    a_matrix: constraints.a,
                    b_matrix: constraints.b,
                    a,
                    b_g1,
                    b_g2,
                    c,
                    h,
                },
                device,
            ))
        },
    )?;
    Ok(key)
}
