//! Every parser that proofmill has, with files that it accepts and the rules that it must keep for
//! any other. `scripts/fuzz.sh` gives them to cargo-fuzz, and `tests/mutation.rs` has seeded cases.

mod files;
mod heap;
mod state;
mod witness;

/// A parser may hold this much for each byte of a file. The worst is JSON whose every seven bytes are
/// a signal with the longest name.
const BYTES_PER_BYTE: usize = 256;
/// Blocks, threads and tables, whatever the file.
const FIXED_BYTES: usize = 4 << 20;

/// The reader of one format.
pub struct Parser {
    /// The format.
    pub name: &'static str,
    /// Files that it accepts.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Whether every sample that is cut short must be refused.
    pub sees_truncation: bool,
    read: fn(&[u8]) -> bool,
}

const fn parser(
    name: &'static str,
    read: fn(&[u8]) -> bool,
    samples: fn() -> Vec<Vec<u8>>,
) -> Parser {
    Parser { name, samples, sees_truncation: true, read }
}

/// All of them.
pub const PARSERS: &[Parser] = &[
    parser("zkey", files::zkey, || files::fixtures(&["circuit.zkey"])),
    parser("transcript", files::transcript, || files::ceremony_fixtures(&["p0tion.zkey"])),
    parser("ptau", files::ptau, || files::ceremony_fixtures(&["bn128.ptau", "bls12381.ptau"])),
    parser("exchange", files::exchange, || {
        files::ceremony_fixtures(&["challenge", "response", "circuit.mpcparams"])
    }),
    parser("export", files::export, || {
        [
            files::fixtures(&["circuit.r1cs"]),
            files::ceremony_fixtures(&["bn128.ptau", "p0tion.zkey"]),
        ]
        .concat()
    }),
    parser("wtns", files::wtns, || files::fixtures(&["witness.wtns"])),
    parser("r1cs", files::r1cs, || files::fixtures(&["circuit.r1cs"])),
    Parser { sees_truncation: false, ..parser("sym", files::sym, files::sym_samples) },
    parser("params", files::params, files::params_samples),
    parser("json", files::json, files::json_samples),
    Parser { sees_truncation: false, ..parser("wasm", witness::module, witness::module_samples) },
    parser("tape", witness::tape, witness::tape_samples),
    parser("tune", state::tune, state::tune_samples),
    parser("cache", state::cache, state::cache_samples),
    parser("matrix", state::matrix, state::matrix_samples),
    parser("locks", state::locks, state::lock_samples),
];

impl Parser {
    /// Reads all of a file. The memory that is counted is the process's, so call it on one thread.
    ///
    /// # Panics
    /// If the parser does, blames the machine, or takes memory out of proportion to the file.
    pub fn accepts(&self, file: &[u8]) -> bool {
        let (accepted, bytes) = heap::peak_of(|| (self.read)(file));
        let limit = FIXED_BYTES + BYTES_PER_BYTE * file.len();
        assert!(bytes <= limit, "{} asked for {bytes} bytes to read {}", self.name, file.len());
        accepted
    }
}
