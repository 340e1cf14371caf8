//! The `proofmill` command.

#![forbid(unsafe_code)]

mod arguments;
mod commands;
mod console;
mod report;
mod size;

use std::process::ExitCode;

use proofmill::{Engine, ErrorKind, Result};
use proofmill_formats::output::Outputs;

use crate::{
    arguments::{Arguments, Settings},
    commands::Context,
    console::Console,
};

fn main() -> ExitCode {
    let arguments = Arguments::from_command_line();
    let console = Console::install();
    let outcome = run(&arguments, &console);
    console.finish();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::from(match error.kind() {
                ErrorKind::Invalid => 1,
                ErrorKind::BadInput => 2,
                ErrorKind::Failure => 3,
            })
        }
    }
}

/// Checks that the outputs can be written, runs the command, and then writes them all or none.
fn run(Arguments { command, settings }: &Arguments, console: &Console) -> Result<()> {
    let Settings { trace, tune_file, json, .. } = settings;
    if let Some(file) = tune_file {
        tracing::warn!(
            "{} is not read: this version has no tuner, and uses its defaults",
            file.display()
        );
    }
    let (inputs, mut outputs) = command.files();
    outputs.extend(trace.as_deref());
    let outputs = Outputs::prepare(&outputs, &inputs)?;

    let context = Context { engine: Engine::new(settings.options()), settings, console };
    let mut report = command.run(&context)?;
    let result = if *json { format!("{:#}\n", report.json) } else { report.text.clone() };
    if let Some(failure) = report.failure {
        console.print(&result)?;
        return Err(failure);
    }
    if trace.is_some() {
        report = report.file_of(context.engine.trace());
    }
    let written = outputs.write_provisionally(|index, out| report.files[index](out))?;
    console.print(&result).map(|()| written.keep())
}
