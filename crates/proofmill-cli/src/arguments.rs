//! The command line's definition.

use std::{env, iter::successors, path::PathBuf, time::Duration};

use clap::{Args, CommandFactory, FromArgMatches, Parser, ValueEnum, builder::FalseyValueParser};
use proofmill::{DeviceChoice, Options};

use crate::{commands::Command, size};

/// Zero-knowledge proving on GPUs and CPUs
#[derive(Parser)]
#[command(
    name = "proofmill",
    version,
    after_help = "\
Exit codes: 0 success; 1 an invalid proof or an unsatisfying witness; \
2 bad usage or a bad input file; 3 a device, resource or I/O failure."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub settings: Settings,
}

/// The options that every command takes, anywhere on the line.
#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Settings {
    /// Where to run: auto, cpu, gpu, or several GPUs together, as in gpu:0,2
    #[arg(long, global = true, env = "PROOFMILL_DEVICE", default_value = "auto")]
    pub device: DeviceChoice,

    /// The most memory to take on each GPU, such as 6GiB [default: what is free]
    #[arg(long, global = true, env = "PROOFMILL_GPU_MEMORY", value_name = "SIZE", value_parser = size::parse)]
    gpu_memory: Option<usize>,

    /// The job's rank for a GPU lease
    #[arg(long, global = true, env = "PROOFMILL_PRIORITY", default_value = "normal")]
    priority: Priority,

    /// Use the GPUs without taking locks
    #[arg(long, global = true, env = "PROOFMILL_NO_LEASE", value_parser = FalseyValueParser::new())]
    no_lease: bool,

    /// Fail, or under auto use the CPU, if no GPU becomes free in this many seconds
    #[arg(long, global = true, env = "PROOFMILL_LEASE_TIMEOUT", value_name = "SECONDS")]
    lease_timeout: Option<u32>,

    /// The tuner's choices (this version has no tuner)
    #[arg(long, global = true, env = "PROOFMILL_TUNE_FILE", value_name = "FILE")]
    pub tune_file: Option<PathBuf>,

    /// Write a timeline of the GPU's commands, which Perfetto opens
    #[arg(long, global = true, value_name = "FILE")]
    pub trace: Option<PathBuf>,

    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,

    /// The command's name, without its arguments, since every user can see it.
    #[arg(skip)]
    job_name: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Priority {
    Background,
    Normal,
    Urgent,
}

impl Arguments {
    /// Parses the process's arguments, or exits with code 2. An empty variable counts as unset.
    pub fn from_command_line() -> Self {
        let command = Self::command().mut_args(|argument| {
            let empty =
                argument.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty());
            if empty { argument.env(None) } else { argument }
        });
        let matches = command.get_matches();
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let names = successors(matches.subcommand(), |(_, inner)| inner.subcommand());
        arguments.settings.job_name = Vec::from_iter(names.map(|(name, _)| name)).join(" ");
        arguments
    }
}

impl Settings {
    pub fn options(&self) -> Options {
        let mut options = Options::from(self.device.clone());
        (options.gpu_memory, options.trace) = (self.gpu_memory, self.trace.is_some());
        options.priority = match self.priority {
            Priority::Background => proofmill::Priority::Background,
            Priority::Normal => proofmill::Priority::Normal,
            Priority::Urgent => proofmill::Priority::Urgent,
        };
        options.lock_folder.take_if(|_| self.no_lease);
        options.lease_timeout =
            self.lease_timeout.map(|seconds| Duration::from_secs(seconds.into()));
        options.job_name.clone_from(&self.job_name);
        options
    }
}
