//! Refusing paths that were surely given by mistake.

use std::path::Path;

use proofmill::{Error, FileError, FileErrorKind, Result, Source};
use proofmill_formats::Kind;

/// Other programs take `-` for a stream, so it is neither read nor made as a file.
pub fn refuse_dash(paths: &[&Path]) -> Result<()> {
    if paths.iter().all(|path| path.as_os_str() != "-") {
        return Ok(());
    }
    Err(Error::Usage("- stands for no stream here; give /dev/stdin or /dev/stdout".into()))
}

/// Opens an input, unless it is of the kind that newcomers often give instead. That is refused with `advice`.
pub fn open_unless(path: &Path, mistake: Kind, advice: &str) -> Result<Source<'static>> {
    let source = Source::open(path)?;
    if Kind::of_source(&source)? == mistake {
        return Err(FileError::new(FileErrorKind::Mismatch, source.name(), advice).into());
    }
    Ok(source)
}

/// Refuses a missing `NAME.wasm` that circom has put in `NAME_js` instead.
pub fn refuse_misplaced_module(path: &Path) -> Result<()> {
    let (Some(stem), Some(name)) = (path.file_stem(), path.file_name()) else { return Ok(()) };
    let actual = path.with_file_name(format!("{}_js", stem.display())).join(name);
    if path.exists() || !actual.is_file() {
        return Ok(());
    }
    let message = format!("there is no such file; give {}, where circom put it", actual.display());
    Err(FileError::new(FileErrorKind::Unreadable, path.display(), message).into())
}
