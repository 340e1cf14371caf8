//! The inverse NTT of points, by Gentleman–Sande butterflies.
//!
//! A stage cuts the vector into blocks, and replaces the halves of each by their sum, and by their difference
//! times twiddles. That multiple is nearly all of the work, so each stage is a pass of its own, over one page
//! or two at a time, wherever they are.
//!
//! The division by n costs nothing. All but the first block descend from a difference, so only the first
//! block's twiddles have the factor 1/n, and at the end only the first point lacks it.
//!
//! The result is in bit-reversed order. Reversing each of its P pages leaves point i in page rev(i mod P), at
//! ⌊i/P⌋. So a range is read as one piece of each page.

use std::ops::Range;

use ark_ec::short_weierstrass::Affine;
use ark_ff::Field;
use proofmill_runtime::{Buffer, Region, Writes};
use rayon::prelude::*;

use super::{
    Card,
    launch::narrow,
    points::{Kernels, batch_len, to_plain},
    store::{RawVector, cut},
    vector::bit_products,
};
use crate::{
    Domain, Glv, Gpu, Interpolated, Packed, Points, Result, Scalar, Secrecy,
    cost::SCALAR_MULTIPLE,
    domain::{BitProducts, reverse_bits},
    host::filled,
};

pub(super) fn point_vector<G: Glv>(gpu: &Gpu, name: &str, len: usize) -> Result<Points<G>> {
    let page_len = len.min(batch_len(gpu)).next_power_of_two();
    Ok(RawVector::in_pages(gpu, name, [len, page_len], Affine::<G>::BYTES, Secrecy::Public)?
        .into_points(page_len))
}

pub(super) fn write_points<G: Glv>(
    gpu: &Gpu,
    to: &Points<G>,
    range: Range<usize>,
    from: &[Affine<G>],
) -> Result<()> {
    let to = RawVector::of_points(gpu, to)?.0.part(range);
    to.shards().into_iter().try_for_each(|(card, range)| {
        to.write_on(card, range.clone(), Writes::All, |to| card.upload(to, &from[range]))
    })
}

/// first·ratio^i, as plain integers.
fn twiddles<F: Scalar>(card: Card<'_>, first: F, ratio: F, len: usize) -> Result<Buffer> {
    let table = card.allocate("twiddles", len, F::BYTES, Secrecy::Public)?;
    bit_products(
        card,
        table.all(),
        &BitProducts::powers(first * to_plain::<F>(), ratio, len),
        Secrecy::Public,
    )?;
    Ok(table)
}

/// What the stages within a page need on its GPU.
struct InPage {
    scales: Buffer,
    /// For the vector's first block, and for the others. They are those of the first such stage.
    twiddles: [Buffer; 2],
}

pub(super) fn interpolate_points<G: Glv>(
    gpu: &Gpu,
    domain: Domain<G::ScalarField>,
    points: Points<G>,
) -> Result<Interpolated<G>> {
    let (kernels, (vector, page_len)) = (Kernels::new::<G>()?, RawVector::of_points(gpu, &points)?);
    let (size, one, page_bytes) =
        (domain.size(), G::ScalarField::ONE, page_len * Affine::<G>::BYTES);
    let (over_size, mut ratio) = (one / G::ScalarField::from(size as u64), one / domain.root());

    for half in (page_len.ilog2()..domain.log_size()).rev().map(|log_half| 1 << log_half) {
        for first in (0..size).step_by(page_len).filter(|first| first & half == 0) {
            let [lo, hi] = [first, first + half].map(|first| first..first + page_len);
            let (card, factor) =
                (vector.owner(lo.clone()), if first < half { over_size } else { one });
            let table =
                twiddles(card, factor * ratio.pow([(first % half) as u64]), ratio, page_len)?;
            let scales = kernels.scales(card, 2 * page_len, Secrecy::Public)?;
            let scales =
                [0..page_bytes, page_bytes..2 * page_bytes].map(|part| scales.all().part(part));
            vector.write_on(card, lo, Writes::Some, |lo| {
                vector.write_on(card, hi, Writes::Some, |hi| {
                    butterflies(
                        card,
                        &kernels,
                        [lo, hi],
                        scales,
                        [table.all(); 2],
                        [page_len, 1, 1],
                    )?;
                    kernels.make_affine(card, lo, scales[0])?;
                    kernels.make_affine(card, hi, scales[1])
                })
            })?;
        }
        ratio.square_in_place();
    }

    let mut on_cards = Vec::from_iter(gpu.cards().map(|_| None));
    for (card, page) in vector.shards() {
        let InPage { scales, twiddles: tables } = match &mut on_cards[card.index] {
            Some(held) => held,
            absent => {
                let table = |first| twiddles(card, first, ratio, page_len.div_ceil(2));
                absent.insert(InPage {
                    scales: kernels.scales(card, page_len, Secrecy::Public)?,
                    twiddles: [table(over_size)?, table(one)?],
                })
            }
        };
        let tables = [&tables[usize::from(page.start > 0)], &tables[1]].map(Buffer::all);
        vector.write_on(card, page.clone(), Writes::Some, |points| {
            in_page(card, &kernels, points, scales.all(), tables, page.start == 0)
        })?;
        card.queue.flush()?;
    }

    let gpu = gpu.clone();
    let read = move |range| {
        // Released any sooner, these buffers would go to another transform, which would then wait for this one.
        let _ = &on_cards;
        read(&gpu, &points, range)
    };
    Ok(Interpolated { len: size, read: Box::new(read) })
}

