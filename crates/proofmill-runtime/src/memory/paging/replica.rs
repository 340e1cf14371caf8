//! Public data that its owner can upload again, so that eviction drops it instead of spilling it.

use std::ops::Range;

use super::{Held, Kind, Page, Placement};
use crate::{Error, Memory, Region, Secrecy};

/// A GPU's cached copy of public data, kept while there is room for it.
pub struct Replica {
    memory: Memory,
    ids: Range<usize>,
}

impl Memory {
    /// A replica on a GPU. It takes no memory until it is held.
    pub fn replica(&self, placement: &Placement, gpu: usize, name: &str, bytes: usize) -> Replica {
        let (name, last_use) = (name.into(), placement.last_use.clone());
        let page =
            Page { name, gpu, bytes, secrecy: Secrecy::Public, kind: Kind::Replica, last_use };
        Replica { memory: self.clone(), ids: self.pages().add([page]) }
    }

    /// A temporary buffer of public bytes. `fill` must record the commands that write them.
    ///
    /// Calls cycle through [`STREAM_BUFFERS`](crate::STREAM_BUFFERS) buffers of at least `capacity`
    /// bytes on each GPU, so an upload overlaps the kernels that read the previous one.
    pub fn stream<E: From<Error>>(
        &self,
        gpu: usize,
        bytes: usize,
        capacity: usize,
        fill: impl FnOnce(Region<'_>) -> Result<(), E>,
    ) -> Result<Held, E> {
        let buffer = self.pages().stream_buffer(gpu, capacity.max(bytes))?;
        let held = Held { buffer, range: 0..bytes };
        fill(held.region()).map(|()| held)
    }
}

impl Replica {
    /// Keeps the replica on its GPU. If it isn't there, `fill` must record its upload.
    pub fn hold<E: From<Error>>(
        &self,
        fill: impl FnOnce(Region<'_>) -> Result<(), E>,
    ) -> Result<Held, E> {
        let (id, pages) = (self.ids.start, || self.memory.pages());
        let resident = pages().touch(id);
        let buffer = match resident {
            Some(buffer) => buffer,
            None => {
                // Two threads may both fill it, since waiting for the other could deadlock.
                let buffer = pages().allocate_for(id)?;
                fill(buffer.all())?;
                pages().install(id, &buffer);
                buffer
            }
        };
        Ok(Held { range: 0..buffer.bytes, buffer })
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.memory.pages().remove(self.ids.clone());
    }
}
