//! A proving daemon with cuzk's gRPC interface, so that Curio proves on proofmill by a change of address.

mod jobs;
mod listener;
mod messages;
mod metrics;
mod queue;
mod routes;
mod work;

use std::{
    env,
    num::NonZeroU16,
    os::unix::process::CommandExt,
    process::{self, Command},
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use bellperson::stand_in::Prover;
use clap::Parser;
use proofmill::{DeviceChoice, Options, host::parse_size};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    jobs::{Daemon, Halt},
    listener::Listener,
    messages::GpuStatus,
    queue::Queue,
};

/// What a daemon tells the one that it becomes: how many restarts there have been, and its address.
const RESTARTS: &str = "PROOFMILL_CUZK_RESTARTS";
const ADDRESS: &str = "PROOFMILL_CUZK_ADDRESS";
/// How long clients have to take their replies once every job has ended.
const REPLY_TIME: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Proves Filecoin's SNARKs for Curio, over cuzk's gRPC interface. Keys come from FIL_PROOFS_PARAMETER_CACHE.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// HOST:PORT or unix://PATH. There are no credentials, so guard any address but loopback
    #[arg(long, default_value = "127.0.0.1:9820")]
    listen: String,
    /// Another address, which serves only /metrics
    #[arg(long)]
    metrics: Option<String>,
    /// auto, cpu, gpu, opencl, or gpu:0,2 [default: auto] [env: PROOFMILL_DEVICE]
    #[arg(long)]
    device: Option<String>,
    /// The most memory to take on each GPU [default: what is free] [env: PROOFMILL_GPU_MEMORY]
    #[arg(long)]
    gpu_memory: Option<String>,
    /// The budget for keys [default: three quarters of the machine's] [env: PROOFMILL_HOST_MEMORY]
    #[arg(long, value_parser = parse_budget)]
    host_memory: Option<usize>,
    /// How many jobs of each priority run at once [default: the number of GPUs]
    #[arg(long)]
    jobs: Option<NonZeroU16>,
    /// The most jobs that wait or run
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(8..))]
    queue: u16,
    /// The most memory for their requests
    #[arg(long, default_value = "4GiB", value_parser = parse_budget)]
    queue_memory: usize,
    /// How many seconds the jobs in the queue have to finish, after SIGTERM
    #[arg(long, default_value_t = 600)]
    drain_timeout: u32,
}

/// A number without its unit counts bytes, and would have every request refused.
fn parse_budget(text: &str) -> Result<usize, String> {
    let bytes = Some(parse_size(text)?).filter(|&bytes| bytes >= 1 << 20);
    bytes.ok_or_else(|| "give at least 1MiB, with its unit, as in 4GiB".into())
}

fn start(arguments: &Arguments, restarts: u64) -> Result<Daemon> {
    work::check_settings()?;
    let mut options = Options::from_env_or(|name| match name {
        "device" => arguments.device.as_deref(),
        "gpu-memory" => arguments.gpu_memory.as_deref(),
        _ => None,
    })?;
    options.cpu_when_poisoned = false;
    let device = options.device.clone();
    let prover = Prover::configure(options, arguments.host_memory)?;
    let found = match device {
        DeviceChoice::Cpu => Vec::new(),
        DeviceChoice::Auto => prover.engine().gpus().unwrap_or_else(|cause| {
            log::warn!("proving on the CPU, because {cause}");
            Vec::new()
        }),
        _ => prover.engine().gpus()?,
    };
    let gpus = Vec::from_iter(found.into_iter().map(|(_, gpu)| GpuStatus {
        ordinal: gpu.ordinal as u32,
        name: gpu.name,
        vram_total_bytes: gpu.total_bytes as u64,
    }));
    // A WinningPoSt can't wait for the GPU to start, or for its kernels to be compiled.
    thread::spawn(|| {
        let failures = work::winning_keys().filter_map(|path| prover.preload(&path).err());
        failures.for_each(|error| log::warn!("{error}"));
    });
    let width = arguments.jobs.map_or(gpus.len().max(1), |jobs| jobs.get().into());
    let queue = Queue::new(arguments.queue.into(), arguments.queue_memory, width);
    Ok(Daemon::new(prover, gpus, queue, restarts))
}

/// Becomes a new process with the same arguments, since CUDA stays poisoned in this one. The program is
/// the same even if its file has been replaced.
fn restart(restarts: u64, address: &str) -> Result<()> {
    let (mut command, mut arguments) = (Command::new("/proc/self/exe"), env::args_os());
    command.arg0(arguments.next().unwrap_or_default()).args(arguments);
    command.env(RESTARTS, (restarts + 1).to_string()).env(ADDRESS, address);
    if cfg!(feature = "emulator") {
        command.env_remove("PROOFMILL_EMULATOR_FAULT");
    }
    Err(command.exec()).context("the daemon can't restart itself; start it again")
}

async fn run(arguments: Arguments) -> Result<()> {
    let restarts = env::var(RESTARTS).ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (listener, address) =
        Listener::bind(&env::var(ADDRESS).unwrap_or(arguments.listen.clone())).await?;
    let (daemon, closing) = (Arc::new(start(&arguments, restarts)?), CancellationToken::new());
    if let Some(address) = &arguments.metrics {
        let routes = routes::metrics().with_state(daemon.clone());
        tokio::spawn(Listener::bind(address).await?.0.serve(routes, CancellationToken::new()));
    }
    println!("listening on {address}");

    let mut serving =
        tokio::spawn(listener.serve(routes::all().with_state(daemon.clone()), closing.clone()));
    let mut signalled =
        async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
    let is_stopping =
        tokio::select! { () = signalled() => true, () = daemon.halted.cancelled() => false };
    closing.cancel();
    if is_stopping {
        log::info!("draining; another signal stops at once");
        // A connection whose client has frozen or vanished never closes, so the server alone may never finish.
        let drained = async {
            while !daemon.queue.is_empty() {
                sleep(POLL_INTERVAL).await;
            }
            sleep(REPLY_TIME).await;
        };
        tokio::select! {
            served = &mut serving => return Ok(served??),
            () = drained => {}
            () = signalled() => {}
            () = sleep(Duration::from_secs(arguments.drain_timeout.into())) => {}
        }
        daemon.halt(Halt::Shutdown);
    }
    let is_stopping = tokio::select! { _ = timeout(REPLY_TIME, serving) => is_stopping, () = signalled() => true };
    match daemon.halt.get() {
        Some(Halt::Poisoned(cause)) if !is_stopping => {
            log::error!("restarting, because {cause}");
            restart(restarts, &address)
        }
        _ => Ok(()),
    }
}

#[tokio::main]
async fn main() {
    let levels =
        env_logger::Env::default().default_filter_or("warn,proofmill=info,bellperson=info");
    env_logger::init_from_env(levels);
    let outcome = run(Arguments::parse()).await.inspect_err(|error| eprintln!("error: {error:#}"));
    // A cancelled job may still be loading a key, which nothing needs to wait for.
    process::exit(if outcome.is_ok() { 0 } else { 3 })
}
