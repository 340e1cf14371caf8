//! The wrappers of `kernels/vector.cu`, but for its digits.

use super::{
    Gpu, Program,
    launch::{Grid, narrow, packed},
    source::VECTOR_THREADS,
};
use crate::{Result, Scalar, Vector, backend::MultiplyAdd, domain::BitProducts};

/// These kernels wait on memory: streaming an element takes as long as about two products.
const PRODUCTS_PER_ELEMENT: f64 = 2.0;

impl Gpu {
    fn vector_grid<F: Scalar>(
        &self,
        label: &'static str,
        name: &str,
        over: &Vector<F>,
    ) -> Result<Grid> {
        Ok(self
            .grid(label, &Program::scalars::<F>(), name, VECTOR_THREADS)?
            .with_threads(over.len()))
    }

    pub(super) fn multiply_add<F: Scalar>(
        &self,
        out: &Vector<F>,
        form: &MultiplyAdd<'_, F>,
    ) -> Result<()> {
        let grid = self.vector_grid("pointwise", "multiply_add", out)?;
        let optional = |vector: Option<_>| vector.map(|vector| self.region(vector)).transpose();
        let (to, a, b, c) =
            (self.region(out)?, self.region(form.a)?, optional(form.b)?, optional(form.c)?);
        let constant = packed(&form.constant);
        // SAFETY: thread i touches only element i, and a checked form's vectors have one length.
        unsafe {
            self.launch_sliced(&grid, out.len() as f64 * PRODUCTS_PER_ELEMENT, |launch| {
                launch
                    .writes(to)
                    .reads(a)
                    .reads(b)
                    .bytes(&constant)
                    .reads(c)
                    .u32(form.subtracts.into())
                    .u32(narrow(out.len()))
            })
        }
    }

    pub(super) fn bit_products<F: Scalar>(
        &self,
        out: &Vector<F>,
        table: &BitProducts<F>,
    ) -> Result<()> {
        let grid = self.vector_grid("powers", "bit_products", out)?;
        let to = self.region(out)?;
        let leads = self.resident(out.name(), &table.leads, out.secrecy)?;
        let factors = self.resident(out.name(), &table.factors, out.secrecy)?;
        let first = packed(&table.first);
        assert_eq!(out.len(), table.len);
        // SAFETY: a table has a lead for the top bit of each of its indices, and a factor for every
        // bit below that.
        unsafe {
            self.launch_sliced(&grid, (out.len() * table.leads.len()) as f64 / 2.0, |launch| {
                launch
                    .writes(to)
                    .bytes(&first)
                    .reads(leads.all())
                    .reads(factors.all())
                    .u32(narrow(out.len()))
            })
        }
    }

    pub(super) fn reverse<F: Scalar>(&self, vector: &Vector<F>) -> Result<()> {
        let grid = self.vector_grid("bit reversal", "bit_reverse", vector)?;
        let (values, log_n) = (self.region(vector)?, vector.log_len()?);
        // SAFETY: the vector has 2^log_n elements, and each pair is swapped by one thread.
        unsafe {
            self.launch_sliced(&grid, vector.len() as f64 * PRODUCTS_PER_ELEMENT, |launch| {
                launch.writes(values).u32(log_n)
            })
        }
    }
}
