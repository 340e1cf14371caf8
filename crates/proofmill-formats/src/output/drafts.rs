//! Outputs that are written in any order and read back, as a ceremony's are.

use std::io::{self, Seek};
use std::path::PathBuf;

use tempfile::NamedTempFile;

use super::destination::{Destination, Target};
use super::lineage::would_be_lost;
use super::replace::{self, Staged};
use super::{Outputs, Written};
use crate::Error;
use crate::ceremony::Draft;

impl Outputs {
    /// Lends `produce` a draft of each output, and then puts them all in place. A stream's draft is in the
    /// folder for temporary files.
    ///
    /// Without `force`, an old file that has a contribution which the new one lacks is kept under another
    /// name. Each such pair of an output and that name is returned. After a failure every file is as it was.
    pub fn write_drafts<T, E: From<Error>>(
        self,
        is_cancelled: &(dyn Fn() -> bool + Sync),
        produce: impl FnOnce(&[Draft<'_>]) -> Result<T, E>,
    ) -> Result<(T, Vec<[PathBuf; 2]>), E> {
        let temporary = |destination: &Destination| {
            let file = destination
                .file()
                .map_or_else(NamedTempFile::new, |path| replace::temporary_beside(path, false));
            file.map_err(|cause| destination.failure(&cause))
        };
        let files: Vec<_> = self.destinations.iter().map(temporary).collect::<Result<_, _>>()?;
        let drafts = files.iter().zip(&self.destinations).map(|(file, to)| Draft {
            file: file.as_file(),
            path: &to.path,
            is_cancelled,
        });
        let product = produce(&Vec::from_iter(drafts))?;

        // Another run may have written to one of the paths since `prepare`.
        self.check_protection()?;
        let (mut installed, mut set_aside) = (Vec::new(), Vec::new());
        for (destination, mut file) in self.destinations.iter().zip(files) {
            let finish = || match &destination.target {
                Target::Stream(stream) => file
                    .rewind()
                    .and_then(|()| io::copy(file.as_file_mut(), &mut stream.open()?))
                    .map(drop),
                Target::File(path) => {
                    let new = file.path().to_owned();
                    let staged = Staged::of(path, file)?;
                    if !self.force && path.exists() && would_be_lost(path, &new) {
                        set_aside.push([destination.path.clone(), replace::set_aside(path)?]);
                    }
                    staged.install().map(|file| installed.push(file))
                }
            };
            finish().map_err(|cause| destination.failure(&cause))?;
        }
        Written(installed).keep();
        Ok((product, set_aside))
    }
}
