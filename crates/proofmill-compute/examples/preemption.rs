//! How soon an urgent job gets a GPU that another process is proving on, and what that one loses.
//!
//! `benches/sharing/run.sh` runs it. With `--crowd`, each urgent job needs nearly all of the GPU's
//! memory, so that the other process has to give its own up.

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
    Memory, Queue, QueueOptions, footprint,
    lease::{Keeper, LockFolder, Priority, Request, Role, SharedLeases},
};

/// What a crowding job leaves for the two contexts and for the driver.
const LEFT_BYTES: usize = 3 << 30;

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

    let crowds = std::env::args().any(|argument| argument == "--crowd");
    let (trials, gap, bytes) =
        if crowds { (15, 1500, gpu.memory().capacity()[0] - LEFT_BYTES) } else { (200, 50, 0) };
    let keeper = Keeper::start(&folder, &request, gpu.memory())?;
    let leases = SharedLeases::new(folder.clone());
    let (mut times, mut held, mut contested) = (Vec::new(), Duration::ZERO, 0);
    let all = Instant::now();
    for trial in 0..trials {
        // Uneven gaps land in every phase of the other's proof.
        thread::sleep(Duration::from_millis(gap + trial * 37 % 100));
        contested += u64::from(folder.tickets()?.iter().any(|ticket| ticket.role == Role::Holds));
        let asked = Instant::now();
        let turn = leases.join(&request)?;
        let granted = Instant::now();
        let crowd = crowds.then(|| {
            keeper.ask(&turn, &[footprint(bytes)])?;
            gpu.memory().allocate(0, "crowd", bytes, Secrecy::Public)
        });
        let crowd = crowd.transpose()?;
        square(trial)?;
        times.push(asked.elapsed());
        if crowd.map(drop).is_some() {
            gpu.memory().trim()?;
        }
        drop(turn);
        held += granted.elapsed();
    }
    times.sort();
    let [median, p99, most] = [50, 99, 100]
        .map(|percent| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3);
    println!(
        "{trials} trials, {contested} of them against a holder; the GPU was ours for {held:.2?} of {:.2?}",
        all.elapsed()
    );
    println!(
        "request to first result: median {median:.1} ms, 99th percentile {p99:.1} ms, most {most:.1} ms"
    );
    Ok(())
}
