//! Recorded commands.

use std::{ops::Range, ptr, sync::Arc};

use proofmill_driver::{Argument, Device, DevicePtr, Graph, GraphStep, Kernel, Shape, Stream};

use super::hazards::Access;
use crate::{Buffer, Error, Region, Result, Secrecy, queue::pool::Location};

/// A kernel launch, built up one argument at a time in the order of the kernel's parameters.
#[derive(Clone)]
pub struct Launch<'a> {
    label: &'static str,
    invocation: Invocation,
    regions: Vec<(Region<'a>, bool)>,
}

/// The kernel, grid and arguments of a launch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Invocation {
    kernel: Kernel,
    shape: Shape,
    bytes: Vec<u8>,
    /// Where each argument lies in `bytes`, and whether it is a pointer.
    each: Vec<(Range<usize>, bool)>,
}

impl Invocation {
    pub(crate) fn step(&self) -> GraphStep<'_> {
        let argument = |(range, is_pointer): &(Range<usize>, bool)| {
            let bytes = &self.bytes[range.clone()];
            bytes
                .as_array()
                .filter(|_| *is_pointer)
                .map_or(Argument::Bytes(bytes), Argument::Pointer)
        };
        GraphStep::new(self.kernel, self.shape, self.each.iter().map(argument).collect())
    }

    fn push(&mut self, value: &[u8], is_pointer: bool) {
        self.each.push((self.bytes.len()..self.bytes.len() + value.len(), is_pointer));
        self.bytes.extend_from_slice(value);
    }
}

impl<'a> Launch<'a> {
    /// A launch with no arguments yet. The label names it in errors and timelines.
    pub fn new(label: &'static str, kernel: Kernel, shape: Shape) -> Self {
        let invocation =
            Invocation { kernel, shape, bytes: Vec::with_capacity(64), each: Vec::new() };
        Self { label, invocation, regions: Vec::new() }
    }

    /// Passes a value that holds no pointer, by its bytes.
    pub fn bytes(mut self, value: &[u8]) -> Self {
        self.invocation.push(value, false);
        self
    }

    /// Passes a 32-bit integer.
    pub fn u32(self, value: u32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    /// Passes a structure of 32-bit integers.
    pub fn words(self, words: &[u32]) -> Self {
        self.bytes(&Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))
    }

    /// Passes a pointer to a region that the kernel only reads, or null for `None`.
    pub fn reads(self, region: impl Into<Option<Region<'a>>>) -> Self {
        self.pointer(region.into(), false)
    }

    /// Passes a pointer to a region that the kernel writes, and may read.
    pub fn writes(self, region: Region<'a>) -> Self {
        self.pointer(Some(region), true)
    }

    fn pointer(mut self, region: Option<Region<'a>>, writes: bool) -> Self {
        self.regions.extend(region.map(|region| (region, writes)));
        self.invocation.push(&region.map_or(0, |region| region.ptr().0).to_ne_bytes(), true);
        self
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.regions.iter().map(|(region, _)| region.buffer)
    }

    pub(crate) fn into_command(self) -> Command {
        let written = self.regions.iter().find(|(_, writes)| *writes);
        let subject = written.map_or_else(|| "".into(), |(region, _)| region.buffer.name.clone());
        let accesses =
            self.regions.iter().map(|&(region, writes)| Access::new(region, writes)).collect();
        Command { label: self.label, subject, accesses, action: Action::Launch(self.invocation) }
    }
}

type Closure = Box<dyn FnOnce(&dyn Device) -> Result<()> + Send>;

/// What a command does. Host addresses are those of pinned memory.
pub(crate) enum Action {
    Launch(Invocation),
    Graph {
        graph: Graph,
        launches: usize,
    },
    Fill {
        to: DevicePtr,
        value: u8,
        bytes: usize,
    },
    Upload {
        to: DevicePtr,
        from: usize,
        bytes: usize,
    },
    Download {
        to: usize,
        from: DevicePtr,
        bytes: usize,
    },
    Copy {
        to: DevicePtr,
        from: DevicePtr,
        bytes: usize,
    },
    /// This and `Release` are run by the queue, not the driver. The closure is taken when it runs.
    Call(Option<Closure>),
    Release {
        location: Location,
        clear: Option<Box<Command>>,
    },
}

pub(crate) struct Command {
    pub(crate) label: &'static str,
    pub(crate) subject: Arc<str>,
    pub(crate) accesses: Vec<Access>,
    pub(crate) action: Action,
}

pub(super) fn host_pointer(address: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address)
}

impl Command {
    fn on(label: &'static str, region: Region<'_>, writes: bool, action: Action) -> Self {
        Self {
            label,
            subject: region.buffer.name.clone(),
            accesses: vec![Access::new(region, writes)],
            action,
        }
    }

    pub(crate) fn fill(label: &'static str, to: Region<'_>, value: u8) -> Self {
        Self::on(label, to, true, Action::Fill { to: to.ptr(), value, bytes: to.bytes })
    }

    pub(crate) fn upload(to: Region<'_>, from: usize) -> Self {
        assert!(!to.buffer.is_pinned(), "the host reaches {to:?} directly");
        Self::on("upload", to, true, Action::Upload { to: to.ptr(), from, bytes: to.bytes })
    }

