//! Damaged files give an error or a value, never a panic or a large allocation.

use std::panic::catch_unwind;

use ark_std::rand::{Rng, SeedableRng, rngs::StdRng};
use proofmill_fuzz::PARSERS;

/// For each parser, shared among its samples.
const MUTANTS: u64 = 2400;

/// A larger sample isn't cut at every length.
const MAX_CUTS: usize = 10_000;

/// What is written over a file: the edges of counts, and JSON's punctuation.
const PATCHES: &[&[u8]] = &[
    &[0; 4],
    &[0xff; 4],
    &[0xff; 8],
    &[1, 0, 0, 0],
    &[0, 0, 0, 0x80],
    b"\"",
    b"\\",
    b"\\ud800",
    b"[[",
    b"]",
    b"}",
    b",",
    b"0x",
    b"-1",
    b"1e999",
    b"18446744073709551615",
    "é".as_bytes(),
];

fn mutant(file: &[u8], seed: u64) -> Vec<u8> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut file = file.to_vec();
    for _ in 0..rng.gen_range(1..=3) {
        // Headers are short, and are where most of the parsing is.
        let span = if rng.gen_bool(0.4) { file.len().min(128) } else { file.len() };
        let at = rng.gen_range(0..span);
        match rng.gen_range(0..6) {
            0 => _ = file.remove(at),
            1 => file.insert(at, rng.r#gen()),
            2 | 3 => file[at] ^= 1 << rng.gen_range(0..8),
            _ => {
                let patch = PATCHES[rng.gen_range(0..PATCHES.len())];
                file[at..].iter_mut().zip(patch).for_each(|(byte, new)| *byte = *new);
            }
        }
    }
    file
}

/// It is one test, since the memory that a parser takes is measured as the process's.
#[test]
fn every_parser_survives_cut_and_mutated_files() {
    for parser in PARSERS {
        let (name, samples) = (parser.name, (parser.samples)());
        for (index, sample) in samples.iter().enumerate() {
            assert!(parser.accepts(sample), "{name} refuses sample {index}");
            for len in (0..sample.len()).step_by(1 + sample.len() / MAX_CUTS) {
                let is_missed = parser.accepts(&sample[..len]) && parser.sees_truncation;
                assert!(!is_missed, "{name} accepts sample {index} cut to {len} bytes");
            }
        }
        let mut refused = 0;
        for (seed, sample) in (0..MUTANTS).zip(samples.iter().cycle()) {
            let outcome = catch_unwind(|| parser.accepts(&mutant(sample, seed)));
            refused +=
                u64::from(!outcome.unwrap_or_else(|_| panic!("{name} fails on seed {seed}")));
        }
        assert!(refused > MUTANTS / 10, "{name} refuses only {refused} mutants");
    }
}