/// The stages within a page, and its reversal.
fn in_page(
    card: Card<'_>,
    kernels: &Kernels,
    points: Region<'_>,
    scales: Region<'_>,
    tables: [Region<'_>; 2],
    is_first: bool,
) -> Result<()> {
    let size = kernels.group.point_bytes;
    let len = points.bytes() / size;
    for half in (0..len.ilog2()).rev().map(|log_half| 1 << log_half) {
        let [points_of, scales_of] =
            [points, scales].map(|all| [all, all.part(half * size..len * size)]);
        let blocks = len / (2 * half);
        butterflies(card, kernels, points_of, scales_of, tables, [half, blocks, blocks])?;
        kernels.make_affine(card, points, scales)?;
    }
    if is_first {
        kernels.scale(card, points.part(0..size), scales.part(0..size), tables[0].part(0..32))?;
    }
    // SAFETY: each thread swaps its own two points. One beyond them has an index above its reversal, and does nothing.
    unsafe {
        card.launch_split(&kernels.grid(card, "reverse_points", len)?, len as f64, &|launch| {
            launch.writes(points).u32(len.ilog2())
        })
    }
}

fn butterflies(
    card: Card<'_>,
    kernels: &Kernels,
    [lo, hi]: [Region<'_>; 2],
    [lo_scales, hi_scales]: [Region<'_>; 2],
    [first_twiddles, twiddles]: [Region<'_>; 2],
    stage @ [half, blocks, stride]: [usize; 3],
) -> Result<()> {
    let reach = (2 * blocks - 1) * half * kernels.group.point_bytes;
    assert!([lo, hi, lo_scales, hi_scales].iter().all(|region| region.bytes() >= reach));
    assert!([first_twiddles, twiddles].iter().all(|table| table.bytes() >= 32 * half * stride));
    // One twiddle of each block is 1, which saves nine tenths of its multiple.
    let products = kernels.products(blocks, (half as f64 - 0.9) * SCALAR_MULTIPLE);
    // SAFETY: each thread has its own two points and scales, and the assertions cover all that it reaches.
    unsafe {
        card.launch_split(&kernels.grid(card, "butterflies", half * blocks)?, products, &|launch| {
            let outputs = launch.writes(lo).writes(hi).writes(lo_scales).writes(hi_scales);
            kernels
                .with_split(outputs.reads(first_twiddles).reads(twiddles).words(&stage.map(narrow)))
        })
    }
}

fn read<G: Glv>(gpu: &Gpu, points: &Points<G>, range: Range<usize>) -> Result<Vec<Affine<G>>> {
    let (vector, page_len) = RawVector::of_points(gpu, points)?;
    let (pages, mut out) =
        (vector.len / page_len, filled("points", range.len(), Affine::identity())?);
    for part in cut(range.clone(), page_len.max(pages)) {
        let places = part.start / pages..part.end.div_ceil(pages);
        let firsts = (0..pages).map(|residue| reverse_bits(residue, pages.ilog2()) * page_len);
        let pieces = Vec::from_iter(
            firsts.map(|first| vector.bytes(first + places.start..first + places.end)),
        );
        let card = vector.owner(0..1);
        let (gathered, mut raw) = (
            vector.scratch(card, pages * places.len())?,
            filled("points", pages * places.len(), Affine::identity())?,
        );
        gpu.memory().gather(&[gathered.all()], &pieces)?;
        card.download(gathered.all(), &mut raw)?;
        let own = out[part.start - range.start..part.end - range.start].par_iter_mut().zip(part);
        own.with_min_len(1 << 12).for_each(|(point, i)| {
            *point = raw[i % pages * places.len() + i / pages - places.start]
        });
    }
    Ok(out)
}
