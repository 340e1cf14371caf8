//! Damaged files give an error or a value, never a panic.

use ark_bls12_381::Bls12_381;
use ark_bn254::Bn254;
use ark_std::rand::Rng;
use proofmill_formats::r1cs::R1cs;
use proofmill_formats::wtns::Wtns;
use proofmill_formats::zkey::Zkey;
use proofmill_formats::{Curve, Result};

use crate::support::*;

const MUTANTS: u64 = 600;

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
    "é".as_bytes(),
];

fn mutant(file: &[u8], seed: u64) -> Vec<u8> {
    let mut rng = rng(seed);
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

fn sweep<T>(folder: &str, name: &str, read: impl Fn(&[u8]) -> Result<T>) {
    let file = bytes(folder, name);
    assert!(read(&file).is_ok());
    for len in 0..file.len() {
        let refused = read(&file[..len]).is_err_and(|error| error.is_bad_input());
        assert!(refused, "{folder}/{name} cut to {len} bytes");
    }
    for seed in 0..MUTANTS {
        let attempt = std::panic::AssertUnwindSafe(|| read(&mutant(&file, seed)).err());
        let survived = std::panic::catch_unwind(attempt)
            .is_ok_and(|error| error.is_none_or(|error| error.is_bad_input()));
        assert!(survived, "{folder}/{name} mutated with seed {seed}");
    }
}

fn sweep_groth16<E: Curve>(folder: &str) {
    sweep(folder, "circuit.zkey", |file| Zkey::open(memory(file))?.groth16_key::<E>());
    sweep(folder, "witness.wtns", |file| Wtns::open(memory(file))?.values::<E::ScalarField>());
    sweep(folder, "proof.json", |file| document(file)?.groth16_proof::<E>());
    sweep(folder, "public.json", |file| document(file)?.public_signals::<E::ScalarField>());
    sweep(folder, "verification_key.json", |file| document(file)?.groth16_verifying_key::<E>());
}

#[test]
fn bn254_files() {
    sweep_groth16::<Bn254>(TINY);
}

#[test]
fn bls12_381_files() {
    sweep_groth16::<Bls12_381>(BLS_TINY);
}

#[test]
fn plonk_files() {
    let folder = "plonk-bn128-tiny";
    sweep(folder, "circuit.zkey", |file| Zkey::open(memory(file))?.plonk_key::<Bn254>());
    sweep(folder, "proof.json", |file| document(file)?.plonk_proof::<Bn254>());
    sweep(folder, "verification_key.json", |file| document(file)?.plonk_verifying_key::<Bn254>());
}

#[test]
fn constraint_files() {
    sweep(TINY, "circuit.r1cs", |file| R1cs::open(memory(file))?.constraints::<ark_bn254::Fr>());
}
