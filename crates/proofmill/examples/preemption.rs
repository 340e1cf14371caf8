//! How soon an urgent job gets a GPU that another process is proving on, and what that one loses.
//!
//! Start `proofmill bench groth16 --log-n 24 --runs 300 --priority background`, and once
//! `proofmill devices` shows it at work, run `cargo run --release --example preemption`.

use std::{
    error::Error,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use ark_bn254::Fr;
use proofmill_compute::{Backend, Gpu, Pointwise, Scalars, Secrecy};
use proofmill_driver::{Compiler, Cuda, Driver};
use proofmill_runtime::{
    Memory, Queue, QueueOptions,
    lease::{LockFolder, Priority, Request, Role},
};

const TRIALS: u64 = 200;

fn main() -> Result<(), Box<dyn Error>> {
    let device = Cuda::new(Arc::new(Compiler::from_env()))?.open(0)?;
    let mut request = Request::new("preemption", [device.info().uuid.clone()]);
    request.priority = Priority::Urgent;
    let folder = LockFolder::open(LockFolder::default_path())?;
    let gpu = Gpu::new(Memory::new(vec![Queue::new(device, &QueueOptions::default())?])?);
    let value = gpu.vector("value", 1, Secrecy::Public)?;
    let square = |x: u64| -> Result<(), Box<dyn Error>> {
        gpu.write(&value, Scalars::Elements(&[Fr::from(x)]))?;
        gpu.pointwise(&value, Pointwise::Product(&value, &value))?;
        if gpu.read(&value)? == [Fr::from(x * x)] { Ok(()) } else { Err("a wrong square".into()) }
    };
    square(2)?;

    let (mut times, mut held, mut contested) = (Vec::new(), Duration::ZERO, 0);
    let all = Instant::now();
    for trial in 0..TRIALS {
        // Uneven gaps land in every phase of the other's proof.
        thread::sleep(Duration::from_millis(50 + trial * 37 % 100));
        contested += u64::from(folder.tickets()?.iter().any(|ticket| ticket.role == Role::Holds));
        let asked = Instant::now();
        let lease = folder.acquire(&request)?;
        let granted = Instant::now();
        square(trial)?;
        times.push(asked.elapsed());
        drop(lease);
        held += granted.elapsed();
    }
    times.sort();
    let [median, p99, most] = [100, 197, 199].map(|rank| times[rank].as_secs_f64() * 1e3);
    println!(
        "{TRIALS} trials, {contested} of them against a holder; the GPU was ours for {held:.2?} of {:.2?}",
        all.elapsed()
    );
    println!(
        "request to first result: median {median:.1} ms, 99th percentile {p99:.1} ms, most {most:.1} ms"
    );
    Ok(())
}
