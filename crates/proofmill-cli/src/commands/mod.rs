//! The commands.

mod bench;
mod bench_witness;
mod ceremony;
mod devices;
mod doctor;
mod export;
mod inspect;
mod lease;
#[cfg(service)]
mod loadtest;
mod precompile;
mod proofs;
mod ptau;
#[cfg(service)]
mod remote;
#[cfg(service)]
pub mod service;
mod trees;
mod tune;
mod wtns;
mod zkey;

use std::path::{Path, PathBuf};

use clap::Subcommand;
use proofmill::{Engine, Options, Result};
use proofmill_formats::output::{Output, Outputs};
#[cfg(service)]
use proofmill_server::{Serve, Work};

use crate::{
    console::Console, guards, report::Report, settings::Settings, signals::Interruption,
    stages::Stages,
};

/// What a command has to work with.
pub struct Context<'a> {
    pub engine: Engine,
    /// The engine's.
    pub options: Options,
    pub settings: &'a Settings,
    pub interruption: &'a Interruption,
    pub console: &'a Console,
    pub stages: Stages,
    /// The whole command line's.
    pub definition: fn() -> clap::Command,
}

impl Context<'_> {
    /// Runs a call of the library that writes this output itself.
    fn writing<T>(&self, output: Output<'_>, call: impl FnOnce() -> Result<T>) -> Result<T> {
        guards::refuse_dash(&[output.path])?;
        self.interruption.writing(|| {
            if let Some(trace) = &self.settings.trace {
                Outputs::prepare(&[output, Output::plain(trace)], &[], self.settings.force)?;
            }
            call()
        })
    }
}

/// A command's input files, then its output files.
type Files<'a> = (Vec<&'a Path>, Vec<Output<'a>>);

#[derive(Subcommand)]
pub enum Command {
    /// Prove or verify with Groth16, or make a key
    #[command(subcommand)]
    Groth16(proofs::Command),
    /// Prove or verify with PLONK, or make a key
    #[command(subcommand)]
    Plonk(proofs::Command),
    /// Prove or verify with fflonk, or make a key
    #[command(subcommand)]
    Fflonk(proofs::Command),
    /// Compute, check or export a witness
    #[command(subcommand)]
    Wtns(wtns::Command),
    /// Make or check a .ptau: the powers of tau, a ceremony's first phase
    #[command(subcommand)]
    Powersoftau(ptau::Command),
    /// Contribute to a Groth16 key or check it, or export a verification key, a contract or calldata
    #[command(subcommand)]
    Zkey(zkey::Command),
    /// Show or export a circuit's constraints
    #[command(subcommand)]
    R1cs(export::R1cs),
    /// Show how a binary file is laid out
    #[command(subcommand)]
    File(export::File),
    /// Serve proofs over HTTP, with the keys resident
    #[cfg(service)]
    Serve(Box<Serve>),
    /// Prove a fleet's jobs, from PostgreSQL and an S3 store
    #[cfg(service)]
    Worker(Box<Work>),
    /// Commit to Filecoin pieces: their roots, sizes and CIDs
    Commp(trees::Commp),
    /// Write or check a Filecoin sector's TreeD file
    Treed(trees::Treed),
    /// Say what a file is, whether it is damaged, and what memory a key needs
    Inspect {
        /// A .zkey, .ptau, .params, .vk, .wtns, .r1cs, .wasm, .sym or JSON file
        file: PathBuf,
    },
    /// Run another program with a GPU to itself
    #[command(subcommand)]
    Lease(lease::Command),
    /// List the GPUs, who holds and awaits each, and the CPU
    Devices,
    /// Check the driver, the compiler, the cache and each device, and say how to mend them
    Doctor,
    /// Trace a circuit, to make its witnesses faster, or compile the GPU's kernels ahead of time
    Precompile(precompile::Command),
    /// Find the fastest settings for this GPU, and save them
    Tune(tune::Command),
    /// Time an MSM, an NTT or a proof, checking each result
    #[command(subcommand)]
    Bench(Benchmark),
    /// Time a running server or a fleet's queue, checking each result
    #[cfg(service)]
    #[command(subcommand)]
    Loadtest(loadtest::Loadtest),
    /// Print a script that completes commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
pub enum Benchmark {
    #[command(flatten)]
    Sized(bench::Command),
    /// A circuit's witness, in wasmtime, in the interpreter and from a tape
    Witness(bench_witness::Command),
}

impl Command {
    pub fn files(&self) -> Files<'_> {
        match self {
            Self::Groth16(command) => command.files(&proofs::GROTH16),
            Self::Plonk(command) => command.files(&proofs::PLONK),
            Self::Fflonk(command) => command.files(&proofs::FFLONK),
            Self::R1cs(command) => command.files(),
            Self::File(command) => (vec![command.path()], vec![]),
            Self::Wtns(command) => command.files(),
            Self::Commp(command) => command.files(),
            Self::Treed(command) => command.files(),
            Self::Inspect { file } => (vec![file], vec![]),
            Self::Powersoftau(command) => command.files(),
            Self::Zkey(command) => command.files(),
            Self::Precompile(command) => command.files(),
            Self::Tune(command) => command.files(),
            Self::Bench(Benchmark::Witness(command)) => command.files(),
            _ => Files::default(),
        }
    }

    /// Whether it takes `-` for standard input.
    pub fn reads_dash(&self) -> bool {
        matches!(self, Self::Commp(_) | Self::Treed(_))
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        match self {
            Self::Groth16(command) => command.run(context, &proofs::GROTH16),
            Self::Plonk(command) => command.run(context, &proofs::PLONK),
            Self::Fflonk(command) => command.run(context, &proofs::FFLONK),
            Self::R1cs(command) => command.run(context),
            Self::File(command) => command.run(),
            Self::Powersoftau(command) => command.run(context),
            Self::Zkey(command) => command.run(context),
            Self::Lease(command) => command.run(context),
            Self::Wtns(command) => command.run(context),
            Self::Commp(command) => command.run(context),
            Self::Treed(command) => command.run(context),
            Self::Inspect { file } => inspect::run(file),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(
                    *shell,
                    &mut (context.definition)(),
                    "proofmill",
                    &mut script,
                );
                let script = String::from_utf8_lossy(&script);
                Ok(Report::new(&*script, serde_json::json!({ "script": script })))
            }
            Self::Devices => devices::run(context),
            Self::Doctor => doctor::run(context),
            Self::Precompile(command) => command.run(context),
            Self::Tune(command) => command.run(context),
            Self::Bench(Benchmark::Sized(command)) => command.run(context),
            Self::Bench(Benchmark::Witness(command)) => command.run(context),
            #[cfg(service)]
            Self::Loadtest(loadtest) => loadtest.run(&context.engine),
            #[cfg(service)]
            Self::Serve(_) | Self::Worker(_) => unreachable!("lasting commands have no context"),
        }
    }
}
