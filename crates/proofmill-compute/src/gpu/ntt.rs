//! The wrapper of `kernels/ntt.cu`, and how a transform is split into passes.

use super::{Gpu, Program, launch::narrow, source::NTT_LOG_TILE};
use crate::{Direction, Result, Scalar, Transform, Vector};

const LOG_TILE: u32 = NTT_LOG_TILE as u32;
/// A strided pass leaves its tile room for four columns, so that it moves whole 128-byte lines.
const MOST_STRIDED_STAGES: u32 = LOG_TILE - 2;

/// The kernel's `Pass`, less what belongs to the whole transform.
#[derive(Debug, PartialEq, Eq)]
struct Pass {
    low_bit: u32,
    stages: u32,
    log_columns: u32,
}

/// The fewest passes, lowest bits first. The first is contiguous and fills its tile. The others
/// share the remaining stages, in even numbers as far as they can, since a round does two.
fn passes(log_n: u32) -> Vec<Pass> {
    let mut passes = Vec::new();
    let mut low_bit = 0;
    while low_bit < log_n {
        let left = log_n - low_bit;
        let share = if low_bit == 0 {
            LOG_TILE
        } else {
            left.div_ceil(left.div_ceil(MOST_STRIDED_STAGES)).next_multiple_of(2)
        };
        // A thread's four values span two of a pass's bits, so no pass is left with just one.
        let stages = if left == share + 1 { share - 1 } else { share.min(left) };
        passes.push(Pass { low_bit, stages, log_columns: low_bit.min(LOG_TILE - stages) });
        low_bit += stages;
    }
    passes
}

impl Gpu {
    pub(super) fn run_transform<F: Scalar>(
        &self,
        transform: &Transform<F>,
        vector: &Vector<F>,
    ) -> Result<()> {
        let Transform { twiddles, domain, direction } = transform;
        vector.check_len(domain.size())?;
        let (values, twiddles) = (self.region(vector)?, self.region(twiddles)?);
        let log_n = domain.log_size();
        let mut passes = passes(log_n);
        let name = match direction {
            Direction::Forward => {
                passes.reverse();
                "ntt_forward"
            }
            Direction::Inverse => "ntt_inverse",
        };
        for Pass { low_bit, stages, log_columns } in passes {
            let tile = 1usize << (stages + log_columns);
            let grid = self
                .grid("NTT", &Program::scalars::<F>(), name, tile.div_ceil(4))?
                .with_blocks(domain.size() / tile);
            let halvings = if low_bit + stages == log_n { log_n } else { 0 };
            let pass = [low_bit, stages, log_columns, narrow(domain.tree()), halvings]
                .map(u32::to_le_bytes);
            let products = domain.size() as f64 * f64::from(stages) / 2.0;
            // SAFETY: the tiles partition the vector, which has the domain's size, and the twiddles
            // were made for this domain.
            unsafe {
                self.launch_sliced(&grid, products, |launch| {
                    launch.writes(values).reads(twiddles).bytes(pass.as_flattened())
                })
            }?;
        }
        Ok(self.queue.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_cover_every_bit_once_and_fit_their_tiles() {
        for log_n in 0..=31 {
            let mut next = 0;
            for pass in passes(log_n) {
                assert_eq!(pass.low_bit, next);
                assert!(pass.stages + pass.log_columns <= LOG_TILE && pass.stages >= log_n.min(2));
                assert!(pass.low_bit == 0 || pass.log_columns >= 2);
                next += pass.stages;
            }
            assert_eq!(next, log_n);
        }
        assert_eq!(passes(26).len(), 3);
    }
}
