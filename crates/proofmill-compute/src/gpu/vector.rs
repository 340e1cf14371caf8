//! Operations on vectors that take each page by itself, and their kernels in `kernels/vector.cu`.

use proofmill_runtime::{Held, Region, Writes};

use super::{
    Card, Gpu, Program,
    launch::{Grid, narrow, packed},
    source::{VECTOR_THREADS, montgomery_radix},
};
use crate::{Result, Scalar, Scalars, Secrecy, Vector, backend::MultiplyAdd, domain::BitProducts};

/// These kernels wait on memory: streaming an element takes as long as about two products.
pub(super) const PRODUCTS_PER_ELEMENT: f64 = 2.0;

/// The operands of a·(b, or else `constant`) ± c, all of one size.
pub(super) struct Operands<'a, F> {
    a: Region<'a>,
    b: Option<Region<'a>>,
    constant: F,
    c: Option<Region<'a>>,
    subtracts: bool,
}

impl<'a, F> Operands<'a, F> {
    pub(super) fn scaled(a: Region<'a>, constant: F) -> Self {
        Self { a, b: None, constant, c: None, subtracts: false }
    }
}

impl Gpu {
    pub(super) fn write_scalars<F: Scalar>(
        &self,
        to: &Vector<F>,
        from: Scalars<'_, F>,
    ) -> Result<()> {
        to.check_len(from.len())?;
        self.shards(to)?.into_iter().try_for_each(|(card, range)| {
            card.writing(to, range.clone(), Writes::All, |to| match from.part(range) {
                Scalars::Elements(elements) => card.upload(to, elements),
                Scalars::Integers(integers) => {
                    card.upload(to, integers)?;
                    // Read as Montgomery form, the integer x stands for x/R.
                    card.multiply_add(to, &Operands::scaled(to, montgomery_radix::<F>()))
                }
            })
        })
    }

    pub(super) fn read_into<F: Scalar>(&self, from: &Vector<F>, out: &mut [F]) -> Result<()> {
        self.shards(from)?.into_iter().try_for_each(|(card, range)| {
            card.download(card.reading(from, range.clone())?.region(), &mut out[range])
        })
    }

    pub(super) fn multiply_add<F: Scalar>(
        &self,
        out: &Vector<F>,
        form: &MultiplyAdd<'_, F>,
    ) -> Result<()> {
        let &MultiplyAdd { a, b, constant, c, subtracts } = form;
        for (card, range) in self.shards(out)? {
            let hold = |vector| card.reading(vector, range.clone());
            // An input that is also the output is held first, so its page is fetched.
            let (a, b, c) = (hold(a)?, b.map(hold).transpose()?, c.map(hold).transpose()?);
            let [b, c] = [&b, &c].map(|held| held.as_ref().map(Held::region));
            let operands = Operands { a: a.region(), b, constant, c, subtracts };
            card.writing(out, range.clone(), Writes::All, |to| card.multiply_add(to, &operands))?;
        }
        Ok(())
    }

    pub(super) fn fill_with_powers<F: Scalar>(
        &self,
        out: &Vector<F>,
        first: F,
        ratio: F,
    ) -> Result<()> {
        self.shards(out)?.into_iter().try_for_each(|(card, range)| {
            let table =
                BitProducts::powers(first * ratio.pow([range.start as u64]), ratio, range.len());
            card.writing(out, range, Writes::All, |to| card.bit_products(to, &table, out.secrecy))
        })
    }
}

impl Card<'_> {
    /// A thread for each element of a region.
    pub(super) fn vector_grid<F: Scalar>(
        self,
        label: &'static str,
        name: &str,
        over: Region<'_>,
    ) -> Result<Grid> {
        let grid = self.grid(label, &Program::scalars::<F>(), name, VECTOR_THREADS)?;
        Ok(grid.with_threads(over.bytes() / F::BYTES))
    }

    pub(super) fn multiply_add<F: Scalar>(
        self,
        to: Region<'_>,
        operands: &Operands<'_, F>,
    ) -> Result<()> {
        let grid = self.vector_grid::<F>("pointwise", "multiply_add", to)?;
        let &Operands { a, b, constant, c, subtracts } = operands;
        assert!([Some(a), b, c].iter().flatten().all(|input| input.bytes() == to.bytes()));
        let (len, constant) = (to.bytes() / F::BYTES, packed(&constant));
        // SAFETY: thread i touches only element i, and the regions have one length.
        unsafe {
            self.launch_sliced(&grid, len as f64 * PRODUCTS_PER_ELEMENT, |launch| {
                let inputs = launch.writes(to).reads(a).reads(b).bytes(&constant).reads(c);
                inputs.u32(subtracts.into()).u32(narrow(len))
            })
        }
    }

    pub(super) fn bit_products<F: Scalar>(
        self,
        to: Region<'_>,
        table: &BitProducts<F>,
        secrecy: Secrecy,
    ) -> Result<()> {
        let grid = self.vector_grid::<F>("powers", "bit_products", to)?;
        let leads = self.resident("powers", &table.leads, secrecy)?;
        let factors = self.resident("powers", &table.factors, secrecy)?;
        let first = packed(&table.first);
        assert_eq!(to.bytes(), table.len * F::BYTES);
        // SAFETY: a table has a lead for the top bit of each of its indices, and a factor for every
        // bit below that.
        unsafe {
            self.launch_sliced(&grid, (table.len * table.leads.len()) as f64 / 2.0, |launch| {
                let inputs = launch.writes(to).bytes(&first).reads(leads.all());
                inputs.reads(factors.all()).u32(narrow(table.len))
            })
        }
    }
}
