//! The [`Backend`] operations on a [`Gpu`], and the memory that each needs.
//!
//! Each trait method is implemented by the function of the same name in one of these modules. A
//! generic function is compiled again for every field or group in every crate that uses it, so those
//! functions only unpack their handles. The work is done by code that knows just sizes and a
//! [`Program`](super::Program).

// Launching is unsafe. Each kernel has one wrapper here, which says why its launch is sound.
#![allow(unsafe_code)]

mod formula;
mod group;
mod launch;
mod lookup;
pub(super) mod msm;
pub(super) mod multiples;
pub(super) mod ntt;
mod point_ntt;
pub(super) mod points;
pub(super) mod reverse;
mod scan;
pub(super) mod sparse;
pub(super) mod store;
mod transfer;
pub(crate) mod tree;
pub(super) mod vector;

use std::{ops::Range, sync::Arc};

use ark_ec::short_weierstrass::{Affine, Projective};

use super::{Card, Gpu};
use crate::{
    Arrival, Backend, BaseList, Bases, Buckets, Digits, Direction, Domain, Formula, Glv, Group,
    Interpolated, Matrix, MsmPlan, Order, Pending, Points, Pointwise, Result, Scalar, Scalars,
    Scan, Secrecy, Sorted, SparseMatrix, SubgroupTest, Transform, Vector, points::check_runs,
};

impl Backend for Gpu {
    fn vector<F: Scalar>(&self, name: &str, len: usize, secrecy: Secrecy) -> Result<Vector<F>> {
        vector::vector(self, name, len, secrecy)
    }

    fn write<F: Scalar>(&self, to: &Vector<F>, from: Scalars<'_, F>) -> Result<()> {
        vector::write(self, to, from)
    }

    fn write_bits<F: Scalar>(&self, to: &Vector<F>, words: &[u64]) -> Result<()> {
        vector::write_bits(self, to, words)
    }

    fn read<F: Scalar>(&self, from: &Vector<F>) -> Result<Vec<F>> {
        vector::read(self, from)
    }

    fn powers<F: Scalar>(&self, out: &Vector<F>, first: F, ratio: F) -> Result<()> {
        vector::powers(self, out, first, ratio)
    }

    fn add_spread<F: Scalar>(
        &self,
        out: &Vector<F>,
        stride: usize,
        factor: F,
        from: &Vector<F>,
    ) -> Result<()> {
        vector::add_spread(self, out, stride, factor, from)
    }

    fn pointwise<F: Scalar>(&self, out: &Vector<F>, operation: Pointwise<'_, F>) -> Result<()> {
        vector::pointwise(self, out, operation)
    }

    fn apply<F: Scalar>(
        &self,
        formula: &Formula,
        out: &Vector<F>,
        order: Order,
        inputs: &[&Vector<F>],
        constants: &[F],
    ) -> Result<()> {
        formula::apply(self, formula, out, order, inputs, constants)
    }

    fn fold<F: Scalar>(&self, vector: &Vector<F>, scan: Scan<F>) -> Result<Vector<F>> {
        scan::fold(self, vector, scan)
    }

    fn scan<F: Scalar>(&self, vector: &Vector<F>, scan: Scan<F>) -> Result<Vector<F>> {
        scan::scan(self, vector, scan)
    }

    fn invert<F: Scalar>(&self, vector: &Vector<F>) -> Result<()> {
        scan::invert(self, vector)
    }

    fn sort_by_table<F: Scalar>(
        &self,
        out: &Vector<F>,
        values: &Vector<F>,
        table: &Vector<F>,
    ) -> Result<()> {
        lookup::sort_by_table(self, out, values, table)
    }

    fn bit_reverse_each<F: Scalar>(&self, vectors: &Vector<F>, count: usize) -> Result<()> {
        reverse::bit_reverse_each(self, vectors, count)
    }

    fn transform<F: Scalar>(
        &self,
        domain: Domain<F>,
        direction: Direction,
    ) -> Result<Transform<F>> {
        ntt::transform(self, domain, direction)
    }

    fn ntt_each<F: Scalar>(
        &self,
        transform: &Transform<F>,
        vectors: &Vector<F>,
        count: usize,
    ) -> Result<()> {
        ntt::ntt_each(self, transform, vectors, count)
    }

    fn matrix<F: Scalar>(&self, name: &str, matrix: &Arc<SparseMatrix<F>>) -> Result<Matrix<F>> {
        sparse::matrix(self, name, matrix)
    }

    fn matrix_product_each<F: Scalar>(
        &self,
        out: &Vector<F>,
        order: Order,
        matrix: &Matrix<F>,
        vectors: &Vector<F>,
        count: usize,
    ) -> Result<()> {
        sparse::matrix_product_each(self, out, order, matrix, vectors, count)
    }

    fn bases<G: Group>(&self, name: &str, list: &BaseList<G>) -> Result<Bases<G>> {
        msm::bases::bases(self, name, list)
    }

    fn msm_plan<F: Scalar>(&self, scalars: &Vector<F>, arrival: Arrival) -> MsmPlan<F> {
        msm::msm_plan(self, scalars, arrival)
    }

    fn msm_plan_each<F: Scalar>(&self, scalars: &Vector<F>, count: usize) -> Result<MsmPlan<F>> {
        msm::msm_plan_each(self, scalars, count)
    }

    fn digits<F: Scalar>(
        &self,
        plan: &MsmPlan<F>,
        scalars: &Vector<F>,
        slice: Range<usize>,
    ) -> Result<Digits<F>> {
        msm::sort::digits(self, plan, scalars, slice)
    }

    fn sort<F: Scalar>(&self, digits: Digits<F>) -> Result<Sorted<F>> {
        msm::sort::sort(self, digits)
    }

    fn buckets<G: Group>(&self, name: &str, plan: &MsmPlan<G::ScalarField>) -> Result<Buckets<G>> {
        msm::accumulate::buckets(self, name, plan)
    }

    fn accumulate<G: Group>(
        &self,
        buckets: &mut Buckets<G>,
        sorted: &Sorted<G::ScalarField>,
        bases: &Bases<G>,
    ) -> Result<()> {
        msm::accumulate::accumulate(self, buckets, sorted, bases)
    }

    fn reduce_each<G: Group>(&self, buckets: Buckets<G>) -> Result<Pending<Vec<Projective<G>>>> {
        msm::reduce::reduce_each(self, buckets)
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
        point_ntt::point_vector(self, name, len)
    }

    fn write_points<G: Glv>(
        &self,
        to: &mut Points<G>,
        first: usize,
        from: &[Affine<G>],
    ) -> Result<()> {
        point_ntt::write_points(self, to, to.check_range(first, from.len())?, from)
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
        multiples::multiples(self, base, scalars)
    }
}
