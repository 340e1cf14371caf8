//! Lists of bases, in chunks that are each resident or streamed.

use std::ops::Range;

use ark_ec::short_weierstrass::Affine;
use proofmill_runtime::{Held, Region};
use rayon::prelude::*;

use super::{
    Card, Gpu,
    store::{Piece, check_count, cut},
};
use crate::{BaseList, Bases, Group, Packed, Result};

/// The bases of a range of scalars.
pub(super) struct Chunk {
    pub(super) scalars: Range<usize>,
    /// The points that it holds, followed by its part of the map. Without these it holds a point
    /// for each scalar: the list has no map, or the scalars' points lie too far apart.
    mapped: Option<Range<usize>>,
    piece: Piece,
}

/// What a [`Bases`] holds.
pub(super) struct Chunks<G: Group> {
    pub(super) list: BaseList<G>,
    pub(super) chunks: Vec<Chunk>,
}

/// The least range of points that has all of those that a part of a map uses.
fn used_points<G: Group>(map: &[u32]) -> Range<usize> {
    let used = map.par_iter().filter(|&&index| index != BaseList::<G>::UNUSED);
    let ranges = used.map(|&index| index as usize..index as usize + 1);
    ranges.reduce_with(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

fn positions<G: Group>(list: &BaseList<G>, scalars: &Range<usize>) -> Range<usize> {
    scalars.start - list.first_scalar..scalars.end - list.first_scalar
}

impl Chunk {
    /// Its points, and its map if it has one.
    pub(super) fn arrays<'a, G: Group>(&self, all: Region<'a>) -> (Region<'a>, Option<Region<'a>>) {
        let Some(points) = &self.mapped else { return (all, None) };
        let end = points.len() * Affine::<G>::BYTES;
        (all.part(0..end), Some(all.part(end..all.bytes())))
    }

    pub(super) fn fetch<G: Group>(&self, card: Card<'_>, list: &BaseList<G>) -> Result<Held> {
        let positions = positions(list, &self.scalars);
        card.fetch(&self.piece, |all| {
            let Some(map) = &list.map else { return card.upload(all, &list.points[positions]) };
            let (Some(used), (points, Some(indices))) = (&self.mapped, self.arrays::<G>(all))
            else {
                return card.upload_mapped::<u32, Affine<G>>(
                    all,
                    &map[positions],
                    |&index, out| {
                        list.points.get(index as usize).unwrap_or(&Affine::identity()).pack(out)
                    },
                );
            };
            card.upload(points, &list.points[used.clone()])?;
            card.upload_mapped::<u32, u32>(indices, &map[positions], |&index, out| {
                if index == BaseList::<G>::UNUSED { index } else { index - used.start as u32 }
                    .pack(out)
            })
        })
    }
}

impl Gpu {
    pub(super) fn upload_bases<G: Group>(
        &self,
        name: &str,
        list: &BaseList<G>,
    ) -> Result<Bases<G>> {
        check_count(name, list.scalars().end)?;
        let mut pieces = self.pieces(name, &self.plan.kept.bases);
        let mut chunks = Vec::new();
        for scalars in cut(list.scalars(), self.plan.division.span) {
            let size =
                |used: &Range<usize>| used.len() * Affine::<G>::BYTES + scalars.len() * u32::BYTES;
            let dense = scalars.len() * Affine::<G>::BYTES;
            let used =
                list.map.as_ref().map(|map| used_points::<G>(&map[positions(list, &scalars)]));
            let mapped = used.filter(|used| size(used) <= dense);
            let piece =
                pieces.next(self.plan.owner(scalars.start), mapped.as_ref().map_or(dense, size));
            let chunk = Chunk { scalars, mapped, piece };
            if chunk.piece.replica.is_some() {
                chunk.fetch(self.card(chunk.piece.gpu), list)?;
            }
            chunks.push(chunk);
        }
        let slot = self.slot(name, Chunks { list: list.clone(), chunks });
        Ok(Bases::new(slot, list.scalars()))
    }
}
