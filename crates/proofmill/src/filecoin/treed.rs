//! Building a sector's TreeD file.

use std::{io, path::Path, sync::OnceLock};

use proofmill_compute::tree;
use proofmill_formats::output::{Output, Outputs};

use super::{
    Data, Layout, Tree, misfit,
    pipeline::Pipeline,
    tree_file::{file_len, offset_of, require_regular},
    writer::Writer,
};
use crate::{Engine, Error, ErrorKind, Options, Result, engine::Work};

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
