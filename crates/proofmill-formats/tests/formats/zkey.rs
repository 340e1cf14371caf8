use ark_bls12_381::Bls12_381;
use ark_bn254::{Bn254, Fq, Fr, G1Affine};
use ark_ec::AffineRepr;
use ark_ff::{Field, UniformRand};
use ark_std::rand::Rng;
use ark_std::rand::seq::SliceRandom;
use proofmill_formats::ErrorKind::{InvalidValue, Malformed, Mismatch};
use proofmill_formats::zkey::{Order, Protocol, Shape, Zkey, write_groth16};
use proofmill_formats::{Curve, CurveId, Groth16Key, Matrix, Result};

use crate::support::*;

/// Offsets in a BN254 key's header.
const WIRES: usize = 72;
const PUBLIC: usize = 76;
const DOMAIN_SIZE: usize = 80;

fn tiny() -> Parts {
    Parts::of(TINY, "circuit.zkey")
}

fn read(parts: &Parts) -> Result<Groth16Key<Bn254>> {
    Zkey::open(parts.source())?.groth16_key()
}

fn shape(parts: &Parts) -> Result<Shape> {
    Zkey::open(parts.source())?.groth16_shape::<Bn254>()
}

pub fn encode<E: Curve>(key: &Groth16Key<E>) -> Vec<u8> {
    let mut file = Vec::new();
    write_groth16(key, Order::Numbered, &mut file).unwrap();
    file
}

fn reread<E: Curve>(key: &Groth16Key<E>) -> Result<Groth16Key<E>> {
    Zkey::open(memory(encode(key)))?.groth16_key()
}

/// A meaningless key whose every array spans several blocks. No row repeats a column.
pub fn large_key() -> Groth16Key<Bn254> {
    const WIRES: usize = 10_000;
    const ROWS: usize = 1 << 15;
    fn tile<T: Copy>(items: &[T], len: usize) -> Vec<T> {
        items.iter().copied().cycle().take(len).collect()
    }
    let mut rng = rng(1);
    let mut matrix = || {
        let mut matrix = Matrix::default();
        for _ in 0..ROWS {
            let first = rng.gen_range(0..WIRES as u32 - 3);
            let columns = first..first + rng.gen_range(0..3);
            matrix.push_row(columns.map(|column| (column, Fr::rand(&mut rng))));
        }
        matrix
    };
    let small = key::<Bn254>(BITS);
    Groth16Key {
        a_matrix: matrix(),
        b_matrix: matrix(),
        a: tile(&small.a, WIRES),
        b_g1: tile(&small.b_g1, WIRES),
        b_g2: tile(&small.b_g2, WIRES),
        c: tile(&small.c, WIRES - small.verifying_key.ic.len()),
        h: tile(&small.h[1..], ROWS),
        ..small
    }
}

#[test]
fn every_fixture_is_read_and_written_back_as_snarkjs_wrote_it() {
    fn check<E: Curve>(folder: &str) {
        let zkey = Zkey::open(open(folder, "circuit.zkey")).unwrap();
        assert_eq!((zkey.protocol(), zkey.curve()), (Protocol::Groth16, E::ID));
        let key = zkey.groth16_key::<E>().unwrap();
        assert_eq!(zkey.groth16_verifying_key().unwrap(), key.verifying_key);

        let shape = zkey.groth16_shape::<E>().unwrap();
        assert_eq!(shape.wires, witness::<E::ScalarField>(folder).len());
        assert_eq!(shape.public + 1, key.verifying_key.ic.len());
        assert_eq!([key.a_matrix.rows(), key.b_matrix.rows()], [shape.domain_size; 2]);
        assert_eq!(key.a_matrix.values.last(), Some(&E::ScalarField::ONE));

        let (mut ours, mut theirs) =
            (Parts::split(&encode(&key)), Parts::of(folder, "circuit.zkey"));
        for id in 1..=9 {
            assert!(ours.section(id) == theirs.section(id), "{folder}, section {id}");
        }
        assert_eq!(ours.section(10), &[0; 68]);
    }
    for_each_groth16_fixture!(check);
}

#[test]
fn a_key_of_many_blocks_is_read_with_its_entries_in_any_order() {
    let key = large_key();
    let mut parts = Parts::split(&encode(&key));
    assert!(read(&parts).unwrap() == key);

    parts.section(4)[4..].as_chunks_mut::<44>().0.shuffle(&mut rng(2));
    let shuffled = read(&parts).unwrap();
    let sorted = |matrix: &Matrix<Fr>| {
        let mut rows =
            Vec::from_iter((0..matrix.rows()).map(|row| Vec::from_iter(matrix.row(row))));
        rows.iter_mut().for_each(|row| row.sort());
        rows
    };
    assert!(sorted(&shuffled.a_matrix) == sorted(&key.a_matrix));
    assert!(sorted(&shuffled.b_matrix) == sorted(&key.b_matrix));
}

#[test]
fn the_first_bad_point_is_the_one_reported() {
    let mut key = large_key();
    key.h[12_287..].fill(G1Affine::new_unchecked(Fq::ONE, Fq::ONE));
    assert_refused(reread(&key), InvalidValue, "point 12287 in section 9 (H) is not on the curve");
}

#[test]
fn sections_may_be_reordered_unknown_or_without_a_ceremony() {
    let mut parts = tiny();
    parts.sections.retain(|(id, _)| *id != 10);
    parts.sections.push((77, vec![1, 2, 3]));
    parts.sections.reverse();
    assert_eq!(read(&parts).unwrap(), key(TINY));
}

