//! From a witness to the values in the three columns.
//!
//! An addition's level is one more than its operands' highest. The additions of a level are independent, so
//! they are renumbered consecutively and computed as one CSR matrix–vector product over all earlier wires.

use std::sync::Arc;

use ark_ff::BigInt;
use proofmill_compute::{
    Backend, Matrix, Needs, Order, Pointwise, Scalar, Scalars, Secrecy::Secret, SparseMatrix,
    Vector,
};
use proofmill_formats::{Addition, PlonkWiring};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::each;
use crate::{
    Result,
    witness::{Wires, element, scalars},
};

/// snarkjs sums each constraint's terms as a balanced tree, so its keys have a few dozen levels at most.
/// Beyond this many, kernel launches would cost more than one core's work, so the host does the additions.
const MAX_LEVELS: usize = 256;

pub(crate) struct Wiring<F> {
    pub(crate) wires: usize,
    all_wires: usize,
    /// The additions, unless they are in `levels`.
    in_sequence: Vec<Addition<F>>,
    levels: Vec<Arc<SparseMatrix<F>>>,
    columns: [Arc<SparseMatrix<F>>; 3],
}

/// A wiring's matrices on one back end.
pub(crate) struct Wired<F> {
    levels: Vec<Matrix<F>>,
    columns: [Matrix<F>; 3],
}

/// The indices of each level's additions, unless there are too many levels.
fn by_level<F>(wires: usize, additions: &[Addition<F>]) -> Option<Vec<Vec<usize>>> {
    let (mut depths, mut levels) =
        (Vec::<u16>::with_capacity(additions.len()), Vec::<Vec<_>>::new());
    for (index, addition) in additions.iter().enumerate() {
        let [left, right] = addition
            .wires
            .map(|wire| (wire as usize).checked_sub(wires).map_or(0, |earlier| depths[earlier]));
        let level = usize::from(left.max(right));
        if level == MAX_LEVELS {
            return None;
        }
        levels.resize_with(levels.len().max(level + 1), Vec::new);
        levels[level].push(index);
        depths.push(level as u16 + 1);
    }
    Some(levels)
}

impl<F: Scalar<BigInt = BigInt<4>>> Wiring<F> {
    pub(crate) fn new(wiring: PlonkWiring<F>, rows: usize) -> Result<Self> {
        let PlonkWiring { wires, mut additions, mut columns } = wiring;
        let (all_wires, mut levels) = (wires + additions.len(), Vec::new());
        if let Some(indices) = by_level(wires, &additions) {
            let mut numbers = vec![0; additions.len()];
            indices
                .iter()
                .flatten()
                .zip(wires as u32..)
                .for_each(|(&index, number)| numbers[index] = number);
            let renumbered =
                |wire: u32| (wire as usize).checked_sub(wires).map_or(wire, |index| numbers[index]);
            columns.par_iter_mut().flatten().for_each(|wire| *wire = renumbered(*wire));
            for level in &indices {
                let own = || level.par_iter().map(|&index| &additions[index]);
                levels.push(Arc::new(SparseMatrix::new(
                    (0..=level.len() as u32).map(|row| 2 * row).collect(),
                    own().flat_map_iter(|addition| addition.wires.map(renumbered)).collect(),
                    own().flat_map_iter(|addition| addition.factors).collect(),
                    numbers[level[0]] as usize,
                )?));
            }
            additions = Vec::new();
        }
        let columns = each(columns, |column| {
            Ok(Arc::new(SparseMatrix::selection(column, rows, all_wires)?))
        })?;
        Ok(Self { wires, all_wires, in_sequence: additions, levels, columns })
    }

    pub(crate) fn add_to(&self, needs: Needs) -> Needs {
        let width = self.all_wires;
        let needs = self
            .levels
            .iter()
            .fold(needs, |needs, level| needs.matrix(level.rows(), width, level.terms()));
        self.columns
            .iter()
            .fold(needs.vectors(1, width), |needs, column| needs.selection(column.rows(), width))
    }

    pub(crate) fn upload(&self, backend: &impl Backend) -> Result<Wired<F>> {
        let levels = self.levels.iter().map(|level| Ok(backend.matrix("additions", level)?));
        Ok(Wired {
            levels: levels.collect::<Result<_>>()?,
            columns: each(self.columns.each_ref(), |column| Ok(backend.matrix("wiring", column)?))?,
        })
    }

    fn add_on_host(&self, witness: &Wires) -> Zeroizing<Vec<F>> {
        let mut sums = Zeroizing::new(Vec::with_capacity(self.in_sequence.len()));
        for Addition { wires, factors } in &self.in_sequence {
            let values = wires.map(|wire| match (wire as usize).checked_sub(self.wires) {
                Some(earlier) => sums[earlier],
                None if wire == 0 => F::ZERO,
                None => element(witness, wire as usize),
            });
            sums.push(F::sum_of_products(&values, factors));
        }
        sums
    }

    /// The columns' values, in bit-reversed order.
    pub(crate) fn columns(
        &self,
        backend: &impl Backend,
        wired: &Wired<F>,
        witness: &Wires,
    ) -> Result<[Vector<F>; 3]> {
        let all = backend.vector("witness", self.all_wires, Secret)?;
        backend.write(&all.part(0..self.wires)?, scalars(witness))?;
        // Constants are in qC, and wire 0 fills the cells that aren't used.
        backend.pointwise(&all.part(0..1)?, Pointwise::Constant(F::ZERO))?;
        let mut known = self.wires + self.in_sequence.len();
        backend
            .write(&all.part(self.wires..known)?, Scalars::Elements(&self.add_on_host(witness)))?;
        for (level, matrix) in self.levels.iter().zip(&wired.levels) {
            let next = all.part(known..known + level.rows())?;
            backend.matrix_product(&next, Order::Natural, matrix, &all.part(0..known)?)?;
            known += level.rows();
        }
        each(wired.columns.each_ref(), |matrix| {
            let values = backend.vector("column", self.columns[0].rows(), Secret)?;
            backend.matrix_product(&values, Order::BitReversed, matrix, &all)?;
            Ok(values)
        })
    }
}
