//! A manager of small emulated devices.

use proofmill_driver::{Driver, Emulator, EmulatorOptions};
use proofmill_runtime::{
    Admission, Memory, Placement, Queue, QueueOptions, Reservation, Slot, lease::Priority,
};

pub const KIB: usize = 1 << 10;

pub struct Rig {
    pub emulator: Emulator,
    pub memory: Memory,
}

impl Rig {
    pub fn new(budgets: &[usize]) -> Self {
        Self::on(Emulator::new(machine(budgets.len())), budgets, None)
    }

    pub fn on(emulator: Emulator, budgets: &[usize], pinned_budget: Option<usize>) -> Self {
        let queue = |(ordinal, &budget)| {
            let mut options = QueueOptions::default();
            (options.budget, options.pinned_budget) = (Some(budget), pinned_budget);
            Queue::new(emulator.open(ordinal).unwrap(), &options).unwrap()
        };
        let memory = Memory::new(budgets.iter().enumerate().map(queue).collect()).unwrap();
        Self { emulator, memory }
    }

    pub fn admit(&self, placement: &Placement, reservation: &Reservation) -> Admission {
        self.memory.admit(placement, reservation, Priority::Normal, &Default::default()).unwrap()
    }

    /// The kibibytes in use on each GPU, and those spilled from it.
    pub fn held(&self) -> Vec<[usize; 2]> {
        self.memory
            .usage()
            .iter()
            .map(|usage| [usage.device.in_use / KIB, usage.spilled / KIB])
            .collect()
    }
}

pub fn machine(devices: usize) -> EmulatorOptions {
    EmulatorOptions { devices: vec![4 << 20; devices], ..EmulatorOptions::default() }
}

pub fn bytes_of(slot: &Slot) -> Vec<u8> {
    let mut bytes = vec![0; slot.bytes()];
    slot.read(&mut bytes).unwrap();
    bytes
}
