//! Ceremonies and setup. The files that these tests make or damage are written without proofmill's code.

mod bad_input;
mod outputs;
mod snarkjs;
mod tampering;

use std::{ops::Range, sync::LazyLock};

use ark_ff::{BigInteger, PrimeField};

use crate::support::*;

/// A file's sections, by their numbers.
type Sections = Vec<(u32, Vec<u8>)>;

fn join(magic: &[u8], sections: &Sections) -> Vec<u8> {
    let mut file = [magic, &1u32.to_le_bytes(), &(sections.len() as u32).to_le_bytes()].concat();
    for (id, bytes) in sections {
        file.extend([&id.to_le_bytes()[..], &(bytes.len() as u64).to_le_bytes(), bytes].concat());
    }
    file
}

fn split(file: &[u8]) -> Sections {
    let (mut sections, mut rest) = (Vec::new(), &file[12..]);
    while let Some((head, after)) = rest.split_first_chunk::<12>() {
        let len = u64::from_le_bytes(head[4..].try_into().unwrap()) as usize;
        sections.push((u32::from_le_bytes(head[..4].try_into().unwrap()), after[..len].to_vec()));
        rest = &after[len..];
    }
    sections
}

/// Each row's three sums, of wires with their coefficients. One of 99 stands for a full-width value.
type Rows = Vec<[Vec<(u32, i64)>; 3]>;

pub fn r1cs(curve: &str, wires: u32, public: u32, rows: &Rows) -> Vec<u8> {
    fn of<F: PrimeField>(wires: u32, public: u32, rows: &Rows) -> Vec<u8> {
        let mut header = [&32u32.to_le_bytes()[..], &F::MODULUS.to_bytes_le()].concat();
        header.extend(
            [wires, public, 0, 0, wires, 0, rows.len() as u32].map(u32::to_le_bytes).concat(),
        );
        let mut sums = Vec::new();
        for sum in rows.iter().flatten() {
            sums.extend((sum.len() as u32).to_le_bytes());
            for &(wire, value) in sum {
                let value =
                    if value == 99 { F::from(wire + 3).pow([1001]) } else { F::from(value) };
                sums.extend([&wire.to_le_bytes()[..], &value.into_bigint().to_bytes_le()].concat());
            }
        }
        let labels = (0..u64::from(wires)).flat_map(u64::to_le_bytes).collect();
        join(b"r1cs", &vec![(1, header), (2, sums), (3, labels)])
    }
    match curve {
        "bn128" => of::<ark_bn254::Fr>(wires, public, rows),
        _ => of::<ark_bls12_381::Fr>(wires, public, rows),
    }
}

/// The hashes that a command printed, each after its title, with single spaces.
fn hashes(printed: &str) -> Vec<(String, String)> {
    let lines = Vec::from_iter(printed.lines());
    let is_hash = |five: &&[&str]| five[1..].iter().all(|line| line.starts_with("\t\t"));
    let titled = |five: &[&str]| (five[0].to_owned(), spaced(&five[1..].concat()));
    lines.windows(5).filter(is_hash).map(titled).collect()
}

fn spaced(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// The tiny circuit's folder, after a ceremony on BN254. Each phase has its start, a contribution and a beacon.
fn finished() -> Folder {
    static FILES: LazyLock<Vec<(&str, Vec<u8>)>> = LazyLock::new(|| {
        let (folder, mut files) = (Folder::of(TINY), Vec::new());
        for (command, made) in [
            ("ptn bn128 4", "0.ptau"),
            ("ptc -n=first 0.ptau", "1.ptau"),
            ("ptb 1.ptau @ 0102 10", "2.ptau"),
            ("pt2 2.ptau", "final.ptau"),
            ("g16s circuit.r1cs final.ptau", "0.zkey"),
            ("zkc 0.zkey", "1.zkey"),
            ("zkb 1.zkey @ 0304 10", "2.zkey"),
        ] {
            let line = if command.contains('@') {
                command.replace('@', made)
            } else {
                format!("{command} {made}")
            };
            folder.proofmill(&line).succeeds();
            files.push((made, folder.read(made)));
        }
        files
    });
    let folder = Folder::of(TINY);
    FILES.iter().for_each(|(name, bytes)| folder.write(name, bytes));
    folder
}

impl Folder {
    /// Copies a file, with a change to its sections.
    fn alter(&self, from: &str, to: &str, change: impl FnOnce(&mut Sections)) {
        let file = self.read(from);
        let mut sections = split(&file);
        change(&mut sections);
        self.write(to, join(&file[..4], &sections));
    }
}

fn section(sections: &mut Sections, id: u32) -> &mut Vec<u8> {
    &mut sections.iter_mut().find(|(own, _)| *own == id).unwrap().1
}

/// Where a section of BN254's points has this one.
fn point(is_g2: bool, index: usize) -> Range<usize> {
    let len = if is_g2 { 128 } else { 64 };
    index * len..(index + 1) * len
}
