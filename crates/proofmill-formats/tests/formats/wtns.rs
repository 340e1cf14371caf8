use ark_bn254::Fr;
use ark_ff::{BigInt, PrimeField};
use proofmill_formats::ErrorKind::{InvalidValue, Malformed, Mismatch};
use proofmill_formats::wtns::{self, Wtns};
use proofmill_formats::{Curve, Result};

use crate::support::*;

const COUNT: usize = 36;

fn tiny() -> Parts {
    Parts::of(TINY, "witness.wtns")
}

fn read(parts: &Parts) -> Result<Vec<BigInt<4>>> {
    Ok(Wtns::open(parts.source())?.values::<Fr>()?.to_vec())
}

#[test]
fn every_fixture_is_read_and_written_back_as_snarkjs_wrote_it() {
    fn check<E: Curve>(folder: &str) {
        let witness = Wtns::open(open(folder, "witness.wtns")).unwrap();
        let values = witness.values::<E::ScalarField>().unwrap();
        assert_eq!((witness.curve(), witness.len()), (E::ID, values.len()));
        let mut file = Vec::new();
        wtns::write::<E::ScalarField>(values.iter().copied(), &mut file).unwrap();
        assert!(file == bytes(folder, "witness.wtns"), "{folder}");
    }
    for_each_groth16_fixture!(check);
}

#[test]
fn values_must_be_below_the_modulus() {
    let mut largest = modulus::<Fr>();
    largest[0] -= 1;
    assert_eq!(read(&tiny().with(2, 96, &largest)).unwrap()[3], (-Fr::from(1)).into_bigint());
    let unreduced = read(&tiny().with(2, 96, &modulus::<Fr>()));
    assert_refused(unreduced, InvalidValue, "value 3 in section 2 (values) is not below");
}

#[test]
fn the_first_value_must_be_one_and_is_not_shown() {
    let line = assert_refused(read(&tiny().with_u32(2, 0, 987_654)), InvalidValue, "constant 1");
    assert!(!line.contains("987654"));
    assert!(!format!("{:?}", Wtns::open(tiny().with(2, 32, &[213]).source())).contains("213"));
}

#[test]
fn the_count_must_match_the_file() {
    for (count, words) in [(0, "no values"), (6, "the 6 elements"), (u32::MAX, "holds 224 bytes")] {
        assert_refused(Wtns::open(tiny().with_u32(1, COUNT, count).source()), Malformed, words);
    }
}

#[test]
fn other_fields_are_named() {
    let bls = Parts::of(BLS_TINY, "witness.wtns");
    assert_refused(read(&bls), Mismatch, "for the curve BLS12-381, but BN254 is needed");
    let mut goldilocks = tiny();
    *goldilocks.section(1) = [8u32, 1, u32::MAX, 28].map(u32::to_le_bytes).concat();
    assert_refused(read(&goldilocks), Mismatch, "--prime bn128");
}
