//! Replaying repeated chains of launches as CUDA graphs.
//!
//! Two chains are equal if their kernels, grids and arguments are. The pool gives a repeated job
//! the same blocks each time, so its pointer arguments repeat too.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use proofmill_driver::{Device, Graph, Graphs};

use super::command::Invocation;

/// For a shorter chain, the lookup costs more than the graph saves.
pub(crate) const MIN_CHAIN: usize = 3;
/// Building a graph costs as much as tens of launches, so only a repeated chain gets one.
const MIN_SIGHTINGS: u8 = 2;
/// After this many lookups, the chains not seen since the previous sweep are forgotten. That bounds
/// both tables.
const SWEEP_EVERY: usize = 4096;
const MAX_GRAPHS: usize = 512;

struct CachedGraph {
    /// Compared in full, since launching another chain's graph would be unsound.
    chain: Vec<Invocation>,
    graph: Graph,
    used: bool,
}

#[derive(Default)]
pub(crate) struct GraphCache {
    hasher: RandomState,
    /// How often each chain without a graph was seen. Only its hash is kept, since its arguments
    /// may be secret.
    sightings: HashMap<u64, u8>,
    known: HashMap<u64, CachedGraph>,
    lookups: usize,
    pub(crate) built: u64,
}

impl GraphCache {
    /// The chain's graph, if the device has graphs and the chain has been seen before. `None` means launch each step.
    pub(crate) fn graph(&mut self, device: &dyn Device, chain: &[&Invocation]) -> Option<Graph> {
        let graphs = device.graphs()?;
        self.lookups += 1;
        if self.lookups.is_multiple_of(SWEEP_EVERY) {
            self.sweep(graphs);
        }
        let hash = self.hasher.hash_one(chain);
        if let Some(known) = self.known.get_mut(&hash) {
            known.used = true;
            return known.chain.iter().eq(chain.iter().copied()).then_some(known.graph);
        }
        let sightings = self.sightings.entry(hash).or_default();
        *sightings = sightings.saturating_add(1);
        if *sightings != MIN_SIGHTINGS || self.known.len() >= MAX_GRAPHS {
            return None;
        }
        let steps: Vec<_> = chain.iter().map(|invocation| invocation.step()).collect();
        // SAFETY: whoever recorded each launch vouched for its arguments.
        let graph = unsafe { graphs.create_graph(&steps) }.ok()?;
        self.known.insert(
            hash,
            CachedGraph { chain: chain.iter().copied().cloned().collect(), graph, used: true },
        );
        self.built += 1;
        Some(graph)
    }

    pub(crate) fn clear(&mut self, device: &dyn Device) {
        self.known.values_mut().for_each(|known| known.used = false);
        device.graphs().inspect(|&graphs| self.sweep(graphs));
    }

    fn sweep(&mut self, graphs: &dyn Graphs) {
        self.sightings.clear();
        for (_, unused) in self.known.extract_if(|_, known| !std::mem::take(&mut known.used)) {
            // A graph that can't be destroyed now is destroyed with its device.
            let _ = graphs.destroy_graph(unused.graph);
        }
    }
}
