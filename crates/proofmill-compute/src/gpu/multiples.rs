//! The wrapper of `kernels/multiples.cu`.

use std::iter::successors;

use ark_ec::{
    AffineRepr, CurveGroup,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::{AdditiveGroup, Field};
use rayon::prelude::*;

use super::{
    Gpu, Program,
    cost::{MIXED_ADDITION, coordinate_cost},
    launch::narrow,
    source::{MULTIPLES_THREADS, montgomery_radix},
};
use crate::{Backend, Group, Packed, Pointwise, Result, Secrecy, Vector, host::filled};

/// The multiples go to the host in parts of this many, so the device needn't hold them all.
const PART: usize = 1 << 20;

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

impl Gpu {
    pub(super) fn fixed_base<G: Group>(
        &self,
        base: Affine<G>,
        scalars: &Vector<G::ScalarField>,
    ) -> Result<Vec<Affine<G>>> {
        let name = scalars.name();
        let table = self.resident(name, &table(base), Secrecy::Public)?;
        // Montgomery form times 1/R has the bytes of the plain integer.
        let to_plain =
            montgomery_radix::<G::ScalarField>().inverse().expect("R is no multiple of r");
        let bytes = G::ScalarField::BYTES;
        // The inversion costs about as much as the additions.
        let products_each = 2.0 * bytes as f64 * MIXED_ADDITION * coordinate_cost::<G>();

        let mut multiples = filled(name, scalars.len(), Affine::identity())?;
        for start in (0..scalars.len()).step_by(PART) {
            let part = scalars.part(start..scalars.len().min(start + PART))?;
            let plain = self.vector(name, part.len(), scalars.secrecy)?;
            self.pointwise(&plain, Pointwise::Scaled(&part, to_plain))?;
            let (from, out) = (
                self.region(&plain)?,
                self.allocate(name, part.len(), Affine::<G>::BYTES, Secrecy::Public)?,
            );
            let grid = self
                .grid("multiples", &Program::multiples::<G>(), "multiples", MULTIPLES_THREADS)?
                .with_threads(part.len());
            // SAFETY: the table has a row of 256 for each byte of a scalar, and the output a point
            // for each scalar.
            unsafe {
                self.launch_sliced(&grid, part.len() as f64 * products_each, |launch| {
                    launch
                        .writes(out.all())
                        .reads(from)
                        .reads(table.all())
                        .u32(narrow(part.len()))
                        .u32(narrow(bytes))
                })
            }?;
            self.download(out.all(), &mut multiples[start..start + part.len()])?;
        }
        Ok(multiples)
    }
}
