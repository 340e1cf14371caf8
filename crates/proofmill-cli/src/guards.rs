//! Refusing paths that were surely given by mistake.

use std::path::Path;

use proofmill::{Error, Result};

/// Other programs take `-` for a stream, so it is neither read nor made as a file.
pub fn refuse_dash(paths: &[&Path]) -> Result<()> {
    if paths.iter().all(|path| path.as_os_str() != "-") {
        return Ok(());
    }
    Err(Error::Usage("- stands for no stream here; give /dev/stdin or /dev/stdout".into()))
}
