//! Writing a set of files so that either all of them appear, whole, or none does.

mod destination;
mod drafts;
mod lineage;
mod protection;
mod replace;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::{Result, dev_mark};
use destination::{Destination, Target};
use replace::Staged;

/// What an output holds, which decides its mode and what it may replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An ordinary file, which may replace anything but a key or a `.ptau`.
    Plain,
    /// Like `Plain`, but only its owner can read it.
    Secret,
    /// A [marked](dev_mark) development `.zkey`, which may replace only another marked `.zkey`.
    DevZkey,
    /// A marked `.params` file, which may replace only another marked `.params` file.
    DevParams,
    /// A ceremony's `.ptau`, which may replace another. See [`Outputs::write_drafts`] for what is then kept.
    Ptau,
    /// A key from a setup or a ceremony, which may likewise replace another `.zkey`.
    Zkey,
    /// A challenge, a response or bellman's parameters.
    Exchange,
    /// A file written together with a development key, and listed after it. It may replace only a companion
    /// of the old key.
    Companion {
        /// Whether only its owner can read it.
        is_secret: bool,
    },
}

impl Role {
    fn is_secret(self) -> bool {
        matches!(self, Self::Secret | Self::Companion { is_secret: true })
    }
}

/// A file to be written.
#[derive(Clone, Copy, Debug)]
pub struct Output<'a> {
    /// The file's path.
    pub path: &'a Path,
    /// What it holds.
    pub role: Role,
}

impl<'a> Output<'a> {
    /// An output that is neither a secret nor a key.
    pub fn plain(path: &'a Path) -> Self {
        Self { path, role: Role::Plain }
    }
}

/// The files that a job will write.
///
/// A secret gets the mode 0600. Other new files get the mode that the umask gives, and replaced ones keep
/// theirs. A symbolic link's target is replaced, not the link. What can't be replaced, such as
/// `/dev/stdout`, `/dev/null` or a named pipe, is written directly, after everything else has succeeded.
#[derive(Debug)]
pub struct Outputs {
    destinations: Vec<Destination>,
    force: bool,
}

impl Outputs {
    /// Checks that `outputs` are writable and distinct from each other and from `inputs`. Without `force`,
    /// also checks that each [may replace](Role) the existing file. This leaves nothing on disk, so call it
    /// before the long work.
    pub fn prepare(outputs: &[Output<'_>], inputs: &[&Path], force: bool) -> Result<Self> {
        let mut destinations: Vec<Destination> = Vec::new();
        for output in outputs {
            let destination = Destination::resolve(output)?;
            let clash = |role, other: &Path| {
                let other = other.display();
                destination
                    .misuse(format_args!("this output is the same file as the {role} {other}"))
            };
            if let Some(input) = inputs.iter().find(|input| destination.is_file(input)) {
                return Err(clash("input", input));
            }
            if let Some(other) = destinations.iter().find(|other| destination.collides(other)) {
                return Err(clash("output", &other.path));
            }
            destinations.push(destination);
        }
        let outputs = Self { destinations, force };
        outputs.check_protection()?;
        for destination in &outputs.destinations {
            if let Some(path) = destination.file() {
                replace::check_writable(path).map_err(|cause| destination.failure(&cause))?;
            }
        }
        Ok(outputs)
    }

    fn check_protection(&self) -> Result<()> {
        if self.force { Ok(()) } else { protection::check(&self.destinations) }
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

    /// Like [`write_with`](Self::write_with), but rolls back unless the caller calls [`Written::keep`].
    pub fn write_provisionally(
        self,
        mut produce: impl FnMut(usize, &mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<Written> {
        let mut fill = |index, file: &File, companions: &[dev_mark::Digest]| {
            let mut out = BufWriter::new(file);
            produce(index, &mut out)?;
            companions.iter().try_for_each(|digest| dev_mark::write_companion(&mut out, digest))?;
            out.flush()
        };

        let (mut staged, mut streams, mut digests) = (Vec::new(), Vec::new(), Vec::new());
        // Companions come first, since a key's mark has their digests.
        let is_companion =
            |destination: &Destination| matches!(destination.role, Role::Companion { .. });
        let mut order = Vec::from_iter(self.destinations.iter().enumerate());
        order.sort_by_key(|(_, destination)| !is_companion(destination));
        for (index, destination @ Destination { role, target, .. }) in order {
            let failure = |cause| destination.failure(&cause);
            match target {
                Target::File(path) => {
                    let is_key = matches!(role, Role::DevZkey | Role::DevParams);
                    let companions = if is_key { &digests[..] } else { &[] };
                    let file =
                        Staged::write(path, role.is_secret(), |file| fill(index, file, companions));
                    let file = file.map_err(failure)?;
                    if is_companion(destination) {
                        digests.push(file.open().and_then(dev_mark::digest_of).map_err(failure)?);
                    }
                    staged.push((destination, file));
                }
                Target::Stream(stream) => streams.push((index, destination, stream)),
            }
        }

        // A key may have appeared at one of the paths since `prepare`.
        self.check_protection()?;
        // Returning early drops these, which puts the old files back.
        let mut installed = Vec::new();
        for (destination, file) in staged {
            installed.push(file.install().map_err(|cause| destination.failure(&cause))?);
        }
        for (index, destination, stream) in streams {
            let written = stream.open().and_then(|file| fill(index, &file, &[]));
            written.map_err(|cause| destination.failure(&cause))?;
        }
        Ok(Written(installed))
    }
}

/// Whole files under their final names. Dropping this puts the old ones back.
#[must_use]
pub struct Written(Vec<replace::Installed>);

impl Written {
    /// Commits the new files, and deletes the backups of the old ones.
    pub fn keep(self) {
        self.0.into_iter().for_each(replace::Installed::keep);
    }
}
