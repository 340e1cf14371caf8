//! `precompile`.

use clap::Args;
use proofmill::{CurveId, Error, Precompiled, Result};
use proofmill_driver::{Arch, Compiler};
use proofmill_formats::{Error as FileError, ErrorKind};
use serde_json::json;

use super::Context;
use crate::report::Report;

#[derive(Args)]
pub struct Command {
    /// The architectures, such as sm_80,sm_90 [default: those of this machine's GPUs]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Arch>,

    /// The curves
    #[arg(long, value_delimiter = ',', default_value = "bn254,bls12-381")]
    curve: Vec<CurveId>,
}

impl Command {
    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        let mut architectures = self.arch.clone();
        if architectures.is_empty() {
            let gpus = context.engine.gpus().map_err(|error| {
                Error::Usage(format!("{error}; name an architecture, as in `--arch sm_90`"))
            })?;
            architectures.extend(gpus.iter().map(|(_, gpu)| gpu.arch));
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
        let names: Vec<_> = architectures.iter().map(Arch::to_string).collect();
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
