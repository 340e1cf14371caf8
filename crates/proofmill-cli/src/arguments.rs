//! The command line's definition.

use std::{env, ffi::OsString, iter::successors};

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::{commands::Command, settings::Settings};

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

fn without_empty_variables(command: clap::Command) -> clap::Command {
    command.mut_subcommands(without_empty_variables).mut_args(|argument| {
        let empty = argument.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty());
        if empty { argument.env(None) } else { argument }
    })
}

impl Arguments {
    /// Parses a line, or exits with code 2. An empty variable counts as unset.
    pub fn from_command_line(line: Vec<OsString>) -> Self {
        let matches = without_empty_variables(Self::command()).get_matches_from(line);
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let names = successors(matches.subcommand(), |(_, inner)| inner.subcommand());
        arguments.settings.job_name = Vec::from_iter(names.map(|(name, _)| name)).join(" ");
        arguments
    }
}
