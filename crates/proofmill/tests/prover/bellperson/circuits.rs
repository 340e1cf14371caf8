//! Circuits that both provers are given.

use ark_std::rand::{Rng, SeedableRng, rngs::StdRng};
use bellperson::{
    Circuit, ConstraintSystem, LinearCombination, SynthesisError, Variable,
    gadgets::{
        boolean::{AllocatedBit, Boolean},
        multipack, sha256,
    },
};
use blstrs::Scalar;
use ff::Field;

type Synthesized = Result<(), SynthesisError>;

/// Knows what has a public SHA-256 digest.
#[derive(Clone, Copy)]
pub struct Preimage(pub &'static [u8]);

impl Circuit<Scalar> for Preimage {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Synthesized {
        let bits = multipack::bytes_to_bits(self.0)
            .into_iter()
            .map(|bit| AllocatedBit::alloc(cs.namespace(|| "bit"), Some(bit)).map(Boolean::from));
        let bits = bits.collect::<Result<Vec<_>, _>>()?;
        let digest = sha256::sha256(cs.namespace(|| "hash"), &bits)?;
        multipack::pack_into_inputs(cs.namespace(|| "digest"), &digest)
    }
}

/// Rows a·b = a new wire. Terms repeat and cancel, wires are missing from sides, and inputs come
/// between private wires. Every part but the first has its own system, where that is allowed.
#[derive(Clone, Copy, Default)]
pub struct Random {
    /// It decides the matrices.
    pub seed: u64,
    /// It decides the values.
    pub values: u64,
    pub parts: usize,
    pub rows_each: usize,
    /// A row whose new wire gets a wrong value.
    pub spoilt: Option<usize>,
}

impl Random {
    pub fn new(seed: u64, parts: usize, rows_each: usize) -> Self {
        Self { seed, parts, rows_each, ..Self::default() }
    }

    fn part<CS: ConstraintSystem<Scalar>>(
        self,
        part: usize,
        cs: &mut CS,
        public: &mut Vec<Scalar>,
    ) -> Synthesized {
        let rng = &mut StdRng::seed_from_u64(self.seed << 8 | part as u64);
        let first = Scalar::random(StdRng::seed_from_u64(self.values << 8 | part as u64));
        let mut wires: Vec<(Variable, Scalar)> =
            vec![(CS::one(), Scalar::ONE), (cs.alloc(|| "first", || Ok(first))?, first)];
        for row in part * self.rows_each..(part + 1) * self.rows_each {
            let [(a, a_value), (b, b_value)] = [0, 1].map(|side| {
                let (mut sum, mut value) = (LinearCombination::zero(), Scalar::ZERO);
                for _ in 0..rng.gen_range(0..4) {
                    let (wire, own) = wires[rng.gen_range(0..wires.len())];
                    let k = [Scalar::ZERO, Scalar::ONE, -Scalar::ONE, Scalar::random(&mut *rng)]
                        [rng.gen_range(0..4)];
                    (sum, value) = (sum + (k, wire), value + k * own);
                    if rng.gen_ratio(1, 5) {
                        (sum, value) = (sum - (k, wire), value - k * own);
                    }
                }
                // So that the first wire is constrained.
                if wires.len() == 2 && side == 0 {
                    (sum + (Scalar::from(5), wires[1].0), value + Scalar::from(5) * first)
                } else {
                    (sum, value)
                }
            });
            let value = a_value * b_value + Scalar::from(u64::from(self.spoilt == Some(row)));
            let wire = if rng.gen_ratio(1, 12) {
                public.push(value);
                cs.alloc_input(|| "public", || Ok(value))?
            } else if cs.is_witness_generator() {
                cs.allocate_empty_aux(1)[0] = value;
                CS::one()
            } else {
                cs.alloc(|| "private", || Ok(value))?
            };
            cs.enforce(|| "row", |_| a, |_| b, |c| c + wire);
            wires.push((wire, value));
        }
        Ok(())
    }

    fn run<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<Vec<Scalar>, SynthesisError> {
        let mut public = Vec::new();
        for part in 0..self.parts {
            if part > 0 && CS::is_extensible() {
                let mut own = CS::new();
                own.alloc_input(|| "one", || Ok(Scalar::ONE))?;
                self.part(part, &mut own, &mut public)?;
                cs.extend(&own);
            } else {
                self.part(part, cs, &mut public)?;
            }
        }
        Ok(public)
    }

    pub fn public_inputs(self) -> Vec<Scalar> {
        self.run(&mut bellperson::util_cs::bench_cs::BenchCS::new()).unwrap()
    }
}

impl Circuit<Scalar> for Random {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Synthesized {
        self.run(cs).map(drop)
    }
}

/// One private wire, with the row x·1 = x, but for a mistake.
#[derive(Clone, Copy, PartialEq)]
pub enum Simple {
    Right,
    NoValue,
    Stray,
    Unconstrained,
    PartWithoutConstant,
    /// The row is 2x·1 = 2x.
    Doubled,
    /// The B side has x too.
    InB,
    ExtraInput,
    ExtraRows,
    ReadsWires,
    Panics,
    /// It would never end.
    ManyWires,
}

impl Circuit<Scalar> for Simple {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Synthesized {
        let value = (self != Self::NoValue).then_some(Scalar::ONE);
        let x = cs.alloc(|| "x", || value.ok_or(SynthesisError::AssignmentMissing))?;
        let (mut k, mut b, mut rows) = (Scalar::ONE, vec![CS::one()], 1);
        match self {
            Self::Stray => b.push(Variable::new_unchecked(bellperson::Index::Aux(1))),
            Self::Unconstrained => rows = 0,
            Self::PartWithoutConstant => cs.extend(&CS::new()),
            Self::Doubled => k = k.double(),
            Self::InB => b = vec![x, x, CS::one()],
            Self::ExtraInput => _ = cs.alloc_input(|| "y", || Ok(k))?,
            Self::ExtraRows => rows = 2,
            Self::ReadsWires => _ = cs.aux_slice(),
            Self::Panics => panic!("{k:?} is too few"),
            Self::ManyWires => loop {
                cs.alloc(|| "y", || Ok(k))?;
            },
            Self::Right | Self::NoValue => {}
        }
        for _ in 0..rows {
            cs.enforce(
                || "row",
                |a| a + (k, x),
                |sum| b.iter().fold(sum, |sum, &b| sum + b),
                |c| c + (k, x),
            );
        }
        Ok(())
    }
}
