//! What describes a multi-scalar multiplication, whatever the back end.

use std::{marker::PhantomData, ops::Range, sync::Arc};

use ark_ec::short_weierstrass::Affine;
use rayon::prelude::*;

use crate::{
    Error, Group, Result, Secrecy, Vector, error::require, handles::Worker, windows::Windows,
};

/// When an MSM's scalars reach the back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arrival {
    /// They are there before it starts.
    Resident,
    /// Each slice is written just before its digits are taken, so the first should be short.
    SliceBySlice,
}

/// See [`BaseList::UNUSED`].
pub(crate) const NO_BASE: u32 = u32::MAX;

/// `None` if it is empty.
pub(crate) fn intersection(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}

/// Renumbers a slice of the scalars of a [part](crate::Bases::part) of some bases, as scalars of
/// their whole list. `window` is the part's range in that list.
pub(crate) fn in_list(slice: &Range<usize>, window: &Range<usize>) -> Range<usize> {
    window.start + slice.start..window.end.min(window.start + slice.end)
}

/// The slices and windows for MSMs over one vector of scalars. MSMs with the same plan can share
/// each sorted slice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MsmPlan<F> {
    pub(crate) slices: Vec<(Range<usize>, Worker)>,
    pub(crate) windows: Windows,
    pub(crate) secrecy: Secrecy,
    pub(crate) field: PhantomData<F>,
}

impl<F> MsmPlan<F> {
    /// The ranges of scalars to process, in order. Only an MSM's buckets last from one to the next.
    /// A batch has one, which stands for that range of each of its vectors.
    pub fn slices(&self) -> impl Iterator<Item = Range<usize>> {
        self.slices.iter().map(|(slice, _)| slice.clone())
    }

    /// Whether this plan's slices can be added to the buckets of another. Two MSMs whose sum is all that
    /// matters then need only one reduction.
    pub fn fits_buckets_of(&self, other: &Self) -> bool {
        let is_there =
            |(_, worker): &(_, Worker)| other.slices.iter().any(|(_, theirs)| theirs == worker);
        (self.windows, self.secrecy) == (other.windows, other.secrecy)
            && self.slices.iter().all(is_there)
    }

    pub(crate) fn check_slice(&self, scalars: &Vector<F>, slice: &Range<usize>) -> Result<Worker> {
        let name = scalars.name();
        let fits = |end: usize| end * self.windows.batch <= scalars.len();
        let planned = self.slices.iter().find(|(own, _)| own == slice && fits(own.end));
        let Some(&(_, worker)) = planned else {
            return Err(Error::Mismatch(format!(
                "{slice:?} is not a slice of the plan for \"{name}\""
            )));
        };
        require!(
            scalars.secrecy <= self.secrecy,
            "\"{name}\" is secret, and the plan was made for public scalars"
        );
        Ok(worker)
    }
}

/// Points in host memory, and which scalar multiplies each. A scalar with no base is left out.
///
/// The points must be in the subgroup of order r, since s·P may be computed as (r − s)·(−P).
pub struct BaseList<G: Group> {
    pub(crate) points: Arc<Vec<Affine<G>>>,
    pub(crate) map: Option<Arc<Vec<u32>>>,
    pub(crate) first_scalar: usize,
}

impl<G: Group> Clone for BaseList<G> {
    fn clone(&self) -> Self {
        Self { points: self.points.clone(), map: self.map.clone(), first_scalar: self.first_scalar }
    }
}

impl<G: Group> BaseList<G> {
    /// Marks a scalar that has no base, in a map.
    pub const UNUSED: u32 = NO_BASE;

    /// Point i goes with scalar i.
    pub fn new(points: impl Into<Arc<Vec<Affine<G>>>>) -> Self {
        Self { points: points.into(), map: None, first_scalar: 0 }
    }

    /// Point `map[i]` goes with scalar i, unless that is [`UNUSED`](Self::UNUSED).
    pub fn mapped(
        points: impl Into<Arc<Vec<Affine<G>>>>,
        map: impl Into<Arc<Vec<u32>>>,
    ) -> Result<Self> {
        let (points, map) = (points.into(), map.into());
        let valid = |&index: &u32| index == Self::UNUSED || (index as usize) < points.len();
        require!(
            map.par_iter().all(valid),
            "an index map points beyond its {} bases",
            points.len()
        );
        Ok(Self { points, map: Some(map), first_scalar: 0 })
    }

    /// The same list, shifted so that it starts at scalar `first`.
    pub fn from_scalar(self, first: usize) -> Self {
        Self { first_scalar: first, ..self }
    }

    /// The scalars that the list covers.
    pub fn scalars(&self) -> Range<usize> {
        let len = self.map.as_ref().map_or(self.points.len(), |map| map.len());
        self.first_scalar..self.first_scalar.saturating_add(len)
    }
}
