//! Writes each kernel module's translation unit to a folder, for linters and other compilers.
//!
//! A unit is a field's or a group's `#define`s, and an `#include` of a file in
//! `crates/proofmill-compute/kernels`.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("usage: kernel_sources FOLDER")?);
    fs::create_dir_all(&folder)?;
    for source in proofmill::instrument::kernel_sources()? {
        // A unit named like the file that it includes would include itself.
        fs::write(folder.join(format!("{}.module.cu", source.name)), source.text)?;
    }
    Ok(())
}
