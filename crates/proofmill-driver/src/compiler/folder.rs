//! A temporary folder in which a compiler that is a program builds one module.

use std::{fs, io, path::PathBuf, process::Command};

use tempfile::TempDir;

use crate::{Error, ModuleSource, Result};

pub(crate) struct BuildFolder<'a> {
    source: &'a ModuleSource,
    folder: TempDir,
}

fn unusable(source: &ModuleSource, error: io::Error) -> Error {
    source.rejected(format!("the temporary folder can't be used: {error}; set TMPDIR"))
}

impl<'a> BuildFolder<'a> {
    /// It holds the module as [`ModuleSource::file_name`], its headers, and these other files.
    pub fn new(source: &'a ModuleSource, others: &[(&str, &str)]) -> Result<Self> {
        let fill = || {
            let (folder, name) = (tempfile::tempdir()?, source.file_name());
            for (name, text) in
                others.iter().chain(&source.headers).chain(&[(&*name, &*source.text)])
            {
                let path = folder.path().join(name);
                fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
                fs::write(path, text)?;
            }
            Ok(folder)
        };
        Ok(Self { source, folder: fill().map_err(|error| unusable(source, error))? })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.path(name)).map_err(|error| unusable(self.source, error))
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        fs::write(self.path(name), text).map_err(|error| unusable(self.source, error))
    }

    /// Runs a step of the build here. `need` says how to get its program, in case that is missing.
    pub fn run(&self, command: &mut Command, need: &str) -> Result<()> {
        let program = command.get_program().display().to_string();
        let output = command.current_dir(&self.folder).output().map_err(|error| {
            Error::NoCompiler(format!("`{program}` can't be run ({error}), and {need}"))
        })?;
        if output.status.success() {
            return Ok(());
        }
        let log = String::from_utf8_lossy(&output.stderr);
        Err(self.source.rejected(format!("{log}{program} ended with {}", output.status)))
    }
}
