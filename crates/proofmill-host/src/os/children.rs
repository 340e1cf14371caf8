//! Child processes that don't outlive their parent.

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::{Child, Command},
};

use rustix::process::{self, Pid, Resource, Rlimit, Signal};

use super::{die_with_parent, forbid_core_files, inherit_across_exec};

/// A child and its descendants, which are killed when this is dropped.
pub struct ProcessGroup(pub Child);

impl ProcessGroup {
    /// Starts a command with these files' paths as its last arguments, a stack of up to `stack_bytes`,
    /// and no core file.
    pub fn spawn(mut command: Command, files: &[File], stack_bytes: u64) -> io::Result<Self> {
        let inherited = files.iter().map(File::try_clone).collect::<io::Result<Vec<_>>>()?;
        command.args(inherited.iter().map(path_of)).process_group(0);
        let maximum = process::getrlimit(Resource::Stack).maximum;
        let stack = Rlimit { current: Some(stack_bytes.min(maximum.unwrap_or(u64::MAX))), maximum };
        let prepare = move || {
            inherited.iter().try_for_each(inherit_across_exec)?;
            process::setrlimit(Resource::Stack, stack)?;
            forbid_core_files();
            die_with_parent()
        };
        // SAFETY: the closure only makes system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(prepare) }.spawn().map(Self)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Both fail only if nothing is left.
        let _ = process::kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// A path by which this process, or a child that inherits it, can open a file again. On macOS
/// the two then share one offset.
pub fn path_of(file: &File) -> String {
    format!("/dev/fd/{}", file.as_raw_fd())
}
