//! The checksum that guards a Merkle subtree on its way to a GPU and back.
//!
//! Number a subtree's 32-bit words from the leaves up, row after row. The checksum is Σ k_i·w_i mod 2^64,
//! over the words w_i of the leaves and of the rows that are downloaded, where the weights k_i are odd,
//! pseudorandom and below 2^32. This is the multilinear hash of Carter and Wegman. A change to one word
//! always changes it, since 0 < |k_i·δ| < 2^64, and any other accidental change escapes with a
//! probability of about 2^−31 or less. `kernels/tree.cu` computes the same sum.

use crate::rows::{NODE_BYTES, SUBTREE_BYTES};

pub(crate) const CHECKSUM_BYTES: usize = size_of::<u64>();
const WORD_BYTES: usize = size_of::<u32>();
const WORDS: usize = (2 * SUBTREE_BYTES - NODE_BYTES) / WORD_BYTES;

static WEIGHTS: [u32; WORDS] = {
    let (mut weights, mut index) = ([0; WORDS], 0);
    while index < WORDS {
        let spread = (index as u32 + 1).wrapping_mul(0x9e37_79b9);
        weights[index] = (spread ^ spread >> 16).wrapping_mul(0x85eb_ca6b) | 1;
        index += 1;
    }
    weights
};

/// Adds the terms of one row to the checksums of the consecutive subtrees that it runs across.
pub(crate) fn add_row(checksums: &mut [u64], height: u32, row: &[u8]) {
    let row_bytes = SUBTREE_BYTES >> height;
    let weights = &WEIGHTS[2 * (SUBTREE_BYTES - row_bytes) / WORD_BYTES..];
    for (checksum, nodes) in checksums.iter_mut().zip(row.chunks_exact(row_bytes)) {
        let terms = nodes.as_chunks().0.iter().zip(weights);
        *checksum = terms
            .map(|(&word, &weight)| u64::from(u32::from_le_bytes(word)) * u64::from(weight))
            .fold(*checksum, u64::wrapping_add);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::rows::SUBTREE_HEIGHT;

    /// So a flipped bit is always seen, and so are two words that change places.
    #[test]
    fn every_word_of_a_subtree_has_a_weight_of_its_own() {
        let mut seen = HashSet::from([0]);
        for height in 0..=SUBTREE_HEIGHT {
            let mut row = vec![0; SUBTREE_BYTES >> height];
            for word in (0..row.len()).step_by(WORD_BYTES) {
                let mut checksum = [0];
                row[word] = 1;
                add_row(&mut checksum, height, &row);
                row[word] = 0;
                assert!(seen.insert(checksum[0]), "byte {word} of row {height}");
            }
        }
        assert_eq!(seen.len(), WORDS + 1);
    }
}
