//! The command line's definition.

use std::{env, ffi::OsString, iter::successors};

use clap::{
    CommandFactory, FromArgMatches, Parser,
    error::{ContextKind, ContextValue, ErrorKind},
};

use crate::{commands::Command, settings::Settings};

/// Zero-knowledge proving on GPUs and CPUs
#[derive(Parser)]
#[command(
    name = "proofmill",
    version,
    after_help = "\
A first proof, after `circom c.circom --r1cs --wasm`:
  proofmill groth16 dev-setup c.r1cs c.zkey
  proofmill groth16 fullprove input.json c_js/c.wasm c.zkey proof.json public.json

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

/// For `proofmill prove`, suggests `groth16 prove` and the like, in place of a name that only looks similar.
fn with_full_names(mut error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::InvalidSubcommand
        && let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
    {
        let root = Arguments::command();
        let groups = root.get_subcommands().filter(|group| group.find_subcommand(word).is_some());
        let names = Vec::from_iter(groups.map(|group| format!("{} {word}", group.get_name())));
        if !names.is_empty() {
            error.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(names));
        }
    }
    error
}

impl Arguments {
    /// Parses a line, or exits with code 2. An empty variable counts as unset.
    pub fn from_command_line(line: Vec<OsString>) -> Self {
        let matches = without_empty_variables(Self::command())
            .try_get_matches_from(line)
            .unwrap_or_else(|error| with_full_names(error).exit());
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let names = successors(matches.subcommand(), |(_, inner)| inner.subcommand());
        arguments.settings.job_name = Vec::from_iter(names.map(|(name, _)| name)).join(" ");
        arguments
    }
}
