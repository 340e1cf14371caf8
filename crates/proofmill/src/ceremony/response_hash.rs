//! BLAKE2b-512 (RFC 7693) of a response, whose inner state a record keeps, so that the hash can be finished
//! without the points. Libraries don't give that state out.

use proofmill_formats::ceremony::{
    Encoding, Knowledge, PARTIAL_HASH_BYTES, Record, exchange::Kind, key_bytes, ptau::Size,
};

use super::Hash;
use crate::curve::Curve;

const BLOCK: usize = 128;
const IV: [u64; 8] = [
    0x6a09_e667_f3bc_c908,
    0xbb67_ae85_84ca_a73b,
    0x3c6e_f372_fe94_f82b,
    0xa54f_f53a_5f1d_36f1,
    0x510e_527f_ade6_82d1,
    0x9b05_688c_2b3e_6c1f,
    0x1f83_d9ab_fb41_bd6b,
    0x5be0_cd19_137e_2179,
];
/// The order of the message's words in each round, from the highest digit down.
const SIGMA: [u64; 10] = [
    0x0123_4567_89ab_cdef,
    0xea48_9fd6_1c02_b753,
    0xb8c0_52fd_ae36_7194,
    0x7931_dcbe_265a_40f8,
    0x9057_24af_e1bc_683d,
    0x2c6a_0b83_4d75_fe19,
    0xc51f_ed4a_0763_928b,
    0xdb7e_c139_50f4_862a,
    0x6fe9_b308_c2d7_14a5,
    0xa284_7615_fb9e_3cd0,
];

/// Half of the function G.
#[inline(always)]
fn mix(v: &mut [u64; 16], [a, b, c, d]: [usize; 4], word: u64, [first, second]: [u32; 2]) {
    v[a] = v[a].wrapping_add(word).wrapping_add(v[b]);
    v[d] = (v[d] ^ v[a]).rotate_right(first);
    v[c] = v[c].wrapping_add(v[d]);
    v[b] = (v[b] ^ v[c]).rotate_right(second);
}

/// The columns and then the diagonals. It has no loop or closure, so that every index is a constant and the
/// state stays in registers.
#[inline(always)]
fn round(v: &mut [u64; 16], message: &[u64; 16], order: u64) {
    macro_rules! steps {
        ($($step:literal: $words:expr),+) => {$(
            mix(v, $words, message[(order >> (60 - 8 * $step)) as usize % 16], [32, 24]);
            mix(v, $words, message[(order >> (56 - 8 * $step)) as usize % 16], [16, 63]);
        )+};
    }
    steps!(0: [0, 4, 8, 12], 1: [1, 5, 9, 13], 2: [2, 6, 10, 14], 3: [3, 7, 11, 15]);
    steps!(4: [0, 5, 10, 15], 5: [1, 6, 11, 12], 6: [2, 7, 8, 13], 7: [3, 4, 9, 14]);
}

pub(super) struct ResponseHasher {
    chain: [u64; 8],
    /// The bytes that have been compressed.
    count: u64,
    block: [u8; BLOCK],
    filled: usize,
    /// snarkjs saves its whole buffer, whose unused end is left from an earlier block. This is that block's
    /// offset, and then its bytes.
    stale: (u64, [u8; BLOCK]),
}

impl ResponseHasher {
    /// Begins a response. snarkjs hashes its points in runs that would be of `run_bytes` if uncompressed. Its
    /// buffer last held the block in which one of those ended, before the final block.
    pub(super) fn new(size: Size, challenge: &Hash, run_bytes: usize) -> Self {
        let (mut ends, mut offset) = (vec![64], 64);
        for (len, bytes) in size.lens().into_iter().zip(size.point_bytes(Encoding::Compressed)) {
            let run = run_bytes / (2 * bytes);
            ends.extend((1..=len.div_ceil(run)).map(|runs| offset + len.min(runs * run) * bytes));
            offset += len * bytes;
        }
        let mut blocks = ends.iter().map(|end| ((end - 1) / BLOCK * BLOCK) as u64);
        let last = blocks.next_back();
        let stale = (blocks.rfind(|&block| Some(block) != last).unwrap_or(0), [0; BLOCK]);
        let mut hasher = Self { chain: IV, count: 0, block: [0; BLOCK], filled: 0, stale };
        hasher.chain[0] ^= 0x0101_0040;
        hasher.update(&challenge.0);
        hasher
    }

    fn compress(&mut self, is_last: bool) {
        self.count = self.count.wrapping_add(self.filled as u64);
        let message = &std::array::from_fn(|i| u64::from_le_bytes(self.block.as_chunks().0[i]));
        let v = &mut std::array::from_fn(|i| if i < 8 { self.chain[i] } else { IV[i - 8] });
        v[12] ^= self.count;
        v[14] ^= if is_last { u64::MAX } else { 0 };
        macro_rules! rounds {
            ($($number:literal)+) => { $(round(v, message, SIGMA[$number]);)+ };
        }
        rounds!(0 1 2 3 4 5 6 7 8 9 0 1);
        (0..8).for_each(|i| self.chain[i] ^= v[i] ^ v[i + 8]);
        self.filled = 0;
    }

    pub(super) fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.filled == BLOCK {
                if self.count == self.stale.0 {
                    self.stale.1 = self.block;
                }
                self.compress(false);
            }
            let part =
                bytes.split_off(..bytes.len().min(BLOCK - self.filled)).expect("it is no longer");
            self.block[self.filled..][..part.len()].copy_from_slice(part);
            self.filled += part.len();
        }
    }

    /// The buffer, the chaining words, the count, the buffer's fill, and a zero.
    pub(super) fn state(&self) -> [u8; PARTIAL_HASH_BYTES] {
        let words = self
            .chain
            .into_iter()
            .chain([self.count, self.filled as u64, 0])
            .flat_map(u64::to_le_bytes);
        let buffer = self.block[..self.filled].iter().chain(&self.stale.1[self.filled..]).copied();
        Vec::from_iter(buffer.chain(words)).try_into().expect("those are its parts")
    }

    /// Ends the response.
    pub(super) fn with_key<E: Curve>(mut self, key: &[Knowledge<E>; 3]) -> Hash {
        self.update(&key_bytes(key, Encoding::Uncompressed));
        self.block[self.filled..].fill(0);
        self.compress(true);
        Hash(
            self.chain.map(u64::to_le_bytes).as_flattened().try_into().expect("it has eight words"),
        )
    }
}

/// The hash of a record's response, from its saved state and its key.
pub(crate) fn response_hash<E: Curve>(size: Size, record: &Record<E>) -> Hash {
    let (&block, words) =
        record.partial_hash.split_first_chunk().expect("it begins with the buffer");
    let word = |index: usize| u64::from_le_bytes(words.as_chunks().0[index]);
    let filled = word(9).min(BLOCK as u64);
    // snarkjs 0.7.6 saves only the low half of the count, which a large ceremony's outgrows.
    let whole =
        Kind::Response.bytes_before_key(Size { power: size.ceremony_power, ..size }) - filled;
    let count = if word(8) == whole % (1 << 32) { whole } else { word(8) };
    ResponseHasher {
        chain: std::array::from_fn(word),
        count,
        block,
        filled: filled as usize,
        stale: (0, block),
    }
    .with_key(&record.key)
}
