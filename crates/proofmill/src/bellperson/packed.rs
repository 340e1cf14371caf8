//! A constraint system that only collects values, and packs those that are bits.
//!
//! Every variable that it returns is the same one. Some gadgets build their linear combinations even for a
//! witness generator, and those then have a single term. In neptune's Poseidon they would have up to 66, and take
//! most of its time.

use std::cell::Cell;

use ark_bls12_381::Fr;
use ark_ff::{AdditiveGroup, Field, PrimeField};
use bellpepper_core::{Circuit, ConstraintSystem, Variable};
use blstrs::Scalar;
use proofmill_cpu::{GROUP_LEN, PackedIntegers};
use proofmill_host::Secrets;

use super::{
    assignment::Wires,
    system::grown,
    to_arkworks,
    watch::{Misuse, Synthesized, Watch},
};
use crate::{Cancellation, Error, Result};

#[derive(Default)]
pub(super) struct PackedSystem {
    inputs: Vec<Scalar>,
    /// Space for the inputs, then the private wires, so that the witness is assembled in place.
    all: PackedIntegers,
    input_slots: usize,
    /// The last wires, if the circuit has been lent them to write.
    lent: Secrets<Scalar>,
    was_read: Cell<bool>,
    watch: Watch,
}

#[inline]
fn push(to: &mut PackedIntegers, value: Scalar) {
    let value = to_arkworks(value);
    let is_one = value == Fr::ONE;
    if is_one | (value == Fr::ZERO) {
        to.push_bit(is_one)
    } else {
        to.push_wide(value.into_bigint().0)
    }
}

fn push_all(to: &mut PackedIntegers, values: &[Scalar]) {
    for group in values.chunks(GROUP_LEN) {
        // Bits are unpredictable, so this loop doesn't branch on them.
        let (mut ones, mut excess) = (0, 0);
        for (place, &value) in group.iter().enumerate() {
            let (limbs, one) = (to_arkworks(value).0.0, Fr::ONE.0.0);
            let bit = u64::from(limbs[0] != 0);
            ones |= bit << place;
            (0..4).for_each(|i| excess |= limbs[i] ^ (one[i] & bit.wrapping_neg()));
        }
        match excess {
            0 => to.push_bits(ones, group.len()),
            _ => group.iter().for_each(|&value| push(to, value)),
        }
    }
}

impl PackedSystem {
    /// Synthesizes a circuit that is expected to have these numbers of inputs and private wires.
    pub(super) fn of(
        name: &str,
        circuit: impl Circuit<Scalar>,
        [input_slots, private]: [usize; 2],
        cancellation: &Cancellation,
    ) -> Result<Self> {
        let (watch, wires) = (Watch::new(cancellation, Some(private))?, input_slots + private);
        // Limbs that bits don't need are never touched, and so take no memory.
        let mut all = PackedIntegers::with_capacity(wires, 4 * wires)
            .map_err(Error::host_memory("the witness"))?;
        (0..input_slots).for_each(|_| all.push_wide([0; 4]));
        let mut system =
            Self { inputs: vec![1.into()], all, input_slots, watch, ..Self::default() };
        let outcome = circuit.synthesize(&mut system);
        system.pack_lent();
        system.watch.note(system.was_read.get().then_some(Misuse::ReadsWires));
        system.watch.finish(name, outcome).map(|()| system)
    }

    /// How many inputs and private wires there are.
    #[inline]
    pub(super) fn counts(&self) -> [usize; 2] {
        [self.inputs.len(), self.all.as_slice().len() - self.input_slots]
    }

    /// Panics unless there are as many inputs as were expected.
    pub(super) fn into_wires(mut self) -> Wires {
        assert_eq!(self.inputs.len(), self.input_slots);
        let inputs = Vec::from_iter(self.inputs.into_iter().map(to_arkworks));
        (0..).zip(&inputs).for_each(|(slot, input)| self.all.set_wide(slot, input.into_bigint().0));
        Wires::Packed { all: self.all, inputs }
    }

    #[inline]
    fn pack_lent(&mut self) {
        if !self.lent.is_empty() {
            push_all(&mut self.all, &std::mem::take(&mut self.lent));
        }
    }
}

impl ConstraintSystem<Scalar> for PackedSystem {
    type Root = Self;

    fn new() -> Self {
        Self::default()
    }

    #[inline]
    fn alloc<F, A, AR>(&mut self, _: A, value: F) -> Synthesized<Variable>
    where
        F: FnOnce() -> Synthesized<Scalar>,
    {
        self.pack_lent();
        self.watch.allow(self.counts()[1])?;
        push(&mut self.all, value()?);
        Ok(Self::one())
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, value: F) -> Synthesized<Variable>
    where
        F: FnOnce() -> Synthesized<Scalar>,
    {
        self.inputs.push(value()?);
        Ok(Self::one())
    }

    #[inline]
    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, _: LA, _: LB, _: LC) {}

    #[inline]
    fn push_namespace<NR, N>(&mut self, _: N) {}

    #[inline]
    fn pop_namespace(&mut self) {}

    #[inline]
    fn get_root(&mut self) -> &mut Self {
        self
    }

    fn is_extensible() -> bool {
        true
    }

    fn extend(&mut self, other: &Self) {
        let (Some(inputs), false) = (other.inputs.get(1..), self.inputs.is_empty()) else {
            return self.watch.note(Some(Misuse::NoConstant));
        };
        self.watch.note(other.watch.misuse);
        *self.was_read.get_mut() |= other.was_read.get();
        self.inputs.extend(inputs);
        self.pack_lent();
        self.all.append(&other.all);
        push_all(&mut self.all, &other.lent);
    }

    #[inline]
    fn is_witness_generator(&self) -> bool {
        true
    }

    fn extend_inputs(&mut self, values: &[Scalar]) {
        self.inputs.extend(values);
    }

    fn extend_aux(&mut self, values: &[Scalar]) {
        self.pack_lent();
        push_all(&mut self.all, values);
    }

    fn allocate_empty(&mut self, private: usize, inputs: usize) -> (&mut [Scalar], &mut [Scalar]) {
        self.pack_lent();
        (grown(&mut self.lent, private), grown(&mut self.inputs, inputs))
    }

    fn allocate_empty_inputs(&mut self, count: usize) -> &mut [Scalar] {
        grown(&mut self.inputs, count)
    }

    fn allocate_empty_aux(&mut self, count: usize) -> &mut [Scalar] {
        self.allocate_empty(count, 0).0
    }

    fn inputs_slice(&self) -> &[Scalar] {
        self.was_read.set(true);
        &self.inputs
    }

    fn aux_slice(&self) -> &[Scalar] {
        self.was_read.set(true);
        &[]
    }
}
