//! Fixed-base scalar multiplication, with windows of one byte: the wrapper of `kernels/multiples.cu`.

use std::iter::successors;

use ark_ec::{
    AffineRepr, CurveGroup,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::AdditiveGroup;
use proofmill_runtime::{Buffer, Region};
use rayon::prelude::*;

use super::{
    Card,
    group::GroupKernels,
    launch::narrow,
    points::{BATCH_LEN, batch_len, to_plain},
    store::{RawVector, cut},
    vector::scale,
};
use crate::{
    Gpu, Group, Needs, Packed, Program, Result, Secrecy, Vector, cost::MIXED_ADDITION,
    gpu::context::source::MULTIPLES_THREADS, host::filled,
};

/// The size of the [`table`].
pub(crate) fn table_bytes(scalar_bytes: usize, point_bytes: usize) -> usize {
    256 * scalar_bytes * point_bytes
}

/// The size of one batch's plain scalars and results, if the job takes multiples.
pub(crate) fn scratch_bytes(needs: &Needs, slice_len: usize) -> usize {
    match needs.multiple_bytes {
        0 => 0,
        point_bytes => BATCH_LEN.min(slice_len) * (point_bytes + needs.scalar_bytes),
    }
}

/// d·256^j·base for every byte d and place j.
fn table<G: Group>(base: Affine<G>) -> Vec<Affine<G>> {
    let places = successors(Some(base.into_group()), |&point| {
        Some((0..8).fold(point, |point, _| point.double()))
    });
    let places: Vec<_> = places.take(G::ScalarField::BYTES).collect();
    let row = |&place: &Projective<G>| {
        successors(Some(Projective::ZERO), move |sum| Some(place + sum)).take(256)
    };
    Projective::normalize_batch(&places.par_iter().flat_map_iter(row).collect::<Vec<_>>())
}

pub(super) fn multiples<G: Group>(
    gpu: &Gpu,
    base: Affine<G>,
    scalars: &Vector<G::ScalarField>,
) -> Result<Vec<Affine<G>>> {
    let (name, scalars, table) = (scalars.name(), RawVector::of(gpu, scalars)?, table(base));
    let kernels = GroupKernels::new::<G>(Program::multiples::<G>());
    let mut tables: Vec<Option<Buffer>> = gpu.cards().map(|_| None).collect();
    let mut multiples = filled(name, scalars.len, Affine::identity())?;
    for (card, shard) in scalars.shards() {
        let table = match &mut tables[card.index] {
            Some(buffer) => buffer,
            absent => absent.insert(card.buffer_of(name, &table, Secrecy::Public)?),
        };
        for batch in cut(shard, batch_len(gpu)) {
            let plain = scalars.scratch(card, batch.len())?;
            let from = scalars.read_on(card, batch.clone())?;
            scale(card, plain.all(), from.region(), to_plain::<G::ScalarField>())?;
            let points = launch(card, &kernels, plain.all(), scalars.element_bytes, table.all())?;
            card.download(points.all(), &mut multiples[batch])?;
        }
    }
    Ok(multiples)
}

fn launch(
    card: Card<'_>,
    kernels: &GroupKernels,
    integers: Region<'_>,
    scalar_bytes: usize,
    table: Region<'_>,
) -> Result<Buffer> {
    let len = integers.bytes() / scalar_bytes;
    assert_eq!(table.bytes(), table_bytes(scalar_bytes, kernels.point_bytes));
    // The inversion costs about as much as the additions.
    let products = 2.0 * integers.bytes() as f64 * MIXED_ADDITION * kernels.coordinate_cost;
    let points = card.allocate("multiples", len, kernels.point_bytes, Secrecy::Public)?;
    let grid = card.grid("multiples", &kernels.program, "multiples", MULTIPLES_THREADS)?;
    // SAFETY: the table has a row of 256 for each byte of a scalar, and the output a point for each
    // scalar.
    unsafe {
        card.launch_split(&grid.with_threads(len), products, &|launch| {
            let inputs = launch.writes(points.all()).reads(integers).reads(table);
            inputs.u32(narrow(len)).u32(narrow(scalar_bytes))
        })
    }?;
    Ok(points)
}
