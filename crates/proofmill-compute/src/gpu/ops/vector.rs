//! Operations on vectors that take each page by itself, and their kernels in `kernels/vector.cu`.

use proofmill_cpu::PackedSlice;
use proofmill_runtime::{Buffer, Held, Region, Writes};
use zeroize::Zeroizing;

use super::{
    Card,
    launch::{Grid, narrow, packed},
    store::RawVector,
};
use crate::{
    Gpu, Pointwise, Program, Result, Scalar, Scalars, Secrecy, Vector,
    algebra::montgomery_radix,
    domain::BitProducts,
    gpu::context::source::VECTOR_THREADS,
    host::filled,
    operands::{MultiplyAdd, check_bits},
};

/// These kernels are bound by memory: streaming an element takes as long as about two products.
pub(super) const PRODUCTS_PER_ELEMENT: f64 = 2.0;

/// Packed integers that take more than this are expanded by the host.
const MAX_PACKED_BYTES: usize = 16 << 20;

pub(super) fn vector<F: Scalar>(
    gpu: &Gpu,
    name: &str,
    len: usize,
    secrecy: Secrecy,
) -> Result<Vector<F>> {
    RawVector::new(gpu, name, len, F::BYTES, secrecy).map(RawVector::typed)
}

pub(super) fn write<F: Scalar>(gpu: &Gpu, to: &Vector<F>, from: Scalars<'_, F>) -> Result<()> {
    from.check_fills(to)?;
    let (name, to) = (to.name(), RawVector::of(gpu, to)?);
    to.shards().into_iter().try_for_each(|(card, range)| {
        to.write_on(card, range.clone(), Writes::All, |to| {
            match from.part(range) {
                Scalars::Elements(elements) => return card.upload(to, elements),
                Scalars::Integers(integers) => card.upload(to, integers)?,
                Scalars::Limbs(limbs) => card.upload(to, limbs)?,
                Scalars::Packed(integers) => {
                    let radix = packed(&montgomery_radix::<F>());
                    if expand_packed(card, &Program::scalars::<F>(), to, integers, &radix, name)? {
                        return Ok(());
                    }
                    card.upload_expanded(to, integers)?;
                }
            }
            // Read as Montgomery form, the integer x stands for x/R, so multiply it by R.
            scale(card, to, to, montgomery_radix::<F>())
        })
    })
}

/// The most GPU memory that writing packed integers takes, for vectors of up to this length.
pub(crate) fn packed_bytes(len: usize) -> usize {
    (16 * len).min(MAX_PACKED_BYTES)
}

/// Uploads integers as they are packed, and expands them on the GPU. Returns false, having done nothing, if
/// the plan has no room for that or if it wouldn't halve the upload.
fn expand_packed(
    card: Card<'_>,
    program: &Program,
    to: Region<'_>,
    integers: PackedSlice<'_>,
    radix: &[u8],
    name: &str,
) -> Result<bool> {
    let (len, (groups, limbs, skipped)) = (integers.len(), integers.parts());
    if !card.gpu.plan.tiling.is_whole()
        || size_of_val(groups) + size_of_val(limbs) > packed_bytes(len)
        || len == 0
    {
        return Ok(false);
    }
    let grid = vector_grid(card, "pointwise", program, "expand_packed", len)?;
    let groups = card.buffer_of(name, groups.as_flattened(), Secrecy::Secret)?;
    let limbs =
        (!limbs.is_empty()).then(|| card.buffer_of(name, limbs, Secrecy::Secret)).transpose()?;
    assert_eq!(to.bytes(), len * radix.len());
    // SAFETY: `parts` gives every group of the range, and every limb that those groups name.
    unsafe {
        card.launch_split(&grid, len as f64, &|launch| {
            let inputs =
                launch.writes(to).reads(groups.all()).reads(limbs.as_ref().map(Buffer::all));
            inputs.bytes(radix).u32(narrow(skipped)).u32(narrow(len))
        })
    }?;
    Ok(true)
}

