//! The operations that protocols are written with.

use std::{ops::Range, sync::Arc};

use ark_ec::short_weierstrass::{Affine, Projective};
use zeroize::Zeroizing;

use crate::{
    Arrival, BaseList, Bases, Buckets, Digits, Direction, Domain, Formula, Glv, Group,
    Interpolated, Matrix, MsmPlan, Order, Points, Pointwise, Result, Scalar, Scalars, Scan,
    Secrecy, Sorted, SparseMatrix, SubgroupTest, Transform, Vector, error::require,
};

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

/// The operations that protocols are written with, on the CPU or on GPUs.
///
/// Calls record work on named slots, and behave as if it were done in that order. Only reading a
/// result waits, and that is also where a device's failure may first show. Threads may share a back
/// end and the slots that they only read.
///
/// The methods that end in `_each` take a batch: one vector that holds `count` of equal length, one
/// after another. They do to each what their namesakes do, and a GPU does all in the same launches.
///
/// It can't be implemented elsewhere, since only this crate can make its handles.
pub trait Backend: Send + Sync {
    /// A vector of zeros. Secret ones, and the digits and buckets made from them, are cleared when
    /// they are released.
    fn vector<F: Scalar>(&self, name: &str, len: usize, secrecy: Secrecy) -> Result<Vector<F>>;

