//! The wrapper of `kernels/formula.cu`, and the text that it is specialised with.
//!
//! Each piece of the output reads one contiguous piece of each input, however that is rotated. In
//! natural order the output is cut where a rotation goes round. In bit-reversed order a piece has the
//! rows whose low bits are the same, and so does its rotation.

use std::ops::Range;

use proofmill_runtime::{Launch, Writes};

use super::{Card, Gpu, Program, launch::narrow, source::FORMULA_THREADS};
use crate::{Formula, Order, Result, Scalar, Vector, domain::reverse_bits, formula::Step};

/// The kernel's further parameters, and its statements. A load stands where it is used, so that it
/// takes no register before then.
pub(super) fn spelled(formula: &Formula) -> (String, String) {
    let operand = |number: usize| match formula.steps[number] {
        Step::Load { rotation: 0, .. } => format!("in{number}[i]"),
        Step::Load { .. } => format!("in{number}[rotated(i, turn{number}, log_n)]"),
        Step::Constant(index) => format!("constants[{index}]"),
        _ => format!("t{number}"),
    };
    let (mut loads, mut steps) = (String::new(), String::new());
    for (number, &step) in formula.steps.iter().enumerate() {
        let value = match step {
            Step::Load { .. } => {
                loads += &format!(", const Fp* in{number}, [[maybe_unused]] u32 turn{number}");
                continue;
            }
            Step::Constant(_) => continue,
            Step::Add(a, b) => format!("{} + {}", operand(a), operand(b)),
            Step::Subtract(a, b) => format!("{} - {}", operand(a), operand(b)),
            Step::Multiply(a, b) => format!("{} * {}", operand(a), operand(b)),
            Step::Negate(a) => format!("-{}", operand(a)),
        };
        steps += &format!("const Fp t{number} = {value}; ");
    }
    (loads, format!("{steps}out[i] = {};", operand(formula.steps.len() - 1)))
}

/// The piece of a vector of `len` that a piece of its rotation comes from, and the turn within it.
fn source(order: Order, len: usize, piece: &Range<usize>, rows: usize) -> (Range<usize>, usize) {
    let (start, turn) = match order {
        Order::Natural => ((piece.start + rows) % len, 0),
        Order::BitReversed => {
            let (pieces, size) = (len / piece.len(), piece.len());
            let row = (reverse_bits(piece.start / size, pieces.ilog2()) + rows) % len;
            (reverse_bits(row % pieces, pieces.ilog2()) * size, row / pieces)
        }
    };
    (start..start + piece.len(), turn)
}

impl Gpu {
    pub(super) fn run_formula<F: Scalar>(
        &self,
        formula: &Formula,
        out: &Vector<F>,
        order: Order,
        inputs: &[&Vector<F>],
        constants: &[F],
    ) -> Result<()> {
        let (len, program) = (out.len(), Program::formula::<F>(formula));
        let forward = |rotation: isize| rotation.rem_euclid(len.max(1) as isize) as usize;
        let loads = Vec::from_iter(
            formula.loads().map(|(input, rotation)| (inputs[input], forward(rotation))),
        );
        let on_piece = |card: Card<'_>, piece: Range<usize>| {
            let grid = card
                .grid("formula", &program, "formula", FORMULA_THREADS)?
                .with_threads(piece.len());
            let hold = |&(input, rows)| {
                let (range, turn) = source(order, len, &piece, rows);
                Ok((card.reading(input, range)?, narrow(turn)))
            };
            // An input that is also the output is held first, so its page is fetched.
            let held = loads.iter().map(hold).collect::<Result<Vec<_>>>()?;
            let constants = card.resident(out.name(), constants, out.secrecy)?;
            let products = (piece.len() * (formula.products() + held.len())) as f64;
            // SAFETY: every region has the piece's length, which is a power of two if any turn isn't
            // zero. The formula has been checked against the constants and the overlaps.
            card.writing(out, piece.clone(), Writes::All, |to| unsafe {
                card.launch_sliced(&grid, products, |launch: Launch<'_>| {
                    let launch = launch
                        .writes(to)
                        .reads(constants.all())
                        .u32(narrow(piece.len()))
                        .u32(piece.len().ilog2());
                    held.iter().fold(launch, |launch, (input, turn)| {
                        launch.reads(input.region()).u32(*turn)
                    })
                })
            })
        };
        for (card, Range { mut start, end }) in self.stretches(out, 1)? {
            while start < end {
                let rounds = loads
                    .iter()
                    .map(|(_, rows)| len - rows)
                    .filter(|&at| order == Order::Natural && at > start);
                let next = rounds.fold(end, usize::min);
                on_piece(card, start..next)?;
                start = next;
            }
        }
        Ok(())
    }
}
