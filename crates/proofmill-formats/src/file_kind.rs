//! Recognising a file's type from its first bytes, so that an error can say what was given by mistake.

use crate::zcash;

/// How many leading bytes are examined.
pub(crate) const HEAD_BYTES: usize = 512;

/// The remedy when two inputs seem to be swapped.
pub(crate) const CHECK_ORDER: &str = "check the order of the arguments";

/// A kind of file, with what to do when it turns up in the wrong place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FileKind {
    pub(crate) description: &'static str,
    remedy: &'static str,
}

const fn kind(description: &'static str, remedy: &'static str) -> FileKind {
    FileKind { description, remedy }
}

pub(crate) const ZKEY: FileKind = kind("a proving key (.zkey)", CHECK_ORDER);
pub(crate) const WTNS: FileKind = kind("a witness (.wtns)", CHECK_ORDER);
pub(crate) const R1CS: FileKind = kind("a constraint system (.r1cs)", CHECK_ORDER);
pub(crate) const PARAMS: FileKind =
    kind("a file of bellperson's parameters (.params)", CHECK_ORDER);
pub(crate) const PTAU: FileKind = kind("a powers-of-tau file (.ptau)", CHECK_ORDER);
pub(crate) const JSON: FileKind = kind("a JSON file", CHECK_ORDER);
pub(crate) const SYM: FileKind = kind("a list of signals' names (.sym)", CHECK_ORDER);
pub(crate) const WASM: FileKind = kind("a witness calculator (.wasm)", CHECK_ORDER);
const PROGRAM: FileKind = kind("a program", CHECK_ORDER);

const GRAPH: FileKind =
    kind("a graph for circom-witnesscalc", "give the circuit's .wasm or .wtns instead");

const HTML: FileKind =
    kind("an HTML or XML page", "a download probably failed, so fetch the file again");

const SIGNATURES: &[(&[u8], FileKind)] = &[
    (b"zkey", ZKEY),
    (b"wtns.graph.", GRAPH),
    (b"wtns", WTNS),
    (b"r1cs", R1CS),
    (b"ptau", PTAU),
    (b"\0asm", WASM),
    (b"\x7fELF", PROGRAM),
    (b"#!", PROGRAM),
    (b"pragma circom", kind("circom source code", "compile it with circom first")),
    (b"version https://git-lfs", kind("a Git LFS pointer", "fetch the file with `git lfs pull`")),
    (b"\x1f\x8b\x08", kind("compressed with gzip", "unpack it with `gunzip` first")),
    (b"PK\x03\x04", kind("a zip archive", "unpack it with `unzip` first")),
    (b"\x28\xb5\x2f\xfd", kind("compressed with zstd", "unpack it with `unzstd` first")),
    (b"\xfd7zXZ\0", kind("compressed with xz", "unpack it with `unxz` first")),
    (b"7z\xbc\xaf", kind("a 7-Zip archive", "unpack it with `7z x` first")),
    (b"BZh", kind("compressed with bzip2", "unpack it with `bunzip2` first")),
];

impl FileKind {
    pub(crate) fn recognise(head: &[u8]) -> Option<Self> {
        if let Some((_, kind)) = SIGNATURES.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Some(*kind);
        }
        if head.get(257..262) == Some(b"ustar") {
            return Some(kind("a tar archive", "unpack it with `tar xf` first"));
        }
        if zcash::begins_with_point(head) {
            return Some(PARAMS);
        }
        // Skipping zeros and the bytes of byte-order marks finds the first character in UTF-8 and
        // UTF-16 alike.
        let is_padding =
            |byte: &u8| byte.is_ascii_whitespace() || b"\0\xef\xbb\xbf\xfe\xff".contains(byte);
        // A challenge or a response begins with a hash, whose first byte may be anything.
        let is_binary = |byte: &u8| byte.is_ascii_control() && !is_padding(byte);
        match head.iter().find(|byte| !is_padding(byte))? {
            b'{' | b'[' => Some(JSON),
            b'<' if !head.iter().any(is_binary) => Some(HTML),
            _ => None,
        }
    }

    /// The error message if `head` isn't from a file of this kind. Text has no signature, so unrecognised
    /// contents pass as JSON or `.sym`, whose parsers give better errors.
    pub(crate) fn objection(self, head: &[u8]) -> Option<String> {
        let (found, remedy) = match Self::recognise(head) {
            Some(kind) if kind == self => return None,
            Some(kind) => (format!("seems to be {}", kind.description), kind.remedy),
            None if head.is_empty() => ("is empty".to_owned(), "make or fetch it again"),
            None if self == JSON || self == SYM => return None,
            None => ("doesn't begin like one".to_owned(), "check the path"),
        };
        Some(format!("{} is needed, but this file {found}; {remedy}", self.description))
    }
}

/// What a file seems to be, from its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A proving key.
    Zkey,
    /// A witness.
    Wtns,
    /// A constraint system.
    R1cs,
    /// bellperson's parameters, or their verifying key.
    Params,
    /// Powers of tau.
    Ptau,
    /// JSON.
    Json,
    /// WebAssembly.
    Wasm,
    /// A native program or a script.
    Program,
    /// A format that proofmill doesn't read: its description, and the remedy.
    Foreign(&'static str, &'static str),
    /// No known signature.
    Unknown,
}

impl Kind {
    pub(crate) fn of(head: &[u8]) -> Self {
        match FileKind::recognise(head) {
            Some(ZKEY) => Self::Zkey,
            Some(WTNS) => Self::Wtns,
            Some(R1CS) => Self::R1cs,
            Some(PARAMS) => Self::Params,
            Some(PTAU) => Self::Ptau,
            Some(JSON) => Self::Json,
            Some(WASM) => Self::Wasm,
            Some(PROGRAM) => Self::Program,
            Some(other) => Self::Foreign(other.description, other.remedy),
            None => Self::Unknown,
        }
    }
}
