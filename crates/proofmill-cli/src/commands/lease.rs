//! `lease run`.

use std::{env, ffi::OsString, os::unix::process::CommandExt, path::Path, process};

use clap::Subcommand;
use proofmill::{DeviceChoice, Error, Result};
use proofmill_runtime::lease::LockFolder;

use super::Context;
use crate::report::Report;

#[derive(Subcommand)]
pub enum Command {
    /// Wait for GPUs, then become COMMAND, with CUDA_VISIBLE_DEVICES set to them
    ///
    /// The program and its children inherit the lock, and keep it until the last of them ends. It
    /// can't be preempted, and is never taken for hung.
    Run {
        /// The program and its arguments
        #[arg(last = true, required = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
}

/// The UUIDs of GPUs that now belong to whatever this process becomes.
fn take(Context { engine, options, .. }: &Context<'_>, job: &str) -> Result<Vec<String>> {
    let mut request =
        options.lease_request(&options.job, engine.gpus()?.into_iter().map(|(_, gpu)| gpu.uuid))?;
    (request.job, request.preemptible) = (job.into(), false);
    let Some(folder) = &options.lock_folder else {
        return Ok(request.gpus[..request.count].into());
    };
    let lease = LockFolder::open(folder)?.acquire(&request)?;
    let gpus = lease.gpus().into();
    lease.keep_across_exec()?;
    Ok(gpus)
}

/// The variables that tell the program its GPUs.
fn naming(context: &Context<'_>, gpus: &[String]) -> Result<Vec<(&'static str, String)>> {
    let list =
        |ordinals: Vec<usize>| Vec::from_iter(ordinals.iter().map(usize::to_string)).join(",");
    let mut leased = if gpus.is_empty() { Vec::new() } else { context.engine.gpus()? };
    leased.retain(|(device, gpu)| device.id().starts_with("opencl:") && gpus.contains(&gpu.uuid));
    if !leased.is_empty() {
        // OpenCL has no variable that hides the other devices, so they keep their numbers.
        let ordinals = list(leased.iter().map(|(_, gpu)| gpu.ordinal).collect());
        return Ok(vec![("PROOFMILL_DEVICE", format!("opencl:{ordinals}"))]);
    }
    // CUDA numbers the visible GPUs from 0.
    let device = env::var("PROOFMILL_DEVICE").unwrap_or_default();
    let device = (device.split_once(':').filter(|_| !gpus.is_empty())).map(|(kind, _)| {
        ("PROOFMILL_DEVICE", format!("{kind}:{}", list((0..gpus.len()).collect())))
    });
    Ok([("CUDA_VISIBLE_DEVICES", gpus.join(","))].into_iter().chain(device).collect())
}

impl Command {
    /// It returns only with an error. Becoming the program is what passes on signals and its exit code.
    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        let Self::Run { command } = self;
        let (program, arguments) = command.split_first().expect("a command is required");
        let gpus = match context.options.device {
            DeviceChoice::Cpu => Vec::new(),
            _ => {
                take(context, &Path::new(program).file_name().unwrap_or(program).to_string_lossy())?
            }
        };
        // A proofmill or a bellperson within would otherwise wait for the very lease that it runs under.
        let variables = [("PROOFMILL_NO_LEASE", "1"), ("BELLPERSON_GPUS_PER_LOCK", "0")];
        let device = naming(context, &gpus)?;
        context.interruption.end_if_caught();
        let error =
            process::Command::new(program).args(arguments).envs(variables).envs(device).exec();
        Err(Error::Usage(format!("{program:?} can't be run: {error}; check its path and its mode")))
    }
}
