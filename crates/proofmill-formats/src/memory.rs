//! Allocations whose size comes from a file, and so may fail.

use proofmill_host::Refused;

use crate::{Error, ErrorKind, Result};

fn too_large(file: &str, Refused(bytes): Refused) -> Error {
    let message = format!(
        "there isn't enough memory to load the file ({} MiB more was refused); \
         free some memory or use a larger machine",
        bytes.div_ceil(1 << 20)
    );
    Error::new(ErrorKind::OutOfMemory, file, message)
}

/// An empty vector with room for `len` elements of `file`.
pub(crate) fn reserved<T>(file: &str, len: usize) -> Result<Vec<T>> {
    proofmill_host::reserved(len).map_err(|refused| too_large(file, refused))
}

/// `len` zero bytes, to read `file` into.
pub(crate) fn zeroed(file: &str, len: usize) -> Result<Vec<u8>> {
    proofmill_host::zeroed(len).map_err(|refused| too_large(file, refused))
}

/// `len` default values.
pub(crate) fn filled<T: Copy + Default + Send>(file: &str, len: usize) -> Result<Vec<T>> {
    proofmill_host::filled(len, T::default()).map_err(|refused| too_large(file, refused))
}

/// Appends to a text that grows with `file`.
pub(crate) fn append(file: &str, text: &mut String, more: &str) -> Result<()> {
    text.try_reserve(more.len()).map_err(|_| too_large(file, Refused(text.len() + more.len())))?;
    text.push_str(more);
    Ok(())
}
