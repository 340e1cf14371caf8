//! Reading and checking a TreeD file.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use parking_lot::Mutex;
use proofmill_formats::Kind;

use super::{
    Data, InclusionProof, Layout, Node,
    data::{open, read_failure},
    height_of, misfit,
    pipeline::Pipeline,
};
use crate::{Device, Engine, Error, Result, Source};

pub(super) fn file_len(top: u32) -> u64 {
    (64 << top) - 32
}

/// Where a node is in the file of a tree whose root has the height `top`.
pub(super) fn offset_of(top: u32, height: u32, index: u64) -> u64 {
    (64 << top) - (64 << (top - height)) + 32 * index
}

/// A tree file needs random access. Call this before opening, which could block on a pipe.
pub(super) fn require_regular(path: &Path) -> Result<()> {
    if path.exists() && !path.is_file() && !path.is_dir() {
        let message = "a tree needs a regular file, not a pipe or a device; give it one";
        return Err(misfit(&path.display().to_string(), message));
    }
    Ok(())
}

/// The error message for a file whose length fits no tree.
fn objection(path: &Path, len: u64) -> String {
    match Source::open(path).and_then(|file| Kind::of_source(&file)) {
        Ok(Kind::Foreign(what, remedy)) => {
            format!("no tree has {len} bytes, and it seems to be {what}; {remedy}")
        }
        _ => format!(
            "no tree has {len} bytes, so it is cut short or is something else; build it again"
        ),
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

/// A sector's tree on disk.
#[derive(Debug)]
pub struct TreeFile {
    name: String,
    file: File,
    top: u32,
}

impl TreeFile {
    /// Opens a tree file, and checks only its length.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        require_regular(path.as_ref())?;
        let (name, file) = (path.as_ref().display().to_string(), open(path.as_ref())?);
        let len = file.metadata().map_err(|cause| read_failure(&name, &cause))?.len();
        let top = height_of(len / 2 + 16).filter(|&top| file_len(top) == len);
        let top = top.ok_or_else(|| misfit(&name, objection(path.as_ref(), len)))?;
        Ok(Self { name, file, top })
    }

    /// The bytes of its leaves.
    pub fn sector_size(&self) -> u64 {
        32 << self.top
    }

    fn read(&self, height: u32, first: u64, nodes: &mut [u8]) -> Result<()> {
        self.file
            .read_exact_at(nodes, offset_of(self.top, height, first))
            .map_err(|cause| read_failure(&self.name, &cause))
    }

    /// A node, by its height above the leaves and its number in that row.
    pub fn node(&self, height: u32, index: u64) -> Result<Node> {
        if height > self.top || index >> (self.top - height) != 0 {
            return Err(Error::Usage(format!(
                "{}: a tree of height {} has no node {index} at height {height}",
                self.name, self.top
            )));
        }
        let mut node = Node::default();
        self.read(height, index, &mut node.0).map(|()| node)
    }

    /// CommD, as the file has it.
    pub fn root(&self) -> Result<Node> {
        self.node(self.top, 0)
    }

    /// A node's Merkle path, verified against the file's root. A piece of padded size P at byte x is node x/P
    /// at height log₂(P/32).
    pub fn inclusion_proof(&self, height: u32, index: u64) -> Result<InclusionProof> {
        let node = self.node(height, index)?;
        let siblings = (height..self.top).map(|row| self.node(row, index >> (row - height) ^ 1));
        let proof = InclusionProof { index, siblings: siblings.collect::<Result<_>>()? };
        if !proof.verifies(node, 32 << height, self.root()?, self.sector_size()) {
            return Err(misfit(
                &self.name,
                format_args!(
                    "the path from node {index} at height {height} doesn't lead to the root; build the tree again"
                ),
            ));
        }
        Ok(proof)
    }

    /// Rebuilds the tree from `sector`, or else from the file's own leaves, and compares every node. The
    /// first mismatch in file order gives [`Error::BadNode`].
    pub fn check(&self, engine: &Engine, sector: Option<(Data<'_>, Layout)>) -> Result<Tree> {
        let own = || {
            self.file.try_clone().map(|file| {
                (Data::start_of(&self.name, file, self.sector_size()), Layout::default())
            })
        };
        let (data, mut layout) =
            sector.map_or_else(own, Ok).map_err(|cause| read_failure(&self.name, &cause))?;
        if *layout.sector_size.get_or_insert(self.sector_size()) != self.sector_size() {
            return Err(misfit(
                &self.name,
                format_args!(
                    "it is the tree of a sector of {} bytes; give that size, or none",
                    self.sector_size()
                ),
            ));
        }
        let (pipeline, first_bad) = (layout.settled(&data)?, Mutex::new(None));
        let compare = |height: u32, first: u64, nodes: &[u8]| {
            let mut stored = vec![0; nodes.len()];
            self.read(height, first, &mut stored)?;
            let differing = (stored != nodes)
                .then(|| stored.iter().zip(nodes).position(|(a, b)| a != b))
                .flatten();
            let mut first_bad = first_bad.lock();
            *first_bad = differing
                .map(|byte| (height, first + byte as u64 / 32))
                .into_iter()
                .chain(*first_bad)
                .min();
            Ok(())
        };
        let hashed = Pipeline { sink: Some(&compare), ..pipeline }.run(engine)?;
        let Some((row, index)) = first_bad.into_inner() else {
            return Ok(Tree {
                root: hashed.root,
                sector_size: self.sector_size(),
                device: hashed.device,
            });
        };
        // The node's children come earlier and so match. Rehash them on the host, in case the GPU was wrong.
        if row > 0
            && Node::parent(self.node(row - 1, 2 * index)?, self.node(row - 1, 2 * index + 1)?)
                == self.node(row, index)?
        {
            return Err(Error::WrongResult(hashed.device.to_string()));
        }
        Err(Error::BadNode {
            file: self.name.clone(),
            row,
            index,
            offset: offset_of(self.top, row, index),
        })
    }
}
