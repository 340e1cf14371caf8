//! `precompile`.

use std::path::PathBuf;

use clap::Args;
use proofmill::{
    CurveId, Error, Precompiled, Result, Source,
    witness::{Input, Tape},
};
use proofmill_driver::{Compiler, Target};
use proofmill_formats::{Error as FileError, ErrorKind};
use serde_json::json;

use super::{Context, Files, wtns::Limits};
use crate::{report::Report, size};

#[derive(Args)]
pub struct Command {
    /// A circuit to trace, which makes its witnesses many times faster. Without one, kernels are compiled
    #[arg(value_name = "CIRCUIT.wasm", requires = "sample", conflicts_with_all = ["arch", "curve"])]
    circuit: Option<PathBuf>,

    /// A typical input for it, which should not be secret
    #[arg(value_name = "INPUT.json")]
    sample: Option<PathBuf>,

    #[command(flatten)]
    limits: Limits,

    /// The architectures, such as sm_80,sm_90; for OpenCL, spirv, or ptx on NVIDIA's cards [default: those of this machine's GPUs]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Target>,

    /// The curves
    #[arg(long, value_delimiter = ',', default_value = "bn254,bls12-381")]
    curve: Vec<CurveId>,
}

impl Command {
    pub fn files(&self) -> Files<'_> {
        (self.circuit.iter().chain(&self.sample).map(PathBuf::as_path).collect(), vec![])
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        let (Some(circuit), Some(sample)) = (&self.circuit, &self.sample) else {
            return self.kernels(context);
        };
        context.console.progress(0.0, "tracing the circuit");
        let input = Input::read(Source::open(sample)?)?;
        let Tape { path, bytes, .. } =
            self.limits.open(circuit)?.precompile(&input, &context.options.job)?;
        tracing::info!(
            "a tape shows its sample's widths, loop counts and indices, so {} should not be secret",
            sample.display()
        );
        let text = format!("a tape of {} is in {}\n", size::show(bytes as u64), path.display());
        Ok(Report::new(text, json!({ "tape": path.display().to_string(), "bytes": bytes })))
    }

    fn kernels(&self, context: &Context<'_>) -> Result<Report> {
        let mut architectures = self.arch.clone();
        if architectures.is_empty() {
            let gpus = context.engine.gpus().map_err(|error| {
                Error::Usage(format!("{error}; name an architecture, as in `--arch sm_90`"))
            })?;
            architectures.extend(gpus.iter().map(|(_, gpu)| gpu.target));
        }
        architectures.sort();
        architectures.dedup();

        let compiler = Compiler::from_env();
        let status = compiler.cache_status();
        let folder =
            status.folder.map_or("the kernel cache".into(), |folder| folder.display().to_string());
        let unwritable = || {
            FileError::new(
                ErrorKind::Io,
                &folder,
                "kernels can't be stored there; set PROOFMILL_CACHE_DIR to a writable folder with free space",
            )
        };
        if !status.writable && status.entries == 0 {
            return Err(unwritable().into());
        }
        context.console.progress(0.0, "compiling kernels");
        let Precompiled { compiled, cached, lost, .. } =
            proofmill::precompile(&compiler, &self.curve, &architectures)?;
        if lost > 0 {
            return Err(unwritable().into());
        }
        let names: Vec<_> = architectures.iter().map(Target::to_string).collect();
        let text = format!(
            "{compiled} modules compiled and {cached} already cached, for {}, in {folder}\n",
            names.join(" and ")
        );
        Ok(Report::new(
            text,
            json!({ "compiled": compiled, "cached": cached, "arch": names, "cache": folder }),
        ))
    }
}