pub(super) fn write_bits<F: Scalar>(gpu: &Gpu, to: &Vector<F>, words: &[u64]) -> Result<()> {
    check_bits(to, words)?;
    expand_bits(&Program::scalars::<F>(), &RawVector::of(gpu, to)?, words)
}

fn expand_bits(program: &Program, to: &RawVector<'_>, words: &[u64]) -> Result<()> {
    for (card, range) in to.shards() {
        let words = &words[range.start / 64..range.end.div_ceil(64)];
        let words = card.buffer_of(&to.name, words, to.secrecy)?;
        to.write_on(card, range.clone(), Writes::All, |to| {
            let grid = vector_grid(card, "pointwise", program, "expand_bits", range.len())?;
            // SAFETY: the words have every bit of the range.
            unsafe {
                card.launch_split(&grid, range.len() as f64, &|launch| {
                    let data = launch.writes(to).reads(words.all());
                    data.u32(narrow(range.start % 64)).u32(narrow(range.len()))
                })
            }
        })?;
    }
    Ok(())
}

pub(super) fn read<F: Scalar>(gpu: &Gpu, from: &Vector<F>) -> Result<Vec<F>> {
    let mut elements = filled(from.name(), from.len(), F::ZERO)?;
    read_into(gpu, from, &mut elements)?;
    Ok(elements)
}

pub(super) fn read_into<F: Scalar>(gpu: &Gpu, from: &Vector<F>, out: &mut [F]) -> Result<()> {
    let from = RawVector::of(gpu, from)?;
    from.shards().into_iter().try_for_each(|(card, range)| {
        card.download(from.read_on(card, range.clone())?.region(), &mut out[range])
    })
}

pub(super) fn powers<F: Scalar>(gpu: &Gpu, out: &Vector<F>, first: F, ratio: F) -> Result<()> {
    let out = RawVector::of(gpu, out)?;
    out.shards().into_iter().try_for_each(|(card, range)| {
        let table =
            BitProducts::powers(first * ratio.pow([range.start as u64]), ratio, range.len());
        out.write_on(card, range, Writes::All, |to| bit_products(card, to, &table, out.secrecy))
    })
}

pub(super) fn pointwise<F: Scalar>(
    gpu: &Gpu,
    out: &Vector<F>,
    operation: Pointwise<'_, F>,
) -> Result<()> {
    let (form, out) = (operation.checked(out)?, RawVector::of(gpu, out)?);
    let MultiplyAdd { inputs, constant, addend, subtracts } =
        form.try_map(|input| RawVector::of(gpu, input))?;
    MultiplyAddKernel::new(constant, addend, subtracts).on_vectors(&out, &inputs)
}

pub(super) fn add_spread<F: Scalar>(
    gpu: &Gpu,
    out: &Vector<F>,
    stride: usize,
    factor: F,
    from: &Vector<F>,
) -> Result<()> {
    out.check_spread(from, stride)?;
    let (out, from, factor) =
        (RawVector::of(gpu, out)?, RawVector::of(gpu, from)?, packed(&factor));
    for (card, range) in out.shards() {
        let terms = range.start.div_ceil(stride)..range.end.div_ceil(stride).min(from.len);
        if terms.is_empty() {
            continue;
        }
        let (len, reach) = (terms.len(), terms.start * stride..(terms.end - 1) * stride + 1);
        let grid = vector_grid(card, "pointwise", &Program::scalars::<F>(), "add_spread", len)?;
        let terms = from.read_on(card, terms)?;
        // SAFETY: thread i touches only its term and element stride·i, the last of which ends the reach.
        out.write_on(card, reach, Writes::Some, |to| unsafe {
            card.launch_split(&grid, len as f64 * PRODUCTS_PER_ELEMENT, &|launch| {
                let data = launch.writes(to).reads(terms.region()).bytes(&factor);
                // A lone term may have a stride beyond 32 bits, which is never used.
                data.u32(narrow(stride.min(to.bytes()))).u32(narrow(len))
            })
        })?;
    }
    Ok(())
}

