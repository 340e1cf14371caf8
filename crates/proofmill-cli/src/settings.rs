//! The options that every command takes.

use std::path::PathBuf;

use clap::Args;
use proofmill::{Options, Result};

/// The options that every command takes, anywhere on the line. The library parses their values, and reads
/// the variables of those that aren't given.
#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Settings {
    /// Where to run: auto, cpu, gpu, opencl, or several GPUs together, as in gpu:0,2 [default: auto] [env: PROOFMILL_DEVICE]
    #[arg(long, global = true)]
    device: Option<String>,

    /// How many GPUs a job takes, or all [default: those that --device lists, or any one] [env: PROOFMILL_GPUS]
    #[arg(long, global = true, value_name = "N|all")]
    gpus: Option<String>,

    /// The most memory to take on each GPU, such as 6GiB [default: what is free] [env: PROOFMILL_GPU_MEMORY]
    #[arg(long, global = true, value_name = "SIZE")]
    gpu_memory: Option<String>,

    /// The job's rank for a GPU lease [default: normal] [env: PROOFMILL_PRIORITY]
    #[arg(long, global = true, value_parser = ["background", "normal", "urgent", "critical"])]
    priority: Option<String>,

    /// Use the GPUs without taking locks [env: PROOFMILL_NO_LEASE]
    #[arg(long, global = true)]
    no_lease: bool,

    /// Fail, or under auto use the CPU, if no GPU becomes free in this many seconds [env: PROOFMILL_LEASE_TIMEOUT]
    #[arg(long, global = true, value_name = "SECONDS")]
    lease_timeout: Option<String>,

    /// Go ahead beside a holder that has been silent for this many seconds [default: 30] [env: PROOFMILL_HOLDER_DEADLINE]
    #[arg(long, global = true, value_name = "SECONDS")]
    holder_deadline: Option<String>,

    /// Let an urgent or critical job raise bellperson's priority flag, which can spoil the proof that it interrupts [env: PROOFMILL_PREEMPT_BELLPERSON]
    #[arg(long, global = true)]
    preempt_bellperson: bool,

    /// The file that `tune` writes, and other commands read [default: the GPU's own, in ~/.config/proofmill] [env: PROOFMILL_TUNE_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    tune_file: Option<PathBuf>,

    /// Let an output replace any file, even a ceremony's key
    #[arg(long, global = true)]
    pub force: bool,

    /// Write a timeline of the GPU's commands, which Perfetto opens
    #[arg(long, global = true, value_name = "FILE")]
    pub trace: Option<PathBuf>,

    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,

    /// Accepted for snarkjs's sake
    #[arg(long, short, global = true, hide = true)]
    verbose: bool,

    /// The command's name, without its arguments, since every user can see it.
    #[arg(skip)]
    pub job_name: String,
}

impl Settings {
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::from_env_or(|name| match name {
            "device" => self.device.as_deref(),
            "gpus" => self.gpus.as_deref(),
            "gpu-memory" => self.gpu_memory.as_deref(),
            "priority" => self.priority.as_deref(),
            "no-lease" => self.no_lease.then_some("on"),
            "lease-timeout" => self.lease_timeout.as_deref(),
            "holder-deadline" => self.holder_deadline.as_deref(),
            "preempt-bellperson" => self.preempt_bellperson.then_some("on"),
            _ => None,
        })?;
        options.tune_file = self.tune_file.clone().or(options.tune_file);
        (options.trace, options.force) = (self.trace.is_some(), self.force);
        options.job.name.clone_from(&self.job_name);
        Ok(options)
    }
}
