//! The back end that runs on the host's cores. `proofmill-cpu` does its MSMs and transforms, and
//! arkworks the rest of its arithmetic.

mod formula;
mod layout;
mod lookup;
mod msm;
mod ntt;
mod scan;
mod store;

use std::{marker::PhantomData, ops::Range, sync::Arc};

use ark_ec::short_weierstrass::{Affine, Projective};
use ark_ff::BigInteger;
use parking_lot::Mutex;
use proofmill_cpu::Instructions;
use proofmill_runtime::lease::Cancellation;
use rayon::prelude::*;
use zeroize::Zeroizing;

use self::store::{replace, update, view};
pub(crate) use self::{msm::Integers, store::Elements};
use crate::{
    Arrival, Backend, BaseList, Bases, Buckets, Digits, Direction, Domain, Formula, Group, Matrix,
    MsmPlan, Order, Pending, Pointwise, Result, Scalar, Scalars, Scan, Secrecy, Sorted,
    SparseMatrix, Transform, Vector,
    domain::{BitProducts, reverse_bits},
    handles::{Storage, Worker},
    limbs,
    operands::{check_bits, check_lookup, not_in_table},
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

/// The host's buckets are reduced after every slice, so what it keeps is their sum.
type RunningSum<G> = Mutex<Zeroizing<Projective<G>>>;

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
        Ok(view(from)?.to_vec())
    }

    fn powers<F: Scalar>(&self, out: &Vector<F>, first: F, ratio: F) -> Result<()> {
        update(out, |out| ntt::fill(out, &BitProducts::powers(first, ratio, out.len())))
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

    fn bit_reverse<F: Scalar>(&self, vector: &Vector<F>) -> Result<()> {
        let (width, old) = (vector.log_len()?, view(vector)?);
        replace(vector, move |i| old[reverse_bits(i, width)])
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

    fn ntt<F: Scalar>(&self, transform: &Transform<F>, vector: &Vector<F>) -> Result<()> {
        self.cancellation.check()?;
        let &Transform { ref storage, domain, direction } = transform;
        vector.check_len(domain.size())?;
        let twiddles = view(storage.contents::<Vector<F>>()?)?;
        let root = domain.tree() / domain.size();
        update(vector, |values| ntt::ntt(self.instructions, values, &twiddles, root, direction))
    }

    fn matrix<F: Scalar>(&self, name: &str, matrix: &Arc<SparseMatrix<F>>) -> Result<Matrix<F>> {
        Ok(Matrix {
            storage: Storage::new(name, matrix.clone()),
            rows: matrix.rows(),
            width: matrix.width,
            field: PhantomData,
        })
    }

    fn matrix_product<F: Scalar>(
        &self,
        out: &Vector<F>,
        order: Order,
        matrix: &Matrix<F>,
        vector: &Vector<F>,
    ) -> Result<()> {
        self.cancellation.check()?;
        let reversed_bits = matrix.check_product(out, order, vector)?;
        let (matrix, vector) = (matrix.storage.contents::<Arc<SparseMatrix<F>>>()?, view(vector)?);
        replace(out, move |i| matrix.row_product(reverse_bits(i, reversed_bits), &vector))
    }

    fn bases<G: Group>(&self, name: &str, list: &BaseList<G>) -> Result<Bases<G>> {
        Ok(Bases::new(Storage::new(name, list.clone()), list.scalars()))
    }

    fn msm_plan<F: Scalar>(&self, scalars: &Vector<F>, _: Arrival) -> MsmPlan<F> {
        let slices = vec![(0..scalars.len(), Worker::Host)];
        MsmPlan {
            slices,
            windows: Default::default(),
            secrecy: scalars.secrecy,
            field: PhantomData,
        }
    }

    fn digits<F: Scalar>(
        &self,
        plan: &MsmPlan<F>,
        scalars: &Vector<F>,
        slice: Range<usize>,
    ) -> Result<Digits<F>> {
        plan.check_slice(scalars, &slice)?;
        let &MsmPlan { windows, secrecy, .. } = plan;
        let integers = Integers::new(
            scalars.name(),
            self.instructions,
            &view(scalars)?[slice.clone()],
            slice.clone(),
        )?;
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
        let storage = Storage::new(name, RunningSum::<G>::default());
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
        let integers = sorted.0.storage.contents::<Integers<G::ScalarField>>()?;
        let total = buckets.storage.contents::<RunningSum<G>>()?;
        let sum = integers.sum(bases.storage.contents::<BaseList<G>>()?, &bases.window)?;
        **total.lock() += sum;
        Ok(())
    }

    fn reduce<G: Group>(&self, buckets: Buckets<G>) -> Result<Pending<Projective<G>>> {
        let sum = **buckets.storage.contents::<RunningSum<G>>()?.lock();
        Ok(Pending::new(move || Ok(sum)))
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
