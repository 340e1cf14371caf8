//! What the verifiers of both phases share.

use std::fmt::Display;

use proofmill_formats::{ErrorKind as FileErrorKind, ceremony::Note};

use super::{Contribution, Hash, contributor::MAX_BEACON_EXPONENT};
use crate::{Error, FileError, Result, Source};

/// What a verification demands and allows, beyond the usual.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Checks {
    /// Contributions that must be there, by the hashes that their contributors were shown. Without any, a
    /// file that one person made alone passes too.
    pub expected: Vec<Hash>,
    /// Whether to recompute beacons that take more than 2^32 hashes in all.
    pub long_beacons: bool,
}

pub(super) fn failure(file: &Source<'_>, cause: impl Display) -> Error {
    Error::Unverified(
        FileError::new(
            FileErrorKind::InvalidValue,
            file.name(),
            format_args!("verification failed: {cause}; don't use the file"),
        )
        .to_string(),
    )
}

/// To a verifier, a point off its curve or outside its subgroup is a finding like any other.
pub(super) fn as_finding(error: Error) -> Error {
    match error {
        Error::File(cause) if cause.kind() == FileErrorKind::InvalidValue => {
            Error::Unverified(cause.to_string())
        }
        other => other,
    }
}

/// Why anyone knows a file's secrets, if that is so.
pub(super) fn exposure<'a>(notes: impl IntoIterator<Item = &'a Note>) -> Option<String> {
    let mut notes = notes.into_iter().peekable();
    let has = if notes.peek().is_none() { "no contribution" } else { "only beacons" };
    notes.all(|note| note.beacon.is_some()).then(|| {
        format!("it has {has}, so its secrets are public and anyone can forge proofs under it")
    })
}

pub(super) fn warn_if_public<'a>(file: &Source<'_>, notes: impl IntoIterator<Item = &'a Note>) {
    if let Some(cause) = exposure(notes) {
        tracing::warn!("{} is for development only: {cause}", file.name().escape_debug());
    }
}

pub(super) fn require_secret<'a>(
    file: &Source<'_>,
    notes: impl IntoIterator<Item = &'a Note>,
) -> Result<()> {
    exposure(notes).map_or(Ok(()), |cause| Err(failure(file, cause)))
}

impl Checks {
    /// Refuses beacons that would take too long, before any work is done.
    pub(super) fn admit<'a>(
        &self,
        file: &Source<'_>,
        notes: impl IntoIterator<Item = &'a Note>,
    ) -> Result<()> {
        let mut hashes = 0.0;
        for (number, beacon) in
            (1..).zip(notes).filter_map(|(number, note)| Some((number, note.beacon.as_ref()?)))
        {
            hashes += f64::from(beacon.exponent).exp2();
            let way_out = match beacon.exponent {
                64.. => "no tool makes that, so fetch the file again",
                _ if !self.long_beacons && hashes > f64::from(MAX_BEACON_EXPONENT).exp2() => {
                    "give --long-beacons to wait for them"
                }
                _ => continue,
            };
            let message = format_args!(
                "the beacon of contribution {number} takes 2^{} hashes in a row, which is too long to check; {way_out}",
                beacon.exponent
            );
            return Err(FileError::new(FileErrorKind::Malformed, file.name(), message).into());
        }
        Ok(())
    }

    pub(super) fn find_expected(
        &self,
        file: &Source<'_>,
        contributions: &[Contribution],
    ) -> Result<()> {
        let absent =
            self.expected.iter().find(|&hash| contributions.iter().all(|one| one.hash != *hash));
        absent.map_or(Ok(()), |hash| {
            Err(failure(file, format_args!("no contribution has the expected hash {hash}")))
        })
    }
}