    pub(crate) fn download(to: usize, from: Region<'_>) -> Self {
        assert!(!from.buffer.is_pinned(), "the host reaches {from:?} directly");
        let action = Action::Download { to, from: from.ptr(), bytes: from.bytes };
        Self::on("download", from, false, action)
    }

    pub(crate) fn copy(to: Region<'_>, from: Region<'_>) -> Self {
        let (read, bytes) = (Access::new(from, false), to.bytes);
        assert!(
            from.bytes == bytes && !read.conflicts_with(&Access::new(to, true)),
            "{from:?} can't be copied to {to:?}"
        );
        let (target, source) = (to.ptr().0 as usize, from.ptr().0 as usize);
        let action = match [to, from].map(|region| region.buffer.is_pinned()) {
            [false, false] => Action::Copy { to: to.ptr(), from: from.ptr(), bytes },
            [false, true] => Action::Upload { to: to.ptr(), from: source, bytes },
            [true, false] => Action::Download { to: target, from: from.ptr(), bytes },
            // The driver copies between host buffers synchronously, ignoring the streams' order.
            [true, true] => Action::Call(Some(Box::new(move |_| {
                // SAFETY: the ranges are disjoint and within their blocks. While a closure runs no
                // block is freed and no other command is in flight.
                unsafe {
                    host_pointer(target).copy_from_nonoverlapping(host_pointer(source), bytes)
                };
                Ok(())
            }))),
        };
        let mut command = Self::on("copy", to, true, action);
        command.accesses.push(read);
        command
    }

    /// Removes the command's access to a region of another queue, which this queue can't track.
    pub(crate) fn ignoring(mut self, region: Region<'_>, writes: bool) -> Self {
        self.accesses.retain(|access| *access != Access::new(region, writes));
        self
    }

    pub(crate) fn call(label: &'static str, regions: &[Region<'_>], closure: Closure) -> Self {
        let subject =
            regions.first().map_or_else(|| "".into(), |region| region.buffer.name.clone());
        let accesses = regions.iter().map(|&region| Access::new(region, true)).collect();
        Self { label, subject, accesses, action: Action::Call(Some(closure)) }
    }

    pub(crate) fn release(buffer: &Buffer, secrecy: Secrecy) -> Self {
        let clear =
            (secrecy == Secrecy::Secret).then(|| Box::new(Self::fill("clear", buffer.all(), 0)));
        let action = Action::Release { location: buffer.location, clear };
        Self { label: "free", subject: buffer.name.clone(), accesses: Vec::new(), action }
    }

    /// One command for a chain of launches, named after the first.
    pub(crate) fn graph(graph: Graph, chain: &[&Self]) -> Self {
        let mut accesses = Vec::new();
        for access in chain.iter().flat_map(|command| &command.accesses) {
            if !accesses.contains(access) {
                accesses.push(access.clone());
            }
        }
        Self {
            label: chain[0].label,
            subject: format!("{}, and the {} launches after it", chain[0].subject, chain.len() - 1)
                .into(),
            accesses,
            action: Action::Graph { graph, launches: chain.len() },
        }
    }

    pub(crate) fn invocation(&self) -> Option<&Invocation> {
        if let Action::Launch(invocation) = &self.action { Some(invocation) } else { None }
    }

    pub(crate) fn depends_on(&self, earlier: &Self) -> bool {
        self.accesses
            .iter()
            .any(|ours| earlier.accesses.iter().any(|theirs| ours.conflicts_with(theirs)))
    }

    /// How many entries the command takes in the driver's own queue.
    pub(crate) fn weight(&self) -> usize {
        if let Action::Graph { launches, .. } = self.action { launches } else { 1 }
    }

    pub(crate) fn name(&self) -> String {
        format!("{} {}", self.label, self.subject).trim_end().into()
    }

    pub(crate) fn error(&self, cause: proofmill_driver::Error) -> Error {
        Error::Command { command: self.name(), cause }
    }

    /// Hands the command to the driver.
    ///
    /// # Safety
    /// `stream` already waits for every earlier command that conflicts with this one's accesses,
    /// and its blocks, staging ones too, are kept until it has finished.
    pub(crate) unsafe fn issue(
        &self,
        device: &dyn Device,
        stream: Stream,
    ) -> proofmill_driver::Result<()> {
        // SAFETY: regions lie within their buffers, a launch's recorder vouched for its arguments,
        // and the caller's promise is the driver's access rule.
        unsafe {
            match self.action {
                Action::Fill { bytes: 0, .. }
                | Action::Upload { bytes: 0, .. }
                | Action::Download { bytes: 0, .. }
                | Action::Copy { bytes: 0, .. } => Ok(()),
                Action::Launch(ref invocation) => {
                    let GraphStep { kernel, shape, arguments, .. } = invocation.step();
                    device.launch(stream, kernel, shape, &arguments)
                }
                Action::Graph { graph, .. } => {
                    device.graphs().expect("it made the graph").launch_graph(stream, graph)
                }
                Action::Fill { to, value, bytes } => device.fill(stream, to, value, bytes),
                Action::Upload { to, from, bytes } => {
                    device.upload(stream, to, host_pointer(from), bytes)
                }
                Action::Download { to, from, bytes } => {
                    device.download(stream, host_pointer(to), from, bytes)
                }
                Action::Copy { to, from, bytes } => device.copy(stream, to, from, bytes),
                Action::Call(_) | Action::Release { .. } => {
                    unreachable!("the queue does these itself")
                }
            }
        }
    }
}
