//! The wrappers of `kernels/scan.cu`, and the recursion over the totals of runs.

use std::ops::Range;

use proofmill_runtime::{Held, Launch, Region, Writes};

use super::{
    Card, Gpu, Program,
    launch::{narrow, packed},
    source::{SCAN_RUN, SCAN_RUN_THREADS},
};
use crate::{Backend, Pointwise, Result, Scalar, Scan, Vector};

/// Inversion takes three products an element, and the others wait on memory for as long.
const PRODUCTS_PER_ELEMENT: f64 = 3.0;

/// How the kernels combine elements: the number of a way, and a point.
struct Kind(u32, Vec<u8>);

impl Kind {
    fn of<F: Scalar>(scan: Scan<F>) -> Self {
        match scan {
            Scan::Sum => Self(0, packed(&F::ZERO)),
            Scan::Product => Self(1, packed(&F::ZERO)),
            Scan::Horner(z) => Self(2, packed(&z)),
        }
    }

    fn nonzero_product<F: Scalar>() -> Self {
        Self(3, packed(&F::ZERO))
    }
}

fn runs(elements: &Range<usize>) -> Range<usize> {
    elements.start / SCAN_RUN..elements.end.div_ceil(SCAN_RUN)
}

impl Gpu {
    fn run_totals<F: Scalar>(&self, vector: &Vector<F>, kind: &Kind) -> Result<Vector<F>> {
        let totals =
            self.new_vector(vector.name(), vector.len().div_ceil(SCAN_RUN), vector.secrecy)?;
        for (card, range) in self.stretches(vector, SCAN_RUN)? {
            let values = card.reading(vector, range.clone())?;
            card.writing(&totals, runs(&range), Writes::All, |to| {
                // SAFETY: there is a total for each run of the values.
                unsafe {
                    card.on_runs::<F>(
                        "run_totals",
                        to,
                        Some(values.region()),
                        range.len(),
                        Some(kind),
                    )
                }
            })?;
        }
        Ok(totals)
    }

    /// Rewrites each run from its element of `starts`, which a vector of one run needn't have.
    fn rewrite_runs<F: Scalar>(
        &self,
        kernel: &str,
        vector: &Vector<F>,
        starts: Option<&Vector<F>>,
        kind: Option<&Kind>,
    ) -> Result<()> {
        self.stretches(vector, SCAN_RUN)?.into_iter().try_for_each(|(card, range)| {
            let starts = starts.map(|starts| card.reading(starts, runs(&range))).transpose()?;
            card.writing(vector, range.clone(), Writes::Some, |to| {
                // SAFETY: there is a start for each run of the values, or the kernel is told of none.
                unsafe {
                    card.on_runs::<F>(
                        kernel,
                        to,
                        starts.as_ref().map(Held::region),
                        range.len(),
                        kind,
                    )
                }
            })
        })
    }

    pub(super) fn total<F: Scalar>(&self, vector: &Vector<F>, scan: Scan<F>) -> Result<Vector<F>> {
        if vector.is_empty() {
            let total = self.new_vector(vector.name(), 1, vector.secrecy)?;
            return self.pointwise(&total, Pointwise::Constant(scan.identity())).map(|()| total);
        }
        let totals = self.run_totals(vector, &Kind::of(scan))?;
        if totals.len() == 1 { Ok(totals) } else { self.total(&totals, scan.over_runs(SCAN_RUN)) }
    }

    pub(super) fn running<F: Scalar>(
        &self,
        vector: &Vector<F>,
        scan: Scan<F>,
    ) -> Result<Vector<F>> {
        let kind = Kind::of(scan);
        let (total, carries) = if vector.len() > SCAN_RUN {
            let totals = self.run_totals(vector, &kind)?;
            (self.running(&totals, scan.over_runs(SCAN_RUN))?, Some(totals))
        } else {
            (self.total(vector, scan)?, None)
        };
        self.rewrite_runs("run_scan", vector, carries.as_ref(), Some(&kind)).map(|()| total)
    }

    pub(super) fn invert_all<F: Scalar>(&self, vector: &Vector<F>) -> Result<()> {
        let inverses = (vector.len() > SCAN_RUN).then(|| {
            let products = self.run_totals(vector, &Kind::nonzero_product::<F>())?;
            self.invert_all(&products).map(|()| products)
        });
        self.rewrite_runs("run_invert", vector, inverses.transpose()?.as_ref(), None)
    }
}

impl Card<'_> {
    /// # Safety
    /// The regions suit the kernel, for this many values. Only `run_invert` takes no `kind`.
    unsafe fn on_runs<'a, F: Scalar>(
        self,
        kernel: &str,
        to: Region<'a>,
        from: Option<Region<'a>>,
        values: usize,
        kind: Option<&Kind>,
    ) -> Result<()> {
        let grid = self.grid("scan", &Program::scans::<F>(), kernel, SCAN_RUN_THREADS)?;
        let arguments = |launch: Launch<'a>| {
            let launch = launch.writes(to).reads(from).u32(narrow(values));
            kind.into_iter().fold(launch, |launch, Kind(way, point)| launch.u32(*way).bytes(point))
        };
        let products = values as f64 * PRODUCTS_PER_ELEMENT;
        // SAFETY: each thread touches only its own run, and the caller vouches for the sizes.
        unsafe {
            self.launch_sliced(&grid.with_threads(values.div_ceil(SCAN_RUN)), products, arguments)
        }
    }
}
