//! Scalar multiples, sums and subgroup tests of the host's points, a batch at a time: the wrappers of
//! `kernels/scale.cu` and `kernels/points.cu`.

use ark_ec::short_weierstrass::Affine;
use proofmill_runtime::{Buffer, Launch, Region};

use super::{
    Card,
    group::GroupKernels,
    launch::{Grid, narrow, packed},
    store::{RawVector, cut},
    vector::scale,
};
use crate::{
    Glv, Gpu, Needs, Program, Result, Scalar, Secrecy, SubgroupTest, Vector,
    algebra::montgomery_radix,
    cost::{DOUBLING, MIXED_ADDITION, SCALAR_MULTIPLE},
    gpu::context::source::{IN_SUBGROUP, MULTIPLES_THREADS},
    host::filled,
    points::{batch, batches},
    split::Split,
};

/// Points are computed in batches of at most this many, which bounds their scratch memory.
pub(super) const BATCH_LEN: usize = 1 << 20;
/// When points are made affine, this many share one inversion.
pub(super) const POINTS_PER_THREAD: usize = 16;
/// The coordinate products that this takes for each.
const MAKING_AFFINE: f64 = 32.0;

/// The most points in a batch, and in a page of a vector.
pub(super) fn batch_len(gpu: &Gpu) -> usize {
    BATCH_LEN.min(gpu.plan.tiling.slice_len)
}

/// The most that an operation holds, which is a transform's: two pages, two more on their way, their scales,
/// and three tables of twiddles.
pub(crate) fn scratch_bytes(needs: &Needs, slice_len: usize) -> usize {
    needs
        .points
        .iter()
        .map(|points| BATCH_LEN.min(slice_len) * (6 * points.bytes + 3 * needs.scalar_bytes))
        .fold(0, usize::max)
}

/// Montgomery form times this has the bytes of the plain integer.
pub(super) fn to_plain<F: Scalar>() -> F {
    montgomery_radix::<F>().inverse().expect("R is no multiple of r")
}

/// A group's kernels, and the constants with which they split a scalar.
pub(super) struct Kernels {
    pub(super) group: GroupKernels,
    split: Vec<u32>,
    beta: Vec<u8>,
}

impl Kernels {
    pub(super) fn new<G: Glv>() -> Result<Self> {
        Ok(Self {
            group: GroupKernels::new::<G>(Program::points::<G>()),
            split: Split::of::<G>()?.words(),
            beta: packed(&G::ENDO_COEFFS[0]),
        })
    }

    pub(super) fn grid(
        &self,
        card: Card<'_>,
        kernel: &'static str,
        threads: usize,
    ) -> Result<Grid> {
        card.in_waves(
            card.grid(kernel, &self.group.program, kernel, MULTIPLES_THREADS)?
                .with_threads(threads),
        )
    }

    /// The cost of this many coordinate products for each of `count` points.
    pub(super) fn products(&self, count: usize, each: f64) -> f64 {
        count as f64 * each * self.group.coordinate_cost
    }

    pub(super) fn with_split<'a>(&self, launch: Launch<'a>) -> Launch<'a> {
        launch.words(&self.split).bytes(&self.beta)
    }

    /// Room for this many points' `Scale`s, each the size of a point.
    pub(super) fn scales(&self, card: Card<'_>, len: usize, secrecy: Secrecy) -> Result<Buffer> {
        card.allocate("scales", len, self.group.point_bytes, secrecy)
    }

    /// Finishes the points that a kernel has set aside.
    pub(super) fn make_affine(
        &self,
        card: Card<'_>,
        points: Region<'_>,
        scales: Region<'_>,
    ) -> Result<()> {
        assert_eq!(points.bytes(), scales.bytes());
        let len = points.bytes() / self.group.point_bytes;
        let threads = len.div_ceil(POINTS_PER_THREAD);
        // SAFETY: each thread has its own points, and each point a scale.
        unsafe {
            card.launch_split(
                &self.grid(card, "make_all_affine", threads)?,
                self.products(len, MAKING_AFFINE),
                &|launch| {
                    launch.writes(points).writes(scales).u32(narrow(len)).u32(narrow(threads))
                },
            )
        }
    }

    /// Multiplies points in place by as many plain integers.
    pub(super) fn scale(
        &self,
        card: Card<'_>,
        points: Region<'_>,
        scales: Region<'_>,
        integers: Region<'_>,
    ) -> Result<()> {
        let len = points.bytes() / self.group.point_bytes;
        assert_eq!((scales.bytes(), integers.bytes()), (points.bytes(), 32 * len));
        // SAFETY: thread i touches only element i of each.
        unsafe {
            card.launch_split(
                &self.grid(card, "scale_points", len)?,
                self.products(len, SCALAR_MULTIPLE),
                &|launch| {
                    self.with_split(
                        launch.writes(points).writes(scales).reads(integers).u32(narrow(len)),
                    )
                },
            )
        }?;
        self.make_affine(card, points, scales)
    }
}

