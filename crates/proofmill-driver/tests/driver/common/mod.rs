//! What the test modules share.

pub mod process;

use std::{ptr::NonNull, slice, sync::Arc};

use proofmill_driver::{
    Argument, Device, DevicePtr, Driver, Event, ModuleSource, Result, Shape, Stream,
};

fn module(name: &str, text: &str, kernels: &[&'static str]) -> ModuleSource {
    let headers = [("lanes.cuh", include_str!("../../kernels/lanes.cuh"))];
    ModuleSource::new(name, text, kernels).with_headers(&headers)
}

pub fn conformance() -> ModuleSource {
    let kernels =
        ["block_sums", "count_threads", "bit_operations", "parameters", "optional_pointer"];
    module("conformance", include_str!("../../kernels/conformance.cu"), &kernels)
}

pub fn warps() -> ModuleSource {
    module("warps", include_str!("../../kernels/warps.cu"), &["early_exit", "warp_operations"])
}

#[cfg(feature = "emulator")]
pub fn mistakes() -> ModuleSource {
    let kernels = [
        "write_at",
        "trap",
        "deadlock",
        "mask_without_self",
        "shuffle_from_absent_lane",
        "read_fresh_shared",
        "arrival_order",
    ];
    module("mistakes", include_str!("../../kernels/mistakes.cu"), &kernels)
}

#[cfg(feature = "emulator")]
pub fn emulator(seed: u64) -> proofmill_driver::Emulator {
    proofmill_driver::Emulator::new(proofmill_driver::EmulatorOptions {
        devices: vec![1 << 20; 2],
        seed,
        cache_dir: Some(env!("CARGO_TARGET_TMPDIR").into()),
        ..Default::default()
    })
}

/// A device with a stream, an event, and a buffer of words on each side.
pub struct Rig {
    pub device: Arc<dyn Device>,
    pub stream: Stream,
    pub event: Event,
    pub buffer: DevicePtr,
    pub host: NonNull<u8>,
    pub bytes: usize,
}

impl Rig {
    pub fn new(driver: &dyn Driver, words: usize) -> Self {
        let (device, bytes) = (driver.open(0).unwrap(), 4 * words);
        Self {
            stream: device.create_stream().unwrap(),
            event: device.create_event(false).unwrap(),
            buffer: device.allocate(bytes).unwrap(),
            host: device.allocate_pinned(bytes).unwrap(),
            bytes,
            device,
        }
    }

    pub fn finish(&self) -> Result<()> {
        self.device.record(self.stream, self.event)?;
        while !self.device.is_done(self.event)? {}
        Ok(())
    }

    pub fn fill(&self, stream: Stream, value: u8) -> Result<()> {
        // SAFETY: the range is the buffer.
        unsafe { self.device.fill(stream, self.buffer, value, self.bytes) }
    }

    pub fn write(&self, words: &[u32]) -> Result<()> {
        assert_eq!(4 * words.len(), self.bytes);
        // SAFETY: the ranges are the buffers, and every use of the host's is waited for.
        unsafe {
            self.host.as_ptr().copy_from(words.as_ptr().cast(), self.bytes);
            self.device.upload(self.stream, self.buffer, self.host.as_ptr(), self.bytes)?;
        }
        self.finish()
    }

    pub fn read(&self) -> Result<Vec<u32>> {
        // SAFETY: the ranges are the buffers, and the host's is read after the copy has finished.
        unsafe {
            self.device.download(self.stream, self.host.as_ptr(), self.buffer, self.bytes)?;
            self.finish()?;
            Ok(slice::from_raw_parts(self.host.as_ptr().cast(), self.bytes / 4).to_vec())
        }
    }

    /// Runs a kernel on the zeroed buffer and the `rest` of its arguments, and reads the buffer.
    pub fn run(
        &self,
        source: &ModuleSource,
        name: &str,
        (blocks, threads): (u32, u32),
        rest: &[Argument<'_>],
    ) -> Result<Vec<u32>> {
        let position = source.kernels.iter().position(|kernel| *kernel == name).unwrap();
        let kernel = self.device.load(source)?[position];
        let address = self.buffer.0.to_ne_bytes();
        let arguments = [&[Argument::Pointer(&address)], rest].concat();
        self.fill(self.stream, 0)?;
        // SAFETY: each test sizes the buffer for its kernel, or stays within the emulator's guards.
        unsafe {
            self.device.launch(self.stream, kernel, Shape::new(blocks, threads), &arguments)
        }?;
        self.read()
    }

    pub fn free(self) -> Result<()> {
        // SAFETY: the rig ends here, so each buffer is freed once.
        unsafe { self.device.free(self.buffer).and(self.device.free_pinned(self.host)) }
    }
}
