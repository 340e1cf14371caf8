//! bellperson's `.params` files and proofs, which are on BLS12-381.
//!
//! A file has α and β in G1, β and γ in G2, δ in G1 and in G2, and then six lists of points, each
//! after a big-endian count. It has no signature or version, and what follows the lists is ignored.

use std::io::{self, Write};
use std::sync::Arc;

use ark_bls12_381::{Bls12_381, G1Affine, G2Affine, g1};
use ark_ec::short_weierstrass::Affine;
use rayon::prelude::*;

use crate::array::try_map;
use crate::encoding::PointCheck;
use crate::file_kind::PARAMS;
use crate::section::{BLOCK_BYTES, REPLACE_IT, Section, SectionId, damaged};
use crate::source::Scratch;
use crate::zcash::{Group, read_point, write_compressed, write_point};
use crate::{ErrorKind, Groth16Proof, Groth16VerifyingKey, Result, Source};

const G1_BYTES: usize = <g1::Config as Group>::BYTES;
const HEADER_BYTES: u64 = 9 * G1_BYTES as u64;
const LISTS: [(&str, usize); 6] = [
    ("the list ic", G1_BYTES),
    ("the list h", G1_BYTES),
    ("the list l", G1_BYTES),
    ("the list a", G1_BYTES),
    ("the list b_g1", G1_BYTES),
    ("the list b_g2", 2 * G1_BYTES),
];
const BLOCKS_PER_WRITE: usize = 64;

/// A Groth16 proving key, as bellperson makes it, for a domain of n points.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// The part that the verifier needs too.
    pub verifying_key: Groth16VerifyingKey<Bls12_381>,
    /// β in G1.
    pub beta_g1: G1Affine,
    /// δ in G1.
    pub delta_g1: G1Affine,
    /// The n − 1 bases in πC for the quotient's coefficients.
    pub h: Arc<Vec<G1Affine>>,
    /// Each private wire's base in πC.
    pub l: Arc<Vec<G1Affine>>,
    /// The bases in πA of the wires that occur in the matrix A, inputs first.
    pub a: Arc<Vec<G1Affine>>,
    /// The G1 bases of the wires that occur in the matrix B.
    pub b_g1: Arc<Vec<G1Affine>>,
    /// The G2 bases of the wires that occur in the matrix B.
    pub b_g2: Arc<Vec<G2Affine>>,
}

/// The sizes of the circuit that a key is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The public inputs, with the constant.
    pub inputs: usize,
    /// The private wires.
    pub private: usize,
    /// The rows, with one more for each input, rounded up to a power of two.
    pub domain_size: usize,
    /// The wires that occur in the matrix A.
    pub in_a: usize,
    /// The wires that occur in the matrix B.
    pub in_b: usize,
}

impl Key {
    /// The sizes of its circuit.
    pub fn shape(&self) -> Shape {
        Shape {
            inputs: self.verifying_key.ic.len(),
            private: self.l.len(),
            domain_size: self.h.len() + 1,
            in_a: self.a.len(),
            in_b: self.b_g2.len(),
        }
    }

    /// Writes the part that is a `.vk` file.
    pub fn write_verifying_key(&self, out: &mut dyn Write) -> io::Result<()> {
        let vk = &self.verifying_key;
        write_points(&[vk.alpha_g1, self.beta_g1], out)?;
        write_points(&[vk.beta_g2, vk.gamma_g2], out)?;
        write_points(&[self.delta_g1], out)?;
        write_points(&[vk.delta_g2], out)?;
        write_list(&vk.ic, out)
    }

    /// Writes the key as a `.params` file.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_verifying_key(out)?;
        for list in [&self.h, &self.l, &self.a, &self.b_g1] {
            write_list(list, out)?;
        }
        write_list(&self.b_g2, out)
    }
}

fn write_list<G: Group>(points: &[Affine<G>], out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&u32::try_from(points.len()).map_err(io::Error::other)?.to_be_bytes())?;
    write_points(points, out)
}

fn write_points<G: Group>(points: &[Affine<G>], out: &mut dyn Write) -> io::Result<()> {
    let (per_block, mut buffer) = (BLOCK_BYTES / G::BYTES, Vec::new());
    points.chunks(BLOCKS_PER_WRITE * per_block).try_for_each(|points| {
        buffer.resize(points.len() * G::BYTES, 0);
        let pairs = points.par_iter().zip(buffer.par_chunks_mut(G::BYTES));
        pairs.with_min_len(per_block).for_each(|(point, bytes)| write_point(point, bytes));
        out.write_all(&buffer)
    })
}

/// A proof's three points, compressed.
pub fn proof_bytes(proof: &Groth16Proof<Bls12_381>) -> [u8; 192] {
    let mut bytes = [0; 192];
    write_compressed(&proof.a, &mut bytes[..48]);
    write_compressed(&proof.b, &mut bytes[48..144]);
    write_compressed(&proof.c, &mut bytes[144..]);
    bytes
}

/// Where a list's points begin, and how many there are.
type List = (u64, usize);

