//! Many multiples of one point. Each is a bucket, which takes one entry of a table for each window.

use rayon::prelude::*;

use super::{
    Kernel, Point, Terms,
    buckets::{Batch, Buckets, Filling},
    terms::BLOCK,
    windows::Window,
};
use crate::{OutOfMemory, Scratch, field::Arithmetic};

impl<A: Arithmetic<N>, const N: usize, const D: usize> Kernel<'_, A, N, D> {
    pub(super) fn multiples(
        &self,
        doublings: &[Point<N, D>],
        terms: &Terms,
    ) -> Result<Scratch<u64>, OutOfMemory> {
        // An entry of the table costs an addition for each set bit of its digit, so a window of c bits
        // costs about c·2^(c−2) to build. Beyond 13 bits the table outgrows the caches.
        let width = (terms.len().max(1).ilog2() as usize).saturating_sub(4).clamp(2, 13);
        let count = doublings.len().div_ceil(width);
        let windows = Window::cover(doublings.len() - 1, count, 0..count);

        let mut table = Scratch::new(Window::buckets(&windows))?;
        let mut rest = &mut table[..];
        let rows: Vec<_> =
            windows.iter().filter_map(|window| rest.split_off_mut(..window.max_digit)).collect();
        rows.into_par_iter().zip(&windows).try_for_each(|(row, window)| {
            self.sum_into(row, doublings, |filling| {
                for digit in 1..=window.max_digit {
                    let set = (0..width).filter(|bit| digit >> bit & 1 == 1);
                    set.for_each(|bit| filling.add(window.first_bit + bit, false, digit - 1));
                }
            })
        })?;

        let mut out = Scratch::new(terms.len().saturating_mul(2 * D * N))?;
        let blocks = super::points_mut(&mut out).par_chunks_mut(BLOCK).enumerate();
        blocks.try_for_each(|(block, out)| {
            let scalars = block * BLOCK..block * BLOCK + out.len();
            self.sum_into(out, &table, |filling| {
                for window in &windows {
                    terms.nonzero(scalars.clone()).for_each(|term| {
                        if let Some((negative, entry)) = window.digit(&term) {
                            filling.add(entry, negative, term.index - scalars.start);
                        }
                    });
                }
            })
        })?;
        Ok(out)
    }

    fn sum_into(
        &self,
        out: &mut [Point<N, D>],
        points: &[Point<N, D>],
        add: impl FnOnce(&mut Filling<'_, A, N, D>),
    ) -> Result<(), OutOfMemory> {
        let (mut batch, mut buckets) = (Batch::new(4 * out.len())?, Buckets::new(out.len())?);
        let mut filling = Filling::new(self, &mut batch, &mut buckets, points);
        add(&mut filling);
        filling.finish();
        self.write(&buckets, out);
        Ok(())
    }
}
