//! `prove --server`.

use std::path::Path;

use clap::Args;
use proofmill::{Protocol, Result, Source};
use proofmill_server::{Client, Connection, RemoteProof};

use super::Context;
use crate::report::Report;

#[derive(Args)]
pub struct Remote {
    /// Have this server prove: KEY is then a circuit's name, and WITNESS may be an input.json
    #[arg(long, value_name = "URL", requires = "key")]
    pub server: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Remote {
    /// A key's path stands for its name, so that a script only has to add the option.
    pub fn prove(
        &self,
        context: &Context<'_>,
        url: &str,
        protocol: Protocol,
        key: &Path,
        witness: &Path,
    ) -> Result<Report> {
        let is_path = key.extension().is_some_and(|extension| extension == "zkey");
        let circuit =
            key.file_stem().filter(|_| is_path).unwrap_or(key.as_os_str()).to_string_lossy();
        let client = Client::new(url, &self.connection)?;
        let body = Source::open(witness)?.to_vec()?;
        context.console.progress(0.0, "waiting for the server");
        let RemoteProof { proof, device } = client.prove(
            protocol,
            &circuit,
            &witness.display().to_string(),
            body,
            context.options.job.priority,
        )?;
        let mut report = Report::of_proof(&proof);
        report.json["device"] = device.into();
        Ok(report)
    }
}
