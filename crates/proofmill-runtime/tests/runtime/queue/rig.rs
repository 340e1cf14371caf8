//! A queue on the emulator, with one kernel.

use std::time::Duration;

use proofmill_driver::{Driver, Emulator, EmulatorOptions, Kernel, ModuleSource, Shape};
use proofmill_runtime::{Buffer, Launch, Queue, QueueOptions, Receipt, Region, Result, Secrecy};

/// For the tests that wait for a deadline.
pub const SHORT_DEADLINE: Duration = Duration::from_secs(1);

pub struct Rig {
    pub emulator: Emulator,
    pub queue: Queue,
    mix: Kernel,
}

impl Rig {
    pub fn new(seed: u64, budget: Option<usize>) -> Self {
        Self::with(seed, |options| options.budget = budget)
    }

    pub fn with(seed: u64, change: impl FnOnce(&mut QueueOptions)) -> Self {
        let emulator = Emulator::new(EmulatorOptions {
            seed,
            devices: vec![(4 << 20) + (128 << 10)],
            ..Default::default()
        });
        let mut options = QueueOptions::default();

        change(&mut options);
        let queue = Queue::new(emulator.open(0).unwrap(), &options).unwrap();
        let source = ModuleSource::new("mix", include_str!("../../../examples/mix.cu"), &["mix"]);
        let mix = queue.device().load(&source).unwrap()[0];
        Self { emulator, queue, mix }
    }

    pub fn filled(&self, name: &str, bytes: &[u8], secrecy: Secrecy) -> Buffer {
        let buffer = self.queue.allocate(name, bytes.len(), secrecy).unwrap();
        self.queue.upload(buffer.all(), |out| out.copy_from_slice(bytes)).unwrap();
        buffer
    }

    /// to = 3·to + from, bytewise.
    pub fn mix(&self, to: Region<'_>, from: Region<'_>) -> Receipt {
        assert_eq!(to.bytes(), from.bytes());
        let launch = Launch::new("mix", self.mix, Shape::new(1, 1));
        // SAFETY: the kernel touches that many bytes of each region.
        unsafe { self.queue.launch(launch.writes(to).reads(from).u32(to.bytes() as u32)) }.unwrap()
    }

    pub fn read(&self, from: &Buffer) -> Result<Vec<u8>> {
        self.queue.download(from.all())?.wait(<[u8]>::to_vec)
    }
}
