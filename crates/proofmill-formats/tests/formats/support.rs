//! Fixtures, ways to damage them, and assertions on errors.

use std::path::PathBuf;

use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ff::{BigInteger, PrimeField};
use ark_std::rand::SeedableRng;
use ark_std::rand::rngs::StdRng;
use proofmill_formats::json::Document;
use proofmill_formats::wtns::Wtns;
use proofmill_formats::zkey::Zkey;
use proofmill_formats::{Curve, ErrorKind, Groth16Key, Matrix, Result, Source};

pub const TINY: &str = "groth16-bn128-tiny";
pub const BITS: &str = "groth16-bn128-bits";
pub const BLS_TINY: &str = "groth16-bls12381-tiny";

/// The name of every input that is made in memory.
const NAME: &str = "the-input";

/// Calls a function that is generic over the curve with each Groth16 fixture's folder.
macro_rules! for_each_groth16_fixture {
    ($test:ident) => {
        for circuit in ["tiny", "chain", "bits", "nopublic"] {
            $test::<ark_bn254::Bn254>(&format!("groth16-bn128-{circuit}"));
        }
        for circuit in ["tiny", "chain"] {
            $test::<ark_bls12_381::Bls12_381>(&format!("groth16-bls12381-{circuit}"));
        }
    };
}
pub(crate) use for_each_groth16_fixture;

pub fn path(folder: &str, file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../tests/fixtures/circom", folder, file].iter().collect()
}

pub fn bytes(folder: &str, file: &str) -> Vec<u8> {
    std::fs::read(path(folder, file)).unwrap()
}

pub fn text(folder: &str, file: &str) -> String {
    String::from_utf8(bytes(folder, file)).unwrap()
}

pub fn open(folder: &str, file: &str) -> Source<'static> {
    Source::open(path(folder, file)).unwrap()
}

pub fn memory<'a>(bytes: impl AsRef<[u8]> + Send + Sync + 'a) -> Source<'a> {
    Source::from_bytes(NAME, bytes)
}

pub fn document(bytes: impl AsRef<[u8]> + Send + Sync) -> Result<Document> {
    Document::open(memory(bytes))
}

pub fn key<E: Curve>(folder: &str) -> Groth16Key<E> {
    Zkey::open(open(folder, "circuit.zkey")).unwrap().groth16_key().unwrap()
}

pub fn witness<F: PrimeField>(folder: &str) -> Vec<F> {
    let values = Wtns::open(open(folder, "witness.wtns")).unwrap().values::<F>().unwrap();
    values.iter().map(|&value| F::from(value)).collect()
}

pub fn rng(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

pub fn product<F: PrimeField>(matrix: &Matrix<F>, vector: &[F]) -> Vec<F> {
    let dot = |row| matrix.row(row).map(|(column, value)| value * vector[column as usize]).sum();
    (0..matrix.rows()).map(dot).collect()
}

pub fn modulus<F: PrimeField>() -> Vec<u8> {
    F::MODULUS.to_bytes_le()
}

/// A point on the curve, whose cofactor must not be 1.
pub fn outside_subgroup<P: SWCurveConfig>() -> Affine<P> {
    (1u64..)
        .filter_map(|x| Affine::get_point_from_x_unchecked(x.into(), true))
        .find(|point| !point.is_in_correct_subgroup_assuming_on_curve())
        .unwrap()
}

/// Asserts a one-line error of `kind` that says `words`, and returns the line.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &str) -> String {
    let Err(error) = result else { panic!("no error, but expected {words:?}") };
    let line = error.to_string();
    assert!(line.contains(words), "{line:?} doesn't say {words:?}");
    assert_eq!(error.kind(), kind, "{line}");
    assert_eq!(error.is_bad_input(), kind != ErrorKind::Io, "{line}");
    assert!(
        line.starts_with(error.file()) && line.contains("; ") && !line.contains('\n'),
        "{line}"
    );
    line
}

/// Like [`assert_fails`], for an input made by [`memory`].
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, kind: ErrorKind, words: &str) -> String {
    let line = assert_fails(result, kind, words);
    assert!(line.starts_with(NAME), "{line:?} doesn't name the file");
    line
}

/// A binary file taken apart independently of the crate.
#[derive(Clone)]
pub struct Parts {
    magic_and_version: Vec<u8>,
    pub sections: Vec<(u32, Vec<u8>)>,
}

impl Parts {
    pub fn of(folder: &str, file: &str) -> Self {
        Self::split(&bytes(folder, file))
    }

    pub fn split(file: &[u8]) -> Self {
        let mut sections = Vec::new();
        let mut rest = &file[12..];
        while !rest.is_empty() {
            let id = u32::from_le_bytes(rest[..4].try_into().unwrap());
            let len = u64::from_le_bytes(rest[4..12].try_into().unwrap()) as usize;
            sections.push((id, rest[12..12 + len].to_vec()));
            rest = &rest[12 + len..];
        }
        Self { magic_and_version: file[..8].to_vec(), sections }
    }

    pub fn section(&mut self, id: u32) -> &mut Vec<u8> {
        &mut self.sections.iter_mut().find(|(number, _)| *number == id).unwrap().1
    }

    /// A copy with `patch` written over part of a section.
    pub fn with(&self, id: u32, offset: usize, patch: &[u8]) -> Self {
        let mut parts = self.clone();
        parts.section(id)[offset..][..patch.len()].copy_from_slice(patch);
        parts
    }

    pub fn with_u32(&self, id: u32, offset: usize, value: u32) -> Self {
        self.with(id, offset, &value.to_le_bytes())
    }

    pub fn source(&self) -> Source<'static> {
        let mut file = self.magic_and_version.clone();
        file.extend((self.sections.len() as u32).to_le_bytes());
        for (id, payload) in &self.sections {
            file.extend(id.to_le_bytes());
            file.extend((payload.len() as u64).to_le_bytes());
            file.extend(payload);
        }
        memory(file)
    }
}