    /// to_i = from_i, for a vector of the same length.
    fn write<F: Scalar>(&self, to: &Vector<F>, from: Scalars<'_, F>) -> Result<()>;

    /// to_i = bit i mod 64 of word ⌊i/64⌋, such as a selector's values. Only the words are
    /// uploaded.
    fn write_bits<F: Scalar>(&self, to: &Vector<F>, words: &[u64]) -> Result<()>;

    /// Waits for a vector, and copies it to the host.
    fn read<F: Scalar>(&self, from: &Vector<F>) -> Result<Vec<F>>;

    /// out_i = first·ratio^i.
    fn powers<F: Scalar>(&self, out: &Vector<F>, first: F, ratio: F) -> Result<()>;

    /// out_i = operation(a_i, b_i, c_i), for at most one product each. `out` may be an input.
    fn pointwise<F: Scalar>(&self, out: &Vector<F>, operation: Pointwise<'_, F>) -> Result<()>;

    /// out_(stride·i) += factor·from_i, which adds factor·p(X^stride) to a polynomial that has room for it.
    fn add_spread<F: Scalar>(
        &self,
        out: &Vector<F>,
        stride: usize,
        factor: F,
        from: &Vector<F>,
    ) -> Result<()>;

    /// out_i = formula(row i of the inputs, constants) for every row i, where an input rotated by k
    /// gives its row i + k mod n. `order` is how the vectors store their rows. `out` may be an
    /// input that isn't rotated.
    fn apply<F: Scalar>(
        &self,
        formula: &Formula,
        out: &Vector<F>,
        order: Order,
        inputs: &[&Vector<F>],
        constants: &[F],
    ) -> Result<()>;

    /// Σ v_i, Π v_i or Σ v_i·z^i, as a vector of one element.
    fn fold<F: Scalar>(&self, vector: &Vector<F>, scan: Scan<F>) -> Result<Vector<F>>;

    /// An exclusive scan in place, which returns the same total as [`fold`](Self::fold).
    ///
    /// v_i becomes the sum or product of the v_j before it, or for Horner's rule Σ v_j·z^(j−i−1)
    /// over those after it. So prefix products start with 1, and a quotient by X − z ends with 0.
    fn scan<F: Scalar>(&self, vector: &Vector<F>, scan: Scan<F>) -> Result<Vector<F>>;

    /// v_i = 1/v_i, leaving zeros alone. With Montgomery's batch inversion, that is about four
    /// products each.
    fn invert<F: Scalar>(&self, vector: &Vector<F>) -> Result<()>;

    /// Sets `out` to the table, with each value inserted after the first row that equals it. That
    /// is s, "(f, t) sorted by t", in Gabizon and Williamson's plookup. It waits, since a missing
    /// value is an error.
    fn sort_by_table<F: Scalar>(
        &self,
        out: &Vector<F>,
        values: &Vector<F>,
        table: &Vector<F>,
    ) -> Result<()>;

    /// Swaps v_i with v_rev(i), where rev reverses log n bits. That turns natural order into
    /// bit-reversed, and back.
    fn bit_reverse<F: Scalar>(&self, vector: &Vector<F>) -> Result<()> {
        self.bit_reverse_each(vector, 1)
    }

    /// [`bit_reverse`](Self::bit_reverse) for a batch.
    fn bit_reverse_each<F: Scalar>(&self, vectors: &Vector<F>, count: usize) -> Result<()>;

    /// Prepares transforms over a domain. The twiddles take n/2 elements, or n for a coset.
    fn transform<F: Scalar>(&self, domain: Domain<F>, direction: Direction)
    -> Result<Transform<F>>;

    /// The Cooley–Tukey NTT in place, in (n/2)·log n butterflies.
    ///
    /// Forward, the coefficients c_j become the values v_rev(i) = Σ c_j·(shift·ω^i)^j, in
    /// bit-reversed order. The inverse undoes that, including the division by n.
    fn ntt<F: Scalar>(&self, transform: &Transform<F>, vector: &Vector<F>) -> Result<()> {
        self.ntt_each(transform, vector, 1)
    }

    /// [`ntt`](Self::ntt) for a batch.
    fn ntt_each<F: Scalar>(
        &self,
        transform: &Transform<F>,
        vectors: &Vector<F>,
        count: usize,
    ) -> Result<()>;

    /// Makes a matrix resident, or as much of it as there is room for.
    fn matrix<F: Scalar>(&self, name: &str, matrix: &Arc<SparseMatrix<F>>) -> Result<Matrix<F>>;

    /// out_i = Σ M_ij·vector_j, for at most one product a term. `order` is how `out` stores its
    /// rows.
    fn matrix_product<F: Scalar>(
        &self,
        out: &Vector<F>,
        order: Order,
        matrix: &Matrix<F>,
        vector: &Vector<F>,
    ) -> Result<()> {
        self.matrix_product_each(out, order, matrix, vector, 1)
    }

    /// [`matrix_product`](Self::matrix_product) from one batch to another.
    fn matrix_product_each<F: Scalar>(
        &self,
        out: &Vector<F>,
        order: Order,
        matrix: &Matrix<F>,
        vectors: &Vector<F>,
        count: usize,
    ) -> Result<()>;

    /// Makes a list of bases resident, or as much of it as there is room for.
    fn bases<G: Group>(&self, name: &str, list: &BaseList<G>) -> Result<Bases<G>>;

    /// Chooses the slices and the window width c for MSMs over these scalars, which need not be
    /// written yet. Then come the steps of Pippenger's bucket method.
    fn msm_plan<F: Scalar>(&self, scalars: &Vector<F>, arrival: Arrival) -> MsmPlan<F>;

    /// [`msm_plan`](Self::msm_plan) for a batch, whose vectors have at most 2^23 elements. They share
    /// the bases, and each gets its own buckets.
    fn msm_plan_each<F: Scalar>(&self, scalars: &Vector<F>, count: usize) -> Result<MsmPlan<F>>;

    /// Recodes one of the plan's slices into signed digits: s_i = Σ d_iw·2^(cw), with |d_iw| ≤
    /// 2^(c−1).
    fn digits<F: Scalar>(
        &self,
        plan: &MsmPlan<F>,
        scalars: &Vector<F>,
        slice: Range<usize>,
    ) -> Result<Digits<F>>;

    /// Groups the non-zero digits by their bucket (w, |d_iw|).
    fn sort<F: Scalar>(&self, digits: Digits<F>) -> Result<Sorted<F>>;

    /// Empty buckets B_wk for one MSM, with k from 1 to 2^(c−1).
    fn buckets<G: Group>(&self, name: &str, plan: &MsmPlan<G::ScalarField>) -> Result<Buckets<G>>;

    /// Adds ±P_i to B_wk for each digit d_iw = ±k, over the scalars that both the slice and the
    /// bases cover. That is one point addition a digit.
    fn accumulate<G: Group>(
        &self,
        buckets: &mut Buckets<G>,
        sorted: &Sorted<G::ScalarField>,
        bases: &Bases<G>,
    ) -> Result<()>;

    /// Σ 2^(cw)·k·B_wk, which is Σ s_i·P_i over all that was accumulated. That is two point
    /// additions a bucket.
    fn reduce<G: Group>(&self, buckets: Buckets<G>) -> Result<Pending<Projective<G>>> {
        let name = &buckets.storage.name;
        require!(buckets.windows.batch == 1, "the buckets \"{name}\" have a batch's sums");
        let sums = self.reduce_each(buckets)?;
        Ok(Pending::new(|| Ok(Zeroizing::new(sums.wait()?)[0])))
    }

    /// [`reduce`](Self::reduce) with a sum for each vector of the plan.
    fn reduce_each<G: Group>(&self, buckets: Buckets<G>) -> Result<Pending<Vec<Projective<G>>>>;

    /// Waits for s_i·base for each scalar s_i: a fixed-base scalar multiplication, in the subgroup.
    fn multiples<G: Group>(
        &self,
        base: Affine<G>,
        scalars: &Vector<G::ScalarField>,
    ) -> Result<Vec<Affine<G>>>;

    /// Waits for s_i·P_i, for points of the subgroup. The results are public, even if the scalars are secret.
    fn scale_points<G: Glv>(
        &self,
        points: &[Affine<G>],
        scalars: &Vector<G::ScalarField>,
    ) -> Result<Vec<Affine<G>>>;

    /// Waits for the sum of each run of points, from `starts[i]` to `starts[i + 1]`. The runs cover the
    /// points, and none is longer than [`MAX_RUN`](crate::MAX_RUN).
    fn sum_runs<G: Glv>(&self, points: &[Affine<G>], starts: &[u32]) -> Result<Vec<Affine<G>>>;

    /// Waits for the index of the first of these points of the curve that fails the test.
    fn outside_subgroup<G: Glv>(
        &self,
        points: &[Affine<G>],
        test: &SubgroupTest<G>,
    ) -> Result<Option<usize>>;

    /// A vector of points at infinity.
    fn point_vector<G: Glv>(&self, name: &str, len: usize) -> Result<Points<G>>;

    /// Sets the points from `first` on.
    fn write_points<G: Glv>(
        &self,
        to: &mut Points<G>,
        first: usize,
        from: &[Affine<G>],
    ) -> Result<()>;

    /// The inverse NTT of points of the subgroup: Q_i = Σ ω^(−ij)·P_j/n, with both in natural order. So the
    /// powers of τ give the Lagrange basis at τ. Most of its (n/2)·log n butterflies are a scalar multiple.
    fn interpolate_points<G: Glv>(
        &self,
        domain: Domain<G::ScalarField>,
        points: Points<G>,
    ) -> Result<Interpolated<G>>;

    /// Σ s_i·P_i, for scalars that are on the back end.
    fn msm<G: Group>(
        &self,
        bases: &Bases<G>,
        scalars: &Vector<G::ScalarField>,
    ) -> Result<Pending<Projective<G>>> {
        msm_in_slices(self, bases, scalars, None)
    }

    /// Σ s_i·P_i, for scalars on the host. Each slice is uploaded while the one before is summed.
    fn msm_from_host<G: Group>(
        &self,
        bases: &Bases<G>,
        scalars: Scalars<'_, G::ScalarField>,
        secrecy: Secrecy,
    ) -> Result<Pending<Projective<G>>> {
        let vector = self.vector("scalars", scalars.len(), secrecy)?;
        scalars.check_fills(&vector)?;
        msm_in_slices(self, bases, &vector, Some(scalars))
    }
}

fn msm_in_slices<B: Backend + ?Sized, G: Group>(
    backend: &B,
    bases: &Bases<G>,
    scalars: &Vector<G::ScalarField>,
    from_host: Option<Scalars<'_, G::ScalarField>>,
) -> Result<Pending<Projective<G>>> {
    scalars.check_len(bases.window.len())?;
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
