//! Starting again after an error that spoils the GPU for the rest of a process.

use std::{env, os::unix::process::CommandExt, path::Path, process::Command};

use proofmill::Error;

const RESTARTED: &str = "PROOFMILL_RESTARTED";

/// It is done once, and only if the inputs can be read again, which a pipe can't.
pub fn is_possible(inputs: &[&Path]) -> bool {
    env::var_os(RESTARTED).is_none() && inputs.iter().all(|input| input.is_file())
}

/// This program with the same arguments, even if its file has been replaced since it started.
#[cfg(service)]
pub fn again(is_restart: bool) -> Command {
    with_same_arguments(proofmill_host::os::OWN_PROGRAM.as_ref(), is_restart)
}

fn with_same_arguments(program: &Path, is_restart: bool) -> Command {
    let (mut command, mut arguments) = (Command::new(program), env::args_os());
    command.arg0(arguments.next().unwrap_or_default()).args(arguments);
    if cfg!(feature = "emulator") && is_restart {
        command.env(
            "PROOFMILL_EMULATOR_FAULT",
            env::var_os("PROOFMILL_EMULATOR_FAULT_AGAIN").unwrap_or_default(),
        );
    }
    command
}

/// Becomes a new process with the same arguments. It returns only if it can't.
pub fn after(cause: &Error) {
    let (Ok(program), Error::Poisoned(cause)) = (env::current_exe(), cause) else { return };
    tracing::warn!("starting again, because {cause}");
    let error = with_same_arguments(&program, true).env(RESTARTED, "1").exec();
    tracing::warn!("the program can't be started again: {error}");
}
