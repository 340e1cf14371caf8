//! Turning rank-1 constraints into gates, in the same way as snarkjs.

use std::collections::VecDeque;

use ark_ff::PrimeField;
use proofmill_formats::{
    Addition, Matrix, PlonkWiring,
    r1cs::{Constraints, Sum},
    zkey::GateLayout,
};

/// A circuit whose rows are ab·qM + a·qL + b·qR + c·qO + qC = 0. The first rows instead equal the
/// public signals.
pub struct Gates<F> {
    /// The number of public signals.
    pub public: usize,
    /// The wires in each row.
    pub wiring: PlonkWiring<F>,
    /// Each row's qM, qL, qR, qO and qC.
    pub selectors: [Vec<F>; 5],
}

/// Wire 0 is the constant. snarkjs's PLONK gives a factor of zero gates like any other, and its fflonk drops it.
fn collect<F: PrimeField>(layout: GateLayout, terms: impl IntoIterator<Item = (u32, F)>) -> Sum<F> {
    let mut sum = Sum::<F>::new();
    terms.into_iter().for_each(|(wire, factor)| *sum.entry(wire).or_default() += factor);
    if layout.is_fflonk() {
        sum.retain(|_, factor| !factor.is_zero());
    }
    sum
}

/// Its value, if it has no other wire.
fn constant<F: PrimeField>(sum: &Sum<F>) -> Option<F> {
    sum.keys().all(|&wire| wire == 0).then(|| sum.values().sum())
}

impl<F: PrimeField> Gates<F> {
    /// The number of rows, with those that pad them.
    pub(crate) fn domain_size(&self, layout: GateLayout) -> usize {
        (self.selectors[0].len() + layout.spare_rows).next_power_of_two().max(8)
    }

    pub(crate) fn new(circuit: &Constraints<F>, layout: GateLayout) -> Self {
        let wiring = PlonkWiring {
            wires: circuit.wires,
            additions: Vec::new(),
            columns: Default::default(),
        };
        let mut gates = Self { public: circuit.public, wiring, selectors: Default::default() };
        for wire in 1..=circuit.public as u32 {
            gates.push([wire, 0, 0], [F::ZERO, F::ONE, F::ZERO, F::ZERO, F::ZERO]);
        }
        for row in 0..circuit.a.rows() {
            gates.constrain(
                layout,
                [&circuit.a, &circuit.b, &circuit.c]
                    .map(|side: &Matrix<F>| collect(layout, side.row(row))),
            );
        }
        gates
    }

    fn push(&mut self, wires: [u32; 3], selectors: [F; 5]) {
        self.wiring.columns.iter_mut().zip(wires).for_each(|(column, wire)| column.push(wire));
        self.selectors.iter_mut().zip(selectors).for_each(|(column, value)| column.push(value));
    }

    fn constrain(&mut self, layout: GateLayout, [a, b, c]: [Sum<F>; 3]) {
        let scaled_less_c = |sum: &Sum<F>, k: F| {
            let terms = sum.iter().map(|(&wire, &factor)| (wire, k * factor));
            collect(layout, terms.chain(c.iter().map(|(&wire, &factor)| (wire, -factor))))
        };
        let linear = match (constant(&a), constant(&b)) {
            _ if a.is_empty() || b.is_empty() => c,
            (Some(k), _) => scaled_less_c(&b, k),
            (_, Some(k)) => scaled_less_c(&a, k),
            _ => {
                let [([(a, f)], p), ([(b, g)], q), ([(c, h)], r)] =
                    [a, b, c].map(|side| self.shorten(side));
                return self.push([a, b, c], [f * g, f * q, p * g, -h, p * q - r]);
            }
        };
        let ([(a, f), (b, g), (c, h)], k) = self.shorten(linear);
        self.push([a, b, c], [F::ZERO, f, g, h, k]);
    }

    /// The same sum as N terms and a constant. Taking pairs from the front of a queue, and putting
    /// their sums at its back, makes a balanced tree.
    fn shorten<const N: usize>(&mut self, mut sum: Sum<F>) -> ([(u32, F); N], F) {
        let constant = sum.remove(&0).unwrap_or_default();
        let mut queue = VecDeque::from_iter(sum);
        while queue.len() > N {
            let [(a, f), (b, g)] = [(); 2].map(|()| queue.pop_front().expect("there are two"));
            let wire = (self.wiring.wires + self.wiring.additions.len()) as u32;
            self.wiring.additions.push(Addition { wires: [a, b], factors: [f, g] });
            self.push([a, b, wire], [F::ZERO, -f, -g, F::ONE, F::ZERO]);
            queue.push_back((wire, F::ONE));
        }
        (std::array::from_fn(|_| queue.pop_front().unwrap_or_default()), constant)
    }
}
