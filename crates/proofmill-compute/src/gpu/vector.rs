//! Operations on vectors that take each page by itself, and their kernels in `kernels/vector.cu`.

use proofmill_runtime::{Region, Writes};

use super::{
    Card, Gpu, Program,
    launch::{Grid, narrow, packed},
    source::{VECTOR_THREADS, montgomery_radix},
};
use crate::{Result, Scalar, Scalars, Secrecy, Vector, domain::BitProducts, operands::MultiplyAdd};

/// These kernels wait on memory: streaming an element takes as long as about two products.
pub(super) const PRODUCTS_PER_ELEMENT: f64 = 2.0;

impl Gpu {
    pub(super) fn write_scalars<F: Scalar>(
        &self,
        to: &Vector<F>,
        from: Scalars<'_, F>,
    ) -> Result<()> {
        from.check_fills(to)?;
        self.shards(to)?.into_iter().try_for_each(|(card, range)| {
            card.writing(to, range.clone(), Writes::All, |to| {
                match from.part(range) {
                    Scalars::Elements(elements) => return card.upload(to, elements),
                    Scalars::Integers(integers) => card.upload(to, integers)?,
                    Scalars::Limbs(limbs) => card.upload(to, limbs)?,
                }
                // Read as Montgomery form, the integer x stands for x/R.
                card.multiply_add(to, &MultiplyAdd::scaled(to, montgomery_radix::<F>()))
            })
        })
    }

    pub(super) fn expand_bits<F: Scalar>(&self, to: &Vector<F>, words: &[u64]) -> Result<()> {
        for (card, range) in self.shards(to)? {
            let words = &words[range.start / 64..range.end.div_ceil(64)];
            let words = card.resident(to.name(), words, to.secrecy)?;
            card.writing(to, range.clone(), Writes::All, |to| {
                let grid = card.vector_grid::<F>("pointwise", "expand_bits", to)?;
                // SAFETY: the words have every bit of the range.
                unsafe {
                    card.launch_sliced(&grid, range.len() as f64, |launch| {
                        launch
                            .writes(to)
                            .reads(words.all())
                            .u32(narrow(range.start % 64))
                            .u32(narrow(range.len()))
                    })
                }
            })?;
        }
        Ok(())
    }

    pub(super) fn read_into<F: Scalar>(&self, from: &Vector<F>, out: &mut [F]) -> Result<()> {
        self.shards(from)?.into_iter().try_for_each(|(card, range)| {
            card.download(card.reading(from, range.clone())?.region(), &mut out[range])
        })
    }

    pub(super) fn multiply_add<F: Scalar>(
        &self,
        out: &Vector<F>,
        form: &MultiplyAdd<&Vector<F>, F>,
    ) -> Result<()> {
        for (card, range) in self.shards(out)? {
            // An input that is also the output is held first, so its page is fetched.
            let held = form.try_map(|vector| card.reading(vector, range.clone()))?;
            let operands = held.try_map(|held| Ok(held.region()))?;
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
        operands: &MultiplyAdd<Region<'_>, F>,
    ) -> Result<()> {
        let grid = self.vector_grid::<F>("pointwise", "multiply_add", to)?;
        let &MultiplyAdd { inputs: [a, b, c], constant, addend, subtracts } = operands;
        assert!([a, b, c].iter().flatten().all(|input| input.bytes() == to.bytes()));
        let (len, constant, addend) = (to.bytes() / F::BYTES, packed(&constant), packed(&addend));
        // SAFETY: thread i touches only element i, and the regions have one length.
        unsafe {
            self.launch_sliced(&grid, len as f64 * PRODUCTS_PER_ELEMENT, |launch| {
                let inputs = launch.writes(to).reads(a).reads(b).bytes(&constant).reads(c);
                inputs.bytes(&addend).u32(subtracts.into()).u32(narrow(len))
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
