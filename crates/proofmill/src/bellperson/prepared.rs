//! Parameters whose bases have been matched to a circuit's wires.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use ark_bls12_381::{Bls12_381, Fr};
use ark_ec::short_weierstrass::Affine;
use ark_ff::Zero;
use proofmill_compute::{BaseList, Group, Program};
use proofmill_formats::{
    ErrorKind, Groth16Key,
    params::{self, Params},
};
use rayon::prelude::*;

use super::{Key, rows::SIDE_FLAGS, terms::Matrices};
use crate::{
    Engine, Error, Result, Source, dev_key,
    engine::{Effort, Place, Work},
    protocols::groth16::{domains::Domains, key::ForR, trapdoor::Trapdoor, verifier::Verifier},
    residency::Residency,
};

/// A key, and what errors call it.
pub(super) struct NamedKey {
    pub(super) name: String,
    pub(super) key: params::Key,
}

impl NamedKey {
    /// Reads and checks a `.params` file, while a GPU starts and loads these kernels.
    pub(super) fn read(
        engine: &Engine,
        source: Source<'_>,
        programs: &[Program],
        read: fn(&Params<'_>) -> proofmill_formats::Result<params::Key>,
    ) -> Result<Self> {
        engine.job().cancellation.check()?;
        engine.job().report("reading the key", 0.0);
        let file = Params::open(source)?;
        let (key, ()) =
            rayon::join(|| read(&file), || engine.warm(&Work::new(Effort::Repeated, programs)));
        Ok(Self { name: file.name().into(), key: key? })
    }

    /// A development key. The matrices are dropped before its points take their room.
    pub(super) fn dev(engine: &Engine, matrices: Matrices) -> Result<Self> {
        let ([inputs, private], domains) = (matrices.counts, Domains::bellperson(matrices.rows())?);
        let sides = matrices.sides.each_ref().map(|side| &**side);
        let mut trapdoor =
            Trapdoor::<Bls12_381>::new(engine, sides, [inputs, inputs + private], domains)?;
        drop(matrices);
        // Its base would be at infinity, which bellperson refuses to read.
        if let Some(wire) = trapdoor.combined[inputs..].par_iter().position_first(Fr::is_zero) {
            return Err(Error::Synthesis(format!(
                "the circuit's private wire {wire} is in no constraint; constrain it or leave it out"
            )));
        }
        trapdoor.compact();
        let Groth16Key { verifying_key, beta_g1, delta_g1, a, b_g1, b_g2, c, h, .. } =
            trapdoor.key(engine)?.0;
        let [h, l, a, b_g1] = [h, c, a, b_g1].map(Arc::new);
        let key =
            params::Key { verifying_key, beta_g1, delta_g1, h, l, a, b_g1, b_g2: b_g2.into() };
        Ok(Self { name: dev_key::NAME.into(), key })
    }

    /// How many inputs and private wires its circuit has.
    pub(super) fn counts(&self) -> [usize; 2] {
        [self.key.shape().inputs, self.key.shape().private]
    }

    fn check(&self, circuit: &str, what: &str, found: usize, expected: usize) -> Result<()> {
        if found == expected {
            return Ok(());
        }
        let message = format!(
            "these parameters don't match {circuit}: its number of {what} is {found}, and theirs is \
             {expected}; use the parameters that were made for it"
        );
        Err(Error::File(proofmill_formats::Error::new(ErrorKind::Mismatch, &self.name, message)))
    }

    pub(super) fn check_wires(&self, circuit: &str, [inputs, private]: [usize; 2]) -> Result<()> {
        let shape = self.key.shape();
        self.check(circuit, "public inputs", inputs - 1, shape.inputs - 1)?;
        self.check(circuit, "private wires", private, shape.private)
    }

    pub(super) fn check_rows(&self, circuit: &str, rows: usize) -> Result<()> {
        let what = "rows, rounded up to a power of two,";
        self.check(circuit, what, rows.next_power_of_two(), self.key.shape().domain_size)
    }

    /// Which base each wire has on a side, unless all have one.
    fn map(&self, circuit: &str, flags: &[u8], side: usize) -> Result<Option<Arc<Vec<u32>>>> {
        let (shape, mut count) = (self.key.shape(), 0);
        let map = Vec::from_iter(flags.iter().map(|flags| {
            let has_base = flags & SIDE_FLAGS[side] != 0;
            count += u32::from(has_base);
            if has_base { count - 1 } else { BaseList::<ark_bls12_381::g1::Config>::UNUSED }
        }));
        let (what, expected) = [("wires in A", shape.in_a), ("wires in B", shape.in_b)][side];
        self.check(circuit, what, count as usize, expected)?;
        Ok((expected < map.len()).then(|| Arc::new(map)))
    }
}

fn list<G: Group>(
    points: &Arc<Vec<Affine<G>>>,
    map: &Option<Arc<Vec<u32>>>,
) -> Result<BaseList<G>> {
    Ok(match map {
        Some(map) => BaseList::mapped(points.clone(), map.clone())?,
        None => BaseList::new(points.clone()),
    })
}

pub(super) struct Prepared {
    pub(super) flags: Vec<u8>,
    pub(super) matrices: Option<Matrices>,
    /// The key without and with the points for a caller's r. Each is uploaded by its first proof.
    /// The second is missing if those points weren't read.
    residencies: Vec<Residency<Key>>,
    last_had_r: AtomicBool,
}

impl Prepared {
    /// For circuits that only compute their witnesses.
    pub(super) fn recorded(
        engine: &Engine,
        named: &NamedKey,
        circuit: &str,
        matrices: Matrices,
    ) -> Result<Self> {
        named.check_wires(circuit, matrices.counts)?;
        named.check_rows(circuit, matrices.rows())?;
        Self::new(engine, named, circuit, matrices.flags(), Some(matrices))
    }

