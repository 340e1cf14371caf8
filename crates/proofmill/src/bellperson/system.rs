//! The constraint system that circuits are synthesized into.

use ark_bls12_381::Fr;
use bellpepper_core::{Circuit, ConstraintSystem, Index, LinearCombination, Variable};
use blstrs::Scalar;
use ff::Field;
use proofmill_host::Secrets;
use rayon::prelude::*;

use super::{
    to_arkworks,
    watch::{Misuse, Synthesized, Watch},
};
use crate::{Cancellation, Error};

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

#[derive(Default)]
pub(super) struct System<R> {
    pub(super) wires: Wires,
    pub(super) rows: R,
    watch: Watch,
}

impl<R: Rows> System<R> {
    /// Synthesizes a circuit, which may be expected to have these `counts` of inputs and private wires.
    pub(super) fn of(
        name: &str,
        circuit: impl Circuit<Scalar>,
        counts: Option<[usize; 2]>,
        rows: R,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        let watch = Watch::new(cancellation, counts.map(|[_, private]| private))?;
        let [input_slots, private] = counts.unwrap_or_default();
        let mut all = Secrets::with_capacity(input_slots + private)
            .map_err(Error::host_memory("the witness"))?;
        all.resize(input_slots, Scalar::ZERO);
        let wires = Wires { inputs: vec![Scalar::ONE], all, input_slots };
        let mut system = Self { wires, rows, watch };
        let outcome = circuit.synthesize(&mut system);
        system.watch.finish(name, outcome).map(|()| system)
    }

    #[inline]
    fn value(value: impl FnOnce() -> Synthesized<Scalar>) -> Synthesized<Scalar> {
        if R::HAS_VALUES { value() } else { Ok(Scalar::ZERO) }
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;
type Side = LinearCombination<Scalar>;

/// Adds zeros, for a circuit to overwrite.
pub(super) fn grown(values: &mut Vec<Scalar>, count: usize) -> &mut [Scalar] {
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
        self.watch.allow(index)?;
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
            self.watch.note(outcome.err());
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
            return self.watch.note(Some(Misuse::NoConstant));
        };
        let outcome = self.rows.append(&other.rows, self.wires.counts());
        self.watch.note(other.watch.misuse.or(outcome.err()));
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
