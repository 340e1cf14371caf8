//! The back end that records kernels on a GPU's queue.

// Launching is unsafe. Each kernel has one wrapper in this module, which says why its launch is sound.
#![allow(unsafe_code)]

mod accumulate;
mod cost;
mod known_answers;
mod launch;
mod multiples;
mod ntt;
mod program;
mod reduce;
mod sort;
mod source;
mod sparse;
mod transfer;
mod tuning;
mod vector;

use std::{ops::Range, sync::Arc};

use ark_ec::short_weierstrass::{Affine, Projective};
pub use program::Program;
use proofmill_runtime::Queue;
pub use tuning::Tuning;

use self::{program::Library, source::montgomery_radix};
use crate::{
    Arrival, Backend, BaseList, Bases, Buckets, Digits, Direction, Domain, Group, Matrix, MsmPlan,
    Order, Pending, Pointwise, Result, Scalar, Scalars, Secrecy, Sorted, SparseMatrix, Transform,
    Vector, domain::BitProducts, handles::Slot, host::filled,
};

/// One GPU. Clones share its queue and kernels.
#[derive(Clone)]
pub struct Gpu {
    queue: Queue,
    tuning: Tuning,
    library: Arc<Library>,
    /// Set on the clone that runs known-answer tests, which alone may use untested kernels.
    on_trial: bool,
}

impl Gpu {
    /// A back end on this queue's device. Kernels are loaded when they are first needed.
    pub fn new(queue: Queue) -> Self {
        Self { queue, tuning: Tuning::default(), library: Arc::default(), on_trial: false }
    }

    /// The same GPU, dividing its work in another way.
    pub fn tuned(&self, tuning: Tuning) -> Self {
        Self { tuning, ..self.clone() }
    }

    /// The queue that all of its work goes through.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }
}

impl Backend for Gpu {
    fn load(&self, programs: &[Program]) -> Result<()> {
        self.load_programs(programs)
    }

    fn self_test(&self, programs: &[Program]) -> Result<()> {
        self.test_programs(programs)
    }

    fn vector<F: Scalar>(&self, name: &str, len: usize, secrecy: Secrecy) -> Result<Vector<F>> {
        Ok(Vector::new(
            Slot::new(name, self.allocate_zeroed(name, len, F::BYTES, secrecy)?),
            len,
            secrecy,
        ))
    }

    fn write<F: Scalar>(&self, to: &Vector<F>, from: Scalars<'_, F>) -> Result<()> {
        to.check_len(from.len())?;
        match from {
            Scalars::Elements(elements) => self.upload(self.region(to)?, elements),
            Scalars::Integers(integers) => {
                self.upload(self.region(to)?, integers)?;
                // Read as Montgomery form, the integer x stands for x/R.
                self.pointwise(to, Pointwise::Scaled(to, montgomery_radix()))
            }
        }
    }

    fn read<F: Scalar>(&self, from: &Vector<F>) -> Result<Vec<F>> {
        let mut elements = filled(from.name(), from.len(), F::ZERO)?;
        self.download(self.region(from)?, &mut elements)?;
        Ok(elements)
    }

    fn powers<F: Scalar>(&self, out: &Vector<F>, first: F, ratio: F) -> Result<()> {
        self.bit_products(out, &BitProducts::powers(first, ratio, out.len()))
    }

    fn pointwise<F: Scalar>(&self, out: &Vector<F>, operation: Pointwise<'_, F>) -> Result<()> {
        self.multiply_add(out, &operation.checked(out)?)
    }

    fn bit_reverse<F: Scalar>(&self, vector: &Vector<F>) -> Result<()> {
        self.reverse(vector)
    }

    fn transform<F: Scalar>(
        &self,
        domain: Domain<F>,
        direction: Direction,
    ) -> Result<Transform<F>> {
        let table = domain.twiddles(direction);
        let twiddles = self.vector("twiddles", table.len, Secrecy::Public)?;
        self.bit_products(&twiddles, &table)?;
        Ok(Transform { twiddles, domain, direction })
    }

    fn ntt<F: Scalar>(&self, transform: &Transform<F>, vector: &Vector<F>) -> Result<()> {
        self.run_transform(transform, vector)
    }

    fn matrix<F: Scalar>(&self, name: &str, matrix: &Arc<SparseMatrix<F>>) -> Result<Matrix<F>> {
        self.upload_matrix(name, matrix)
    }

    fn matrix_product<F: Scalar>(
        &self,
        out: &Vector<F>,
        order: Order,
        matrix: &Matrix<F>,
        vector: &Vector<F>,
    ) -> Result<()> {
        self.sparse_product(out, order, matrix, vector)
    }

    fn bases<G: Group>(&self, name: &str, list: &BaseList<G>) -> Result<Bases<G>> {
        self.upload_bases(name, list)
    }

    fn msm_plan<F: Scalar>(&self, scalars: &Vector<F>, arrival: Arrival) -> MsmPlan<F> {
        self.plan(scalars, arrival)
    }

    fn digits<F: Scalar>(
        &self,
        plan: &MsmPlan<F>,
        scalars: &Vector<F>,
        slice: Range<usize>,
    ) -> Result<Digits<F>> {
        self.recode(plan, scalars, slice)
    }

    fn sort<F: Scalar>(&self, digits: Digits<F>) -> Result<Sorted<F>> {
        self.sort_digits(digits)
    }

    fn buckets<G: Group>(&self, name: &str, plan: &MsmPlan<G::ScalarField>) -> Result<Buckets<G>> {
        self.empty_buckets(name, plan)
    }

    fn accumulate<G: Group>(
        &self,
        buckets: &mut Buckets<G>,
        sorted: &Sorted<G::ScalarField>,
        bases: &Bases<G>,
    ) -> Result<()> {
        self.add_to_buckets(buckets, sorted, bases)
    }

    fn reduce<G: Group>(&self, buckets: Buckets<G>) -> Result<Pending<Projective<G>>> {
        self.sum_buckets(buckets)
    }

    fn multiples<G: Group>(
        &self,
        base: Affine<G>,
        scalars: &Vector<G::ScalarField>,
    ) -> Result<Vec<Affine<G>>> {
        self.fixed_base(base, scalars)
    }
}
