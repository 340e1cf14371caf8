//! Recorded commands.

#![allow(unsafe_code)]

use std::{ops::Range, ptr, sync::Arc};

use proofmill_driver::{Device, DevicePtr, Kernel, Shape, Stream};

use super::hazards::Access;
use crate::{Buffer, Error, Region};

/// A kernel launch, built up one argument at a time in the order of the kernel's parameters.
#[derive(Clone)]
pub struct Launch<'a> {
    label: &'static str,
    kernel: Kernel,
    shape: Shape,
    arguments: Arguments,
    regions: Vec<(Region<'a>, bool)>,
}

#[derive(Clone, Default)]
pub(crate) struct Arguments {
    bytes: Vec<u8>,
    each: Vec<Range<usize>>,
}

impl<'a> Launch<'a> {
    /// A launch with no arguments yet. The label names it in errors and timelines.
    pub fn new(label: &'static str, kernel: Kernel, shape: Shape) -> Self {
        Self { label, kernel, shape, arguments: Arguments::default(), regions: Vec::new() }
    }

    /// Passes a value by its bytes.
    pub fn bytes(mut self, value: &[u8]) -> Self {
        let Arguments { bytes, each } = &mut self.arguments;
        each.push(bytes.len()..bytes.len() + value.len());
        bytes.extend_from_slice(value);
        self
    }

    /// Passes a 32-bit integer.
    pub fn u32(self, value: u32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    /// Passes a pointer to a region that the kernel only reads, or null for `None`.
    pub fn reads(self, region: impl Into<Option<Region<'a>>>) -> Self {
        match region.into() {
            Some(region) => self.pointer(region, false),
            None => self.bytes(&0u64.to_le_bytes()),
        }
    }

    /// Passes a pointer to a region that the kernel writes, and may read.
    pub fn writes(self, region: Region<'a>) -> Self {
        self.pointer(region, true)
    }

    fn pointer(mut self, region: Region<'a>, writes: bool) -> Self {
        self.regions.push((region, writes));
        self.bytes(&region.ptr().0.to_le_bytes())
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.regions.iter().map(|(region, _)| region.buffer)
    }

    pub(crate) fn into_command(self) -> Command {
        let written = self.regions.iter().find(|(_, writes)| *writes);
        Command {
            label: self.label,
            subject: written.map_or_else(|| "".into(), |(region, _)| region.buffer.name.clone()),
            accesses: self
                .regions
                .iter()
                .map(|&(region, writes)| Access::new(region, writes))
                .collect(),
            action: Action::Launch {
                kernel: self.kernel,
                shape: self.shape,
                arguments: self.arguments,
            },
        }
    }
}

/// What a command does. Host addresses are those of staging blocks.
pub(crate) enum Action {
    Launch { kernel: Kernel, shape: Shape, arguments: Arguments },
    Fill { to: DevicePtr, value: u8, bytes: usize },
    Upload { to: DevicePtr, from: usize, bytes: usize },
    Download { to: usize, from: DevicePtr, bytes: usize },
}

pub(crate) struct Command {
    pub(crate) label: &'static str,
    pub(crate) subject: Arc<str>,
    pub(crate) accesses: Vec<Access>,
    pub(crate) action: Action,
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
        Self::on("upload", to, true, Action::Upload { to: to.ptr(), from, bytes: to.bytes })
    }

    pub(crate) fn download(to: usize, from: Region<'_>) -> Self {
        Self::on(
            "download",
            from,
            false,
            Action::Download { to, from: from.ptr(), bytes: from.bytes },
        )
    }

    pub(crate) fn error(&self, cause: proofmill_driver::Error) -> Error {
        Error::Command { command: format!("{} {}", self.label, self.subject), cause }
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
                Action::Launch { kernel, shape, ref arguments } => {
                    let each: Vec<_> = arguments
                        .each
                        .iter()
                        .map(|range| &arguments.bytes[range.clone()])
                        .collect();
                    device.launch(stream, kernel, shape, &each)
                }
                Action::Fill { to, value, bytes } => device.fill(stream, to, value, bytes),
                Action::Upload { to, from, bytes } => {
                    device.upload(stream, to, ptr::with_exposed_provenance(from), bytes)
                }
                Action::Download { to, from, bytes } => {
                    device.download(stream, ptr::with_exposed_provenance_mut(to), from, bytes)
                }
            }
        }
    }
}