/// `to` = `factor`·`from`.
pub(super) fn scale<F: Scalar>(
    card: Card<'_>,
    to: Region<'_>,
    from: Region<'_>,
    factor: F,
) -> Result<()> {
    MultiplyAddKernel::new(factor, F::ZERO, false).launch(card, to, [Some(from), None, None])
}

/// The kernel that computes a [`MultiplyAdd`], with its constants packed.
struct MultiplyAddKernel {
    program: Program,
    constant: Vec<u8>,
    addend: Vec<u8>,
    subtracts: bool,
}

impl MultiplyAddKernel {
    fn new<F: Scalar>(constant: F, addend: F, subtracts: bool) -> Self {
        let (constant, addend) = (packed(&constant), packed(&addend));
        Self { program: Program::scalars::<F>(), constant, addend, subtracts }
    }

    fn on_vectors(&self, out: &RawVector<'_>, inputs: &[Option<RawVector<'_>>; 3]) -> Result<()> {
        for (card, range) in out.shards() {
            // Inputs are held first, so a page that is both read and overwritten is still fetched.
            let hold = |input: &RawVector<'_>| input.read_on(card, range.clone());
            let [a, b, c] = inputs.each_ref().map(|input| input.as_ref().map(hold).transpose());
            let held = [a?, b?, c?];
            let regions = held.each_ref().map(|held| held.as_ref().map(Held::region));
            out.write_on(card, range.clone(), Writes::All, |to| self.launch(card, to, regions))?;
        }
        Ok(())
    }

    fn launch(
        &self,
        card: Card<'_>,
        to: Region<'_>,
        inputs: [Option<Region<'_>>; 3],
    ) -> Result<()> {
        let (len, [a, b, c]) = (to.bytes() / self.constant.len(), inputs);
        let grid = vector_grid(card, "pointwise", &self.program, "multiply_add", len)?;
        assert!(inputs.iter().flatten().all(|input| input.bytes() == to.bytes()));
        // SAFETY: thread i touches only element i, and the regions have one length.
        unsafe {
            card.launch_split(&grid, len as f64 * PRODUCTS_PER_ELEMENT, &|launch| {
                let inputs = launch.writes(to).reads(a).reads(b).bytes(&self.constant).reads(c);
                inputs.bytes(&self.addend).u32(self.subtracts.into()).u32(narrow(len))
            })
        }
    }
}

/// A grid with a thread for each of `len` elements.
pub(super) fn vector_grid(
    card: Card<'_>,
    label: &'static str,
    program: &Program,
    kernel: &str,
    len: usize,
) -> Result<Grid> {
    Ok(card.grid(label, program, kernel, VECTOR_THREADS)?.with_threads(len))
}

/// Fills a region with a table's entries.
pub(super) fn bit_products<F: Scalar>(
    card: Card<'_>,
    to: Region<'_>,
    table: &BitProducts<F>,
    secrecy: Secrecy,
) -> Result<()> {
    let grid = vector_grid(card, "powers", &Program::scalars::<F>(), "bit_products", table.len)?;
    let all = Zeroizing::new([&[table.first][..], &table.leads, &table.factors].concat());
    let (inputs, end) = (card.buffer_of("powers", &all, secrecy)?, 1 + table.leads.len());
    let [first, leads, factors] = [0..1, 1..end, end..all.len()]
        .map(|part| inputs.all().part(part.start * F::BYTES..part.end * F::BYTES));
    assert_eq!(to.bytes(), table.len * F::BYTES);
    // SAFETY: a table has a lead for the top bit of each of its indices, and a factor for every bit
    // below that.
    unsafe {
        card.launch_split(&grid, (table.len * table.leads.len()) as f64 / 2.0, &|launch| {
            launch.writes(to).reads(first).reads(leads).reads(factors).u32(narrow(table.len))
        })
    }
}
