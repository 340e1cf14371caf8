//! Working memory that is kept between uses, so that it is cleared only once.

use std::{ops::Range, sync::Arc};

use super::{Held, Kind, Page, Placement};
use crate::{Memory, Result, Secrecy};

/// Bytes on a GPU that matter only while they are held. Otherwise they are the first of their placement
/// to be evicted. If they are secret, that clears them, as does dropping this.
pub struct Scratch {
    memory: Memory,
    ids: Range<usize>,
}

impl Memory {
    /// Scratch on a GPU. It takes no memory until it is held.
    pub fn scratch(
        &self,
        placement: &Placement,
        gpu: usize,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Scratch {
        let last_use = placement.last_use.clone();
        let page = Page { name: "".into(), gpu, bytes, secrecy, kind: Kind::Scratch, last_use };
        Scratch { memory: self.clone(), ids: self.pages().add([page]) }
    }
}

impl Scratch {
    /// Bytes of any value, for commands to write, under a name for errors and timelines. They are those of
    /// the last call if nothing holds them or has evicted them.
    pub fn hold(&mut self, name: &str) -> Result<Held> {
        let (id, mut pages) = (self.ids.start, self.memory.pages());
        drop(pages.touch(id));
        let entry = pages.entry(id);
        entry.page.name = name.into();
        let buffer = Arc::new(match entry.on_gpu.take().and_then(Arc::into_inner) {
            Some(mut buffer) => {
                buffer.name = entry.page.name.clone();
                buffer.queue.clear_failure(&buffer);
                buffer
            }
            None => pages.allocate_for(id)?,
        });
        pages.install(id, &buffer);
        Ok(Held { range: 0..buffer.bytes, buffer })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.memory.pages().remove(self.ids.clone());
    }
}
