//! Public data that its owner can upload again, so that eviction drops it instead of spilling it.

use std::{ops::Range, sync::Arc};

use super::{Held, Kind, Page, Placement};
use crate::{Buffer, Error, Memory, Region, Secrecy};

const MAX_RESTARTS: usize = 2;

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
        let held = self.try_hold(|buffer| fill(buffer.all()).map(|()| true));
        held.map(|held| held.expect("it was filled"))
    }

    /// Like [`hold`](Self::hold), for a `fill` that is long enough to be paused. If another job needs the
    /// memory meanwhile, the bytes so far become zeros instead of being moved to the host. Once `fill` has
    /// returned it is then called again, though at most twice, so that it always ends.
    pub fn hold_restarting<E: From<Error>>(
        &self,
        fill: impl Fn(Region<'_>) -> Result<(), E>,
    ) -> Result<Held, E> {
        for _ in 0..MAX_RESTARTS {
            let filled =
                |buffer: &Buffer| buffer.queue.while_disposable(buffer, || fill(buffer.all()));
            if let Some(held) = self.try_hold(filled)? {
                return Ok(held);
            }
        }
        self.hold(fill)
    }

    /// `fill` returns whether it has filled the buffer.
    fn try_hold<E: From<Error>>(
        &self,
        fill: impl FnOnce(&Buffer) -> Result<bool, E>,
    ) -> Result<Option<Held>, E> {
        let (id, pages) = (self.ids.start, || self.memory.pages());
        let resident = pages().touch(id);
        let buffer = match resident {
            Some(buffer) => buffer,
            None => {
                // Two threads may both fill it, since waiting for the other could deadlock.
                let buffer = Arc::new(pages().allocate_for(id)?);
                if !fill(&buffer)? {
                    return Ok(None);
                }
                pages().install(id, &buffer);
                buffer
            }
        };
        Ok(Some(Held { range: 0..buffer.bytes, buffer }))
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.memory.pages().remove(self.ids.clone());
    }
}
