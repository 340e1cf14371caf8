//! Writing a set of files so that either all of them appear, whole, or none does.

mod destination;
mod replace;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::Result;
use destination::{Destination, Target};
use replace::Staged;

/// The files that a job will write.
///
/// New files get the mode that the umask gives, and replaced ones keep theirs. A symbolic link's
/// target is replaced, not the link. What can't be replaced, such as `/dev/stdout`, `/dev/null` or
/// a named pipe, is written directly, after everything else has succeeded.
#[derive(Debug)]
pub struct Outputs {
    destinations: Vec<Destination>,
}

impl Outputs {
    /// Checks that `outputs` can be written, and that none is another of them or one of `inputs`.
    /// It leaves nothing on disk, so call it before the long work.
    pub fn prepare<P: AsRef<Path>>(outputs: &[P], inputs: &[P]) -> Result<Self> {
        let mut destinations: Vec<Destination> = Vec::new();
        for path in outputs {
            let destination = Destination::resolve(path.as_ref())?;
            let clash = |role, other: &Path| {
                let other = other.display();
                destination
                    .misuse(format_args!("this output is the same file as the {role} {other}"))
            };
            if let Some(input) = inputs.iter().find(|input| destination.is_file(input.as_ref())) {
                return Err(clash("input", input.as_ref()));
            }
            if let Some(other) = destinations.iter().find(|other| destination.collides(other)) {
                return Err(clash("output", &other.path));
            }
            destinations.push(destination);
        }
        for destination in &destinations {
            if let Target::File(path) = &destination.target {
                replace::check_writable(path).map_err(|cause| destination.failure(&cause))?;
            }
        }
        Ok(Self { destinations })
    }

    /// Writes each output's contents, given in the same order as the paths.
    ///
    /// # Panics
    ///
    /// If there aren't as many contents as outputs.
    pub fn write(self, contents: &[impl AsRef<[u8]>]) -> Result<()> {
        assert_eq!(contents.len(), self.destinations.len(), "each output needs its contents");
        self.write_with(|index, out| out.write_all(contents[index].as_ref()))
    }

    /// Calls `produce` once for each output, with its index among the paths and a writer for it.
    ///
    /// After a failure every file is as it was, and no temporary file is left.
    pub fn write_with(
        self,
        produce: impl FnMut(usize, &mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<()> {
        self.write_provisionally(produce).map(Written::keep)
    }

    /// Like [`write_with`](Self::write_with), for a caller with more to do that may yet fail.
    pub fn write_provisionally(
        self,
        mut produce: impl FnMut(usize, &mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<Written> {
        let mut fill = |index, file: &File| {
            let mut out = BufWriter::new(file);
            produce(index, &mut out)?;
            out.flush()
        };

        let mut staged = Vec::new();
        let mut streams = Vec::new();
        for (index, destination) in self.destinations.iter().enumerate() {
            match &destination.target {
                Target::File(path) => {
                    let file = Staged::write(path, |file| fill(index, file));
                    staged.push((destination, file.map_err(|cause| destination.failure(&cause))?));
                }
                Target::Stream(stream) => streams.push((index, destination, stream)),
            }
        }

        // Returning early drops these, which puts the old files back.
        let mut installed = Vec::new();
        for (destination, file) in staged {
            installed.push(file.install().map_err(|cause| destination.failure(&cause))?);
        }
        for (index, destination, stream) in streams {
            let written = stream.open().and_then(|file| fill(index, &file));
            written.map_err(|cause| destination.failure(&cause))?;
        }
        Ok(Written(installed))
    }
}

/// Whole files under their final names. Dropping this puts the old ones back.
#[must_use]
pub struct Written(Vec<replace::Installed>);

impl Written {
    /// Lets go of the old files.
    pub fn keep(self) {
        self.0.into_iter().for_each(replace::Installed::keep);
    }
}