#[test]
fn missing_repeated_and_resized_sections_are_refused_before_any_is_read() {
    for id in 1..=9 {
        let refused = |edit: &dyn Fn(&mut Parts), words| {
            let mut parts = tiny();
            edit(&mut parts);
            let line = assert_refused(shape(&parts), Malformed, words);
            assert!(line.contains(&format!("section {id} (")), "{line}");
        };
        refused(&|parts| parts.sections.retain(|(number, _)| *number != id), "is missing");
        refused(&|parts| parts.sections.push((id, Vec::new())), "appears more than once");
        refused(&|parts| parts.section(id).push(0), "bytes");
        refused(&|parts| _ = parts.section(id).pop(), "damaged");
    }
}

#[test]
fn impossible_and_huge_sizes_are_refused_before_any_section_is_read() {
    for (id, offset, value, words) in [
        (1, 0, 7, "unknown protocol 7"),
        (2, 0, u32::MAX, "field elements of 4294967295 bytes"),
        (2, 4, 1, "another base field"),
        (2, WIRES, u32::MAX, "the 4294967295 elements declared"),
        (2, WIRES, 0, "2 public signals among 0 wires"),
        (2, PUBLIC, u32::MAX, "4294967295 public signals among 7 wires"),
        (2, DOMAIN_SIZE, 0, "not a power of two"),
        (2, DOMAIN_SIZE, 12, "not a power of two"),
        (2, DOMAIN_SIZE, 1 << 28, "section 9 (H) holds 512 bytes"),
        (2, DOMAIN_SIZE, 1 << 29, "BN254's largest has 2^28"),
        (4, 0, u32::MAX, "the 4294967295 elements declared"),
    ] {
        assert_refused(shape(&tiny().with_u32(id, offset, value)), Malformed, words);
    }
}

#[test]
fn entries_out_of_range_are_refused() {
    let entry = 4 + 3 * 44;
    for (offset, value, name) in [(0, 2, "matrix"), (4, 8, "row"), (8, 7, "wire")] {
        let words = format!("has {name} {value} in entry 3, out of range");
        assert_refused(read(&tiny().with_u32(4, entry + offset, value)), Malformed, &words);
    }
    let unreduced = tiny().with(4, entry + 12, &modulus::<Fr>());
    assert_refused(
        read(&unreduced),
        InvalidValue,
        "coefficient 3 in section 4 (coefficients) is not",
    );
}

#[test]
fn every_array_of_points_is_checked() {
    for (id, size) in [(3, 64), (5, 64), (6, 64), (7, 128), (8, 64), (9, 64)] {
        let place = format!("point 1 in section {id}");
        let off_curve = read(&tiny().with(id, size, &[1; 8]));
        assert!(assert_refused(off_curve, InvalidValue, &place).contains("not on the curve"));
        let unreduced = read(&tiny().with(id, 2 * size - 32, &modulus::<Fq>()));
        assert!(assert_refused(unreduced, InvalidValue, &place).contains("modulus"));
    }
}

#[test]
fn header_points_must_generate_their_subgroups() {
    let mut offset = DOMAIN_SIZE + 4;
    for (name, group) in
        [("alpha", 1), ("beta", 1), ("beta", 2), ("gamma", 2), ("delta", 1), ("delta", 2)]
    {
        let parts = tiny().with(2, offset, &vec![0; 64 * group]);
        let words = format!("{name} in G{group} in section 2 (header) is the point at infinity");
        assert_refused(read(&parts), InvalidValue, &words);
        offset += 64 * group;
    }

    let mut bn = key::<Bn254>(TINY);
    bn.verifying_key.ic[1] = G1Affine::zero();
    assert_eq!(reread(&bn).unwrap(), bn);
    bn.verifying_key.delta_g2 = outside_subgroup();
    assert_refused(reread(&bn), InvalidValue, "(header) is not in the prime-order subgroup");

    let mut bls = key::<Bls12_381>(BLS_TINY);
    bls.verifying_key.ic[2] = outside_subgroup();
    assert_refused(
        reread(&bls),
        InvalidValue,
        "point 2 in section 3 (IC) is not in the prime-order",
    );
}

#[test]
fn the_verifying_key_is_read_without_the_provers_bases() {
    let zkey = Zkey::open(tiny().with(9, 0, &[1; 8]).source()).unwrap();
    assert_eq!(zkey.groth16_verifying_key().unwrap(), key::<Bn254>(TINY).verifying_key);
}

#[test]
fn keys_for_other_protocols_and_curves_are_named() {
    for (folder, curve) in
        [("plonk-bn128-tiny", CurveId::Bn254), ("plonk-bls12381-tiny", CurveId::Bls12_381)]
    {
        let zkey = Zkey::open(memory(bytes(folder, "circuit.zkey"))).unwrap();
        assert_eq!((zkey.protocol(), zkey.curve()), (Protocol::Plonk, curve));
        assert_refused(zkey.groth16_key::<Bn254>(), Mismatch, "this is a PLONK key");
    }
    assert_refused(read(&tiny().with_u32(1, 0, 10)), Mismatch, "this is a fflonk key");
    let bls = Parts::of(BLS_TINY, "circuit.zkey");
    assert_refused(read(&bls), Mismatch, "for the curve BLS12-381, but BN254 is needed");
    assert_refused(read(&tiny().with_u32(2, 40, 5)), Mismatch, "neither BN254 nor BLS12-381");
}

#[test]
fn a_key_whose_parts_disagree_is_not_written() {
    let mut key = key::<Bn254>(TINY);
    key.c.pop();
    let mut file = Vec::new();
    let error = write_groth16(&key, Order::Numbered, &mut file).unwrap_err();
    assert_eq!((error.kind(), file.len()), (std::io::ErrorKind::InvalidInput, 0));
}