/// Locates the first `N` lists.
fn find_lists<const N: usize>(source: &Source) -> Result<[List; N]> {
    source.require(PARAMS)?;
    let (mut lists, mut end) = ([(0, 0); N], HEADER_BYTES);
    for (list, (name, point_bytes)) in lists.iter_mut().zip(LISTS) {
        let cut_short = || {
            let message =
                format!("the file ends before {name} does, so it is incomplete; {REPLACE_IT}");
            source.error(ErrorKind::Malformed, message)
        };
        if end + 4 > source.len() {
            return Err(cut_short());
        }
        let count = source.read(end, 4, &mut Scratch::default())?.try_into();
        let count = u32::from_be_bytes(count.expect("four bytes were read"));
        *list = (end + 4, count as usize);
        end += 4 + u64::from(count) * point_bytes as u64;
        if end > source.len() {
            return Err(cut_short());
        }
    }
    Ok(lists)
}

fn read_list<G: Group>(
    source: &Source,
    index: usize,
    (start, count): List,
    check: PointCheck,
) -> Result<Vec<Affine<G>>> {
    let id = SectionId::unnumbered(LISTS[index].0);
    let section = Section::new(source, id, start..start + (count * G::BYTES) as u64);
    section.into_array(count, G::BYTES)?.decoded("point", |bytes| read_point(bytes, check))
}

/// Whether a file ends after the list `ic`, as a `.vk` file does.
pub fn is_verifying_key(source: &Source) -> Result<bool> {
    let [(start, count)] = find_lists(source)?;
    Ok(start + (count * G1_BYTES) as u64 == source.len())
}

/// Reads a `.vk` file, or that part of a `.params` file, with β and δ in G1. All of its points are checked
/// to be in their subgroups.
pub fn verifying_key(source: &Source) -> Result<(Groth16VerifyingKey<Bls12_381>, [G1Affine; 2])> {
    fn take<G: Group>(header: &mut Section, name: &str) -> Result<Affine<G>> {
        let bytes = header.take(G::BYTES)?;
        read_point(&bytes, PointCheck::Generator).map_err(|flaw| header.invalid(name, flaw))
    }
    let [ic] = find_lists(source)?;
    if ic.1 == 0 {
        return Err(damaged(source, ErrorKind::Malformed, "the list ic is empty"));
    }
    let header = &mut Section::new(source, SectionId::unnumbered("the header"), 0..HEADER_BYTES);
    let (alpha_g1, beta_g1) = (take(header, "alpha")?, take(header, "beta in G1")?);
    let (beta_g2, gamma_g2) = (take(header, "beta in G2")?, take(header, "gamma")?);
    let (delta_g1, delta_g2) = (take(header, "delta in G1")?, take(header, "delta in G2")?);
    let ic = read_list(source, 0, ic, PointCheck::InSubgroup)?;
    Ok((Groth16VerifyingKey { alpha_g1, beta_g2, gamma_g2, delta_g2, ic }, [beta_g1, delta_g1]))
}

/// A `.params` file whose counts agree with each other and with its length.
#[derive(Debug)]
pub struct Params<'a> {
    source: Source<'a>,
    lists: [List; 6],
}

impl<'a> Params<'a> {
    /// Finds the lists, without reading their points.
    pub fn open(source: Source<'a>) -> Result<Self> {
        if is_verifying_key(&source)? {
            let message = "this is only a verifying key (.vk); give the .params file";
            return Err(source.error(ErrorKind::Mismatch, message));
        }
        let lists = find_lists(&source)?;
        let file = Self { source, lists };
        let Shape { inputs, private, domain_size, in_a, in_b } = file.shape();
        let agree = inputs > 0
            && domain_size.is_power_of_two()
            && inputs <= domain_size.min(in_a)
            && in_a.max(in_b) <= inputs + private
            && in_b == lists[5].1;
        if !agree {
            let cause =
                format_args!("no circuit has lists of the lengths {:?}", lists.map(|list| list.1));
            return Err(damaged(&file.source, ErrorKind::Malformed, cause));
        }
        Ok(file)
    }

    /// The file's name.
    pub fn name(&self) -> &str {
        self.source.name()
    }

    /// The sizes of its circuit.
    pub fn shape(&self) -> Shape {
        let [inputs, h, private, in_a, in_b, _] = self.lists.map(|(_, count)| count);
        Shape { inputs, private, domain_size: h + 1, in_a, in_b }
    }

    fn bases<G: Group>(&self, index: usize) -> Result<Arc<Vec<Affine<G>>>> {
        read_list(&self.source, index, self.lists[index], PointCheck::OnCurve).map(Arc::new)
    }

    /// Reads every point. Those of the verifying key are checked to be in their subgroups, and the
    /// others to be on their curves.
    pub fn key(&self) -> Result<Key> {
        let b_g1 = self.bases(4)?;
        Ok(Key { b_g1, ..self.key_without_b_g1()? })
    }

    /// Like [`key`](Self::key), but leaves empty the list that only a proof with a given r needs.
    pub fn key_without_b_g1(&self) -> Result<Key> {
        let (verifying_key, [beta_g1, delta_g1]) = verifying_key(&self.source)?;
        let [h, l, a] = try_map([1, 2, 3], |index| self.bases(index))?;
        let (b_g1, b_g2) = (Arc::default(), self.bases(5)?);
        let key = Key { verifying_key, beta_g1, delta_g1, h, l, a, b_g1, b_g2 };
        self.source.require_unchanged().map(|()| key)
    }
}
