//! Scans and batch inversion, by reduce-then-scan: the wrappers of `kernels/scan.cu`.
//!
//! A thread reduces each run of elements to its total. The same operation is applied to those totals,
//! recursively, and each run is then rewritten, starting from its result.

use std::ops::Range;

use proofmill_runtime::{Held, Region, Writes};

use super::{
    Card,
    launch::{narrow, packed},
    store::RawVector,
};
use crate::{
    Backend, Gpu, Pointwise, Program, Result, Scalar, Scan, Vector,
    gpu::context::source::{SCAN_RUN, SCAN_RUN_THREADS},
};

/// Inversion takes three products an element, and the others are bound by memory for as long.
const PRODUCTS_PER_ELEMENT: f64 = 3.0;

/// How the kernels combine elements.
struct Operator {
    /// The kernels' `kind`.
    kind: u32,
    /// The point of Horner's rule, packed. The other kinds ignore it.
    point: Vec<u8>,
}

impl Operator {
    fn of<F: Scalar>(scan: Scan<F>) -> Self {
        let (kind, point) = match scan {
            Scan::Sum => (0, F::ZERO),
            Scan::Product => (1, F::ZERO),
            Scan::Horner(z) => (2, z),
        };
        Self { kind, point: packed(&point) }
    }

    fn nonzero_product(element_bytes: usize) -> Self {
        Self { kind: 3, point: vec![0; element_bytes] }
    }
}

pub(super) fn fold<F: Scalar>(gpu: &Gpu, vector: &Vector<F>, scan: Scan<F>) -> Result<Vector<F>> {
    if vector.is_empty() {
        let total = gpu.vector(vector.name(), 1, vector.secrecy)?;
        return gpu.pointwise(&total, Pointwise::Constant(scan.identity())).map(|()| total);
    }
    let (program, vector) = (Program::scans::<F>(), RawVector::of(gpu, vector)?);
    let totals = run_totals(&program, &vector, &Operator::of(scan))?.typed();
    if totals.len() == 1 { Ok(totals) } else { fold(gpu, &totals, scan.over_runs(SCAN_RUN)) }
}

pub(super) fn scan<F: Scalar>(gpu: &Gpu, vector: &Vector<F>, scan: Scan<F>) -> Result<Vector<F>> {
    let (program, operator) = (Program::scans::<F>(), Operator::of(scan));
    let raw = RawVector::of(gpu, vector)?;
    let (total, carries) = if raw.len > SCAN_RUN {
        let totals = run_totals(&program, &raw, &operator)?.typed();
        (gpu.scan(&totals, scan.over_runs(SCAN_RUN))?, Some(RawVector::of(gpu, &totals)?))
    } else {
        (fold(gpu, vector, scan)?, None)
    };
    rewrite_runs(&program, "run_scan", &raw, carries.as_ref(), Some(&operator)).map(|()| total)
}

pub(super) fn invert<F: Scalar>(gpu: &Gpu, vector: &Vector<F>) -> Result<()> {
    invert_raw(&Program::scans::<F>(), &RawVector::of(gpu, vector)?)
}

fn invert_raw(program: &Program, vector: &RawVector<'_>) -> Result<()> {
    let inverses = (vector.len > SCAN_RUN).then(|| {
        let products =
            run_totals(program, vector, &Operator::nonzero_product(vector.element_bytes))?;
        invert_raw(program, &products).map(|()| products)
    });
    rewrite_runs(program, "run_invert", vector, inverses.transpose()?.as_ref(), None)
}

fn runs(elements: &Range<usize>) -> Range<usize> {
    elements.start / SCAN_RUN..elements.end.div_ceil(SCAN_RUN)
}

fn run_totals<'a>(
    program: &Program,
    vector: &RawVector<'a>,
    operator: &Operator,
) -> Result<RawVector<'a>> {
    let totals = vector.new_like(vector.len.div_ceil(SCAN_RUN))?;
    for (card, range) in vector.aligned_shards(SCAN_RUN) {
        let values = vector.read_on(card, range.clone())?;
        let (from, len) = (Some(values.region()), range.len());
        totals.write_on(card, runs(&range), Writes::All, |to| {
            // SAFETY: there is a total for each run of the values.
            unsafe { launch(card, program, "run_totals", to, from, len, Some(operator)) }
        })?;
    }
    Ok(totals)
}

/// Rewrites each run, starting from its element of `starts`. A vector of one run needs no `starts`.
fn rewrite_runs(
    program: &Program,
    kernel: &str,
    vector: &RawVector<'_>,
    starts: Option<&RawVector<'_>>,
    operator: Option<&Operator>,
) -> Result<()> {
    vector.aligned_shards(SCAN_RUN).into_iter().try_for_each(|(card, range)| {
        let starts = starts.map(|starts| starts.read_on(card, runs(&range))).transpose()?;
        let (from, len) = (starts.as_ref().map(Held::region), range.len());
        vector.write_on(card, range, Writes::Some, |to| {
            // SAFETY: there is a start for each run of the values, or the kernel is told of none.
            unsafe { launch(card, program, kernel, to, from, len, operator) }
        })
    })
}

/// # Safety
/// The regions suit the kernel, for `len` values. Only `run_invert` takes no `operator`.
unsafe fn launch(
    card: Card<'_>,
    program: &Program,
    kernel: &str,
    to: Region<'_>,
    from: Option<Region<'_>>,
    len: usize,
    operator: Option<&Operator>,
) -> Result<()> {
    let grid = card.grid("scan", program, kernel, SCAN_RUN_THREADS)?;
    let grid = grid.with_threads(len.div_ceil(SCAN_RUN));
    // SAFETY: each thread touches only its own run, and the caller vouches for the sizes.
    unsafe {
        card.launch_split(&grid, len as f64 * PRODUCTS_PER_ELEMENT, &|launch| {
            let launch = launch.writes(to).reads(from).u32(narrow(len));
            match operator {
                Some(Operator { kind, point }) => launch.u32(*kind).bytes(point),
                None => launch,
            }
        })
    }
}
