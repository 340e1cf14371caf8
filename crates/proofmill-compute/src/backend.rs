//! The operations that protocols are written with.

use std::{ops::Range, sync::Arc};

use ark_ec::short_weierstrass::{Affine, Projective};

use crate::{
    Arrival, BaseList, Bases, Buckets, Digits, Direction, Domain, Group, Matrix, MsmPlan, Order,
    Program, Result, Scalar, Secrecy, Sorted, SparseMatrix, Transform, Vector, error::require,
};

/// Scalars in host memory.
#[derive(Clone, Copy)]
pub enum Scalars<'a, F: Scalar> {
    /// Field elements.
    Elements(&'a [F]),
    /// Plain integers, as witness files hold them. They are taken modulo the field's order.
    Integers(&'a [F::BigInt]),
}

impl<F: Scalar> Scalars<'_, F> {
    /// How many there are.
    pub fn len(&self) -> usize {
        match self {
            Self::Elements(elements) => elements.len(),
            Self::Integers(integers) => integers.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Those in this range.
    ///
    /// # Panics
    /// Like a slice, if the range is out of bounds.
    pub fn part(self, range: Range<usize>) -> Self {
        match self {
            Self::Elements(elements) => Self::Elements(&elements[range]),
            Self::Integers(integers) => Self::Integers(&integers[range]),
        }
    }
}

/// An operation on corresponding elements of vectors.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Pointwise<'a, F> {
    /// a·b.
    Product(&'a Vector<F>, &'a Vector<F>),
    /// a·b − c.
    ProductMinus(&'a Vector<F>, &'a Vector<F>, &'a Vector<F>),
    /// a·k.
    Scaled(&'a Vector<F>, F),
    /// a·k + c.
    ScaledPlus(&'a Vector<F>, F, &'a Vector<F>),
}

/// The form that every [`Pointwise`] has: a·(b, or else `constant`) ± c.
pub(crate) struct MultiplyAdd<'a, F> {
    pub(crate) a: &'a Vector<F>,
    pub(crate) b: Option<&'a Vector<F>>,
    pub(crate) constant: F,
    pub(crate) c: Option<&'a Vector<F>>,
    pub(crate) subtracts: bool,
}

impl<'a, F: Scalar> Pointwise<'a, F> {
    pub(crate) fn checked(self, out: &Vector<F>) -> Result<MultiplyAdd<'a, F>> {
        let (a, b, constant, c) = match self {
            Self::Product(a, b) => (a, Some(b), F::ZERO, None),
            Self::ProductMinus(a, b, c) => (a, Some(b), F::ZERO, Some(c)),
            Self::Scaled(a, k) => (a, None, k, None),
            Self::ScaledPlus(a, k, c) => (a, None, k, Some(c)),
        };
        for input in [Some(a), b, c].into_iter().flatten() {
            input.check_len(out.len())?;
            require!(
                !out.overlaps(input) || out.range == input.range,
                "the output overlaps a shifted part of \"{}\"",
                input.name()
            );
        }
        Ok(MultiplyAdd { a, b, constant, c, subtracts: matches!(self, Self::ProductMinus(..)) })
    }
}

/// A result that is on its way. More work can be recorded before waiting for it.
#[must_use]
pub struct Pending<T>(Box<dyn FnOnce() -> Result<T> + Send>);

impl<T> Pending<T> {
    pub(crate) fn new(finish: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        Self(Box::new(finish))
    }

    /// Waits for the result.
    pub fn wait(self) -> Result<T> {
        self.0()
    }
}

/// Somewhere to compute.
///
/// Calls record work on named slots, and behave as if it were done in that order. Only reading a
/// result waits, and that is also where a device's failure may first show. Threads may share a back
/// end and the slots that they only read.
pub trait Backend: Send + Sync {
    /// Readies these kernels now, in parallel, rather than one by one on first use.
    fn load(&self, programs: &[Program]) -> Result<()>;

    /// Runs these kernels' known-answer tests again.
    fn self_test(&self, programs: &[Program]) -> Result<()>;

    /// A vector of zeros. Secret ones, and the digits and buckets made from them, are cleared when
    /// they are released.
    fn vector<F: Scalar>(&self, name: &str, len: usize, secrecy: Secrecy) -> Result<Vector<F>>;

    /// Copies scalars into a vector of the same length.
    fn write<F: Scalar>(&self, to: &Vector<F>, from: Scalars<'_, F>) -> Result<()>;

    /// Waits for a vector, and copies it to the host.
    fn read<F: Scalar>(&self, from: &Vector<F>) -> Result<Vec<F>>;

    /// Sets element i to first·ratio^i.
    fn powers<F: Scalar>(&self, out: &Vector<F>, first: F, ratio: F) -> Result<()>;

    /// Computes `out`, which may be one of the inputs, element by element.
    fn pointwise<F: Scalar>(&self, out: &Vector<F>, operation: Pointwise<'_, F>) -> Result<()>;

    /// Turns natural order into bit-reversed, and back.
    fn bit_reverse<F: Scalar>(&self, vector: &Vector<F>) -> Result<()>;

    /// Prepares transforms over a domain. The twiddles take n/2 elements, or n for a coset.
    fn transform<F: Scalar>(&self, domain: Domain<F>, direction: Direction)
    -> Result<Transform<F>>;

    /// Transforms a vector of the domain's size in place. See [`Direction`] for the orders.
    fn ntt<F: Scalar>(&self, transform: &Transform<F>, vector: &Vector<F>) -> Result<()>;

    /// Makes a matrix resident, or as much of it as there is room for.
    fn matrix<F: Scalar>(&self, name: &str, matrix: &Arc<SparseMatrix<F>>) -> Result<Matrix<F>>;

    /// Sets `out` to matrix·vector, in the given order.
    fn matrix_product<F: Scalar>(
        &self,
        out: &Vector<F>,
        order: Order,
        matrix: &Matrix<F>,
        vector: &Vector<F>,
    ) -> Result<()>;

    /// Makes a list of bases resident, or as much of it as there is room for.
    fn bases<G: Group>(&self, name: &str, list: &BaseList<G>) -> Result<Bases<G>>;

    /// Plans MSMs over these scalars, which need not be written yet.
    fn msm_plan<F: Scalar>(&self, scalars: &Vector<F>, arrival: Arrival) -> MsmPlan<F>;

    /// The first step of an MSM: recodes one of the plan's slices of the scalars.
    fn digits<F: Scalar>(
        &self,
        plan: &MsmPlan<F>,
        scalars: &Vector<F>,
        slice: Range<usize>,
    ) -> Result<Digits<F>>;

    /// The second step: groups the digits by bucket.
    fn sort<F: Scalar>(&self, digits: Digits<F>) -> Result<Sorted<F>>;

    /// Empty buckets for one MSM.
    fn buckets<G: Group>(&self, name: &str, plan: &MsmPlan<G::ScalarField>) -> Result<Buckets<G>>;

    /// The third step: adds the terms that both the slice and the base list cover.
    fn accumulate<G: Group>(
        &self,
        buckets: &mut Buckets<G>,
        sorted: &Sorted<G::ScalarField>,
        bases: &Bases<G>,
    ) -> Result<()>;

    /// The last step: the sum of everything accumulated.
    fn reduce<G: Group>(&self, buckets: Buckets<G>) -> Result<Pending<Projective<G>>>;

    /// Waits for each scalar's multiple of one base.
    fn multiples<G: Group>(
        &self,
        base: Affine<G>,
        scalars: &Vector<G::ScalarField>,
    ) -> Result<Vec<Affine<G>>>;

    /// A whole MSM over scalars that are on the back end.
    fn msm<G: Group>(
        &self,
        bases: &Bases<G>,
        scalars: &Vector<G::ScalarField>,
    ) -> Result<Pending<Projective<G>>> {
        msm_in_slices(self, bases, scalars, None)
    }

    /// A whole MSM over scalars on the host. Each slice travels while the one before is summed.
    fn msm_from_host<G: Group>(
        &self,
        bases: &Bases<G>,
        scalars: Scalars<'_, G::ScalarField>,
        secrecy: Secrecy,
    ) -> Result<Pending<Projective<G>>> {
        let vector = self.vector("scalars", scalars.len(), secrecy)?;
        msm_in_slices(self, bases, &vector, Some(scalars))
    }
}

fn msm_in_slices<B: Backend + ?Sized, G: Group>(
    backend: &B,
    bases: &Bases<G>,
    scalars: &Vector<G::ScalarField>,
    from_host: Option<Scalars<'_, G::ScalarField>>,
) -> Result<Pending<Projective<G>>> {
    scalars.check_len(bases.scalars.end)?;
    let plan =
        backend.msm_plan(scalars, from_host.map_or(Arrival::Resident, |_| Arrival::SliceBySlice));
    let mut buckets = backend.buckets(bases.name(), &plan)?;
    for slice in plan.slices() {
        if let Some(from_host) = from_host {
            backend.write(&scalars.part(slice.clone())?, from_host.part(slice.clone()))?;
        }
        let sorted = backend.sort(backend.digits(&plan, scalars, slice)?)?;
        backend.accumulate(&mut buckets, &sorted, bases)?;
    }
    backend.reduce(buckets)
}
