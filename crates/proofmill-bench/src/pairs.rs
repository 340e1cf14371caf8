//! A bellperson circuit shaped like Filecoin's. `benches/peers/filecoin` compiles this file too.

use ark_std::rand::{Rng, SeedableRng, rngs::StdRng};
use bellpepper_core::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

/// The pairs that one thread synthesizes at a time.
const PART: usize = 1 << 14;
/// Where the circuit isn't dense, one x in this many is full-width. So are the two y that depend on it,
/// which makes 1.5% of the wires.
const WIDE_ONE_IN: u32 = 100;

/// 2^n rows and as many wires, of which all are in A and half in B. It is synthesized in parts, on all
/// cores, by a system that allows it.
///
/// The wires come in pairs x, y. Each pair has the rows (x + y)·1 = x + y and 2w·x = w + x − y, where
/// w is the x before. Where w and x are bits, y is their exclusive or.
#[derive(Clone, Copy)]
pub struct Pairs {
    log_n: u32,
    is_dense: bool,
}

impl Pairs {
    /// Its one public input.
    pub const INPUT: u64 = 42;

    /// A dense one has no bits. None has fewer than 2^2 rows.
    pub fn new(log_n: u32, is_dense: bool) -> Option<Self> {
        (log_n >= 2).then_some(Self { log_n, is_dense })
    }

    fn pairs(self) -> usize {
        (1 << (self.log_n - 1)) - 1
    }

    fn part<CS: ConstraintSystem<Scalar>>(
        self,
        part: usize,
        cs: &mut CS,
    ) -> Result<(), SynthesisError> {
        let (rng, two) = (&mut StdRng::seed_from_u64(part as u64), Scalar::from(2));
        let (mut w, mut w_value) = (CS::one(), Scalar::ONE);
        for _ in 0..PART.min(self.pairs() - part * PART) {
            let x_value = match self.is_dense || rng.gen_ratio(1, WIDE_ONE_IN) {
                true => Scalar::random(&mut *rng),
                false => [Scalar::ZERO, Scalar::ONE][usize::from(rng.r#gen::<bool>())],
            };
            let x = cs.alloc(|| "x", || Ok(x_value))?;
            let y = cs.alloc(|| "y", || Ok(w_value + x_value - (w_value * x_value).double()))?;
            cs.enforce(|| "sum", |a| a + x + y, |b| b + CS::one(), |c| c + x + y);
            cs.enforce(|| "xor", |a| a + (two, w), |b| b + x, |c| c + w + x - y);
            (w, w_value) = (x, x_value);
        }
        Ok(())
    }
}

impl Circuit<Scalar> for Pairs {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        cs.alloc_input(|| "input", || Ok(Self::INPUT.into()))?;
        let parts = Vec::from_iter(0..self.pairs().div_ceil(PART));
        if !CS::is_extensible() {
            return parts.into_iter().try_for_each(|part| self.part(part, cs));
        }
        for wave in parts.chunks(4 * rayon::current_num_threads()) {
            let systems = wave.par_iter().map(|&part| {
                let mut system = CS::new();
                system.alloc_input(|| "one", || Ok(Scalar::ONE))?;
                self.part(part, &mut system).map(|()| system)
            });
            systems.collect::<Result<Vec<_>, _>>()?.iter().for_each(|system| cs.extend(system));
        }
        Ok(())
    }
}
