//! The constraint system that circuits are synthesized into.

use std::io;

use ark_bls12_381::Fr;
use bellpepper_core::{
    Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable,
};
use blstrs::Scalar;
use ff::Field;
use proofmill_host::Secrets;
use rayon::prelude::*;

use super::to_arkworks;
use crate::{Cancellation, Error};

/// Synthesis checks for cancellation once per this many wires.
const WIRES_BETWEEN_CHECKS: usize = 1 << 12;

/// Appends a slice in parallel, since page faults are most of the cost of a long one.
pub(super) fn append<T: Copy + Send + Sync>(to: &mut Vec<T>, from: &[T]) {
    to.par_extend(from.par_iter().copied().with_min_len(1 << 14));
}

/// The values of a system's variables.
#[derive(Default)]
pub(super) struct Wires {
    pub(super) inputs: Vec<Scalar>,
    /// Space for the inputs, then the private wires, so that the witness is assembled in place.
    all: Secrets<Scalar>,
    input_slots: usize,
}

impl Wires {
    #[inline]
    pub(super) fn private(&self) -> &[Scalar] {
        &self.all[self.input_slots..]
    }

    /// How many inputs and private wires there are.
    #[inline]
    pub(super) fn counts(&self) -> [usize; 2] {
        [self.inputs.len(), self.private().len()]
    }

    /// The inputs, then the private wires. Panics unless there are `input_slots` inputs.
    pub(super) fn into_witness(mut self) -> Secrets<Fr> {
        self.all[..self.input_slots].copy_from_slice(&self.inputs);
        // Both types have the same size, so the conversion reuses the allocation.
        Secrets::from(Vec::from_iter(std::mem::take(&mut *self.all).into_iter().map(to_arkworks)))
    }
}

/// How a system stores its constraints.
pub(super) trait Rows: Default + Send {
    /// Whether the circuit is asked for its variables' values. If not, they are zeros.
    const HAS_VALUES: bool = true;
    /// Whether nothing is kept, so that the circuit may leave its constraints out.
    const IS_WITNESS_ONLY: bool = false;

    /// Adds a row, or says what is wrong with it.
    fn push(&mut self, wires: &Wires, sides: [LinearCombination<Scalar>; 3]) -> Result<(), Misuse>;

    /// Appends `other`'s rows. Its variables, except the constant, are renumbered to follow our `before`.
    fn append(&mut self, other: &Self, before: [usize; 2]) -> Result<(), Misuse>;
}

/// A circuit's mistake. `ConstraintSystem` can't return it, so it is reported after synthesis.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Misuse {
    #[error("a constraint has a variable that its system never allocated")]
    StrayVariable,
    #[error("it extends its system with one that has no input for the constant")]
    NoConstant,
    #[error("its matrices are beyond the limits of 2^31 wires and 2^32 terms")]
    TooLarge,
}

#[derive(Default)]
pub(super) struct System<R> {
    pub(super) wires: Wires,
    pub(super) rows: R,
    misuse: Option<Misuse>,
    cancellation: Option<Cancellation>,
}

impl<R: Rows> System<R> {
    /// Synthesizes a circuit that is expected to have these `counts` of inputs and private wires.
    pub(super) fn of(
        name: &str,
        circuit: impl Circuit<Scalar>,
        counts: [usize; 2],
        rows: R,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        cancellation.check()?;
        let mut all = Secrets::with_capacity(counts[0] + counts[1])
            .map_err(Error::host_memory("the witness"))?;
        all.resize(counts[0], Scalar::ZERO);
        let wires = Wires { inputs: vec![Scalar::ONE], all, input_slots: counts[0] };
        let mut system =
            Self { wires, rows, misuse: None, cancellation: Some(cancellation.clone()) };
        let outcome = circuit.synthesize(&mut system);
        cancellation.check()?;
        let cause = match (outcome, system.misuse) {
            (Ok(()), None) => return Ok(system),
            (Err(error), _) => format!("{error}; check the values that it was given"),
            (_, Some(misuse)) => format!("{misuse}; correct the circuit"),
        };
        Err(Error::Synthesis(format!("{name} can't be synthesized: {cause}")))
    }

