//! `lease run`.

use std::{ffi::OsString, num::NonZeroUsize, os::unix::process::CommandExt, path::Path, process};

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
        /// How many GPUs to take, or all [default: those that --device lists, or any one]
        #[arg(long, value_name = "N|all", value_parser = count)]
        gpus: Option<Count>,
        /// The program and its arguments
        #[arg(last = true, required = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
}

#[derive(Clone, Copy)]
pub enum Count {
    Exactly(NonZeroUsize),
    All,
}

fn count(text: &str) -> std::result::Result<Count, &'static str> {
    match text {
        "all" => Ok(Count::All),
        number => number.parse().map(Count::Exactly).map_err(|_| "give a number from 1 up, or all"),
    }
}

/// The UUIDs of GPUs that now belong to whatever this process becomes.
fn take(
    Context { engine, settings, .. }: &Context<'_>,
    count: Option<Count>,
    job: &str,
) -> Result<Vec<String>> {
    let options = settings.options();
    let mut request = options.lease_request(engine.gpus()?.into_iter().map(|(_, gpu)| gpu.uuid));
    (request.job, request.preemptible) = (job.into(), false);
    let among = request.gpus.len();
    request.count = match count {
        Some(Count::Exactly(count)) => count.get(),
        None if settings.device.ordinals().is_empty() => 1,
        Some(Count::All) | None => among,
    };
    if request.count > among {
        let count = request.count;
        return Err(Error::Usage(format!(
            "--gpus {count} is more than the {among} that `proofmill devices` lists"
        )));
    }
    let Some(folder) = options.lock_folder else { return Ok(request.gpus[..request.count].into()) };
    let lease = LockFolder::open(folder)?.acquire(&request)?;
    let gpus = lease.gpus().into();
    lease.bequeath()?;
    Ok(gpus)
}

impl Command {
    /// It returns only with an error. Becoming the program is what passes on signals and its exit code.
    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        let Self::Run { gpus, command } = self;
        let (program, arguments) = command.split_first().expect("a command is required");
        let gpus = match context.settings.device {
            DeviceChoice::Cpu => Vec::new(),
            _ => take(
                context,
                *gpus,
                &Path::new(program).file_name().unwrap_or(program).to_string_lossy(),
            )?,
        };
        // A proofmill within would otherwise wait for the very lease that it runs under.
        let variables = [("CUDA_VISIBLE_DEVICES", &*gpus.join(",")), ("PROOFMILL_NO_LEASE", "1")];
        let error = process::Command::new(program).args(arguments).envs(variables).exec();
        Err(Error::Usage(format!("{program:?} can't be run: {error}; check its path and its mode")))
    }
}
