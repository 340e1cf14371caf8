//! The back end that runs on the host's cores. `proofmill-cpu` does its MSMs and transforms, and
//! arkworks the rest of its arithmetic.

mod formula;
mod layout;
mod lookup;
mod msm;
mod ntt;
mod point_ntt;
mod points;
mod scan;
mod store;

use std::{marker::PhantomData, mem, ops::Range, sync::Arc};

use ark_ec::short_weierstrass::{Affine, Projective};
use ark_ff::{AdditiveGroup, BigInteger};
use parking_lot::Mutex;
use proofmill_cpu::Instructions;
use proofmill_runtime::lease::Cancellation;
use rayon::prelude::*;
use zeroize::Zeroizing;

use self::store::{replace, update, view};
pub(crate) use self::{msm::Integers, store::Elements};
use crate::{
    Arrival, Backend, BaseList, Bases, Buckets, Digits, Direction, Domain, Formula, Glv, Group,
    Interpolated, Matrix, MsmPlan, Order, Pending, Points, Pointwise, Result, Scalar, Scalars,
    Scan, Secrecy, Sorted, SparseMatrix, SubgroupTest, Transform, Vector,
    domain::{BitProducts, reverse_bits},
    handles::{Storage, Worker},
    host, limbs,
    operands::{check_bits, check_lookup, not_in_table},
    points::check_runs,
    windows::Windows,
};

/// The host's cores, through rayon's current thread pool. Work is done as it is recorded.
#[derive(Clone, Debug, Default)]
pub struct Cpu {
    cancellation: Cancellation,
    instructions: Instructions,
}

impl Cpu {
    /// The back end.
    pub fn new() -> Self {
        Self::default()
    }

    /// The back end for one job, whose long operations fail to start once it is cancelled.
    pub fn for_job(cancellation: Cancellation) -> Self {
        Self { cancellation, ..Self::new() }
    }

    /// One element, as a vector that is as secret as the one that it came from.
    fn single<F: Scalar>(&self, origin: &Vector<F>, element: F) -> Result<Vector<F>> {
        let vector = self.vector(origin.name(), 1, origin.secrecy)?;
        update(&vector, |only| only[0] = element).map(|()| vector)
    }
}

/// The CPU back end with other instructions than the processor's fastest, for tests and benchmarks.
pub fn cpu_with_instructions(instructions: Instructions) -> Cpu {
    Cpu { instructions, ..Cpu::new() }
}

/// The host's buckets are reduced after every slice, so what it keeps is each vector's sum.
type RunningSums<G> = Mutex<Zeroizing<Vec<Projective<G>>>>;

fn one_slice<F>(len: usize, batch: usize, secrecy: Secrecy) -> MsmPlan<F> {
    let (slices, windows) = (vec![(0..len, Worker::Host)], Windows { batch, ..Windows::default() });
    MsmPlan { slices, windows, secrecy, field: PhantomData }
}

impl Backend for Cpu {
    fn vector<F: Scalar>(&self, name: &str, len: usize, secrecy: Secrecy) -> Result<Vector<F>> {
        self.cancellation.check()?;
        store::zeros(name, len, secrecy)
    }

    fn write<F: Scalar>(&self, to: &Vector<F>, from: Scalars<'_, F>) -> Result<()> {
        from.check_fills(to)?;
        let reduced = |integer: F::BigInt| {
            F::from_bigint(integer)
                .unwrap_or_else(|| F::from_le_bytes_mod_order(&integer.to_bytes_le()))
        };
        update(to, |to| match from {
            Scalars::Elements(elements) => to.copy_from_slice(elements),
            Scalars::Integers(integers) => {
                to.par_iter_mut().zip(integers).for_each(|(to, &integer)| *to = reduced(integer))
            }
            Scalars::Limbs(all) => {
                let pairs = to.par_iter_mut().zip(all.par_chunks(F::BigInt::NUM_LIMBS));
                pairs.for_each(|(to, own)| *to = reduced(limbs::integer(own)))
            }
            Scalars::Packed(packed) => to.par_iter_mut().enumerate().for_each(|(index, to)| {
                *to = match packed.get(index) {
                    [0, 0, 0, 0] => F::ZERO,
                    [1, 0, 0, 0] => F::ONE,
                    own => reduced(limbs::integer(&own)),
                }
            }),
        })
    }

    fn read<F: Scalar>(&self, from: &Vector<F>) -> Result<Vec<F>> {
        host::collect(from.name(), view(from)?.par_iter().copied())
    }

    fn powers<F: Scalar>(&self, out: &Vector<F>, first: F, ratio: F) -> Result<()> {
        update(out, |out| ntt::fill(out, &BitProducts::powers(first, ratio, out.len())))
    }