pub(super) fn scale_points<G: Glv>(
    gpu: &Gpu,
    points: &[Affine<G>],
    scalars: &Vector<G::ScalarField>,
) -> Result<Vec<Affine<G>>> {
    let (kernels, scalars) = (Kernels::new::<G>()?, RawVector::of(gpu, scalars)?);
    let mut scaled = filled("points", points.len(), Affine::identity())?;
    for (card, shard) in scalars.shards() {
        for batch in cut(shard, batch_len(gpu)) {
            let integers = scalars.scratch(card, batch.len())?;
            scale(
                card,
                integers.all(),
                scalars.read_on(card, batch.clone())?.region(),
                to_plain::<G::ScalarField>(),
            )?;
            // Jacobian coordinates say more of a scalar than the affine point does.
            let scales = kernels.scales(card, batch.len(), scalars.secrecy)?;
            let own = card.buffer_of("points", &points[batch.clone()], scalars.secrecy)?;
            kernels.scale(card, own.all(), scales.all(), integers.all())?;
            card.download(own.all(), &mut scaled[batch])?;
        }
    }
    Ok(scaled)
}

pub(super) fn sum_runs<G: Glv>(
    gpu: &Gpu,
    points: &[Affine<G>],
    starts: &[u32],
) -> Result<Vec<Affine<G>>> {
    let (kernels, mut sums) =
        (Kernels::new::<G>()?, filled("sums", starts.len() - 1, Affine::identity())?);
    for runs in batches(starts, batch_len(gpu)) {
        let ((terms, starts), card) = (batch(starts, &runs), gpu.card(gpu.plan.owner(runs.start)));
        let (len, count) = (runs.len(), terms.len());
        let (points, starts) = (
            card.buffer_of("terms", &points[terms], Secrecy::Public)?,
            card.buffer_of("runs", &starts, Secrecy::Public)?,
        );
        let (own, scales) = (
            card.allocate("sums", len, kernels.group.point_bytes, Secrecy::Public)?,
            kernels.scales(card, len, Secrecy::Public)?,
        );
        // SAFETY: each run has a sum, a scale and two starts, which the kernel keeps within the points.
        unsafe {
            card.launch_split(
                &kernels.grid(card, "sum_runs", len)?,
                kernels.products(count, MIXED_ADDITION),
                &|launch| {
                    let data = launch
                        .writes(own.all())
                        .writes(scales.all())
                        .reads(points.all())
                        .reads(starts.all());
                    data.u32(narrow(len)).u32(narrow(count))
                },
            )
        }?;
        kernels.make_affine(card, own.all(), scales.all())?;
        card.download(own.all(), &mut sums[runs])?;
    }
    Ok(sums)
}

pub(super) fn outside_subgroup<G: Glv>(
    gpu: &Gpu,
    points: &[Affine<G>],
    test: &SubgroupTest<G>,
) -> Result<Option<usize>> {
    let (kernels, k) = (Kernels::new::<G>()?, test.eigenvalue);
    let factors = test.factors.each_ref().map(packed).concat();
    let each =
        f64::from(128 - k.leading_zeros()) * DOUBLING + f64::from(k.count_ones()) * MIXED_ADDITION;
    for batch in cut(0..points.len(), batch_len(gpu)) {
        let (card, len) = (gpu.card(gpu.plan.owner(batch.start)), batch.len());
        let (own, verdicts) = (
            card.buffer_of("points", &points[batch.clone()], Secrecy::Public)?,
            card.allocate("verdicts", len, 4, Secrecy::Public)?,
        );
        // SAFETY: thread i touches only element i of each.
        unsafe {
            card.launch_split(
                &kernels.grid(card, "test_subgroup", len)?,
                kernels.products(len, each),
                &|launch| {
                    launch
                        .writes(verdicts.all())
                        .reads(own.all())
                        .u32(narrow(len))
                        .bytes(&k.to_le_bytes())
                        .bytes(&factors)
                },
            )
        }?;
        let mut found = vec![0u32; len];
        card.download(verdicts.all(), &mut found)?;
        if let Some(index) = found.iter().position(|&verdict| verdict as usize != IN_SUBGROUP) {
            return Ok(Some(batch.start + index));
        }
    }
    Ok(None)
}