    pub(super) fn new(
        engine: &Engine,
        named: &NamedKey,
        circuit: &str,
        flags: Vec<u8>,
        matrices: Option<Matrices>,
    ) -> Result<Self> {
        let (points, shape) = (&named.key, named.key.shape());
        let (in_a, in_b) =
            rayon::join(|| named.map(circuit, &flags, 0), || named.map(circuit, &flags, 1));
        let (in_a, in_b) = (in_a?, in_b?);
        let verifier = Arc::new(Verifier::new(points.verifying_key.clone()));
        let key = |for_r| {
            Ok(Key {
                verifier: verifier.clone(),
                for_r,
                wires: flags.len(),
                domains: Domains::bellperson(shape.domain_size)?,
                matrices: matrices.clone().map(|Matrices { sides: [a, b, _], .. }| [a, b]),
                a: list(&points.a, &in_a)?,
                b_g2: list(&points.b_g2, &in_b)?,
                c: BaseList::new(points.l.clone()).from_scalar(shape.inputs),
                h: BaseList::new(points.h.clone()),
            })
        };
        let params::Key { beta_g1, delta_g1, .. } = *points;
        let residency = |for_r| Residency::new(engine, Effort::Repeated, || key(for_r));
        let mut residencies = vec![residency(None)?];
        if points.b_g1.len() == shape.in_b {
            let b_g1 = list(&points.b_g1, &in_b)?;
            residencies.push(residency(Some(ForR { beta_g1, delta_g1, b_g1 }))?);
        }
        Ok(Self { flags, matrices, residencies, last_had_r: false.into() })
    }

    /// The key for a proof with a caller's r and s, or without.
    pub(super) fn residency(&self, has_r: bool) -> &Residency<Key> {
        self.last_had_r.store(has_r, Relaxed);
        &self.residencies[usize::from(has_r)]
    }

    /// Where the last proof ran.
    pub(super) fn place(&self) -> Place {
        self.residencies[usize::from(self.last_had_r.load(Relaxed))].place()
    }

    /// The first row that a witness fails, if the matrices are recorded.
    pub(super) fn failing_row(&self, witness: &[Fr]) -> Option<usize> {
        let matrices = &self.matrices.as_ref()?.sides;
        (0..matrices[0].rows()).into_par_iter().find_first(|&row| {
            let [a, b, c] = matrices.each_ref().map(|matrix| matrix.row_product(row, witness));
            a * b != c
        })
    }
}
