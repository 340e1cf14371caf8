//! Hashing data of any length, a chunk at a time.
//!
//! Each lane is a thread that reads a chunk, hashes its subtrees on the device, finishes the chunk's tree on
//! the host, and sends its rows to the sink. The lanes' stages overlap, and only each chunk's root is kept.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use proofmill_compute::{
    Cpu,
    tree::{
        self, Hasher, NODE_BYTES, SUBTREE_BYTES, SUBTREE_HEIGHT, SubtreeRows, TreeBackend, hash_row,
    },
};
use proofmill_runtime::Error as RuntimeError;

use super::{
    Data, Node,
    data::{is_fr32, pad_in_place},
    unpadded,
};
use crate::{
    Device, Engine, Error, Job, Result,
    engine::{Effort, Place, Work, with_backend},
};

const CHUNK_HEIGHT: u32 = 17;
const CHUNK_BYTES: usize = NODE_BYTES << CHUNK_HEIGHT;
const PART_BYTES: usize = 256 << 10;
/// Each lane holds a chunk, its rows, and a window of the output in memory.
const MAX_LANES: usize = 32;
const CORE_BYTES_PER_SECOND: f64 = 6e8;

/// The remedy for data that is shorter than its sector.
pub(super) const SAY_WHICH: &str = "give --padded if it has its Fr32 padding already, as a staged sector does, \
    or --unpadded if it is a payload that needs it; the two give different roots";

/// Receives consecutive nodes of one row: their height, the index of the first, and their bytes.
pub(super) type Sink<'a> = &'a (dyn Fn(u32, u64, &[u8]) -> Result<()> + Sync);

/// How data becomes leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// The data is all of the leaves.
    Sector,
    /// The data is the first leaves, and the rest are zeros.
    Padded,
    /// The data gets Fr32 padding, and the remaining leaves are zeros.
    Payload,
}

#[derive(Clone, Copy)]
pub(super) struct Pipeline<'a, 'd> {
    pub(super) data: &'a Data<'d>,
    pub(super) form: Form,
    /// The tree's height, if fixed. Data that doesn't fit is then an error.
    pub(super) height: Option<u32>,
    /// Receives every node at least once, if the height is fixed.
    pub(super) sink: Option<Sink<'a>>,
}

pub(super) struct Hashed {
    pub(super) root: Node,
    pub(super) height: u32,
    pub(super) len: u64,
    pub(super) device: Device,
}

/// The read position, which survives a fallback to another device.
#[derive(Default)]
struct Progress {
    next_chunk: u64,
    /// A stream's length, once it has ended.
    end: Option<u64>,
}

#[derive(Default)]
struct Results {
    roots: Vec<Node>,
    /// The first node of each row of the first chunk, one of which is a small tree's root.
    spine: [Node; CHUNK_HEIGHT as usize + 1],
}

struct Run<'a, 'd> {
    pipeline: &'a Pipeline<'a, 'd>,
    job: &'a Job,
    progress: Mutex<Progress>,
    results: Mutex<Results>,
    /// Whether a leaf has been seen that Fr32 padding can't have made.
    has_wide_leaf: AtomicBool,
}

fn first_node(row: &[u8], height: u32) -> Node {
    row.first_chunk().map_or(Node::zero(height), |&node| Node(node))
}

/// Hashes a row into the next. The row is implicitly padded with roots of zeros, which need no hashing.
fn row_above(row: &[u8], height: u32) -> Vec<u8> {
    let (pairs, last) = row.split_at(row.len() / (2 * NODE_BYTES) * 2 * NODE_BYTES);
    let mut above = vec![0; pairs.len() / 2];
    hash_row(&mut above, pairs);
    above.extend(
        last.first_chunk().iter().flat_map(|&&node| Node::parent(Node(node), Node::zero(height)).0),
    );
    above
}

impl Pipeline<'_, '_> {
    /// How much of the data is in this many bytes of leaves.
    fn payload(&self, leaf_bytes: u64) -> u64 {
        if self.form == Form::Payload { unpadded(leaf_bytes) } else { leaf_bytes }
    }

