//! Adding a point to each of a list of points, which is what scalar multiples of many bases are made of.

use super::{Kernel, Operation, Point, adder::Adder, buckets::is_infinity, points, points_mut};
use crate::{OutOfMemory, Scratch, field::Arithmetic};

/// The pick that leaves a sum as it is.
pub const NO_TERM: u32 = u32::MAX;

/// `add(sums, terms, picks)` adds term ⌊pick/2⌋ to each sum, or subtracts it if its pick is odd. Without terms,
/// each sum is its own term. Any points of the curve will do.
pub type Add<'a> = dyn FnMut(&mut [u64], Option<&[u64]>, &[u32]) + 'a;

pub(super) struct WithAdd<'a> {
    pub(super) capacity: usize,
    pub(super) work: &'a mut dyn FnMut(&mut Add<'_>),
}

impl Operation for WithAdd<'_> {
    type Output = ();

    fn run<A: Arithmetic<N>, const N: usize, const D: usize>(
        self,
        kernel: &Kernel<'_, A, N, D>,
    ) -> Result<(), OutOfMemory> {
        let (mut adder, mut places) =
            (Adder::new(self.capacity)?, Scratch::<u32>::new(self.capacity)?);
        (self.work)(&mut |sums, terms, picks| {
            kernel.field.enter(
                #[inline(always)]
                || {
                    kernel.add_each(
                        &mut adder,
                        &mut places,
                        points_mut(sums),
                        terms.map(points),
                        picks,
                    )
                },
            )
        });
        Ok(())
    }
}

impl<A: Arithmetic<N>, const N: usize, const D: usize> Kernel<'_, A, N, D> {
    #[inline(always)]
    fn add_each(
        &self,
        adder: &mut Adder<A, N, D>,
        places: &mut [u32],
        sums: &mut [Point<N, D>],
        terms: Option<&[Point<N, D>]>,
        picks: &[u32],
    ) {
        let mut count = 0;
        for (place, (sum, &pick)) in
            sums.iter_mut().zip(picks).enumerate().filter(|(_, (_, pick))| **pick != NO_TERM)
        {
            let (term @ [x, y], subtracts) =
                (terms.map_or(*sum, |terms| terms[pick as usize / 2]), pick % 2 == 1);
            if is_infinity(sum) {
                *sum = [x, if subtracts { y.map(|y| self.words.sub([0; N], y)) } else { y }];
            } else if !is_infinity(&term) {
                (adder.pairs[count], adder.subtracts[count], places[count]) =
                    ([*sum, term], subtracts.into(), place as u32);
                count += 1;
            }
        }
        if count > 0 {
            adder.add(self, count, |_| ());
        }
        for (i, &place) in places[..count].iter().enumerate() {
            let is_cancelled = adder.cancelled[i / A::LANES] >> (i % A::LANES) & 1 == 1;
            sums[place as usize] = if is_cancelled { [[[0; N]; D]; 2] } else { adder.sums[i] };
        }
    }
}