    fn add_spread<F: Scalar>(
        &self,
        out: &Vector<F>,
        stride: usize,
        factor: F,
        from: &Vector<F>,
    ) -> Result<()> {
        self.cancellation.check()?;
        out.check_spread(from, stride)?;
        let from = view(from)?;
        let add = |(group, term): (&mut [F], &F)| group[0] += factor * term;
        update(out, |out| {
            out.par_chunks_mut(stride).zip(&*from).with_min_len(1 << 10).for_each(add)
        })
    }

    fn pointwise<F: Scalar>(&self, out: &Vector<F>, operation: Pointwise<'_, F>) -> Result<()> {
        self.cancellation.check()?;
        let form = operation.checked(out)?.try_map(|vector| view(vector))?;
        replace(out, move |i| {
            let [a, b, c] =
                form.inputs.each_ref().map(|input| input.as_ref().map(|input| input[i]));
            let product = a.map_or(F::ZERO, |a| a * b.unwrap_or(form.constant));
            let other = c.unwrap_or(form.addend);
            if form.subtracts { product - other } else { product + other }
        })
    }

    fn write_bits<F: Scalar>(&self, to: &Vector<F>, words: &[u64]) -> Result<()> {
        check_bits(to, words)?;
        replace(to, |i| if words[i / 64] >> (i % 64) & 1 == 1 { F::ONE } else { F::ZERO })
    }

    fn apply<F: Scalar>(
        &self,
        formula: &Formula,
        out: &Vector<F>,
        order: Order,
        inputs: &[&Vector<F>],
        constants: &[F],
    ) -> Result<()> {
        self.cancellation.check()?;
        formula.check(out, order, inputs, constants)?;
        formula::apply(formula, out, order, inputs, constants)
    }

    fn fold<F: Scalar>(&self, vector: &Vector<F>, scan: Scan<F>) -> Result<Vector<F>> {
        let total = scan::fold(&view(vector)?, scan);
        self.single(vector, total)
    }

    fn scan<F: Scalar>(&self, vector: &Vector<F>, scan: Scan<F>) -> Result<Vector<F>> {
        let mut total = F::ZERO;
        update(vector, |values| total = scan::scan(values, scan))?;
        self.single(vector, total)
    }

    fn invert<F: Scalar>(&self, vector: &Vector<F>) -> Result<()> {
        self.cancellation.check()?;
        update(vector, scan::invert)
    }

    fn sort_by_table<F: Scalar>(
        &self,
        out: &Vector<F>,
        values: &Vector<F>,
        table: &Vector<F>,
    ) -> Result<()> {
        self.cancellation.check()?;
        check_lookup(out, values, table)?;
        let sorted = lookup::sort_by_table(&view(values)?, &view(table)?)
            .ok_or_else(|| not_in_table(values, table))?;
        update(out, |out| out.copy_from_slice(&sorted))
    }

    fn bit_reverse_each<F: Scalar>(&self, vectors: &Vector<F>, count: usize) -> Result<()> {
        vectors.split(count)?.iter().try_for_each(|vector| {
            let (width, old) = (vector.log_len()?, view(vector)?);
            replace(vector, move |i| old[reverse_bits(i, width)])
        })
    }

    fn transform<F: Scalar>(
        &self,
        domain: Domain<F>,
        direction: Direction,
    ) -> Result<Transform<F>> {
        let table = domain.twiddles(direction);
        let twiddles = self.vector("twiddles", table.len, Secrecy::Public)?;
        update(&twiddles, |out| ntt::fill(out, &table))?;
        Ok(Transform { storage: Storage::new("twiddles", twiddles), domain, direction })
    }

    fn ntt_each<F: Scalar>(
        &self,
        transform: &Transform<F>,
        vectors: &Vector<F>,
        count: usize,
    ) -> Result<()> {
        self.cancellation.check()?;
        let &Transform { ref storage, domain, direction } = transform;
        vectors.part(0..vectors.len_in_batch(count)?)?.check_len(domain.size())?;
        let twiddles = view(storage.contents::<Vector<F>>()?)?;
        let root = domain.tree() / domain.size();
        update(vectors, |all| {
            all.par_chunks_mut(domain.size())
                .for_each(|values| ntt::ntt(self.instructions, values, &twiddles, root, direction))
        })
    }

    fn matrix<F: Scalar>(&self, name: &str, matrix: &Arc<SparseMatrix<F>>) -> Result<Matrix<F>> {
        Ok(Matrix {
            storage: Storage::new(name, matrix.clone()),
            rows: matrix.rows(),
            width: matrix.width,
            field: PhantomData,
        })
    }

    fn matrix_product_each<F: Scalar>(
        &self,
        out: &Vector<F>,
        order: Order,
        matrix: &Matrix<F>,
        vectors: &Vector<F>,
        count: usize,
    ) -> Result<()> {
        self.cancellation.check()?;
        let reversed_bits = matrix.check_product(out, order, vectors, count)?;
        let matrix = matrix.storage.contents::<Arc<SparseMatrix<F>>>()?;
        out.split(count)?.iter().zip(vectors.split(count)?).try_for_each(|(out, vector)| {
            let vector = view(&vector)?;
            replace(out, move |i| matrix.row_product(reverse_bits(i, reversed_bits), &vector))
        })
    }

