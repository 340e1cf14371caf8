//! Recognising a repeated chain of launches, and keeping its graph.
//!
//! A chain is the same if its kernels, grids and arguments are. The pool hands a repeated job the
//! same blocks each time, so its addresses repeat too.

#![allow(unsafe_code)]

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use proofmill_driver::{Device, Graph};

use super::command::Invocation;

/// A shorter chain gains less than looking it up costs.
pub(crate) const SHORTEST_CHAIN: usize = 3;
/// Building a graph costs as much as tens of launches, so a chain must come back to earn one.
const SIGHTINGS_FOR_A_GRAPH: u8 = 2;
/// Every so many lookups, the chains that weren't seen since the last time are forgotten. That
/// bounds both tables.
const SWEEP_EVERY: usize = 4096;
const MOST_GRAPHS: usize = 512;

struct Known {
    /// Compared in full, since launching another chain's graph would be unsound.
    chain: Vec<Invocation>,
    graph: Graph,
    used: bool,
}

#[derive(Default)]
pub(crate) struct Replays {
    hasher: RandomState,
    /// Only a hash is kept of a chain that hasn't come back, as its arguments may be secret.
    sightings: HashMap<u64, u8>,
    known: HashMap<u64, Known>,
    lookups: usize,
    pub(crate) built: u64,
}

impl Replays {
    /// The graph of a chain that has been seen before. Without one, it is launched step by step.
    pub(crate) fn graph(&mut self, device: &dyn Device, chain: &[&Invocation]) -> Option<Graph> {
        self.lookups += 1;
        if self.lookups.is_multiple_of(SWEEP_EVERY) {
            self.sweep(device);
        }
        let hash = self.hasher.hash_one(chain);
        if let Some(known) = self.known.get_mut(&hash) {
            known.used = true;
            return known.chain.iter().eq(chain.iter().copied()).then_some(known.graph);
        }
        let sightings = self.sightings.entry(hash).or_default();
        *sightings = sightings.saturating_add(1);
        if *sightings != SIGHTINGS_FOR_A_GRAPH || self.known.len() >= MOST_GRAPHS {
            return None;
        }
        let steps: Vec<_> = chain.iter().map(|invocation| invocation.step()).collect();
        // SAFETY: whoever recorded each launch vouched for its arguments.
        let graph = unsafe { device.create_graph(&steps) }.ok()?;
        self.known.insert(
            hash,
            Known { chain: chain.iter().copied().cloned().collect(), graph, used: true },
        );
        self.built += 1;
        Some(graph)
    }

    pub(crate) fn clear(&mut self, device: &dyn Device) {
        self.known.values_mut().for_each(|known| known.used = false);
        self.sweep(device);
    }

    fn sweep(&mut self, device: &dyn Device) {
        self.sightings.clear();
        for (_, unused) in self.known.extract_if(|_, known| !std::mem::take(&mut known.used)) {
            // A graph that can't be destroyed now goes with its device.
            let _ = device.destroy_graph(unused.graph);
        }
    }
}