    fn check_fits(&self, len: u64) -> Result<()> {
        match self.height.map(|height| (NODE_BYTES as u64) << height) {
            Some(size) if len > self.payload(size) => Err(super::misfit(
                &self.data.name,
                format_args!(
                    "it has more than the {} bytes that fit a size of {size}; give a larger size",
                    self.payload(size)
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Refuses a short sector: only the caller knows whether it has been padded.
    pub(super) fn check_filled(&self, len: u64) -> Result<()> {
        match self.height.map(|height| (NODE_BYTES as u64) << height) {
            Some(size) if len < size && self.form == Form::Sector => Err(super::misfit(
                &self.data.name,
                format_args!("it has {len} of the sector's {size} bytes; {SAY_WHICH}"),
            )),
            _ => Ok(()),
        }
    }

    /// Sends `width` nodes of a row to the sink: `nodes`, padded with roots of zeros.
    fn emit(&self, height: u32, first: u64, width: u64, nodes: &[u8]) -> Result<()> {
        let (Some(sink), Some(top)) = (self.sink, self.height.filter(|&top| top >= height)) else {
            return Ok(());
        };
        let width = width.min(1 << (top - height));
        let given = width.min((nodes.len() / NODE_BYTES) as u64);
        sink(height, first, &nodes[..given as usize * NODE_BYTES])?;
        if given < width {
            sink(height, first + given, &Node::zero(height).0.repeat((width - given) as usize))?;
        }
        Ok(())
    }

    /// The estimated CPU time. A stream counts as zero, since it arrives more slowly than the CPU hashes.
    pub(super) fn effort(&self) -> Effort {
        Effort::Once(Duration::from_secs_f64(
            self.data.known_len().unwrap_or(0) as f64 / CORE_BYTES_PER_SECOND,
        ))
    }

    pub(super) fn run(&self, engine: &Engine) -> Result<Hashed> {
        let known = self.data.known_len();
        known.map(|len| self.check_fits(len)).transpose()?;
        let run = Run {
            pipeline: self,
            job: engine.job(),
            progress: Mutex::default(),
            results: Mutex::default(),
            has_wide_leaf: AtomicBool::new(false),
        };
        let device = engine.run(&Work::new(self.effort(), &[tree::program()]), |place| {
            let outcome = place.within_memory(|place| run.on(place));
            place.trim();
            outcome.map(|()| place.device())
        })?;

        let (len, Results { roots, spine }) =
            (known.or(run.progress.lock().end), std::mem::take(&mut *run.results.lock()));
        let len = len.expect("the data has ended");
        self.check_filled(len)?;
        if run.has_wide_leaf.into_inner() {
            tracing::warn!(
                "{}: some leaves have over 254 bits, so this is no Fr32 data, and Filecoin can't seal it; \
                 if it is a payload, give --unpadded",
                self.data.name.escape_debug()
            );
        }
        let top = self.height.unwrap_or(len.div_ceil(127).next_power_of_two().ilog2() + 2);
        let mut row = Vec::from_iter(roots.iter().flat_map(|root| root.0));
        for height in CHUNK_HEIGHT + 1..=top {
            row = row_above(&row, height - 1);
            self.emit(height, 0, u64::MAX, &row)?;
        }
        let root = spine.get(top as usize).copied().unwrap_or(first_node(&row, top));
        Ok(Hashed { root, height: top, len, device })
    }
}

impl Run<'_, '_> {
    /// Resumes where the previous device stopped. Every chunk that it finished has been checked.
    fn on(&self, place: &Place) -> Result<()> {
        let (hasher, stops) = (
            with_backend!(place, backend => backend.tree_hasher(MAX_LANES))?,
            AtomicBool::new(false),
        );
        let stopping = |outcome: Result<()>| outcome.inspect_err(|_| stops.store(true, Relaxed));
        let outcomes: Vec<_> = thread::scope(|scope| {
            let (hasher, stops, stopping) = (&hasher, &stops, &stopping);
            let (mut lanes, mut watched) = (Vec::new(), Ok(()));
            for lane in 0..hasher.lanes() {
                let work = move || stopping(self.lane(place, hasher, lane, stops));
                match thread::Builder::new().spawn_scoped(scope, work) {
                    Ok(lane) => lanes.push(lane),
                    // One lane can hash all of the data.
                    Err(_) if !lanes.is_empty() => break,
                    Err(cause) => return vec![Err(RuntimeError::Thread(cause.to_string()).into())],
                }
            }
            while watched.is_ok() && !lanes.iter().all(|lane| lane.is_finished()) {
                thread::sleep(Duration::from_millis(1));
                watched = stopping(hasher.give_way().map_err(Error::from));
            }
            let joined = lanes
                .into_iter()
                .map(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            joined.chain([watched]).collect()
        });
        // An I/O error has lost a chunk, so it takes precedence over device errors, which would be retried.
        let errors = outcomes.into_iter().filter_map(Result::err);
        errors.min_by_key(Error::blames_device).map_or(Ok(()), Err)
    }

    /// Turns the first `len` bytes of data into leaves, and returns their length.
    fn make_leaves(&self, buffer: &mut [u8], len: usize) -> usize {
        if self.pipeline.form == Form::Payload {
            return pad_in_place(buffer, len);
        }
        if !self.has_wide_leaf.load(Relaxed) && !is_fr32(&buffer[..len]) {
            self.has_wide_leaf.store(true, Relaxed);
        }
        len
    }

    /// Reads a chunk of a file, and pads each part while it is still in the core's cache.
    fn read_file(&self, chunk: u64, buffer: &mut [u8]) -> Result<usize> {
        let (pipeline, mut len) = (self.pipeline, 0);
        let each = pipeline.payload(PART_BYTES as u64);
        for (part, number) in
            buffer.chunks_mut(PART_BYTES).zip(chunk * (CHUNK_BYTES / PART_BYTES) as u64..)
        {
            let read = pipeline.data.read(
                number * each,
                &mut part[..each as usize],
                &self.job.cancellation,
            )?;
            len += self.make_leaves(part, read);
        }
        Ok(len)
    }

    /// Takes the next chunk, and returns its number and how many bytes of leaves it has.
    fn read(&self, buffer: &mut [u8]) -> Result<Option<(u64, usize)>> {
        let (pipeline @ &Pipeline { data, height, sink, .. }, mut progress) =
            (self.pipeline, self.progress.lock());
        let (chunk, each) = (progress.next_chunk, pipeline.payload(CHUNK_BYTES as u64));
        let end = data.known_len().or(progress.end);
        let wanted = sink.and(height).map_or(1, |height| 1 << height.saturating_sub(CHUNK_HEIGHT));
        if let Some(end) = end.map(|end| end.div_ceil(each).max(wanted)) {
            if chunk >= end {
                return Ok(None);
            }
            self.job.report("hashing", chunk as f64 / end as f64);
        }
        progress.next_chunk += 1;
        if data.known_len().is_some() {
            drop(progress);
            return Ok(Some((chunk, self.read_file(chunk, buffer)?)));
        } else if end.is_some() {
            return Ok(Some((chunk, 0)));
        }
        let outcome = data.read(0, &mut buffer[..each as usize], &self.job.cancellation);
        let len = *outcome.as_ref().unwrap_or(&0);
        progress.end = (len < each as usize).then_some(chunk * each + len as u64);
        outcome.and_then(|_| pipeline.check_fits(chunk * each + len as u64))?;
        drop(progress);
        Ok((len > 0 || chunk < wanted).then(|| (chunk, self.make_leaves(buffer, len))))
    }

    fn lane(&self, place: &Place, hasher: &Hasher, lane: usize, stops: &AtomicBool) -> Result<()> {
        let (mut buffer, mut kept) = (vec![0; CHUNK_BYTES], None);
        while !stops.load(Relaxed) {
            self.job.cancellation.check()?;
            let Some((chunk, len)) = self.read(&mut buffer)? else { break };
            let whole = len.next_multiple_of(SUBTREE_BYTES);
            buffer[len..whole].fill(0);
            let is_zero = |subtree: &[u8]| subtree == [0; SUBTREE_BYTES];
            let leaves = &buffer[..whole
                - SUBTREE_BYTES
                    * buffer[..whole]
                        .rchunks(SUBTREE_BYTES)
                        .take_while(|subtree| is_zero(subtree))
                        .count()];

            let lowest =
                if self.pipeline.sink.is_some() || chunk == 0 { 1 } else { SUBTREE_HEIGHT };
            kept.take_if(|(shape, _)| *shape != (lowest, leaves.len()));
            let (_, rows) = kept.get_or_insert_with(|| {
                ((lowest, leaves.len()), SubtreeRows::new(lowest, leaves.len()))
            });
            let hashed = match hasher.hash(lane, leaves, rows) {
                Ok(true) => Ok(()),
                Ok(false) => Err(Error::WrongResult(place.device().to_string())),
                Err(error) => Err(error.into()),
            };
            // A stream can't be read again, so the host finishes a chunk that the device didn't.
            if hashed.is_err() {
                Cpu::new().tree_hasher(1)?.hash(0, leaves, rows)?;
            }
            self.finish(chunk, &buffer[..whole], rows)?;
            hashed?;
        }
        Ok(())
    }

    fn finish(&self, chunk: u64, leaves: &[u8], rows: &SubtreeRows) -> Result<()> {
        let mut spine = [Node::default(); CHUNK_HEIGHT as usize + 1];
        let mut emit = |height: u32, nodes: &[u8]| {
            let width = 1 << (CHUNK_HEIGHT - height);
            spine[height as usize] = first_node(nodes, height);
            self.pipeline.emit(height, chunk * width, width, nodes)
        };
        emit(0, leaves)?;
        rows.iter().try_for_each(|(height, nodes)| emit(height, nodes))?;
        let mut row = rows.iter().last().expect("there is a row of roots").1.to_vec();
        for height in SUBTREE_HEIGHT + 1..=CHUNK_HEIGHT {
            row = row_above(&row, height - 1);
            emit(height, &row)?;
        }
        let Results { roots, spine: first_spine, .. } = &mut *self.results.lock();
        roots.resize(roots.len().max(chunk as usize + 1), Node::default());
        roots[chunk as usize] = spine[CHUNK_HEIGHT as usize];
        if chunk == 0 {
            *first_spine = spine;
        }
        Ok(())
    }
}
