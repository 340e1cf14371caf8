//! The interpreter of formulas. It runs each step on a block of rows, to amortise the dispatch.

use rayon::prelude::*;
use zeroize::Zeroizing;

use super::{
    Elements,
    store::{update, view},
};
use crate::{Formula, Order, Result, Scalar, Vector, domain::reverse_bits, formula::Step};

const BLOCK: usize = 32;

pub(super) fn apply<F: Scalar>(
    formula: &Formula,
    out: &Vector<F>,
    order: Order,
    inputs: &[&Vector<F>],
    constants: &[F],
) -> Result<()> {
    let (len, inputs) =
        (out.len(), inputs.iter().map(|input| view(input)).collect::<Result<Vec<_>>>()?);
    let width = if order == Order::BitReversed { out.log_len()? } else { 0 };
    let interpret = |registers: &mut Zeroizing<Vec<[F; BLOCK]>>,
                     (block, out): (usize, &mut [F])| {
        for (number, &step) in formula.steps.iter().enumerate() {
            let (earlier, later) = registers.split_at_mut(number);
            let rows = later[0][..out.len()].iter_mut().enumerate();
            match step {
                Step::Load { input, rotation: 0 } => {
                    rows.for_each(|(k, to)| *to = inputs[input][block * BLOCK + k])
                }
                Step::Load { input, rotation } => {
                    let forward = rotation.rem_euclid(len as isize) as usize;
                    let from = |i| reverse_bits((reverse_bits(i, width) + forward) % len, width);
                    rows.for_each(|(k, to)| *to = inputs[input][from(block * BLOCK + k)]);
                }
                Step::Constant(index) => later[0].fill(constants[index]),
                Step::Add(a, b) => rows.for_each(|(k, to)| *to = earlier[a][k] + earlier[b][k]),
                Step::Subtract(a, b) => {
                    rows.for_each(|(k, to)| *to = earlier[a][k] - earlier[b][k])
                }
                Step::Multiply(a, b) => {
                    rows.for_each(|(k, to)| *to = earlier[a][k] * earlier[b][k])
                }
                Step::Negate(a) => rows.for_each(|(k, to)| *to = -earlier[a][k]),
            }
        }
        out.copy_from_slice(&registers[formula.steps.len() - 1][..out.len()]);
    };
    let mut new = Elements::collect(out.name(), out.secrecy, rayon::iter::repeat_n(F::ZERO, len))?;
    let registers = || Zeroizing::new(vec![[F::ZERO; BLOCK]; formula.steps.len()]);
    new.values
        .par_chunks_mut(BLOCK)
        .enumerate()
        .with_min_len(16)
        .for_each_init(registers, interpret);
    // An input that is also the output would otherwise be copied.
    drop(inputs);
    update(out, |old| old.copy_from_slice(&new.values))
}