    #[inline]
    fn value(value: impl FnOnce() -> Synthesized<Scalar>) -> Synthesized<Scalar> {
        if R::HAS_VALUES { value() } else { Ok(Scalar::ZERO) }
    }

    #[inline]
    fn note(&mut self, outcome: Result<(), Misuse>) {
        self.misuse = self.misuse.or(outcome.err());
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;
type Synthesized<T> = Result<T, SynthesisError>;
type Side = LinearCombination<Scalar>;

fn grown(values: &mut Vec<Scalar>, count: usize) -> &mut [Scalar] {
    let start = values.len();
    values.resize(start + count, Scalar::ZERO);
    &mut values[start..]
}

impl<R: Rows> ConstraintSystem<Scalar> for System<R> {
    type Root = Self;

    /// A system for another thread, merged by `extend`. As in bellperson, the circuit allocates its constant.
    fn new() -> Self {
        Self::default()
    }

    #[inline]
    fn alloc<F, A, AR>(&mut self, _: A, value: F) -> Synthesized<Variable>
    where
        F: FnOnce() -> Synthesized<Scalar>,
    {
        let index = self.wires.private().len();
        if index.is_multiple_of(WIRES_BETWEEN_CHECKS)
            && self.cancellation.as_ref().is_some_and(Cancellation::is_cancelled)
        {
            return Err(io::Error::other(Error::Cancelled).into());
        }
        self.wires.all.push(Self::value(value)?);
        Ok(Variable::new_unchecked(Index::Aux(index)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, value: F) -> Synthesized<Variable>
    where
        F: FnOnce() -> Synthesized<Scalar>,
    {
        self.wires.inputs.push(Self::value(value)?);
        Ok(Variable::new_unchecked(Index::Input(self.wires.inputs.len() - 1)))
    }

    #[inline]
    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(Side) -> Side,
        LB: FnOnce(Side) -> Side,
        LC: FnOnce(Side) -> Side,
    {
        if !R::IS_WITNESS_ONLY {
            let sides = [a(Side::zero()), b(Side::zero()), c(Side::zero())];
            let outcome = self.rows.push(&self.wires, sides);
            self.note(outcome);
        }
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }

    fn is_extensible() -> bool {
        true
    }

    fn extend(&mut self, other: &Self) {
        let (Some(inputs), false) = (other.wires.inputs.get(1..), self.wires.inputs.is_empty())
        else {
            return self.note(Err(Misuse::NoConstant));
        };
        let outcome = self.rows.append(&other.rows, self.wires.counts());
        self.note(other.misuse.map_or(outcome, Err));
        self.wires.inputs.extend(inputs);
        append(&mut self.wires.all, other.wires.private());
    }

    fn is_witness_generator(&self) -> bool {
        R::IS_WITNESS_ONLY
    }

    fn extend_inputs(&mut self, values: &[Scalar]) {
        self.wires.inputs.extend(values);
    }

    fn extend_aux(&mut self, values: &[Scalar]) {
        self.wires.all.extend(values);
    }

    fn allocate_empty(&mut self, private: usize, inputs: usize) -> (&mut [Scalar], &mut [Scalar]) {
        (grown(&mut self.wires.all, private), grown(&mut self.wires.inputs, inputs))
    }

    fn allocate_empty_inputs(&mut self, count: usize) -> &mut [Scalar] {
        grown(&mut self.wires.inputs, count)
    }

    fn allocate_empty_aux(&mut self, count: usize) -> &mut [Scalar] {
        grown(&mut self.wires.all, count)
    }

    fn inputs_slice(&self) -> &[Scalar] {
        &self.wires.inputs
    }

    fn aux_slice(&self) -> &[Scalar] {
        self.wires.private()
    }
}
