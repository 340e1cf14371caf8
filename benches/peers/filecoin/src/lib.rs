//! What the comparisons share.

use std::{
    env,
    error::Error,
    ffi::OsString,
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use serde_json::Value;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// proofmill's command line, and the folder that it works in.
pub struct Proofmill {
    program: PathBuf,
    pub folder: PathBuf,
    /// As it was before bellperson opened OpenCL's loader, which may cut `OCL_ICD_FILENAMES` short.
    environment: Vec<(OsString, OsString)>,
}

impl Proofmill {
    /// They are a program's two arguments.
    pub fn from_arguments() -> Result<Self> {
        let [_, program, folder] = <[_; 3]>::try_from(Vec::from_iter(env::args_os()))
            .map_err(|_| "give proofmill's path, and a folder")?;
        Ok(Self {
            program: std::path::absolute(program)?,
            folder: folder.into(),
            environment: env::vars_os().collect(),
        })
    }

    /// A command on the GPU, through the peer's API.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.program);
        let device = if cfg!(feature = "opencl") { "opencl" } else { "gpu" };
        command.args(line.split_whitespace()).args(["--device", device]).current_dir(&self.folder);
        command.envs(self.environment.iter().cloned());
        command
    }

    /// Runs one, and returns its result.
    pub fn json(&self, line: &str) -> Result<Value> {
        let output = self.command(line).arg("--json").stderr(Stdio::inherit()).output()?;
        if !output.status.success() {
            return Err(format!("`proofmill {line}` failed").into());
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

/// In milliseconds.
pub fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}
