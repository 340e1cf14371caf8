use ark_bn254::{Bn254, Fr};
use ark_ff::PrimeField;
use proofmill_formats::ErrorKind::{InvalidValue, Malformed, Mismatch};
use proofmill_formats::r1cs::{Constraints, R1cs};
use proofmill_formats::{Matrix, Result};

use crate::support::*;

/// Offsets in the header.
const WIRES: usize = 36;
const OUTPUTS: usize = 40;
const ROWS: usize = 60;

fn tiny() -> Parts {
    Parts::of(TINY, "circuit.r1cs")
}

fn read(parts: &Parts) -> Result<Constraints<Fr>> {
    R1cs::open(parts.source())?.constraints()
}

fn rows(matrix: &Matrix<Fr>) -> Vec<Vec<(u32, Fr)>> {
    (0..matrix.rows()).map(|row| matrix.row(row).collect()).collect()
}

#[test]
fn each_fixtures_witness_satisfies_its_constraints() {
    fn check<F: PrimeField>(folder: &str, rows: usize, public: usize) {
        let system = R1cs::open(open(folder, "circuit.r1cs")).unwrap().constraints::<F>().unwrap();
        let mut witness = witness::<F>(folder);
        assert_eq!((system.wires, system.public), (witness.len(), public));
        let satisfied = |witness: &[F]| {
            let [a, b, c] = [&system.a, &system.b, &system.c].map(|side| product(side, witness));
            assert_eq!([a.len(), b.len(), c.len()], [rows; 3]);
            (0..rows).all(|row| a[row] * b[row] == c[row])
        };
        assert!(satisfied(&witness));
        witness[1] += F::ONE;
        assert!(!satisfied(&witness));
    }
    check::<Fr>(TINY, 3, 2);
    check::<Fr>(BITS, 911, 1);
    check::<ark_bls12_381::Fr>("plonk-bls12381-tiny", 3, 2);
}

#[test]
fn the_matrices_are_those_in_the_key() {
    let system = read(&Parts::of(BITS, "circuit.r1cs")).unwrap();
    let key = key::<Bn254>(BITS);
    assert!(rows(&key.a_matrix)[..911] == rows(&system.a));
    assert!(rows(&key.b_matrix)[..911] == rows(&system.b));
}

#[test]
fn a_file_of_many_blocks_is_read() {
    let mut parts = Parts::of(BITS, "circuit.r1cs");
    let once = read(&parts).unwrap();
    *parts.section(2) = parts.section(2).repeat(7);
    let repeated = read(&parts.with_u32(1, ROWS, 7 * 911)).unwrap();
    for (once, repeated) in [(once.a, repeated.a), (once.b, repeated.b), (once.c, repeated.c)] {
        assert!(rows(&repeated) == vec![rows(&once); 7].concat());
    }
}

#[test]
fn a_circuit_may_have_no_constraints() {
    let mut parts = tiny().with_u32(1, ROWS, 0);
    parts.section(2).clear();
    assert_eq!(read(&parts).unwrap().c, Matrix::default());
}

#[test]
fn huge_sizes_are_refused_on_opening() {
    for (offset, words) in
        [(WIRES, "section 3 (wire labels)"), (OUTPUTS, "among 7 wires"), (ROWS, "too short")]
    {
        assert_refused(R1cs::open(tiny().with_u32(1, offset, u32::MAX).source()), Malformed, words);
    }
}

#[test]
fn bad_constraints_are_named() {
    assert_refused(read(&tiny().with_u32(1, ROWS, 2)), Malformed, "after its 2 constraints");
    assert_refused(read(&tiny().with_u32(1, ROWS, 4)), Malformed, "too short");
    assert_refused(read(&tiny().with_u32(2, 0, u32::MAX)), Malformed, "too short");
    assert_refused(read(&tiny().with_u32(2, 4, 7)), Malformed, "wire 7 in constraint 0");
    let unreduced = tiny().with(2, 8, &modulus::<Fr>());
    assert_refused(read(&unreduced), InvalidValue, "a coefficient of constraint 0");
    let bls = Parts::of("plonk-bls12381-tiny", "circuit.r1cs");
    assert_refused(read(&bls), Mismatch, "BLS12-381, but BN254");
}

#[test]
fn custom_gates_are_refused_unless_there_are_none() {
    let mut parts = tiny();
    parts.sections.extend([(4, vec![0; 4]), (5, vec![0; 4])]);
    assert_eq!(read(&parts), read(&tiny()));
    for id in [4, 5] {
        assert_refused(read(&parts.with_u32(id, 0, 1)), Mismatch, "custom gates");
    }
}
