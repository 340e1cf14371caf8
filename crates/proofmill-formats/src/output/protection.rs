//! Which existing files an output may replace.
//!
//! A ceremony can't be repeated, so a `.zkey`, `.ptau` or `.params` file is replaced only by another
//! of its kind: a development key by any, and others by a ceremony's, which sets aside what would be lost.

use std::fs::File;
use std::path::Path;

use super::{Role, destination::Destination, lineage::is_bellman};
use crate::dev_mark::{Digest, Mark, digest_of};
use crate::file_kind::{FileKind, PARAMS, PTAU, ZKEY};
use crate::source::Scratch;
use crate::{Error, ErrorKind, Result, Source};

fn refusal(path: &Path, replaced: impl std::fmt::Display) -> Error {
    let message = format_args!(
        "this output would replace {replaced}; check the order of the arguments, or give --force to replace it"
    );
    Error::new(ErrorKind::Usage, path.display(), message)
}

/// The file that an output would replace, unless it is absent or empty.
fn existing(destination: &Destination) -> Result<Option<Source<'static>>> {
    let path = &destination.path;
    if destination.file().is_none() || !path.is_file() {
        return Ok(None);
    }
    let old = Source::open(path)
        .map_err(|_| refusal(path, "a file that can't be read, and may be a key"))?;
    Ok(Some(old).filter(|old| old.len() > 0))
}

/// Refuses the first output that would replace what it must not. A key comes before its companions.
pub(super) fn check(destinations: &[Destination]) -> Result<()> {
    let mut companions: Vec<Digest> = Vec::new();
    for destination @ Destination { path, role, .. } in destinations {
        let Some(old) = existing(destination)? else { continue };
        let kind = FileKind::recognise(old.head(&mut Scratch::default())?);
        let description = kind.map_or("a file", |kind| kind.description);
        match (role, kind) {
            (Role::DevZkey, Some(ZKEY)) | (Role::DevParams, Some(PARAMS)) => {
                let Mark::Own(digests) = Mark::of(&old)? else {
                    return Err(refusal(
                        path,
                        format_args!("{description} that isn't marked as a development key"),
                    ));
                };
                companions = digests;
            }
            (Role::Ptau, Some(PTAU)) | (Role::Zkey, Some(ZKEY)) => {}
            (Role::Exchange, Some(PARAMS)) if is_bellman(&old) => {}
            (_, Some(ZKEY | PTAU | PARAMS)) => return Err(refusal(path, description)),
            (Role::DevZkey | Role::DevParams, _) => {
                return Err(refusal(
                    path,
                    format_args!("{description} that is no development key"),
                ));
            }
            (Role::Companion { .. }, _) => {
                let digest = File::open(path).and_then(digest_of);
                if !companions.contains(&digest.map_err(|cause| destination.failure(&cause))?) {
                    return Err(refusal(
                        path,
                        format_args!(
                            "{description} that wasn't written with the development key beside it"
                        ),
                    ));
                }
            }
            (Role::Plain | Role::Secret | Role::Ptau | Role::Zkey | Role::Exchange, _) => {}
        }
    }
    Ok(())
}
