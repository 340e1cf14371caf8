//! Making a PLONK or fflonk key from its gates, with a ceremony's powers of tau or, for development, with our own.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use ark_ec::{AffineRepr, CurveGroup};
use proofmill_compute::{
    Backend, BaseList, Cpu, Direction, Domain, Needs, Program, Scalars,
    Secrecy::{Public, Secret},
    Toolkit, Vector,
};
use proofmill_formats::{
    PlonkKey, PlonkVerifyingKey,
    fflonk::PARTS_OF_C0,
    zkey::{self, Order},
};
use zeroize::Zeroizing;

use crate::{
    Device, Engine, Result,
    curve::Curve,
    engine::{Effort, Work, fingerprint, with_backend},
    protocols::plonk::{circuit::subgroup, each, gates::Gates},
};

/// About what one core spends on each row of a small key.
const CORE_TIME_EACH: Duration = Duration::from_micros(30);

pub(crate) fn programs<E: Curve>() -> Vec<Program> {
    vec![
        Program::scalars::<E::ScalarField>(),
        Program::scans::<E::ScalarField>(),
        Program::multiples::<E::G1Config>(),
    ]
}

/// What a key's commitments are made from.
pub(crate) enum Tau<E: Curve> {
    /// With τ at hand, a commitment is one evaluation and one multiple.
    Known(Zeroizing<E::ScalarField>),
    /// A ceremony's first powers in G1, and τ in G2.
    Hidden(Arc<Vec<E::G1Affine>>, E::G2Affine),
}

pub(crate) fn key<E: Curve, const N: usize>(
    engine: &Engine,
    gates: &Gates<E::ScalarField>,
    tau: &Tau<E>,
) -> Result<(PlonkKey<E, N>, Device)> {
    let layout = PlonkVerifyingKey::<E, N>::LAYOUT;
    let size = gates.domain_size(layout);
    let longest = layout.powers(size);
    // The prover needs a domain of four times the size.
    subgroup::<E::ScalarField>(size.ilog2() + 2)?;
    let (rows, mut programs) = (subgroup(size.ilog2())?, programs::<E>());
    let needs = Needs::new::<E::ScalarField>()
        .vectors(1, 3 * size)
        .vectors(8, size)
        .vectors(2 + usize::from(layout.is_fflonk()), longest);
    let needs = needs.transform(rows).selection(size, 3 * size);
    let needs = if let Tau::Known(_) = tau {
        needs.multiples::<E::G1Config>()
    } else {
        programs = vec![Program::scalars::<E::ScalarField>(), Program::msm::<E::G1Config>()];
        needs.any_msm::<E::G1Config>(longest)
    };
    let summary = |key: &PlonkKey<E, N>| {
        let polynomials = key.fixed.each_ref().map(|coefficients| fingerprint(coefficients));
        (key.verifying_key.fixed, polynomials, fingerprint(&key.powers))
    };
    engine.run(
        &Work::new(Effort::Once(CORE_TIME_EACH.mul_f64(longest as f64)), &programs),
        |place| {
            engine.job().report("computing the key's points", 0.0);
            let key = place.confirmed_job(
                &needs,
                summary,
                |place| with_backend!(place, backend => compute(backend, gates, rows, tau)),
            )?;
            Ok((key, place.device()))
        },
    )
}

