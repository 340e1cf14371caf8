//! The `proofmill` command.

#![forbid(unsafe_code)]

mod arguments;
mod commands;
mod console;
mod guards;
mod rapidsnark;
mod report;
mod restart;
mod settings;
mod signals;
mod snarkjs;
mod stages;

use std::process::ExitCode;

use clap::CommandFactory;
use proofmill::{Engine, ErrorKind, Result};
use proofmill_formats::output::{Output, Outputs};
use proofmill_host::{os::Allocator, size};

use crate::{
    arguments::Arguments, commands::Context, console::Console, settings::Settings,
    signals::Interruption, stages::Stages,
};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    Allocator::exit_when_exhausted();
    signals::survive_file_size_limit();
    let mut line = Vec::from_iter(std::env::args_os());
    let alias = rapidsnark::Alias::of(&line);
    let arguments = match alias {
        Some(alias) => match alias.translate(&mut line) {
            Ok(()) => Arguments::from_command_line(line),
            Err(code) => return code,
        },
        None => Arguments::from_command_line(snarkjs::translate(line)),
    };
    let console = Console::install();
    #[cfg(service)]
    if let Some(outcome) =
        commands::service::run_if_lasting(&arguments.command, &arguments.settings, &console)
    {
        return conclude(outcome);
    }
    let interruption = Interruption::install();
    let outcome = run(&arguments, &console, &interruption, alias.is_some());
    console.finish();
    interruption.end_if_caught();
    match alias {
        Some(alias) => alias.conclude(outcome),
        None => conclude(outcome),
    }
}

fn conclude(outcome: Result<()>) -> ExitCode {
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
fn run(
    Arguments { command, settings }: &Arguments,
    console: &Console,
    interruption: &Interruption,
    is_silent: bool,
) -> Result<()> {
    let (Settings { trace, json, force, .. }, mut options) = (settings, settings.options()?);
    let (inputs, mut outputs) = command.files();
    outputs.extend(trace.as_deref().map(Output::plain));
    guards::refuse_dash(&Vec::from_iter(outputs.iter().map(|output| output.path)))?;
    if !command.reads_dash() {
        guards::refuse_dash(&inputs)?;
    }
    let outputs = interruption.writing(|| Outputs::prepare(&outputs, &inputs, *force))?;

    let (bar, may_restart) = (console.clone(), restart::is_possible(&inputs));
    let stages = Stages::default();
    let log = stages.clone();
    options.job = options.job.on_progress(move |progress| {
        log.enter(progress.stage);
        bar.progress(progress.done, progress.stage);
    });
    (options.job.cancellation, options.cpu_when_poisoned) =
        (interruption.cancellation.clone(), !may_restart);
    let context = Context {
        engine: Engine::new(options.clone()),
        options,
        settings,
        console,
        interruption,
        stages,
        definition: Arguments::command,
    };
    let mut report = command.run(&context).inspect_err(|error| {
        if may_restart && !interruption.cancellation.is_cancelled() {
            restart::after(error);
        }
    })?;
    let result = match (is_silent, json) {
        (true, _) => String::new(),
        (_, true) => format!("{:#}\n", report.json),
        _ => report.text.clone(),
    };
    if let Some(failure) = report.failure {
        console.print(&result)?;
        return Err(failure);
    }
    if trace.is_some() {
        report = report.file_of(context.engine.trace());
    }
    console.progress(0.0, "writing");
    interruption.writing(|| {
        let written = outputs
            .write_provisionally(|index, out| report.files[index](&mut interruption.guard(out)))?;
        console.print(&result).map(|()| written.keep())
    })
}
