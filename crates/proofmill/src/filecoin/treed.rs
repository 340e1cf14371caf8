//! Building a sector's TreeD file.

use std::{io, path::Path, sync::OnceLock};

use proofmill_compute::tree;
use proofmill_formats::output::{Output, Outputs};

use super::{
    Data, Node, height_of, misfit,
    pipeline::{Form, Pipeline, SAY_WHICH},
    tree_file::{file_len, offset_of, require_regular},
    writer::Writer,
};
use crate::{Device, Engine, Error, ErrorKind, Options, Result, engine::Work};

/// How data becomes a sector's leaves. By default it is a file whose bytes are the leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The bytes of leaves. A stream needs it, and so does data that is shorter than its sector.
    pub sector_size: Option<u64>,
    /// Whether the data is a payload, which gets Fr32 padding and is then extended with zeros.
    pub is_unpadded: bool,
    /// Whether the data already has Fr32 padding, as a staged sector does, and is only extended with zeros.
    /// Short data with neither flag is refused.
    pub is_padded: bool,
}

impl Layout {
    /// A pipeline for data in this layout, if what is known of the data fits.
    pub(super) fn settled<'a, 'd>(self, data: &'a Data<'d>) -> Result<Pipeline<'a, 'd>> {
        let (name, known) = (&data.name, data.known_len());
        let form = match (self.is_padded, self.is_unpadded) {
            (false, false) => Form::Sector,
            (true, false) => Form::Padded,
            (false, true) => Form::Payload,
            (true, true) => {
                return Err(misfit(name, "it can't be both padded and unpadded; choose one"));
            }
        };
        let size = self.sector_size.or(known.filter(|_| form == Form::Sector)).ok_or_else(|| {
            misfit(name, "it is empty, a stream or only part of a sector, so the sector's size isn't known; give --sector-size")
        })?;
        let height = height_of(size).ok_or_else(|| {
            let remedy = match self.sector_size {
                Some(_) => "give --sector-size a power of two from 64 up, such as 32GiB",
                None => &format!(
                    "for a file that is shorter than its sector give --sector-size, and {SAY_WHICH}"
                ),
            };
            misfit(name, format_args!("a sector of {size} bytes is impossible; {remedy}"))
        })?;
        let pipeline = Pipeline { data, form, height: Some(height), sink: None };
        known.map_or(Ok(()), |len| pipeline.check_filled(len)).map(|()| pipeline)
    }
}

/// A tree that has been built or checked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tree {
    /// CommD.
    pub root: Node,
    /// The bytes of its leaves.
    pub sector_size: u64,
    /// The device that finished the hashing.
    pub device: Device,
}

/// Writes a sector's tree: the leaves, then each higher row. The file appears whole, or not at all.
/// It doesn't replace a key unless [`Options::force`] is set.
pub fn treed(
    engine: &Engine,
    sector: Data<'_>,
    layout: Layout,
    tree_file: impl AsRef<Path>,
) -> Result<Tree> {
    let (path, pipeline) = (tree_file.as_ref(), layout.settled(&sector)?);
    if sector.is_at(path) {
        return Err(misfit(
            &sector.name,
            format_args!(
                "it is the same file as the output {}; give that a file of its own",
                path.display()
            ),
        ));
    }
    require_regular(path)?;
    let (top, mut outcome) = (pipeline.height.expect("a layout fixes it"), None);
    let outputs = Outputs::prepare(&[Output::plain(path)], &[], engine.options().force)?;
    let written = outputs.write_with(|_, out| {
        if !out.get_ref().metadata()?.is_file() {
            return Err(io::Error::other("a tree needs a regular file"));
        }
        let file = out.get_ref();
        let (writer, ()) = rayon::join(
            || Writer::new(file, file_len(top), &engine.job().cancellation),
            || engine.warm(&Work::new(pipeline.effort(), &[tree::program()])),
        );
        let (writer, failure) = (writer?, OnceLock::new());
        let sink = |height, first, nodes: &[u8]| {
            // Keep the I/O error for `Outputs`, which turns it into a message for the user.
            writer
                .write(offset_of(top, height, first), nodes)
                .map_err(|cause| Error::Usage(failure.get_or_init(|| cause).to_string()))
        };
        let hashed = Pipeline { sink: Some(&sink), ..pipeline }.run(engine);
        failure.into_inner().map_or(Ok(()), Err)?;
        outcome.insert(hashed).as_ref().map(drop).map_err(|error| io::Error::other(error.clone()))
    });
    let hashed = outcome.transpose()?;
    written?;
    let hashed = hashed.expect("the file was written");
    Ok(Tree { root: hashed.root, sector_size: 32 << top, device: hashed.device })
}

/// A replacement for treed_gpu's function. It needs no scratch space, so `buffer` may be empty, and the limit
/// on each GPU's memory may be any size. Other settings come from [`Options::from_env`].
pub fn build_treed(
    in_path: impl AsRef<Path>,
    out_path: impl AsRef<Path>,
    _buffer: &mut [u8],
    cuda_memory_limit: usize,
) -> io::Result<[u8; 32]> {
    let build = || {
        let mut options = Options::from_env()?;
        options.gpu_memory = Some(cuda_memory_limit);
        treed(&Engine::new(options), Data::open(in_path)?, Layout::default(), out_path)
    };
    build().map(|tree| tree.root.0).map_err(|error| match error.kind() {
        ErrorKind::BadInput => io::Error::new(io::ErrorKind::InvalidInput, error),
        _ => io::Error::other(error),
    })
}