fn compute<E: Curve, const N: usize>(
    backend: &impl Backend,
    gates: &Gates<E::ScalarField>,
    rows: Domain<E::ScalarField>,
    tau: &Tau<E>,
) -> Result<PlonkKey<E, N>> {
    let layout = PlonkVerifyingKey::<E, N>::LAYOUT;
    let (size, wiring) = (rows.size(), gates.wiring.clone());
    // On both curves 2, 3 and 3/2 are outside every subgroup of order 2^k, so the labels are distinct.
    let labels @ [one, k1, k2] = [1u64, 2, 3].map(E::ScalarField::from);
    // Each cell of a spare row gets a wire of its own, and so maps to itself.
    let mut wires = (wiring.wires + wiring.additions.len()) as u32..;
    let columns = wiring.columns.each_ref().map(|column| {
        let spare = Vec::from_iter(wires.by_ref().take(layout.spare_rows));
        [&column[..], &vec![0; size - spare.len() - column.len()], &spare].concat()
    });
    let columns = columns.each_ref().map(Vec::as_slice);
    let permutation = backend.permutation(rows, &labels, &columns, wires.start as usize)?;
    let selectors = each(gates.selectors.each_ref(), |selector| {
        let values = backend.vector("selector", size, Public)?;
        backend.write(&values.part(0..selector.len())?, Scalars::Elements(selector))?;
        backend.bit_reverse(&values)?;
        Ok(values)
    })?;
    let fixed: [_; 8] = std::array::from_fn(|j| {
        selectors.get(j).unwrap_or_else(|| &permutation[j - selectors.len()])
    });
    backend.ntt_batch(&backend.transform(rows, Direction::Inverse)?, &fixed)?;
    let c0 = layout.is_fflonk().then(|| {
        let c0 = backend.vector("c0", 8 * size, Public)?;
        backend.add_interleaved(&c0, one, &PARTS_OF_C0.map(|place| fixed[place])).map(|()| c0)
    });
    let c0 = c0.transpose()?;
    let committed: [_; N] = std::array::from_fn(|j| c0.as_ref().unwrap_or(fixed[j]));

    let (commitments, tau_g2, powers) = match tau {
        Tau::Known(tau) => {
            let (powers, g1) = (
                backend.vector("powers of tau", layout.powers(size), Secret)?,
                E::G1Affine::generator(),
            );
            backend.powers(&powers, one, **tau)?;
            let commit = |polynomial: &Vector<_>| {
                // The copy is secret, and so then are the partial sums, which would give τ away.
                let copy = backend.vector("evaluation", polynomial.len(), Secret)?;
                backend.add_multiples(&copy, &[(one, polynomial)])?;
                Ok((g1.into_group() * backend.evaluate(&[&copy], **tau)?[0]).into_affine())
            };
            (
                each(committed, commit)?,
                (E::G2Affine::generator().into_group() * **tau).into_affine(),
                backend.multiples(g1, &powers)?,
            )
        }
        Tau::Hidden(powers, tau_g2) => {
            let bases = backend.bases("powers of tau", &BaseList::new(powers.clone()))?;
            (
                each(committed, |polynomial| Ok(backend.commit(&bases, [polynomial])?[0]))?,
                *tau_g2,
                powers.to_vec(),
            )
        }
    };
    Ok(PlonkKey {
        verifying_key: PlonkVerifyingKey {
            public: gates.public,
            log_n: rows.log_size(),
            shifts: [k1, k2],
            fixed: commitments,
            tau_g2,
        },
        wiring,
        fixed: each(fixed, |polynomial| Ok(backend.read(polynomial)?))?,
        powers,
    })
}

/// The file has each polynomial's values on 4n points too, which the host computes as it goes.
pub(crate) fn write<E: Curve, const N: usize>(
    key: &PlonkKey<E, N>,
    order: Order,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (cpu, wide) =
        (Cpu::new(), subgroup(key.verifying_key.log_n + 2).map_err(io::Error::other)?);
    let evaluate = cpu.transform(wide, Direction::Forward).map_err(io::Error::other)?;
    let extend = |coefficients: &[E::ScalarField]| {
        let polynomial = cpu.vector_of("polynomial", Scalars::Elements(coefficients), Public)?;
        let values = cpu.values_on("values", &evaluate, &polynomial)?;
        cpu.bit_reverse(&values).and_then(|()| cpu.read(&values))
    };
    zkey::write_plonk(
        key,
        order,
        |coefficients| extend(coefficients).map_err(io::Error::other),
        out,
    )
}