    fn bases<G: Group>(&self, name: &str, list: &BaseList<G>) -> Result<Bases<G>> {
        Ok(Bases::new(Storage::new(name, list.clone()), list.scalars()))
    }

    fn msm_plan<F: Scalar>(&self, scalars: &Vector<F>, _: Arrival) -> MsmPlan<F> {
        one_slice(scalars.len(), 1, scalars.secrecy)
    }

    fn msm_plan_each<F: Scalar>(&self, scalars: &Vector<F>, count: usize) -> Result<MsmPlan<F>> {
        Ok(one_slice(scalars.len_in_batch(count)?, count, scalars.secrecy))
    }

    fn digits<F: Scalar>(
        &self,
        plan: &MsmPlan<F>,
        scalars: &Vector<F>,
        slice: Range<usize>,
    ) -> Result<Digits<F>> {
        plan.check_slice(scalars, &slice)?;
        let &MsmPlan { windows, secrecy, .. } = plan;
        let all = view(scalars)?;
        let of_vector = |index: usize| {
            let own = &all[index * slice.end..][slice.clone()];
            Integers::new(scalars.name(), self.instructions, own, slice.clone())
        };
        let integers: Vec<_> =
            (0..windows.batch).into_par_iter().map(of_vector).collect::<Result<_>>()?;
        Ok(Digits {
            storage: Storage::new(scalars.name(), integers),
            slice,
            worker: Worker::Host,
            windows,
            secrecy,
            field: PhantomData,
        })
    }

    fn sort<F: Scalar>(&self, digits: Digits<F>) -> Result<Sorted<F>> {
        Ok(Sorted(digits))
    }

    fn buckets<G: Group>(&self, name: &str, plan: &MsmPlan<G::ScalarField>) -> Result<Buckets<G>> {
        let zeros = Zeroizing::new(vec![Projective::ZERO; plan.windows.batch]);
        let storage = Storage::new(name, RunningSums::<G>::new(zeros));
        Ok(Buckets { storage, windows: plan.windows, secrecy: plan.secrecy, group: PhantomData })
    }

    fn accumulate<G: Group>(
        &self,
        buckets: &mut Buckets<G>,
        sorted: &Sorted<G::ScalarField>,
        bases: &Bases<G>,
    ) -> Result<()> {
        self.cancellation.check()?;
        buckets.check_accumulation(sorted)?;
        let integers = sorted.0.storage.contents::<Vec<Integers<G::ScalarField>>>()?;
        let mut totals = buckets.storage.contents::<RunningSums<G>>()?.lock();
        let list = bases.storage.contents::<BaseList<G>>()?;
        totals.par_iter_mut().zip(integers).try_for_each(|(total, integers)| {
            integers.sum(list, &bases.window).map(|sum| *total += sum)
        })
    }

    fn reduce_each<G: Group>(&self, buckets: Buckets<G>) -> Result<Pending<Vec<Projective<G>>>> {
        let mut sums = mem::take(&mut *buckets.storage.contents::<RunningSums<G>>()?.lock());
        Ok(Pending::new(move || Ok(mem::take(&mut *sums))))
    }

    fn scale_points<G: Glv>(
        &self,
        points: &[Affine<G>],
        scalars: &Vector<G::ScalarField>,
    ) -> Result<Vec<Affine<G>>> {
        scalars.check_len(points.len())?;
        points::scale_points(self, points, scalars)
    }

    fn sum_runs<G: Glv>(&self, points: &[Affine<G>], starts: &[u32]) -> Result<Vec<Affine<G>>> {
        check_runs(points.len(), starts)?;
        points::sum_runs(self, points, starts)
    }

    fn outside_subgroup<G: Glv>(
        &self,
        points: &[Affine<G>],
        test: &SubgroupTest<G>,
    ) -> Result<Option<usize>> {
        points::outside_subgroup(self, points, test)
    }

    fn point_vector<G: Glv>(&self, name: &str, len: usize) -> Result<Points<G>> {
        point_ntt::point_vector(name, len)
    }

    fn write_points<G: Glv>(
        &self,
        to: &mut Points<G>,
        first: usize,
        from: &[Affine<G>],
    ) -> Result<()> {
        point_ntt::write_points(to, to.check_range(first, from.len())?, from)
    }

    fn interpolate_points<G: Glv>(
        &self,
        domain: Domain<G::ScalarField>,
        points: Points<G>,
    ) -> Result<Interpolated<G>> {
        points.check_domain(domain)?;
        point_ntt::interpolate_points(self, domain, points)
    }

    fn multiples<G: Group>(
        &self,
        base: Affine<G>,
        scalars: &Vector<G::ScalarField>,
    ) -> Result<Vec<Affine<G>>> {
        self.cancellation.check()?;
        msm::multiples(self.instructions, base, &view(scalars)?)
    }
}
