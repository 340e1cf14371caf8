//! Named slots that outgrow their GPUs: 24 MiB of polynomials in 8 MiB on each.
//!
//! Run it with `cargo run --release --example memory`. It uses every GPU that it finds.

use std::{error::Error, sync::Arc};

use proofmill_driver::{Compiler, Cuda, Driver};
use proofmill_runtime::{Memory, Placement, Queue, QueueOptions, Secrecy, Slots, Writes};

const MIB: usize = 1 << 20;
const POLYNOMIAL: usize = 4 * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Form {
    Coefficients,
    Values,
    OnCoset(u8),
}

fn run(driver: &dyn Driver) -> Result<(), Box<dyn Error>> {
    let mut options = QueueOptions::default();
    options.budget = Some(8 * MIB);
    let mut queues = Vec::new();
    for gpu in driver.devices()? {
        queues.push(Queue::new(driver.open(gpu.ordinal)?, &options)?);
    }
    let memory = Memory::new(queues)?;
    let equal_shares = vec![1.0; memory.queues().len()];
    let mut slots = Slots::new(&memory, Placement::sharded(MIB, &equal_shares));
    println!("room for {} polynomials", slots.count_free(POLYNOMIAL)?);

    // A new form usually takes the old one's place, so it is a new name for the same memory.
    slots.create(("a", Form::Values), POLYNOMIAL, Secrecy::Secret)?.write(&vec![9; POLYNOMIAL])?;
    slots.rename(&("a", Form::Values), ("a", Form::Coefficients))?;

    // Commands are recorded a page at a time, on that page's GPU. Older slots spill to make room.
    for coset in 0..5 {
        let slot = slots.copy(&("a", Form::Coefficients), ("a", Form::OnCoset(coset)))?;
        for (gpu, range) in slot.shards() {
            let queue = &memory.queues()[gpu];
            slot.part(range)
                .write_on(gpu, Writes::Some, |page| queue.fill(page.part(0..1), coset))?;
        }
    }
    for (gpu, usage) in memory.usage().iter().enumerate() {
        let [in_use, spilled, peak] =
            [usage.device.in_use, usage.spilled, usage.device.peak].map(|bytes| bytes / MIB);
        println!("GPU {gpu}: {in_use} MiB in use, {spilled} MiB spilled, {peak} MiB at the peak");
    }

    for coset in 0..5 {
        let mut bytes = [0; 2];
        slots.get(&("a", Form::OnCoset(coset)))?.part(MIB - 1..MIB + 1).read(&mut bytes)?;
        if bytes != [9, coset] {
            return Err("a slot came back changed".into());
        }
    }
    if let Err(error) = slots.get(&("a", Form::Values)) {
        println!("{error}");
    }
    slots.free_all();
    Ok(memory.synchronize()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    run(&Cuda::new(Arc::new(Compiler::from_env()))?)
}

#[test]
fn every_slot_comes_back_on_the_emulator() {
    run(&proofmill_driver::Emulator::new(Default::default())).unwrap();
}
