//! Finding the name of a missing input, of which a `.wasm` has only the hash.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use proofmill_formats::{Source, sym};

const BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const PRIME: u64 = 0x0100_0000_01b3;

/// 64-bit FNV-1a.
pub(crate) fn hash(name: &str) -> u64 {
    name.as_bytes().iter().fold(BASIS, step)
}

/// The upper and lower halves of the hash, as a module takes it.
pub(super) fn halves(name: &str) -> [u32; 2] {
    [(hash(name) >> 32) as u32, hash(name) as u32]
}

fn step(state: u64, &byte: &u8) -> u64 {
    (state ^ u64::from(byte)).wrapping_mul(PRIME)
}

/// Where circom puts the `.sym` of `NAME_js/NAME.wasm`, and where people do.
pub(crate) fn files_near(wasm: &Path) -> Vec<PathBuf> {
    let beside = wasm.with_extension("sym");
    let above = beside.file_name().map(|name| beside.with_file_name("..").join(name));
    [beside].into_iter().chain(above).collect()
}

/// The names that have these hashes, as far as these `.sym` files have them.
pub(crate) fn find(hashes: &[u64], symbols: &[PathBuf]) -> HashMap<u64, String> {
    let mut names = HashMap::new();
    for source in symbols.iter().filter(|path| path.is_file()).flat_map(Source::open) {
        // A file that is damaged only gives fewer names.
        let _ = sym::read(&source, |_, name| {
            let name = name.trim_start_matches("main.");
            let mut state = BASIS;
            for (end, byte) in name.bytes().chain([b'.']).enumerate() {
                if b"[.".contains(&byte) && hashes.contains(&state) {
                    names.entry(state).or_insert_with(|| name[..end].to_owned());
                }
                state = step(state, &byte);
            }
        });
    }
    names
}
